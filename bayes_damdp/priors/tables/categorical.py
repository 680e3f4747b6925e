"""The conjugate prior for rewards that take a few known values."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayes_damdp.errors import InputError
from bayes_damdp.model import Observations, arrays
from bayes_damdp.priors.block import Block, Numbers, Parameter
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.numerics import Array, dirichlet_log_density, host_dirichlet, log_beta, namespaces
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.dirichlet import dirichlet_rows
from bayes_damdp.priors.tables.gamma import log_gamma


class Discrete(dist.Distribution):
    """A NumPyro distribution that takes ``values`` with ``probs``, both along the last axis."""

    arg_constraints: ClassVar = {"values": constraints.real_vector, "probs": constraints.simplex}
    support = constraints.real

    def __init__(self, values: Array, probs: Array, *, validate_args: bool | None = None) -> None:
        xp, _ = namespaces(values, probs)
        self.values, self.probs = xp.broadcast_arrays(xp.asarray(values, float), xp.asarray(probs))
        super().__init__(self.probs.shape[:-1], validate_args=validate_args)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        drawn = jax.random.categorical(key, jnp.log(self.probs), shape=sample_shape + self.batch_shape)
        return (jax.nn.one_hot(drawn, self.values.shape[-1]) * self.values).sum(-1)

    def log_prob(self, value: Array, intermediates: object = None) -> jax.Array:
        distance = jnp.abs(jnp.asarray(value)[..., None] - self.values)
        return jnp.log(
            (self.probs * (distance <= 1e-6 * jnp.abs(self.values).max(-1, keepdims=True))).sum(-1)
        )

    @property
    def mean(self) -> jax.Array:
        return (self.probs * self.values).sum(-1)

    @property
    def variance(self) -> jax.Array:
        return (self.probs * (self.values - self.mean[..., None]) ** 2).sum(-1)


class Categorical(NamedTuple):
    """Each entry's reward is one of ``values``, with Dirichlet probabilities.

    Parameters
    ----------
    values
        The rewards that can be paid. Observing another is an error.
    concentration
        Pseudo-observations of each value: a number, an array whose last axis runs over the values,
        or either by class key.
    """

    values: Sequence[float] | Array
    concentration: Parameter = 1.0

    @property
    def traits(self) -> Traits:
        return Traits("reward", "entry", values=self.values)

    def bind(self, block: Block) -> "ListedRewards":
        block.require("reward", self)
        values = reward_values(self.values, block)
        weights = block.spread(self.concentration, "concentration", positive=True, last=values.shape)
        return ListedRewards(values, weights)


class ListedRewards(NamedTuple):
    """`Categorical` bound to a block: its ``concentration`` has a row for each entry."""

    values: Array
    concentration: Array

    @property
    def traits(self) -> Traits:
        return Traits("reward", "entry", values=self.values)

    def model(self, observations: Observations) -> jax.Array:
        probabilities = dirichlet_rows("probabilities", self.concentration)
        numpyro.sample(
            "observed", Discrete(self.values, probabilities[observations.cell]), obs=observations.value
        )
        return Discrete(self.values, probabilities).mean

    def update(self, statistics: Statistics) -> "ListedRewards":
        return ListedRewards(self.values, self.concentration + statistics.histogram)

    def sample(self, key: jax.Array) -> Discrete:
        return Discrete(self.values, jax.nn.softmax(log_gamma(key, self.concentration)), validate_args=False)

    def mean(self) -> Array:
        return (self.concentration * self.values).sum(1) / self.concentration.sum(1)

    def variance(self) -> Array:
        total = self.concentration.sum(1)
        return (self.concentration * (self.values - self.mean()[:, None]) ** 2).sum(1) / (total * (total + 1))

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        probabilities = host_dirichlet(rng, self.concentration, count)
        return Draw(probabilities @ self.values, Discrete(self.values, probabilities, validate_args=False))

    def log_evidence(self, statistics: Statistics) -> float:
        return float((log_beta(self.update(statistics).concentration) - log_beta(self.concentration)).sum())

    def log_prior(self, draw: Draw) -> np.ndarray:
        return dirichlet_log_density(self.concentration, draw.rewards.probs)


def reward_values(given: Numbers, block: Block) -> np.ndarray:
    """Return the checked list of the values that a block's rewards can take."""
    where = f"the reward values of class {block.classes[0].name!r}"
    values = arrays.numbers(given, where)
    if values.ndim != 1 or not 0 < len(values) == len(np.unique(values)):
        raise InputError(f"{where} must be a list of distinct numbers")
    return values
