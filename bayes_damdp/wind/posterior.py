"""What is known of how a site differs from its model."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.wind.curves import YAWS, PowerCurve
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import Prediction, coefficient_count, predict
from bayes_damdp.wind.winds import as_winds, direction_spread, spread

NOISES = np.geomspace(0.002, 0.3, 200)
"""The noise in one turbine's log speed is any of these, equally likely. Power has three times as much."""

TYPICAL_NOISE = 0.01
"""Errors that a row's turbines share are stated for this much noise, and scale with it."""

PAIRS_PER_BATCH = 10_000


class Spectrum(NamedTuple):
    """The posterior along the eigenvectors of the Gram matrix, where coefficients are independent.

    ``means`` and ``variances`` have a row for each of `NOISES`, whose posterior is ``probabilities``.
    """

    vectors: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    probabilities: np.ndarray


class SitePosterior:
    """A Bayesian regression on top of a farm's model. It never changes.

    Each turbine's power is turned into an effective wind speed through its power curve, and the log of
    that over the model's is regressed on the features of `bayes_damdp.wind.features`. The turbines of one
    row share that row's errors in direction and speed, so they do not count as independent.

    Parameters
    ----------
    farm
        The model, on which the prior is centred.
    direction_sd
        The standard deviation, in degrees, of the true direction about the stated one. It applies to
        what is observed and to what is planned.

    Attributes
    ----------
    count
        How many turbine powers it has learned from.
    yaw_variation
        The largest standard deviation of any turbine's yaw over the rows that it learned from.
    """

    def __init__(self, farm: Farm, direction_sd: float = 0.0) -> None:
        if not isinstance(farm, Farm):
            raise InputError(f"expected a farm from bd.wind.load_farm, not {type(farm).__name__}")
        self.farm, self.count = farm, 0
        self.direction_sd = direction_spread(direction_sd, "direction_sd")
        self.size = coefficient_count(farm)
        self._products = np.zeros((self.size + 1, self.size + 1))  # of the features and the residual
        self._yaw_moments = np.zeros((3, len(farm)))
        self._spectrum: Spectrum | None = None

    def __repr__(self) -> str:
        return f"SitePosterior({self.farm!r}, {self.count:,} observations)"

    @property
    def yaw_variation(self) -> float:
        _, mean, square = self._yaw_moments / np.maximum(self._yaw_moments[0], 1)
        return float(np.sqrt(np.maximum(square - mean**2, 0).max()))

    def predict(self, winds: np.ndarray, yaws: np.ndarray) -> Prediction:
        """Run the model on rows of winds and yaws."""
        return predict(self.farm, winds, yaws, self.direction_sd)

    def update(self, winds: Any, yaws: Any, powers: Any, *, speed_sd: float = 0.0) -> "SitePosterior":
        """Return the posterior after more observations.

        Parameters
        ----------
        winds
            A `Wind` for each row, or one for all.
        yaws, powers
            Degrees and watts, with axes (row, turbine). A power that is NaN, near zero or near rated is
            not used.
        speed_sd
            The relative error of the stated wind speeds.
        """
        yaws, powers = self.per_turbine(yaws, "yaws"), self.per_turbine(powers, "powers")
        winds = as_winds(winds)
        if len(yaws) != len(powers) or len(winds) not in (1, len(yaws)):
            raise InputError(
                f"there are {len(winds)} winds, {len(yaws)} rows of yaws and {len(powers)} of powers"
            )
        if not (np.abs(yaws) <= YAWS[-1]).all():
            raise InputError(f"yaws must be offsets from the wind of at most {YAWS[-1]:g} degrees")
        winds, posterior = np.broadcast_to(winds, (len(yaws), 3)), self
        for rows in batches(np.argsort(winds[:, 0], kind="stable"), len(self.farm)):
            posterior = posterior.observe(
                self.predict(winds[rows], yaws[rows]), yaws[rows], powers[rows], speed_sd
            )
        return posterior

    def per_turbine(self, values: Any, name: str) -> np.ndarray:
        """Return a user's numbers with axes (row, turbine)."""
        try:
            rows = np.atleast_2d(np.array(values, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"the {name} must be a rectangular array of numbers") from error
        if rows.shape[1:] != (len(self.farm),):
            raise InputError(
                f"the {name} need a column for each of {len(self.farm)} turbines, not shape {rows.shape}"
            )
        return rows

    def observe(
        self, prediction: Prediction, yaws: np.ndarray, powers: np.ndarray, speed_sd: float = 0.0
    ) -> "SitePosterior":
        """`update`, for rows that the model has been run on already."""
        farm, (log_speeds, weights, features) = self.farm, prediction
        expected = weights @ log_speeds
        # Choosing by the measured power alone would keep just the unlucky rows near rated power.
        both = np.stack([powers, farm.by_type(PowerCurve.power, np.exp(expected))])
        used = farm.by_type(PowerCurve.informative, both).all(0) & farm.online
        residuals = np.log(farm.by_type(PowerCurve.speed, np.nan_to_num(powers))) - expected
        data = used[..., None] * np.concatenate([features, residuals[..., None]], -1)
        turned = np.sqrt(weights)[:, None] * (log_speeds - expected[:, None])
        shared = (
            np.concatenate([turned, np.full_like(turned[:, :1], speed_sd)], 1) * used[:, None] / TYPICAL_NOISE
        )
        # Woodbury's identity integrates out the errors that a row's turbines share.
        root = np.linalg.cholesky(np.eye(shared.shape[1]) + shared @ shared.mT)
        explained = (np.linalg.solve(root, shared) @ data).reshape(-1, self.size + 1)
        data = data.reshape(-1, self.size + 1)
        posterior = copy(self)
        posterior._products = self._products + data.T @ data - explained.T @ explained
        posterior._yaw_moments = self._yaw_moments + [(used * yaws**power).sum(0) for power in range(3)]
        posterior.count, posterior._spectrum = self.count + int(used.sum()), None
        return posterior

    @property
    def spectrum(self) -> Spectrum:
        if self._spectrum is None:
            values, vectors = np.linalg.eigh(self._products[:-1, :-1])
            moment, noise = self._products[-1, :-1] @ vectors, NOISES[:, None] ** 2
            totals = np.maximum(values, 0) + noise
            misfit = (self._products[-1, -1] - (moment**2 / totals).sum(1)) / noise[:, 0]
            evidence = -self.count * np.log(NOISES) - (np.log(totals / noise).sum(1) + misfit) / 2
            odds = np.exp(evidence - evidence.max())
            self._spectrum = Spectrum(vectors, moment / totals, noise / totals, odds / odds.sum())
        return self._spectrum

    @property
    def noise(self) -> float:
        """The expected scatter of one turbine's log speed about the regression."""
        return float(self.spectrum.probabilities @ NOISES)

    def mean(self) -> np.ndarray:
        """Return the expected coefficients. All zeros is the model itself."""
        return self.spectrum.vectors @ (self.spectrum.probabilities @ self.spectrum.means)

    def sample(self, random: np.random.Generator, draws: int) -> np.ndarray:
        """Return independent draws of the coefficients, one per row."""
        vectors, means, variances, probabilities = self.spectrum
        noise = random.choice(len(NOISES), draws, p=probabilities)
        return (
            means[noise] + np.sqrt(variances[noise]) * random.standard_normal((draws, self.size))
        ) @ vectors.T

    def farm_power(
        self, winds: Any, yaws: np.ndarray, coefficients: np.ndarray, drift_sd: float = 0.0
    ) -> np.ndarray:
        """Return the farm's watts with axes (row of ``coefficients``, row of ``yaws``).

        ``winds`` is one `Wind` or one per row, and ``drift_sd`` is as for `recommend`.
        """
        winds, parts = np.broadcast_to(winds, (len(yaws), 3)), []
        copies = (5 if drift_sd else 1) * (1 + len(coefficients) // 200)
        for rows in batches(np.arange(len(yaws)), len(self.farm) * copies):
            turned, repeated, weights = spread(winds[rows], yaws[rows], drift_sd)
            powers = self.predict(turned, repeated).farm_power(self.farm, coefficients)
            parts.append(weights @ powers.reshape(len(coefficients), len(weights), -1))
        return np.hstack(parts)


def batches(rows: np.ndarray, turbines: int) -> list[np.ndarray]:
    """Cut rows into batches whose features take little memory."""
    size = max(PAIRS_PER_BATCH // turbines, 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]
