"""A class: one table that several nodes, state variables or reward terms share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import Any, NamedTuple, cast

import numpy as np

from bayes_damdp.model.arrays import Array
from bayes_damdp.model.intervals import Grid
from bayes_damdp.model.labels import Label, Space, declared, from_json, text, to_json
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
        """Return tables, which may have leading axes, with what terminal states fix laid over them."""
        flat = tables.reshape(*tables.shape[: tables.ndim - len(self.shape)], self.size)
        return cast(A, with_endings(flat, [self]).reshape(tables.shape))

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


def with_endings(entries: Array, tables: Sequence[TableClass]) -> Array:
    """Lay what terminal states fix over the entries of some classes with one kind and width, in NumPy or JAX.

    Rewards get their payoffs, fixed rows lead to `ENDED`, and other rows are conditioned on not doing so.
    """
    if tables[0].fixed is None:
        return entries
    xp, fixed = entries.__array_namespace__(), np.concatenate([one.fixed for one in tables], axis=None)
    if tables[0].kind == "reward":
        payoffs = np.concatenate([one.payoffs for one in tables], axis=None)
        return xp.where(fixed, payoffs.astype(entries.dtype), entries)
    rows = entries.reshape(*entries.shape[:-1], len(fixed), -1)
    ended, total = ~tables[0].support, rows[..., :-1].sum(-1, keepdims=True)
    rows = rows / xp.where(total > 0, total, 1)
    return xp.where(fixed[:, None] | ended, fixed[:, None] & ended, rows).reshape(entries.shape)
