"""A `Regression` once it is bound to rewards or to transitions."""

from dataclasses import dataclass, field, replace
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.distributions import constraints

from bayes_damdp.model import Axis, Observations
from bayes_damdp.priors.bins import Bins
from bayes_damdp.priors.chains import Chains, retry_until_converged
from bayes_damdp.priors.draw import Draw, Labelled
from bayes_damdp.priors.models.fitting import by_mcmc
from bayes_damdp.priors.models.likelihood import reward_log_likelihood
from bayes_damdp.priors.numerics import Array, namespaces, while_loop
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.regressions.linear import Linear
from bayes_damdp.priors.statistics import Statistics, pool

EM_ROUNDS, EM_TOLERANCE = 100, 1e-3


@dataclass(frozen=True, eq=False)
class _Regressed:
    """A `Linear` model in the user's units: a context's expected number is ``origin + unit * level``."""

    linear: Linear
    origin: Array
    unit: Array
    loc: Array
    scale: Array
    features: Axis = field(metadata={"static": True})

    def log_prior(self, draw: Draw) -> np.ndarray:
        weights = (draw.parameters["coefficients"].values - self.loc) / self.scale
        noise = draw.parameters.get("noise_factor", np.ones(len(weights)))
        level = (draw.parameters.get("expected_reading", draw.cells) - self.origin) / self.unit
        return self.linear.log_prior(level, noise, weights)

    def _standard(self, seen: Statistics) -> Statistics:
        return seen._replace(mean=(seen.mean - self.origin) / self.unit, squares=seen.squares / self.unit**2)

    def _scaled(self, level: Array, noise: Array) -> tuple[Array, Array]:
        """Return each context's mean and standard deviation in the user's units."""
        return self.origin + self.unit * level, self.unit * noise

    def _averaged(self, values: Array) -> Array:
        """Return the expectation of values that have a row for each noise."""
        return (self.linear.coefficients.noises.probabilities[:, None] * values).sum(0)

    def _parameters(self, noise: Array, weights: Array) -> dict[str, Array | Labelled]:
        parameters = {"coefficients": Labelled(self.loc + self.scale * weights, (self.features,))}
        return parameters | ({} if self.linear.coefficients.shape is None else {"noise_factor": noise})


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearRewards(_Regressed):
    """A `Regression` bound to rewards."""

    def model(self, observations: Observations) -> Array:
        mean, sd = map(jnp.asarray, self._scaled(*self.linear.model()))
        numpyro.sample(
            "observed", dist.Normal(mean[observations.cell], sd[observations.cell]), obs=observations.value
        )
        return mean

    def update(self, statistics: Statistics) -> Self:
        return replace(self, linear=self.linear.update(self._standard(statistics)))

    def sample(self, key: jax.Array) -> Draw:
        level, noise, weights = self.linear.sample(key)
        mean, sd = self._scaled(level, noise)
        return Draw(mean, dist.Normal(mean, sd, validate_args=False), self._parameters(noise, weights))

    def mean(self) -> Array:
        return self.origin + self.unit * self.linear.level(self.linear.coefficients.mean())

    def variance(self) -> Array:
        means, variances = self.linear.moments()
        return self.unit**2 * self._averaged(variances + (means - self._averaged(means)) ** 2)

    def log_evidence(self, statistics: Statistics) -> float:
        return float(
            self.linear.log_evidence(self._standard(statistics)) - statistics.count @ np.log(self.unit)
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearStates(_Regressed):
    """A `Regression` bound to transitions whose next states are bins of a reading.

    It has no ``log_evidence``: a density of readings cannot be compared with a probability of states.

    Attributes
    ----------
    chains, means
        Where readings were missing, the draws of `refit` and the cells' means over them.
    """

    bins: Bins
    chains: Chains | None = None
    means: Array | None = None

    @property
    def traits(self) -> Traits:
        return Traits(loop_approximation="a Regression fills in missing readings by expectation-maximisation")

    def model(self, observations: Observations) -> Array:
        (cell, reading), (mean, sd) = observations, self._scaled(*self.linear.model())
        mean, sd = numpyro.deterministic("expected_reading", mean), numpyro.deterministic("reading_sd", sd)
        unread, context = jnp.isnan(reading), jnp.asarray(self.bins.context)[cell]
        density = dist.Normal(mean[context], sd[context]).log_prob(jnp.where(unread, 0, reading))
        numpyro.factor("observed", jnp.where(unread, self.bins.log_probabilities(mean, sd)[cell], density))
        return self.bins.probabilities(mean, sd)

    def update(self, statistics: Statistics) -> Self:
        """Return the posterior, which is approximate if states came without readings, until `refit`."""
        if self.chains is not None:
            return self
        xp, _ = namespaces(self, statistics)
        unread = xp.isnan(statistics.mean)

        def improve(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            rounds, _, *before = state
            after = self._typical(self.linear.update(self._filled(statistics, *before)))
            change = xp.abs(xp.stack(after) - xp.stack(before)) / after[1]
            return rounds + 1, change.max() > EM_TOLERANCE, *after

        start = xp.zeros((), int), unread.any(), *self._typical(self.linear)
        *_, mean, sd = while_loop(lambda state: state[1] & (state[0] < EM_ROUNDS), improve, start)
        return replace(self, linear=self.linear.update(self._filled(statistics, mean, sd)))

    def _typical(self, linear: Linear) -> tuple[Array, Array]:
        """Return the expected mean and noise of each context's readings."""
        coefficients = linear.coefficients
        variance = (coefficients.noises.probabilities * coefficients.variances).sum()
        return self._scaled(linear.level(coefficients.mean()), variance**0.5)

    def _filled(self, seen: Statistics, mean: Array, sd: Array) -> Statistics:
        """Return each context's statistics, with unread readings as they would be under these Normals."""
        xp, _ = namespaces(self, seen)
        unread, (expected, variance) = xp.isnan(seen.mean), self.bins.moments(mean, sd)
        unseen = unread * seen.count * variance
        filled = seen._replace(
            mean=xp.where(unread, expected, seen.mean), squares=xp.where(unread, unseen, seen.squares)
        )
        pooled = pool(filled, self.bins.context, len(self.origin))
        # A bin tells less than a reading, by the share of the variance that is left within it.
        worth = 1 - (unseen / sd[self.bins.context] ** 2).sum() / xp.maximum(seen.count.sum(), 1)
        return self._standard(pooled._replace(count=worth * pooled.count, squares=worth * pooled.squares))

    def refit(self, statistics: Statistics, key: jax.Array) -> Self:
        """Where a state came without its reading the model is not conjugate, so run NUTS."""
        if not np.isnan(statistics.mean).any():
            return self
        guess = self.update(statistics).linear.coefficients
        centre, spread = guess.mean(), guess.noises.probabilities @ guess.moments(guess.variances)[1]
        root = guess.axes.T * spread**0.5
        sites = handlers.trace(handlers.seed(self.linear.model, 0)).get_trace()
        latents = tuple("whitened" if name == "weights" else name for name in sites)
        data = self, statistics, centre, root
        chains = retry_until_converged(
            lambda effort: jax.device_get(by_mcmc(_Censored(latents), key, data, effort))
        )
        draws = dict(chains.draws)
        draws["weights"] = centre + draws.pop("whitened") @ root.T
        means = np.zeros(len(statistics.count))
        for at in np.ndindex(chains.diverging.shape):
            level, noise, _ = self.linear.given(
                {name: np.asarray(values[at], float) for name, values in draws.items()}
            )
            means += self.bins.probabilities(*self._scaled(level, noise)) / chains.diverging.size
        return replace(self, chains=chains._replace(draws=draws), means=means)

    def sample(self, key: jax.Array) -> Draw:
        drawn = self.linear.sample(key) if self.chains is None else self.linear.given(self.chains.pick(key))
        mean, sd = self._scaled(*drawn[:2])
        return Draw(
            self.bins.probabilities(mean, sd), None, self._parameters(*drawn[1:]) | {"expected_reading": mean}
        )

    def mean(self) -> Array:
        if self.means is not None:
            return self.means
        means, variances = self.linear.moments()
        sds = (variances + self.linear.coefficients.variances[:, None]) ** 0.5
        return self._averaged(self.bins.probabilities(*self._scaled(means, sds)))


@dataclass(frozen=True)
class _Censored:
    """The model of `LinearStates` given statistics, in coordinates that its closed-form guess makes round."""

    latents: tuple[str, ...]
    warmup: int = 300
    draws: int = 1000
    discrete: bool = False

    def conditioned(self, data: tuple[LinearStates, Statistics, Array, Array]) -> None:
        prior, seen, centre, root = data
        whitened = numpyro.sample("whitened", dist.ImproperUniform(constraints.real_vector, (), centre.shape))
        with handlers.condition(data={"weights": centre + (root * whitened).sum(1)}):
            mean, sd = prior._scaled(*prior.linear.model())
        unread, context = jnp.isnan(seen.mean), prior.bins.context
        read = jax.tree.map(lambda part: jnp.where(unread, 0, part), seen._replace(histogram=None))
        of_readings = reward_log_likelihood(dist.Normal(mean[context], sd[context]), read, ())
        numpyro.factor(
            "observed", (of_readings + unread * seen.count * prior.bins.log_probabilities(mean, sd)).sum()
        )
