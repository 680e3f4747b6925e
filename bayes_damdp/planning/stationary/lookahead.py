"""What a model pays, and where it leads, in a batch of states.

Arrays here have a column per state, so that each operation runs along contiguous memory.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.chance import draw_outcomes
from bayes_damdp.planning.recorded.kernels import Array


class Shifts(NamedTuple):
    """How far the state variables, or the action variables, move each table from its first row."""

    codes: np.ndarray
    owners: np.ndarray
    bases: np.ndarray
    parents: np.ndarray
    strides: np.ndarray

    @classmethod
    def of(cls, structure: FactoredStructure, first: int, count: int) -> "Shifts":
        """Return those of ``count`` variables, from the one numbered ``first``."""
        _, owners, bases, strides = structure.addresses
        strides = strides * ((first <= owners) & (owners < first + count))
        used = np.argsort(strides == 0, axis=1, kind="stable")[:, : max((strides > 0).sum(1).max(), 1)]
        pairs = np.stack(
            [np.take_along_axis((strides > 0) * one, used, 1) for one in (owners - first, bases)]
        )
        distinct, parents = np.unique(pairs.reshape(2, -1), axis=1, return_inverse=True)
        strides = np.take_along_axis(strides, used, 1)
        return cls(structure.codes, distinct[0], distinct[1], parents.reshape(used.shape).T, strides.T)

    def __call__(self, values: Array) -> Array:
        """Return a row per reward term and then per state variable, in NumPy or JAX."""
        xp = values.__array_namespace__()
        coded = xp.take(self.codes, self.bases[:, None] + values[self.owners], mode="clip")
        slots = zip(self.parents, self.strides, strict=True)
        return sum(coded[parents] * strides[:, None] for parents, strides in slots)


class Lookahead:
    """Finds the reward entries and the transition rows of a structure.

    Attributes
    ----------
    variables, values
        The *indicators*: one for each value of each state variable but its first.
    """

    def __init__(self, structure: FactoredStructure) -> None:
        count, self.terms = len(structure.states), len(structure.rewards)
        self._offsets, self._by_state = structure.addresses.offset[:, None], Shifts.of(structure, 0, count)
        self.by_action = Shifts.of(structure, count, len(structure.actions))
        self.sizes = np.array(structure.state_shape)[:, None]
        pairs = [(at, value) for at, size in enumerate(structure.state_shape) for value in range(1, size)]
        self.variables, self.values = np.array(pairs, np.int32).reshape(-1, 2).T

    def by_state(self, states: Array) -> Array:
        """Return where each table is read, before `by_action` is added."""
        return self._offsets + self._by_state(states)

    def locate(self, states: Array, actions: Array) -> tuple[Array, Array]:
        """Return each term's entry, and each state variable's row."""
        found = self.by_state(states) + self.by_action(actions)
        return found[: self.terms], found[self.terms :]

    def move(self, model: Array, rows: Array, uniforms: Array) -> Array:
        """Return the next states, given each variable's transition row and a uniform draw for it."""
        return draw_outcomes(model, rows, self.sizes, self.sizes.max(), uniforms)

    def indicators(self, states: Array) -> Array:
        return (states[self.variables] == self.values[:, None]).astype(float)

    def chances(self, model: Array, rows: Array) -> Array:
        """Return the probability that each indicator is 1 after the step."""
        return model[rows[self.variables] + self.values[:, None]]


lookahead = lru_cache(maxsize=16)(Lookahead)


class Reads(NamedTuple):
    """Some shifted reads of tables, each made once: an action changes few of the rows that are read.

    ``which`` has the shape of the reads that were asked for, and gives each one's place among those made.
    """

    tables: np.ndarray
    shifts: np.ndarray
    which: np.ndarray

    @classmethod
    def of(cls, tables: np.ndarray, shifts: np.ndarray) -> "Reads":
        span = np.int64(shifts.max() + 1)
        distinct, which = np.unique(tables * span + shifts, return_inverse=True)
        read, moved = np.array(np.divmod(distinct, span), np.int32)
        return cls(read, moved, which.reshape(shifts.shape))

    def __call__(self, vector: Array, by_state: Array) -> Array:
        xp = by_state.__array_namespace__()
        return xp.take(vector, by_state[self.tables] + self.shifts[:, None], mode="clip")
