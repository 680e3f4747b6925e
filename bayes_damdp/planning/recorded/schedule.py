"""Recorded operations arranged for execution: like operations in batches, like stages in loops."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bayes_damdp.planning.recorded.algebra import Algebra, Apply, Read, Table
from bayes_damdp.planning.recorded.kernels import Kernel

type Place = tuple[int, int]
"""A register and a row in it. A register holds a batch of tables of one size."""


class Positions(tuple[int, ...]):
    """Some rows of a batch."""

    @cached_property
    def selector(self) -> slice | np.ndarray:
        return selector(np.array(self, np.int32))


def selector(rows: np.ndarray) -> slice | np.ndarray:
    """Return some positions, as a slice if they are consecutive."""
    first = int(rows[0])
    consecutive = rows[-1] - first == len(rows) - 1 and (np.diff(rows) == 1).all()
    return slice(first, first + len(rows)) if consecutive else rows


class Pick(NamedTuple):
    """A batch gathered from registers: rows from each, then reordered unless ``order`` is None."""

    parts: tuple[tuple[int, Positions], ...]
    order: Positions | None


class Batch(NamedTuple):
    kernel: Kernel
    operands: tuple[Pick, ...]
    tables: int
    cells: int


class Routine(NamedTuple):
    """A stage's code. Its registers are the incoming carry, then a read from each pool, then its batches."""

    incoming: tuple[tuple[int, int], ...]
    pools: tuple[tuple[int, int], ...]
    batches: tuple[Batch, ...]
    carry: tuple[Pick, ...]
    outputs: tuple[Pick, ...]


class Segment(NamedTuple):
    """Consecutive stages with one routine. ``rows`` says, per pool, which tables each stage reads."""

    routine: Routine
    repeats: int
    rows: tuple[np.ndarray, ...]


class Schedule:
    """Collects the operations of an `Algebra`, one stage at a time.

    Attributes
    ----------
    pools
        The distinct tables that are read, grouped by input and size.
    work, widest
        The number of cells computed in all, and the most in one stage, which may all be held at once.
    """

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.pools: list[list[Read]] = []
        self.work = self.widest = 0
        self.output_size = 0
        self.output_is_integer = True
        self._pool_numbers: dict[tuple[str | None, int, str], int] = {}
        self._reads: dict[tuple[int, bytes], int] = {}
        self._pooled_reads: dict[int, Place] = {}
        self._stages: list[tuple[Routine, list[list[int]]]] = []
        self._carried: list[list[int]] = []

    def close_stage(self, carry: Sequence[Table], outputs: Sequence[Table] = ()) -> list[int]:
        """End a stage that hands ``carry`` to the next; return where each output starts in the result."""
        places = {
            source: (register, row)
            for register, group in enumerate(self._carried)
            for row, source in enumerate(group)
        }
        incoming = tuple((len(group), self._size(group[0])) for group in self._carried)
        needed = self._needed([table.source for table in (*carry, *outputs)], places)
        reads = self._place_reads(needed, places, len(incoming))
        batches = self._place_batches(needed, places, len(incoming) + len(reads))
        cells = sum(batch.cells for batch in batches)
        self.work, self.widest = self.work + cells, max(self.widest, cells)
        self._carried = self._by_size(table.source for table in carry)
        emitted, starts = self._by_size(table.source for table in outputs), {}
        for source in (source for group in emitted for source in group):
            starts[source] = self.output_size
            self.output_size += self._size(source)
            self.output_is_integer &= self.algebra.operations[source].integer
        carried, kept = (
            tuple(_pick([places[s] for s in g]) for g in groups) for groups in (self._carried, emitted)
        )
        pools = tuple((pool, len(rows)) for pool, rows in reads.items())
        self._stages.append(
            (Routine(incoming, pools, batches, carried, kept), [list(r) for r in reads.values()])
        )
        return [starts[table.source] for table in outputs]

    def segments(self) -> list[Segment]:
        found = []
        for routine, run in groupby(self._stages, key=lambda stage: stage[0]):
            rows = [stage[1] for stage in run]
            found.append(
                Segment(routine, len(rows), tuple(np.array(r, np.int32) for r in zip(*rows, strict=True)))
            )
        return found

    def _size(self, source: int) -> int:
        return self.algebra.operations[source].size

    def _by_size(self, sources: Iterable[int]) -> list[list[int]]:
        return [list(group) for _, group in groupby(sorted(sources, key=self._size), key=self._size)]

    def _needed(self, wanted: list[int], available: dict[int, Place]) -> list[int]:
        needed: set[int] = set()
        while wanted:
            source = wanted.pop()
            if source not in needed and source not in available:
                needed.add(source)
                wanted += self.algebra.operands[source]
        return sorted(needed)

    def _place_reads(
        self, needed: list[int], places: dict[int, Place], first: int
    ) -> dict[int, dict[int, int]]:
        reads: dict[int, dict[int, int]] = {}
        registers: dict[int, int] = {}
        for source in needed:
            if isinstance(read := self.algebra.operations[source], Read):
                pool, row = self._pooled(read)
                rows = reads.setdefault(pool, {})
                places[source] = (
                    registers.setdefault(pool, first + len(registers)),
                    rows.setdefault(row, len(rows)),
                )
        return reads

    def _pooled(self, read: Read) -> Place:
        if (found := self._pooled_reads.get(id(read))) is None:
            found = self._pooled_reads[id(read)] = self._pooled_by_content(read)
        return found

    def _pooled_by_content(self, read: Read) -> Place:
        pool = self._pool_numbers.setdefault(
            (read.name, read.values.size, read.values.dtype.str), len(self.pools)
        )
        if pool == len(self.pools):
            self.pools.append([])
        row = self._reads.setdefault((pool, read.values.tobytes()), len(self.pools[pool]))
        if row == len(self.pools[pool]):
            self.pools[pool].append(read)
        return pool, row

    def _place_batches(self, needed: list[int], places: dict[int, Place], first: int) -> tuple[Batch, ...]:
        depths: dict[int, int] = {}
        groups: dict[tuple[int, Apply, int], list[int]] = {}
        operands = self.algebra.operands
        for source in needed:
            if isinstance(step := self.algebra.operations[source], Apply):
                depth = depths[source] = 1 + max(depths.get(operand, 0) for operand in operands[source])
                groups.setdefault((depth, step, self._size(operands[source][0])), []).append(source)
        batches: list[Batch] = []
        for (_, step, _), sources in sorted(groups.items(), key=lambda item: item[0][0]):
            columns = [
                [places[s] for s in column] for column in zip(*(operands[s] for s in sources), strict=True)
            ]
            shared = (column[:1] if len(set(column)) == 1 else column for column in columns)
            places |= {source: (first + len(batches), row) for row, source in enumerate(sources)}
            batches.append(
                Batch(step.kernel, tuple(map(_pick, shared)), len(sources), step.size * len(sources))
            )
        return tuple(batches)


def _pick(places: list[Place]) -> Pick:
    order = sorted(range(len(places)), key=lambda at: places[at][0])
    runs = groupby((places[at] for at in order), key=lambda place: place[0])
    parts = tuple((register, Positions(row for _, row in run)) for register, run in runs)
    return Pick(parts, None if order == sorted(order) else Positions(np.argsort(order).tolist()))
