"""One distribution for constant rewards, coin flips, jackpots and Normal noise."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from bayes_damdp.model import Observations
from bayes_damdp.model.functions.distributions import map_parameters
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, Array, namespaces

TOLERANCE = 1e-5
"""How near a reward must be to a value, as a share of the two values' size, to be that value."""


class Jackpot(dist.Distribution):
    """A NumPyro distribution that pays ``prize`` with ``chance``, and otherwise ``Normal(loc, scale)``.

    Where ``scale`` is 0 it has at most two values, and `log_prob` is a log mass. Elsewhere ``chance`` must be
    0, and it is a log density.
    """

    arg_constraints: ClassVar = {
        "loc": constraints.real,
        "scale": constraints.nonnegative,
        "prize": constraints.real,
        "chance": constraints.unit_interval,
    }
    support = constraints.real

    def __init__(
        self, loc: Array, scale: Array, prize: Array, chance: Array, *, validate_args: bool | None = False
    ) -> None:
        xp, _ = namespaces(loc, scale, prize, chance)
        self.loc, self.scale, self.prize, self.chance = xp.broadcast_arrays(loc, scale, prize, chance)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        shape, (for_prize, for_noise) = sample_shape + self.batch_shape, jax.random.split(key)
        usual = self.loc + self.scale * jax.random.normal(for_noise, shape)
        return jnp.where(jax.random.uniform(for_prize, shape) < self.chance, self.prize, usual)

    def log_prob(self, value: Array, intermediates: object = None) -> jax.Array:
        near = TOLERANCE * jnp.abs(self.prize - self.loc) + 1e-7 * jnp.abs(value)
        mass = sum(
            (jnp.abs(value - atom) <= near) * jnp.maximum(chance, SMALLEST_PROBABILITY)
            for atom, chance in ((self.loc, 1 - self.chance), (self.prize, self.chance))
        )
        density = jax.scipy.stats.norm.logpdf(value, self.loc, jnp.where(self.scale > 0, self.scale, 1))
        return jnp.where(self.scale > 0, density, jnp.log(mass))

    @property
    def mean(self) -> Array:
        return self.loc + self.chance * (self.prize - self.loc)

    @property
    def variance(self) -> Array:
        return (1 - self.chance) * (self.scale**2 + self.chance * (self.prize - self.loc) ** 2)


def observe_rewards(entries: Jackpot, observations: Observations) -> Array:
    """Declare the likelihood of rewards, given each entry's distribution; return the entries' means."""
    numpyro.sample(
        "observed", map_parameters(lambda part: part[observations.cell], entries), obs=observations.value
    )
    return entries.mean
