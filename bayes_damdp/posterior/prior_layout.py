"""Which entries each prior covers."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from bayes_damdp.model import Layout, Network, Observations
from bayes_damdp.model.labels import digest
from bayes_damdp.priors import Block, Prior, Statistics
from bayes_damdp.priors.block import concatenate
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.protocol import traits_of
from bayes_damdp.priors.rows import ObservedRows


class PriorLayout:
    """How the cells of a posterior divide among its priors. It holds none of their numbers.

    Attributes
    ----------
    structure
        The structure that models are drawn for.
    declared
        The same before any prior gave its nodes tables of their own.
    layout
        Its classes, and any others that the posterior has learned of elsewhere.
    blocks, cells
        Each prior's block, and where in ``layout`` its cells are.
    values
        Every reward value that some prior lists.
    """

    def __init__(
        self,
        structure: Network,
        declared: Network,
        layout: Layout,
        blocks: Sequence[Block],
        bound: Sequence[Prior],
    ) -> None:
        self.structure, self.declared, self.layout, self.blocks = structure, declared, layout, tuple(blocks)
        self.cells = [
            layout.cells(table.signature for table in block.classes)[block.kept] for block in blocks
        ]
        listed = [np.asarray(traits_of(prior).values, float) for prior in bound]
        self.values = np.unique(np.concatenate(listed))
        self.columns = [np.searchsorted(self.values, values) for values in listed]
        self.placement = layout.cells(structure.layout.classes)
        # Cells that are not drawn cannot occur, so any finite number will do for them.
        sources = np.zeros(layout.size, np.int32)
        sources[np.concatenate(self.cells)] = np.arange(sum(map(len, self.cells)))
        self._sources = sources[self.placement]

    @cached_property
    def fingerprint(self) -> str:
        return digest(
            self.structure.fingerprint,
            self.declared.fingerprint,
            self.placement,
            self.values,
            *self.cells,
            0,
            *self.columns,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PriorLayout) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def place(self, observations: Observations) -> Observations:
        """Return observations on the structure with their cells moved to the posterior's layout."""
        if self.layout.size == self.structure.layout.size:
            return observations
        xp = observations.cell.__array_namespace__()
        moved = xp.take(self.placement, observations.cell, mode="clip")
        return observations._replace(cell=xp.where(observations.cell < 0, -1, moved))

    def within(self, number: int, placed: ObservedRows) -> ObservedRows:
        """Return observations with their cells counted within one block, and -1 for those of others."""
        xp, own = placed.cell.__array_namespace__(), np.full(self.layout.size + 1, -1, np.int32)
        own[self.cells[number]] = np.arange(len(self.cells[number]))
        return placed._replace(cell=xp.asarray(own)[placed.cell])

    def divide(self, statistics: Statistics) -> list[Statistics]:
        """Return each block's statistics."""
        parts = []
        for cells, columns in zip(self.cells, self.columns, strict=True):
            measured, paid = cells[cells < self.layout.measured], cells[cells < self.layout.rewards]
            mean, squares = _take(statistics.mean, measured), _take(statistics.squares, measured)
            parts.append(
                Statistics(
                    _take(statistics.count, cells),
                    mean,
                    squares,
                    _take(statistics.histogram, paid)[:, columns],
                )
            )
        return parts

    def assemble(self, parts: Sequence[Array]) -> Array:
        """Return the structure's model vector from each block's cells."""
        return self.structure.layout.completed(self.gather(parts).T).T

    def gather(self, parts: Sequence[Array]) -> Array:
        """Return each block's cells in the structure's order, before terminal states fix any."""
        return _take(concatenate(parts), self._sources)


def _take(array: Array, cells: np.ndarray) -> Array:
    first = int(cells[0]) if len(cells) else 0
    return array[first : first + len(cells)] if (np.diff(cells) == 1).all() else array[cells]
