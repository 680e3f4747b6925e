"""Columns of dates as people write them.

One rule decides. Of the orders of day, month and year that fit a whole column, the one that spaces its
dates most evenly is taken, if it alone leaves no hole, or if all of them sort the dates alike.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_damdp.files.numerals import cast

EVEN = 1.35
"""The longest gap over the shortest, in dates without a hole: months differ, and loggers run late."""

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_READABLE = (
    rf"(?i)^((19|20|21)\d\d[-/.](0?[1-9]|1[0-2])(\D|$)|.*{_MONTH}\w*\W.*\d\d\d\d|\d\d?\W{_MONTH}\W\d\d)"
)
"""Year first, or with a month's name. Left alone, pandas would also take ``3`` and ``May`` for dates."""
_SHORT = r"^(\d\d?){0}(\d\d?){0}(\d\d\d\d|\d\d)(\D|$)"
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = r"\3-\2-\1\4", r"\3-\1-\2\4", r"\1-\2-\3\4"
# Dashes come first, since the others are rewritten with them.
_ORDERS = {"-": [_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST], "/": [_DAY_FIRST, _MONTH_FIRST], "[.]": [_DAY_FIRST]}
_DIGITS = {
    6: ["%Y%m", "%y%m%d"],
    8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    10: ["%Y%m%d%H"],
    12: ["%Y%m%d%H%M", "%d%m%Y%H%M", "%m%d%Y%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
"""The formats of dates without separators, by their number of digits."""


def readings(texts: pd.Index) -> list[np.ndarray]:
    """Return the texts as dates in each order that fits most of them, the most evenly spaced first.

    A text that does not fit is NaT. There is no reading if the first and the last two are no dates, nor of
    mere digits unless nine in ten are dates.
    """
    ends = texts[:2].append(texts[-2:])
    for read, share in (_spelt, 0), (_digits, 0.9):
        if any(not np.isnat(times).all() for times in read(ends)):
            options = list(read(texts))
            fits = [np.mean(~np.isnat(times)) for times in options]
            best = (times for times, fit in zip(options, fits, strict=True) if fit == max(fits) >= share)
            return sorted(best, key=unevenness) if len(options) > 1 else list(best)
    return []


def whole_readings(texts: pd.Index) -> list[np.ndarray]:
    """Return the `readings` if they fit every text. Trying the ends first spares a slow search."""
    for some in texts[:2].append(texts[-2:]), texts:
        if not (options := readings(some)) or np.isnat(options[0]).any():
            return []
    return options


def rival(options: Sequence[np.ndarray]) -> np.ndarray | None:
    """Return another of some `readings` that leaves the first in doubt, if any does."""
    first, *others = options
    unsettled = (one for one in others if unevenness(first) > EVEN or unevenness(one) <= EVEN)
    return next((other for other in unsettled if not sort_alike(first, other)), None)


def sort_alike(one: np.ndarray, other: np.ndarray) -> bool:
    return np.array_equal(np.argsort(one, kind="stable"), np.argsort(other, kind="stable"))


def unevenness(times: np.ndarray) -> float:
    """Return the longest gap between neighbouring dates, over the shortest."""
    gaps = np.diff(np.unique(times[~np.isnat(times)]))
    return float(gaps.max() / gaps.min()) if len(gaps) else 1.0


def standard(cells: pa.Array | pa.ChunkedArray) -> np.ndarray | None:
    """Return texts as dates if they are all in ISO 8601, which has one reading."""
    return cast(cells, pa.timestamp("us")) if cells.null_count < len(cells) else None


def _spelt(texts: pd.Index) -> Iterator[np.ndarray]:
    spellings = [pa.array(texts)]
    if (times := standard(spellings[0])) is not None:
        yield times
        return
    for mark, orders in _ORDERS.items():
        if pc.any(pc.match_substring_regex(spellings[0], short := _SHORT.format(mark))).as_py():
            spellings = [pc.replace_substring_regex(one, short, to) for one in spellings for to in orders]
    for cells in spellings:
        if (times := cast(cells, pa.timestamp("us"))) is None:
            cells = pc.replace_substring_regex(cells, r"^(\d\d-\d\d?-\d\d?(\D|$))", r"20\1")
            cells = pc.if_else(pc.match_substring_regex(cells, _READABLE), cells, None)
            with warnings.catch_warnings(action="ignore"):
                times = _plausible(
                    pd.to_datetime(cells.to_pandas().array, format="mixed", utc=True, errors="coerce")
                )
        yield times


def _digits(texts: pd.Index) -> Iterator[np.ndarray]:
    digits = texts.str.replace(r"[T_ :]|\.0$", "", regex=True)
    width = int(np.max(digits.str.len().to_numpy(), initial=0) + 1) // 2 * 2
    for form in _DIGITS.get(width, ()):
        # As a number, a date loses the zero that it may start with.
        whole = digits.where(digits.str.fullmatch(rf"\d{{{width - 1},}}"), "").str.zfill(width)
        yield _plausible(pd.to_datetime(whole, format=form, utc=True, errors="coerce"))


def _plausible(times: pd.DatetimeIndex) -> np.ndarray:
    return times.where((times.year >= 1900) & (times.year < 2200)).tz_localize(None).as_unit("us").to_numpy()
