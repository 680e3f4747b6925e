"""`Drifting` beside each fixed rate: ``python -m experiments.benchmarks.drift [PROBLEM ...]``."""

import sys

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax

import bayes_damdp as bd

EPISODES = 3000
KINDS = {"still": (EPISODES, 1, 64), "wandering": (30, 0.98, 24), "switching": (1000, 0, 24)}
"""How often the tables change, how much of them is kept, and how many seeds are played."""
RATES = 0, 1 / 3000, 1 / 1000, 1 / 300, 1 / 100, 1 / 30, 1 / 10


def changing(every: int, kept: float, seed: int) -> bd.problems.Changing:
    """Return a chain whose logits and mean rewards keep a correlation of ``kept`` from piece to piece."""
    graph = nx.path_graph(3, nx.DiGraph)
    graph.add_nodes_from(graph, states=3, actions=3)
    structure, rng = bd.Structure(graph, share="spaces", reward_range=(0, 1)), np.random.default_rng(seed)
    normals, pieces = rng.standard_normal((3, 3, 4)), []
    for _ in range(0, EPISODES, every):
        rows, means = softmax(1.5 * normals[..., :3], -1), np.clip(0.5 + 0.2 * normals[..., 3], 0, 1)
        pieces.append(bd.DAMDP(structure, {1: rows}, {0: means}, {0: [1 / 3] * 3}, reward_noise=0.2))
        normals = kept * normals + (1 - kept**2) ** 0.5 * rng.standard_normal(normals.shape)
    return bd.problems.Changing(pieces, range(0, EPISODES, every))


def regrets(problem: bd.problems.Changing, seeds: int) -> pd.Series:
    priors = {f"{rate:.2g}": bd.priors.Drifting(rates=rate) for rate in RATES}
    priors["learned"] = bd.priors.Drifting()
    agents = {name: bd.PSGRL(bd.Priors(prior, prior)) for name, prior in priors.items()}
    total = bd.run(problem, agents, episodes=EPISODES, seeds=seeds)["regret"].sum("episode").to_pandas().T
    learned, best = total["learned"], total[total.mean().drop("learned").idxmin()]
    ratio = learned.mean() / best.mean()
    error = (learned - ratio * best).sem() / best.mean()
    return pd.concat([total.mean(), pd.Series({"ratio": ratio, "its standard error": error})])


if __name__ == "__main__":
    for name, (every, kept, seeds) in KINDS.items():
        found = {one: regrets(changing(every, kept, int(one)), seeds) for one in sys.argv[1:] or "01"}
        print(name, pd.DataFrame(found).T.to_string(float_format="%.2f"), sep="\n", flush=True)
