"""Classes of tables, and the one flat vector that holds all their entries."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, starmap
from typing import Any, NamedTuple, cast

import numpy as np

from bayes_damdp.errors import unknown
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.intervals import Grid
from bayes_damdp.model.labels import Label, Space, declared, from_json, text, to_json
from bayes_damdp.model.naming import own_key
from bayes_damdp.model.variables import Kind

type Range = tuple[float, float]


class Axis(NamedTuple):
    """One axis of a class's table."""

    name: str
    labels: Space

    @property
    def values(self) -> np.ndarray:
        """What a prior's function sees of each label: itself if all are numbers, or else its position."""
        given = declared(self.labels)
        if not all(isinstance(label, int | float) for label in given):
            return np.arange(len(self.labels), dtype=np.int32)
        whole = all(isinstance(label, int) and abs(label) < 2**31 for label in given)
        return np.array([*given, given[-1]][: len(self.labels)], np.int32 if whole else float)

    @property
    def real(self) -> bool:
        """Whether its labels are the grid of an `Interval`."""
        return isinstance(self.labels, Grid)

    @property
    def typical(self) -> float:
        """As a context, what stands in where none is given: an interval's middle, or the first label."""
        return float(self.values[[0, -1]].mean()) if self.real else 0.0

    @classmethod
    def from_json(cls, name: str, labels: list[Any] | dict[str, Any]) -> "Axis":
        """Undo `to_json`."""
        return cls(name, Grid(labels["grid"]) if isinstance(labels, dict) else tuple(map(from_json, labels)))

    def to_json(self) -> list[Any] | dict[str, Any]:
        """Return the labels as plain values."""
        return {"grid": list(self.labels)} if self.real else to_json(self.labels)


