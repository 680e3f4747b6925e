"""Formulas that run in float64 NumPy on the host, and in JAX inside compiled code."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import overload

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special
from jax.typing import ArrayLike

type Array = np.ndarray | jax.Array

SMALLEST_PROBABILITY = 1e-37
"""About the least that float32 holds."""
LEAST_CHANCE = 1e-20
"""The least probability in the table of a function, which rules nothing out."""


def namespaces(*trees: object) -> tuple[ModuleType, ModuleType]:
    """Return ``numpy`` and ``scipy.special``, or JAX's if any of the arrays is JAX's."""
    for leaf in jax.tree.leaves(trees):
        if not isinstance(leaf, np.ndarray) and isinstance(leaf, jax.Array):  # the second test is slow
            return jnp, jax.scipy.special
    return np, scipy.special


def to_device[Tree](tree: Tree) -> Tree:
    """Return a pytree as JAX arrays. Counts whose sum JAX's integers could not hold become floats."""
    largest = np.iinfo(jax.dtypes.canonicalize_dtype(int)).max

    def held(leaf: Array) -> Array:
        wide = isinstance(leaf, np.ndarray) and leaf.dtype == np.int64 and leaf.sum(dtype=float) > largest
        return leaf.astype(float) if wide else leaf

    return jax.device_put(jax.tree.map(held, tree))


def while_loop[State](
    going: Callable[[State], ArrayLike], step: Callable[[State], State], state: State
) -> State:
    """``jax.lax.while_loop`` that stays in NumPy for a state that is."""
    if namespaces(state)[0] is jnp:
        return jax.lax.while_loop(going, step, state)
    while going(state):
        state = step(state)
    return state


def only_if[State](wanted: Array, change: Callable[[State], State], state: State) -> State:
    """Return the state, changed if that is wanted. Unlike ``jax.lax.cond``, it saves the work under vmap."""
    return while_loop(lambda carry: carry[0], lambda _: (np.array(False), change(state)), (wanted, state))[1]


def log_beta(concentration: Array) -> Array:
    """Return the log normaliser of each Dirichlet row, leaving out entries of concentration 0."""
    xp, special = namespaces(concentration)
    entries = special.gammaln(xp.where(concentration > 0, concentration, 1))
    return entries.sum(-1) - special.gammaln(concentration.sum(-1))


def dirichlet_log_density(concentration: Array, rows: Array) -> np.ndarray:
    """Return the joint log density of a matrix of rows, for each draw along the leading axis."""
    logarithms = np.log(np.maximum(np.asarray(rows, float), SMALLEST_PROBABILITY))
    return (logarithms * (concentration - 1) * (concentration > 0)).sum((-2, -1)) - log_beta(
        concentration
    ).sum()


def host_log_gamma(
    rng: np.random.Generator, shape: np.ndarray, size: tuple[int, ...] | None = None
) -> np.ndarray:
    """Return the logarithms of Gamma draws, which small shapes would otherwise round to 0."""
    with np.errstate(divide="ignore"):
        boosted = np.log(rng.standard_gamma(shape + 1, size))
        return boosted - rng.standard_exponential(boosted.shape) / shape


def host_dirichlet(rng: np.random.Generator, concentration: Array, *leading: int) -> np.ndarray:
    """Draw Dirichlet rows along the last axis, with further ``leading`` axes."""
    concentration = np.broadcast_to(concentration, (*leading, *concentration.shape))
    weights = rng.standard_gamma(concentration)
    # Gammas' proportions do not depend on their sum, so a row that underflows can be drawn again.
    if (lost := (totals := np.einsum("...i->...", weights)) < 1e-280).any():
        weights[lost], totals[lost] = scipy.special.softmax(host_log_gamma(rng, concentration[lost]), -1), 1
    weights /= totals[..., None]
    return weights


@overload
def add_at(index: np.ndarray, values: np.ndarray | int, size: int) -> np.ndarray: ...
@overload
def add_at(index: Array, values: Array | int, size: int) -> Array: ...
def add_at(index: Array, values: Array | int, size: int) -> Array:
    """Sum ``values`` into ``size`` places, dropping those whose index is negative or past the end.

    The last axes of ``values`` are those of ``index``, and the rest stay. A whole number counts.
    """
    xp = namespaces(index, values)[0]
    if isinstance(values, int) and xp is np:
        return values * np.bincount(index[(index >= 0) & (index < size)], minlength=size)
    values = xp.asarray(values)
    leading = values.shape[: max(values.ndim - index.ndim, 0)]
    values = xp.broadcast_to(values, (*leading, *index.shape)).reshape(math.prod(leading), index.size)
    index = index.ravel()
    if xp is jnp:
        return jax.ops.segment_sum(values.T, index, size).T.reshape(*leading, size)
    if not (inside := (index >= 0) & (index < size)).all():
        index, values = index[inside], values[:, inside]
    places = (index + size * np.arange(len(values))[:, None]).ravel()
    return np.bincount(places, values.ravel(), size * len(values)).astype(float).reshape(*leading, size)


def choose(rng: np.random.Generator, weights: Array, count: int) -> np.ndarray:
    """Return ``count`` draws of a position in each row of ``weights``, by draw and row."""
    return quantile_positions(weights, rng.random((count, len(weights))))


def quantile_positions(weights: Array, shares: np.ndarray) -> np.ndarray:
    """Return where each row's weights add up to some shares of their sum. The rows are the last axis."""
    rows, below = np.arange(len(weights)), np.cumsum(weights, 1)
    found = (below / below[:, -1:] + rows[:, None]).ravel().searchsorted(shares + rows, "right")
    return np.minimum(found - rows * weights.shape[1], weights.shape[1] - 1)
