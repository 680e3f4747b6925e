"""Exact Gamma draws, many times faster on a CPU than JAX's own."""

import jax
import jax.numpy as jnp

from bayes_damdp.keys import fast


@jax.jit
def log_gamma(key: jax.Array, shape: jax.Array) -> jax.Array:
    """Return the logarithms of Gamma(shape, 1) draws; minus infinity where the shape is 0.

    This is Marsaglia and Tsang's rejection method (2000) on the whole array. Under 5% of cells are
    rejected, so they are kept as bits of a word per column, and each retry redraws one per column.
    """
    key, depth = fast(key), min(max(shape.size // 64, 1), 32)
    width = -(-shape.size // depth)
    shapes = jnp.pad(shape.ravel(), (0, depth * width - shape.size))
    draws = _propose(jax.random.fold_in(key, 0), shapes)
    bits = jnp.uint32(1) << jnp.arange(depth, dtype=jnp.uint32)
    pending = jnp.where(jnp.isnan(draws).reshape(depth, width), bits[:, None], 0).sum(0, dtype=jnp.uint32)

    def retry(state: tuple[int, jax.Array, jax.Array]) -> tuple[int, jax.Array, jax.Array]:
        attempt, draws, pending = state
        bit = pending & -pending
        # A column with nothing pending points past the end, where a write is dropped.
        cells = jax.lax.population_count(bit - 1).astype(jnp.int32) * width + jnp.arange(
            width, dtype=jnp.int32
        )
        again = _propose(jax.random.fold_in(key, attempt), jnp.take(shapes, cells, mode="clip"))
        draws = draws.at[cells].set(again, mode="drop", unique_indices=True, wrap_negative_indices=False)
        return attempt + 1, draws, jnp.where(jnp.isnan(again), pending, pending ^ bit)

    draws = jax.lax.while_loop(lambda state: state[2].any(), retry, (1, draws, pending))[1]
    return draws[: shape.size].reshape(shape.shape)


def _propose(key: jax.Array, shape: jax.Array) -> jax.Array:
    """Return one proposal per cell, NaN where it is rejected."""
    for_normal, for_test = jax.random.split(key)
    d = jnp.where(shape < 1, shape + 1, shape) - 1 / 3
    t = jax.random.normal(for_normal, shape.shape, shape.dtype) * jax.lax.rsqrt(9 * d)
    log_step = jnp.log1p(t)
    # The usual form of the log acceptance probability cancels badly at large shapes; its series does not.
    series = -(t**4) * (1 / 4 - t * (1 / 5 - t * (1 / 6 - t * (1 / 7 - t / 8))))
    remainder = jnp.where(jnp.abs(t) < 0.05, series, log_step - t + t**2 / 2 - t**3 / 3)
    slack = 3 * d * remainder - jnp.log(1 - jax.random.uniform(for_test, shape.shape, shape.dtype))
    # Given acceptance, the slack is a fresh Exponential(1): the boost from shape + 1 down to shape is free.
    boost = jnp.where(shape < 1, jnp.minimum(slack / shape, jnp.finfo(shape.dtype).max), 0)
    draw = jnp.where(slack > 0, jnp.log(d) + 3 * log_step - boost, jnp.nan)
    return jnp.where((shape > 0) & (shape < jnp.inf), draw, -jnp.inf)
