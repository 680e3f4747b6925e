"""Pieces of sentences."""

from collections.abc import Sequence

from bayes_damdp.model import TableClass
from bayes_damdp.model.labels import text

NAMED = 4
LONGEST_KEY = 20


def some(names: Sequence[str]) -> str:
    """Return the first few names as a list in prose, counting the rest."""
    listed = [*names[:NAMED], *([f"{len(names) - NAMED:,} more"] if len(names) > NAMED else [])]
    return " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))


def class_name(table: TableClass) -> str:
    """Return a class's key or, in place of a long one that was made from its spaces, whose table it is."""
    if len(table.key) <= LONGEST_KEY or not table.key.startswith(("P(", "R(")):
        return table.key
    return f"the {table.kind} table of {some([text(name) for name in table.members])}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
