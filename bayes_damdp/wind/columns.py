"""Finding a table's columns: under the user's own headings, and without overlooking one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

import pandas as pd

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.tables import Sheet, read_table
from bayes_damdp.files.tables.cells import cell_text
from bayes_damdp.files.text import PathLike, folded

type Source = pd.DataFrame | PathLike
type Columns = Mapping[str, str | None]
"""From a column's name here to its heading in the user's table, or to None where it is not to be read."""

ALIKE = 0.8
OTHER_WORDS = {
    "yaw_max": ["yaw limit"],
    "turbine_type": ["turbine model"],
    "rotor_diameter_m": ["diameter"],
    "offline": ["online"],
    "ti": ["turbulence"],
}


def read_columns(
    source: Source, forms: Sequence[tuple[Sequence[str], Sequence[str]]], columns: Columns
) -> Sheet:
    """Read a table in the first of some forms that it has. Each is its required and its optional names."""
    known = [name for form in forms for names in form for name in names]
    for name in columns.keys() - set(known):
        raise unknown("column", name, known)
    errors = []
    for required, optional in sorted(forms, key=lambda form: len(columns.keys() - {*form[0], *form[1]})):
        own = {columns.get(name) or name: name for name in required}
        own |= {heading: name for name, heading in columns.items() if heading}
        taken = {*map(folded, own)}
        rest = [name for name in optional if name not in columns and folded(name) not in taken]
        try:
            table = read_table(source, list(own), rest)
        except InputError as error:
            errors.append(error)
            continue
        unread = [cell for cell in table.header if folded(cell_text(cell)) not in taken]
        return replace(table, frame=table.frame.rename(columns=own), header=unread)
    if "there is no column" not in str(errors[0]):
        raise errors[0]
    raise InputError(f"{errors[0]}. Name your own with --column NAME=HEADING, or a farm's with --farm-column")


def refuse_near_misses(table: Sheet, names: Iterable[str]) -> None:
    """Refuse an unread column that resembles one of these names, whose default would silently stand in."""
    read = {*map(folded, table.frame)}
    absent: dict[tuple[int, ...], list[str]] = {}
    for name in names:
        if name not in table:
            absent.setdefault(_numbers(name), []).append(name)
    for heading in map(cell_text, table.header):
        for name in [] if folded(heading) in read else absent.get(_numbers(heading), []):
            if any(
                _resembles(heading, one) for one in (name, *OTHER_WORDS.get(name.rstrip("_0123456789"), []))
            ):
                raise InputError(
                    f"{table.source}: the column {heading!r:.80} would be ignored. "
                    f"Rename it if it means {name}, and otherwise remove it"
                )


def _numbers(heading: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"[0-9]+", heading[:80])))


def _words(heading: str) -> list[str]:
    return re.findall(r"[a-z]{2,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading[:80]).casefold())


def _resembles(heading: str, name: str) -> bool:
    """Return whether it has all of the name's words, perhaps written out, or is a slip of the pen away."""
    given, wanted = _words(heading), _words(name)
    if all(any(one == word or (len(word) > 2 and one.startswith(word)) for one in given) for word in wanted):
        return True
    return any(
        SequenceMatcher(None, "".join(given), "".join(wanted[::way])).ratio() > ALIKE for way in (1, -1)
    )
