"""Formulas that run in float64 NumPy on the host, and in JAX inside compiled code."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

SMALLEST_PROBABILITY = 1e-37
"""About the least that float32 holds."""


def namespaces(*trees: Any) -> tuple[Any, Any]:
    """Return ``numpy`` and ``scipy.special``, or JAX's if any of the arrays is JAX's."""
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)):
        return jnp, jax.scipy.special
    return np, scipy.special


def while_loop[State](going: Callable[[State], Any], step: Callable[[State], State], state: State) -> State:
    """``jax.lax.while_loop`` that stays in NumPy for a state that is."""
    if namespaces(state)[0] is jnp:
        return jax.lax.while_loop(going, step, state)
    while going(state):
        state = step(state)
    return state


def log_beta(concentration: Any) -> Any:
    """Return the log normaliser of each Dirichlet row, leaving out entries of concentration 0."""
    xp, special = namespaces(concentration)
    entries = special.gammaln(xp.where(concentration > 0, concentration, 1))
    return entries.sum(-1) - special.gammaln(concentration.sum(-1))


def dirichlet_log_density(concentration: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the joint log density of a matrix of rows, for each draw along the leading axis."""
    logarithms = np.log(np.maximum(np.asarray(rows, float), SMALLEST_PROBABILITY))
    return (logarithms * (concentration - 1) * (concentration > 0)).sum((-2, -1)) - log_beta(
        concentration
    ).sum()


def host_log_gamma(rng: np.random.Generator, shape: np.ndarray, size: Any = None) -> np.ndarray:
    """Return the logarithms of Gamma draws, which small shapes would otherwise round to 0."""
    with np.errstate(divide="ignore"):
        boosted = np.log(rng.standard_gamma(shape + 1, size))
        return boosted - rng.standard_exponential(boosted.shape) / shape


def host_dirichlet(rng: np.random.Generator, concentration: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` draws of a matrix of Dirichlet rows."""
    size = (count, *concentration.shape)
    if concentration.sum(-1).min() < 0.1:
        return scipy.special.softmax(host_log_gamma(rng, concentration, size), -1)
    weights = rng.standard_gamma(concentration, size)
    weights /= np.einsum("...i->...", weights)[..., None]
    return weights


def add_at(index: Any, values: Any, size: int) -> Any:
    """Sum ``values`` into ``size`` places. Their last axes are those of ``index``; the rest stay."""
    xp, leading = namespaces(index, values)[0], values.shape[: values.ndim - index.ndim]
    values = xp.broadcast_to(values, (*leading, *index.shape)).reshape(math.prod(leading), index.size)
    if xp is jnp:
        return jax.ops.segment_sum(values.T, index.ravel(), size).T.reshape(*leading, size)
    places = index.ravel() + size * np.arange(len(values))[:, None]
    return (
        np.bincount(places.ravel(), values.ravel(), size * len(values)).astype(float).reshape(*leading, size)
    )


def choose(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    """Return ``count`` draws of a position in each row of ``weights``, by draw and row."""
    rows, below = np.arange(len(weights)), weights.cumsum(1)
    found = (
        (below / below[:, -1:] + rows[:, None])
        .ravel()
        .searchsorted(rng.random((count, len(rows))) + rows, "right")
    )
    return np.minimum(found - rows * weights.shape[1], weights.shape[1] - 1)
