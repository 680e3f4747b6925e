"""`Drifting` beside each fixed rate, and the intervals that it gives on logs with a context.

Run ``python -m experiments.benchmarks.drift PART [SEED ...]``, where PART is ``tables``, ``functions`` or
``intervals``, and the seeds draw the problems.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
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


def stall() -> bd.Structure:
    graph = nx.DiGraph()
    graph.add_node("stall", states=1, actions=3)
    return bd.Structure(graph, share="none", reward_range=(0, 1), context={"x": bd.Interval(0, 1)})


def takings(normals: np.ndarray, action: np.ndarray, x: np.ndarray) -> jnp.ndarray:
    """Return mean rewards, given a level, a slope and a wave for each action, along a last axis."""
    level, slope, wave = jnp.moveaxis(jnp.asarray(normals)[action], -1, 0)
    return 0.5 + 0.1 * level + 0.2 * slope * (x - 0.5) + 0.08 * wave * jnp.sin(5 * x)


def wandering(every: int, kept: float, episodes: int, rng: np.random.Generator) -> list[np.ndarray]:
    pieces = [rng.standard_normal((3, 3))]
    for _ in range(every, episodes, every):
        pieces.append(kept * pieces[-1] + (1 - kept**2) ** 0.5 * rng.standard_normal((3, 3)))
    return pieces


def changing_stall(every: int, kept: float, seed: int) -> bd.problems.Changing:
    """Return three actions whose mean rewards are curves in a context, and change as `changing`'s do."""

    def piece(normals: np.ndarray) -> bd.DAMDP:
        rewards = {"stall": lambda at: takings(normals, at["action"], at["x"])}
        return bd.DAMDP(stall(), rewards=rewards, initial={"stall": [1]}, reward_noise=0.1)

    pieces = map(piece, wandering(every, kept, EPISODES, np.random.default_rng(seed)))
    return bd.problems.Changing(list(pieces), range(0, EPISODES, every))


def intervals(*seeds: str) -> None:
    """Fit logs whose actions follow the context, and hold the 90% intervals against the last truth."""
    priors = {
        "Drifting()": bd.priors.Drifting(),
        "Smooth()": bd.priors.Smooth(),
        "a drifting table": bd.priors.Drifting(bd.priors.NormalInverseGamma()),
    }
    found = []
    for name, (every, kept, _) in KINDS.items():
        for seed in map(int, seeds or range(20)):
            rng = np.random.default_rng(seed)
            pieces, x = wandering(every, kept, 1500, rng), rng.random(1500)
            action = np.where(rng.random(1500) < 0.5, (3 * x).astype(int), rng.integers(3, size=1500))
            means = takings(np.vstack(pieces), 3 * (np.arange(1500) // every) + action, x)
            log = pd.DataFrame({"state": 0, "action": action, "x": x, "reward": rng.normal(means, 0.1)})
            for prior, declared in priors.items():
                posterior = bd.fit(stall(), log, bd.Priors(reward=declared))
                for at in 0.1, 0.5, 0.9:
                    table = posterior.at({"x": at}).table("stall", "reward")
                    truth = np.asarray(takings(pieces[-1], np.arange(3), np.array(at)))
                    held = ((table["5%"] < truth) & (truth < table["95%"])).mean()
                    found.append((name, prior, held, abs(table["mean"] - truth).mean()))
    listed = pd.DataFrame(found, columns=["truth", "prior", "intervals that hold", "mean error"])
    print(listed.groupby(["truth", "prior"], sort=False).mean().to_string(float_format="%.3f"))


def regrets(problem: bd.problems.Changing, seeds: int) -> pd.Series:
    priors = {f"{rate:.2g}": bd.priors.Drifting(rates=rate) for rate in RATES}
    priors["learned"] = bd.priors.Drifting()
    agents = {name: bd.PSGRL(bd.Priors(prior, prior)) for name, prior in priors.items()}
    total = bd.run(problem, agents, episodes=EPISODES, seeds=seeds)["regret"].sum("episode").to_pandas().T
    learned, best = total["learned"], total[total.mean().drop("learned").idxmin()]
    ratio = learned.mean() / best.mean()
    error = (learned - ratio * best).sem() / best.mean()
    return pd.concat([total.mean(), pd.Series({"ratio": ratio, "its standard error": error})])


def race(problem: Callable[[int, float, int], bd.problems.Changing], fewer: int, *seeds: str) -> None:
    for name, (every, kept, trials) in KINDS.items():
        start = time.perf_counter()
        found = {one: regrets(problem(every, kept, int(one)), trials // fewer) for one in seeds or "01"}
        listed = pd.DataFrame(found).T.to_string(float_format="%.2f")
        print(f"{name}, in {time.perf_counter() - start:.0f} s", listed, sep="\n", flush=True)


if __name__ == "__main__":
    parts = {"tables": partial(race, changing, 1), "functions": partial(race, changing_stall, 4)}
    (parts | {"intervals": intervals})[sys.argv[1]](*sys.argv[2:])
