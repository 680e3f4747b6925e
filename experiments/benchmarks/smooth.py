"""Whether the 90% intervals of `Smooth` and of `recommend` hold on truths that were not drawn from it.

Run from the repository's root: ``python -m experiments.benchmarks.smooth PART [CASE ...]``, where PART is
``curves`` or ``advice``. The public data sets come with scikit-learn.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.stats import qmc

import bayes_damdp as bd

LOGS, ROWS, FIRST_SEED = 20, 400, 200
UNIT, SHARES = bd.Interval(0, 1), [0.5, 0.3, 0.2]
POINTS = pd.DataFrame(qmc.Sobol(2, seed=0).random(128), columns=["x", "z"])

type Response = Callable[[pd.DataFrame, np.ndarray], np.ndarray]
type Noise = Callable[[np.random.Generator, pd.DataFrame, np.ndarray], np.ndarray]


class Case(NamedTuple):
    """A log, what its behaviour is truly worth, and a function that gives any policy's true value."""

    structure: bd.Structure
    log: pd.DataFrame
    behaviour: float
    value: Callable[[bd.Policy], float]


def kinked(at, action):
    return 3 * np.minimum(at.x, 0.3 + 0.2 * action) - 0.5 * action + 0.5 * at.z


def saturating(at, action):
    return np.tanh(8 * (at.x - 0.3 - 0.15 * action)) * (0.5 + at.z) + 0.2 * action


def stepped(at, action):
    return (at.x > 0.3 + 0.2 * action) + 0.3 * at.z + 0.2 * action


def idle(at, action):
    return 2 * np.sin(5 * at.x) * at.z + 0 * action


def even(rng, at, action):
    return rng.normal(0, 0.3, len(at))


RESPONSES: dict[str, tuple[Response, Noise]] = {
    "kinked": (kinked, even),
    "saturating": (saturating, even),
    "step": (stepped, even),
    "noise by action": (saturating, lambda rng, at, action: rng.normal(0, np.where(action == 2, 1, 0.1))),
    "noise by context": (saturating, lambda rng, at, action: rng.normal(0, 0.05 + 0.8 * at.x**2)),
    "skewed noise": (kinked, lambda rng, at, action: 0.14 * (rng.lognormal(0, 1, len(at)) - np.exp(0.5))),
}


def one_decision(actions: int | bd.Interval, context: dict, reward_range: tuple) -> bd.Structure:
    graph = nx.DiGraph()
    graph.add_node("choice", states=1, actions=actions)
    return bd.Structure(graph, share="none", reward_range=reward_range, context=context)


def acts(policy: bd.Policy, contexts: pd.DataFrame) -> np.ndarray:
    return np.array([policy.act(0, {"choice": 0}, context=c)["choice"] for c in contexts.to_dict("records")])


def bandit(response: Response, noise: Noise, seed: int, rows: int = ROWS) -> Case:
    """Three actions, taken in unequal shares, in two uniform contexts."""
    rng = np.random.default_rng(seed)
    log, action = pd.DataFrame(rng.random((rows, 2)), columns=["x", "z"]), rng.choice(3, rows, p=SHARES)
    log = log.assign(state=0, action=action, reward=response(log, action) + noise(rng, log, action))
    dense = pd.DataFrame(qmc.Sobol(2, seed=1).random(2**14), columns=["x", "z"])

    def usual(at: pd.DataFrame) -> float:
        return sum(share * response(at, one).mean() for one, share in enumerate(SHARES))

    def value(policy: bd.Policy) -> float:
        return usual(dense) + response(POINTS, acts(policy, POINTS)).mean() - usual(POINTS)

    return Case(one_decision(3, {"x": UNIT, "z": UNIT}, (-3, 3)), log, usual(dense), value)


def idle_dose(seed: int) -> Case:
    """A real action that does nothing."""
    case = bandit(idle, even, seed)
    log = case.log.assign(action=np.random.default_rng([seed, 1]).random(ROWS))
    structure = one_decision(UNIT, case.structure.context, (-3, 3))
    return Case(structure, log, case.behaviour, lambda _: case.behaviour)


def from_table(contexts: pd.DataFrame, rewards: np.ndarray, seed: int) -> Case:
    """Log random actions on rows drawn from a table of every action's reward. The table is the truth."""
    rng, spans = np.random.default_rng(seed), contexts.agg(["min", "max"])
    rows, action = rng.integers(len(contexts), size=ROWS), rng.integers(rewards.shape[1], size=ROWS)
    log = contexts.iloc[rows].assign(state=0, action=action, reward=rewards[rows, action])
    context = {name: bd.Interval(*spans[name]) for name in contexts}
    structure = one_decision(rewards.shape[1], context, (rewards.min(), rewards.max()))

    def value(policy: bd.Policy) -> float:
        chosen = acts(policy, contexts) if np.ptp(rewards, axis=1).any() else 0
        return rewards[np.arange(len(rewards)), chosen].mean()

    return Case(structure, log.reset_index(drop=True), rewards.mean(), value)


