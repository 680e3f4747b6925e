"""The units or runs of a factored log, and the signs that a log joins several without saying so."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayes_damdp.data import dates, timing
from bayes_damdp.data.columns import how
from bayes_damdp.data.ids import read_ids
from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.tables.cells import cell_text

UNITS = ("unit", "episode")
"""The columns that tell trajectories apart. With both, each episode of each unit is one."""


def read_units(table: Sheet, columns: Sequence[str]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Number each row's trajectory, and hash each row's id in each of the columns."""
    unit, hashes = np.zeros(len(table), int), []
    for column in columns:
        codes, (ids, *_) = read_ids(table, column)
        unit = unit * len(ids) + codes
        hashes.append(ids[codes])
    return unit, hashes


def check_clock_is_one_units(table: Sheet, others: timing.Others, clock: timing.Clock, joined: int) -> None:
    """Refuse a log that has more than ``joined`` transitions once another column splits it into units."""
    distinct = len(table) - table.frame.duplicated().sum()
    for column, codes in _candidates(table, others):
        try:
            line = timing.timeline(clock, codes)
        except InputError:
            continue
        if len(line.order) >= distinct and line.joined.sum() > joined:
            raise _several(table, column, f"each value of column {column!r} has its own {clock.column}s")


def check_rows_are_one_units(table: Sheet, others: timing.Others) -> None:
    """Refuse a log without a clock in which a column's values come one after another, or take turns."""
    for column, codes in _candidates(table, others):
        changes = np.diff(codes) != 0
        if changes.sum() == codes.max():
            raise _several(table, column, f"each value of column {column!r} has one stretch of rows")
        if ((codes[1:] == codes[:-1] + 1) | (changes & (codes[1:] == 0))).all():
            raise _several(table, column, f"column {column!r} goes through its values again and again")


def _candidates(table: Sheet, others: timing.Others) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the columns that could name units, with their codes: those in stretches, then the simplest."""
    found = []
    for column, (codes, texts) in others.items():
        if 1 < len(texts) <= len(table) / 2 and not dates.is_date(texts[0]):
            found.append((np.count_nonzero(np.diff(codes)) >= len(texts), len(texts), column, codes))
    for *_, column, codes in sorted(found, key=lambda one: one[:2]):
        yield column, codes


def _several(table: Sheet, column: str, sign: str) -> InputError:
    first = table.frame[column].drop_duplicates()[:2]
    return InputError(
        f"{table.source} looks like several units or runs joined: {sign} "
        f"({', '.join(f'{cell_text(cell):.40}' for cell in first)}, ...). If it names them, pass "
        f"{how('unit', column)}; if it counts their steps, add a column 'unit'. "
        f"If the log is one trajectory, pass {how('unit', None)}"
    )
