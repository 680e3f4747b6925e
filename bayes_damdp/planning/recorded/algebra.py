"""Tables over variables, as symbols: operations are recorded, and their sizes known, before any runs."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_damdp.model.stages import Factor, Scope
from bayes_damdp.planning.recorded import kernels


class Table(NamedTuple):
    """A symbol: its variables in increasing order, and the number of the operation that makes it."""

    scope: Scope
    source: int


class Read(NamedTuple):
    """An operation that reads positions of a named input vector; a constant if ``name`` is None."""

    name: str | None
    values: np.ndarray

    @property
    def size(self) -> int:
        return self.values.size

    @property
    def integer(self) -> bool:
        return self.name == "choices" if self.name else self.values.dtype.kind == "i"


class Apply(NamedTuple):
    """An operation that applies a kernel to the results of earlier ones, its `Algebra.operands`."""

    kernel: kernels.Kernel
    size: int
    integer: bool


class TooLarge(Exception):
    """A table would have more cells than allowed; the argument is how many."""


class Algebra:
    """A record of operations on tables whose variables have the given numbers of values.

    ``contraction`` is the kernel that `contract` records.

    Attributes
    ----------
    operations, operands
        What each operation does, and the earlier ones that it takes. Operations that do the same are one
        object: the garbage collector would otherwise take a large share of the time on a large graph.
    largest
        The most cells that one has computed.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        max_cells: float = math.inf,
        contraction: kernels.Contraction = kernels.Contract,
    ) -> None:
        self.sizes, self.max_cells, self.contraction = sizes, max_cells, contraction
        self.operations: list[Read | Apply] = []
        self.operands: list[tuple[int, ...]] = []
        self.largest = 0
        self._distinct: dict[Hashable, Read | Apply] = {}

    def cells(self, scope: Iterable[int]) -> int:
        return math.prod(map(self.sizes.__getitem__, scope))

    def read(self, name: str | None, factor: Factor) -> Table:
        """Return the table at the factor's positions in an input, or the factor itself for None."""
        return self._record((name, id(factor.values)), Read(name, factor.values), (), factor.scope)

    def add(self, tables: Sequence[Table]) -> Table:
        """Return the sum over the union of the scopes."""
        terms = self.merge(tables)
        if len(terms) == 1:
            return terms[0]
        return self.combine(terms)

    def combine(self, tables: Sequence[Table], weights: Sequence[float] | None = None) -> Table:
        """Return the weighted sum, as one operation."""
        union = _union(tables)
        shapes = self._fold(union, [table.scope for table in tables])[1]
        return self._apply(kernels.Add(tuple(shapes), tuple(weights or [1] * len(tables))), tables, union)

    def merge(self, tables: Iterable[Table]) -> list[Table]:
        """Return the same sum in fewer tables, none with its scope inside another's, sorted by scope."""
        alike: dict[Scope, list[Table]] = {}
        for table in tables:
            alike.setdefault(table.scope, []).append(table)
        groups: list[list[Table]] = []
        containing: dict[int | None, list[list[Table]]] = {None: groups}
        for scope in sorted(alike, key=len, reverse=True):
            candidates = min((containing.get(v, ()) for v in scope or [None]), key=len)
            host = next((group for group in candidates if set(scope) <= set(group[0].scope)), None)
            if host is None:
                groups.append(host := [])
                for variable in scope:
                    containing.setdefault(variable, []).append(host)
            host.append(self._add_alike(alike[scope]))
        return sorted(group[0] if len(group) == 1 else self.combine(group) for group in groups)

    def contract(self, table: Table, weights: Table, variable: int) -> Table:
        """Return the sum over ``variable`` of the product."""
        union = _union([table, weights])
        axes, shapes = self._fold(union, [table.scope, weights.scope, (variable,)])
        kernel = self.contraction((shapes[0], shapes[1]), axes.index([variable]))
        return self._apply(kernel, [table, weights], _without(union, variable))

    def max(self, table: Table, variable: int) -> Table:
        return self._apply(
            kernels.Max(self._around(table, variable)), [table], _without(table.scope, variable)
        )

    def argmax(self, table: Table, variable: int) -> Table:
        kernel = kernels.Argmax(self._around(table, variable))
        return self._apply(kernel, [table], _without(table.scope, variable))

    def lookup(self, table: Table, known: Mapping[int, Table]) -> Table:
        """Return the table with each variable in ``known`` replaced by that integer table's value."""
        replaced = [variable for variable in table.scope if variable in known]
        if not replaced:
            return table
        indices = [known[variable] for variable in replaced]
        strides = {variable: self.cells(table.scope[at + 1 :]) for at, variable in enumerate(table.scope)}
        # Kept variables fold into one axis only if no replaced variable lies between them.
        runs = [tuple(v for v in table.scope if v not in known and v < end) for end in (*replaced, math.inf)]
        scope = tuple(sorted({*runs[-1], *_union(indices)}))
        axes, shapes = self._fold(scope, [*(index.scope for index in indices), *runs])
        kernel = kernels.Lookup(
            tuple(map(self.cells, axes)),
            tuple(strides.get(axis[-1], 0) for axis in axes),
            tuple(shapes[: len(indices)]),
            tuple(strides[variable] for variable in replaced),
        )
        return self._apply(kernel, [table, *indices], scope)

    def _add_alike(self, tables: list[Table]) -> Table:
        """Sum in pairs, so that any number of terms takes a few batches of one kernel."""
        while len(tables) > 1:
            pairs = len(tables) // 2
            tables = [self.combine(tables[2 * i : 2 * i + 2]) for i in range(pairs)] + tables[2 * pairs :]
        return tables[0]

    def _around(self, table: Table, variable: int) -> kernels.Shape:
        at = table.scope.index(variable)
        return self.cells(table.scope[:at]), self.sizes[variable], self.cells(table.scope[at + 1 :])

    def _fold(self, union: Scope, scopes: Sequence[Scope]) -> tuple[list[list[int]], list[kernels.Shape]]:
        """Make one axis of neighbouring variables that lie in the same scopes; return each scope's shape."""
        axes: list[list[int]] = []
        patterns: list[Hashable] = []
        for variable in union:
            pattern = [variable in scope for scope in scopes]
            if patterns and patterns[-1] == tuple(pattern):
                axes[-1].append(variable)
            else:
                axes.append([variable])
                patterns.append(tuple(pattern))
        lengths = [(axis[0], self.cells(axis)) for axis in axes]
        return axes, [tuple(size if first in scope else 1 for first, size in lengths) for scope in scopes]

    def _apply(self, kernel: kernels.Kernel, operands: Sequence[Table], scope: Scope) -> Table:
        size = self.cells(scope)
        if size > self.max_cells:
            raise TooLarge(size)
        self.largest = max(self.largest, size)
        integer = isinstance(kernel, kernels.Argmax) or self.operations[operands[0].source].integer
        operation = Apply(kernel, size, integer)
        return self._record(operation, operation, tuple([table.source for table in operands]), scope)

    def _record(
        self, key: Hashable, operation: Read | Apply, operands: tuple[int, ...], scope: Scope
    ) -> Table:
        self.operations.append(self._distinct.setdefault(key, operation))
        self.operands.append(operands)
        return Table(scope, len(self.operations) - 1)


def _union(tables: Iterable[Table]) -> Scope:
    return tuple(sorted({variable for table in tables for variable in table.scope}))


def _without(scope: Scope, variable: int) -> Scope:
    return tuple(other for other in scope if other != variable)
