"""Mean rewards scattered about their class's level: the one-way random-effects model, in units of the range.

With ``strength`` the ratio of the noise's variance to the spread's, and ``size`` the root of their sum::

    level ~ Normal(middle, 1 / 3)        size ~ BetaPrime(1 / 2, 5 / 2)        strength from a list
    factor ~ InverseGamma(3, 2)          for each entry, with mean 1
    mean ~ Normal(level, factor * spread**2)        reward ~ Normal(mean, factor * noise**2)

An exception has the same noise, and a spread of at least twice that.
A strength of 0 means that rewards are constant. The level, the size and the strength are inferred as if every
factor were 1, with no exception. That weighs an entry by its count alone, as Bühlmann and Straub's
credibility does, and so stays unbiased where an entry's sample variance follows its mean, as it does when
most rewards are 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy.special import betaln, gammaln, logsumexp

from bayes_damdp.priors.numerics import add_at, quantile_positions
from bayes_damdp.priors.pooled.exceptions import exception_posterior
from bayes_damdp.priors.statistics import Statistics

LEVEL_SD, SIZE_SHAPES, FACTOR_SHAPE = 1 / 3, (0.5, 2.5), 3.0
STRENGTHS = np.r_[0, 4.0 ** np.arange(-22, 11)]
_WEIGHTS = 1 / (1 + (np.log(STRENGTHS[1:]) / 5) ** 2)
LOG_PRIOR = np.log(np.r_[0.1, 0.9 * _WEIGHTS / _WEIGHTS.sum()])
BETWEEN = 1 / (1 + STRENGTHS)
"""The share of a reward's variance that lies between entries."""
NODES = np.linspace(-5, 7, 25)
"""Where the log size is integrated, in standard errors from its estimate."""
LEAST_SIZE = 1e-15
EVIDENCE_DRAWS, EXCEPTION_DRAWS = 64, 32
EXCEPTION_STEP = int(STRENGTHS.searchsorted(1 / 4))


class Hyperparameters(NamedTuple):
    """By draw and class; ``step`` is a position in `STRENGTHS`."""

    level: np.ndarray
    size: np.ndarray
    step: np.ndarray

    @property
    def spread(self) -> np.ndarray:
        return self.size * BETWEEN[self.step] ** 0.5

    @property
    def noise(self) -> np.ndarray:
        return self.size * (STRENGTHS * BETWEEN)[self.step] ** 0.5

    def of_entries(self, owner: np.ndarray) -> "Hyperparameters":
        return Hyperparameters(*(part[:, owner] for part in self))

    def excepting(self, exceptions: np.ndarray | bool) -> "Hyperparameters":
        loose, size = (
            exceptions & (self.step > EXCEPTION_STEP),
            self.noise / (1 - BETWEEN[EXCEPTION_STEP]) ** 0.5,
        )
        return Hyperparameters(
            self.level, np.where(loose, size, self.size), np.where(loose, EXCEPTION_STEP, self.step)
        )


def model(owner: np.ndarray, exceptional: np.ndarray) -> tuple[jax.Array, jax.Array]:
    """Declare the NumPyro model; return each entry's mean, about the middle of its range, and its noise."""
    with numpyro.plate("classes", owner.max() + 1):
        level = numpyro.sample("level", dist.Normal(0, LEVEL_SD))
        share = numpyro.sample("size", dist.Beta(*SIZE_SHAPES))
        strength = jnp.asarray(STRENGTHS)[numpyro.sample("strength", dist.Categorical(logits=LOG_PRIOR))]
    with numpyro.plate("entries", len(owner)):
        factor = numpyro.sample("factor", dist.InverseGamma(FACTOR_SHAPE, FACTOR_SHAPE - 1))
        spread = (share / (1 - share) / jnp.sqrt(1 + strength))[owner] * jnp.sqrt(factor)
        noise, exception = (
            spread * jnp.sqrt(strength)[owner],
            numpyro.sample("exception", dist.Bernoulli(exceptional)),
        )
        spread = jnp.maximum(spread, exception * noise / STRENGTHS[EXCEPTION_STEP] ** 0.5)
        return level[owner] + spread * numpyro.sample("effect", dist.Normal()), noise


