"""Finding a log's columns under the user's headings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Sheet, read_table
from bayes_damdp.files.tables.header import MissingColumn
from bayes_damdp.files.text import PathLike, folded
from bayes_damdp.model.labels import Label, by_name, text

type LogSource = pd.DataFrame | PathLike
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
    source: LogSource,
    required: Sequence[str],
    optional: Sequence[str],
    columns: Columns | None,
    numeric: Sequence[str],
    missing: Sequence[str] = (),
) -> Sheet:
    """Return a sheet whose columns have the usual names. One that ``columns`` names must be there."""
    found, named = _headings(required, optional, columns), {*required, *map(text, columns or ())}
    try:
        sheet = read_table(
            source,
            [heading for name, heading in found.items() if name in named],
            [heading for name, heading in found.items() if name not in named],
            numeric=[found[name] for name in numeric if name in found],
        )
    except MissingColumn as error:
        remedy = f"To name your own headings, pass {how('NAME', 'HEADING')}"
        raise MissingColumn(f"{error}. {remedy}", error.header) from None
    frame = sheet.frame.rename(columns={heading: name for name, heading in found.items()})
    return replace(sheet, frame=frame, missing=missing)


def how(name: str, heading: str | None) -> str:
    """Return how to say where a column is, or that there is none."""
    return f"columns={{{name!r}: {heading!r}}} (--column {name}={heading or ''} on the command line)"
