"""From a child's distribution to the likelihood of what was seen of the child."""

from contextlib import suppress

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from bayes_damdp.model import TableClass
from bayes_damdp.model.functions.distributions import is_categorical, log_density
from bayes_damdp.model.functions.tabulating import below, tabulate
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, Array


def has_density(table: TableClass, distribution: Distribution) -> bool:
    """Return whether a distribution is that of the number seen: a reward or a reading."""
    return (
        table.kind == "reward"
        or (table.axes[-1].real and not is_categorical(distribution))
        or not distribution.support.is_discrete
    )


def log_likelihood(
    table: TableClass,
    distribution: Distribution,
    entry: Array,
    value: Array,
    *,
    unread: bool = True,
    censored: bool = False,
) -> jax.Array:
    """Return the log probability or density of each observation, which is 0 where ``entry`` is -1.

    Without ``unread``, every state that has a distribution of readings is taken to have come with one.
    With ``censored``, a real state `at_an_end` counts as being there or beyond, if NumPyro has the cdf.
    """
    read: Array
    total, read = jnp.zeros(entry.shape), jnp.zeros(entry.shape, bool)
    if has_density(table, distribution):
        read = (entry >= 0) & ~jnp.isnan(value)
        # A value that is allowed stands in for the others, so that no gradient meets a log of 0.
        allowed = jax.lax.stop_gradient(distribution.support.feasible_like(total))
        exact = read
        if censored and table.kind == "transition" and table.axes[-1].real:
            with suppress(NotImplementedError):
                total = _beyond(table, distribution, value, ended := read & at_an_end(table, value))
                exact = read & ~ended
        total += jnp.where(exact, log_density(distribution, jnp.where(exact, value, allowed)), 0)
        if table.kind == "reward" or not unread:
            return total
    chances = tabulate(table, distribution, len(entry))[jnp.arange(len(entry)), entry % table.outcomes]
    return total + jnp.log(jnp.where((entry >= 0) & ~read, jnp.maximum(chances, SMALLEST_PROBABILITY), 1))


def at_an_end(table: TableClass, value: Array) -> Array:
    """Return which numbers are a real state's that may have been kept from passing an end of its interval."""
    if table.kind == "reward" or not table.axes[-1].real:
        return np.zeros(value.shape, bool)
    low, high = table.axes[-1].values[[0, -1]].astype(np.float32)
    return (value.astype(np.float32) == low) | (value.astype(np.float32) == high)


def _beyond(table: TableClass, distribution: Distribution, value: Array, ended: Array) -> jax.Array:
    """Return the log probability of the end that each number is at, and of all beyond it."""
    low, high = table.axes[-1].values[[0, -1]]
    top = value > (low + high) / 2
    chance = below(distribution, jnp.where(top, high - distribution.support.is_discrete, low))
    return jnp.log(jnp.where(ended, jnp.maximum(jnp.where(top, 1 - chance, chance), SMALLEST_PROBABILITY), 1))
