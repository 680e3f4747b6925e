"""Single observations laid out so that a longer log needs no new compilation.

They are read a chunk at a time, as far as there are any, by a loop whose length is data.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import TableClass
from bayes_damdp.model.functions.inputs import ROW, Inputs
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.rows import ObservedRows

CHUNK, LEAST_CHUNK = 1024, 64
"""The rows in a chunk, which its classes share; and the fewest that each has."""
ROOM = 256
"""The chunks that there is room for at first. It grows eightfold."""

type Sites = Mapping[str, Array]


class ClassChunks(NamedTuple):
    """One class's distinct observations by chunk and row: their inputs, and how often each was made."""

    at: Inputs
    entry: Array
    value: Array
    weight: Array


class Chunks(NamedTuple):
    """The observations of each of a block's classes. The first ``used`` chunks hold any."""

    classes: list[ClassChunks]
    used: Array

    @classmethod
    def of(cls, block: Block, rows: ObservedRows) -> "Chunks":
        """Lay out a block's observations. Equal ones are read once."""
        columns = np.nan_to_num(np.column_stack(jax.tree.leaves((*rows[:3], rows.inputs))), nan=np.inf)
        _, first, weight = np.unique(columns, axis=0, return_index=True, return_counts=True)
        starts, size = (
            rows.cell[first].searchsorted(block.edges),
            max(CHUNK // len(block.classes), LEAST_CHUNK),
        )
        used, room = -(-np.diff(starts).max() // size), ROOM
        while room < used:
            room *= 8

        def spread(array: Array, padding: float | None = None) -> np.ndarray:
            whole = np.zeros(room * size, array.dtype)
            # Any real row is a safe input for the rows that pad.
            whole[: used * size], whole[: len(array)] = array[0] if padding is None else padding, array
            return whole.reshape(room, size)

        classes = []
        for table, offset, own in zip(
            block.classes, block.edges, map(slice, starts, starts[1:]), strict=False
        ):
            seen, counts = jax.tree.map(lambda array, at=first[own]: array[at], rows), 1.0 * weight[own]
            if not len(counts):
                seen, counts = (
                    jax.tree.map(lambda array: np.zeros((1, *array.shape[1:]), array.dtype), rows),
                    np.zeros(1),
                )
            entry = np.maximum(seen.cell - offset, 0).astype(np.int32)
            at = jax.tree.map(spread, inputs_at(table, entry, seen.time, seen.inputs))
            entries = spread(np.where(counts > 0, entry, -1).astype(np.int32), -1)
            classes.append(ClassChunks(at, entries, spread(seen.value), spread(counts, 0)))
        return cls(classes, np.array(used, np.int32))

    def total(self, of_chunk: Callable[[Sites, list[ClassChunks]], Array], sites: Sites) -> Array:
        """Return the sum over the chunks of a function of some sites.

        A loop whose length is data has no reverse-mode gradient, so each turn takes its own.
        """
        real = {name: value for name, value in sites.items() if jnp.issubdtype(value.dtype, jnp.floating)}
        fixed = jax.lax.stop_gradient(real)

        def add(number: Array, sums: tuple[Array, Sites]) -> tuple[Array, Sites]:
            chunk = jax.tree.map(lambda array: jnp.asarray(array)[number], self.classes)
            own = jax.value_and_grad(lambda moved: of_chunk({**sites, **moved}, chunk))(fixed)
            return jax.tree.map(jnp.add, sums, own)

        nothing = jnp.zeros(()), jax.tree.map(jnp.zeros_like, fixed)
        total, gradient = jax.lax.fori_loop(0, self.used, add, nothing)
        return total + sum((gradient[name] * (real[name] - fixed[name])).sum() for name in real)


def inputs_at(table: TableClass, entry: Array, time: Array | float, numbers: Array | None) -> Inputs:
    """Return a function's inputs at some entries of a class's table, and `TableClass.at`'s numbers."""
    return table.at(entry, numbers) | {"time": time + 0.0 * entry, ROW: entry // table.outcomes}
