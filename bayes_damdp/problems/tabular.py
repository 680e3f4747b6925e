"""Ordinary finite-horizon MDPs, as chains whose steps share their tables."""

from collections.abc import Mapping

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.model import DAMDP, MAX_NODES, Structure, arrays
from bayes_damdp.problems import layouts


def finite_mdp(
    transitions: layouts.Matrices,
    rewards: layouts.Matrices,
    horizon: int,
    initial: ArrayLike,
    *,
    reward_range: tuple[float, float],
    reward_noise: float = 0.0,
    legal: ArrayLike | None = None,
    terminal: Mapping[int, float] | None = None,
    pairs: tuple[ArrayLike, ArrayLike] | None = None,
) -> DAMDP:
    """Return an MDP as a DAMDP with the nodes 0 to ``horizon - 1``.

    Parameters
    ----------
    transitions
        Probabilities with axes (state, action, next state), the same at every step; or with a leading
        axis for the ``horizon - 1`` moves, and then each is learned separately. Or, as in pymdptoolbox, a
        list with a SciPy sparse (state, next state) matrix for each action.
    rewards
        Means with axes (state, action), or with a leading axis for the ``horizon`` steps. Or one for each
        transition, laid out as those are; the model then holds their expectation. Where both readings
        fit, as when there are as many steps as states and actions, it is an error.
    horizon
        The number of actions in an episode.
    initial
        The first state, or its distribution.
    reward_range, reward_noise, legal
        As for `Structure` and `DAMDP`.
    terminal
        Each terminal state's payoff. The step that starts in such a state earns it, and is the last.
    pairs
        The state and the action of each row, as QuantEcon's ``s_indices`` and ``a_indices``, where
        ``transitions`` is a dense or sparse matrix and ``rewards`` a vector. Other pairs are illegal.

    Returns
    -------
    DAMDP
        Its classes are ``"P"``, ``"R"`` and ``"initial@0"``; a table given per step is ``"P@1"`` and so on.

    Examples
    --------
    >>> wait_or_cash = [[[1, 0], [0, 1]], [[0, 0], [0, 0]]]
    >>> pay = [[1, 0], [0, 0]]
    >>> mdp = bd.problems.finite_mdp(wait_or_cash, pay, 3, 0, reward_range=(0, 1), terminal={1: 5})
    >>> bd.plan(mdp).value
    6.0
    """
    horizon = arrays.whole(horizon, "horizon", 1, MAX_NODES)
    if pairs is not None:
        transitions, rewards, listed = layouts.from_pairs(transitions, rewards, pairs)
        legal = listed if legal is None else listed & arrays.mask(legal, "legal", listed.shape)
    transitions, rewards = layouts.tables(transitions, rewards, horizon)
    states, actions = rewards.shape[-2:]
    graph, moves, pay = nx.path_graph(horizon, nx.DiGraph), {}, {}
    for step, attributes in graph.nodes.items():
        attributes.update(states=states, actions=actions, legal=legal, terminal=terminal)
        key = attributes["reward_class"] = "R" if rewards.ndim == 2 else f"R@{step}"
        pay[key] = rewards if rewards.ndim == 2 else rewards[step]
        if step:
            key = attributes["transition_class"] = "P" if transitions.ndim == 3 else f"P@{step}"
            moves[key] = transitions if transitions.ndim == 3 else transitions[step - 1]
    if np.ndim(initial) == 0:
        initial = np.arange(states) == arrays.whole(initial, "the initial state", 0, states - 1)
    return DAMDP(
        Structure(graph, share="none", reward_range=reward_range), moves, pay, {0: initial}, reward_noise
    )


def river_swim(states: int = 6, horizon: int = 20) -> DAMDP:
    """Return RiverSwim (Strehl and Littman, 2008), a test of deep exploration.

    Action 0 drifts downstream and earns 0.005 at the start. Action 1 swims against the current, moving
    up with probability 0.35 and down with 0.05, and earns 1 at the far end.

    Parameters
    ----------
    states
        The river's length.
    horizon
        The number of actions in an episode.

    Returns
    -------
    DAMDP
        As from `finite_mdp`.

    Examples
    --------
    >>> round(bd.plan(bd.problems.river_swim(states=2, horizon=2)).value, 2)
    0.35
    """
    states = arrays.whole(states, "states", 2, 5000)
    here, transitions, rewards = np.arange(states), np.zeros((states, 2, states)), np.zeros((states, 2))
    for action, move, probability in (0, -1, 1), (1, -1, 0.05), (1, 0, 0.6), (1, 1, 0.35):
        transitions[here, action, np.clip(here + move, 0, states - 1)] += probability
    rewards[0, 0], rewards[-1, 1] = 0.005, 1
    return finite_mdp(transitions, rewards, horizon, initial=0, reward_range=(0, 1))
