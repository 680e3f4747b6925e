"""Random keys. All randomness in a run is a function of the seed and the episode."""

from typing import TypeGuard

import jax
import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.model import arrays

type Seed = int | np.integer | jax.Array
type Time = int | np.integer | jax.Array
"""A number of episodes or steps, on the host or in compiled code."""


def is_key(leaf: object) -> TypeGuard[jax.Array]:
    return isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def as_key(seed: Seed) -> jax.Array:
    """Return a JAX key as it is, or the key of a whole number."""
    if is_key(seed) or (isinstance(seed, jax.Array) and seed.ndim):
        return seed
    return jax.random.key(arrays.whole(seed, "the seed"), impl="threefry2x32")


def fast(key: jax.Array) -> jax.Array:
    """Return a Philox key with the same bits, which draws at a third of the cost on a CPU.

    Users' code is never handed one, since some of JAX's samplers, such as Poisson, refuse it.
    """
    return jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl="philox4x32")


def agent_key(key: jax.Array, episode: Time) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(key, 0), episode)


def action_key(key: jax.Array, step: Time) -> jax.Array:
    """Return the key that a stochastic policy draws a step's actions with."""
    return jax.random.fold_in(agent_key(key, step), 1)


def world_key(key: jax.Array, episode: Time) -> jax.Array:
    return jax.random.fold_in(jax.random.fold_in(key, 1), episode)


def truth_key(key: jax.Array) -> jax.Array:
    return jax.random.fold_in(key, 2)


def resume_key(key: jax.Array, time: int) -> jax.Array:
    """Return the key for an agent's work on the host, which a run and a learner must agree on."""
    return jax.random.fold_in(jax.random.fold_in(key, 3), time)


def generator(seed: Seed | np.random.Generator | None) -> np.random.Generator:
    """Return the NumPy generator of a whole number or a JAX key. None gives a fresh one."""
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    if isinstance(seed, jax.Array):
        return np.random.default_rng(np.asarray(jax.random.key_data(as_key(seed))))
    return np.random.default_rng(arrays.whole(seed, "the seed"))


def to_numpy(leaf: ArrayLike) -> np.ndarray:
    """Return an array on the host, or a key's bits."""
    return np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf)


def trajectory_key(key: jax.Array, number: int) -> jax.Array:
    """Return the key of one of a learner's trajectories. The first is the one that a run plays."""
    return jax.random.fold_in(jax.random.fold_in(key, 4), number) if number else key
