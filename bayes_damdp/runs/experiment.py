"""Regret experiments."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import xarray as xr
from rich.console import Console
from rich.progress import Progress

from bayes_damdp.agents import Agent
from bayes_damdp.environments import Changing, Environment, Simulator, environment_of
from bayes_damdp.environments.identity import has_own_code
from bayes_damdp.environments.precision import double_from, kept_apart
from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key, truth_key
from bayes_damdp.model import Tables, arrays
from bayes_damdp.model.labels import digest
from bayes_damdp.planning import Problem
from bayes_damdp.runs.assembly import DECISIVE, assemble, versions
from bayes_damdp.runs.checkpoints import Checkpoints
from bayes_damdp.runs.scheduler import play_out
from bayes_damdp.runs.trial import AgentOnProblem, GridPoint, Trial
from bayes_damdp.runs.workers import Cluster, InTurn, Threads, Workers

type Playable = Problem | Tables | Changing | Simulator
type Runnable = Playable | Callable[[jax.Array], Playable]

MAX_SEEDS = 100_000
DEFAULT_LENGTH = {"episode": 1000, "step": 10_000}
MAX_RESULT_ENTRIES = 2**31
"""The most episodes or steps in a result, over all its trials. Each takes 16 bytes while it is assembled."""


def run(
    problem: Runnable,
    agents: Mapping[str, Agent],
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seeds: int | Iterable[int] = 10,
    out: str | os.PathLike[str] | None = None,
    keep_episodes: bool = False,
    client: Any = None,
    batch: int | None = None,
    progress: bool | None = None,
) -> xr.DataTree:
    """Let agents learn a problem, and record their regret and how their posteriors concentrate.

    A trial depends on its problem, agent and seed alone, and with the same seed all agents face the same
    truth and the same noise.

    Parameters
    ----------
    problem
        A `DAMDP`, a `FactoredMDP`, any of `bd.problems` or a Python `Simulator`; or a function from a JAX key
        to one, for a fresh truth per seed. Each trial steps its own deep copy of a simulator.
    agents
        The agents, by name.
    episodes, steps
        The length of each trial: ``episodes`` (by default 1,000) or, for a problem that never resets,
        ``steps`` (by default 10,000).
    seeds
        How many seeds, counted from 0, or the seeds themselves.
    out
        A folder for checkpoints and ``result.nc``. The same call again resumes, a longer one or one with
        more seeds computes only what is new, and other settings are refused.
    keep_episodes
        Whether to keep what every node saw, did and earned, for `log_of` and for ArviZ's ``loo``.
        They are always kept for an agent whose prior needs them, as `Drifting` does.
    client
        A ``dask.distributed.Client`` to play the trials on. By default they use this machine's cores.
    batch
        How many seeds to play as one array computation. By default one, or up to 4,096 where this
        process's JAX has a GPU. Another batch size may round differently.
    progress
        Whether to show a progress bar. By default, only on a terminal.

    Returns
    -------
    xarray.DataTree
        ``regret`` and the realised ``reward`` with dimensions (agent, seed, episode), not cumulative;
        ``optimal_value`` per seed; ``seconds`` per trial; the group ``concentration``; and what
        `posterior_of` reads. The attribute ``regret_kind`` says what the regret measures.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"psgrl": bd.PSGRL()}, episodes=50, seeds=2)
    >>> dict(result["regret"].sizes)
    {'agent': 1, 'seed': 2, 'episode': 50}
    """
    if not isinstance(agents, Mapping) or not agents:
        raise InputError('agents must map names to agents, as in {"psgrl": bd.PSGRL()}')
    for name in agents:
        if not isinstance(name, str):
            raise InputError(f"an agent's name must be text, not {name!r}")
    listed = list_seeds(seeds)
    environments = environments_of(problem, listed)
    double = any(
        double_from(structure) == 0 for structure in {environment.structure for environment in environments}
    )
    with kept_apart(double and any(map(has_own_code, agents.values()))):
        cell = GridPoint(
            {}, {name: trials_of({}, name, agent, environments, listed) for name, agent in agents.items()}
        )
        settings = {"agents": {name: type(agent).__qualname__ for name, agent in agents.items()}}
        job = Job([cell], listed, {"episode": episodes, "step": steps}, keep_episodes, settings)
        return job.run(out=out, client=client, batch=batch, progress=progress)


def list_seeds(seeds: int | Iterable[int]) -> list[int]:
    """Return the seeds that a count or a collection stands for."""
    if isinstance(seeds, str | Mapping) or not isinstance(seeds, Iterable):
        return list(range(arrays.whole(seeds, "seeds", 1, MAX_SEEDS)))
    listed = [arrays.whole(seed, "a seed") for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise InputError("seeds must be a count, or distinct whole numbers")
    return listed


def environments_of(problem: Runnable, seeds: Sequence[int]) -> list[Environment]:
    """Return each seed's environment: the same one, unless ``problem`` is a function of a key."""
    if callable(problem) and not isinstance(problem, Simulator):
        return [environment_of(problem(truth_key(as_key(seed)))) for seed in seeds]
    return [environment_of(problem)] * len(seeds)


def trials_of(
    labels: Mapping[str, Any],
    name: str,
    agent: Agent,
    environments: Sequence[Environment],
    seeds: Sequence[int],
) -> list[Trial]:
    """Return an agent's trials in one cell, none of them begun."""
    setups = {
        id(environment): AgentOnProblem(environment, agent)
        for environment in {id(environment): environment for environment in environments}.values()
    }
    stem = digest(labels, name)[:16]
    return [
        Trial(f"{stem}-{seed}", setups[id(environment)], seed)
        for environment, seed in zip(environments, seeds, strict=True)
    ]


@dataclass(frozen=True)
class Job:
    """The cells of a grid, or the one cell of a plain run, ready to be played.

    Attributes
    ----------
    lengths
        What was asked for in each unit of time, or None.
    settings
        Plain values to record in the result.
    keep_going
        Whether a trial that fails is listed in the result, rather than stopping the others.
    """

    cells: Sequence[GridPoint]
    seeds: Sequence[int]
    lengths: Mapping[str, int | None]
    keep: bool
    settings: Mapping[str, Any]
    keep_going: bool = False

    def run(
        self, *, out: str | os.PathLike[str] | None, client: Any, batch: int | None, progress: bool | None
    ) -> xr.DataTree:
        """Play what the folder ``out`` does not hold yet, and return the result. See `run`."""
        stated = [row for cell in self.cells for row in cell.trials.values()]
        if not (rows := [row for row in stated if isinstance(row, list)]):
            raise next(row for row in stated if isinstance(row, Exception))
        trials = list(dict.fromkeys(trial for row in rows for trial in row))  # cells may share them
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
            result = assemble(self.cells, self.seeds, length, self.settings)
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
        count = len(self.cells) * len(self.cells[0].trials) * len(self.seeds)
        if length * count * (1 + width) > MAX_RESULT_ENTRIES:
            raise InputError(
                f"{count:,} trials of {length:,} {unit}s pass the limit of {MAX_RESULT_ENTRIES:,} "
                "entries in a result: split the seeds among several runs"
            )
        return unit, length

    def _identity(self) -> dict[str, Any]:
        """Return what a folder's checkpoints must agree with, besides each trial's fingerprint."""
        return {
            "agents": list(self.cells[0].trials),
            "grid": list(self.cells[0].labels),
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
