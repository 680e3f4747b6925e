"""From a child's distribution to its table, and to the likelihood of what was seen of the child."""

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from bayes_damdp.errors import InputError
from bayes_damdp.model import TableClass
from bayes_damdp.priors.distributions import ends, is_categorical, log_density, moments, unexpanded
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, Array


def tabulate(table: TableClass, distribution: Distribution, rows: int) -> jax.Array:
    """Return some rows of a class's table, given the child's distribution in each.

    A reward gives its mean. A discrete distribution of a state is over the positions of its labels, and a
    continuous one is of the reading that it is binned from. Mass beyond the ends is kept at the ends.
    """
    if table.kind == "reward":
        return jnp.broadcast_to(moments(distribution)[0], (rows,)).astype(float)
    states = table.declared_shape[-1]
    read = not distribution.support.is_discrete
    chances = _of_bins(table, distribution, rows) if read else _of_positions(table, distribution)
    return jnp.pad(jnp.broadcast_to(chances, (rows, states)), ((0, 0), (0, table.outcomes - states)))


def has_density(table: TableClass, distribution: Distribution) -> bool:
    """Return whether a distribution is that of the number seen: a reward or a reading."""
    return table.kind == "reward" or not distribution.support.is_discrete


def log_likelihood(
    table: TableClass, distribution: Distribution, entry: Array, value: Array, *, unread: bool = True
) -> jax.Array:
    """Return the log probability or density of each observation, which is 0 where ``entry`` is -1.

    Without ``unread``, every state that has a distribution of readings is taken to have come with one.
    """
    total, read = jnp.zeros(entry.shape), jnp.zeros(entry.shape, bool)
    if has_density(table, distribution):
        read = (entry >= 0) & ~jnp.isnan(value)
        # A value that is allowed stands in for the others, so that no gradient meets a log of 0.
        allowed = jax.lax.stop_gradient(distribution.support.feasible_like(total))
        total = jnp.where(read, log_density(distribution, jnp.where(read, value, allowed)), 0)
        if table.kind == "reward" or not unread:
            return total
    chances = tabulate(table, distribution, len(entry))[jnp.arange(len(entry)), entry % table.outcomes]
    return total + jnp.log(jnp.where((entry >= 0) & ~read, jnp.maximum(chances, SMALLEST_PROBABILITY), 1))


def _of_positions(table: TableClass, distribution: Distribution) -> jax.Array:
    states = table.declared_shape[-1]
    if is_categorical(distribution):
        if (chances := unexpanded(distribution).probs).shape[-1] != states:
            raise InputError(
                f"class {table.name!r} has {states} next states, but its distribution has {chances.shape[-1]}"
            )
        return chances
    # Positions outside the support are evaluated inside it, so that their gradients are finite.
    (low, high), positions = ends(distribution.support), jnp.arange(states - 1.0)[:, None]
    inside = jnp.clip(positions, low, high)
    below = jnp.where(inside == positions, jnp.exp(distribution.log_prob(inside)), 0).T
    return jnp.concatenate([below, jnp.maximum(1 - below.sum(-1, keepdims=True), 0)], -1)


def _of_bins(table: TableClass, distribution: Distribution, rows: int) -> jax.Array:
    if table.bins is None:
        raise InputError(
            f"{type(distribution).__name__} is a distribution of readings, but the nodes of class "
            f"{table.name!r} do not all have the same 'bins': give them bins, or use a discrete distribution"
        )
    (low, high), edges = ends(distribution.support), np.broadcast_to(table.bins, (rows, len(table.bins))).T
    inside = (low < edges) & (edges < high)
    allowed = jax.lax.stop_gradient(distribution.support.feasible_like(jnp.zeros(edges.shape)))
    try:
        below = jnp.where(inside, distribution.cdf(jnp.where(inside, edges, allowed)), edges >= high).T
    except NotImplementedError:
        raise InputError(
            f"NumPyro's {type(distribution).__name__} has no cdf, which the bins of {table.name!r} need"
        ) from None
    return jnp.maximum(jnp.diff(below, prepend=0.0, append=1.0), 0)
