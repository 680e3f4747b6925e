"""Time per episode of `bd.run`, and the whole command, beside the NumPy baseline.

Run from the repository's root: ``python -m experiments.benchmarks.learning``.
"""

import os
import subprocess
import sys
import tempfile
import time

from experiments.benchmarks.baseline import HORIZON, baseline_episode, dense_episode, dense_tables, seconds

SEEDS = 10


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


def main() -> None:
    # First, while this process is small: a child's peak memory starts from its parent's.
    wall, memory = cold_command("run", "diamond16")
    import bayes_damdp as bd

    def ours(problem: object, agent: object, episodes: int) -> float:
        return (
            seconds(lambda: bd.run(problem, {"agent": agent}, episodes=episodes, seeds=SEEDS, progress=False))
            / episodes
            / SEEDS
        )

    unit = dense_episode()
    print(f"dense-baseline episode: {unit * 1e3:.2f} ms")
    paper = bd.Priors(bd.priors.Dirichlet(1.0), bd.priors.Categorical([0, 1, 2]))
    for contexts, priors, target in ("paper", paper, 0.095), ("edge", None, 0.047):
        taken = ours(bd.problems.named("diamond16", contexts=contexts), bd.PSGRL(priors), 1000)
        print(f"diamond16, {contexts}: {taken * 1e6:.1f} us = {taken / unit:.4f} units (target {target})")
    river = bd.problems.river_swim(6, HORIZON)
    dense = bd.problems.finite_mdp(*dense_tables(), HORIZON, initial=0, reward_range=(0, 1))
    for name, problem, episodes, target in ("RiverSwim", river, 5000, 10), ("dense MDP", dense, 500, 2):
        peer = baseline_episode(problem.transitions["P"], problem.rewards["R"], episodes)
        taken = ours(problem, bd.PSGRL(), episodes)
        print(
            f"{name}: {taken * 1e6:.1f} us, peer {peer * 1e6:.0f} us: {peer / taken:.1f}x (target {target})"
        )
    print(f"cold command: {wall:.1f} s = {wall / unit:,.0f} units (target 9,000), {memory:.2f} GB (target 1)")


if __name__ == "__main__":
    main()
