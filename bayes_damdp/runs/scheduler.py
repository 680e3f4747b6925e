"""Playing trials to their end, a chunk at a time."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any

import jax

from bayes_damdp.runs.chunk import Chunk, ChunkRequest
from bayes_damdp.runs.trial import Trial
from bayes_damdp.runs.workers import Workers

CHUNK_SECONDS = 2.0
"""How long a trial is played between checkpoints, unless saving takes more than `SAVING_SHARE` of that."""
SAVING_SHARE = 0.025
MAX_BATCH = 4096
MAX_BATCH_BYTES = 2**28
"""The most that the states of a batch take by default. Planning takes some multiple of it."""


def play_out(
    trials: Sequence[Trial],
    workers: Workers,
    *,
    length: int,
    keep: bool,
    batch: int | None,
    keep_going: bool,
    save: Callable[[Trial], None],
    played: Callable[[int], None],
) -> None:
    """Bring every trial to ``length``.

    Trials are played ``batch`` at a time, or as many as fit if that is None. After each chunk, ``save``
    is called on its trials and ``played`` is told its size. An error stops them all, unless ``keep_going``:
    then it becomes the ``error`` of its own trials. A failure to save always stops them.
    """
    double, pending = jax.config.jax_enable_x64, 0

    def attempt(group: Sequence[Trial], action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Exception as error:
            if not keep_going:
                raise
            for trial in group:
                trial.error = error

    def submit(group: Sequence[Trial], seconds: float) -> None:
        nonlocal pending
        states = None if group[0].state is None else [trial.state or [] for trial in group]
        seeds = [trial.seed for trial in group]
        own = group[0].simulator, group[0].memory
        workers.submit(group, ChunkRequest(seeds, states, group[0].done, length, keep, double, seconds, *own))
        pending += 1

    def unfinished(group: Sequence[Trial]) -> list[Trial]:
        return [t for t in group if not attempt([t], lambda t=t: t.finish_at(length)) and t.error is None]  # type: ignore[misc]

    def absorb(group: Sequence[Trial], chunk: Chunk) -> None:
        played((chunk.stop - group[0].done) * len(group))
        for trial, state, piece in zip(group, chunk.states, chunk.pieces, strict=True):
            trial.done, trial.state, trial.simulator = chunk.stop, state, chunk.simulator
            trial.pieces.append(piece)
            save(trial)

    try:
        # Agents take turns, so that they compile side by side.
        for group in sorted(_batches(unfinished(trials), batch), key=lambda group: group[0].seed):
            submit(group, CHUNK_SECONDS)
        while pending:
            (group, outcome), pending = workers.next(), pending - 1
            if chunk := attempt(group, outcome):
                began = perf_counter()
                absorb(group, chunk)
                saving = perf_counter() - began
                if group := unfinished(group):
                    submit(group, max(CHUNK_SECONDS, saving / SAVING_SHARE))
    finally:
        for group, chunk in workers.stop():
            with suppress(OSError):  # the error that stopped the run is the one to report
                absorb(group, chunk)


def _batches(trials: Sequence[Trial], size: int | None) -> list[Sequence[Trial]]:
    """Return groups of trials that have one agent, one form of problem and the same progress."""
    alike: dict[Any, list[Trial]] = {}
    for trial in trials:
        batchable = size != 1 and trial.setup.true_model is not None
        kind = (trial.setup.form, trial.done, trial.state is None) if batchable else trial
        alike.setdefault(kind, []).append(trial)
    batches: list[Sequence[Trial]] = []
    for group in alike.values():
        most = size or min(MAX_BATCH, max(MAX_BATCH_BYTES // _bytes(group[0]), 1))
        batches += [group[start : start + most] for start in range(0, len(group), most)]
    return batches


def _bytes(trial: Trial) -> int:
    return sum(leaf.nbytes for leaf in jax.tree.leaves(trial.setup.first)) + 1
