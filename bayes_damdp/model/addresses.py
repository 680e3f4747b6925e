"""Which entry of a flat vector each table is read at, in NumPy or JAX."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from bayes_damdp.model.arrays import Array


class Addresses(NamedTuple):
    """For each of several tables, an ``offset`` and some terms to add to it, which are padded with stride 0.

    A term is ``stride * codes[base + cells[owner]]``. The cells are the nodes' or the variables' values.
    """

    offset: np.ndarray
    owner: np.ndarray
    base: np.ndarray
    stride: np.ndarray

    def find[A: Array](self, codes: A, cells: Array) -> A:
        """Return the entries, given the codes, and the cells along the last axis."""
        return cast(A, self.offset + (self.stride * codes[self.base + cells[..., self.owner]]).sum(-1))

    def find_known[A: Array](self, codes: Array, cells: A) -> A:
        """Return the entries as `find` does, but -1 for each that depends on something unknown.

        A cell is -1 where the state is unknown, and -2 less the state where only the action is.
        """
        xp, read = cells.__array_namespace__(), cells[..., self.owner]
        # Padding can point before the start. Unlike `take`, indexing keeps a long axis innermost in memory.
        values = codes[xp.maximum(self.base + read, 0)]
        found = self.offset + (self.stride * values).sum(-1, dtype=self.offset.dtype)
        return xp.where(((read != -1) & (values >= 0) | (self.stride == 0)).all(-1), found, -1)


def addresses(offsets: Sequence[int], terms: Sequence[Sequence[tuple[int, int, int]]]) -> Addresses:
    """Pad each table's (owner, base, stride) terms to one width."""
    width = max(1, *map(len, terms))
    padded = np.array([(*row, *[(0, 0, 0)] * (width - len(row))) for row in terms], np.int32)
    return Addresses(np.array(offsets, np.int32), *np.moveaxis(padded, -1, 0))
