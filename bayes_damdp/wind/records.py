"""Which operating data can be used, and in what wind."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError, located
from bayes_damdp.wind import sensors, vanes
from bayes_damdp.wind.columns import Columns, Source
from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.exports import FLAG, Export, read_export
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import batches
from bayes_damdp.wind.generic import with_measured_curves
from bayes_damdp.wind.loading import MAX_YAW
from bayes_damdp.wind.residuals import STOPPED
from bayes_damdp.wind.wakes import find_wakes
from bayes_damdp.wind.winds import Wind, as_winds, signed

MAIN_REASONS = 3
RESOLUTION = np.array([1, 0.1, 0.005])
"""Winds are rounded to this, and yaws to a degree, so that equal rows are solved once."""


class Records(NamedTuple):
    """Operating data as `SitePosterior.update` takes them, with NaN for each faulty turbine's power.

    ``counts`` says how many powers were usable, and how many were left out for each reason.
    ``yaw_variation`` is the largest standard deviation of a turbine's yaw while its wake reached another.
    """

    winds: np.ndarray
    yaws: np.ndarray
    powers: np.ndarray
    counts: dict[str, int]
    yaw_variation: float


class Readings(NamedTuple):
    """What is known before the direction says which turbines are waked, with axes (period, turbine).

    ``powers`` are watts, and NaN where one of the ``faults`` applies. ``vanes`` has a last column for the
    farm's own direction. The ``farm`` has the power curves that were measured.
    """

    export: Export
    farm: Farm
    powers: np.ndarray
    speeds: np.ndarray
    yaws: np.ndarray
    vanes: np.ndarray
    faults: dict[str, np.ndarray]
    turbulence: float

    def directions(self, offsets: np.ndarray | float = 0.0) -> np.ndarray:
        """Return the farm's own direction or else the one that the turbines agree on, less their offsets."""
        corrected = (self.vanes - offsets) % 360
        return np.where(np.isnan(corrected[:, -1]), vanes.agreed(corrected[:, :-1]), corrected[:, -1])


def read_records(
    farm: Farm, data: Source | Sequence[Source], turbulence: float = 0.06, *, columns: Columns | None = None
) -> Records:
    """Return the operating data that can be used. Directions are taken as logged; `fit` also checks them.

    A turbine that has a gap, has stopped, is flagged or makes less than its own ``ws`` implies casts a wake
    that is not known. Its power is left out, and so is that of every turbine that the wake can reach.

    Parameters
    ----------
    farm
        The turbines that the data are from.
    data
        A DataFrame or a file, or a list of them. With a row per turbine and time, the columns are
        ``turbine``, ``time``, ``pow`` (kW), ``ws`` (m/s), and ``wd`` or the nacelle's ``heading``. Optional
        are ``yaw`` (the offset from the wind), ``ti`` or ``ws_sd``, and ``is_operation_normal`` or
        ``downtime``. With a row per time, as in FLASC, they are ``pow_000``, ``ws_000``, ``wd_000``,
        ``ti_000``, ``yaw_000`` and ``is_operation_normal_000``, numbered in the farm's order; ``wd``, ``ws``
        and ``ti`` are then the free stream's, and ``time`` is optional.
    turbulence
        The turbulence intensity of rows that have none.
    columns
        The data's own headings, as in ``{"pow": "ActivePowerMean"}``.

    Returns
    -------
    Records
        ``winds``, ``yaws`` and ``powers`` in order of time, and ``counts`` of what was left out and why.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> data = pd.DataFrame({"wd": 270, "ws": 8, "pow_000": [1750, 1720], "pow_001": [450, 0]})
    >>> records = bd.wind.read_records(farm, data)
    >>> records.counts["usable"], records.counts["stopped"]
    (3, 1)
    """
    readings = read_readings(farm, data, turbulence, columns or {})
    return select(readings, readings.directions())


def usage(counts: dict[str, int]) -> str:
    """Return how many readings were usable, and the main reasons for the rest."""
    reasons = sorted(((n, why) for why, n in counts.items() if n and why != "usable"), reverse=True)
    main = [f"{count:,} {reason}" for count, reason in reasons[:MAIN_REASONS]]
    main += [f"{sum(count for count, _ in reasons[MAIN_REASONS:]):,} other"] * (len(reasons) > MAIN_REASONS)
    left_out = f" Left out: {'; '.join(main)}." if main else ""
    return f"{counts['usable']:,} of {sum(counts.values()):,} turbine readings are usable.{left_out}"


def read_readings(
    farm: Farm, data: Source | Sequence[Source], turbulence: float, columns: Columns
) -> Readings:
    """Read the data, and find each turbine's own faults."""
    export, turbulence = read_export(farm, data, columns), as_winds(Wind(0, 8, turbulence))[0, 2]
    signals = export.signals
    powers, yaws, speeds = 1000 * signals["pow"], signed(signals["yaw"]), _speeds(signals["ws"])
    flagged = (signals[FLAG] == 0) | (signals["downtime"] > 0)
    with located(export.source):
        logged, averaged = _vanes(signals, running=(powers > 0) & ~flagged)
        _check_offsets(signals["yaw"], logged)
        aligned = (powers > 0) & ~flagged & (np.abs(yaws) <= 10)
        farm = with_measured_curves(farm, speeds, np.where(aligned, signals["pow"], np.nan))
        _check_powers(farm, powers, np.where(np.isnan(speeds), _speeds(signals["farm ws"]), speeds))
    faults = {
        "missing or out of range": ~(np.abs(yaws) <= MAX_YAW) | ~(np.abs(powers) < 1.5 * farm.rated),
        "flagged": flagged,
        "stopped": powers <= STOPPED * farm.rated,
    }
    sound = ~np.any(list(faults.values()), 0)
    yaws = np.nan_to_num(sensors.without_scatter(farm, np.where(sound, yaws, np.nan))).round()
    faults["curtailed"] = sensors.curtailed(farm, np.where(sound, powers, np.nan), speeds, yaws)
    faults["direction averaged across north"] = (averaged.any(1) & np.isnan(logged).all(1))[:, None]
    powers = np.where(sound & ~faults["curtailed"], powers, np.nan)
    return Readings(export, farm, powers, speeds, yaws, logged, faults, turbulence)


