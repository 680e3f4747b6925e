"""Signs, in the columns that a wide log has besides, that its rows are not what they would be taken for.

Nothing is guessed from them: each refuses the log, and says how to name the column or to overrule it.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from bayes_damdp.data.clock import Clock, one_step, step_length, timeline
from bayes_damdp.data.columns import how
from bayes_damdp.errors import InputError
from bayes_damdp.files import dates
from bayes_damdp.files.tables import Sheet


def check_consecutive(
    sheet: Sheet, others: Sequence[str], unit: np.ndarray, timed: bool, split: bool
) -> None:
    """Refuse to take the rows as consecutive steps, if other columns could be their times or their units.

    ``timed`` and ``split`` say that the user has already said which column, if any, holds those.
    """
    breaks = {} if timed else {column: rows for column in others for rows in _breaks(sheet, column, unit)}
    even = [column for column, rows in breaks.items() if not len(rows)]
    if not split and not any(sheet.frame[column].is_unique for column in even):
        for column, codes in _possible_units(sheet, others):
            changes = np.diff(codes) != 0
            if changes.sum() == codes.max():
                raise _several(sheet, column, f"each value of column {column!r} has one stretch of rows")
            if ((codes[1:] == codes[:-1] + 1) | (changes & (codes[1:] == 0))).all():
                raise _several(sheet, column, f"column {column!r} goes through its values again and again")
    for column, rows in () if even else breaks.items():
        raise InputError(
            f"{sheet.where(rows[0])}: the dates in column {column!r} do not increase evenly, so the rows may "
            f"not be consecutive steps. If those are the steps' times, pass {how('time', column)}. "
            f"If the rows are consecutive, pass {how('time', None)}"
        )


def check_one_clock(sheet: Sheet, others: Sequence[str], clock: Clock, joined: int) -> None:
    """Refuse a log that has more than ``joined`` transitions once another column splits it into units."""
    distinct = len(sheet) - sheet.frame.duplicated().sum()
    for column, codes in _possible_units(sheet, others):
        line = None
        with suppress(InputError):
            line = timeline(clock, codes)
        if line and len(line.order) >= distinct and line.joined.sum() > joined:
            raise _several(sheet, column, f"each value of column {column!r} has its own {clock.column}s")


def _breaks(sheet: Sheet, column: str, unit: np.ndarray) -> Iterator[np.ndarray]:
    """If a column holds dates that change, yield the rows that break their even rise within a unit."""
    (codes, texts), order = sheet.labels(column), np.argsort(unit, kind="stable")
    known = ~sheet.are_missing(texts)
    for times in dates.whole_readings(texts[known])[:1]:
        rows = order[at := np.flatnonzero(known[codes[order]])]
        gaps = np.diff(times.view(np.int64)[(np.cumsum(known) - 1)[codes[rows]]]) / np.diff(at)
        gaps[np.diff(unit[rows]) != 0] = 0
        if gaps.any():
            yield rows[1:][(gaps != 0) & ~one_step(gaps, step_length(np.abs(gaps[gaps != 0])))]


def _possible_units(sheet: Sheet, others: Sequence[str]) -> list[tuple[str, np.ndarray]]:
    """Return the columns that could name units, with their codes: those in stretches, then the simplest."""
    found = []
    for column in others:
        codes, texts = sheet.labels(column)
        if 1 < len(texts) <= len(sheet) / 2 and (texts[0].isdigit() or not dates.readings(texts[:1])):
            found.append((np.count_nonzero(np.diff(codes)) >= len(texts), len(texts), column, codes))
    return [(column, codes) for *_, column, codes in sorted(found, key=lambda one: one[:2])]


def _several(sheet: Sheet, column: str, sign: str) -> InputError:
    return InputError(
        f"{sheet.source} looks like several units or runs joined: {sign} "
        f"({', '.join(f'{one:.40}' for one in sheet.labels(column)[1][:2])}, ...). If it names them, pass "
        f"{how('unit', column)}; if it counts their steps, add a column 'unit'. "
        f"If the log is one trajectory, pass {how('unit', None)}"
    )
