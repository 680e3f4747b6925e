"""Real states, real actions and contexts, against the Riccati equation, a base stock and Thompson sampling.

Run from the repository's root: ``python -m experiments.benchmarks.real PART``, where PART is ``riccati``,
``binning [POINTS ...]``, ``inventory`` or ``bandit``. The last needs ``pip install mabwiser``.
"""

import sys
import time
from collections.abc import Callable

import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy import stats

import bayes_damdp as bd
from models import inventory as warehouse

LENGTH, PATHS = 10, 200_000
ARMS, INPUTS, NOISE, ROUNDS, SEEDS = 5, 5, 0.5, 2000, 40


def chain(points: int | None = None) -> bd.DAMDP:
    """Return the chain with x' = 0.9x + 0.5u + noise, and the reward -(x² + 0.1u²) + noise."""
    graph = nx.path_graph(LENGTH, nx.DiGraph)
    graph.add_nodes_from(graph, states=bd.Interval(-4, 4), actions=bd.Interval(-3, 3))
    return bd.DAMDP(
        bd.Structure(graph, share="spaces", reward_range=(-17, 0), points=points),
        transitions={1: lambda at: dist.Normal(0.9 * at["parent_state"] + 0.5 * at["parent_action"], 0.2)},
        rewards={0: lambda at: -(at["state"] ** 2 + 0.1 * at["action"] ** 2)},
        initial={0: dist.Normal()},
        reward_noise=0.05,
    )


def play_chain(act: Callable[[int, np.ndarray], np.ndarray], episodes: int, seed: int) -> pd.DataFrame:
    """Return a log that NumPy alone simulates."""
    rng, parts = np.random.default_rng(seed), []
    state = rng.normal(size=episodes).clip(-4, 4)
    for node in range(LENGTH):
        action = act(node, state)
        reward = rng.normal(-(state**2) - 0.1 * action**2, 0.05)
        parts.append(
            pd.DataFrame(
                {"episode": range(episodes), "node": node, "state": state, "action": action, "reward": reward}
            )
        )
        state = rng.normal(0.9 * state + 0.5 * action, 0.2).clip(-4, 4)
    return pd.concat(parts)


def on_arrays(act: Callable[[float], float], low: float, high: float) -> Callable[[np.ndarray], np.ndarray]:
    points = np.linspace(low, high, 1001)
    actions = list(map(act, points))
    return lambda states: np.interp(states, points, actions)


def riccati() -> None:
    """Learn from 500 episodes of uniform actions; compare costs with the Riccati policy's, on equal noise."""

    def move(at):
        keep, push = numpyro.sample("slopes", dist.Normal().expand([2]))
        return dist.Normal(
            keep * at["parent_state"] + push * at["parent_action"],
            numpyro.sample("move_noise", dist.HalfNormal()),
        )

    def pay(at):
        of_state, of_action = numpyro.sample("costs", dist.Normal().expand([2]))
        return dist.Normal(
            -of_state * at["state"] ** 2 - of_action * at["action"] ** 2,
            numpyro.sample("pay_noise", dist.HalfNormal()),
        )

    def cost(act: Callable[[int, np.ndarray], np.ndarray]) -> float:
        return -play_chain(act, PATHS, 1000).reward.sum() / PATHS

    def follow(policy: bd.Policy) -> Callable[[int, np.ndarray], np.ndarray]:
        return lambda node, states: on_arrays(lambda x: policy.act(node, {node: x})[node], -4, 4)(states)

    gains, square = [], 0.0
    for _ in range(LENGTH):
        gains.insert(0, 0.45 * square / (0.1 + 0.25 * square))
        square = 1 + 0.81 * square - 0.45 * square * gains[0]
    best, structure = cost(lambda node, states: (-gains[node] * states).clip(-3, 3)), chain().structure
    print(f"Riccati's policy costs {best:.4f}")
    for name, priors in {
        "defaults": None,
        "Model": bd.Priors(bd.priors.Model(move), bd.priors.Model(pay)),
    }.items():
        for seed in range(3):
            uniform = np.random.default_rng([seed, 1]).uniform
            log, start = (
                play_chain(lambda _, x, draw=uniform: draw(-3, 3, len(x)), 500, seed),
                time.process_time(),
            )
            solution = bd.plan(bd.fit(structure, log, priors).mean())
            seconds, excess = time.process_time() - start, cost(follow(solution.policy)) / best - 1
            print(f"{name}, log {seed}: {excess:.2%} more; fitted and planned in {seconds:.1f} s of CPU")


def binning(*points: str) -> None:
    """Print PSGRL's regret in 1,000 episodes: with the defaults, and with tables over so many bins."""
    for count in map(int, points or (0, 3, 5, 7, 9, 17)):
        problem = chain(count or None)
        pooled = {"reward": bd.priors.PooledRewards(), "transition": bd.priors.PooledRows()}
        tables = {name: pooled[table.kind] for name, table in problem.structure.classes.items()}
        agent, start = bd.PSGRL(bd.Priors(by_class=tables) if count else None), time.process_time()
        regret = (
            bd.run(problem, {"psgrl": agent}, episodes=1000, seeds=3)["regret"].sum("episode").values.ravel()
        )
        name = f"{count} bins" if count else "defaults"
        seconds = time.process_time() - start
        print(f"{name}: {regret.mean():.0f}, by seed {regret.round()}; {seconds:.0f} s of CPU")


