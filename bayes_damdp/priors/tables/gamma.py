"""Exact Gamma draws, many times faster on a CPU than JAX's own."""

import jax
import jax.numpy as jnp

from bayes_damdp.compilation import unfused
from bayes_damdp.keys import fast

type Retry = tuple[int, jax.Array, jax.Array]


@jax.jit
def log_gamma(key: jax.Array, shape: jax.Array) -> jax.Array:
    """Return the logarithms of Gamma(shape, 1) draws; minus infinity where the shape is 0.

    This is Marsaglia and Tsang's rejection method (2000) on the whole array.
    """
    key, shapes, depth = fast(key), shape.ravel(), min(shape.size // 64, 32)
    return (_by_columns(key, shapes, depth) if depth > 1 else _all_at_once(key, shapes)).reshape(shape.shape)


def _all_at_once(key: jax.Array, shapes: jax.Array) -> jax.Array:
    """A few entries are all proposed again on each retry, which takes less than half the code."""

    def retry(state: tuple[int, jax.Array]) -> tuple[int, jax.Array]:
        attempt, draws = state
        return attempt + 1, jnp.where(jnp.isnan(draws), _propose(key, attempt, shapes), draws)

    first = 0, jnp.full_like(shapes, jnp.nan)
    return jax.lax.while_loop(lambda state: jnp.isnan(state[1]).any(), retry, first)[1]


def _by_columns(key: jax.Array, shape: jax.Array, depth: int) -> jax.Array:
    """Under 5% are rejected, so they are kept as bits of a word per column. A retry takes one per column."""
    width = -(-shape.size // depth)
    shapes = jnp.pad(shape, (0, depth * width - shape.size))
    draws, columns = _propose(key, 0, shapes), jnp.arange(width, dtype=jnp.int32)
    bits = jnp.uint32(1) << jnp.arange(depth, dtype=jnp.uint32)
    pending = jnp.where(jnp.isnan(draws).reshape(depth, width), bits[:, None], 0).sum(0, dtype=jnp.uint32)

    def retry(state: Retry) -> Retry:
        attempt, draws, pending = state
        bit = pending & -pending
        # A column with nothing pending points past the end, where a write is dropped.
        entries = jax.lax.population_count(bit - 1).astype(jnp.int32) * width + columns
        again = _propose(key, attempt, jnp.take(shapes, entries, mode="clip"))
        draws = draws.at[entries].set(again, mode="drop", unique_indices=True, wrap_negative_indices=False)
        return attempt + 1, draws, jnp.where(jnp.isnan(again), pending, pending ^ bit)

    draws = jax.lax.while_loop(lambda state: state[2].any(), retry, (1, draws, pending))[1]
    return draws[: shape.size]


def _propose(key: jax.Array, attempt: int, shape: jax.Array) -> jax.Array:
    """Return one proposal per entry, NaN where it is rejected."""
    # Tied to the attempt, no part of this is moved out of the loop to be compiled on its own.
    key, attempt, shape = unfused((key, attempt, shape))
    for_normal, for_test = unfused(jax.random.split(unfused(jax.random.fold_in(key, attempt))))
    # Short stages keep the processor busier than one long chain for each entry does.
    lowest = jnp.finfo(shape.dtype).epsneg - 1
    signed = unfused(jax.random.uniform(for_normal, shape.shape, shape.dtype, lowest))
    normal = unfused(2**0.5 * jax.lax.erf_inv(signed))
    uniform = unfused(jax.random.uniform(for_test, shape.shape, shape.dtype))
    d = jnp.where(shape < 1, shape + 1, shape) - 1 / 3
    t = normal * jax.lax.rsqrt(9 * d)
    log_step = jnp.log(1 + t)
    # The usual form of the log acceptance probability cancels badly at large shapes; its series does not.
    series = -(t**4) * (1 / 4 - t * (1 / 5 - t * (1 / 6 - t * (1 / 7 - t / 8))))
    remainder = jnp.where(jnp.abs(t) < 0.05, series, log_step - t + t**2 / 2 - t**3 / 3)
    slack = 3 * d * remainder - jnp.log(1 - uniform)
    # Given acceptance, the slack is a fresh Exponential(1): the boost from shape + 1 down to shape is free.
    boost = jnp.where(shape < 1, jnp.minimum(slack / shape, jnp.finfo(shape.dtype).max), 0)
    draw = jnp.where(slack > 0, jnp.log(d) + 3 * log_step - boost, jnp.nan)
    return jnp.where((shape > 0) & (shape < jnp.inf), draw, -jnp.inf)
