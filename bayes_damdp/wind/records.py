"""Operating data in FLASC's wide format."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Table, read_table
from bayes_damdp.wind import sensors
from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import batches
from bayes_damdp.wind.headings import refuse_near_misses
from bayes_damdp.wind.loading import MAX_YAW
from bayes_damdp.wind.north import Stretch, find_offsets
from bayes_damdp.wind.residuals import STOPPED
from bayes_damdp.wind.wakes import find_wakes
from bayes_damdp.wind.winds import Wind, as_winds

SIGNALS = "pow", "ws", "wd", "ti", "yaw", "is_operation_normal"
MAIN_REASONS = 3
RESOLUTION = np.array([1, 0.25, 0.005])
"""Winds are rounded to this, and yaws to a degree, so that FLORIS solves equal rows once."""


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


class _Readings(NamedTuple):
    """What is known of a table before the layout says which turbines are waked."""

    table: Table
    powers: np.ndarray
    speeds: np.ndarray
    yaws: np.ndarray
    faults: dict[str, np.ndarray]
    directions: np.ndarray
    turbulence: float


def read_records(farm: Farm, data: Any, turbulence: float = 0.06) -> Records:
    """Read a table with a row per period, and columns numbered from 000 in the order of the farm's turbines.

    ======================== ==========================================================================
    ``pow_000``              Power in kW. Needed for each online turbine.
    ``wd`` or ``wd_000``     The wind's direction, or each turbine's, which are averaged on the circle.
    ``ws`` or ``ws_000``     The free-stream speed, or each turbine's, of which the unwaked are averaged.
    ``ti`` or ``ti_000``     Likewise the turbulence intensity. Optional.
    ``yaw_000``              The offset from the wind, with FLORIS's sign. Zero if there is no column.
    ``is_operation_normal_`` With a turbine's number: FLASC's flag. Optional.
    ``time``                 Optional. A row that repeats an earlier time is left out.
    ======================== ==========================================================================

    A turbine that has a gap, has stopped, is flagged or makes less than its own ``ws`` implies casts a wake
    that is not known. Its power is left out, and so is that of every turbine that the wake can reach.
    The directions are taken as logged; `fit` also checks them against the wakes.
    """
    return _select(farm, _readings(farm, data, turbulence))


def northed_records(
    farm: Farm, data: Any, turbulence: float, direction_sd: float
) -> tuple[Farm, Records, tuple[Stretch, ...]]:
    """Return `read_records` in the directions as last logged, with the farm turned to match."""
    readings = _readings(farm, data, turbulence)
    records, table = _select(farm, readings), readings.table
    if farm.online.sum() < 2:
        return farm, records, ()
    order = _in_order(table)
    order = order[(np.isfinite(readings.directions) & ~_repeated(table))[order]]
    winds = np.column_stack(
        [readings.directions, np.full((len(table), 2), np.median(records.winds[:, 1:], 0))]
    )
    powers = np.where(np.any(list(readings.faults.values()), 0), np.nan, readings.powers)
    try:
        found = find_offsets(farm, winds[order], readings.yaws[order], powers[order], direction_sd)
    except InputError as error:
        raise InputError(f"{table.source}: {error}. {usage(records.counts)}") from error
    starts = np.flatnonzero(np.diff(np.nan_to_num(found, nan=999), prepend=np.inf))
    times = table.texts("time") if "time" in table else [""] * len(table)
    north = tuple(
        Stretch(times[row] or table.place(table.frame.index[row]), int(count), float(offset))
        for row, count, offset in zip(
            order[starts], np.diff(starts, append=len(found)), found[starts], strict=True
        )
    )
    if found.any():
        turns, farm = np.zeros(len(table)), farm.turned(found[-1])
        turns[order] = found[-1] - found
        faults = readings.faults | {"north not settled": np.isnan(turns)[:, None] & farm.online}
        directions = (readings.directions + turns) % 360
        records = _select(farm, readings._replace(directions=directions, faults=faults))
    return farm, records, north


def usage(counts: dict[str, int]) -> str:
    """Return how many readings were usable, and the main reasons for the rest."""
    reasons = sorted(((n, why) for why, n in counts.items() if n and why != "usable"), reverse=True)
    main = [f"{count:,} {reason}" for count, reason in reasons[:MAIN_REASONS]]
    main += [f"{sum(count for count, _ in reasons[MAIN_REASONS:]):,} other"] * (len(reasons) > MAIN_REASONS)
    left_out = f" Left out: {'; '.join(main)}." if main else ""
    return f"{counts['usable']:,} of {sum(counts.values()):,} turbine readings are usable.{left_out}"


def _readings(farm: Farm, data: Any, turbulence: float) -> _Readings:
    turbulence = as_winds(Wind(0, 8, turbulence))[0, 2]
    table = _read(farm, data)
    powers, speeds, yaws, faults = _turbines(farm, table)
    faulty = np.any(list(faults.values()), 0) & farm.online
    directions = _directions(table, np.where(faulty | ~farm.online, np.nan, _signal(table, "wd", len(farm))))
    _check_offsets(table, _signal(table, "yaw", len(farm)), directions)
    return _Readings(table, powers, speeds, yaws, faults, directions, turbulence)


def _select(farm: Farm, readings: _Readings) -> Records:
    table, powers, speeds, yaws, faults, directions, turbulence = readings
    faulty = np.any(list(faults.values()), 0) & farm.online
    free, shadowed, waking = np.zeros((3, *faulty.shape), bool)
    for rows in batches(np.arange(len(table)), len(farm)):
        wakes = find_wakes(farm, np.nan_to_num(directions[rows]).round())
        free[rows], shadowed[rows] = (wakes.parent < 0) & farm.online, wakes.behind(faulty[rows])
        waking[rows] = wakes.reaches.any(1)
    speed = _ambient(table, "ws", np.where(free, speeds, np.nan) / farm.free)
    winds = np.column_stack([directions, speed, _turbulences(table, free, turbulence)])
    reasons = {
        "repeats an earlier time": _repeated(table)[:, None],
        **faults,
        "no wind direction or speed": ~(np.isfinite(directions) & (speed > 0) & (speed < 100))[:, None],
        "in a wake that is not known": shadowed,
        "near cut-in or rated power": farm.by_type(PowerCurve.informative, powers) == 0,
    }
    usable, counts = np.tile(farm.online, (len(table), 1)), {}
    for reason, found in reasons.items():
        counts[reason], usable = int((usable & found).sum()), usable & ~found
    if not usable.any():
        left_out = ", ".join(f"{count:,} {reason}" for reason, count in counts.items() if count)
        raise InputError(f"{table.source}: no power can be used ({left_out or 'it has no rows'})")
    order, counts = _in_order(table), {"usable": int(usable.sum())} | counts
    kept = order[usable.any(1)[order]]
    variation = float(np.ma.masked_where(~(usable & waking), yaws).std(0).filled(0).max())
    winds = np.maximum((winds[kept] / RESOLUTION).round(), [0, 1, 1]) * RESOLUTION
    return Records(as_winds(winds), yaws[kept], np.where(faulty, np.nan, powers)[kept], counts, variation)


def _turbines(farm: Farm, table: Table) -> tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Return each turbine's watts, speed and yaw, and where it has each kind of fault."""
    kilowatts, speeds, yaws, normal = (
        _signal(table, name, len(farm)) for name in ("pow", "ws", "yaw", "is_operation_normal")
    )
    powers, yaws = 1000 * kilowatts, (yaws + 180) % 360 - 180
    speeds[~((speeds > 0) & (speeds < 100))] = np.nan  # loggers write gaps as 0, -999 or 9999
    _check_units(table.source, (powers / farm.rated)[:, farm.online])
    gap = ~(np.abs(yaws) <= MAX_YAW) | ~(np.abs(powers) < 1.5 * farm.rated)
    faults = {
        "missing or out of range": gap,
        "flagged": normal == 0,
        "stopped": powers <= STOPPED * farm.rated,
    }
    sound = ~np.any(list(faults.values()), 0) & farm.online
    yaws = np.nan_to_num(sensors.without_scatter(farm, np.where(sound, yaws, np.nan))).round()
    faults["curtailed"] = sensors.curtailed(farm, np.where(sound, powers, np.nan), speeds, yaws)
    return powers, speeds, yaws, faults


