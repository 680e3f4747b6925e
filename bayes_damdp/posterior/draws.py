"""Many draws of a belief, on the host."""

from typing import Any

import jax
import numpy as np

from bayes_damdp.keys import as_key
from bayes_damdp.model import arrays
from bayes_damdp.posterior.belief import Belief, on_host
from bayes_damdp.priors import Chains, Draw
from bayes_damdp.priors.draw import as_draw, map_parameters


def generator(seed: Any) -> np.random.Generator:
    """Return the NumPy generator of a whole number or a JAX key."""
    if isinstance(seed, jax.Array):
        return np.random.default_rng(np.asarray(jax.random.key_data(as_key(seed))))
    return np.random.default_rng(arrays.whole(seed, "the seed"))


def draw_once(belief: Belief, key: jax.Array) -> list[Draw]:
    """Return one draw of each block."""
    parts = belief.posteriors()
    drawn = jax.device_get(_sample([None if on_host(part) else part for part in parts], key))
    return [
        draw or part.sample(jax.random.fold_in(key, at))
        for at, (part, draw) in enumerate(zip(parts, drawn, strict=True))
    ]


@jax.jit
def _sample(parts: list[Any], key: jax.Array) -> list[Draw | None]:
    return [
        None if part is None else as_draw(part.sample(jax.random.fold_in(key, at)))
        for at, part in enumerate(parts)
    ]


def draw_blocks(
    belief: Belief, count: int, rng: np.random.Generator, *, in_order: bool = False
) -> list[Draw]:
    """Return each block's draws along a leading axis.

    A prior that holds chains gives their draws in random order or, ``in_order``, as `Chains.at` counts them.
    """
    parts: list[Any] = belief.posteriors()
    return [
        part.sample_many(rng, count)
        if hasattr(part, "sample_many")
        else _compiled(part, count, rng, in_order)
        for part in parts
    ]


def _compiled(posterior: Any, count: int, rng: np.random.Generator, in_order: bool) -> Draw:
    positions, chains = np.arange(count), getattr(posterior, "chains", None)
    if chains is not None and not in_order:
        positions = np.resize(rng.permutation(chains.diverging.size), count)
    draw = jax.device_get(_draw(posterior, as_key(rng.integers(2**31)), positions))
    if hasattr(draw.rewards, "log_prob"):  # rebuilt, so that its batch shape has the leading axis
        draw = draw._replace(rewards=map_parameters(np.asarray, draw.rewards))
    return draw


@jax.jit
def _draw(posterior: Any, key: jax.Array, positions: jax.Array) -> Draw:
    def is_chains(node: object) -> bool:
        return isinstance(node, Chains)

    def one(key_and_position: tuple[jax.Array, jax.Array]) -> Draw:
        key, position = key_and_position
        pinned = jax.tree.map(lambda x: x.at(position) if is_chains(x) else x, posterior, is_leaf=is_chains)
        return as_draw(pinned.sample(key))

    return jax.lax.map(one, (jax.random.split(key, len(positions)), positions))
