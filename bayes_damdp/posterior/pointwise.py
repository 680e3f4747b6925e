"""Drawn functions at the inputs and the times of single observations, with axes (draw, observation)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import ChildModel, TableClass
from bayes_damdp.model.functions.inputs import Inputs
from bayes_damdp.priors import grid
from bayes_damdp.priors.numerics import Array


def log_likelihood(
    drawn: ChildModel, table: TableClass, entry: np.ndarray, value: np.ndarray, at: Inputs
) -> np.ndarray:
    """Return the log probability or density of what was seen at some entries of a class's table."""
    cases = bool(np.isnan(value).any()), bool(grid.at_an_end(table, value).any())
    return np.asarray(_log_likelihood(drawn, table, *cases, entry, value, at), float)


@partial(jax.jit, static_argnums=(1, 2, 3))
def _log_likelihood(
    drawn: ChildModel,
    table: TableClass,
    unread: bool,
    censored: bool,
    entry: Array,
    value: Array,
    at: Inputs,
) -> jax.Array:
    def one(child: ChildModel) -> jax.Array:
        distribution = child.distribution(table, at)
        return grid.log_likelihood(table, distribution, entry, value, unread=unread, censored=censored)

    return jax.lax.map(one, drawn)


@partial(jax.jit, static_argnums=1)
def replicate(drawn: ChildModel, table: TableClass, entry: Array, at: Inputs, key: jax.Array) -> jax.Array:
    """Return new rewards, new numbers of real states, or new positions of other states."""

    def one(pair: tuple[ChildModel, jax.Array]) -> jax.Array:
        distribution = pair[0].distribution(table, at)
        new = distribution.expand(entry.shape).sample(pair[1]).astype(float)
        if table.kind == "reward":
            return new
        if table.axes[-1].real:
            return jnp.clip(new, *table.axes[-1].values[[0, -1]])
        if table.bins is not None and not distribution.support.is_discrete:
            new = jnp.searchsorted(table.bins, new, side="right")
        return jnp.clip(new, 0.0, table.declared_shape[-1] - 1)

    return jax.lax.map(one, (drawn, jax.random.split(key, len(jax.tree.leaves(drawn)[0]))))