def diabetes(seed: int) -> Case:
    """The progression of 442 patients' disease, under three treatments that do nothing."""
    from sklearn.datasets import load_diabetes

    data = load_diabetes(as_frame=True, scaled=False).frame
    return from_table(data[["bmi", "bp", "s5"]], np.tile(-data[["target"]].to_numpy(), 3), seed)


def wines(seed: int) -> Case:
    """Guess the cultivar of one of 178 wines, and be told only whether that was right."""
    from sklearn.datasets import load_wine

    data = load_wine(as_frame=True).frame
    return from_table(data[["alcohol", "flavanoids"]], np.eye(3)[data["target"]], seed)


def tank(seed: int) -> Case:
    """Three days of a tank whose pump saturates, whose demand is skewed, and which pays up to a quota."""
    graph = nx.path_graph(3, nx.DiGraph)
    graph.add_nodes_from(graph, states=bd.Interval(0, 10), actions=UNIT)

    def play(act: Callable[[int, np.ndarray], np.ndarray], episodes: int, seed: int) -> pd.DataFrame:
        rng, days = np.random.default_rng(seed), []
        level = rng.uniform(1, 7, episodes)
        for day in graph:
            pump = act(day, level)
            reward = rng.normal(np.minimum(level, 4) - 2 * pump, 0.1 + 0.05 * level)
            columns = {"node": day, "state": level, "action": pump, "reward": reward}
            days.append(pd.DataFrame(columns).rename_axis("episode").reset_index())
            level = (level + 4 * np.tanh(2 * pump) - rng.gamma(3, 0.8, episodes)).clip(0, 10)
        return pd.concat(days)

    def worth(act: Callable[[int, np.ndarray], np.ndarray]) -> float:
        return play(act, 100_000, 0).reward.mean() * len(graph)

    def value(policy: bd.Policy) -> float:
        levels = np.linspace(0, 10, 101)
        return worth(lambda day, at: np.interp(at, levels, [policy.act(day, {day: x})[day] for x in levels]))

    def erratic(_: int, levels: np.ndarray, rng=np.random.default_rng([seed, 1])) -> np.ndarray:  # noqa: B008
        return rng.random(len(levels))

    structure = bd.Structure(graph, share="spaces", reward_range=(-2, 4))
    return Case(structure, play(erratic, ROWS, seed), worth(erratic), value)


CASES: dict[str, Callable[[int], Case]] = {
    **{name: partial(bandit, *pair) for name, pair in RESPONSES.items()},
    "placebo": partial(bandit, idle, even),
    "placebo dose": idle_dose,
    "diabetes": diabetes,
    "wines": wines,
    "tank": tank,
}


def curves(*names: str) -> None:
    """Print how often an interval of a mean reward holds the truth: for all actions, and for the worst."""
    for name in names or RESPONSES:
        (response, noise), held = RESPONSES[name], []
        for seed in range(FIRST_SEED, FIRST_SEED + LOGS):
            case = bandit(response, noise, seed)
            posterior = bd.fit(case.structure, case.log, bd.Priors(bd.priors.Known([1.0])))
            models = bd.diagnostics.draws.draw_models(posterior, 200, np.random.default_rng(seed))
            for at in POINTS.itertuples():
                means = models.vectors_at({"x": at.x, "z": at.z})[:, :3]
                low, high = np.quantile(means, [0.05, 0.95], axis=0, method="weibull")
                held.append((low < response(at, np.arange(3))) & (response(at, np.arange(3)) < high))
        print(
            f"{name}: {np.mean(held):.0%}, and {np.mean(held, 0).min():.0%} for the worst action", flush=True
        )


def advice(*names: str) -> None:
    """Print, over the logs, the true and the believed gain, and how often each interval and verdict came."""
    for name in names or CASES:
        rows, start = [], time.process_time()
        for seed in range(FIRST_SEED, FIRST_SEED + LOGS):
            case = CASES[name](seed)
            found = bd.recommend(bd.fit(case.structure, case.log))
            value = case.behaviour if name.startswith("placebo") else case.value(found.policy)
            truths = {"value": (found.value, value), "gain": (found.gain, value - case.behaviour)}
            held = {
                f"{one} holds": 0.05 <= np.mean(draws < true) <= 0.95 for one, (draws, true) in truths.items()
            }
            verdicts = {"claimed": found.improves, "contradicted": bool(found.contradiction)}
            gains = {
                "true gain": value - case.behaviour,
                "believed": found.gain.mean(),
                "sd": found.gain.std(),
            }
            rows.append(gains | held | verdicts)
        table = pd.DataFrame(rows)
        means, counts = table.select_dtypes(float).mean().round(3), table.select_dtypes(bool).sum()
        print(name, means.to_dict(), counts.to_dict(), f"{time.process_time() - start:.0f} s", flush=True)


if __name__ == "__main__":
    {"curves": curves, "advice": advice}[sys.argv[1]](*sys.argv[2:])
