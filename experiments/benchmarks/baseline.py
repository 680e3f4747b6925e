"""The unit of time: tabular PSRL in NumPy with quantecon's backward induction, the fastest peer found."""

import time
import warnings
from collections.abc import Callable
from statistics import median

import numpy as np

HORIZON = 20


def dense_tables(states: int = 100, actions: int = 10) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(11)
    return rng.dirichlet(np.ones(states), (states, actions)), rng.random((states, actions))


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    """Return the median wall time of a job, after one call that warms it up."""

    def once() -> float:
        start = time.perf_counter()
        job()
        return time.perf_counter() - start

    once()
    return median(once() for _ in range(repeats))


def numpy_psrl(transitions: np.ndarray, rewards: np.ndarray, episodes: int) -> None:
    """Learn an MDP with Dirichlet(1/S) rows and Normal rewards. It computes no regret."""
    from quantecon.markov import DiscreteDP, backward_induction

    rng, thresholds, last = np.random.default_rng(0), transitions.cumsum(-1), len(rewards) - 1
    concentration = np.full(transitions.shape, 1 / len(rewards))
    visits, earned = np.ones(rewards.shape), np.zeros(rewards.shape)
    for _ in range(episodes):
        rows = rng.standard_gamma(concentration)
        rows /= rows.sum(-1, keepdims=True)
        means = earned / visits + rng.standard_normal(rewards.shape) / np.sqrt(visits)
        _, rules = backward_induction(DiscreteDP(means, rows, 1.0), HORIZON)
        state = 0
        for step, uniform in enumerate(rng.random(HORIZON)):
            action = rules[step, state]
            reached = min(thresholds[state, action].searchsorted(uniform), last)
            concentration[state, action, reached] += 1
            visits[state, action] += 1
            earned[state, action] += rewards[state, action]
            state = reached


def baseline_episode(transitions: np.ndarray, rewards: np.ndarray, episodes: int) -> float:
    """Return the baseline's seconds per episode on an MDP."""
    warnings.filterwarnings("ignore", module="quantecon")
    return seconds(lambda: numpy_psrl(transitions, rewards, episodes)) / episodes


def dense_episode() -> float:
    """Return the seconds of one dense-baseline episode: 100 states, 10 actions, horizon 20."""
    return baseline_episode(*dense_tables(), episodes=500)