def _turbulences(table: Table, free: np.ndarray, default: float) -> np.ndarray:
    ambient = _ambient(table, "ti", np.where(free, _signal(table, "ti", free.shape[1]), np.nan))
    if (ambient >= 1).sum() > (ambient < 1).sum():
        raise InputError(
            f"{table.source}: turbulence intensities must be fractions such as 0.06, not percent"
        )
    return np.where((ambient > 0) & (ambient < 0.99), ambient, default)


def _read(farm: Farm, data: Any) -> Table:
    required = [f"pow_{number:03d}" for number in np.flatnonzero(farm.online)]
    beyond = [f"{name}_{len(farm):03d}" for name in SIGNALS]
    numbered = [f"{name}_{at:03d}" for name in SIGNALS for at in range(len(farm))]
    shared = ["time", "wd", "ws", "ti"]
    table = read_table(data, required, [*shared, *beyond, *sorted({*numbered} - {*required})])
    for name in filter(table.__contains__, beyond):
        raise InputError(f"{table.source} has {name}, but the farm has only {len(farm)} turbines, from 000")
    signals = {column.partition("_")[0] for column in table.frame}
    refuse_near_misses(table, [*numbered, *(name for name in shared if name not in signals)])
    for name in ("wd", "ws"):
        if name not in signals:
            raise InputError(f"{table.source} needs a column {name}, or {name}_000 and so on")
    return table


