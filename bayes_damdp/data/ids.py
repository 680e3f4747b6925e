"""The ids of episodes and of units: their order, and hashes that tell them again in another log."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_damdp.data import dates
from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Sheet

_ODD = np.uint64(0x9E3779B97F4A7C15)


def read_ids(table: Sheet, column: str) -> tuple[np.ndarray, list[np.ndarray]]:
    """Number each row's id, in order where the ids are numbers or dates, and hash the distinct ones.

    Ids that can be read in several ways have hashes for each, the likeliest first.
    """
    codes, ids = table.labels(column)
    if (ids == "").any():
        raise InputError(f"{table.where((ids == '')[codes].argmax())}: this row has no {column}")
    if ids.str.contains(".0", regex=False).any() or ids.str.contains(",0", regex=False).any():
        ids = ids.str.replace(r"^(-?\d+)[.,](00?|0000+)$", r"\1", regex=True)  # but 1,000 is not 1
    merged, distinct = pd.factorize(ids)
    if (numbers := dates.cast(pa.array(distinct), pa.float64())) is not None:
        order = np.argsort(numbers, kind="stable")  # `007` and `7` stay apart
        merged, hashes = np.argsort(order)[merged], [number_hashes(numbers := numbers[order])]
        if not (np.diff(numbers) > 0).all() or np.abs(numbers).max(initial=0) >= 2**53:
            hashes.insert(0, _text_hashes(distinct[order]))
    elif options := dates.readings(distinct):
        hashes = [*map(row_hashes, options), _text_hashes(distinct)]
        with suppress(InputError):  # little depends on the order, so doubt is no error
            times = dates.settled(options, np.argsort, lambda times: (np.diff(times) >= 0).all(), str)
            _, first, rank = np.unique(times, return_index=True, return_inverse=True)
            others = [row_hashes(other[first]) for other in options if other is not times]
            merged, hashes = rank[merged], [row_hashes(times[first]), *others]
    else:
        hashes = [_text_hashes(distinct)]
    if len(hashes) > 1:
        hashes.sort(key=lambda option: pd.Index(option).has_duplicates)
    return codes if (np.diff(merged) == 1).all() else merged[codes], hashes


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


def _text_hashes(ids: pd.Index) -> np.ndarray:
    return pd.util.hash_array(ids.to_numpy(), categorize=False)
