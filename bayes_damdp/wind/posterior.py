"""What is known of how a site differs from its model."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike
from bayes_damdp.model import arrays
from bayes_damdp.priors import Coefficients
from bayes_damdp.wind.curves import YAWS
from bayes_damdp.wind.farm import Farm, unique_rows
from bayes_damdp.wind.features import (
    SHARPNESSES,
    Prediction,
    batches,
    coefficient_count,
    labelled,
    predict,
    prior_scales,
)
from bayes_damdp.wind.residuals import TYPICAL_NOISE, regression_rows
from bayes_damdp.wind.serial import Bands
from bayes_damdp.wind.winds import as_winds, between, direction_spread, spread

if TYPE_CHECKING:
    import xarray as xr

CONTENT = "wind posterior"
SPEED_SD = 0.03
"""The relative error of a measured free-stream speed."""


class SitePosterior:
    """A Bayesian regression on top of a farm's model. It never changes.

    Each turbine's power is turned into an effective wind speed through its power curve, and the log of
    that over the model's is regressed on the features of `bayes_damdp.wind.features`.

    Parameters
    ----------
    farm
        The model, on which the prior is centred.
    direction_sd
        The standard deviation, in degrees, of the true direction about the stated one. It applies to
        what is observed and to what is planned.
    coefficients
        The regression, as `bd.priors.Coefficients`, if the site's wakes have the sharpest edges that the
        prior allows. `mean` and `sample` also weigh smoother ones. By default nothing has been observed.
    bands
        The statistics of periods that came after those, as `update` keeps them.
    flexibility
        How many times as far as usual the site may differ from the model: in how much yaw moves a wake,
        and in smooth ways.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> bd.wind.SitePosterior(farm).update(bd.wind.Wind(270, 8), yaws=[20, 0], powers=[1.55e6, 0.8e6])
    SitePosterior(Farm(2 turbines, 2 online, of nrel_5MW), 2 observations)
    """

    def __init__(
        self,
        farm: Farm,
        direction_sd: float = 2.0,
        coefficients: Coefficients | None = None,
        bands: Bands | None = None,
        flexibility: float = 1.0,
    ) -> None:
        if not isinstance(farm, Farm):
            raise InputError(f"expected a farm from bd.wind.load_farm, not {type(farm).__name__}")
        self.farm, self.direction_sd = farm, direction_spread(direction_sd, "direction_sd")
        self.flexibility = between(flexibility, "flexibility", 0.1, 10)
        self._start, self.bands = coefficients or _prior(coefficient_count(farm)), bands

    def __repr__(self) -> str:
        return f"SitePosterior({self.farm!r}, {self.count:,} observations)"

    @cached_property
    def coefficients(self) -> Coefficients:
        """The regression on everything that was observed."""
        if self.bands is None or not self.bands.numbers:
            return self._start
        return self._start.update(self.bands.whitened(self._start), self.bands.numbers)

    @property
    def count(self) -> int:
        """How many turbine powers it has learned from."""
        return int(self.coefficients.count)

    @property
    def noise(self) -> float:
        """The expected scatter of one turbine's log speed about the regression."""
        return float(self.coefficients.noises.probabilities @ self.coefficients.variances**0.5)

    def having(self, coefficients: Coefficients | None, bands: Bands | None = None) -> "SitePosterior":
        """Return the posterior of the same farm and prior that has these statistics."""
        return SitePosterior(self.farm, self.direction_sd, coefficients, bands, self.flexibility)

    def prior(self) -> "SitePosterior":
        """Return what was believed before anything was observed."""
        return self.having(None)

    def predict(self, winds: np.ndarray, yaws: np.ndarray) -> Prediction:
        """Run the model on rows of winds and yaws."""
        return predict(self.farm, winds, yaws, self.direction_sd)

    def update(
        self,
        winds: ArrayLike,
        yaws: ArrayLike,
        powers: ArrayLike,
        *,
        speed_sd: float = SPEED_SD,
        progress: Callable[[float], None] | None = None,
    ) -> "SitePosterior":
        """Return the posterior after more observations, whose rows are in order of time.

        Errors that last from row to row are allowed for, also from one update to the next.

        Parameters
        ----------
        winds
            A `Wind` for each row, or one for all.
        yaws, powers
            Degrees and watts, with axes (row, turbine). A turbine whose power is NaN or nil casts a wake
            that is not known, so those that it can reach are left out too. So are powers near rated.
        speed_sd
            The relative error of the stated wind speeds.
        progress
            Called with the share of the work that is done.

        Returns
        -------
        SitePosterior
            A new one.
        """
        yaws, powers = self._per_turbine(yaws, "yaws"), self._per_turbine(powers, "powers")
        winds, speed_sd = as_winds(winds), between(speed_sd, "speed_sd", 0, 0.5)
        if len(yaws) != len(powers) or len(winds) not in (1, len(yaws)):
            raise InputError(
                f"there are {len(winds)} winds, {len(yaws)} rows of yaws and {len(powers)} of powers"
            )
        if not (np.abs(yaws) <= YAWS[-1]).all():
            raise InputError(f"yaws must be offsets from the wind of at most {YAWS[-1]:g} degrees")
        winds = np.broadcast_to(winds, (len(yaws), 3))
        bands = self.bands or Bands.empty(len(self.farm), coefficient_count(self.farm) + 1)
        for at in batches(np.arange(len(yaws)), len(self.farm)):
            prediction = self.predict(winds[at], yaws[at])
            rows, used = regression_rows(self.farm, prediction, winds[at], powers[at], speed_sd)
            bands = bands.added(rows, int(used.sum()))
            if progress:
                progress((at[-1] + 1) / len(yaws))
        return self.having(self._start, bands)

    def observe(
        self, prediction: Prediction, winds: np.ndarray, powers: np.ndarray, speed_sd: float
    ) -> "SitePosterior":
        """`update`, for independent rows that the model has been run on already."""
        rows, used = regression_rows(self.farm, prediction, winds, powers, speed_sd)
        return self.having(self.coefficients.update(rows[used], used.sum()))

    @cached_property
    def _by_sharpness(self) -> tuple[np.ndarray, list[tuple[np.ndarray, Coefficients]]]:
        """Each sharpness's probability, with the coefficients' prior scales and standardised posterior."""
        parts = [
            (scales, self.coefficients.rescaled(scales))
            for scales in prior_scales(self.farm, self.flexibility)
        ]
        return softmax([part.log_evidence() for _, part in parts]), parts

    def mean(self) -> np.ndarray:
        """Return the expected coefficients. All zeros is the model itself."""
        chances, parts = self._by_sharpness
        return chances @ [scales * part.mean() for scales, part in parts]

    def sample(self, random: np.random.Generator, draws: int) -> np.ndarray:
        """Return independent draws of the coefficients, one per row."""
        return self._draw(random, draws)[0]

    def _draw(self, random: np.random.Generator, draws: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return draws of the coefficients, the noise and the sharpness."""
        chances, parts = self._by_sharpness
        chosen = random.choice(len(parts), draws, p=chances)
        weights, noise = np.zeros((draws, len(self.coefficients.axes))), np.zeros(draws)
        for at, (scales, part) in enumerate(parts):
            standard, noise[chosen == at] = part.sample_many(random, (chosen == at).sum())
            weights[chosen == at] = scales * standard
        return weights, noise, np.take(SHARPNESSES, chosen)

    def farm_power(
        self, winds: ArrayLike, yaws: np.ndarray, coefficients: np.ndarray, drift_sd: float = 0.0
    ) -> np.ndarray:
        """Return the farm's watts with axes (row of ``coefficients``, row of ``yaws``).

        ``winds`` is one `Wind` or one per row, and ``drift_sd`` is as for `recommend`.
        """
        cases, place = unique_rows(np.hstack([np.broadcast_to(winds, (len(yaws), 3)), yaws]))
        winds, yaws, parts = cases[:, :3], cases[:, 3:], []
        copies = (5 if drift_sd else 1) * (1 + len(coefficients) // 200)
        for rows in batches(np.arange(len(yaws)), len(self.farm) * copies):
            turned, repeated, weights = spread(winds[rows], yaws[rows], drift_sd)
            powers = self.predict(turned, repeated).farm_power(self.farm, coefficients)
            parts.append(weights @ powers.reshape(len(coefficients), len(weights), -1))
        return np.hstack(parts)[:, place]

    def to_arviz(self, draws: int = 1000, *, seed: int = 0) -> "xr.DataTree":
        """Return ``posterior`` and ``prior`` draws of the noise and of the coefficients that have names."""
        import xarray as xr

        random = np.random.default_rng(arrays.whole(seed, "seed"))
        count, groups = arrays.whole(draws, "draws", 1, 10**5), {}
        for group, belief in ("posterior", self), ("prior", self.prior()):
            weights, noise, sharpness = belief._draw(random, count)
            named = labelled(self.farm, weights).assign(noise=("draw", noise), sharpness=("draw", sharpness))
            groups[group] = named.assign_coords(draw=np.arange(count)).expand_dims(chain=[0])
        return xr.DataTree.from_dict(groups)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file, with the farm in it, for `bd.wind.load_posterior`."""
        import xarray as xr

        from bayes_damdp.files import netcdf

        variables = {
            "triangle": (("row", "column"), self.coefficients.triangle),
            "count": ("one", [self.count]),
        }
        declared = {"farm": self.farm.to_json(), "direction_sd": str(self.direction_sd)}
        declared["flexibility"] = str(self.flexibility)
        netcdf.save(xr.DataTree(xr.Dataset(variables, attrs=netcdf.header(CONTENT) | declared)), path)

    def _per_turbine(self, values: ArrayLike, name: str) -> np.ndarray:
        try:
            rows = np.atleast_2d(np.array(values, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"the {name} must be a rectangular array of numbers") from error
        if rows.shape[1:] != (len(self.farm),) or not len(rows):
            raise InputError(
                f"the {name} need rows with a number for each of {len(self.farm)} turbines, "
                f"not shape {rows.shape}"
            )
        return rows


@lru_cache(maxsize=4)
def _prior(size: int) -> Coefficients:
    return Coefficients.prior(size, 1.0, TYPICAL_NOISE**2)


def load_posterior(path: PathLike) -> SitePosterior:
    """Read a posterior that `SitePosterior.save` wrote.

    Parameters
    ----------
    path
        The file, such as a report's ``posterior.nc``.

    Returns
    -------
    SitePosterior
        With its farm.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> bd.wind.SitePosterior(farm).save("posterior.nc")
    >>> bd.wind.load_posterior("posterior.nc").farm
    Farm(2 turbines, 2 online, of nrel_5MW)
    """
    from bayes_damdp.files import netcdf

    stored = netcdf.load(path, CONTENT).to_dataset()
    with netcdf.decoding(path):
        farm, flexibility = Farm.from_json(stored.attrs["farm"]), float(stored.attrs.get("flexibility", 1))
        prior = SitePosterior(farm, float(stored.attrs["direction_sd"]), flexibility=flexibility)
        return prior.having(prior.coefficients.update(stored["triangle"].values, stored["count"].item()))
