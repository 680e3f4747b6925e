"""Regret experiments."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import xarray as xr

from bayes_damdp.agents import Agent
from bayes_damdp.environments import Changing, Environment, Simulator, environment_of
from bayes_damdp.environments.identity import has_own_code
from bayes_damdp.environments.precision import double_from, kept_apart
from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key, truth_key
from bayes_damdp.model import Tables, arrays
from bayes_damdp.model.labels import digest
from bayes_damdp.planning import Problem
from bayes_damdp.runs.job import Job
from bayes_damdp.runs.trial import AgentOnProblem, GridPoint, Trial

type Playable = Problem | Tables | Changing | Simulator
type Runnable = Playable | Callable[[jax.Array], Playable]

MAX_SEEDS = 100_000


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
        point = GridPoint(
            {}, {name: trials_of({}, name, agent, environments, listed) for name, agent in agents.items()}
        )
        settings = {"agents": {name: type(agent).__qualname__ for name, agent in agents.items()}}
        job = Job([point], listed, {"episode": episodes, "step": steps}, keep_episodes, settings)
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
