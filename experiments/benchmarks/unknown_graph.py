"""Learning the graph: regret, calibration, wrong edges beside pyAgrum, and speed.

Run from the repository's root: ``python -m experiments.benchmarks.unknown_graph [PART ...]``, with the parts
``regret``, ``sysadmin``, ``calibration``, ``peer`` (which needs ``pip install pyagrum``), ``fits`` and
``episodes``. Times are CPU seconds.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations, product

import networkx as nx
import numpy as np
import pandas as pd

import bayes_damdp as bd
from bayes_damdp.data import to_log
from bayes_damdp.keys import as_key, truth_key
from bayes_damdp.posterior.parents.union import on_union

EQUAL = bd.Priors(bd.priors.Dirichlet())
"""Every agent's priors: the defaults where parents are uncertain. The truths' rows are from another."""
GRAPHS, SEEDS = 4, 3
SHARES = "none", "spaces"


def layers(width: int, depth: int) -> nx.DiGraph:
    """Nodes with three states and two actions, and no edges."""
    graph = nx.DiGraph()
    for node in range(width * depth):
        graph.add_node(node, layer=node // width, states=3, actions=2)
    return graph


def unsure(width: int, depth: int, share: str, max_parents: int = 3) -> bd.Structure:
    graph = layers(width, depth)
    return bd.Structure(
        graph, share=share, reward_range=(0, 1), candidates="previous", max_parents=max_parents
    )


def random_truth(width: int, depth: int, share: str, seed: int) -> bd.DAMDP:
    """One or two parents in the layer before, rows from Dirichlet(0.5), and uniform mean rewards."""
    graph, rng = layers(width, depth), np.random.default_rng(seed)
    for child in range(width, width * depth):
        parents = rng.choice(width, rng.integers(1, 3), replace=False) + (child // width - 1) * width
        graph.add_edges_from((int(parent), child) for parent in parents)
    structure = bd.Structure(graph, share=share, reward_range=(0, 1))
    tables = {"transition": {}, "reward": {}}
    for signature, table in structure.layout.classes.items():
        paid = table.kind == "reward"
        drawn = rng.random(table.shape) if paid else rng.dirichlet([0.5] * 3, table.shape[:-1])
        tables[table.kind][signature] = drawn
    return bd.DAMDP(structure, tables["transition"], tables["reward"], reward_noise=0.1)


def random_episodes(truth: bd.DAMDP, count: int, seed: int) -> bd.Episode:
    """Episodes of uniformly random actions, on a graph whose nodes are numbered in order."""
    rng, nodes = np.random.default_rng(seed), truth.structure.nodes
    states, rewards = np.zeros((count, len(nodes)), int), rng.normal(0, 0.1, (count, len(nodes)))
    actions = rng.integers([len(node.actions) for node in nodes.values()], size=states.shape)
    for node, parents in truth.structure.parents.items():
        rows = truth.transitions[node][*(part[:, parent] for parent in parents for part in (states, actions))]
        states[:, node] = (rng.random((count, 1)) > rows.cumsum(-1)[..., :-1]).sum(-1)
        rewards[:, node] += truth.rewards[node][states[:, node], actions[:, node]]
    return bd.Episode(states, actions, rewards)


def is_edge(structure: bd.Structure | bd.FactoredStructure, probabilities: pd.Series) -> np.ndarray:
    return np.array([parent in structure.scope(child) for parent, child in probabilities.index])


def timed[Result](job: Callable[..., Result], *arguments: object, **options: object) -> tuple[Result, float]:
    start = time.process_time()
    return job(*arguments, **options), time.process_time() - start


def regret(shares: tuple[str, ...] = SHARES) -> None:
    for share in shares:
        unknown, rows = unsure(4, 6, share), []
        assumed = {"learned": unknown, "every edge": unknown.with_edges(unknown.candidates.edges)}
        union = bd.Posterior(unknown).structure
        for graph in range(GRAPHS):
            truth = random_truth(4, 6, share, graph)
            given = bd.run(truth, {"given": bd.PSGRL(EQUAL)}, episodes=1000, seeds=SEEDS, progress=False)
            # Stated on the union, every truth has one shape, and so the other loops are compiled once.
            tables = union.model(union.restate(truth))
            same = bd.DAMDP(union, tables.transitions, tables.rewards, reward_noise=0.1)
            agents = {name: bd.PSGRL(EQUAL, structure) for name, structure in assumed.items()}
            result = bd.run(same, agents, episodes=1000, seeds=SEEDS, progress=False)
            found = pd.concat(
                bd.posterior_of(result, "learned", s).edge_probabilities() for s in range(SEEDS)
            )
            totals = pd.concat(
                one["regret"].sum("episode").mean("seed").to_series() for one in (given, result)
            )
            true = is_edge(truth.structure, found)
            rows.append({**totals, "true edges": found[true].mean(), "others": found[~true].mean()})
        table = pd.DataFrame(rows)
        table.loc["mean"] = table.mean()
        table["ratio"] = table["learned"] / table["given"]
        print(f"share={share}", table.round(3), sep="\n", flush=True)


def sysadmin(shares: tuple[str, ...] = SHARES) -> None:
    for share in shares:
        truth, seeds = bd.problems.ippc_sysadmin(1, share), 8 if share == "spaces" else SEEDS
        stored = (
            truth.structure.to_json()
        )  # each scope is the machine, its parents, and whether it is rebooted
        stored["transitions"] = [[name, [scope[0], scope[-1]]] for name, scope in stored["transitions"]]
        unknown = bd.FactoredStructure.from_json(stored | {"candidates": "all", "max_parents": 3})
        agents = {"known": bd.FactoredPSRL(EQUAL), "learned": bd.FactoredPSRL(EQUAL, unknown)}
        result, seconds = timed(bd.run, truth, agents, steps=30_000, seeds=seeds, progress=False)
        totals = result["regret"].sum("step").transpose("seed", "agent").to_pandas()
        for seed in range(seeds):
            found = bd.posterior_of(result, "learned", seed).edge_probabilities()
            true = is_edge(truth.structure, found)
            totals.loc[seed, ["least true edge", "likeliest other"]] = found[true].min(), found[~true].max()
        ratio = totals["learned"].mean() / totals["known"].mean()
        print(f"share={share}: ratio {ratio:.2f}, in {seconds:.0f} s", totals.round(3), sep="\n", flush=True)


def collected(prior: bd.Posterior, truths: int, episodes: int) -> Iterator[tuple[bd.DAMDP, bd.Posterior]]:
    """Draw truths from a prior, and let an agent with that prior play each."""
    agents, draw = (
        {"psgrl": bd.PSGRL(prior.priors, prior.declared)},
        partial(on_union, prior.structure, prior.sample),
    )
    result = bd.run(draw, agents, episodes=episodes, seeds=truths, progress=False)
    for seed in range(truths):
        yield prior.sample(truth_key(as_key(seed))), bd.posterior_of(result, "psgrl", seed)


def calibration() -> None:
    priors = bd.Priors(bd.priors.Dirichlet(0.5), bd.priors.Normal(noise=0.1))
    for share in SHARES:
        parts = []
        for truth, posterior in collected(bd.Posterior(unsure(3, 3, share, 2), priors), 60, 20):
            found = posterior.edge_probabilities()
            parts.append(pd.DataFrame({"said": found.to_numpy(), "true": is_edge(truth.structure, found)}))
        edges = pd.concat(parts)
        groups = edges.groupby(pd.cut(edges["said"], [0, 0.05, 0.2, 0.5, 0.8, 0.95, 1], include_lowest=True))
        table = groups.mean().assign(edges=groups.size())
        table["error"] = np.sqrt(table["said"] * (1 - table["said"]) / table["edges"])
        print(f"share={share}", table.round(3), sep="\n", flush=True)


PEERS = {
    "BDeu": ["useGreedyHillClimbing", "useScoreBDeu"],
    "BIC": ["useGreedyHillClimbing", "useScoreBIC"],
    "AIC": ["useGreedyHillClimbing", "useScoreAIC"],
    "K2": ["useGreedyHillClimbing", "useScoreK2"],
    "tabu BDeu": ["useLocalSearchWithTabuList", "useScoreBDeu"],
    "tabu K2": ["useLocalSearchWithTabuList", "useScoreK2"],
    "MIIC": ["useMIIC", "useNMLCorrection"],
}


def pyagrum_edges(seen: bd.Episode, width: int, settings: list[str]) -> set[tuple[int, int]]:
    """Learn each layer's states from the pairs of state and action in the layer before, and nothing else."""
    import pyagrum

    found = set()
    for first in range(width, seen.states.shape[1], width):
        parents, children = range(first - width, first), range(first, first + width)
        pairs = {f"{node}": 2 * seen.states[:, node] + seen.actions[:, node] for node in parents}
        frame = pd.DataFrame(pairs | {f"{node}": seen.states[:, node] for node in children})
        template = pyagrum.BayesNet()
        for name in frame:
            template.add(name, 6 if name in pairs else 3)
        learner = pyagrum.BNLearner(frame, template)
        for setting in settings:
            getattr(learner, setting)()
        learner.setNumberOfThreads(1)
        learner.setMaxIndegree(3)
        for tail, head in permutations(frame, 2):
            if tail not in pairs or head in pairs:
                learner.addForbiddenArc(tail, head)
        found |= {tuple(int(learner.nameFromId(end)) for end in arc) for arc in learner.learnDAG().arcs()}
    return found


