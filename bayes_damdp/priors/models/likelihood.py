"""The likelihood of rewards from their statistics alone."""

import math
from typing import Any

import jax.numpy as jnp
import numpyro.distributions as dist

from bayes_damdp.errors import InputError
from bayes_damdp.model import TableClass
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


def reward_log_likelihood(distribution: Any, seen: Statistics, values: Any) -> Any:
    """Return each cell's log likelihood, up to a constant. ``values`` names the histogram's columns."""
    if len(values):
        counts = jnp.moveaxis(seen.histogram, -1, 0)
        # Where a value was not seen, a safe one stands in, so that no gradient meets a log of 0.
        usual = jnp.asarray(values)[counts.argmax(0)]
        terms = (
            jnp.where(count > 0, count * _log_prob(distribution, jnp.where(count > 0, value, usual)), 0)
            for value, count in zip(values, counts, strict=True)
        )
        return sum(terms)
    if type(distribution) not in (dist.Normal, *LINEAR):
        raise InputError(
            f"the likelihood of {type(distribution).__name__} rewards cannot be had from their count, mean "
            "and spread. Use Normal, Bernoulli, Binomial, Poisson or Exponential, or list the rewards' values"
        )
    at_mean = jnp.where(seen.count > 0, seen.count * distribution.log_prob(seen.mean), 0)
    return (
        at_mean if isinstance(distribution, LINEAR) else at_mean - seen.squares / (2 * distribution.scale**2)
    )


def _log_prob(distribution: Any, reward: Any) -> Any:
    """Return ``log_prob``, which by itself may ignore a support whose ends are parameters."""
    support = distribution.support
    low, high = getattr(support, "lower_bound", -jnp.inf), getattr(support, "upper_bound", jnp.inf)
    return jnp.where((low <= reward) & (reward <= high), distribution.log_prob(reward), -jnp.inf)
