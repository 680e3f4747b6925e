"""The conjugate linear model behind `Regression`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special, stats

from bayes_damdp.planning.keys import fast
from bayes_damdp.priors.normal import noise_draw
from bayes_damdp.priors.numerics import namespaces
from bayes_damdp.priors.statistics import Statistics


class Linear(NamedTuple):
    """Numbers seen in each context, in units of that context's assumed noise.

    With ``s`` the true noise in those units, a number is ``Normal(level, s)`` and::

        level = design @ weights + departure
        weights ~ Normal(centre, s**2 * root @ root.T)
        departure ~ Normal(trust * (average - design @ weights), s**2 * slack)
        s**2 ~ InverseGamma(shape, rate)

    ``shape`` and ``rate`` are None where ``s`` is known to be 1, and ``slack`` where there is no
    departure. Before any observation, ``centre`` and ``trust`` are 0 and ``root`` is the identity.
    """

    design: Any
    centre: Any
    root: Any
    shape: Any
    rate: Any
    slack: Any
    trust: Any = 0.0
    average: Any = 0.0

    def model(self) -> tuple[Any, Any]:
        """Declare the prior; return the levels and the noise."""
        noise: Any = 1.0
        if self.shape is not None:
            noise = jnp.sqrt(numpyro.sample("variance", dist.InverseGamma(self.shape, self.rate)))
        level = self.design @ numpyro.sample("weights", dist.Normal(self.centre, noise).to_event(1))
        if self.slack is not None:
            level += numpyro.sample("departures", dist.Normal(0, noise * self.slack**0.5).to_event(1))
        return level, noise

    def update(self, seen: Statistics) -> "Linear":
        xp, _ = namespaces(self, seen)
        size = len(self.centre)
        precision = seen.count if self.slack is None else seen.count / (1 + seen.count * self.slack)
        rows = xp.sqrt(precision)[:, None] * xp.column_stack([self.design, seen.mean])
        # The normal equations would square the condition number, which float32 cannot afford.
        triangle = xp.linalg.qr(xp.concatenate([rows, xp.eye(size, size + 1)]), mode="r")
        root = xp.linalg.inv(triangle[:size, :size])
        posterior = self._replace(centre=(root * triangle[:size, size]).sum(1), root=root, average=seen.mean)
        if self.shape is not None:
            squares = seen.squares.sum() + triangle[size, size] ** 2
            posterior = posterior._replace(
                shape=self.shape + seen.count.sum() / 2, rate=self.rate + squares / 2
            )
        if self.slack is not None:
            trust = precision * self.slack
            posterior = posterior._replace(trust=trust, slack=self.slack / (1 + seen.count * self.slack))
        return posterior

    def sample(self, key: jax.Array) -> tuple[Any, Any, Any]:
        """Draw the levels, the noise and the weights."""
        for_noise, for_weights, for_departures = jax.random.split(fast(key), 3)
        noise = jnp.ones(()) if self.shape is None else noise_draw(for_noise, self.shape, self.rate**0.5)
        weights = self.centre + noise * (self.root * jax.random.normal(for_weights, self.centre.shape)).sum(1)
        level = self.level(weights)
        if self.slack is not None:
            level += noise * self.slack**0.5 * jax.random.normal(for_departures, level.shape)
        return level, noise, weights

    def given(self, sites: dict[str, Any]) -> tuple[Any, Any, Any]:
        """Return what `sample` does, for values at the sites of `model`."""
        level = self.level(sites["weights"]) + sites.get("departures", 0)
        return level, sites.get("variance", 1.0) ** 0.5, sites["weights"]

    def level(self, weights: Any) -> Any:
        """Return the expected levels given the weights."""
        return (1 - self.trust) * (self.design * weights[..., None, :]).sum(-1) + self.trust * self.average

    def spread(self) -> Any:
        """Return the variance of each level, over ``s**2``."""
        xp, _ = namespaces(self)
        exact = {} if xp is np else {"precision": "highest"}
        fitted = (1 - self.trust) ** 2 * (xp.matmul(self.design, self.root, **exact) ** 2).sum(1)
        return fitted if self.slack is None else fitted + self.slack

    def log_evidence(self, seen: Statistics) -> float:
        posterior = self.update(seen)
        evidence = np.log(np.abs(np.diag(posterior.root))).sum() - seen.count.sum() / 2 * np.log(2 * np.pi)
        if self.slack is not None:
            evidence += np.log(posterior.slack / self.slack).sum() / 2
        if self.shape is None:
            return evidence - self._replace(shape=0.0, rate=0.0).update(seen).rate
        before, after = (
            special.gammaln(one.shape) - one.shape * np.log(one.rate) for one in (self, posterior)
        )
        return evidence + after - before

    def log_prior(self, level: np.ndarray, noise: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the density of draws along the leading axis."""
        density = stats.norm.logpdf(weights, 0, noise[:, None]).sum(1)
        if self.shape is not None:
            density += stats.invgamma.logpdf(noise**2, self.shape, scale=self.rate)
        if self.slack is not None:
            density += stats.norm.logpdf(
                level, weights @ self.design.T, noise[:, None] * self.slack**0.5
            ).sum(1)
        return density
