"""A factored MDP's next states, and the numbers of its joint states and actions."""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import Array, FactoredStructure
from bayes_damdp.planning.chance import draw_outcomes


def move(structure: FactoredStructure, model: jax.Array, rows: jax.Array, uniforms: jax.Array) -> jax.Array:
    """Return the next states, given each variable's transition row and a uniform draw for it."""
    sizes = np.array(structure.state_shape)
    return draw_outcomes(model, rows, sizes, sizes.max(), jnp.asarray(uniforms))


def join[A: Array](values: A, shape: tuple[int, ...]) -> A:
    """Return the number of the joint value along the last axis."""
    return cast(A, (values * _strides(shape)).sum(-1, dtype="int32"))


def split[A: Array](joint: A, shape: tuple[int, ...]) -> A:
    """Undo `join`."""
    return cast(A, joint[..., None] // _strides(shape) % np.array(shape, np.int32))


def _strides(shape: tuple[int, ...]) -> np.ndarray:
    return np.cumprod([1, *shape[:0:-1]], dtype=np.int32)[::-1]
