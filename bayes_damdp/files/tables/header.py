"""Finding a table's header, and the wanted columns in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import limits
from bayes_damdp.files.tables.cells import cell_text
from bayes_damdp.files.text import folded


class MissingColumn(InputError):
    """A table lacks a required column. ``header`` is the row that came nearest to having them all."""

    def __init__(self, message: str, header: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.header = header


@dataclass(frozen=True)
class Wanted:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    numeric: tuple[str, ...]

    def score(self, header: Iterable[object]) -> int:
        """Return how many of the required names a row has or, if there are none, how many names."""
        headings = {*map(_heading, header)} - {""}
        return len(headings & {*map(_heading, self.required)} if self.required else headings)

    def header[Place](
        self, options: Iterable[tuple[Place, Sequence[object]]]
    ) -> tuple[Place, Sequence[object]]:
        """Return the first row that has all the required names, or else the best, with its place."""
        tried = []
        for option in options:
            if self.required and self.score(option[1]) == len(self.required):
                return option
            tried.append(option)
        # Among equals, the row with most names is the likeliest to be split at the right delimiter.
        return max(tried, key=lambda option: (self.score(option[1]), len({*map(_heading, option[1])} - {""})))

    def positions(self, header: Sequence[object], where: object) -> dict[str, int]:
        """Return where in a header each column is."""
        if len(header) > limits.MAX_COLUMNS:
            raise InputError(f"{where}: the limit is {limits.MAX_COLUMNS:,} columns")
        headings, found = [_heading(cell) for cell in header], {}
        for name in (*self.required, *self.optional) or filter(None, map(cell_text, header)):
            if headings.count(_heading(name)) > 1:
                raise InputError(f"{where}: two columns are named {name!r}")
            if _heading(name) in headings:
                found[name] = headings.index(_heading(name))
            elif name in self.required:
                present = " ".join(", ".join(filter(None, map(cell_text, header))).split()) or "nothing"
                raise MissingColumn(
                    f"{where}: there is no column {name!r}; "
                    f"the header needs {', '.join(self.required)} and has {present:.200}",
                    header,
                )
        if not found:
            raise InputError(f"{where}: there is no header")
        return found


def pick[Cell](record: Sequence[Cell], columns: dict[str, int]) -> list[Cell | None]:
    return [record[at] if at < len(record) else None for at in columns.values()]


def _heading(cell: object) -> str:
    return folded(cell_text(cell))
