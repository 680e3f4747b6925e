"""A posterior and a yaw table from operating data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.wind.columns import Columns, Source
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import batches
from bayes_damdp.wind.northing import in_words, northed
from bayes_damdp.wind.posterior import SitePosterior
from bayes_damdp.wind.records import read_readings, usage
from bayes_damdp.wind.residuals import usable
from bayes_damdp.wind.table import YawTable, recommend
from bayes_damdp.wind.winds import as_winds, direction_spread, grid

LEAST_YAW_VARIATION = 2.0
"""Degrees. Yaws that vary less than this tell nothing about steering."""

TRIAL_FLEXIBILITY = 6.0
"""So wide that a gain comes from the trial's own contrasts. A narrower prior lends it part of the model's."""

HELD_OUT = 0.2
MOST_HELD_OUT = 2000
GRID_STEPS = 5, 2
"""Of the default table, in degrees and m/s."""


class PowerErrors(NamedTuple):
    """The mean absolute errors of farm power, as shares of it, in ``rows`` that were not fitted."""

    rows: int
    fitted: float
    floris: float


@dataclass(frozen=True, eq=False)
class Fitted:
    """What `fit` found. Printed, it says what was used, where north is, and how well the fit predicts.

    Attributes
    ----------
    table
        The recommended yaws, with the posterior. Both are in the directions as last logged.
    counts, yaw_variation
        How many readings were usable or left out, by reason; and the most that a turbine's yaw varied, as a
        standard deviation, while its wake reached another.
    north
        A row for each ``vane`` and stretch of time: its ``start``, its ``rows``, and its ``offset``, the
        logged direction less the true one in degrees. That is NaN where the wakes do not settle it.
    directions
        Which vane's directions the table is in, and up to when the wakes confirm them.
    held_out
        The errors of farm power in the last fifth of the ``rows``: of a fit to the rest (``fitted``), and of
        the plain model with north corrected (``floris``). None if there are too few rows.
    """

    table: YawTable
    counts: dict[str, int]
    yaw_variation: float
    north: pd.DataFrame = field(repr=False)
    directions: str
    held_out: PowerErrors | None

    def __str__(self) -> str:
        return "\n".join(
            filter(None, (self.usage, self.northing, self.directions, self.accuracy, self.warning))
        )

    @property
    def northing(self) -> str:
        """The offsets in words."""
        words = in_words(self.north)
        return words and f"By the wakes, the logged direction less the true one, in degrees: {words}."

    @property
    def usage(self) -> str:
        """How many readings were used, the main reasons for the rest, and the types of turbine."""
        used, types = self.table.posterior.count, "; ".join(self.table.posterior.farm.types)
        rests = f" The fit rests on {used:,}." * (used != self.counts["usable"])
        return f"{usage(self.counts)}{rests} Power curves: {types}."

    @property
    def accuracy(self) -> str:
        """The ``held_out`` errors in words."""
        if self.held_out is None:
            return ""
        rows, fitted, floris = self.held_out
        return (
            f"On the last {rows:,} rows, held out, farm power is off by {fitted:.1%} on average; "
            f"with plain FLORIS, by {floris:.1%}."
        )

    @property
    def warning(self) -> str:
        """A sentence to show if the data hold no yaw variation; otherwise empty."""
        if self.yaw_variation >= LEAST_YAW_VARIATION:
            return ""
        return "The data hold no yaw variation, so any gain is the model's own: it was not measured."


def fit(
    farm: Farm,
    data: Source | Sequence[Source],
    winds: ArrayLike | Callable[[np.ndarray], ArrayLike] | None = None,
    *,
    columns: Columns | None = None,
    turbulence: float = 0.06,
    direction_sd: float = 2.0,
    drift_sd: float = 3.0,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Fitted:
    """Learn from operating data, and recommend yaws.

    The vanes are checked against one another and against the wakes. Offsets and jumps are corrected, and
    data that do not settle the last offset are refused. Where the data hold steering, each turbine keeps to
    the range of yaws that it has tried, and a wind is steered only if its 90% interval excludes a loss.

    Parameters
    ----------
    farm
        The model, on which the prior is centred, and the limits.
    data, columns, turbulence
        As for `read_records`.
    winds
        The rows of the table, in the directions as last logged: one `Wind` or many. The default is the grid
        of the data's directions to the nearest 5 degrees and speeds to the nearest 2 m/s, at their median
        turbulence. A function is given that default grid, and returns the winds.
    direction_sd
        The error of the measured direction, in degrees.
    drift_sd, seed, progress
        As for `recommend`.

    Returns
    -------
    Fitted
        The yaw table with its posterior, and what was found in the data.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> winds = bd.wind.grid(range(250, 290), 8)
    >>> first, second = farm.flow(winds, [0, 0]).powers.T / 1000
    >>> data = pd.DataFrame({"wd": winds[:, 0] + 20, "ws": 8, "pow_000": first, "pow_001": second})
    >>> bd.wind.fit(farm, data, bd.wind.Wind(293, 8)).north["offset"].tolist()
    [20.0]
    """
    direction_sd = SitePosterior(farm, direction_sd).direction_sd
    drift_sd, tell = direction_spread(drift_sd, "drift_sd"), progress or (lambda share: None)
    readings = read_readings(farm, data, turbulence, columns or {})
    farm, records, north, directions = northed(readings, direction_sd)
    if winds is None:
        winds = _grid_over(records.winds)
    elif callable(winds):
        winds = winds(_grid_over(records.winds))
    winds, held_out, steered = as_winds(winds), None, records.yaw_variation >= LEAST_YAW_VARIATION
    posterior = SitePosterior(farm, direction_sd, flexibility=TRIAL_FLEXIBILITY if steered else 1)
    split = len(records.winds) - min(int(HELD_OUT * len(records.winds)), MOST_HELD_OUT)
    first, last = ([part[rows] for part in records[:3]] for rows in (slice(split), slice(split, None)))
    posterior = posterior.update(*first, progress=lambda share: tell(share / 2))
    if split < len(records.winds):
        posterior, held_out = posterior.update(*last), _held_out(posterior, *last)
    tried = records.yaws if steered else None
    table = recommend(
        posterior,
        winds,
        drift_sd=drift_sd,
        tried=tried,
        seed=seed,
        progress=lambda share: tell((1 + share) / 2),
    )
    return Fitted(table, records.counts, records.yaw_variation, north, directions, held_out)


def _held_out(
    posterior: SitePosterior, winds: np.ndarray, yaws: np.ndarray, powers: np.ndarray
) -> PowerErrors | None:
    """Compare the summed power of each row's usable turbines with the posterior's and the model's."""
    farm, totals = posterior.farm, np.zeros((3, len(winds)))
    coefficients = np.outer([1, 0], posterior.mean())
    for rows in batches(np.arange(len(winds)), len(farm)):
        prediction = posterior.predict(winds[rows], yaws[rows])
        used = usable(farm, prediction, winds[rows], powers[rows])
        totals[0, rows] = np.where(used, powers[rows], 0).sum(1)
        totals[1:, rows] = prediction.farm_power(farm, coefficients, used)
    if not totals[0].any():
        return None
    return PowerErrors(len(winds), *(np.abs(totals[1:] - totals[0]).sum(1) / totals[0].sum()).tolist())


def _grid_over(winds: np.ndarray) -> np.ndarray:
    directions, speeds = (np.round(winds[:, :2] / GRID_STEPS) * GRID_STEPS).T
    return grid(np.unique(directions % 360), np.unique(speeds.clip(2)), np.median(winds[:, 2]).round(3))
