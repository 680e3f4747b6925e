"""The default prior for rewards in an agent's hands. In units of the range, about its middle::

    noise from a list,  constant ~ Uniform(0, 1)                       for each class
    with probability `constant`, an entry repeats one value:
        value ~ Normal(0, 1 / 3),  hazard ~ Gamma(min(1, 8 (1 - constant)), 4)
        it pays the top of the range instead with probability 1 - exp(-hazard)
    and otherwise it is Normal, with the class's noise or now and then a loud one:
        factor ~ InverseGamma(2, 1),  mean ~ Normal(0, factor / 9),  reward ~ Normal(mean, factor * noise**2)

A Normal density alone would take two equal rewards for proof that a third must be equal too, and give up on
an arm for ever. The posterior is approximate: an entry that has varied is taken to be Normal, unless a few
jackpots explain it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import betaln, gammaln, log_softmax, logsumexp

from bayes_damdp.compilation import unfused
from bayes_damdp.keys import fast
from bayes_damdp.model import Observations
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw, by_class
from bayes_damdp.priors.models.likelihood import RESOLUTION
from bayes_damdp.priors.numerics import Array, add_at, host_log_gamma, namespaces
from bayes_damdp.priors.pooled.coins import variation
from bayes_damdp.priors.pooled.jackpot import Jackpot, observe_rewards
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.gamma import log_gamma

MEAN_SD, FACTOR_SHAPE, HAZARD_RATE = 1 / 3, 2.0, 4.0
LOUD, LOUD_SHARE = 1 / 3, 0.05
"""A few entries have this noise, however quiet their class: one risky arm among safe ones."""
# Compiled code of either precision reads these, which JAX allows only of 32-bit arrays.
NOISES = 2 ** np.arange(-40, 5, dtype=np.float32)
LOG_PRIOR = log_softmax(np.log(NOISES) / 4 - 2 * np.log1p(NOISES))
QUANTILES = (np.arange(16, dtype=np.float32) + 0.5) / 16
"""A class's noise is kept as these quantiles of its posterior."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ExploringRewards:
    """`PooledRewards` that explores, on a block.

    Attributes
    ----------
    owner, low, high
        Each entry's class and range.
    noise, kinds
        By class: the noise's quantiles, and 1 plus the numbers of entries seen to repeat and to vary.
    seen
        Each entry's count, mean and squares.
    """

    block: Block = field(metadata={"static": True})
    owner: Array
    low: Array
    high: Array
    noise: Array = field(default_factory=lambda: np.zeros(0))
    kinds: Array = field(default_factory=lambda: np.zeros(0))
    seen: Sequence[Array] | None = None

    @property
    def traits(self) -> Traits:
        return Traits(approximation="each reward is assigned to one kind, Normal or constant with jackpots")

    @classmethod
    def of(cls, block: Block) -> "ExploringRewards":
        owner = np.repeat(np.arange(len(block.classes)), [table.size for table in block.classes])[block.kept]
        return cls(block, owner, *block.reward_range()).adapt(Statistics(*np.zeros((4, block.size))))

    def model(self, observations: Observations) -> Array:
        with numpyro.plate("classes", len(self.block.classes)):
            noise = jnp.asarray(NOISES)[numpyro.sample("noise", dist.Categorical(logits=LOG_PRIOR))]
            constant = numpyro.sample("constant", dist.Uniform())
        with numpyro.plate("entries", self.block.size):
            repeats = numpyro.sample("repeats", dist.Bernoulli(constant[self.owner]))
            noise = jnp.where(numpyro.sample("loud", dist.Bernoulli(LOUD_SHARE)), LOUD, noise[self.owner])
            chance = (
                -jnp.expm1(-numpyro.sample("hazard", dist.Gamma(self._hazard_shape(constant), HAZARD_RATE)))
                * repeats
            )
            factor = numpyro.sample("factor", dist.InverseGamma(FACTOR_SHAPE, FACTOR_SHAPE - 1))
            scale = (self.high - self.low) * jnp.where(repeats, 1, jnp.sqrt(factor))
            loc = numpyro.sample("loc", dist.Normal((self.low + self.high) / 2, MEAN_SD * scale))
        return observe_rewards(
            Jackpot(loc, (1 - repeats) * scale * noise, self._prize(loc), chance), observations
        )

    def adapt(self, statistics: Statistics) -> "ExploringRewards":
        """Return the prior with each class's hyperparameters inferred afresh."""
        (xp, special), classes = namespaces(self, statistics), len(self.block.classes)
        varies = variation(statistics, self.high - self.low) > 0
        kinds = 1 + add_at(self.owner, 1.0 * xp.stack([(statistics.count > 1) & ~varies, varies]), classes)
        likelihood = xp.where(varies, xp.logaddexp(*self._usual_or_loud(NOISES[:, None], statistics[:3])), 0)
        joint = LOG_PRIOR[:, None] + add_at(self.owner, likelihood, classes)
        below = special.softmax(joint, axis=0).cumsum(0)[:-1, :, None] < QUANTILES
        return replace(self, noise=xp.asarray(NOISES, float)[below.sum(0)], kinds=kinds)

    def update(self, statistics: Statistics) -> "ExploringRewards":
        """Compiled code keeps the hyperparameters that `adapt` last gave."""
        prior = self.adapt(statistics) if namespaces(self, statistics)[0] is np else self
        return replace(prior, seen=(*statistics[:2], variation(statistics, self.high - self.low)))

    def sample(self, key: jax.Array) -> Draw:
        for_uniform, for_normal, for_gamma = unfused(jax.random.split(fast(key), 3))
        classes, size = len(self.block.classes), self.block.size
        pick, kind = jnp.split(unfused(jax.random.uniform(for_uniform, (classes + size,))), [classes])
        noise = jnp.asarray(self.noise)[jnp.arange(classes), (pick * len(QUANTILES)).astype(int)]
        normal = unfused(jax.random.normal(for_normal, (size,)))
        rewards = self._draw(noise, self._constant, kind, normal, partial(log_gamma, for_gamma))
        return Draw(rewards.mean, rewards)

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        classes, shape = len(self.block.classes), (count, self.block.size)
        noise = self.noise[np.arange(classes), rng.integers(len(QUANTILES), size=(count, classes))]
        constant, normal = rng.beta(self.kinds[0], self.kinds[1], noise.shape), rng.standard_normal(shape)
        rewards = self._draw(noise, constant, rng.random(shape), normal, partial(host_log_gamma, rng))
        parameters = by_class(self.block, reward_noise=noise * self._widths, reward_constant=constant)
        return Draw(rewards.mean, rewards, parameters)

    def mean(self) -> Array:
        chances, means, _ = self._mixture()
        return self._seen[1] + (chances * means).sum(0)

    def variance(self) -> Array:
        chances, means, variances = self._mixture()
        return (chances * (variances + (means - (chances * means).sum(0)) ** 2)).sum(0)

    def log_evidence(self, statistics: Statistics) -> float:
        count, width, classes = statistics.count, self.high - self.low, len(self.block.classes)
        prior = self.adapt(statistics)
        normal = reduce(np.logaddexp, self._usual_or_loud(NOISES[:, None], statistics[:3]))
        normal += gammaln(FACTOR_SHAPE + count / 2) - count / 2 * np.log(2 * np.pi * width**2)
        normal += FACTOR_SHAPE * np.log(FACTOR_SHAPE - 1) - gammaln(FACTOR_SHAPE)
        first = -(((statistics.mean - self.low - width / 2) / (MEAN_SD * width)) ** 2) / 2
        first -= np.log(MEAN_SD * width * np.sqrt(2 * np.pi))
        again = -prior._hazard_shape(prior._constant) * np.log1p(count / HAZARD_RATE) - (count - 1) * np.log(
            RESOLUTION * width
        )
        entries = np.where((count > 1) & (variation(statistics, width) == 0), first + again, normal)
        joint = LOG_PRIOR[:, None] + add_at(self.owner, entries, classes)
        return float((logsumexp(joint, 0) + betaln(*prior.kinds)).sum())

    def log_prior(self, draw: Draw) -> np.ndarray:
        noise = draw.parameters["reward_noise"].values / self._widths
        return LOG_PRIOR[NOISES.searchsorted(0.99 * noise)].sum(1)

    @property
    def _widths(self) -> np.ndarray:
        return np.ptp([table.reward_range for table in self.block.classes], 1)

    @property
    def _seen(self) -> Sequence[Array]:
        return [np.zeros(self.block.size)] * 3 if self.seen is None else self.seen

    @property
    def _constant(self) -> Array:
        return self.kinds[0] / self.kinds.sum(0)

    def _hazard_shape(self, constant: Array) -> Array:
        """Jackpots are unlikely in a class of which hardly any entry has been seen to vary."""
        return namespaces(self, constant)[0].minimum(1, 8 * (1 - constant[..., self.owner]))

    def _prize(self, value: Array) -> Array:
        return namespaces(self, value)[0].where(value < self.high, self.high, self.low)

    def _normal(self, noise: Array | float, seen: Sequence[Array]) -> tuple[Array, Array, Array]:
        """Return a Normal entry's weight on the prior, its mean less its average, and its factor's rate."""
        (count, mean, squares), width = seen, self.high - self.low
        strength, gap = (noise / MEAN_SD) ** 2, self.low + width / 2 - mean
        shrinkage = strength / (strength + count)
        within = namespaces(self, noise, count)[0].minimum(squares / width**2 / noise**2, 1e30)
        between = (1 - shrinkage) * (gap / width / MEAN_SD) ** 2
        return shrinkage, shrinkage * gap, FACTOR_SHAPE - 1 + (within + between) / 2

    def _usual_or_loud(self, noise: Array, seen: Sequence[Array]) -> list[Array]:
        """Return, up to a common term, the log probability of an entry's rewards with each of its noises."""
        xp, count, terms = namespaces(self, noise, seen)[0], seen[0], []
        for share, own in (1 - LOUD_SHARE, noise), (LOUD_SHARE, LOUD):
            shrinkage, _, rate = self._normal(own, seen)
            misfit = count * xp.log(own) + (FACTOR_SHAPE + count / 2) * xp.log(rate)
            terms.append(np.log(share) + xp.log(shrinkage) / 2 - misfit)
        return terms

    def _jackpots(self) -> tuple[Array, Array]:
        """Return each entry's usual value and its number of jackpots, if a few explain all its variance."""
        xp, (count, mean, squares) = namespaces(self)[0], self._seen
        variance, short = squares / xp.maximum(count, 1), xp.where(mean < self.high, self.high - mean, xp.inf)
        exact = squares / (variance + short**2 + 1e-30)
        won = xp.round(exact)
        # No more than float32's error, or Normal rewards would now and then pass for jackpots.
        slack = 1e-5 + 1e-6 * xp.abs(mean) / short
        won *= (xp.abs(exact - won) < slack * won) & (4 * won <= count)
        return unfused((mean - (won > 0) * variance / short, won))

    def _chances(self, noise: Array, constant: Array) -> tuple[Array, Array]:
        """Return the probability that each entry repeats one value, and that it is loud."""
        (xp, special), (count, _, squares) = namespaces(self, noise), self._seen
        repeats = xp.where(count > 1, (squares == 0) | (self._jackpots()[1] > 0), constant[..., self.owner])
        usual, loud = self._usual_or_loud(noise, self._seen)
        return unfused((repeats, (1 - repeats) * special.expit(loud - usual)))

    def _hazard(self, constant: Array) -> tuple[Array, Array]:
        """Return the shape and the rate of each entry's hazard."""
        won = self._jackpots()[1]
        return self._hazard_shape(constant) + won, HAZARD_RATE + self._seen[0] - won / 2

    def _draw(
        self,
        noise: Array,
        constant: Array,
        uniform: Array,
        normal: Array,
        log_gamma: Callable[[Array], Array],
    ) -> Jackpot:
        xp, (count, mean, _), width = namespaces(self, noise)[0], self._seen, self.high - self.low
        of_repeats, of_loud = self._chances(noise[..., self.owner], constant)
        repeats, noise = uniform < of_repeats, xp.where(uniform > 1 - of_loud, LOUD, noise[..., self.owner])
        (shrinkage, shift, rate), (hazard_shape, hazard_rate) = (
            self._normal(noise, self._seen),
            self._hazard(constant),
        )
        gamma = xp.exp(log_gamma(xp.where(repeats, hazard_shape, FACTOR_SHAPE + count / 2)))
        scale = width * xp.where(repeats, 1, xp.sqrt(rate / xp.maximum(gamma, 1e-30)))
        loc = mean + (shift + MEAN_SD * scale * xp.sqrt(shrinkage) * normal)
        loc = xp.where(repeats & (count > 0), self._jackpots()[0], loc)
        return Jackpot(
            loc, ~repeats * scale * noise, self._prize(loc), -xp.expm1(-gamma / hazard_rate) * repeats
        )

    def _mixture(self) -> list[Array]:
        """Return by component and entry: its probability, its mean less the average, and its variance."""
        xp, (count, mean, _), width = namespaces(self)[0], self._seen, self.high - self.low
        noise = self.noise[self.owner].T
        repeats, loud = self._chances(noise, self._constant)
        shrinkage, shift, rate = self._normal(
            xp.concatenate([noise, xp.full_like(noise[:1], LOUD)]), self._seen
        )
        within = (MEAN_SD * width) ** 2 * shrinkage * rate / (FACTOR_SHAPE - 1 + count / 2)
        shape, rate = self._hazard(self._constant)
        missed = xp.exp(-shape * xp.log1p(1 / rate))
        of_chance = missed**2 * xp.expm1(shape * xp.log1p(1 / (rate * (rate + 2))))
        usual = xp.where(count > 0, self._jackpots()[0], self.low + width / 2)
        gap, unknown = self._prize(usual) - usual, (count == 0) * (MEAN_SD * width) ** 2
        return [
            xp.vstack([(1 - repeats - loud) / len(noise), loud.mean(0), repeats]),
            xp.vstack([shift, usual - mean + (1 - missed) * gap]),
            xp.vstack([within, of_chance * gap**2 + (of_chance + missed**2) * unknown]),
        ]
