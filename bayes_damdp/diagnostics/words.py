"""Pieces of sentences."""

from collections.abc import Mapping, Sequence

from bayes_damdp.model import TableClass
from bayes_damdp.model.labels import Label, text

NAMED = 3


def some(names: Sequence[str]) -> str:
    """Return the first few names as a list in prose, counting the rest."""
    listed = [*names[:NAMED], *([f"{len(names) - NAMED:,} more"] if len(names) > NAMED else [])]
    return " and ".join(filter(None, [", ".join(listed[:-1]), listed[-1]]))


def class_name(table: TableClass) -> str:
    """Return the name that the user gave a class, or else whose table it is."""
    if table.name == table.signature:
        return f"“{table.name}”"
    what = "starting states" if table.kind == "transition" and len(table.axes) == 1 else f"{table.kind}s"
    return f"the {what} of {some([text(name) for name in table.members])}"


def cell_name(labels: Mapping[str, Label]) -> str:
    """Return the name of a grid's cell."""
    return ", ".join(f"{axis} = {text(label)}" for axis, label in labels.items())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
