"""The main public functions on random out-forests of three sizes, first and second call.

Run from the repository's root: ``python -m experiments.benchmarks.interfaces [NODES]``. Each size has a
process of its own, which prints a column of the table in docs/performance.md.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt

import bayes_damdp as bd
from experiments.benchmarks.graphs import out_forest, random_problem


def timed(name: str, job: Callable[[], Any]) -> Any:
    taken = []
    for _ in range(2):
        start, result = time.perf_counter(), job()
        taken.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{name}: {taken[0]:.2g} / {taken[1]:.2g} s, {peak:.2f} GB so far", flush=True)
    plt.close("all")
    return result


def episode(learner: bd.Learner) -> None:
    for names in learner.structure.layers:
        learner.ask(dict.fromkeys(names, 1))
        learner.tell(dict.fromkeys(names, 0.5))


def measure(nodes: int, folder: str) -> None:
    print(f"{nodes:,} nodes")
    model = timed("Structure and DAMDP", lambda: random_problem(out_forest(nodes)))
    policy = timed("plan", lambda: bd.plan(model)).policy
    timed("evaluate", lambda: bd.evaluate(model, policy))
    options = {"episodes": 200, "seeds": 4, "keep_episodes": True, "progress": False}
    result = timed("run, 4 seeds of 200 episodes", lambda: bd.run(model, {"psgrl": bd.PSGRL()}, **options))
    log = timed("log_of", lambda: bd.runs.log_of(result, "psgrl", 0))
    posterior = timed("fit, 200 episodes", lambda: bd.fit(model.structure, log))
    timed("to_arviz", posterior.to_arviz)
    timed("evaluate, 500 draws", lambda: bd.evaluate(posterior, policy))
    timed(
        "save and load a posterior",
        lambda: posterior.save(f"{folder}/p.nc") or bd.load_posterior(f"{folder}/p.nc"),
    )
    learner = timed("Learner", lambda: bd.Learner(model.structure))
    timed("a Learner's episode", lambda: episode(learner))
    timed("report on a posterior", lambda: bd.report(posterior, folder))
    timed("report on a run", lambda: bd.report(result, folder))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        with tempfile.TemporaryDirectory() as temporary:
            measure(int(sys.argv[1]), temporary)
    else:
        for size in 20, 200, 2000:
            subprocess.run([sys.executable, "-m", __spec__.name, str(size)], check=True)
