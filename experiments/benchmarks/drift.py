"""One `Drifting` beside each fixed forgetting rate: ``python -m experiments.benchmarks.drift [SEED]``."""

import sys

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import softmax

import bayes_damdp as bd

EPISODES, SEEDS = 3000, 8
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


def regrets(problem: bd.problems.Changing) -> pd.Series:
    priors = {"learned": bd.priors.Drifting()} | {
        f"{rate:.2g}": bd.priors.Drifting(rates=rate) for rate in RATES
    }
    agents = {name: bd.PSGRL(bd.Priors(prior, prior)) for name, prior in priors.items()}
    total = bd.run(problem, agents, episodes=EPISODES, seeds=SEEDS)["regret"].sum("episode").to_pandas()
    means = total.mean(axis=1)
    return pd.concat(
        [
            means,
            pd.Series(
                {
                    "its standard error": total.sem(axis=1).iloc[0],
                    "ratio": means.iloc[0] / means.iloc[1:].min(),
                }
            ),
        ]
    )


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    kinds = {"still": (EPISODES, 1), "wandering": (30, 0.98), "switching": (1000, 0)}
    print(
        pd.DataFrame({name: regrets(changing(*kind, seed)) for name, kind in kinds.items()}).to_string(
            float_format="%.2f"
        )
    )
