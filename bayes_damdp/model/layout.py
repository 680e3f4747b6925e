"""The one flat vector that holds the entries of every class's table."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import groupby
from typing import Any, cast

import numpy as np

from bayes_damdp.errors import unknown
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.labels import Label, text
from bayes_damdp.model.naming import own_key
from bayes_damdp.model.table_class import TableClass, with_endings
from bayes_damdp.model.variables import Kind


class Layout:
    """Where each class's entries lie in a flat vector.

    Models, counts and draws are all such vectors, so compiled code does not grow with the number of
    classes. The ``measured`` entries come first: only they need a mean and a spread beside their count.
    ``classes`` and ``offsets`` are keyed by signature, and the methods also take a class's name.
    """

    def __init__(self, classes: Iterable[TableClass]) -> None:
        ordered = sorted(classes, key=lambda c: (c.kind != "reward", not c.measured, c.signature))
        self.classes = {table.signature: table for table in ordered}
        self.edges = np.cumsum([0, *(table.size for table in ordered)])
        self.offsets = dict(zip(self.classes, self.edges.tolist(), strict=False))
        self.size = int(self.edges[-1])
        self.measured = sum(table.size for table in ordered if table.measured)
        self.rewards = sum(table.size for table in ordered if table.kind == "reward")

    def __getitem__(self, name: str) -> TableClass:
        return self.classes.get(name) or self.find(name)

    @cached_property
    def _named(self) -> dict[str, TableClass]:
        return self.classes | {table.name: table for table in self.classes.values() if table.members}

    @cached_property
    def _by_member(self) -> dict[str, list[TableClass]]:
        tables: dict[str, list[TableClass]] = {}
        for table in reversed(self.classes.values()):  # transitions first
            for member in table.members:
                for name in text(member), own_key("R" if table.kind == "reward" else "P", member):
                    tables.setdefault(name, []).append(table)
        return tables

    def matches(self, name: Label, kind: Kind | None = None) -> list[TableClass]:
        """Return the class with this name or signature; else those of a member, ``P@node`` or ``R@node``."""
        if (named := self._named.get(text(name))) and kind in (None, named.kind):
            return [named]
        return [table for table in self._by_member.get(text(name), ()) if kind in (None, table.kind)]

    def find(self, name: Label, kind: Kind | None = None, where: str = "") -> TableClass:
        """Return the first class that `matches`."""
        if found := self.matches(name, kind):
            return found[0]
        tables = [table for table in self.classes.values() if kind in (None, table.kind)]
        known = [*(table.name for table in tables), *(text(one) for c in tables for one in c.members)]
        known += [table.signature for table in tables if not text(name).isidentifier()]
        raise unknown(f"{kind or ''} class or member".strip(), name, dict.fromkeys(known), where)

    def span(self, name: str) -> slice:
        """Return where one class lies."""
        table = self[name]
        return slice(start := self.offsets[table.signature], start + table.size)

    def cells(self, names: Iterable[str]) -> np.ndarray:
        """Return the positions of these classes' entries, class after class."""
        spans = map(self.span, names)
        return np.concatenate([np.arange(span.start, span.stop, dtype=np.int32) for span in spans])

    def table[A: Array](self, vector: A, name: str) -> A:
        """Return one class's table from vectors along the last axis."""
        return cast(A, vector[..., self.span(name)].reshape(*vector.shape[:-1], *self[name].shape))

    def completed[A: Array](self, vector: A) -> A:
        """Return NumPy or JAX vectors, along the last axis, with what terminal states fix laid over them."""
        if all(tables[0].fixed is None for _, tables in self._runs):
            return vector
        parts = [with_endings(vector[..., span], tables) for span, tables in self._runs]
        return vector.__array_namespace__().concat(parts, axis=-1)

    @cached_property
    def fixed(self) -> np.ndarray:
        """Which entries terminal states fix."""
        cells = np.zeros(self.size, bool)
        for key, table in self.classes.items():
            if table.fixed is not None:
                cells[self.span(key)] = np.logical_or.outer(table.fixed, ~table.support).ravel()
        return cells

    @cached_property
    def _runs(self) -> list[tuple[slice, list[TableClass]]]:
        """The runs of classes that `completed` treats alike, each with its span."""
        runs = groupby(self.classes.values(), lambda c: c.fixed is None or (c.kind, c.outcomes))
        return [
            (slice(self.offsets[tables[0].signature], self.span(tables[-1].signature).stop), tables)
            for tables in (list(run) for _, run in runs)
        ]

    def owners(self) -> np.ndarray:
        """Return each entry's class, as a position in ``classes``."""
        return np.repeat(np.arange(len(self.classes), dtype=np.int32), np.diff(self.edges))

    def locate(self, cell: int) -> tuple[TableClass, int]:
        """Return an entry's class and its position in that class's table."""
        table = list(self.classes.values())[np.searchsorted(self.edges, cell, side="right") - 1]
        return table, cell - self.offsets[table.signature]


class ByClass[Value](dict[str, Value]):
    """A dict by the names of classes. A signature or a member's name also finds its class's entry."""

    def __init__(self, layout: Layout, entries: Mapping[str, Value]) -> None:
        super().__init__({layout[name].name: value for name, value in entries.items()})
        self._layout = layout

    def _name(self, name: Label) -> str | None:
        found = (
            table for kind in (None, "reward", "transition") for table in self._layout.matches(name, kind)
        )
        return next((table.name for table in found if dict.__contains__(self, table.name)), None)

    def __missing__(self, name: Label) -> Value:
        if (found := self._name(name)) is None:
            raise KeyError(name)
        return self[found]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self._name(name) is not None

    def get(self, name: Label, default: Any = None) -> Any:
        return self[name] if name in self else default  # type: ignore[index]  # noqa: SIM401

    @staticmethod
    def portable[Entry](given: Mapping[Any, Entry]) -> Mapping[Any, Entry]:
        """Return a `ByClass` by signature, which means the same on another graph; other mappings as given."""
        if not isinstance(given, ByClass):
            return given
        return {given._layout[name].signature: value for name, value in given.items()}
