"""Variables, and conditionals: a child given its ordered parents. Both front ends build these."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.intervals import MAX_POINTS, USUAL_ENTRIES, USUAL_POINTS, Grid, Interval
from bayes_damdp.model.labels import ENDED, Label, Space, is_number, text

type Kind = Literal["transition", "reward"]


@dataclass(eq=False)
class Variable:
    """A state, an action, a reward or a context.

    Attributes
    ----------
    name
        Its own name or, in a graph, its node's.
    labels
        The values that it can take, or the `Grid` of its `interval`. A reward has none.
    column
        Its place along the last axis of a record's ``states``, ``actions`` or ``rewards``, or in a context.
    noun
        What messages call the thing that ``name`` names, such as ``"node"``.
    bins
        The edges between the labels, which turn a numeric reading into one.
    """

    name: Label
    role: Literal["state", "action", "reward", "context"]
    labels: Space
    column: int
    noun: str
    bins: np.ndarray | None = None

    def __post_init__(self) -> None:
        if isinstance(self.labels, Grid):
            self.bins = self.labels.edges

    def __str__(self) -> str:
        return f"{self.noun} {self.name!r}"

    @cached_property
    def interval(self) -> Interval | None:
        """The numbers that it can take, if it is real."""
        return self.labels.interval if isinstance(self.labels, Grid) else None

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {text(label): at for at, label in enumerate(self.labels)}

    def index(self, label: Label) -> int:
        """Return the position of a label, or of the point of the grid that is nearest to a number."""
        if isinstance(self.labels, Grid):
            return int(np.searchsorted(self.labels.edges, self.number(label), side="right"))
        if text(label) not in self._positions:
            raise unknown(self.role if self.noun == "node" else "value", label, self._positions, str(self))
        return self._positions[text(label)]

    def number(self, value: Label) -> float:
        """Return a real variable's checked number, and NaN for any other's label."""
        if self.interval is None:
            return np.nan
        where = f"the {self.role} of {self}" if self.noun == "node" else str(self)
        if self.interval.excludes(number := float(arrays.numbers(value, where, ()))):
            raise InputError(f"{where} is {number:g}, which is far outside its interval {self.interval}")
        return number

    def reading(self, value: Label) -> float | None:
        """Return the number that was given for a variable with bins or an interval, or None for a label."""
        if self.interval:
            return self.number(value)
        if self.bins is None or isinstance(value, str | tuple):
            return None
        return float(arrays.numbers(value, f"the reading of {self}", ()))

    def position(self, value: Label) -> int:
        """Return the position of an observed label or, where there are bins, of a reading's bin."""
        if text(value) == ENDED:
            raise InputError(f"{self} has not ended: no terminal state came before it")
        if self.bins is None or (number := self.reading(value)) is None:
            return self.index(value)
        return int(np.searchsorted(self.bins, number, side="right"))

    def label_position(self, value: Label) -> int:
        """Return the position of a label. A reading will do only where no label is a number."""
        if self.bins is None or text(value) == ENDED or any(map(is_number, self.labels)):
            return self.index(value)
        return self.position(value)


class Parent(NamedTuple):
    """One input of a conditional, and so one axis of its table: a variable, or a signal made from some.

    Attributes
    ----------
    name
        What people call it, such as ``tank_state``.
    variables
        The variables that it is read from: one, or a node's state and action.
    signal
        The position on the axis for each joint value of those. None if the axis is the variable itself.
    """

    name: str
    variables: tuple[Variable, ...]
    labels: Space
    signal: np.ndarray | None = None

    @property
    def source(self) -> Label:
        """The node or the variable that it is read from."""
        return self.variables[0].name

    @property
    def code(self) -> np.ndarray:
        """The position on the axis for each joint value of the `variables`."""
        return np.arange(len(self.labels), dtype=np.int32) if self.signal is None else self.signal


class Conditional(NamedTuple):
    """The distribution of a next state, or the mean of a reward, given its parents.

    Attributes
    ----------
    form
        The table that it needs, as text. Only conditionals of one form can share a table.
    signature
        The identity of its class, which is ``network.layout[signature]``.
    """

    child: Variable
    parents: tuple[Parent, ...]
    form: str
    signature: str

    @property
    def member(self) -> Label:
        """The name of its node, state variable or reward term."""
        return self.child.name

    @property
    def kind(self) -> Kind:
        return "reward" if self.child.role == "reward" else "transition"

    @property
    def size(self) -> int:
        """The number of entries in its table."""
        return math.prod([len(parent.labels) for parent in self.parents]) * (len(self.child.labels) or 1)


def on_grid(build: Callable[[int], list[Conditional]], points: int | None) -> tuple[int, list[Conditional]]:
    """Return the points of each `Interval`'s grid, or 0 if there is none, and the conditionals on it."""
    for tried in USUAL_POINTS if points is None else [arrays.whole(points, "points", 2, MAX_POINTS)]:
        conditionals = build(tried)
        real = [
            c for c in conditionals if Grid in (type(c.child.labels), *[type(p.labels) for p in c.parents])
        ]
        if all(one.size <= USUAL_ENTRIES for one in real):
            break
    return tried * bool(real), conditionals


def read_bins(given: object, labels: Space, owner: str) -> np.ndarray | None:
    """Return the checked edges between a variable's labels."""
    if given is None:
        return None
    if isinstance(labels, Grid):
        raise InputError(f"{owner} has an Interval, so it takes no bins")
    where = f"the bins of {owner} (the edges between its {len(labels)} states)"
    bins = arrays.numbers(given, where, (len(labels) - 1,))
    if (np.diff(bins) <= 0).any():
        raise InputError(f"{where} must increase")
    return bins