class Effects(NamedTuple):
    """The posterior. Means are measured from an origin of each class's own, in units of its range.

    Attributes
    ----------
    owner, exceptional, seen
        Each entry's class, its prior probability of being an exception, and its statistics.
    weights, size, level, level_sd
        By class, strength and node: the probability, the size, and the Normal posterior of the level.
    log_evidence
        By class, with every factor 1.
    """

    owner: np.ndarray
    exceptional: np.ndarray
    seen: Statistics
    weights: np.ndarray
    size: np.ndarray
    level: np.ndarray
    level_sd: np.ndarray
    log_evidence: np.ndarray

    @classmethod
    def fit(
        cls, owner: np.ndarray, exceptional: np.ndarray, seen: Statistics, middle: np.ndarray
    ) -> "Effects":
        """Return the posterior, given where the middle of each class's range lies."""

        def total(values: np.ndarray) -> np.ndarray:
            return add_at(owner, values, len(middle)).T

        # Rewards that repeat and never vary are constants, and each says no more than its first did.
        varies, repeats = total(seen.squares) > 0, total(1.0 * (seen.count > 1)) > 0
        constant = repeats & ~varies
        count = np.where(constant[owner], np.minimum(seen.count, 1), seen.count)
        allowed = np.where(STRENGTHS > 0, ~constant[:, None], ~varies[:, None])
        precision = _precision(count, np.arange(len(STRENGTHS))[:, None])
        observations, entries = total(count)[:, None], total(1.0 * (count > 0))[:, None]
        within, information = np.maximum(STRENGTHS * BETWEEN, 1e-300), total(precision)
        average = total(precision * seen.mean) / np.maximum(information, 1e-300)
        squares = total(precision * (seen.mean - average[owner].T) ** 2)
        squares += allowed * total(seen.squares)[:, None] / np.where(allowed, within, 1)
        freedom = np.maximum(observations - 1, 0)
        estimate = np.log(np.maximum(squares / np.maximum(freedom, 1), LEAST_SIZE**2)) / 2
        centre, error = (
            np.where(freedom > 0, estimate, -6),
            np.where(freedom > 0, np.maximum(freedom, 1) ** -0.5, 1.5),
        )
        log_size = centre[..., None] + error[..., None] * NODES
        variance, known = np.exp(2 * log_size), information[..., None] / np.exp(2 * log_size)
        shrink, gap = 1 / (1 + known * LEVEL_SD**2), (middle[:, None] - average)[..., None]
        constants = total(np.log(np.where(count > 0, precision / np.maximum(count, 1), 1)))
        constants -= (observations - entries) * np.log(within) + observations * np.log(2 * np.pi)
        likelihood = (constants[..., None] + np.log(shrink) - known * shrink * gap**2) / 2
        likelihood -= observations[..., None] * log_size + squares[..., None] / variance / 2
        prior = (np.where(allowed, LOG_PRIOR, -np.inf) + np.log(error * (NODES[1] - NODES[0])))[..., None]
        joint = likelihood + prior + _log_size_density(log_size)
        evidence = logsumexp(joint, (1, 2))
        weights, level = np.exp(joint - evidence[:, None, None]), average[..., None] + shrink * gap
        statistics = seen._replace(count=count)
        return cls(
            owner, exceptional, statistics, weights, np.exp(log_size), level, LEVEL_SD * shrink**0.5, evidence
        )

    def mean(self) -> np.ndarray:
        """Return each entry's expected mean reward."""
        steps = np.arange(len(STRENGTHS))[:, None]
        chance, level = (part.sum(-1)[self.owner].T for part in (self.weights, self.weights * self.level))
        pull = (_shrinkage(self.seen.count, steps) * (level - chance * self.seen.mean)).sum(0)
        own = self.hyperparameters(np.random.default_rng(0), EXCEPTION_DRAWS).of_entries(self.owner)
        usual, loose = (_shrinkage(self.seen.count, one.step) for one in (own, own.excepting(True)))
        spared = (self._exceptional(own) * (usual - loose)).sum(0) / np.maximum(usual.sum(0), 1e-300)
        return self.seen.mean + (1 - spared) * pull

    def hyperparameters(self, rng: np.random.Generator, draws: int, common: bool = False) -> Hyperparameters:
        """Draw each class's level, size and strength; all from the same random numbers, if ``common``."""
        weights = self.weights.reshape(len(self.weights), -1)
        shape = draws, 1 if common else len(weights)
        step, node = np.divmod(quantile_positions(weights, rng.random(shape)), len(NODES))
        at = np.arange(len(weights)), step, node
        level = self.level[at] + self.level_sd[at] * rng.standard_normal(shape)
        return Hyperparameters(level, self.size[at], step)

    def draw(self, drawn: Hyperparameters, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw each entry's mean and noise, given its class's hyperparameters."""
        own, count = drawn.of_entries(self.owner), self.seen.count
        own = own.excepting(rng.random(own.step.shape) < self._exceptional(own))
        misfit, shrinkage = self._misfit(own), _shrinkage(count, own.step)
        factor = np.sqrt(
            (FACTOR_SHAPE - 1 + misfit) / rng.standard_gamma(FACTOR_SHAPE + count / 2, misfit.shape)
        )
        mean = self.seen.mean + shrinkage * (own.level - self.seen.mean)
        return rng.normal(mean, factor * own.spread * np.sqrt(shrinkage)), factor * own.noise

    def evidence(self) -> np.ndarray:
        """Return each class's log evidence, with the factors integrated out by importance sampling."""
        # Common random numbers cancel in the ratio of two classes' evidences.
        drawn = self.hyperparameters(np.random.default_rng(0), EVIDENCE_DRAWS, common=True)
        half = self.seen.count / 2
        misfit, rate = self._misfit(drawn.of_entries(self.owner)), FACTOR_SHAPE - 1
        ratio = gammaln(FACTOR_SHAPE + half) - gammaln(FACTOR_SHAPE) + FACTOR_SHAPE * np.log(rate)
        ratio = ratio - (FACTOR_SHAPE + half) * np.log(rate + misfit) + misfit
        return self.log_evidence + logsumexp(
            add_at(self.owner, ratio, len(self.weights)), 0, 1 / EVIDENCE_DRAWS
        )

    def _exceptional(self, own: Hyperparameters) -> np.ndarray:
        """Return the probability that each entry is an exception."""
        count = self.seen.count
        usual, loose = (
            np.log(np.maximum(_shrinkage(count, one.step), 1e-300)) / 2
            - (FACTOR_SHAPE + count / 2) * np.log(FACTOR_SHAPE - 1 + self._misfit(one))
            for one in (own, own.excepting(True))
        )
        return exception_posterior(self.exceptional, loose - usual)

    def _misfit(self, own: Hyperparameters) -> np.ndarray:
        """Return half of each entry's squared standardised residuals."""
        between = _precision(self.seen.count, own.step) * ((self.seen.mean - own.level) / own.size) ** 2
        return (between + self.seen.squares / np.maximum(own.noise**2, 1e-300)) / 2


def log_density(level: np.ndarray, spread: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the log prior density of a level about the range's middle, a log size and a strength."""
    step = STRENGTHS.searchsorted((noise / spread) ** 2 * 0.99)
    of_level = -((level / LEVEL_SD) ** 2) / 2 - np.log(LEVEL_SD * np.sqrt(2 * np.pi))
    return of_level + LOG_PRIOR[step] + _log_size_density(np.log(np.hypot(spread, noise)))


def _log_size_density(log_size: np.ndarray) -> np.ndarray:
    return SIZE_SHAPES[0] * log_size - sum(SIZE_SHAPES) * np.logaddexp(0, log_size) - betaln(*SIZE_SHAPES)


def _precision(count: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the precision of each entry's average about the level, in units of the size."""
    return count / np.maximum(count + STRENGTHS[step], 1e-300) / BETWEEN[step]


def _shrinkage(count: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the level's weight in each entry's mean."""
    return np.where(count > 0, STRENGTHS[step] / np.maximum(count + STRENGTHS[step], 1e-300), 1)
