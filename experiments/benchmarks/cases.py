"""Problems and logs whose truths were not drawn from this package's priors."""

from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd

import bayes_damdp as bd

MODELS = Path(__file__).parents[2] / "models"


class Case(NamedTuple):
    """A log, the problem that it came from, and what its behaviour is worth there."""

    truth: Any
    log: pd.DataFrame
    behaviour: float


def arms(rewards: Any, reward_range: tuple[float, float] = (0, 1)) -> bd.DAMDP:
    """Return the bandit whose arms have a NumPyro distribution of batch shape (1, arms)."""
    graph = nx.DiGraph()
    graph.add_node("arm", states=1, actions=rewards.batch_shape[1])
    return bd.DAMDP(
        bd.Structure(graph, share="none", reward_range=reward_range), {"arm": [1]}, {"arm": rewards}
    )


def deep_sea(size: int) -> bd.DAMDP:
    """Return Osband's grid, in which a diver sinks a row each step and only going right every time pays."""
    row, column = np.divmod(cells := np.arange(size**2), size)
    right, below = np.random.default_rng(0).integers(2, size=size**2), size * np.minimum(row + 1, size - 1)
    moves, rewards = np.zeros((size**2, 2, size**2)), np.zeros((size**2, 2))
    for action, step in (right, 1), (1 - right, -1):
        moves[cells, action, below + np.clip(column + step, 0, size - 1)] = 1
    rewards[cells, right] = (cells == cells[-1]) - 0.01 / size
    return bd.problems.finite_mdp(moves, rewards, size, 0, reward_range=(-0.01, 1))


def corridor(length: int = 20) -> bd.DAMDP:
    """Return a walk that pays only at its far end, which is two steps short of the horizon."""
    here = np.eye(length)
    moves = np.stack([here[np.clip(np.arange(length) + step, 0, length - 1)] for step in (-1, 1)], 1)
    moves, rewards = 0.99 * moves + 0.01 * here[:, None], np.outer(here[-1], [1, 1])
    return bd.problems.finite_mdp(moves, rewards, length + 2, 0, reward_range=(0, 1), reward_noise=0.01)


def jackpot() -> bd.DAMDP:
    """Return four arms that pay exactly 0.2, and a better one that pays 1 with chance 0.3."""
    return arms(bd.priors.Discrete([0, 0.2, 1], np.array([[[0, 1, 0]] * 4 + [[0.7, 0, 0.3]]])))


def learning() -> dict[str, tuple[Any, int]]:
    """Return problems to learn by name, each with its number of episodes."""
    order = np.arange(5.0)[None]
    return {
        "quiet arms": (arms(dist.Normal(0.5 + order / 200, 0.001)), 2000),
        "generous range": (arms(dist.Normal(100 + order, 1), (0, 1000)), 2000),
        "noisy arms": (arms(dist.Normal(0.3 + order / 10, 1)), 2000),
        "coins": (arms(dist.Bernoulli(np.array([[0.3, 0.4, 0.5, 0.55, 0.6]]))), 2000),
        "jackpot": (jackpot(), 2000),
        "deep sea": (deep_sea(10), 500),
        "corridor": (corridor(), 500),
        "diamond16": (bd.problems.named("diamond16"), 1000),
        "RiverSwim": (bd.problems.river_swim(), 1000),
    }


def played(
    truth: bd.DAMDP, behaviour: np.ndarray, episodes: int, rng: np.random.Generator, goal: Any = None
) -> Case:
    """Play ``behaviour[state, action]`` in a `finite_mdp`. With a ``goal``, a step into it pays 1."""

    def draw(rows: np.ndarray) -> np.ndarray:
        return rng.multinomial(1, rows * (1 - 1e-9)).argmax(1)

    node, steps = truth.structure.nodes[0], []
    moves, rewards = truth.transitions["P"], truth.rewards["R"]
    ids, state = np.arange(episodes), draw(np.tile(truth.initial[0], (episodes, 1)))
    for step in truth.structure.nodes:
        action = draw(behaviour[state])
        following = draw(moves[state, action])
        paid = (
            rng.normal(rewards[state, action], truth.reward_noise)
            if goal is None
            else 1.0 * (following == goal)
        )
        steps.append(
            pd.DataFrame({"episode": ids, "node": step, "state": state, "action": action, "reward": paid})
        )
        ids, state = ids[~node.stops[state]], following[~node.stops[state]]
    policy = bd.Policy.local(truth.structure, lambda _, at: dict(enumerate(behaviour[at])))
    return Case(truth, pd.concat(steps, ignore_index=True), float(bd.evaluate(truth, policy)))