@dataclass(eq=False)
class TableClass:
    """A table that several nodes share. It has a row for each configuration of the parents.

    Attributes
    ----------
    signature
        The class's identity. It depends only on its definition, so it matches classes across graphs.
    kind
        A transition table ends in the next state's axis; a reward table holds mean rewards.
    members
        The nodes that read the table.
    possible
        Which rows can occur and are learned: every axis but a transition's last.
    reward_range
        Bounds on a mean reward; None for a transition.
    bins
        The edges that turn a numeric reading into the next state, where all members have the same.
    fixed
        Which rows lie in or after a terminal state, and so are known; None if the members cannot end.
        A transition there leads to `ENDED`.
    payoffs
        The rewards in those rows, and NaN in the others.
    name
        What people call it, such as ``transition_tank``. A class without members goes by its signature.
    real_names
        The axes' names after the real parents, where there is one member.
    context
        The structure's context variables. They are inputs too, though a table is at one value of them.
    """

    signature: str
    kind: Kind
    axes: tuple[Axis, ...]
    members: tuple[Label, ...]
    possible: np.ndarray = field(repr=False)
    reward_range: Range | None = None
    bins: np.ndarray | None = None
    fixed: np.ndarray | None = field(default=None, repr=False)
    payoffs: np.ndarray | None = field(default=None, repr=False)
    name: str = ""
    real_names: tuple[str, ...] = field(default=(), repr=False)
    context: tuple[Axis, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        if not (self.name and self.members):
            self.name = self.signature

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The axes' names for people: after the real parents where there is one member."""
        return self.real_names[: len(self.axes)] or tuple(axis.name for axis in self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @cached_property
    def declared_shape(self) -> tuple[int, ...]:
        """The shape in which users give the table: no axis has `ENDED`."""
        return tuple(len(declared(axis.labels)) for axis in self.axes)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def outcomes(self) -> int:
        """Entries in one row: the number of next states, or 1 for a reward."""
        return self.shape[-1] if self.kind == "transition" else 1

    @property
    def support(self) -> np.ndarray:
        """Which of the `outcomes` can follow a row that is learned: all but `ENDED`."""
        return np.arange(self.outcomes) < (self.declared_shape[-1] if self.kind == "transition" else 1)

    @property
    def possible_cells(self) -> np.ndarray:
        """Which entries of the table are learned: those in the `support` of a `possible` row."""
        return np.logical_and.outer(self.possible, self.support).reshape(self.shape)

    @property
    def measured(self) -> bool:
        """Whether an observation carries a number: a reward, or a reading that was binned."""
        return self.kind == "reward" or self.bins is not None

    @property
    def real(self) -> bool:
        """Whether no one table holds all of it: it has a context, or an `Interval` for an axis."""
        return bool(self.context) or any(axis.real for axis in self.axes)

    @property
    def parent_axes(self) -> tuple[Axis, ...]:
        """The axes of the rows."""
        return self.axes[: self.possible.ndim]

    @property
    def definition(self) -> tuple[Kind, list[list[str]]]:
        """What two classes must agree on for one's observations to count for the other."""
        return self.kind, [list(map(text, axis.labels)) for axis in (*self.axes, *self.context)]

    def declared(self) -> "TableClass":
        """Return the class as users see it, with no `ENDED` on any axis."""
        axes = tuple(Axis(axis.name, declared(axis.labels)) for axis in self.axes)
        possible = self.possible[tuple(map(slice, self.declared_shape[: np.ndim(self.possible)]))]
        return replace(self, axes=axes, possible=possible, fixed=None, payoffs=None)

    def completed[A: Array](self, tables: A) -> A:
        """Return `Layout.completed` for this class's tables, which may have leading axes."""
        lead = tables.shape[: tables.ndim - len(self.shape)]
        return cast(A, Layout([self]).completed(tables.reshape(*lead, self.size)).reshape(tables.shape))

    def at(self, entry: Array, inputs: Array | None = None) -> dict[str, Array]:
        """Return the parents' `Axis.values` at entries of the table, and then the context, by name.

        ``inputs`` are as `Network.inputs` gives them, or just a context. By default it is the typical one.
        """
        inputs = np.array([axis.typical for axis in self.context]) if inputs is None else inputs
        xp = (entry if isinstance(inputs, np.ndarray) else inputs).__array_namespace__()
        row, found = entry // self.outcomes, {}
        for column, axis in reversed(list(enumerate(self.parent_axes, len(self.context)))):
            row, position = divmod(row, len(axis.labels))
            found[axis.name] = xp.asarray(axis.values)[position]
            if axis.real and column < inputs.shape[-1]:
                found[axis.name] = xp.where(
                    xp.isnan(inputs[..., column]), found[axis.name], inputs[..., column]
                )
        found = dict(reversed(found.items()))
        for column, axis in enumerate(self.context):
            number = xp.broadcast_to(xp.nan_to_num(inputs[..., column], nan=axis.typical), entry.shape)
            found[axis.name] = number if axis.real else xp.asarray(axis.values)[number.astype(np.int32)]
        return found

    def grid(self, context: Array | None = None) -> dict[str, Array]:
        """Return `at` for every row."""
        return self.at(np.arange(0, self.size, self.outcomes), context)

    def describe(self, cell: int) -> str:
        """Return an entry's labels as text."""
        at = np.unravel_index(cell, self.shape)
        return ", ".join(f"{axis.name}={text(axis.labels[i])}" for axis, i in zip(self.axes, at, strict=True))

    def to_json(self) -> dict[str, Any]:
        """Return the class without its members, as plain values."""
        axes = {axis.name: axis.to_json() for axis in self.axes}
        bins = None if self.bins is None else self.bins.tolist()
        stored: dict[str, Any] = {"key": self.signature, "kind": self.kind, "axes": axes}
        stored |= {"context": {axis.name: axis.to_json() for axis in self.context}} if self.context else {}
        return stored | {"range": self.reward_range, "bins": bins}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "TableClass":
        """Undo `to_json`."""
        axes, context = (
            tuple(starmap(Axis.from_json, stored.get(of, {}).items())) for of in ("axes", "context")
        )
        parents = axes[:-1] if stored["kind"] == "transition" else axes
        possible = np.zeros([len(axis.labels) for axis in parents], bool)
        bins = None if stored["bins"] is None else np.array(stored["bins"], float)
        pair = stored["range"] and (*stored["range"],)
        return cls(stored["key"], stored["kind"], axes, (), possible, pair, bins, context=context)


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
        """Return vectors, along the last axis, with what terminal states fix laid over them.

        Rewards get their payoffs, fixed rows lead to `ENDED`, and other rows are conditioned on not doing
        so. Works on NumPy and on JAX arrays.
        """
        if all(fixed is None for _, fixed, _ in self._runs):
            return vector
        xp, lead, parts = vector.__array_namespace__(), vector.shape[:-1], []
        for span, fixed, payoffs in self._runs:
            part = vector[..., span]
            if payoffs is not None:
                part = xp.where(fixed, payoffs.astype(part.dtype), part)
            elif fixed is not None:
                rows = part.reshape(*lead, len(fixed), -1)
                ended = np.arange(rows.shape[-1]) == rows.shape[-1] - 1
                total = rows[..., :-1].sum(-1, keepdims=True)
                rows = rows / xp.where(total > 0, total, 1)
                part = xp.where(fixed[:, None] | ended, fixed[:, None] & ended, rows).reshape(*lead, -1)
            parts.append(part)
        return xp.concat(parts, axis=-1)

    @cached_property
    def fixed(self) -> np.ndarray:
        """Which entries terminal states fix."""
        cells = np.zeros(self.size, bool)
        for key, table in self.classes.items():
            if table.fixed is not None:
                cells[self.span(key)] = np.logical_or.outer(table.fixed, ~table.support).ravel()
        return cells

    @cached_property
    def _runs(self) -> list[tuple[slice, np.ndarray | None, np.ndarray | None]]:
        """The span, fixed rows and payoffs of each run of classes that `completed` treats alike."""

        def joined(parts: list[np.ndarray | None]) -> np.ndarray | None:
            return None if parts[0] is None else np.concatenate(parts, axis=None)  # type: ignore[arg-type]

        runs = []
        for _, run in groupby(self.classes.values(), lambda c: c.fixed is None or (c.kind, c.outcomes)):
            tables = list(run)
            span = slice(self.offsets[tables[0].signature], self.span(tables[-1].signature).stop)
            runs.append((span, joined([c.fixed for c in tables]), joined([c.payoffs for c in tables])))
        return runs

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
