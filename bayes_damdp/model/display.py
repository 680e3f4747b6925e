"""How an object says what is in it: at a prompt, in print and in a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice
from typing import Any, NamedTuple

from bayes_damdp.model.intervals import Grid
from bayes_damdp.model.labels import Label, text
from bayes_damdp.model.table_class import TableClass

NAMED = 4
SHOWN_ROWS = 12
LONGEST_NAME, LONGEST_CELL = 28, 140


class Listing(NamedTuple):
    """A table of ``total`` rows. Only the first few are taken from ``rows``."""

    headings: Sequence[str]
    rows: Iterable[Sequence[Label]]
    total: int

    def cells(self) -> list[list[str]]:
        """Return the headings and the rows that are shown, as text."""
        return [list(map(_cell, row)) for row in (self.headings, *islice(self.rows, SHOWN_ROWS))]


type Part = str | Listing


class Described:
    """An object with a one-line ``repr``, which ``print`` and notebooks follow with its contents."""

    def _contents(self) -> list[Part]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n\n".join(part if isinstance(part, str) else _aligned(part) for part in self._parts())

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        parts = (f"<p>{escape(part)}</p>" if isinstance(part, str) else _html(part) for part in self._parts())
        return f"<div>{''.join(parts)}</div>"

    def _parts(self) -> list[Part]:
        parts: list[Part] = [repr(self)]
        for part in self._contents():
            parts.append(part)
            if isinstance(part, Listing) and part.total > SHOWN_ROWS:
                parts.append(f"... and {part.total - SHOWN_ROWS:,} more")
        return parts


def by_class(classes: Iterable[TableClass], **columns: Any) -> Listing:
    """List whose each table is, and what each of the functions in ``columns`` says of it."""
    tables = list(classes)
    rows = (
        (f"{table.kind}s", listed(table.members), *(of(table) for of in columns.values()), table.name)
        for table in tables
    )
    return Listing(["table", "of", *(name.replace("_", " ") for name in columns), "class"], rows, len(tables))


def shape(table: TableClass) -> str:
    return " x ".join(map(str, table.declared_shape))


def listed(labels: Sequence[Label]) -> str:
    """Return the first few labels, counting the rest."""
    if isinstance(labels, Grid):
        return f"{labels[0]:g} to {labels[-1]:g}"
    more = f" and {len(labels) - NAMED:,} more" if len(labels) > NAMED else ""
    return ", ".join(_short(label, LONGEST_NAME) for label in labels[:NAMED]) + more


def _short(label: Label, longest: int) -> str:
    written = text(label)  # long names tend to differ at their ends
    return f"{written[: longest // 2]}...{written[3 - longest // 2 :]}" if len(written) > longest else written


def _cell(label: Label) -> str:
    written = _short(label, LONGEST_CELL)
    return written if written.isprintable() else repr(written)


def _aligned(listing: Listing) -> str:
    rows = listing.cells()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _html(listing: Listing) -> str:
    def line(tag: str, row: list[str]) -> str:
        return (
            "<tr>"
            + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in row)
            + "</tr>"
        )

    headings, *rows = listing.cells()
    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>"
