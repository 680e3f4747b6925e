import pytest
import xarray as xr

from bayes_damdp.runs import schedule, stretch


@pytest.fixture
def assert_same():
    """Compare two results bit for bit, apart from how long they took."""

    def compare(one, other):
        one, other = one.copy(), other.copy()
        del one["seconds"], other["seconds"]
        xr.testing.assert_identical(one, other)

    return compare


@pytest.fixture
def short_stretches(monkeypatch):
    monkeypatch.setattr(schedule, "STRETCH_SECONDS", 0.002)
    monkeypatch.setattr(schedule, "SAVING_SHARE", 1e9)


@pytest.fixture
def played(monkeypatch):
    """The (start, stop) of every call of a loop that plays something."""
    calls, play = [], stretch._Batch.play

    def spy(batch, start, stop):
        calls.append((start, stop))
        play(batch, start, stop)

    monkeypatch.setattr(stretch._Batch, "play", spy)
    return calls
