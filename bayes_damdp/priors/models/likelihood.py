"""The likelihood of rewards from their statistics alone."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayes_damdp.errors import InputError
from bayes_damdp.model import TableClass
from bayes_damdp.model.functions.distributions import log_density
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.statistics import Statistics

RESOLUTION = 1e-6
"""Rewards count as recorded to this share of their range, so that an exact value has a density too."""

# Up to a constant, these log densities are linear in the reward, so its mean is sufficient.
LINEAR = (
    dist.BernoulliLogits,
    dist.BernoulliProbs,
    dist.BinomialLogits,
    dist.BinomialProbs,
    dist.Exponential,
    dist.Poisson,
)


def log_resolution(table: TableClass) -> float:
    """Return what to subtract from the log probability of one of a class's rewards to get its log density."""
    low, high = table.reward_range or (0, 1)
    return math.log(RESOLUTION * (high - low))


def reward_log_likelihood(
    distribution: dist.Distribution, seen: Statistics, values: Sequence[float] | Array
) -> Array:
    """Return each cell's log likelihood, up to a constant. ``values`` names the histogram's columns."""
    if len(values):
        counts = jnp.moveaxis(seen.histogram, -1, 0)
        # Where a value was not seen, a safe one stands in, so that no gradient meets a log of 0.
        usual = jnp.asarray(values)[counts.argmax(0)]
        terms = (
            jnp.where(count > 0, count * log_density(distribution, jnp.where(count > 0, value, usual)), 0)
            for value, count in zip(np.asarray(values), counts, strict=True)
        )
        return sum(terms, jnp.zeros(()))
    if not is_summarised(distribution):
        raise InputError(
            f"the likelihood of {type(distribution).__name__} rewards cannot be had from their count, mean "
            "and spread: keep the episodes"
        )
    at_mean = jnp.where(seen.count > 0, seen.count * distribution.log_prob(seen.mean), 0)
    return (
        at_mean if isinstance(distribution, LINEAR) else at_mean - seen.squares / (2 * distribution.scale**2)
    )


def is_summarised(distribution: dist.Distribution) -> bool:
    """Return whether a count, a mean and a spread are all that a family's likelihood needs."""
    return type(distribution) in (dist.Normal, *LINEAR)