def _signal(table: Table, name: str, turbines: int) -> np.ndarray:
    """Return one signal with axes (row, turbine)."""
    values = np.full((len(table), turbines), 0 if name == "yaw" else np.nan, float)
    for number in range(turbines):
        if (column := f"{name}_{number:03d}") not in table:
            continue
        values[:, number] = table.flags(column) if name == "is_operation_normal" else table.numbers(column)
    return values


def _check_units(source: str, loads: np.ndarray) -> None:
    running = loads[loads > 0]
    if len(running) and (np.median(running) > 1.5 or running.max() < STOPPED):
        raise InputError(
            f"{source}: the median power is {np.median(running):.2g} times the rated power. "
            "Powers must be in kW, and from the farm's own types of turbine"
        )


def _check_offsets(table: Table, yaws: np.ndarray, directions: np.ndarray) -> None:
    for number, column in enumerate(yaws.T):
        sizes = np.abs((column + 180) % 360 - 180)
        if (sizes > MAX_YAW).sum() > (sizes <= MAX_YAW).sum() or sensors.are_headings(column, directions):
            raise InputError(
                f"{table.source}: yaw_{number:03d} must hold signed offsets from the wind, not nacelle "
                "headings: give the wind's direction less the heading, from -180 to 180"
            )


def _ambient(table: Table, name: str, each: np.ndarray) -> np.ndarray:
    """Return the farm's own column, and the mean over the turbines where that has a gap."""
    own = table.numbers(name) if name in table else np.full(len(table), np.nan)
    return np.where(np.isnan(own), sensors.row_mean(each), own)


def _directions(table: Table, vanes: np.ndarray) -> np.ndarray:
    agreed = sensors.agreed_direction(np.where(np.abs(vanes) <= 720, vanes, np.nan))
    directions = _ambient(table, "wd", agreed[:, None])
    return np.where(np.abs(directions) <= 720, directions % 360, np.nan)


def _in_order(table: Table) -> np.ndarray:
    """Return the rows by time where every time is an ISO date, which cannot be misread; else as they come."""
    if "time" in table:
        times = pd.to_datetime(table.texts("time"), format="ISO8601", utc=True, errors="coerce")
        if times.notna().all():
            return np.argsort(times, kind="stable")
    return np.arange(len(table))


def _repeated(table: Table) -> np.ndarray:
    if "time" not in table:
        return np.zeros(len(table), bool)
    return np.asarray(table.frame["time"].duplicated() & table.frame["time"].notna())
