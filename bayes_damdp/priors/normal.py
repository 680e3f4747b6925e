"""The conjugate prior for rewards with Normal noise."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from bayes_damdp.planning.keys import fast
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.gamma import log_gamma
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.structure import Observations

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
        third of the width of ``reward_range``. Less learns a little faster on average, but then a few
        unlucky first rewards can hide the best action for hundreds of episodes.
    """

    loc: Any = None
    strength: Any = 1.0
    shape: Any = 2.0
    scale: Any = None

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
