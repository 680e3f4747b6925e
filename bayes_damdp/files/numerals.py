"""Columns of numbers as people write them."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_damdp.errors import InputError

MISSING = (
    *("", "-", "na", "n/a", "n.a", "n.a.", "<na>", "nan", "nat", "null", "none"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
)
"""What stands for a missing value, in lower case, unless it is one of the labels."""
NUMERAL = "\\s*[+\N{MINUS SIGN}-]?([0-9., \N{NO-BREAK SPACE}]*[0-9][.,]?(e[+-]?[0-9]+)? ?%?|inf)\\s*"


def parse_numbers(cells: pa.ChunkedArray, delimiter: str, blame: Callable[[np.integer], str]) -> np.ndarray:
    """Return text cells as numbers, with NaN for the missing ones.

    A column has one decimal mark. Where its cells allow either, as in ``1,234``, the file's ``delimiter``
    may settle it; otherwise that is an error. ``blame`` names the cell at a position.
    """
    if delimiter != ";" and (values := cast(cells, pa.float64())) is not None:
        return values
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\N{MINUS SIGN}", "-")
    cells = pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)
    misfits = {mark: _misfits(cells, mark) for mark in ".,"}
    marks = [mark for mark in ".," if not misfits[mark].any()]
    if not marks:
        for row in np.flatnonzero(misfits["."] & misfits[","]):
            raise InputError(f"{blame(row)} is not a number")
        row = max(misfit.argmax() for misfit in misfits.values())
        raise InputError(f"{blame(row)} has another decimal mark than the rows above it")
    if len(marks) == 2:
        # Semicolons go with decimal commas, so a point in such a file may group thousands.
        marks = ["," if delimiter == ";" else "."]
        for row in np.flatnonzero(_has(cells, "." if delimiter == ";" else ",")):
            raise InputError(
                f"{blame(row)} could have a decimal mark or a thousands separator: "
                "save the file without thousands separators, or with another number of decimals"
            )
    digits = pc.replace_substring_regex(cells, rf"[^0-9a-z+\-{marks[0]}]", "")
    values = pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()).to_numpy()
    return np.where(_has(cells, "%"), values / 100, values)


def cast(cells: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> np.ndarray | None:
    """Return texts as another type, if Arrow can read them all."""
    with suppress(pa.ArrowInvalid):
        pc.cast(cells[:1], kind)  # a cast that fails is slow, so try it on one first
        return np.asarray(pc.cast(cells, kind))
    return None


def _misfits(cells: pa.ChunkedArray, mark: str) -> np.ndarray:
    separator = f"[{',' if mark == '.' else '.'} '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    whole = rf"(\d+|[1-9]\d?\d?({separator}\d\d\d)+)"
    number = rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)? ?%?|inf|infinity)$"
    return ~pc.match_substring_regex(cells, number).fill_null(True).to_numpy()


def _has(cells: pa.ChunkedArray, character: str) -> np.ndarray:
    return pc.match_substring(cells, character).fill_null(False).to_numpy()
