"""A linear model of the numbers seen in the contexts of some tables."""

from typing import NamedTuple

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy

from bayes_damdp.keys import fast
from bayes_damdp.priors.numerics import Array, namespaces
from bayes_damdp.priors.regressions.coefficients import Coefficients
from bayes_damdp.priors.statistics import Statistics


class Linear(NamedTuple):
    """Numbers seen in each context, in units of that context's assumed noise.

    With the weights and the noise of ``coefficients``, a number is ``Normal(level, noise)`` and::

        level = design @ weights + departure
        departure ~ Normal(trust * (average - design @ weights), noise**2 * slack)

    ``slack`` is None where there is no departure. Before any observation, ``trust`` is 0.
    """

    design: Array
    coefficients: Coefficients
    slack: Array | None
    trust: Array | float = 0.0
    average: Array | float = 0.0

    def model(self) -> tuple[Array, Array]:
        """Declare the prior; return the levels and the noise."""
        weights, noise = self.coefficients.model()
        level = self.design @ weights
        if self.slack is not None:
            level += numpyro.sample("departures", dist.Normal(0, noise * self.slack**0.5).to_event(1))
        return level, noise

    def update(self, seen: Statistics) -> "Linear":
        xp, _ = namespaces(self, seen)
        diluted = 1 if self.slack is None else 1 + seen.count * self.slack
        averages = xp.sqrt(seen.count / diluted)[:, None] * xp.column_stack([self.design, seen.mean])
        scatter = xp.append(xp.zeros(self.design.shape[1]), seen.squares.sum() ** 0.5)
        coefficients = self.coefficients.update(xp.vstack([averages, scatter]), seen.count.sum())
        if self.slack is None:
            return self._replace(coefficients=coefficients)
        return Linear(self.design, coefficients, self.slack / diluted, 1 - 1 / diluted, seen.mean)

    def sample(self, key: jax.Array) -> tuple[Array, Array, Array]:
        """Draw the levels, the noise and the weights."""
        for_weights, for_departures = jax.random.split(fast(key))
        weights, noise = self.coefficients.sample(for_weights)
        level = self.level(weights)
        if self.slack is not None:
            level += noise * self.slack**0.5 * jax.random.normal(for_departures, level.shape)
        return level, noise, weights

    def given(self, sites: dict[str, Array]) -> tuple[Array, Array, Array]:
        """Return what `sample` does, for values at the sites of `model`."""
        level = self.level(sites["weights"]) + sites.get("departures", 0)
        return level, sites.get("variance", 1.0) ** 0.5, sites["weights"]

    def level(self, weights: Array) -> Array:
        """Return the expected levels given the weights."""
        return (1 - self.trust) * (self.design * weights).sum(-1) + self.trust * self.average

    def moments(self) -> tuple[Array, Array]:
        """Return the levels' means and variances given each noise, with axes (noise, context)."""
        coefficients, noises = self.coefficients, self.coefficients.variances
        means, variances = coefficients.moments(noises)
        with jax.default_matmul_precision("highest"):
            along = (1 - self.trust) * (coefficients.axes @ self.design.T)
            means, variances = means @ along + self.trust * self.average, variances @ along**2
        return means, variances if self.slack is None else variances + noises[:, None] * self.slack

    def log_evidence(self, seen: Statistics) -> float:
        posterior = self.update(seen)
        of_departures = 0 if self.slack is None else -np.log1p(seen.count * self.slack).sum() / 2
        return posterior.coefficients.log_evidence() + of_departures

    def log_prior(self, level: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the density of draws along the leading axis."""
        density = self.coefficients.log_prior(weights, noise)
        if self.slack is None:
            return density
        departures = level - weights @ self.design.T
        return density + scipy.stats.norm.logpdf(departures, 0, noise[:, None] * self.slack**0.5).sum(1)