def peer() -> None:
    rows = []
    for share, count, graph in product(SHARES, (100, 1000, 10_000), range(100, 110)):
        truth = random_truth(4, 6, share, graph)
        seen, true = random_episodes(truth, count, graph), set(truth.structure.to_graph().edges)
        found = bd.fit(unsure(4, 6, share), to_log(truth.structure, seen)).edge_probabilities()
        learned = {"ours": set(found.index[found > 0.5])}
        learned |= {name: pyagrum_edges(seen, 4, settings) for name, settings in PEERS.items()}
        rows.append({"share": share, "episodes": count} | {k: len(v ^ true) for k, v in learned.items()})
    print("Wrong edges in a graph", pd.DataFrame(rows).groupby(["share", "episodes"]).mean(), sep="\n")


def fits() -> None:
    def fit(depth: int, share: str, log: pd.DataFrame) -> pd.Series:
        return bd.fit(unsure(10, depth, share), log).edge_probabilities()

    for share, depth in product(SHARES, (6, 51)):  # the first layer has no candidates
        truth = random_truth(10, depth, share, 0)
        found, seconds = timed(fit, depth, share, to_log(truth.structure, random_episodes(truth, 10_000, 0)))
        wrong = ((found > 0.5) != is_edge(truth.structure, found)).sum()
        print(f"share={share}, {len(found) // 10} children: {seconds:.2f} s, {wrong} wrong edges", flush=True)


def episodes(shares: tuple[str, ...] = SHARES, limits: tuple[int, ...] = (2, 3)) -> None:
    for share, most in product(shares, limits):
        truth, agents = (
            random_truth(4, 6, share, 0),
            {"learned": bd.PSGRL(structure=unsure(4, 6, share, most))},
        )
        cold, warm = (
            timed(bd.run, truth, agents, episodes=3000, seeds=1, progress=False)[1] for _ in range(2)
        )
        print(f"share={share}, {most} parents: {warm / 3:.2f} ms an episode, {cold - warm:.1f} s to compile")


PARTS = {part.__name__: part for part in (regret, sysadmin, calibration, peer, fits, episodes)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
