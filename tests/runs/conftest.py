import pytest
import xarray as xr

from bayes_damdp.runs import chunk, scheduler


@pytest.fixture
def assert_same():
    """Compare two results bit for bit, apart from how long they took."""

    def compare(one, other):
        one, other = one.copy(), other.copy()
        del one["seconds"], other["seconds"]
        xr.testing.assert_identical(one, other)

    return compare


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(scheduler, "CHUNK_SECONDS", 0.002)
    monkeypatch.setattr(scheduler, "SAVING_SHARE", 1e9)


@pytest.fixture
def played(monkeypatch):
    """The (start, stop) of every call of a loop that plays something."""
    calls, play = [], chunk.SeedBatch.play

    def spy(batch, start, stop):
        calls.append((start, stop))
        play(batch, start, stop)

    monkeypatch.setattr(chunk.SeedBatch, "play", spy)
    return calls
