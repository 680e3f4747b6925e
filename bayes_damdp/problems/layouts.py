"""An MDP's tables, dense or sparse, in the layouts that other toolboxes hold them in."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse, sparray, spmatrix

from bayes_damdp.errors import InputError
from bayes_damdp.model import MAX_TABLE_CELLS, arrays

type Matrices = ArrayLike | sparray | spmatrix | Sequence[sparray | spmatrix]


def tables(transitions: Matrices, rewards: Matrices, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return transitions and mean rewards as arrays led by (state, action), or by a step axis before that."""
    moves, pay = _dense(transitions, "transitions"), _dense(rewards, "rewards")
    if moves.ndim < 3 or moves.shape[:-3] not in ((), (horizon - 1,)) or moves.shape[-3] != moves.shape[-1]:
        raise InputError(
            f"transitions must have 3 axes (state, action, next state), or one of length {horizon - 1} "
            f"before them, not shape {moves.shape}"
            + (". A matrix with a row per state and action needs pairs=" if moves.ndim == 2 else "")
        )
    states, actions = moves.shape[-3:-1]
    by_step = pay.shape == (horizon, states, actions) and not _by_action(rewards)
    by_move = pay.shape == moves.shape == (states, actions, states)
    # Beside a matrix for each action, a dense array might be led by the action too.
    if by_move and (by_step or (states == actions and _by_action(transitions) and not _by_action(rewards))):
        raise InputError(
            f"rewards of shape {pay.shape} can be read in more than one way. If they depend on the next "
            "state, give their means, with axes (state, action); if on the step, give rewards[..., None]"
        )
    if by_move:
        return moves, (moves * pay).sum(-1)
    if pay.shape == (horizon, states, actions, 1):
        return moves, pay[..., 0]
    if not by_step and pay.shape != (states, actions):
        raise InputError(
            f"rewards must have 2 axes, of shape {(states, actions)}, or one of length {horizon} before "
            f"them, not shape {pay.shape}"
        )
    return moves, pay


def from_pairs(
    transitions: Matrices, rewards: Matrices, pairs: tuple[ArrayLike, ArrayLike]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the transitions, the rewards and the legal mask that a row per listed pair stands for."""
    rows = _dense(transitions, "transitions")
    if rows.ndim != 2 or not rows.size:
        raise InputError(f"with pairs, transitions must have a row for each pair, not shape {rows.shape}")
    listed = arrays.numbers(pairs, "pairs (the states, then the actions)", (2, len(rows)))
    if (listed < 0).any() or (listed % 1).any() or listed[0].max() >= rows.shape[1]:
        raise InputError(f"pairs must hold whole numbers from 0, and states below {rows.shape[1]}")
    shape = rows.shape[1], int(listed[1].max()) + 1
    _check_size((*shape, shape[0]), "transitions")
    moves, pay, legal = np.zeros((*shape, shape[0])), np.zeros(shape), np.zeros(shape, bool)
    at = tuple(listed.astype(int))
    moves[at], pay[at], legal[at] = rows, arrays.numbers(rewards, "rewards", (len(rows),)), True
    if legal.sum() < len(rows):
        raise InputError("pairs lists a state and an action twice")
    return moves, pay, legal


def _by_action(given: Matrices) -> list[sparray | spmatrix]:
    """Return the matrices, if there is one for each action and any is sparse."""
    if isinstance(given, np.ndarray) and given.dtype == object:
        given = list(given.flat)
    return list(given) if isinstance(given, list | tuple) and any(map(issparse, given)) else []


def _dense(given: Matrices, name: str) -> np.ndarray:
    if matrices := _by_action(given):
        shapes = {np.shape(matrix) for matrix in matrices}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 2 or shape[0] != shape[1]:
            raise InputError(
                f"sparse {name} must be a list with a (state, next state) matrix for each action"
            )
        _check_size((len(matrices), *shape), name)
        return np.stack([_dense(matrix, name) for matrix in matrices], 1)
    if issparse(given):
        sparse: sparray = given
        _check_size(sparse.shape, name)
        given = sparse.toarray()
    return arrays.numbers(given, name)


def _check_size(shape: tuple[int, ...], name: str) -> None:
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise InputError(
            f"{name} of shape {shape} are more than {MAX_TABLE_CELLS:,} cells: tables are learned whole, "
            "however sparse they are"
        )
