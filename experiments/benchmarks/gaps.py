"""Coverage when states are hidden according to their children: ``python -m experiments.benchmarks.gaps``."""

import networkx as nx
import numpy as np
import pandas as pd

import bayes_damdp as bd

NODES, EPISODES, TRUTHS = 4, 400, 40
HIDDEN = np.array([0.0, 0.45, 0.9])
"""The chance that a state is hidden, by its child's. The last node never is, so a third of all are."""


def covered(structure: bd.Structure, priors: bd.Priors, seed: int) -> dict[str, float]:
    """Return the share of a truth's transition probabilities that lie in their 90% intervals."""
    rng = np.random.default_rng(seed)
    rows, means = rng.dirichlet(np.full(3, 2), (3, 2)), rng.random((3, 2))
    states, actions = rng.integers(3, size=(EPISODES, NODES)), rng.integers(2, size=(EPISODES, NODES))
    for node in range(1, NODES):
        states[:, node] = rng.multinomial(1, rows[states[:, node - 1], actions[:, node - 1]]).argmax(1)
    rewards, hidden = rng.normal(means[states, actions], 0.5), np.zeros(states.shape, bool)
    # Only a child that is seen can decide, or else the states would not be missing at random.
    for node in reversed(range(NODES - 1)):
        hidden[:, node] = rng.random(EPISODES) < np.where(
            hidden[:, node + 1], 0.45, HIDDEN[states[:, node + 1]]
        )
    posterior = bd.Posterior(structure, priors).observe(
        bd.Episode(np.where(hidden, -1, states), actions, rewards)
    )
    tables = {
        "inferred": posterior.table(1),
        "dropped": posterior.with_statistics(posterior.statistics).table(1),
    }
    inside = {
        name: (table["5%"] <= rows.ravel()) & (rows.ravel() <= table["95%"]) for name, table in tables.items()
    }
    return {"hidden": hidden.mean()} | {name: within.mean() for name, within in inside.items()}


if __name__ == "__main__":
    graph = nx.path_graph(NODES, nx.DiGraph)
    graph.add_nodes_from(graph, states=3, actions=2)
    chain = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    chosen = {"default": bd.Priors(), "conjugate": bd.Priors(bd.priors.Dirichlet(1), bd.priors.Normal(0.5))}
    for name, priors in chosen.items():
        shares = pd.DataFrame([covered(chain, priors, seed) for seed in range(TRUTHS)])
        print(name, (100 * shares.agg(["mean", "sem"])).round(1), sep="\n", flush=True)
