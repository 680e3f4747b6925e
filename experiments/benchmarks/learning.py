"""Time per episode of `bd.run`, beside the NumPy baseline, and the time of a whole command.

Run from the repository's root: ``python -m experiments.benchmarks.learning [PART ...]``, with the parts
``command``, ``flow``, ``dense`` and ``river``.
"""

from __future__ import annotations  # so that JAX is not imported before `command` has run

import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable

import bayes_damdp as bd
from experiments.benchmarks.baseline import HORIZON, dense_episode, dense_tables, numpy_psrl

SEEDS = 4


def per_episode(job: Callable[[], object], episodes: int) -> tuple[float, float]:
    """Return the wall and CPU microseconds of one of a job's episodes, after a call that compiles it."""
    job()
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    return (time.perf_counter() - wall) / episodes * 1e6, (time.process_time() - cpu) / episodes * 1e6


def ours(problem: bd.DAMDP, priors: bd.Priors | None, episodes: int) -> tuple[float, float]:
    agents = {"psgrl": bd.PSGRL(priors)}
    return per_episode(
        lambda: bd.run(problem, agents, episodes=episodes, seeds=SEEDS, progress=False), episodes * SEEDS
    )


def beside_the_baseline(name: str, problem: bd.DAMDP, episodes: int) -> None:
    tables = problem.transitions["P"], problem.rewards["R"]
    peer_wall, peer_cpu = per_episode(lambda: numpy_psrl(*tables, episodes), episodes)
    print(f"{name}, the baseline: {peer_wall:.0f} us, {peer_cpu:.0f} us of CPU")
    equal = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(noise=1, loc=0, scale=1))
    for label, priors in ("the baseline's priors", equal), ("the default priors", None):
        wall, cpu = ours(problem, priors, episodes)
        print(
            f"{name}, {label}: {wall:.1f} us, {cpu:.1f} us of CPU: "
            f"{peer_wall / wall:.1f} and {peer_cpu / cpu:.1f} times the baseline's speed",
            flush=True,
        )


def dense() -> None:
    problem = bd.problems.finite_mdp(*dense_tables(), HORIZON, initial=0, reward_range=(0, 1))
    beside_the_baseline("dense MDP", problem, 500)


def river() -> None:
    beside_the_baseline("RiverSwim", bd.problems.river_swim(6, HORIZON), 10_000)


def flow() -> None:
    unit = dense_episode() * 1e6
    paper = bd.Priors(bd.priors.Dirichlet(1.0), bd.priors.Categorical([0, 1, 2]))
    for contexts, label, priors in ("paper", "paper's", paper), ("edge", "default", None):
        wall, cpu = ours(bd.problems.named("diamond16", contexts=contexts), priors, 2500)
        print(
            f"diamond16, {contexts} contexts, the {label} priors: {wall:.1f} us, {cpu:.1f} us of CPU; "
            f"{wall / unit:.4f} of the baseline's episode on the dense MDP, which takes {unit:.0f} us"
        )


def cold_command(*arguments: str) -> tuple[float, float]:
    """Return the seconds and peak gigabytes of a command with an empty output folder and no caches."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "bayes_damdp.cli", *arguments, "--out", f"{folder}/out"]
        start = time.perf_counter()
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"}
        process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"{command} failed")
        return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def command() -> None:
    wall, memory = cold_command("run", "diamond16")
    print(f"cold command: {wall:.1f} s, {memory:.2f} GB")


# The command goes first, while this process is small: a child's peak memory starts from its parent's.
PARTS = {part.__name__: part for part in (command, flow, dense, river)}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="quantecon")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
