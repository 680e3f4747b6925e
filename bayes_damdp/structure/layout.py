"""Classes of tables, and the one flat vector that holds all their cells."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from bayes_damdp.errors import unknown
from bayes_damdp.structure.labels import Label, Space, from_json, text, to_json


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
        Which contexts the structure allows: every axis but a transition's last.
    reward_range
        Bounds on a mean reward; None for a transition.
    bins
        The edges that turn a numeric reading into the next state, where all members have the same.
    """

    key: str
    kind: Literal["transition", "reward"]
    axes: tuple[Axis, ...]
    members: tuple[Label, ...]
    possible: np.ndarray = field(repr=False)
    reward_range: tuple[float, float] | None = None
    bins: np.ndarray | None = None

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.axes)

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def outcomes(self) -> int:
        """Cells in one context: the number of next states, or 1 for a reward."""
        return self.shape[-1] if self.kind == "transition" else 1

    @property
    def possible_cells(self) -> np.ndarray:
        """`possible` for each cell of the table."""
        return np.repeat(self.possible, self.outcomes).reshape(self.shape)

    @property
    def measured(self) -> bool:
        """Whether an observation carries a number: a reward, or a reading that was binned."""
        return self.kind == "reward" or self.bins is not None

    @property
    def definition(self) -> tuple[Any, ...]:
        """What two classes must agree on for one's observations to count for the other."""
        return self.kind, [list(map(text, axis.labels)) for axis in self.axes]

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

    def owners(self) -> np.ndarray:
        """Return each cell's class, as a position in ``classes``."""
        return np.repeat(np.arange(len(self.classes), dtype=np.int32), np.diff(self.edges))

    def locate(self, cell: int) -> tuple[TableClass, int]:
        """Return a cell's class and its position in that class's table."""
        table = list(self.classes.values())[np.searchsorted(self.edges, cell, side="right") - 1]
        return table, cell - self.offsets[table.key]
