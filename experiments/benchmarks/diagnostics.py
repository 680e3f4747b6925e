"""The power of the sharing test, and the time that reports take.

python -m experiments.benchmarks.diagnostics [sharing | adaptive | report | large]
"""

import sys
import tempfile
import time

import jax
import networkx as nx
import numpy as np

import bayes_damdp as bd
from tests.diagnostics.logs import odd_node_trial, shifted


def chain(nodes: int, share: str = "spaces") -> bd.Structure:
    graph = nx.path_graph(nodes, nx.DiGraph)
    graph.add_nodes_from(graph, states=3, actions=3)
    return bd.Structure(graph, share=share, reward_range=(0, 1))


def sharing(trials: int = 400) -> None:
    """Twenty nodes of one class follow a root. Each row of the odd one is 0.2 away in total variation."""
    structure = chain(21)
    named = [odd_node_trial(structure, seed, {1 + seed % 20}) == {1 + seed % 20} for seed in range(trials)]
    alarms = [bool(odd_node_trial(structure, trials + seed, set())) for seed in range(trials)]
    print(f"odd node named, and no other: {np.mean(named):.1%} of {trials} trials (target: at least 95%)")
    print(f"any node named when none is odd: {np.mean(alarms):.1%} (target: at most 5%)")


def adaptive(trials: int = 100) -> None:
    """The same, on episodes that PSGRL chose while it learned each node's own table. Node 7 is odd."""
    shared, own = chain(21), chain(21, "none")

    def named(distance: float) -> list[set[int]]:
        def problem(key: jax.Array) -> bd.DAMDP:
            rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
            table, rewards = rng.dirichlet(np.ones(3), (3, 3)), rng.random((3, 3))
            tables = {f"P@{node}": table for node in range(1, 21)} | {"P@7": shifted(table, distance, rng)}
            paid = dict.fromkeys(own.reward_range, rewards)
            return bd.DAMDP(own, tables, paid, {0: np.full(3, 1 / 3)}, reward_noise=0.1)

        result = bd.run(problem, {"psgrl": bd.PSGRL()}, episodes=1000, seeds=trials, keep_episodes=True)
        logs = (bd.posterior_of(result, "psgrl", seed).episodes for seed in range(trials))
        tables = (bd.diagnostics.sharing(bd.Posterior(shared).observe(log)) for log in logs)
        return [{node for _, node in table.index[table["odd"]]} for table in tables]

    right, alarms = np.mean([found == {7} for found in named(0.2)]), np.mean(list(map(bool, named(0.0))))
    print(
        f"on PSGRL's episodes, odd node named, and no other: {right:.0%} of {trials} (target: at least 95%)"
    )
    print(f"on PSGRL's episodes, any node named when none is odd: {alarms:.0%} (target: at most 5%)")


def timed(name: str, subject: object, target: str = "") -> None:
    with tempfile.TemporaryDirectory() as folder:
        wall, cpu = time.perf_counter(), time.process_time()
        page = bd.report(subject, folder)
        took = f"{time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)"
        print(f"{name}: {took}, {page.stat().st_size / 1e6:.1f} MB{target}")


def report() -> None:
    """The first report is cold: it imports the plotting libraries."""
    problem, agents = bd.problems.named("diamond16"), {"psgrl": bd.PSGRL(), "psrl": bd.PSRL()}
    result = bd.run(problem, agents, episodes=1000, seeds=10, keep_episodes=True)
    timed("diamond16, the run", result, " (target: under 10 s)")
    timed("diamond16, a posterior", bd.posterior_of(result, "psgrl"), " (target: under 10 s)")


def large() -> None:
    agents = {"psgrl": bd.PSGRL()}
    timed("a million episodes", bd.run(bd.problems.named("chain"), agents, episodes=10**6, seeds=2))
    result = bd.run(
        bd.problems.from_prior(chain(1000), key=0), agents, episodes=100, seeds=2, keep_episodes=True
    )
    timed("1,000 nodes, the run", result)
    timed("1,000 nodes, a posterior", bd.posterior_of(result, "psgrl"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["sharing", "report"]:
        {"sharing": sharing, "adaptive": adaptive, "report": report, "large": large}[part]()
