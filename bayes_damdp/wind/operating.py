"""A posterior and a yaw table from operating data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.wind import vanes
from bayes_damdp.wind.columns import Columns, Source
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import batches
from bayes_damdp.wind.jumps import TOLERANCE, stretches
from bayes_damdp.wind.north import find_north
from bayes_damdp.wind.posterior import SitePosterior
from bayes_damdp.wind.records import Readings, Records, read_readings, select, usage
from bayes_damdp.wind.residuals import usable
from bayes_damdp.wind.table import YawTable, recommend
from bayes_damdp.wind.winds import as_winds, direction_spread, grid, signed

LEAST_YAW_VARIATION = 2.0
"""Degrees. Yaws that vary less than this tell nothing about steering."""

TRIAL_FLEXIBILITY = 3.0
"""Operating data are vague, so the usual prior would lend them a gain that the site may not have."""

HELD_OUT = 0.2
MOST_HELD_OUT = 2000
FARM_VANE = "wd"


class PowerErrors(NamedTuple):
    """The mean absolute errors of farm power, as shares of it, in ``rows`` that were not fitted."""

    rows: int
    fitted: float
    floris: float


class Northed(NamedTuple):
    """Records in the directions as last logged, the farm turned to match, and the rest as in `Fitted`."""

    farm: Farm
    records: Records
    north: pd.DataFrame
    directions: str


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
        words = _in_words(self.north)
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
    the range of yaws that it has tried, and a wind is steered only if a gain has probability 0.95.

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
    farm, records, north, frame = northed(readings, direction_sd)
    if winds is None or callable(winds):
        directions, speeds, turbulences = records.winds.T
        default = grid(
            _rounded(directions, 5), np.maximum(_rounded(speeds, 2), 2), np.median(turbulences).round(3)
        )
        winds = default if winds is None else winds(default)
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
    return Fitted(table, records.counts, records.yaw_variation, north, frame, held_out)


def northed(readings: Readings, direction_sd: float) -> Northed:
    """Bring the vanes into line with one another, and then all of them with the wakes."""
    farm, periods, present = readings.farm, readings.export.periods, np.isfinite(readings.vanes).any(0)
    names = [*(turbine.name for turbine in farm.turbines), FARM_VANE]
    reference = len(farm) if present[-1] else vanes.most_typical(readings.vanes)
    relative = vanes.disagreements(readings.vanes, reference)
    directions = readings.directions(relative)
    records = select(readings, directions)
    winds = np.column_stack([directions, np.tile(np.median(records.winds[:, 1:], 0), (len(periods), 1))])
    if farm.online.sum() < 2:
        return Northed(farm, records, _stretches(periods, {}), "")
    try:
        north = find_north(farm, winds, readings.yaws, readings.powers, direction_sd)
    except InputError as error:
        apart = {names[at]: relative[:, at] for at in np.flatnonzero(np.abs(relative).max(0) >= TOLERANCE)}
        words = _in_words(_stretches(periods, apart))
        disagreement = words and f" The vanes disagree. In degrees above {names[reference]}: {words}."
        raise InputError(
            f"{readings.export.source}: {error}.{disagreement} {usage(records.counts)}"
        ) from None
    last, faults = (
        north.offsets[-1],
        readings.faults | {"north not settled": np.isnan(north.offsets)[:, None]},
    )
    if north.offsets.any():
        farm = farm.turned(last)
        records = select(
            readings._replace(farm=farm, faults=faults), (directions + last - north.offsets) % 360
        )
    found = _stretches(
        periods, {names[at]: signed(relative[:, at] + north.offsets) for at in np.flatnonzero(present)}
    )
    vane = FARM_VANE if reference == len(farm) else f"turbine {names[reference]}"
    words = (
        f"The table is in the directions of {vane}, as last seen. Fit again if a vane is reset: "
        f"a jump after {periods[north.confirmed]} could be missed."
    )
    return Northed(farm, records, found, words)


def _stretches(periods: pd.Index, offsets: dict[str, np.ndarray]) -> pd.DataFrame:
    rows = [
        (vane, periods[part.start], part.stop - part.start, float(own[part][-1]))
        for vane, own in offsets.items()
        for part in stretches(own)
    ]
    return pd.DataFrame(rows, columns=["vane", "start", "rows", "offset"])


def _in_words(north: pd.DataFrame) -> str:
    parts: dict[str, str] = {}
    for vane, start, _, offset in north.itertuples(index=False):
        size = "not settled" if np.isnan(offset) else f"{offset:+g}"
        parts[vane] = f"{parts[vane]}, then {size} from {start}" if vane in parts else f"{vane} {size}"
    return "; ".join(parts.values())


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


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    return np.unique(np.round(values / step) * step % 360)
