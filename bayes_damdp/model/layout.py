"""Classes of tables, and the one flat vector that holds all their cells."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from bayes_damdp.errors import unknown
from bayes_damdp.model.labels import Label, Space, declared, from_json, text, to_json


class Axis(NamedTuple):
    """One axis of a class's table."""

    name: str
    labels: Space


@dataclass(frozen=True, eq=False)
class TableClass:
    """A table that several nodes share.

    Attributes
    ----------
    key
        The class's name.
    kind
        A transition table ends in the next state's axis; a reward table holds mean rewards.
    members
        The nodes that read the table.
    possible
        Which contexts can occur and are learned: every axis but a transition's last.
    reward_range
        Bounds on a mean reward; None for a transition.
    bins
        The edges that turn a numeric reading into the next state, where all members have the same.
    fixed
        Which contexts lie in or after a terminal state, and so are known; None if the members cannot end.
        A transition there leads to `ENDED`.
    payoffs
        The rewards in those contexts, and NaN in the others.
    """

    key: str
    kind: Literal["transition", "reward"]
    axes: tuple[Axis, ...]
    members: tuple[Label, ...]
    possible: np.ndarray = field(repr=False)
    reward_range: tuple[float, float] | None = None
    bins: np.ndarray | None = None
    fixed: np.ndarray | None = field(default=None, repr=False)
    payoffs: np.ndarray | None = field(default=None, repr=False)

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
        """Cells in one context: the number of next states, or 1 for a reward."""
        return self.shape[-1] if self.kind == "transition" else 1

    @property
    def support(self) -> np.ndarray:
        """Which of the `outcomes` can follow a context that is learned: all but `ENDED`."""
        return np.arange(self.outcomes) < (self.declared_shape[-1] if self.kind == "transition" else 1)

    @property
    def possible_cells(self) -> np.ndarray:
        """Which cells of the table are learned: those in the `support` of a `possible` context."""
        return np.logical_and.outer(self.possible, self.support).reshape(self.shape)

    @property
    def measured(self) -> bool:
        """Whether an observation carries a number: a reward, or a reading that was binned."""
        return self.kind == "reward" or self.bins is not None

    @property
    def definition(self) -> tuple[Any, ...]:
        """What two classes must agree on for one's observations to count for the other."""
        return self.kind, [list(map(text, axis.labels)) for axis in self.axes]

    def declared(self) -> "TableClass":
        """Return the class as users see it, with no `ENDED` on any axis."""
        axes = tuple(Axis(axis.name, declared(axis.labels)) for axis in self.axes)
        possible = self.possible[tuple(map(slice, self.declared_shape[: np.ndim(self.possible)]))]
        return replace(self, axes=axes, possible=possible, fixed=None, payoffs=None)

    def completed(self, tables: Any) -> Any:
        """Return `Layout.completed` for this class's tables, which may have leading axes."""
        lead = tables.shape[: tables.ndim - len(self.shape)]
        return Layout([self]).completed(tables.reshape(*lead, self.size)).reshape(tables.shape)

    def describe(self, cell: int) -> str:
        """Return a cell's labels as text."""
        at = np.unravel_index(cell, self.shape)
        return ", ".join(f"{axis.name}={text(axis.labels[i])}" for axis, i in zip(self.axes, at, strict=True))

    def to_json(self) -> dict[str, Any]:
        """Return the class without its members, as plain values."""
        axes = {axis.name: to_json(axis.labels) for axis in self.axes}
        bins = None if self.bins is None else self.bins.tolist()
        return {"key": self.key, "kind": self.kind, "axes": axes, "range": self.reward_range, "bins": bins}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "TableClass":
        """Undo `to_json`."""
        axes = tuple(Axis(name, tuple(map(from_json, labels))) for name, labels in stored["axes"].items())
        contexts = axes[:-1] if stored["kind"] == "transition" else axes
        possible = np.zeros([len(axis.labels) for axis in contexts], bool)
        bins = None if stored["bins"] is None else np.array(stored["bins"], float)
        return cls(
            stored["key"], stored["kind"], axes, (), possible, stored["range"] and (*stored["range"],), bins
        )


class Layout:
    """Where each class's cells lie in a flat vector.

    Models, counts and draws are all such vectors, so compiled code does not grow with the number of
    classes. The ``measured`` cells come first: only they need a mean and a spread beside their count.
    """

    def __init__(self, classes: Iterable[TableClass]) -> None:
        ordered = sorted(classes, key=lambda table: (table.kind != "reward", not table.measured, table.key))
        self.classes = {table.key: table for table in ordered}
        self.edges = np.cumsum([0, *(table.size for table in ordered)])
        self.offsets = dict(zip(self.classes, self.edges.tolist(), strict=False))
        self.size = int(self.edges[-1])
        self.measured = sum(table.size for table in ordered if table.measured)
        self.rewards = sum(table.size for table in ordered if table.kind == "reward")

    def __getitem__(self, key: str) -> TableClass:
        if key not in self.classes:
            raise unknown("class", key, self.classes)
        return self.classes[key]

    def span(self, key: str) -> slice:
        """Return where one class lies."""
        return slice(self.offsets[key], self.offsets[key] + self.classes[key].size)

    def cells(self, keys: Iterable[str]) -> np.ndarray:
        """Return the positions of these classes' cells, class after class."""
        spans = map(self.span, keys)
        return np.concatenate([np.arange(span.start, span.stop, dtype=np.int32) for span in spans])

    def table(self, vector: Any, key: str) -> Any:
        """Return one class's table from vectors along the last axis."""
        return vector[..., self.span(key)].reshape(*vector.shape[:-1], *self.classes[key].shape)

    def completed(self, vector: Any) -> Any:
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
        """Which cells terminal states fix."""
        cells = np.zeros(self.size, bool)
        for key, table in self.classes.items():
            if table.fixed is not None:
                cells[self.span(key)] = np.logical_or.outer(table.fixed, ~table.support).ravel()
        return cells

    @cached_property
    def _runs(self) -> list[tuple[slice, np.ndarray | None, np.ndarray | None]]:
        """The span, fixed contexts and payoffs of each run of classes that `completed` treats alike."""

        def joined(parts: list[np.ndarray | None]) -> np.ndarray | None:
            return None if parts[0] is None else np.concatenate(parts, axis=None)  # type: ignore[arg-type]

        runs = []
        for _, run in groupby(self.classes.values(), lambda c: c.fixed is None or (c.kind, c.outcomes)):
            tables = list(run)
            span = slice(self.offsets[tables[0].key], self.span(tables[-1].key).stop)
            runs.append((span, joined([c.fixed for c in tables]), joined([c.payoffs for c in tables])))
        return runs

    def owners(self) -> np.ndarray:
        """Return each cell's class, as a position in ``classes``."""
        return np.repeat(np.arange(len(self.classes), dtype=np.int32), np.diff(self.edges))

    def locate(self, cell: int) -> tuple[TableClass, int]:
        """Return a cell's class and its position in that class's table."""
        table = list(self.classes.values())[np.searchsorted(self.edges, cell, side="right") - 1]
        return table, cell - self.offsets[table.key]
