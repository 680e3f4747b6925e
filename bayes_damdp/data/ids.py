"""The ids of episodes and of units: their order, and hashes that tell them again in another log."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_damdp.errors import InputError
from bayes_damdp.files import dates
from bayes_damdp.files.numerals import cast
from bayes_damdp.files.tables import Sheet

_ODD = np.uint64(0x9E3779B97F4A7C15)


class LoggedIds(NamedTuple):
    """A column of ids.

    Attributes
    ----------
    codes
        Each row's position among the distinct ids, which are in order where they are numbers or dates.
    hashes
        Those of the distinct ids, under each way to read them, the likeliest first.
    times
        The ids themselves under each reading, if they have an order.
    """

    codes: np.ndarray
    hashes: list[np.ndarray]
    times: Sequence[np.ndarray] = ()


def read_ids(sheet: Sheet, column: str) -> LoggedIds:
    """Number and hash a column's ids."""
    numbers = sheet.whole_numbers(column)
    if numbers is not None and len(numbers) and -(2**53) < numbers.min() <= numbers.max() < 2**53:
        codes, found = numbered(numbers)
        return LoggedIds(codes, [number_hashes(found)], [found])
    codes, ids = sheet.labels(column)
    if (ids == "").any():
        raise InputError(f"{sheet.where((ids == '')[codes].argmax())}: this row has no {column}")
    (merged, distinct), times = _merged(ids), []
    if (numbers := cast(pa.array(distinct), pa.float64())) is not None:
        order = np.argsort(numbers, kind="stable")  # `007` and `7` stay apart
        merged, numbers = np.argsort(order)[merged], numbers[order]
        times, hashes = [numbers], [number_hashes(numbers)]
        if not (np.diff(numbers) > 0).all() or np.abs(numbers).max(initial=0) >= 2**53:
            hashes.insert(0, text_hashes(distinct[order]))
    elif options := [one.view(np.int64) for one in dates.whole_readings(distinct)]:
        hashes = [*map(row_hashes, options), text_hashes(distinct)]
        if all(dates.sort_alike(options[0], other) for other in options):  # else keep the log's order
            _, first, rank = np.unique(options[0], return_index=True, return_inverse=True)
            merged, times = rank[merged], [one[first] for one in options]
            hashes = list(map(row_hashes, times))
    else:
        hashes = [text_hashes(distinct)]
    if len(hashes) > 1:
        hashes.sort(key=lambda option: pd.Index(option).has_duplicates)
    return LoggedIds(codes if (np.diff(merged) == 1).all() else merged.astype(np.int32)[codes], hashes, times)


def _merged(ids: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """Number some texts so that ``7.0`` is ``7``, and one with a no-break space is its twin without."""
    plain = ids
    if ids.str.contains("[.,]0").any():
        plain = ids.str.replace(r"^(-?\d+)[.,](00?|0000+)$", r"\1", regex=True)  # but 1,000 is not 1
    if not ids.str.isascii().all():  # an id without a twin keeps its spelling, and so its hash
        usual = plain.str.normalize("NFKC")
        plain = usual.where(usual.isin(plain), plain)
    return (np.arange(len(ids)), ids) if plain is ids else pd.factorize(plain)


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each integer's position among the distinct ones, in 32 bits, and those in order."""
    if not len(keys) or (span := keys.max() - (least := keys.min())) > 4 * len(keys):
        codes, found = pd.factorize(keys, sort=True)
        return codes.astype(np.int32), found
    keys, occurs = np.subtract(keys, least, dtype=np.int32, casting="unsafe"), np.zeros(span + 1, bool)
    occurs[keys] = True  # three times as fast as hashing
    return (np.cumsum(occurs, dtype=np.int32) - 1)[keys], least + np.flatnonzero(occurs)


def number_hashes(numbers: np.ndarray) -> np.ndarray:
    return row_hashes(numbers.astype(float).view(np.int64))


def row_hashes(*columns: np.ndarray) -> np.ndarray:
    """Hash each row of some columns. Floats are rounded, since formats keep different numbers of digits."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        bits = (values.astype(np.float32) + 0).view(np.uint32) if values.dtype.kind == "f" else values
        np.add(hashes, bits, out=hashes, dtype=np.uint64, casting="unsafe")
        hashes *= _ODD
        hashes ^= hashes >> 32
    return hashes


def text_hashes(texts: pd.Index | list[str]) -> np.ndarray:
    return pd.util.hash_array(np.asarray(texts, object), categorize=False)