def play_warehouse(act: Callable[[np.ndarray], np.ndarray], days: int, units: int, seed: int) -> pd.DataFrame:
    rng, stock, parts = np.random.default_rng(seed), np.zeros(units), []
    for day in range(days):
        order, profit = act(stock), rng.normal(-stock.clip(0) + 4 * stock.clip(max=0), 0.5)
        parts.append(
            pd.DataFrame(
                {"unit": range(units), "step": day, "stock": stock, "order": order, "profit": profit}
            )
        )
        stock = (stock + order - rng.gamma(3, 4 / 3, units)).clip(-15, 15)
    return pd.concat(parts)


def inventory() -> None:
    """Learn from a year of erratic orders; compare costs with the best base stock's, on equal demands."""

    def cost(act: Callable[[np.ndarray], np.ndarray]) -> float:
        return -play_warehouse(act, 101, 10_000, 1000).query("step > 0").profit.mean()

    level = stats.gamma.ppf(4 / (4 + 1), 3, scale=4 / 3)  # the newsvendor's quantile
    best = cost(lambda stock: (level - stock).clip(0, 20))
    print(f"ordering up to {level:.2f} costs {best:.4f}")
    for name, priors in {"Model": warehouse.PRIORS, "defaults": None}.items():
        for seed in range(3):
            uniform = np.random.default_rng([seed, 1]).uniform
            log = play_warehouse(
                lambda stock, draw=uniform: (draw(0, 12, 1) - stock).clip(0, 20), 365, 1, seed
            )
            start = time.process_time()
            policy = bd.plan(bd.fit(warehouse.STRUCTURE, log, priors).mean()).policy
            seconds = time.process_time() - start
            act = on_arrays(lambda stock, policy=policy: policy.act(0, {"stock": stock})["order"], -15, 15)
            print(f"{name}, log {seed}: {cost(act) / best - 1:.2%} more; {seconds:.1f} s of CPU")


def thompson(weights: np.ndarray) -> np.ndarray:
    """Return each seed's regret under exact linear Thompson sampling, with standard Normal priors."""
    rng, seeds, regret = np.random.default_rng(1), np.arange(10 * SEEDS), 0
    precision, moment = (
        np.tile(np.eye(INPUTS), (len(seeds), ARMS, 1, 1)),
        np.zeros((len(seeds), ARMS, INPUTS, 1)),
    )
    for _ in range(ROUNDS):
        context = rng.uniform(-1, 1, (len(seeds), INPUTS, 1))
        drawn = np.linalg.solve(
            precision, moment + np.linalg.cholesky(precision) @ rng.normal(size=moment.shape)
        )
        arm, means = (drawn[..., 0] @ context)[..., 0].argmax(1), (weights @ context)[..., 0]
        precision[seeds, arm] += context @ context.mT / NOISE**2
        moment[seeds, arm] += context * rng.normal(means[seeds, arm], NOISE)[:, None, None] / NOISE**2
        regret += means.max(1) - means[seeds, arm]
    return regret


def mabwiser_seconds(weights: np.ndarray) -> float:
    """Return the CPU time of one seed of MABWiser's LinTS, under the same prior."""
    from mabwiser.mab import MAB, LearningPolicy

    rng, start = np.random.default_rng(2), time.process_time()
    agent = MAB(list(range(ARMS)), LearningPolicy.LinTS(alpha=NOISE, l2_lambda=NOISE**2))
    agent.fit([0], [0.0], np.zeros((1, INPUTS)))
    for context in rng.uniform(-1, 1, (ROUNDS, 1, INPUTS)):
        arm = agent.predict(context)
        agent.partial_fit([arm], [rng.normal(weights[arm] @ context[0], NOISE)], context)
    return time.process_time() - start


def bandit() -> None:
    """Compare regret and speed on a linear contextual bandit, under equal priors."""
    weights, names = np.random.default_rng(0).normal(size=(ARMS, INPUTS)), [f"x{n}" for n in range(INPUTS)]
    graph = nx.DiGraph()
    graph.add_node("arm", states=1, actions=ARMS)
    structure = bd.Structure(
        graph, share="none", reward_range=(-5, 5), context=dict.fromkeys(names, bd.Interval(-1, 1))
    )

    def features(at):
        context, chosen = jnp.stack([at[name] for name in names], -1), jnp.eye(ARMS)[at["action"]]
        return (chosen[:, :, None] * context[:, None]).reshape(len(context), -1)

    means = {"arm": lambda at: features(at) @ weights.ravel()}
    problem = bd.DAMDP(structure, rewards=means, initial={"arm": [1]}, reward_noise=NOISE)
    linear = bd.priors.Regression(features, scale=1, noise=NOISE, shape=None)
    agent, exact = bd.PSGRL(bd.Priors(bd.priors.Known([1.0]), linear)), thompson(weights)
    print(f"exact Thompson sampling: {exact.mean():.1f} ± {stats.sem(exact):.1f}")
    for name in "cold", "warm":
        start = time.process_time()
        regret = (
            bd.run(problem, {"psgrl": agent}, episodes=ROUNDS, seeds=SEEDS)["regret"]
            .sum("episode")
            .values.ravel()
        )
        seconds = (time.process_time() - start) / SEEDS
        print(f"PSGRL, {name}: {regret.mean():.1f} ± {stats.sem(regret):.1f}; {seconds:.3f} s a seed")
    print(f"MABWiser: {mabwiser_seconds(weights):.3f} s a seed")


if __name__ == "__main__":
    {part.__name__: part for part in (riccati, binning, inventory, bandit)}[sys.argv[1]](*sys.argv[2:])
