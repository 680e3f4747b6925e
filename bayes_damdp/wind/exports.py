"""Operating data as they are exported: a row per turbine and time, or FLASC's row per time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.tables import Sheet
from bayes_damdp.model.labels import Names
from bayes_damdp.wind.columns import Columns, Source, read_columns, refuse_near_misses
from bayes_damdp.wind.farm import Farm

FLAG = "is_operation_normal"
SIGNALS = "pow", "ws", "wd", "ti", "yaw", FLAG
LONG_SIGNALS = *SIGNALS, "heading", "ws_sd", "downtime"
FARM_SIGNALS = "wd", "ws", "ti"
DATED = "a column time with dates, such as 2026-01-31 14:50"


class Export(NamedTuple):
    """Readings in order of time.

    Attributes
    ----------
    source, periods
        The files' names, and each period's time or else its place in the file.
    signals
        By name, with axes (period, turbine) and NaN for no reading. The farm's own are ``farm wd`` and so on.
    left_out
        How many turbines' readings have no period of their own, by reason.
    """

    source: str
    periods: pd.Index
    signals: dict[str, np.ndarray]
    left_out: dict[str, int]


def read_export(farm: Farm, data: Source | Sequence[Source], columns: Columns) -> Export:
    """Read one table or several, as `read_records` describes."""
    tables = [_read(farm, one, columns) for one in (data if isinstance(data, list | tuple) else [data])]
    if not tables:
        raise InputError("give at least one table of operating data")
    source = ", ".join(dict.fromkeys(table.source for table in tables))
    rows = pd.concat((_long if "turbine" in table else _wide)(farm, table) for table in tables)
    timed = rows["time"].dtype.kind in "Mf"
    if len(tables) > 1 and not timed:
        raise InputError(f"{source} each need {DATED}")
    for name, given in ("direction", {"wd", "heading", "farm wd"}), ("speed", {"ws", "farm ws"}):
        if given.isdisjoint(rows):
            raise InputError(f"{source} needs a column {'wd' if 'wd' in given else 'ws'}, the wind's {name}")
    rows = rows[farm.online[rows["turbine"]]]
    untimed = rows["time"].isna().to_numpy()
    repeated = rows.duplicated(["time", "turbine"]).to_numpy() & ~untimed
    rows = rows[~untimed & ~repeated]
    period, periods = pd.factorize(rows["time"], sort=timed)
    signals = {}
    for name in *LONG_SIGNALS, *(f"farm {name}" for name in FARM_SIGNALS):
        signals[name] = np.full((len(periods), len(farm)), np.nan)
        signals[name][period, rows["turbine"]] = rows.get(name, np.nan)
    left_out = {"repeats an earlier time": int(repeated.sum()), "has no time": int(untimed.sum())}
    return Export(source, periods, signals, left_out)


def _read(farm: Farm, source: Source, columns: Columns) -> Sheet:
    powers = [f"pow_{number:03d}" for number in np.flatnonzero(farm.online)]
    beyond = [f"{name}_{len(farm):03d}" for name in SIGNALS]
    numbered = sorted({f"{name}_{at:03d}" for name in SIGNALS for at in range(len(farm))} - {*powers})
    wide = powers, ["time", *FARM_SIGNALS, *beyond, *numbered]
    table = read_columns(source, [wide, (["turbine", "time", "pow"], LONG_SIGNALS[1:])], columns)
    if not len(table):
        raise InputError(f"{table.source} has no rows")
    for name in filter(table.__contains__, beyond):
        raise InputError(f"{table.source} has {name}, but the farm has only {len(farm)} turbines, from 000")
    present = {column.partition("_")[0] for column in table.frame}
    expected = SIGNALS if "turbine" in table else [*numbered, *sorted({"time", *FARM_SIGNALS} - present)]
    if not columns:  # whoever names their columns has chosen among them
        refuse_near_misses(table, expected)
    return table


def _long(farm: Farm, table: Sheet) -> pd.DataFrame:
    (codes, labels), names = table.labels("turbine"), [turbine.name for turbine in farm.turbines]
    numbers = np.array(list(map(Names(names).find, labels)), float)[codes]
    for row in np.flatnonzero(np.isnan(numbers)):
        error = unknown("turbine", labels[codes[row]], names, table.where(row))
        raise InputError(f"{error}. The farm's table must name every turbine, in its column turbine")
    signals = {name: _values(table, name) for name in LONG_SIGNALS if name in table}
    if (times := _times(table)) is None:
        raise InputError(f"{table.source} needs {DATED}")
    return pd.DataFrame({"time": times, "turbine": numbers.astype(int), "yaw": 0.0} | signals)


def _wide(farm: Farm, table: Sheet) -> pd.DataFrame:
    if (times := _times(table)) is None:
        texts = table.texts("time") if "time" in table else [""] * len(table)
        times = np.array([text or f"row {row + 1}" for row, text in enumerate(texts)])
    shared = {f"farm {name}": table.numbers(name) for name in FARM_SIGNALS if name in table}
    return pd.concat(
        pd.DataFrame(
            {"time": times, "turbine": at, "yaw": 0.0}
            | shared
            | {name: _values(table, f"{name}_{at:03d}") for name in SIGNALS if f"{name}_{at:03d}" in table}
        )
        for at in range(len(farm))
    )


def _values(table: Sheet, column: str) -> np.ndarray:
    return table.flags(column) if column.startswith(FLAG) else table.numbers(column)


def _times(table: Sheet) -> np.ndarray | None:
    """Return dates, or numbers such as a spreadsheet's. Either gives the order, and so the latest north."""
    if "time" not in table:
        return None
    if (dates := table.dates("time")) is not None:
        return dates
    try:
        numbers = table.numbers("time")
    except InputError:
        return None
    return None if np.isnan(numbers).all() else numbers
