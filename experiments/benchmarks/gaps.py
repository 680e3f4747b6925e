"""Coverage when states are hidden according to their children: ``python -m experiments.benchmarks.gaps``.

It takes the names of some `CASES`, and a number of truths.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import bayes_damdp as bd

NODES, EPISODES, TRUTHS = 4, 400, 40
HIDDEN = np.array([0.0, 0.45, 0.9])
"""The chance that a state is hidden, by its child's. The last node never is, so a third of all are."""


class Case(NamedTuple):
    """A posterior, the true values of some quantities, and a function that draws those from a posterior."""

    posterior: bd.Posterior
    truth: np.ndarray
    draws: Callable[[bd.Posterior], np.ndarray]


def chain(states: int | bd.Interval, **more: object) -> bd.Structure:
    graph = nx.path_graph(NODES, nx.DiGraph)
    graph.add_nodes_from(graph, states=states, actions=2)
    return bd.Structure(graph, **{"share": "spaces", "reward_range": (0, 1)} | more)


def hide(rng: np.random.Generator, levels: np.ndarray) -> np.ndarray:
    """Return which states are hidden. To be missing at random, only a child that is seen can decide."""
    hidden = np.zeros(levels.shape, bool)
    for node in reversed(range(NODES - 1)):
        chance = np.where(hidden[:, node + 1], 0.45, HIDDEN[levels[:, node + 1]])
        hidden[:, node] = rng.random(EPISODES) < chance
    return hidden


def fitted(structure: bd.Structure, priors: bd.Priors | None = None, **columns: np.ndarray) -> bd.Posterior:
    episode, node = np.indices((EPISODES, NODES))
    columns |= {"episode": episode, "node": node}
    log = pd.DataFrame({name: np.broadcast_to(part, node.shape).ravel() for name, part in columns.items()})
    return bd.fit(structure, log, priors)


def tables(posterior: bd.Posterior, node: int = 1) -> np.ndarray:
    layout = posterior.structure.layout
    return layout.table(posterior.draw_vectors(1000, 0), layout.find(node).signature)


def labelled(
    rng: np.random.Generator, structure: bd.Structure, priors: bd.Priors | None = None, hides: bool = True
) -> Case:
    """Three states, whose transition probabilities are to be covered. A context has rows of its own."""
    rows, means = rng.dirichlet(np.full(3, 2), (2, 3, 2)), rng.random((3, 2))
    states, actions = rng.integers(3, size=(EPISODES, NODES)), rng.integers(2, size=(EPISODES, NODES))
    day = rng.integers(1 + len(structure.context), size=EPISODES)
    for node in range(1, NODES):
        states[:, node] = rng.multinomial(1, rows[day, states[:, node - 1], actions[:, node - 1]]).argmax(1)
    logged = {"state": np.where(hides and hide(rng, states), np.nan, states), "action": actions}
    logged |= {"reward": rng.normal(means[states, actions], 0.5)} | dict.fromkeys(
        structure.context, day[:, None]
    )
    posterior = fitted(structure, priors, **logged)
    if structure.context:
        return Case(posterior, rows, lambda one: np.stack([tables(one.at({"day": d})) for d in (0, 1)], 1))
    if structure.candidates:  # the last node's table, where the parent that it may also have is at its first
        return Case(posterior, rows[0], _given_node_2)
    return Case(posterior, rows[0], tables)


def _given_node_2(posterior: bd.Posterior) -> np.ndarray:
    drawn, scope = tables(posterior, 3), posterior.structure.scope(3)
    return drawn[:, *(slice(None) if parent == 2 else 0 for parent in scope for _ in range(2))]


def real(rng: np.random.Generator) -> Case:
    """States on an interval. The expected next state is to be covered, at some states and each action."""
    structure, slope, push = chain(bd.Interval(-5, 5)), rng.uniform(0.3, 0.9), rng.uniform(-0.5, 0.5, 2)
    states, actions = rng.standard_normal((EPISODES, NODES)), rng.integers(2, size=(EPISODES, NODES))
    for node in range(1, NODES):
        states[:, node] = rng.normal(slope * states[:, node - 1] + push[actions[:, node - 1]], 0.6)
    hidden = hide(rng, np.digitize(states, np.quantile(states, [1 / 3, 2 / 3])))
    rewards, grid = rng.normal(0.5 + 0.1 * states, 0.5), structure.find(1).axes[-1].values
    posterior = fitted(structure, state=np.where(hidden, np.nan, states), action=actions, reward=rewards)
    at = grid.searchsorted([-1.5, -0.75, 0, 0.75, 1.5])
    return Case(posterior, slope * grid[at, None] + push, lambda one: tables(one)[:, at] @ grid)


CONJUGATE = bd.Priors(bd.priors.Dirichlet(1), bd.priors.Normal(0.5))
CASES: dict[str, Callable[[np.random.Generator], Case]] = {
    "default": partial(labelled, structure=chain(3)),
    "conjugate": partial(labelled, structure=chain(3), priors=CONJUGATE),
    "context": partial(labelled, structure=chain(3, context={"day": 2})),
    "context_seen": partial(labelled, structure=chain(3, context={"day": 2}), hides=False),
    "interval": real,
    "candidates": partial(
        labelled, structure=chain(3, share="none", candidates=[(0, 2), (1, 3)]), priors=CONJUGATE
    ),
}


def covered(case: Case) -> dict[str, float]:
    """Return the percentage of the quantities that lie in their 90% intervals."""

    def inside(posterior: bd.Posterior) -> float:
        low, high = np.quantile(case.draws(posterior), [0.05, 0.95], 0)
        return 100 * np.mean((low <= case.truth) & (case.truth <= high))

    start = time.process_time()
    try:
        case.posterior.mean()
    except bd.priors.NotConverged:
        return {"refused": 100}
    found = {"refused": 0, "CPU seconds": time.process_time() - start, "inferred": inside(case.posterior)}
    return found | {"dropped": inside(case.posterior.keeping(None))}


if __name__ == "__main__":
    truths = next((int(word) for word in sys.argv[1:] if word.isdigit()), TRUTHS)
    for name in [word for word in sys.argv[1:] if word in CASES] or CASES:
        shares = pd.DataFrame([covered(CASES[name](np.random.default_rng(seed))) for seed in range(truths)])
        print(name, shares.agg(["mean", "sem"]).round(1), sep="\n", flush=True)
