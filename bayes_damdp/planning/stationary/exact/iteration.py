"""Gain and bias by relative value iteration, with a stopping rule that brackets the gain."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

DAMPING = 0.9
"""The share of each update that is applied. Holding some back makes periodic chains converge."""
ROUNDING = 4
"""What a backup may lose, in units of the last place of the numbers that enter it."""


class Iterate(NamedTuple):
    """A bias, what the backup last made of it, and the least and the most that this added to it.

    Whatever the bias, ``low <= gain <= high`` on any set of states that cannot be left (Odoni, 1969). Each
    state is allowed its own rounding, so one with a huge penalty does not blur what the others show.
    """

    bias: jax.Array
    action_values: jax.Array
    low: jax.Array
    high: jax.Array


type Carry = tuple[jax.Array, jax.Array, Iterate]
"""The backups done, the bias to back up next, and the last that was."""


def iterate(
    action_values: Callable[[jax.Array], jax.Array],
    bias: jax.Array,
    tolerance: jax.Array | Callable[[jax.Array], jax.Array],
    limit: int | jax.Array,
    *,
    within: jax.Array | None = None,
    truncate: Callable[[jax.Array], jax.Array] = lambda value: value,
    origin: Callable[[jax.Array], jax.Array] = jnp.max,
    cancelled: ArrayLike = 0,
) -> tuple[jax.Array, Iterate]:
    """Improve a bias until its bracket over the states ``within`` is narrow, or for ``limit`` backups.

    ``tolerance`` is the width to reach, or a function that gives it for a gain. The bias is measured from
    its ``origin``. ``cancelled`` is the size, by state, of terms that may cancel inside a backup.

    Returns the bias to continue from, and the last one that was backed up.
    """

    def unsettled(carry: Carry) -> jax.Array:
        count, _, last = carry
        return (count < limit) & ~(
            last.high - last.low <= (tolerance(last.high) if callable(tolerance) else tolerance)
        )

    def improve(carry: Carry) -> Carry:
        count, bias, _ = carry
        values = action_values(bias)
        best = truncate(values.max(1))
        change, rounding = (
            best - bias,
            ROUNDING * jnp.finfo(bias.dtype).eps * (abs(best) + abs(bias) + cancelled),
        )
        low = (change + rounding).min(where=within, initial=jnp.inf)
        high = (change - rounding).max(where=within, initial=-jnp.inf)
        moved = bias + DAMPING * change
        return count + 1, moved - origin(moved), Iterate(bias, values, low, high)

    values, zero = jax.eval_shape(action_values, bias), jnp.zeros((), bias.dtype)
    first = Iterate(bias, jnp.zeros(values.shape, values.dtype), zero - jnp.inf, zero)
    return jax.lax.while_loop(unsettled, improve, (jnp.array(0), bias, first))[1:]
