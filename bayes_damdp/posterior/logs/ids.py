"""The ids of episodes and of units: their order, and hashes that tell them again in another log."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Table
from bayes_damdp.posterior.logs import dates
from bayes_damdp.posterior.logs.repeats import row_hashes


def read_ids(table: Table, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Number each row's id, in order where the ids are numbers or dates, and hash the distinct ones."""
    codes, ids = table.labels(column)
    if (ids == "").any():
        raise InputError(f"{table.where((ids == '')[codes].argmax())}: this row has no {column}")
    if ids.str.contains(".0", regex=False).any() or ids.str.contains(",0", regex=False).any():
        ids = ids.str.replace(r"^(-?\d+)[.,](00?|0000+)$", r"\1", regex=True)  # but 1,000 is not 1
    merged, distinct = pd.factorize(ids)
    if (numbers := dates.cast(pa.array(distinct), pa.float64())) is not None:
        order = np.argsort(numbers, kind="stable")  # `007` and `7` stay apart
        merged, hashes = np.argsort(order)[merged], number_hashes(numbers[order])
    elif (times := _as_dates(distinct)) is not None:
        times, rank = np.unique(times, return_inverse=True)
        merged, hashes = rank[merged], row_hashes(times)
    else:
        hashes = pd.util.hash_array(distinct.to_numpy(), categorize=False)
    return codes if (np.diff(merged) == 1).all() else merged[codes], hashes


def number_hashes(numbers: np.ndarray) -> np.ndarray:
    return row_hashes(numbers.astype(float).view(np.int64))


def _as_dates(ids: pd.Index) -> np.ndarray | None:
    """Return the ids as times, if their order is clear. Little depends on it, so doubt is no error."""
    with suppress(InputError):
        if options := dates.readings(ids):
            return dates.settled(options, np.argsort, lambda times: (np.diff(times) >= 0).all(), str)
    return None
