"""A policy's gain and bias from its Markov chain, by eliminating states (Grassmann, Taksar and Heyman, 1985).

Probabilities are only ever added, multiplied and divided. So the rarest transition keeps all its digits,
and a reward that is never reached does not enter the result.
"""

import numpy as np
import scipy

from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.stationary.dynamics import split

FEW_STATES, MAX_STATES = 128, 2048
"""Past the first number of joint states iteration is usually quicker. The second takes about a second."""
BATCH_CELLS = 2**21
SETTLING = 32
STOPPING = 1e-100
"""The gain is the limit of reward over time as a chance of stopping vanishes, whatever classes there are."""


def start_gains(
    structure: FactoredStructure, vectors: np.ndarray, policy: np.ndarray, discount: float
) -> np.ndarray:
    """Return the gain from the start, in each of a batch of model vectors.

    ``policy`` is the probability of each joint action in each joint state.
    """
    batch = max(BATCH_CELLS // len(policy) ** 2, 1)
    parts = (
        chains(structure, vectors[first : first + batch], policy) for first in range(0, len(vectors), batch)
    )
    return np.concatenate([_gains(*part, discount)[:, structure.joint_start] for part in parts])


def gains_and_bias(moves: np.ndarray, rewards: np.ndarray, discount: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each state's gain and bias. The bias is 0 at one well-visited state of each recurrent class."""
    gains = _gains(moves[None], rewards[None], discount)[0]
    if discount < 1:
        return gains, gains / (1 - discount)
    classes = scipy.sparse.csgraph.connected_components(moves > 0, connection="strong")[1]
    leaves = ((moves > 0) & (classes[:, None] != classes)).any(1)
    recurrent = ~np.isin(classes, classes[leaves])
    visits = 1.0 * recurrent
    for _ in range(SETTLING):
        visits = (visits + visits @ moves) / 2
    order = np.lexsort((-visits, classes))
    anchors = (
        np.isin(np.arange(len(moves)), order[np.unique(classes[order], return_index=True)[1]]) & recurrent
    )
    onward, excess = moves * ~anchors[:, None], (rewards - gains[:, None]) * ~anchors[:, None]
    return gains, _totals(onward[None], 1.0 * anchors[None, :, None], excess[None])[0, :, 0]


def _gains(moves: np.ndarray, rewards: np.ndarray, discount: float) -> np.ndarray:
    paid = np.concatenate([rewards, np.ones_like(rewards)], -1)
    totals = _totals(discount * moves, np.full_like(rewards, max(1 - discount, STOPPING)), paid)
    return totals[..., 0] / totals[..., 1]


def chains(
    structure: FactoredStructure, vectors: np.ndarray, policy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each model's transition matrix and its column of rewards."""
    moves, rewards = (np.zeros((len(vectors), len(policy), width)) for width in (len(policy), 1))
    for action in np.flatnonzero(policy.any(0)):
        states = np.flatnonzero(policy[:, action])
        actions = split(np.full_like(states, action), structure.action_shape)
        paid, rows = structure.locate(split(states, structure.state_shape), actions)
        chances = policy[states, action, None]
        rewards[:, states] += chances * vectors[:, paid].sum(-1, keepdims=True)
        moves[:, states] += chances * structure.joint_moves(vectors, rows)
    return moves, rewards


def _totals(moves: np.ndarray, exits: np.ndarray, paid: np.ndarray) -> np.ndarray:
    """Return the expected total of each column of ``paid`` from each state, until the chain exits.

    The diagonal of ``moves`` is never read: a state stays where it is with whatever probability is left.
    """
    half = moves.shape[1] // 2
    if not half:
        return paid / exits
    onward, rest = moves[:, :half, half:], moves.shape[1] - half
    others = np.concatenate([moves[:, :, half:], exits, paid], -1)
    first = _totals(moves[:, :half, :half], exits[:, :half] + onward.sum(-1, keepdims=True), others[:, :half])
    second = _totals(*np.split(others[:, half:] + moves[:, half:, :half] @ first, [rest, rest + 1], -1))
    return np.concatenate([first[..., rest + 1 :] + first[..., :rest] @ second, second], 1)
