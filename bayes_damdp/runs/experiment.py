"""Regret experiments."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

import jax
import xarray as xr
from rich.console import Console
from rich.progress import Progress

from bayes_damdp.agents import Agent
from bayes_damdp.agents.protocol import check_agent
from bayes_damdp.errors import InputError
from bayes_damdp.planning import Problem
from bayes_damdp.planning.keys import as_key, truth_key
from bayes_damdp.runs.result import assemble
from bayes_damdp.runs.trial import Trial, Truth, compile_loop, run_trial
from bayes_damdp.structure import arrays

MAX_SEEDS = 100_000


def run(
    problem: Problem | Callable[[jax.Array], Problem],
    agents: Mapping[str, Agent],
    *,
    episodes: int = 1000,
    seeds: int | Iterable[int] = 10,
    progress: bool | None = None,
) -> xr.DataTree:
    """Let agents learn a problem, and record their regret and how their posteriors concentrate.

    A trial depends on its problem, agent and seed alone, and with the same seed all agents face the same
    truth and the same noise.

    Parameters
    ----------
    problem
        A `DAMDP`, any of `bd.problems`, or a function from a JAX key to one, for a fresh truth per seed.
    agents
        The agents, by name.
    episodes
        The length of each trial.
    seeds
        How many seeds, counted from 0, or the seeds themselves.
    progress
        Whether to show a progress bar. By default, only on a terminal.

    Returns
    -------
    xarray.DataTree
        ``regret`` and the realised ``reward`` with dimensions (agent, seed, episode), not cumulative;
        ``optimal_value`` per seed; the group ``concentration``; and what `posterior_of` reads.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"psgrl": bd.PSGRL()}, episodes=50, seeds=2)
    >>> dict(result["regret"].sizes)
    {'agent': 1, 'seed': 2, 'episode': 50}
    """
    _check_agents(agents)
    episodes, seeds = arrays.whole(episodes, "episodes", 1), _seeds(seeds)
    truths = (
        [Truth(problem(truth_key(as_key(seed)))) for seed in seeds]
        if callable(problem)
        else [Truth(problem)] * len(seeds)
    )
    states = {
        (name, truth): truth.start(agent) for name, agent in agents.items() for truth in dict.fromkeys(truths)
    }
    console, stopped = Console(stderr=True), threading.Event()
    bar = Progress(console=console, disable=not (console.is_terminal if progress is None else progress))
    tasks = {name: bar.add_task(name.replace("[", r"\["), total=episodes * len(seeds)) for name in agents}

    def trial(name: str, seed: int, truth: Truth) -> Trial:
        def played(count: int) -> None:
            bar.advance(tasks[name], count)
            if stopped.is_set():
                raise InterruptedError

        with jax.enable_x64(double):
            return run_trial(truth, agents[name], states[name, truth], seed, episodes, played)

    double = jax.config.jax_enable_x64  # the setting is per thread
    with bar, ThreadPoolExecutor(_cores()) as pool:
        for name, agent in agents.items():
            compile_loop(truths[0], agent, states[name, truths[0]])
        futures = {
            (name, seed): pool.submit(trial, name, seed, truth)
            for seed, truth in zip(seeds, truths, strict=True)
            for name in agents
        }
        try:
            for future in as_completed(futures.values()):
                future.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
    return assemble(
        {name: [futures[name, seed].result() for seed in seeds] for name in agents}, truths, seeds
    )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _check_agents(agents: Mapping[str, Agent]) -> None:
    if not isinstance(agents, Mapping) or not agents:
        raise InputError('agents must map names to agents, as in {"psgrl": bd.PSGRL()}')
    for name, agent in agents.items():
        if not isinstance(name, str):
            raise InputError(f"an agent's name must be text, not {name!r}")
        check_agent(agent, repr(name))


def _seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(arrays.whole(seeds, "seeds", 1, MAX_SEEDS)))
    listed = [arrays.whole(seed, "a seed") for seed in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise InputError("seeds must be a count, or distinct whole numbers")
    return listed
