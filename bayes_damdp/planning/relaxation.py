"""Splitting a backup's tables where they would grow too large.

Each split replaces a function by one that is nowhere smaller, so the backup's result bounds the optimal
value from above. A split moves a table, its *shift*, from one part to another, and the bound holds whatever
the shifts are. They start as max-marginals, as in mini-bucket elimination with moment matching (Ihler,
Flerova, Dechter and Otten, 2012), and `tighten` improves them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from bayes_damdp.model.stages import ActionChoice, Factor, Scope, Stage
from bayes_damdp.planning.recorded.algebra import Algebra, Table


def partition[Item](
    items: Iterable[Item],
    scope: Callable[[Item], Iterable[int]],
    cells: Callable[[set[int]], int],
    limit: int,
) -> list[list[Item]]:
    """Group items, largest first, so that each group's scopes span at most ``limit`` cells, or no more
    than its first item's."""
    groups: list[tuple[set[int], list[Item]]] = []
    for item in sorted(items, key=lambda item: -cells(set(scope(item)))):
        own = set(scope(item))
        fitting = (group for group in groups if own <= group[0] or cells(own | group[0]) <= limit)
        if (group := next(fitting, None)) is None:
            groups.append(group := (set(), []))
        group[0].update(own)
        group[1].append(item)
    return [members for _, members in groups]


class Relaxation:
    """The splits of one stage's backup.

    Parameters
    ----------
    owners
        Each variable's node. A node's variables are kept or dropped together.
    earlier
        The transitions that draw this stage's states, through which its value tables will be averaged.

    Attributes
    ----------
    shifts
        The shifts made so far.
    """

    def __init__(
        self,
        algebra: Algebra,
        max_cells: int,
        owners: Sequence[int],
        stage: Stage,
        earlier: Mapping[int, Factor],
    ) -> None:
        self.algebra, self.max_cells, self.owners, self.earlier = algebra, max_cells, owners, earlier
        self.shifts: list[Table] = []
        self._decided: dict[int, int] = {}
        self._undecided = {v for decision in stage.decisions for v in (decision.action, *decision.signals)}

    def maximise(self, decision: ActionChoice, tables: list[Table], penalty: list[Table]) -> list[Table]:
        """Return tables whose sum is at least the maximum of ``tables`` over the decision's action."""
        algebra, released = self.algebra, []
        # The states of the nodes decided longest ago matter least to this one, so they go first.
        while algebra.cells(union := {v for table in tables for v in table.scope}) > self.max_cells:
            decided = {self.owners[v] for v in union} & self._decided.keys()
            if not decided:
                break
            oldest = min(decided, key=self._decided.__getitem__)
            for at, table in enumerate(tables):
                if oldest in map(self.owners.__getitem__, table.scope):
                    window, tables[at] = self._drop(table, oldest)
                    released.append(window)
        self._decided[self.owners[decision.action]] = len(self._decided)
        self._undecided -= {decision.action, *decision.signals}
        totals = [
            algebra.add(group)
            for group in partition(tables, lambda t: t.scope, algebra.cells, self.max_cells)
        ]
        if len(totals) > 1:
            totals = self._match(totals)
        return [
            *released,
            *(algebra.max(algebra.add([total, *penalty]), decision.action) for total in totals),
        ]

    def lasting(self, variables: Iterable[int]) -> list[int]:
        """Return the variables that cannot be dropped to make room: all but the states of decided nodes."""
        return [variable for variable in variables if self.owners[variable] not in self._decided]

    def narrow(self, value: Sequence[Table]) -> list[Table]:
        """Return a value function, at least ``value``, whose tables stay small enough when averaged."""
        windows = []
        for table in value:
            while (
                self._averaged(table.scope) > self.max_cells and len(nodes := self._by_node(table.scope)) > 1
            ):
                rest = {node: self._averaged(set(table.scope) - set(own)) for node, own in nodes.items()}
                window, table = self._drop(table, min(rest, key=rest.__getitem__))
                windows.append(window)
            windows.append(table)
        return self.algebra.merge(windows)

    def _drop(self, table: Table, node: int) -> tuple[Table, Table]:
        """Split a table into a shift over a node and its closest neighbours, and a rest without the node."""
        others = self._by_node(v for v in table.scope if v not in self._undecided)
        window = list(own := others.pop(node))
        while others:
            closest = min(others, key=lambda other: self._averaged(window + others[other]))
            if self._averaged(window + others[closest]) > self.max_cells:
                break
            window += others.pop(closest)
        self.shifts.append(shift := self._marginal(table, window))
        rest = self.algebra.combine([table, shift], [1, -1])
        return shift, self._marginal(rest, set(table.scope) - set(own))

    def _match(self, totals: Sequence[Table]) -> list[Table]:
        """Shift the parts so that they agree on how good each value of their common variables is."""
        algebra, count = self.algebra, len(totals)
        common = set.intersection(*(set(total.scope) for total in totals))
        marginals = [self._marginal(total, common) for total in totals]
        whole = algebra.add(marginals)
        shifts = [algebra.combine([marginal, whole], [1, -1 / count]) for marginal in marginals[1:]]
        self.shifts += shifts
        others = (algebra.combine(pair, [1, -1]) for pair in zip(totals[1:], shifts, strict=True))
        return [algebra.add([totals[0], *shifts]), *others]

    def _marginal(self, table: Table, kept: Iterable[int]) -> Table:
        for variable in sorted(set(table.scope) - set(kept)):
            table = self.algebra.max(table, variable)
        return table

    def _by_node(self, scope: Iterable[int]) -> dict[int, list[int]]:
        nodes: dict[int, list[int]] = {}
        for variable in scope:
            nodes.setdefault(self.owners[variable], []).append(variable)
        return nodes

    def _averaged(self, scope: Scope | list[int] | set[int]) -> int:
        """Return the larger of a table's size and that of its expectation one stage earlier."""
        parents = {p for v in scope if v in self.earlier for p in self.earlier[v].scope if p != v}
        return max(
            self.algebra.cells(parents | (set(scope) - self.earlier.keys())), self.algebra.cells(scope)
        )
