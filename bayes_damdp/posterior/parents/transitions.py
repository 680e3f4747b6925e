"""One child's observed transitions, counted under any set of parents."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_damdp.model import Conditional, Episode, Network, Parent, Steps
from bayes_damdp.model.labels import Label


class Transitions(NamedTuple):
    """What a child and some possible parents were, as positions among their labels.

    Attributes
    ----------
    parents
        By the name of the `Parent`.
    child, outcomes
        The next states, and how many there can be.
    repeats
        How often each was seen; None for once.
    """

    parents: dict[str, np.ndarray]
    child: np.ndarray
    outcomes: int
    repeats: np.ndarray | None = None

    @classmethod
    def at(cls, conditional: Conditional, entries: np.ndarray) -> "Transitions":
        """Return the transitions at some entries of a conditional's table."""
        shape = _shape(conditional)
        *values, child = (part.astype(np.int32) for part in np.unravel_index(entries, shape))
        names = (parent.name for parent in conditional.parents)
        return cls(dict(zip(names, values, strict=True)), child, shape[-1])

    @classmethod
    def counted(cls, conditional: Conditional, counts: np.ndarray) -> "Transitions":
        """Return the transitions in a conditional's flat table of counts."""
        return cls.at(conditional, seen := np.flatnonzero(counts))._replace(repeats=counts[seen])

    def counts(self, parents: Sequence[Parent]) -> np.ndarray:
        """Return the flat table of counts over these parents and then the child."""
        entries, size = self.child, self.outcomes
        for parent in reversed(parents):
            entries, size = entries + size * self.parents[parent.name], size * len(parent.labels)
        return np.bincount(entries, self.repeats, size).astype(int, copy=False)


class Recorded:
    """A structure's transitions in some episodes or steps, or in none."""

    def __init__(self, structure: Network, record: Episode | Steps | None) -> None:
        self._structure, conditionals = structure, structure.conditionals
        blank = np.zeros((0, len(conditionals)), int)
        parts = (blank,) * 3 if record is None else (structure.observe(record).cell, *record[:2])
        cells, states, actions = (np.ascontiguousarray(part.T, np.int32) for part in parts)
        self._columns = {"state": states, "action": actions}
        # A node's transition comes after its reward, and so is the one that stays.
        self._cells = {one.member: own for one, own in zip(conditionals, cells, strict=True)}

    def count(self, child: Label) -> int:
        """Return how many were observed of a child with its certain parents."""
        return int((self._cells[child] >= 0).sum())

    def transitions(self, conditional: Conditional) -> Transitions:
        """Return those in which the parents of a conditional from `Network.given` are known as well."""
        certain, cells = self._structure.conditional(conditional.member), self._cells[conditional.member]
        rows = np.flatnonzero(cells >= 0)
        seen = Transitions.at(certain, cells[rows] - self._structure.layout.offsets[certain.signature])
        added = {
            one.name: self._values(one, rows) for one in conditional.parents if one.name not in seen.parents
        }
        known = np.all([rows >= 0, *(values >= 0 for values in added.values())], 0)
        parents = {name: values[known] for name, values in (seen.parents | added).items()}
        return seen._replace(parents=parents, child=seen.child[known])

    def _values(self, parent: Parent, rows: np.ndarray) -> np.ndarray:
        read = [self._columns[variable.role][variable.column, rows] for variable in parent.variables]
        return np.where(np.min(read, 0) >= 0, parent.code[*read], -1)


def table_size(conditional: Conditional) -> int:
    """Return the entries of a transition's table, without building it."""
    return math.prod(_shape(conditional))


def _shape(conditional: Conditional) -> list[int]:
    return [*(len(parent.labels) for parent in conditional.parents), len(conditional.child.labels)]
