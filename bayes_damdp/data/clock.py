"""When each row of a wide log happened, and which rows are one step apart.

A column ``step`` of whole numbers counts the steps. In any other clock, a step is the shortest gap that is
common, give or take `JITTER`.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_damdp.data.columns import how
from bayes_damdp.errors import InputError
from bayes_damdp.files.numerals import cast
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.tables.cells import as_text

JITTER = 0.15
"""The share of a step by which a gap may be off: months differ in length, and loggers run late."""


class Clock(NamedTuple):
    """A column's times under each way to read it, the likeliest first.

    They may be a count of steps, or dates on the calendar.
    """

    sheet: Sheet
    column: str
    readings: list[np.ndarray]
    counts: bool
    calendar: bool = False


class Timeline(NamedTuple):
    """A log's distinct steps, by unit and then by time.

    Attributes
    ----------
    order, elapsed
        Each step's first row, and how many steps after the log's earliest it came.
    joined
        For each step but the last, whether the next one follows from it.
    twin
        For each row, the first that stands for the same step.
    """

    order: np.ndarray
    elapsed: np.ndarray
    joined: np.ndarray
    twin: np.ndarray


def read_clock(sheet: Sheet, column: str) -> Clock:
    """Read a column of dates, durations or numbers."""
    cells = sheet.frame[column]
    dated = (
        [pd.Index(cells).as_unit("us").to_numpy()] if cells.dtype.kind == "m" else sheet.date_readings(column)
    )
    readings = [times.view(np.int64) for times in dated] or [sheet.numbers(column)]
    for row in np.flatnonzero(np.isnat(dated[0]) if dated else np.isnan(readings[0])):
        raise InputError(f"{sheet.where(row)}: this row has no {column}")
    if dated and cells.dtype.kind not in "mM":  # a shorter export of digits may have been taken for numbers
        numbers = cast(pa.array(as_text(cells)), pa.float64())
        readings += [] if numbers is None else [numbers]
    counts = not dated and column == "step"
    for row in np.flatnonzero(counts and readings[0] != np.floor(readings[0])):
        raise InputError(
            f"{sheet.blame(column, row)} is not a whole number: if it is a time, pass {how('time', column)}"
        )
    return Clock(sheet, column, readings, counts, bool(dated) and cells.dtype.kind != "m")


def row_numbers(sheet: Sheet, unit: np.ndarray) -> Clock:
    """Return the clock of a log that has none: each unit's rows are its steps 0, 1, 2 and so on."""
    return Clock(sheet, "", [pd.Series(unit).groupby(unit).cumcount().to_numpy()], True)


def timeline(clock: Clock, unit: np.ndarray) -> Timeline:
    """Order the rows, and find which are one step apart. A step is as long in every unit."""
    times, ranked = clock.readings[0], np.arange(len(unit))
    if not np.where(unit[1:] == unit[:-1], times[1:] >= times[:-1], unit[1:] > unit[:-1]).all():
        ranked = np.lexsort((times, unit))
        times, unit = times[ranked], unit[ranked]
    within, first = unit[1:] == unit[:-1], np.ones(len(unit), bool)
    first[1:] = (times[1:] != times[:-1]) | ~within
    order, twin = ranked, np.arange(len(unit))
    if not first.all():
        order, times, within = ranked[first], times[first], within[first[1:]]
        twin[ranked] = order[np.cumsum(first) - 1]
    gaps = np.diff(times)
    length = 1 if clock.counts or not within.any() else step_length(gaps[within])
    for at in np.flatnonzero(within & (gaps < (1 - JITTER) * length)):
        raise InputError(
            f"{clock.sheet.blame(clock.column, order[at + 1])} is only {gaps[at] / length:.2g} of the "
            "usual gap after the one before: a step must always take about as long"
        )
    elapsed = (times - times.min()) / length if len(times) else np.zeros(0)
    return Timeline(order, elapsed, within & one_step(gaps, length), twin)


def one_step(gaps: np.ndarray, length: float) -> np.ndarray:
    return np.abs(gaps - length) <= JITTER * length


def step_length(gaps: np.ndarray) -> float:
    """Return the shortest gap that is common: longer ones are holes, however many there are."""
    gaps = np.sort(gaps)
    starts = np.flatnonzero(np.append(True, gaps[1:] != gaps[:-1]))
    ends = gaps.searchsorted(gaps[starts] * (1 + 2 * JITTER), side="right")
    first = (2 * (ends - starts) >= (ends - starts).max()).argmax()
    return float(np.median(gaps[starts[first] : ends[first]]))
