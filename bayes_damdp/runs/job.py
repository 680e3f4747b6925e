"""Playing a set of trials, with their checkpoints, to a result."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import xarray as xr
from rich.console import Console
from rich.progress import Progress

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.runs.assembly import DECISIVE, assemble, versions
from bayes_damdp.runs.checkpoints import Checkpoints
from bayes_damdp.runs.scheduler import play_out
from bayes_damdp.runs.trial import GridPoint, Trial
from bayes_damdp.runs.workers import Cluster, InTurn, Threads, Workers

DEFAULT_LENGTH = {"episode": 1000, "step": 10_000}
MAX_RESULT_ENTRIES = 2**31
"""The most episodes or steps in a result, over all its trials. Each takes 16 bytes while it is assembled."""


@dataclass(frozen=True)
class Job:
    """The points of a grid, or the one point of a plain run, ready to be played.

    Attributes
    ----------
    lengths
        What was asked for in each unit of time, or None.
    settings
        Plain values to record in the result.
    keep_going
        Whether a trial that fails is listed in the result, rather than stopping the others.
    """

    points: Sequence[GridPoint]
    seeds: Sequence[int]
    lengths: Mapping[str, int | None]
    keep: bool
    settings: Mapping[str, Any]
    keep_going: bool = False

    def run(
        self, *, out: str | os.PathLike[str] | None, client: Any, batch: int | None, progress: bool | None
    ) -> xr.DataTree:
        """Play what the folder ``out`` does not hold yet, and return the result. See `run`."""
        stated = [row for point in self.points for row in point.trials.values()]
        if not (rows := [row for row in stated if isinstance(row, list)]):
            raise next(row for row in stated if isinstance(row, Exception))
        trials = list(dict.fromkeys(trial for row in rows for trial in row))  # points may share them
        (unit, length), (workers, batch) = self._length(trials), _workers(trials, client, batch)
        for trial in trials:
            trial.setup.allow_for(length)
        checkpoints = None if out is None else Checkpoints(out, self.settings)
        with checkpoints.locked() if checkpoints else nullcontext():
            if checkpoints:
                checkpoints.restore(trials, self._identity(), length)
            with _progress_bar(f"{unit}s", trials, length, progress) as played:
                play_out(
                    trials,
                    workers,
                    length=length,
                    keep=self.keep,
                    batch=batch,
                    keep_going=self.keep_going,
                    save=checkpoints.save if checkpoints else lambda trial: None,
                    played=played,
                )
            failed = [trial for row in rows if not all(t.finished for t in row) for trial in row]
            if checkpoints and failed:
                checkpoints.mark_failed(failed)
            result = assemble(self.points, self.seeds, length, self.settings)
            if checkpoints:
                checkpoints.finish(result)
        return result

    def _length(self, trials: Sequence[Trial]) -> tuple[str, int]:
        unit, *others = {trial.environment.structure.unit for trial in trials}
        if others:
            raise InputError("one run cannot have both problems with episodes and problems without")
        for other, asked in self.lengths.items():
            if other != unit and asked is not None:
                raise InputError(f"this problem is run for a number of {unit}s, not of {other}s")
        asked = self.lengths[unit]
        length = arrays.whole(DEFAULT_LENGTH[unit] if asked is None else asked, f"{unit}s", 1)
        width = max(len(trial.environment.structure.transition_class) for trial in trials) if self.keep else 0
        count = len(self.points) * len(self.points[0].trials) * len(self.seeds)
        if length * count * (1 + width) > MAX_RESULT_ENTRIES:
            raise InputError(
                f"{count:,} trials of {length:,} {unit}s pass the limit of {MAX_RESULT_ENTRIES:,} "
                "entries in a result: split the seeds among several runs"
            )
        return unit, length

    def _identity(self) -> dict[str, Any]:
        """Return what a folder's checkpoints must agree with, besides each trial's fingerprint."""
        return {
            "agents": list(self.points[0].trials),
            "grid": list(self.points[0].labels),
            "keep_episodes": bool(self.keep),
            "64-bit mode": bool(jax.config.jax_enable_x64),
            **{f"version of {name}": versions()[name] for name in DECISIVE},
        }


def _workers(trials: Sequence[Trial], client: Any, batch: int | None) -> tuple[Workers, int | None]:
    """Return where to play, and how many seeds at a time: None for as many as fit."""
    batch = None if batch is None else arrays.whole(batch, "batch", 1)
    if client is not None:
        return Cluster(client), batch or 1
    if jax.default_backend() != "cpu":
        return InTurn(), batch
    return Threads() if all(trial.setup.true_model for trial in trials) else InTurn(), batch or 1


@contextmanager
def _progress_bar(
    name: str, trials: Sequence[Trial], length: int, shown: bool | None
) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, disable=not (console.is_terminal if shown is None else shown)) as bar:
        task = bar.add_task(name, total=length * len(trials), completed=sum(trial.done for trial in trials))
        yield partial(bar.advance, task)
