"""The conjugate priors for rewards with Normal noise."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy

from bayes_damdp.keys import fast
from bayes_damdp.model import Observations
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.numerics import host_log_gamma
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.gamma import log_gamma

# A shape near 0 can draw a noise beyond float32. This many e-folds above the scale is as good as infinite.
LARGEST_LOG_NOISE = 40.0


class NormalInverseGamma(NamedTuple):
    """Each cell's reward is Normal, with unknown mean and noise.

    ``variance ~ InverseGamma(shape, scale**2)`` and ``mean ~ Normal(loc, variance / strength)``. Each
    parameter is a number, an array, or either by class key.

    Parameters
    ----------
    loc
        The expected mean reward. The default is the middle of the class's ``reward_range``.
    strength
        How many observations ``loc`` is worth.
    shape
        Half the number of observations that ``scale`` is worth.
    scale
        In units of reward; with shape 2, the expected variance is its square. The default is a
        third of the width of ``reward_range``. That keeps a mean uncertain by about the width over its
        count, even if its rewards were all equal. Less learns faster where the noise is small, but a few
        unlucky first rewards can then hide the best action for hundreds of episodes.
    """

    loc: Any = None
    strength: Any = 1.0
    shape: Any = 2.0
    scale: Any = None

    @property
    def traits(self) -> Traits:
        return Traits("reward", "entry")

    def bind(self, block: Block) -> "NormalInverseGamma":
        block.require("reward", self)
        low, high = block.reward_range()
        return NormalInverseGamma(
            (low + high) / 2 if self.loc is None else block.spread(self.loc, "loc"),
            block.spread(self.strength, "strength", positive=True),
            block.spread(self.shape, "shape", positive=True),
            (high - low) / 3 if self.scale is None else block.spread(self.scale, "scale", positive=True),
        )

    def model(self, observations: Observations) -> jax.Array:
        variance = numpyro.sample("variance", dist.InverseGamma(self.shape, self.scale**2).to_event(1))
        mean = numpyro.sample("mean", dist.Normal(self.loc, jnp.sqrt(variance / self.strength)).to_event(1))
        rewards = dist.Normal(mean[observations.cell], jnp.sqrt(variance)[observations.cell])
        numpyro.sample("observed", rewards, obs=observations.value)
        return mean

    def update(self, statistics: Statistics) -> "NormalInverseGamma":
        strength = self.strength + statistics.count
        weight, surprise = statistics.count / strength, statistics.mean - self.loc
        squares = statistics.squares + self.strength * weight * surprise**2
        scale = (self.scale**2 + squares / 2) ** 0.5
        return NormalInverseGamma(
            self.loc + weight * surprise, strength, self.shape + statistics.count / 2, scale
        )

    def sample(self, key: jax.Array) -> dist.Normal:
        for_noise, for_mean = jax.random.split(fast(key))
        noise = self.scale * jnp.exp(jnp.minimum(-log_gamma(for_noise, self.shape) / 2, LARGEST_LOG_NOISE))
        mean = self.loc + noise * jax.lax.rsqrt(self.strength) * jax.random.normal(for_mean, noise.shape)
        return dist.Normal(mean, noise, validate_args=False)

    def mean(self) -> jax.Array:
        return self.loc

    def variance(self) -> jax.Array:
        return jnp.where(self.shape > 1, self.scale**2 / ((self.shape - 1) * self.strength), jnp.inf)

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        size = count, len(self.loc)
        noise = self.scale * np.exp(np.minimum(-host_log_gamma(rng, self.shape, size) / 2, LARGEST_LOG_NOISE))
        mean = self.loc + noise / np.sqrt(self.strength) * rng.standard_normal(size)
        return Draw(mean, dist.Normal(mean, noise, validate_args=False))

    def log_evidence(self, statistics: Statistics) -> float:
        before, after = (
            scipy.special.gammaln(one.shape) - 2 * one.shape * np.log(one.scale) - np.log(one.strength) / 2
            for one in (self, self.update(statistics))
        )
        return float((after - before - statistics.count / 2 * np.log(2 * np.pi)).sum())

    def log_prior(self, draw: Draw) -> np.ndarray:
        noise = np.asarray(draw.rewards.scale, float)
        of_noise = scipy.stats.invgamma.logpdf(noise**2, self.shape, scale=self.scale**2)
        return (of_noise + scipy.stats.norm.logpdf(draw.cells, self.loc, noise / np.sqrt(self.strength))).sum(
            1
        )


class Normal(NamedTuple):
    """Each cell's reward is Normal with known noise, and its mean is ``Normal(loc, scale)``.

    Each parameter is a number, an array, or either by class key.

    Parameters
    ----------
    noise
        The standard deviation of a reward about its mean.
    loc
        The expected mean reward. The default is the middle of the class's ``reward_range``.
    scale
        The mean's standard deviation. The default is a third of the width of ``reward_range``.
    """

    noise: Any
    loc: Any = None
    scale: Any = None

    @property
    def traits(self) -> Traits:
        return Traits("reward", "entry")

    def bind(self, block: Block) -> "Normal":
        block.require("reward", self)
        usual = NormalInverseGamma(self.loc, scale=self.scale).bind(block)
        return Normal(block.spread(self.noise, "noise", positive=True), usual.loc, usual.scale)

    def model(self, observations: Observations) -> jax.Array:
        mean = numpyro.sample("mean", dist.Normal(self.loc, self.scale).to_event(1))
        rewards = dist.Normal(mean[observations.cell], jnp.asarray(self.noise)[observations.cell])
        numpyro.sample("observed", rewards, obs=observations.value)
        return mean

    def update(self, statistics: Statistics) -> "Normal":
        strength = (self.noise / self.scale) ** 2 + statistics.count
        loc = self.loc + statistics.count / strength * (statistics.mean - self.loc)
        return Normal(self.noise, loc, self.noise / strength**0.5)

    def sample(self, key: jax.Array) -> dist.Normal:
        mean = self.loc + self.scale * jax.random.normal(fast(key), self.loc.shape)
        return dist.Normal(mean, self.noise, validate_args=False)

    def mean(self) -> jax.Array:
        return self.loc

    def variance(self) -> jax.Array:
        return self.scale**2

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        mean = rng.normal(self.loc, self.scale, (count, len(self.loc)))
        return Draw(mean, dist.Normal(mean, np.broadcast_to(self.noise, mean.shape), validate_args=False))

    def log_evidence(self, statistics: Statistics) -> float:
        count, shrunk = statistics.count, (self.update(statistics).scale / self.scale) ** 2
        squares = statistics.squares + count * shrunk * (statistics.mean - self.loc) ** 2
        return float(
            (np.log(shrunk) - squares / self.noise**2 - count * np.log(2 * np.pi * self.noise**2)).sum() / 2
        )

    def log_prior(self, draw: Draw) -> np.ndarray:
        return scipy.stats.norm.logpdf(draw.cells, self.loc, self.scale).sum(1)
