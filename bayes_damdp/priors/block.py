"""The entries that one prior covers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import ByClass, TableClass, arrays, own_key
from bayes_damdp.model.labels import Label, digest
from bayes_damdp.priors.numerics import Array

type Numbers = ArrayLike | Sequence[Numbers]
type Parameter = Numbers | Mapping[Label, Numbers] | Mapping[str, Numbers]
"""What users give a prior: a number, an array shaped like a table or its last axes, or either by class."""


class Block:
    """Some classes' entries as one vector: class after class, each table in row-major order.

    Attributes
    ----------
    classes
        The classes covered.
    kept
        Which of their entries the vector holds. A learning loop leaves out rows that cannot occur.
    edges
        Where each class starts among all their entries, and where the last ends.
    size
        The vector's length.
    """

    def __init__(self, classes: Sequence[TableClass], kept: np.ndarray | None = None) -> None:
        self.classes = tuple(classes)
        self.edges = np.cumsum([0, *(table.size for table in classes)])
        self.kept = np.arange(self.edges[-1]) if kept is None else kept
        self.size = len(self.kept)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the classes and entries, so that a prior can hold its block without compiling again."""
        tables = [
            (c.signature, c.definition, c.members, c.reward_range, digest(c.bins)) for c in self.classes
        ]
        return digest(tables, self.kept)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def contexts(self) -> "Block":
        """Return the block with one entry per row, over which `spread` lays a parameter of rows."""
        first = np.concatenate([np.arange(table.size) % table.outcomes == 0 for table in self.classes])
        tables = [
            replace(table, kind="reward", axes=table.axes[:-1]) if table.kind == "transition" else table
            for table in self.classes
        ]
        return Block(tables, (np.cumsum(first) - 1)[self.kept[first[self.kept]]])

    @property
    def outcomes(self) -> int:
        """Entries per row. It is the same for all the classes unless the prior batches them otherwise."""
        return self.classes[0].outcomes

    def rows[A: Array](self, vector: A) -> list[A]:
        """Cut a vector into matrices of its tables' rows: one for each run of equally wide classes."""
        widths = [table.outcomes for table in self.classes]
        runs = [at for at, width in enumerate(widths) if at == 0 or width != widths[at - 1]]
        cuts = pairwise([*np.searchsorted(self.kept, self.edges[runs]), self.size])
        return [
            cast(A, vector[start:stop].reshape(-1, widths[at]))
            for at, (start, stop) in zip(runs, cuts, strict=True)
            if stop > start
        ]

    def require(self, kind: str, prior: object) -> None:
        """Refuse classes of another kind than ``"transition"`` or ``"reward"``."""
        for table in self.classes:
            if table.kind != kind:
                raise InputError(
                    f"class {table.name!r} holds {table.kind}s, but {type(prior).__name__} is for {kind}s"
                )

    def spread(
        self, value: Parameter, name: str, *, positive: bool = False, last: tuple[int, ...] = ()
    ) -> np.ndarray:
        """Return a prior's parameter per entry, with ``last`` further axes.

        ``value`` is a number, an array whose shape is the end of each table's, or a mapping from class
        key to either.
        """
        parts = []
        for table in self.classes:
            where, shape = f"the {name} of class {table.name!r}", (*table.shape, *last)
            array = arrays.numbers(self.entry(value, table, name), where)
            declared, first = (*table.declared_shape, *last), len(shape) - array.ndim
            if first < 0 or array.shape not in (shape[first:], declared[first:]):
                raise InputError(f"{where} must have shape {declared}, or its last axes, not {array.shape}")
            if array.shape != shape[first:]:  # what is added is fixed, so any valid number will do
                array = np.pad(array, [(0, more) for more in np.subtract(shape[first:], array.shape)], "edge")
            if positive and (array <= 0).any():
                raise InputError(f"{where} must be positive")
            parts.append(np.broadcast_to(array, shape).reshape(-1, *last))
        return np.concatenate(parts)[self.kept]

    @staticmethod
    def entry[One](value: One | Mapping[Label, One] | Mapping[str, One], table: TableClass, name: str) -> One:
        """Return one class's part of a parameter that may be given by class key."""
        if not isinstance(value, Mapping):
            return value
        by_class: Mapping[Label, One] = ByClass.portable(value)
        if (key := key_in(by_class, table)) is None:
            raise InputError(f"the prior has no {name} for class {table.name!r}")
        return by_class[key]

    def support(self) -> np.ndarray:
        """Return for each entry whether its outcome is in its class's `TableClass.support`."""
        return np.concatenate([np.tile(c.support, c.size // c.outcomes) for c in self.classes])[self.kept]

    def split(self, vector: Array, axis: int = 0) -> dict[str, np.ndarray]:
        """Return tables by class key from an array with the entries along ``axis``; 0 in those not kept."""
        whole = np.asarray(vector)
        before, after = whole.shape[:axis], whole.shape[axis + 1 :]
        if self.size < self.edges[-1]:
            whole = np.zeros((*before, self.edges[-1], *after), whole.dtype)
            np.moveaxis(whole, axis, 0)[self.kept] = np.moveaxis(np.asarray(vector), axis, 0)
        parts = zip(self.classes, np.split(whole, self.edges[1:-1], axis), strict=True)
        return {table.signature: part.reshape((*before, *table.shape, *after)) for table, part in parts}

    def reward_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the low and the high bound on each entry's mean reward."""
        bounds = np.repeat([table.reward_range for table in self.classes], np.diff(self.edges), axis=0)
        return bounds[self.kept, 0], bounds[self.kept, 1]

    def describe(self, cell: int) -> str:
        """Return an entry's class and labels as text."""
        at = np.searchsorted(self.edges, self.kept[cell], side="right") - 1
        table = self.classes[at]
        return f"class {table.name!r} at {table.describe(self.kept[cell] - self.edges[at])}"


def key_in(given: Mapping[Label, object], table: TableClass) -> Label | None:
    """Return the key under which a mapping has a class: its signature, its name, or a member's name."""
    return next((key for key in (table.signature, table.name, *table.members) if key in given), None)


def fits(value: object, root: TableClass) -> bool:
    """Return whether a parameter is for a root too: it names its class, or has no axes for parents."""
    if isinstance(value, Mapping):
        return key_in(ByClass.portable(value), root) is not None
    return arrays.numbers(value, "a parameter of the prior for transitions").ndim <= 1


def family(table: TableClass) -> str:
    """Return the key of the class that a node's own table was split from; any other table's own key."""
    if not table.members:
        return table.signature.rpartition("@")[0] or table.signature
    return (
        table.signature.removesuffix(own_key("", table.members[0]))
        if len(table.members) == 1
        else table.signature
    )


def concatenate(parts: Sequence[Array]) -> Array:
    """Join vectors, in NumPy if they all are."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    # XLA would fuse the work on both sides into one loop that branches per cell and does not vectorise.
    return jax.lax.optimization_barrier(jnp.concatenate(jax.lax.optimization_barrier(list(parts))))
