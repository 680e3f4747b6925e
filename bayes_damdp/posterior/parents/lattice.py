"""Where the tables of all the families lie in padded arrays, and how those follow from the union's tables."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import groupby
from operator import add
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as barrier

from bayes_damdp.errors import InputError
from bayes_damdp.model import Network
from bayes_damdp.model.labels import Label, digest
from bayes_damdp.posterior.parents.families import Families, TableKey
from bayes_damdp.priors import Block
from bayes_damdp.priors.numerics import Array, log_beta

SHORT_AXIS = 12
"""Up to this length, adding an axis's slices is several times faster than reducing over it."""


class Shape(NamedTuple):
    """A child's table over the union: each parent's size, whether it is a candidate, and how many can be."""

    sizes: tuple[int, ...]
    optional: tuple[bool, ...]
    room: int
    outcomes: int

    def walk(self, table: Array, absent: Callable[..., Array]) -> Array:
        """Return the rows of every family, given a flat table for each of some children.

        Parent by parent, the rows so far either take its axis in, or are reduced over it by ``absent``.
        They are kept by how many candidates they have taken, so none is made that has too many.
        """
        xp, by_taken = table.__array_namespace__(), [table]
        for at, (size, optional) in enumerate(zip(self.sizes, self.optional, strict=True)):
            taking = [rows.reshape(len(rows) * size, -1) for rows in by_taken]
            if optional:
                without = [absent(rows.reshape(len(rows), size, -1), at) for rows in by_taken]
                joined = [xp.concat(pair) for pair in zip(without[1:], taking, strict=False)]
                taking = [without[0], *joined, taking[-1]][: self.room + 1]
            by_taken = taking
        return xp.concat(by_taken)


