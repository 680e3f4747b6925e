"""When each row of a factored log happened, and which rows are one step apart."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_damdp.data import dates
from bayes_damdp.data.columns import how
from bayes_damdp.errors import InputError
from bayes_damdp.files.numerals import MISSING
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.tables.cells import cell_text

JITTER = 0.15
"""The share of a step by which a gap may be off: months differ in length, and loggers run late."""

type Others = Mapping[str, tuple[np.ndarray, pd.Index]]
"""The `Sheet.labels` of the columns that a log has besides those that are read."""


class Clock(NamedTuple):
    """Each row's time in a table's column. ``counts`` says that they are numbers of steps.

    ``others`` holds the times under each less likely way to read the column.
    """

    table: Sheet
    column: str
    times: np.ndarray
    counts: bool
    others: list[np.ndarray]

    def blame(self, row: Any) -> str:
        written = cell_text(self.table.frame[self.column].iloc[row])
        return f"{self.table.where(row)}: the {self.column} {written!r:.80}"


class Timeline(NamedTuple):
    """A log's distinct steps, by unit and then by time.

    Attributes
    ----------
    order, times
        Each step's first row, and its time.
    joined
        For each step but the last, whether the next one follows from it.
    twin
        For each row, the first that stands for the same step.
    """

    order: np.ndarray
    times: np.ndarray
    joined: np.ndarray
    twin: np.ndarray

    @property
    def in_bursts(self) -> bool:
        """Whether the steps fill little of the time, as when several units report moments apart."""
        gaps = np.diff(self.times)
        return bool(gaps[self.joined].sum() < JITTER * gaps.sum())


def read_clock(table: Sheet, column: str) -> Clock:
    """Read a column of dates or numbers. Numbers in a column ``step`` count steps."""
    times, *others = (dated := _dates(table, column)) or [table.numbers(column)]
    clock = Clock(table, column, times, not dated and column == "step", others)
    for row in np.flatnonzero(clock.counts and times % 1 > 0):
        raise InputError(f"{clock.blame(row)} is not a whole number: if it is a time, pass {_how(column)}")
    for row in np.flatnonzero(np.isnan(times)):
        raise InputError(f"{table.where(row)}: this row has no {column}")
    return clock


def timeline(clock: Clock, unit: np.ndarray) -> Timeline:
    """Order the rows, and find which are one step apart. A step is as long in every unit."""
    ranked, first = (
        np.lexsort((clock.times, unit) if unit.any() else (clock.times,)),
        np.ones(len(unit), bool),
    )
    times, within = clock.times[ranked], np.diff(unit[ranked]) == 0
    first[1:] = (times[1:] != times[:-1]) | ~within
    order, twin = ranked, np.arange(len(unit))
    if not first.all():
        order, times, within = ranked[first], times[first], within[first[1:]]
        twin[ranked] = order[np.cumsum(first) - 1]
    if not within.any():
        return Timeline(order, times, within, twin)
    gaps = np.diff(times)
    length = 1 if clock.counts else _step_length(gaps[within])
    for at in np.flatnonzero(within & (gaps < (1 - JITTER) * length)):
        raise InputError(
            f"{clock.blame(order[at + 1])} is only {gaps[at] / length:.2g} of the usual gap after the one "
            "before: a step must always take about as long"
        )
    return Timeline(order, times, within & one_step(gaps, length), twin)


def why_apart(clock: Clock, line: Timeline) -> str:
    """Return what to say if steps that are counted are never consecutive; otherwise nothing."""
    if not clock.counts or line.joined.any() or not (gaps := np.diff(line.times)).any():
        return ""
    closest = np.abs(gaps[gaps != 0]).min()
    return (
        f"{clock.table.source}: no two steps are consecutive (the closest are {closest:g} apart), so there "
        f"is no transition to learn from: if the column holds times, pass {_how(clock.column)}"
    )


def consecutive(unit: np.ndarray) -> Timeline:
    """Take each unit's rows as its steps 0, 1, 2 and so on."""
    order, rows = np.argsort(unit, kind="stable"), np.arange(len(unit))
    joined = np.diff(unit[order]) == 0
    starts = np.maximum.accumulate(np.append(0, rows[1:] * ~joined))
    return Timeline(order, rows - starts, joined, rows)


@contextmanager
def trusting(column: str) -> Iterator[None]:
    """Say in an error raised inside how to do without a column that may not be what its heading suggests."""
    try:
        yield
    except InputError as error:
        if column != "time":
            raise
        raise InputError(
            f"{error}. To take the rows as consecutive steps instead, pass {_how(None)}"
        ) from error