def select(readings: Readings, directions: np.ndarray) -> Records:
    """Return the rows in which some power can be used, given each one's direction or NaN."""
    export, farm, powers, speeds, yaws, _, faults, _ = readings
    free, shadowed, waking = np.zeros((3, *powers.shape), bool)
    for rows in batches(np.arange(len(powers)), len(farm)):
        wakes = find_wakes(farm, np.nan_to_num(directions[rows]).round())
        free[rows], shadowed[rows] = (wakes.parent < 0) & farm.online, wakes.behind(np.isnan(powers[rows]))
        waking[rows] = wakes.reaches.any(1)
    speed = _ambient(_speeds(export.signals["farm ws"]), np.where(free, speeds, np.nan) / farm.free)
    winds = np.column_stack([directions, speed, _turbulences(readings, free)])
    reasons = faults | {
        "no wind direction or speed": np.isnan(winds).any(1, keepdims=True),
        "in a wake that is not known": shadowed,
        "near cut-in or rated power": farm.by_type(PowerCurve.informative, powers) == 0,
    }
    usable, counts = np.tile(farm.online, (len(powers), 1)), dict(export.left_out)
    for reason, found in reasons.items():
        counts[reason], usable = int((usable & found).sum()), usable & ~found
    counts, kept = {"usable": int(usable.sum())} | counts, usable.any(1)
    if not kept.any():
        raise InputError(f"{export.source}: no power can be used. {usage(counts)}")
    variation = float(np.ma.masked_where(~(usable & waking), yaws).std(0).filled(0).max())
    winds = np.maximum((winds[kept] / RESOLUTION).round(), [0, 1, 1]) * RESOLUTION
    return Records(as_winds(winds), yaws[kept], powers[kept], counts, variation)


def _speeds(logged: np.ndarray) -> np.ndarray:
    return np.where((logged > 0) & (logged < 100), logged, np.nan)  # loggers write gaps as 0, -999 or 9999


def _vanes(signals: dict[str, np.ndarray], running: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions that can be believed, and which were averaged across north."""
    has_vane = np.isfinite(signals["wd"]).any(0)
    own = np.where(running, np.where(has_vane, signals["wd"], signals["heading"]), np.nan)
    logged = np.column_stack([own, sensors.row_mean(signals["farm wd"])])
    logged[np.abs(logged) > 720] = np.nan
    averaged = vanes.across_north(logged)
    logged[averaged | vanes.stuck(logged)] = np.nan
    logged[:, :-1] += np.where(has_vane, 0, signals["yaw"])  # positive yaw turns the nacelle anticlockwise
    return logged, averaged


def _ambient(whole: np.ndarray, each: np.ndarray) -> np.ndarray:
    """Return the farm's own signal, and the mean over the turbines where that has a gap."""
    return sensors.row_mean(np.where(np.isnan(whole), each, whole))


def _turbulences(readings: Readings, free: np.ndarray) -> np.ndarray:
    signals = readings.export.signals
    each = np.where(np.isnan(signals["ti"]), signals["ws_sd"] / readings.speeds, signals["ti"])
    ambient = _ambient(signals["farm ti"], np.where(free, each, np.nan))
    if (ambient >= 1).sum() > (ambient < 1).sum():
        raise InputError(
            f"{readings.export.source}: turbulence intensities must be fractions such as 0.06, not percent"
        )
    return np.where((ambient > 0) & (ambient < 0.99), ambient, readings.turbulence)


def _check_powers(farm: Farm, powers: np.ndarray, speeds: np.ndarray) -> None:
    """Refuse powers in another unit, or from other turbines than the farm's."""
    expected = farm.by_type(PowerCurve.power, speeds)
    ratios = np.ma.masked_where(~((powers > 0) & (expected > 0.1 * farm.rated)), powers) / expected
    # Wakes and curtailment only lower the power, so each row's best turbine and the better rows tell.
    if len(best := ratios.max(1).compressed()) and not 0.6 < (ratio := np.quantile(best, 0.75)) < 1.8:
        raise InputError(
            f"the powers are {ratio:.2g} times what {', '.join(farm.types)} makes at the logged speeds. "
            "They must be in kW, and from the farm's own turbines: give their type, or --rotor-diameter"
        )


def _check_offsets(yaws: np.ndarray, logged: np.ndarray) -> None:
    directions = vanes.agreed(logged) if np.nan_to_num(yaws).any() else np.zeros(len(yaws))
    for number, column in enumerate(yaws.T):
        sizes = np.abs(signed(column))
        if (sizes > MAX_YAW).sum() > (sizes <= MAX_YAW).sum() or sensors.are_headings(column, directions):
            raise InputError(
                f"the yaw of turbine {number:03d} must be a signed offset from the wind, not nacelle "
                "headings: give the wind's direction less the heading, from -180 to 180"
            )