class Lattice:
    """The arrays that a compiled Gibbs step reads. Lattices with the same arrays share compiled code.

    A child's rows are those of its families' tables, end to end. A child's counts have the axes (outcome,
    row), and the tables' the axes (outcome, row of any table). The last of those rows is for padding.

    Attributes
    ----------
    concentration
        The tables' Dirichlet priors.
    family, table_row
        By child and row: the family that it belongs to, and its row of a table.
    log_prior
        By child and family.
    """

    def __init__(self, families: Families, union: Network, block: Block) -> None:
        self.coupled, self.kept, self._size = bool(families.coupled), block.kept, int(block.edges[-1])
        children = [table.members[0] for table in block.classes]
        width = max(table.outcomes for table in block.classes)
        priors = [_rows(families, key, width) for key in families.tables]
        self.concentration = np.concatenate([*priors, np.eye(1, width)]).T
        ends = np.cumsum([len(rows) for rows in priors])
        spans = {
            key: np.arange(end - len(rows), end)
            for key, rows, end in zip(families.tables, priors, ends, strict=True)
        }
        rows = [[spans[family.table] for family in families.of[child]] for child in children]
        self.table_row = _padded([np.concatenate(own) for own in rows], ends[-1])
        self.log_prior = _padded([families.log_priors(child) for child in children], -np.inf)
        self._length = _padded([np.array(list(map(len, own))) for own in rows], 0)
        self._start = self._length.cumsum(1) - self._length
        self.family = _padded([np.repeat(np.arange(len(n)), n) for n in self._length], self._length.shape[1])
        self.own_concentration = np.moveaxis(self.concentration[:, self.table_row], 0, 1)
        before = log_beta(self.concentration.T)[self.table_row]
        self.log_prior_apart = self.log_prior - [
            np.bincount(family, own, len(length) + 1)[:-1]
            for family, own, length in zip(self.family, before, self._length, strict=True)
        ]
        self._lay_out(families, union, children, width)
        arrays = self.concentration, self.table_row, self.log_prior, self.kept, self._sources, self._strides
        self.fingerprint = digest(self._runs, self.coupled, *arrays)

    def _lay_out(self, families: Families, union: Network, children: Sequence[Label], width: int) -> None:
        """Find where `Shape.walk` puts each child's entries, and each family's stride along each parent."""
        shapes = [_shape(families, union, child) for child in children]
        self._runs = [(shape, len(list(run))) for shape, run in groupby(shapes)]
        self._sources = np.full((len(children), width, self.family.shape[1]), -1)
        self._strides = np.zeros((*self.log_prior.shape, max(len(shape.sizes) for shape in shapes)), int)
        first = walked = 0
        for shape, count in self._runs:
            # Walking each row's child and parents' values, with -1 for an absent one, tells where it ends up.
            grid = np.moveaxis(np.indices((count, *shape.sizes), np.int32), 0, -1).reshape(count, -1)
            labels = np.asarray(shape.walk(grid, partial(_marked, 1 + len(shape.sizes))))
            for at, child in enumerate(children[first : first + count], first):
                places = np.flatnonzero(labels[:, 0] == at - first)
                values, certain = labels[places, 1:], families.structure.scope(child)
                scope = union.scope(child)
                for number, family in enumerate(families.of[child]):
                    has = np.array([parent in (*certain, *family.added) for parent in scope], bool)
                    sizes, own = np.where(has, shape.sizes, 1), ((values >= 0) == has).all(1)
                    strides = self._strides[at, number, : len(has)] = has * (sizes.prod() // sizes.cumprod())
                    entries = walked + places[own] * shape.outcomes + np.arange(shape.outcomes)[:, None]
                    rows = self._start[at, number] + values[own] @ strides
                    self._sources[at][: shape.outcomes, rows] = entries
            first, walked = first + count, walked + len(labels) * shape.outcomes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lattice) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def marginals(self, counts: Array) -> jax.Array:
        """Return the counts of every family, by child, outcome and row, given those of the block."""
        counts, parts, start = jnp.asarray(counts, float), [], 0
        if len(self.kept) < self._size:
            counts = jnp.zeros(self._size).at[self.kept].set(counts)
        for shape, count in self._runs:
            stop = start + count * math.prod(shape.sizes) * shape.outcomes
            parts.append(shape.walk(counts[start:stop].reshape(count, -1), _summed).ravel())
            start = stop
        walked = barrier(jnp.concat([*barrier(parts), jnp.zeros(1)]))
        return jnp.take(walked, self._sources % len(walked), mode="clip")

    def by_family(self, child: jax.Array, rows: jax.Array) -> jax.Array:
        """Return the sum over each of a child's families of a number for each row."""
        families = jnp.asarray(self.family)[child]
        return jax.ops.segment_sum(rows, families, self.log_prior.shape[1], indices_are_sorted=True)

    def pooled(self, counts: jax.Array, graph: Array) -> jax.Array:
        """Return each table's counts in a graph."""
        return self.moved(jnp.zeros(self.concentration.shape), counts, jnp.arange(len(counts)), graph, 1)

    def moved(
        self, pooled: jax.Array, counts: jax.Array, child: Array, family: Array, sign: int
    ) -> jax.Array:
        """Return the tables' counts with those of some children's families added or taken away."""
        start, length = (jnp.asarray(part)[child, family][..., None] for part in (self._start, self._length))
        steps, child = np.arange(self._length.max()), jnp.asarray(child)[..., None]
        rows = jnp.minimum(start + steps, counts.shape[-1] - 1)
        own = jnp.moveaxis(counts[child, :, rows], -1, 0) * (sign * (steps < length))
        return pooled.at[:, jnp.asarray(self.table_row)[child, rows]].add(own)

    def repeated(self, tables: jax.Array, graph: jax.Array) -> jax.Array:
        """Return the block's vector in which each child's table is its family's, repeated."""
        starts = np.take_along_axis(self.table_row, self._start * (self._length > 0), 1)
        return self._spread(tables, jnp.asarray(starts)[np.arange(len(graph)), graph], graph)

    def summed(self, entries: jax.Array) -> jax.Array:
        """Return the block's vector that repeats and adds every family's entries, laid out as the counts."""
        children, _, rows = entries.shape
        flat = jnp.pad(entries.swapaxes(0, 1).reshape(-1, children * rows), ((0, 0), (0, 1)))
        # A family that a child does not have has no strides, and reads the zeros at the end.
        starts = self._start + rows * np.arange(children)[:, None]
        starts[self._length == 0] = children * rows

        def add_family(family: jax.Array, total: jax.Array) -> jax.Array:
            return total + self._spread(flat, jnp.asarray(starts)[:, family], jnp.full(children, family))

        return jax.lax.fori_loop(0, starts.shape[1], add_family, jnp.zeros(len(self.kept)))

    def _spread(self, tables: jax.Array, starts: jax.Array, graph: jax.Array) -> jax.Array:
        """Return the block's vector, given the row of ``tables`` at which each child's family starts."""
        strides, parts, first = jnp.asarray(self._strides)[np.arange(len(graph)), graph], [], 0
        for shape, count in self._runs:
            rows = starts[first : first + count, None]
            for at, size in enumerate(shape.sizes):
                steps = strides[first : first + count, at, None, None] * np.arange(size)
                rows = (rows[..., None] + steps).reshape(count, -1)
            parts.append(jnp.take(tables.T[:, : shape.outcomes], rows, 0, mode="clip").ravel())
            first += count
        whole = jnp.concat(parts)
        return whole[self.kept] if len(self.kept) < self._size else whole


def _shape(families: Families, union: Network, child: Label) -> Shape:
    scope, certain = union.scope(child), families.structure.scope(child)
    sizes = (math.prod(len(axis.labels) for axis in union.given(child, [name]).parents) for name in scope)
    room, outcomes = len(families.of[child][-1].added), len(union.conditional(child).child.labels)
    return Shape(tuple(sizes), tuple(name not in certain for name in scope), room, outcomes)


def _summed(rows: jax.Array, at: int) -> jax.Array:
    return reduce(add, jnp.unstack(rows, axis=1)) if rows.shape[1] <= SHORT_AXIS else rows.sum(1)


def _marked(columns: int, rows: np.ndarray, at: int) -> np.ndarray:
    return np.where(np.arange(rows.shape[-1]) % columns == 1 + at, -1, rows[:, 0])


def _rows(families: Families, key: TableKey, width: int) -> np.ndarray:
    if (rows := families.tables[key].concentration) is None:
        raise InputError(
            f"an agent draws the parents of {families.tables[key].table.members[0]!r} in compiled code, "
            "which needs a Dirichlet prior for its transitions"
        )
    return np.pad(rows, ((0, 0), (0, width - rows.shape[1])))


def _padded(rows: Sequence[np.ndarray], filler: float) -> np.ndarray:
    longest = max(map(len, rows))
    return np.array([np.pad(row, (0, longest - len(row)), constant_values=filler) for row in rows])
