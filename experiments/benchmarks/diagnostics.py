"""The power of the sharing test, and the time that reports take.

python -m experiments.benchmarks.diagnostics [sharing | report | large]
"""

import sys
import tempfile
import time

import networkx as nx
import numpy as np

import bayes_damdp as bd


def chain(nodes: int, share: str = "spaces") -> bd.Structure:
    graph = nx.path_graph(nodes, nx.DiGraph)
    graph.add_nodes_from(graph, states=3, actions=3)
    return bd.Structure(graph, share=share, reward_range=(0, 1))


def sharing(trials: int = 400) -> None:
    """Twenty nodes of one class follow a root. Each row of the odd one is 0.2 away in total variation."""
    from tests.diagnostics.logs import odd_node_trial

    structure = chain(21)
    named = [odd_node_trial(structure, seed, {1 + seed % 20}) == {1 + seed % 20} for seed in range(trials)]
    alarms = [bool(odd_node_trial(structure, trials + seed, set())) for seed in range(trials)]
    print(f"odd node named, and no other: {np.mean(named):.1%} of {trials} trials (target: at least 95%)")
    print(f"any node named when none is odd: {np.mean(alarms):.1%} (target: at most 5%)")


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
        {"sharing": sharing, "report": report, "large": large}[part]()
