"""Optional columns whose names are nearly right. Ignoring one would silently put a default in its place."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Table
from bayes_damdp.files.tables.cells import cell_text
from bayes_damdp.files.text import folded

ALIKE = 0.8
OTHER_WORDS = {
    "yaw_max": ["yaw limit"],
    "turbine_type": ["turbine model"],
    "rotor_diameter_m": ["diameter"],
    "offline": ["online"],
    "ti": ["turbulence"],
}


def refuse_near_misses(table: Table, names: Iterable[str]) -> None:
    """Refuse a column that was not read if it resembles one of these names that the table lacks."""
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