def one_step(gaps: np.ndarray, length: float) -> np.ndarray:
    return np.abs(gaps - length) <= JITTER * length


def unevenness(others: Others, unit: np.ndarray) -> dict[str, int | None]:
    """Return for each column of dates the first row that breaks its even rise within a unit, or None."""
    found = dict[str, int | None]()
    for column, (codes, texts) in others.items():
        known = ~texts.str.lower().isin(MISSING)
        for times in dates.readings(texts[known]) or _compact(texts[known]):
            order = np.argsort(unit, kind="stable")
            rows = order[at := np.flatnonzero(known[codes[order]])]
            gaps = np.diff(times[(np.cumsum(known) - 1)[codes[rows]]]) / np.diff(at)
            gaps[np.diff(unit[rows]) != 0] = 0
            forward = gaps[gaps > 0]
            odd = (gaps != 0) & ~one_step(gaps, _step_length(forward) if len(forward) else 1)
            if odd.any():
                found.setdefault(column, int(rows[odd.argmax() + 1]))
            elif len(forward):
                found[column] = None
    return found


def check_consecutive(table: Sheet, faults: dict[str, int | None]) -> None:
    """Refuse to take the rows as consecutive steps if there are columns of dates and none bears that out."""
    for column, row in faults.items():
        if row is not None and None not in faults.values():
            raise InputError(
                f"{table.where(row)}: the dates in column {column!r} do not increase evenly, so the rows may "
                f"not be consecutive steps. If those are the steps' times, pass {_how(column)}. "
                f"If the rows are consecutive, pass {_how(None)}"
            )


def _how(heading: str | None) -> str:
    return how("time", heading)


def _dates(table: Sheet, column: str) -> list[np.ndarray]:
    """Return a column as microseconds under each way to read its dates, the likeliest first; or nothing."""
    cells = table.frame[column]
    if cells.dtype.kind in "mM" and cells.notna().all():
        return [pd.Index(cells).as_unit("us").asi8]
    ends = pd.Index([cell_text(cell).strip() for cell in (*cells.iloc[:2], *cells.iloc[-2:])], dtype="str")
    if not (spelt := any(map(dates.is_date, ends))) and not dates.compact_readings(ends):
        return []
    codes, texts = table.labels(column)

    def blame(code: Any) -> str:
        return f"{table.where((codes == code).argmax())}: the {column} {texts[code]!r:.80}"

    if not (options := dates.readings(texts) if spelt else _compact(texts)):
        if (unfit := _first_unfit(texts, spelt)) is None:
            return []
        raise InputError(f"{blame(unfit)} is not a date like the others")
    times = dates.settled(options, _successors, lambda times: (_successors(times) < 0).sum() == 1, blame)
    others = [other for other in options if other is not times]
    if not spelt and (numbers := dates.cast(pa.array(texts), pa.float64())) is not None:
        others.append(numbers)
    return [option[codes] for option in (times, *others)]


def _compact(texts: pd.Index) -> list[np.ndarray]:
    """Return the readings of dates without separators that fit every text."""
    options = dates.compact_readings(texts) if dates.compact_readings(texts[:1]) else []
    return sorted((times.view(np.int64) for times in options if not np.isnat(times).any()), key=np.ptp)


def _first_unfit(texts: pd.Index, spelt: bool) -> int | None:
    """Return the first text that is no date; None if they are digits, and over a tenth are none."""
    if not spelt:
        unfit = min(map(np.isnat, dates.compact_readings(texts)), key=np.sum, default=np.ones(1, bool))
        return int(unfit.argmax()) if unfit.mean() <= 0.1 else None
    fit, end = 0, len(texts)  # the longest start that can be read ends just before the culprit
    while end - fit > 1:
        middle = (fit + end) // 2
        fit, end = (middle, end) if dates.readings(texts[:middle]) else (fit, middle)
    return fit


def _successors(times: np.ndarray) -> np.ndarray:
    """Return for each distinct time the position of the one that is a step later, or -1."""
    order, found = np.argsort(times), np.full(len(times), -1)
    if len(gaps := np.diff(times[order])):
        joined = one_step(gaps, _step_length(gaps))
        found[order[:-1][joined]] = order[1:][joined]
    return found


def _step_length(gaps: np.ndarray) -> float:
    """Return the shortest gap that is common: longer ones are holes, however many there are."""
    gaps = np.sort(gaps)
    alike = gaps.searchsorted(gaps * (1 + 2 * JITTER), side="right") - np.arange(len(gaps))
    first = (2 * alike >= alike.max()).argmax()
    return float(np.median(gaps[first : first + alike[first]]))
