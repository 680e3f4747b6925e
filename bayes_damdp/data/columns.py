"""A log's columns: finding them under the user's headings, and reading labels and numbers from them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.tables import Sheet, read_table
from bayes_damdp.files.text import PathLike, folded
from bayes_damdp.model.labels import Label, Names, by_name, text

MAX_MAGNITUDE = 1e15
"""Agents keep sums of squared rewards and readings in float32."""

type Source = pd.DataFrame | PathLike
type Columns = Mapping[Label, Label | None]
"""The log's own heading for some of the columns that are read; None for one that it does not have."""


def _headings(required: Sequence[str], optional: Sequence[str], columns: Columns | None) -> dict[str, str]:
    """Return the heading of each column to look for. One that is given to a column serves no other."""
    given = by_name({} if columns is None else columns, [*required, *optional], "column", "columns", False)
    chosen = {text(name): text(heading) for name, heading in given.items() if heading is not None}
    taken = set(map(folded, chosen.values()))
    usual = [*required, *(name for name in optional if name not in given and folded(name) not in taken)]
    found, owners = {name: name for name in usual} | chosen, dict[str, str]()
    for name, heading in found.items():
        if (first := owners.setdefault(folded(heading), name)) != name:
            raise InputError(f"columns: {first!r} and {name!r} would both be read from {heading!r}")
    return found


def read_columns(
    source: Source,
    required: Sequence[str],
    optional: Sequence[str],
    columns: Columns | None,
    numeric: Sequence[str],
) -> Sheet:
    """Return a table whose columns have the usual names. One that ``columns`` names must be there."""
    found, named = _headings(required, optional, columns), {*required, *map(text, columns or ())}
    table = read_table(
        source,
        [heading for name, heading in found.items() if name in named],
        [heading for name, heading in found.items() if name not in named],
        numeric=[found[name] for name in numeric if name in found],
    )
    return replace(table, frame=table.frame.rename(columns={at: name for name, at in found.items()}))


def how(name: str, heading: str | None) -> str:
    """Return how to say where a column is, or that there is none."""
    return f"columns={{{name!r}: {heading!r}}} (--column {name}={heading or ''} on the command line)"


def names_in_log(labels: Iterable[Label]) -> Names:
    """Return what finds labels in a log, whose cells lose their outer spaces."""
    names = Names(labels)
    for written, uses in Counter(map(str.strip, names.exact)).most_common(1):
        if uses > 1:
            raise InputError(
                f"a log cannot tell apart labels that differ from {written!r} only in outer spaces"
            )
    return names


def positions(
    table: Sheet,
    codes: np.ndarray,
    written: Iterable[tuple[str, Names]],
    what: str,
    where: Callable[[Any], str],
) -> np.ndarray:
    """Return each row's position of its label, or -1, given each code's text and the labels it may be."""
    found = []
    for code, (label, known) in enumerate(written):
        if (at := known.find(label)) is None and not table.is_missing(label):
            raise unknown(what, label, known.exact, where((codes == code).argmax()))
        found.append(-1 if at is None else at)
    return np.array(found, np.int32).take(codes)


def read_rewards(table: Sheet, column: str) -> np.ndarray:
    """Return a column of rewards, which are all missing if the table lacks it."""
    if column not in table:
        return np.full(len(table), np.nan)
    return bounded(table, column, table.numbers(column).copy())  # a posterior keeps it, and frames change


def bounded(table: Sheet, what: str, values: np.ndarray) -> np.ndarray:
    """Return a column's numbers, unless one is too large for an agent to hold."""
    for row in np.flatnonzero((values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)):
        raise InputError(
            f"{table.where(row)}: the {what} is {values[row]:g}, and the limit is {MAX_MAGNITUDE:g}: "
            "leave it empty if it is not known, or use a larger unit"
        )
    return values


def check_twins(
    table: Sheet, twin: np.ndarray, columns: Mapping[str, np.ndarray | None], whose: Callable[[Any], str]
) -> None:
    """Refuse a row that differs from its ``twin``, the row that stands for the same visit or step."""
    for column, values in columns.items():
        if values is None:
            continue
        for row in np.flatnonzero((values != values[twin]) & ~(np.isnan(values) & np.isnan(values[twin]))):
            first, second = sorted((row, twin[row]))
            raise InputError(
                f"{table.where(second)}: {whose(row)} that differ in their {column}; "
                f"the other is {table.place(table.frame.index[first])}"
            )