def walked(episodes: int, rng: np.random.Generator) -> Case:
    """Return the corridor, always walked to the right."""
    return played(corridor(), np.tile([0.0, 1.0], (20, 1)), episodes, rng)


def frozen_lake(rng: np.random.Generator) -> Case:
    """Return Gymnasium's slippery FrozenLake, and 200 episodes of good play with a fifth of moves random."""
    import gymnasium

    goal, over, moves = 15, 16, np.zeros((17, 4, 17))
    outcomes = gymnasium.make("FrozenLake-v1").unwrapped.P
    for state, action in np.ndindex(goal, 4):
        for chance, following, reward, done in outcomes[state][action]:
            moves[state, action, over if done and not reward else following] += chance
    moves[[goal, over], :, over] = 1
    truth = bd.problems.finite_mdp(moves, moves[..., goal], 100, 0, reward_range=(0, 1))
    best = bd.plan(truth).policy.table(0)["action"].to_numpy()
    return played(truth, 0.05 + 0.8 * np.eye(4)[best], 200, rng, goal)


def sparse_mdp(rng: np.random.Generator) -> Case:
    """Return a random MDP with few successors and rewards, and 100 episodes of a random policy."""
    states, actions, horizon = rng.integers([8, 2, 5], [25, 5, 15]).tolist()
    moves = np.zeros((states, actions, states))
    for row in moves.reshape(-1, states):
        successors = rng.choice(states, rng.integers(1, 4), replace=False)
        row[successors] = rng.dirichlet(np.ones(len(successors)))
    rewards = rng.random((states, actions)) * (rng.random((states, actions)) < 0.3)
    truth = bd.problems.finite_mdp(moves, rewards, horizon, 0, reward_range=(0, 1), reward_noise=0.1)
    return played(truth, rng.dirichlet(np.full(actions, 0.7), states), 100, rng)


def shuffled_clicks(rng: np.random.Generator, revenue: bool = False) -> Case:
    """Return the Open Bandit log with its clicks shuffled, so that every policy is worth the mean click.

    With ``revenue``, each click pays a log-normal amount.
    """
    structure = bd.problems.load(MODELS / "open_bandit/problem.yaml").structure
    table = pd.read_csv(MODELS / "open_bandit/random.csv")
    paid = rng.permutation(table["click"]) * (rng.lognormal(0, 0.5, len(table)) if revenue else 1)
    truth = bd.DAMDP(structure, {"slot": np.full(3, 1 / 3)}, {"slot": np.full((3, 34), paid.mean())})
    log = pd.DataFrame({"state": table["position"], "action": table["item_id"], "reward": paid})
    return Case(truth, log, paid.mean())


def sepsis(dynamics: Path, rng: np.random.Generator) -> Case:
    """Return ICU-Sepsis over 60 steps, and 17,000 patients treated as its clinicians do."""
    data = np.load(dynamics)
    ends = {713: 0, 714: 1, 715: 0}
    truth = bd.problems.finite_mdp(
        data["tx_mat"], np.zeros((716, 25)), 60, data["d_0"], reward_range=(0, 1), terminal=ends
    )
    behaviour = np.where(data["expert_policy"].any(1, keepdims=True), data["expert_policy"], 1 / 25)
    behaviour[list(ends)] = np.eye(25)[0]
    return played(truth, behaviour, 17_000, rng)


def buses() -> bd.FactoredMDP:
    """Return Rust's published model of his group 4, in which mileage grows by 0, 1 or 2 each month."""
    file, mileage = bd.problems.load(MODELS / "buses.yaml"), np.arange(90)
    kept = np.zeros((90, 90))
    for step, months in enumerate([1682, 2555, 55]):
        np.add.at(kept, (mileage, np.minimum(mileage + step, 89)), months / 4292)
    moves = np.stack([kept, kept[0 * mileage]], 1)
    return bd.FactoredMDP(file.structure, {"mileage": moves}, {"cost": file.priors.reward.table})
