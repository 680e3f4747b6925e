"""The real numbers of a record, which lie beside its positions in ``readings``."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.display import listed
from bayes_damdp.model.intervals import Grid
from bayes_damdp.model.labels import Label, by_name, space, text
from bayes_damdp.model.variables import Variable

DITHERS = (np.arange(33)[:, None] + 0.5) / 33
"""Shifts of up to a grid's step. The middle one rounds to the nearest point."""
_TAKEN = {"class", "node", "time", "step", "unit", "episode", "state", "action", "reward", "reading"}

type GivenContext = Mapping[Label, Label] | tuple[Label, ...] | list[Label] | np.ndarray
"""A value for each context variable: by name, in a mapping or a named tuple, or else in their order."""


@runtime_checkable
class NamedFields(Protocol):
    """A named tuple."""

    def _asdict(self) -> dict[Label, Label]: ...


class Columns(NamedTuple):
    """Where the numbers of the states, the actions and the context lie along the last axis of ``readings``.

    In `Steps` they come after those of the following states.
    """

    states: slice
    actions: slice
    context: slice

    @classmethod
    def of(cls, first: int, *counts: int) -> "Columns":
        edges = np.cumsum([first, *counts]).tolist()
        return cls(*map(slice, edges, edges[1:]))

    @property
    def width(self) -> int:
        return self.context.stop


class Grids(NamedTuple):
    """Turns the numbers of some variables, along a last axis, into positions and back, in NumPy or JAX.

    A variable that is not ``real`` keeps its position, and its number is NaN.
    """

    real: np.ndarray
    low: np.ndarray
    step: np.ndarray
    last: np.ndarray

    @classmethod
    def of(cls, variables: Sequence[Variable]) -> "Grids":
        spaces = [one.labels for one in variables]
        scales = [(one[0], one.step) if isinstance(one, Grid) else (0.0, 1.0) for one in spaces]
        real = np.array([isinstance(one, Grid) for one in spaces])
        low, step = np.array(scales).T
        return cls(real, low, step, np.array([len(one) - 1 for one in spaces]))

    def nearest[A: Array](self, positions: Array, numbers: A, shift: np.ndarray | float = 0.5) -> A:
        """Return the positions with the nearest point's wherever a real variable's number is known."""
        xp, known = numbers.__array_namespace__(), self.real & (numbers == numbers)
        exact = (xp.where(known, numbers, self.low) - self.low) / self.step
        return xp.where(known, xp.clip(xp.floor(exact + shift), 0, self.last), positions).astype(np.int32)

    def around[A: Array](self, positions: Array, numbers: A) -> A:
        """Return rows of positions whose average of any table interpolates it linearly at the numbers."""
        return self.nearest(positions, numbers, DITHERS)

    def average[A: Array](self, rows: A) -> tuple[A, A]:
        """Return the positions and the numbers that interpolate what was chosen at each row of `around`."""
        xp = rows.__array_namespace__()
        numbers = xp.where(self.real, self.low + self.step * rows.mean(0), xp.nan)
        return self.nearest(rows[len(rows) // 2], numbers), numbers


def read_context(given: Mapping[Label, object] | None, others: Sequence[Label] = ()) -> tuple[Variable, ...]:
    """Return the checked context variables, whose names must differ from some ``others``."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"context must map each name to an Interval or a list of labels, not {given!r}")
    variables = list[Variable]()
    for name, values in (given or {}).items():
        if not isinstance(name, str) or name in {*_TAKEN, *map(text, others)} or name.startswith("parent"):
            raise InputError(f"{name!r} cannot name a context variable, which needs text that is not taken")
        labels = space(values, f"the values of context variable {name!r}", 2)
        variables.append(Variable(name, "context", labels, len(variables), "context variable"))
    return tuple(variables)


def checked_context(variables: Sequence[Variable], context: GivenContext | None) -> np.ndarray:
    """Return each real variable's number, and the position of each other's label."""
    names = [one.name for one in variables]
    if context is None and names:
        raise InputError(f"the structure has a context, so give context={{{names[0]!r}: ...}}")
    if context is not None and not names:
        raise InputError("the structure has no context: declare it with Structure(..., context={...})")
    if isinstance(context, NamedFields):
        context = context._asdict()
    elif isinstance(context, tuple | list | np.ndarray):
        if len(context := np.array(context, object).ravel().tolist()) != len(names):
            raise InputError(f"the context needs one value for each of {listed(names)}")
        context = dict(zip(names, context, strict=True))
    values = by_name({} if context is None else context, names, "context variable", "the context")
    pairs = zip(variables, values.values(), strict=True)
    return np.array([one.number(value) if one.interval else one.index(value) for one, value in pairs], float)
