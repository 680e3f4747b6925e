"""Dates as people write them."""

import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_damdp.errors import InputError

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = (
    rf"(?i)^((19|20|21)\d\d[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d|.*{_MONTH}\w*\W.*\d\d\d\d|\d\d?\W{_MONTH}\W\d\d)"
)
"""How a date starts. Without this gate, pandas would also take ``3``, ``May`` and ``1001-2`` for dates."""
_SHORT = r"^(\d\d?){0}(\d\d?){0}(\d\d\d\d|\d\d)(\D|$)"
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = r"\3-\2-\1\4", r"\3-\1-\2\4", r"\1-\2-\3\4"
_ORDERS = {"[.]": [_DAY_FIRST], "/": [_DAY_FIRST, _MONTH_FIRST], "-": [_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST]}
_COMPACT = {
    6: ["%Y%m", "%y%m%d"],
    8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"],
    10: ["%Y%m%d%H"],
    12: ["%Y%m%d%H%M", "%d%m%Y%H%M", "%m%d%Y%H%M"],
    14: ["%Y%m%d%H%M%S"],
}
"""The formats of dates without separators, by their number of digits."""


def is_date(written: str) -> bool:
    return bool(readings(pd.Index([written])))


def readings(texts: pd.Index) -> list[np.ndarray]:
    """Return the microseconds since 1970 under each order of day, month and year that fits every text.

    The reading that spans least time comes first: 01/02 to 01/09 is likelier a week than eight months.
    """
    if not len(texts) or not re.match(_DATE, texts[0]):
        return []
    if len(texts) > 1 and not is_date(texts[0]):  # spare the rest where the first only starts like a date
        return []
    cells = pa.array(texts)
    for kind in pa.timestamp("us"), pa.timestamp("us", "UTC"):
        if (times := cast(cells, kind)) is not None:
            return [times.view(np.int64)]
    spellings = [cells]
    for mark, orders in _ORDERS.items():
        if pc.any(pc.match_substring_regex(cells, short := _SHORT.format(mark))).as_py():
            spellings = [pc.replace_substring_regex(one, short, to) for one in spellings for to in orders]
    return sorted((times for times in map(_parsed, spellings) if times is not None), key=np.ptp)


def compact_readings(texts: pd.Index) -> list[np.ndarray]:
    """Return dates such as 202601311200 under each format that fits any, with NaT where it does not."""
    digits = texts.str.replace(r"[T_ :]|\.0$", "", regex=True)
    width = int(np.max(digits.str.len().to_numpy(), initial=0) + 1) // 2 * 2
    if width not in _COMPACT:
        return []
    # As a number, a date loses the zero that it may start with.
    digits, found = digits.where(digits.str.fullmatch(rf"\d{{{width - 1},}}"), ""), []
    for form in _COMPACT[width]:
        times = pd.to_datetime(digits.str.zfill(width), format=form, errors="coerce").as_unit("us")
        if (plausible := (times.year >= 1900) & (times.year < 2200)).any():
            found.append(times.where(plausible).to_numpy())
    return found


def cast(cells: Any, kind: pa.DataType) -> np.ndarray | None:
    """Return texts as another type, if Arrow can read them all."""
    with suppress(pa.ArrowInvalid):
        pc.cast(cells[:1], kind)  # a cast that fails is slow, so try it on one first
        return np.asarray(pc.cast(cells, kind))
    return None


def _parsed(cells: Any) -> np.ndarray | None:
    with_century = pc.replace_substring_regex(cells, r"^(\d\d-\d\d?-\d\d?(\D|$))", r"20\1")
    texts = pd.Index(with_century.to_pandas())
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        if texts.str.match(_DATE).all():
            return pd.to_datetime(texts, format="mixed", utc=True).as_unit("us").asi8
    return None


def settled(
    options: Sequence[np.ndarray],
    meaning: Callable[[np.ndarray], np.ndarray],
    orderly: Callable[[np.ndarray], Any],
    blame: Callable[[Any], str],
) -> np.ndarray:
    """Return one of several `readings`. The ``orderly`` ones, or else all, must have the same ``meaning``."""
    if len(options) == 1:
        return options[0]
    first, *others = [times for times in options if orderly(times)] or options
    for other in others:
        if not np.array_equal(meaning(first), meaning(other)):
            row = (first != other).argmax()
            one, two = (f"{pd.Timestamp(times[row], unit='us'):%d %B %Y}" for times in (first, other))
            raise InputError(
                f"{blame(row)} could be {one} or {two}, and the other rows do not settle it: "
                "write the dates with the year first, as in 2026-01-31"
            )
    return first
