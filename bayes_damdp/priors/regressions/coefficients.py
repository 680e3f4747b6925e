"""The one Bayesian linear regression, behind `Regression` and the wind farms."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy

from bayes_damdp.keys import fast
from bayes_damdp.priors.numerics import Array, namespaces

NODES = 96
NEGLIGIBLE = 20.0
"""The grid of noises ends where their log density is this far below its peak."""


class Noises(NamedTuple):
    """An even grid of log variances, its spacing, and the log density there, up to a constant."""

    log_variances: Array
    step: Array
    log_density: Array

    @property
    def probabilities(self) -> Array:
        return namespaces(self)[1].softmax(self.log_density)


class Coefficients(NamedTuple):
    """What is known of the weights and the noise in::

        weights ~ Normal(0, 1)
        noise**2 ~ InverseGamma(shape, rate)
        number ~ Normal(features @ weights, noise)

    The weights' prior does not scale with the noise, as the conjugate one does. There, precise data
    about some weights would make all the others look certain too, and end exploration. The price is one
    integral, over the noise, which is taken on a grid that follows the posterior.

    It works on NumPy and on JAX arrays. Start from `Coefficients.prior`.

    Attributes
    ----------
    shape, rate
        The noise's prior. A shape of None means that the noise is known to be 1.
    triangle, count
        The sufficient statistics: R in the QR factors of ``[features, numbers]``, and how many numbers.
    axes, precisions, projections
        The triangle's singular vectors as rows, along which the weights are independent given the
        noise; the squared singular values; and the numbers' components.

    Examples
    --------
    >>> rows = np.array([[1, 0, 0.1], [1, 1, 0.4], [1, 2, 0.7]] * 99)
    >>> line = bd.priors.Coefficients.prior(2).update(rows, len(rows))
    >>> line.mean().round(2).tolist()
    [0.1, 0.3]
    """

    shape: Array | float | None
    rate: Array | float
    triangle: Array
    count: Array  # type: ignore[assignment]
    axes: Array
    precisions: Array
    projections: Array
    noises: Noises

    @classmethod
    def prior(cls, size: int, shape: float | None = 2.0, rate: float = 1.0) -> "Coefficients":
        """Return what is believed of ``size`` weights before any number is seen."""
        return cls.given(shape, rate, np.zeros((size + 1, size + 1)), np.zeros(()))

    @classmethod
    def given(
        cls, shape: Array | float | None, rate: Array | float, triangle: Array, count: Array
    ) -> "Coefficients":
        """Return the posterior that has these sufficient statistics."""
        xp, _ = namespaces(triangle, count)
        left, singular, axes = xp.linalg.svd(triangle[:-1, :-1])
        projections, known = (
            (left * triangle[:-1, -1:]).sum(0),
            Noises(xp.zeros(1), xp.zeros(()), xp.zeros(1)),
        )
        found = cls(shape, rate, triangle, count, axes, singular**2, projections, known)
        return found if shape is None else found._replace(noises=found._grid())

    def update(self, rows: Array, count: Array | int) -> "Coefficients":
        """Return the posterior after ``count`` more numbers, given as ``rows`` of features and a number.

        Rows may stand for several numbers: only ``rows.T @ rows`` matters.
        """
        xp, _ = namespaces(self, rows)
        # The normal equations would square the condition number, which float32 cannot afford.
        triangle = xp.linalg.qr(xp.concatenate([self.triangle, rows]), mode="r")
        return self.given(self.shape, self.rate, triangle, self.count + count)

    def rescaled(self, scales: Array) -> "Coefficients":
        """Return the posterior if each feature had been multiplied by its scale, as its prior then is."""
        columns = namespaces(self, scales)[0].append(scales, 1)
        return self.given(self.shape, self.rate, self.triangle * columns, self.count)

    def model(self) -> tuple[Array, Array]:
        """Declare the prior in NumPyro; return the weights and the noise."""
        noise = jnp.ones(())
        if self.shape is not None:
            noise = jnp.sqrt(numpyro.sample("variance", dist.InverseGamma(self.shape, self.rate)))
        return numpyro.sample("weights", dist.Normal(jnp.zeros(len(self.axes))).to_event(1)), noise

    def moments(self, variance: Array) -> tuple[Array, Array]:
        """Return the weights' means and variances along `axes`, given each of the noise's variances."""
        totals = self.precisions + variance[..., None]
        return self.precisions**0.5 * self.projections / totals, variance[..., None] / totals

    @property
    def variances(self) -> Array:
        """The noise's variance at each point of the grid."""
        return namespaces(self)[0].exp(self.noises.log_variances)

    def mean(self) -> Array:
        """Return the expected weights."""
        along = (self.noises.probabilities[:, None] * self.moments(self.variances)[0]).sum(0)
        return (along[:, None] * self.axes).sum(0)

    def sample(self, key: jax.Array) -> tuple[Array, Array]:
        """Draw the weights and the noise."""
        for_noise, for_weights = jax.random.split(fast(key))
        variance = self._variance_at(jax.random.uniform(for_noise))
        means, variances = self.moments(variance)
        along = means + variances**0.5 * jax.random.normal(for_weights, means.shape)
        return (along[:, None] * self.axes).sum(0), variance**0.5

    def sample_many(self, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
        """Draw weights, one row each, and their noises, in NumPy."""
        variance = self._variance_at(rng.random(count))
        means, variances = self.moments(variance)
        return (means + variances**0.5 * rng.standard_normal(means.shape)) @ self.axes, variance**0.5

    def log_evidence(self) -> float:
        """Return the log density of the numbers seen, before they were."""
        constant = -self.count / 2 * np.log(2 * np.pi)
        if self.shape is None:
            return float(constant - self.triangle[-1, -1] ** 2 / 2 + self._fit(np.ones(1))[0])
        shape, rate = self._least_squares()
        constant += self.shape * np.log(self.rate) - scipy.special.gammaln(self.shape)
        integral = scipy.special.logsumexp(self.noises.log_density) + np.log(self.noises.step)
        return float(constant - shape * (1 + np.log(rate / shape)) + integral)

    def log_prior(self, weights: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the prior's density at draws along the leading axis."""
        density = scipy.stats.norm.logpdf(weights).sum(1)
        if self.shape is None:
            return density
        return density + scipy.stats.invgamma.logpdf(noise**2, self.shape, scale=self.rate)

    def _variance_at(self, quantile: Array) -> Array:
        (xp, _), (points, step, _) = namespaces(self, quantile), self.noises
        below = xp.concatenate([xp.zeros(1), self.noises.probabilities.cumsum()])
        return xp.exp(xp.interp(quantile, below, xp.append(points, points[-1] + step) - step / 2))

    def _least_squares(self) -> tuple[Array, Array]:
        """Return the shape and rate that the noise would have if the best weights were certain."""
        return cast(Array, self.shape) + self.count / 2, self.rate + self.triangle[-1, -1] ** 2 / 2

    def _fit(self, variances: Array) -> Array:
        """Return what not knowing the weights adds to the log likelihood. It grows with the variance."""
        xp, variances = namespaces(self)[0], variances[:, None]
        misfit = self.projections**2 / (self.precisions + variances)
        return -(xp.log1p(self.precisions / variances) + misfit).sum(1) / 2

    def _grid(self) -> Noises:
        xp, (shape, rate) = namespaces(self)[0], self._least_squares()
        # The posterior lies between two inverse gammas: with the weights certain, and with them useless.
        least = shape - xp.minimum(self.count, len(self.axes)) / 2
        most = xp.log((1 + (self.projections**2).sum() / (2 * rate)) * shape / least)
        low = -((2 * NEGLIGIBLE / shape) ** 0.5)
        high = most + (2 * NEGLIGIBLE / least) ** 0.5 + xp.minimum(NEGLIGIBLE / least, 2 * NEGLIGIBLE)
        for _ in range(3):
            step = (high - low) / (NODES - 1)
            points = low + step * xp.arange(NODES)
            density = self._fit(rate / shape * xp.exp(points)) - shape * (points + xp.expm1(-points))
            matters = density >= density.max() - NEGLIGIBLE
            low, high = (
                xp.where(matters, points, high).min() - step,
                xp.where(matters, points, low).max() + step,
            )
        return Noises(points + xp.log(rate / shape), step, density)
