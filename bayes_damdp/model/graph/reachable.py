"""What can occur in an episode."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from bayes_damdp.model.graph.wiring import Wiring
from bayes_damdp.model.layout import Layout
from bayes_damdp.model.reachable import Frontier, Reachable
from bayes_damdp.model.variables import Conditional

MAX_JOINT_STATES = 1_000_000


class _TooMany(Exception):
    pass


def on_graph(
    wiring: Wiring, layout: Layout, conditionals: Sequence[Conditional], support: np.ndarray
) -> Reachable:
    """Return what can occur in an episode, given the `support_of` a model."""

    @cache
    def listed() -> tuple[np.ndarray | None, tuple[Frontier, ...] | None]:
        try:
            return _jointly(wiring, layout, conditionals, support)
        except _TooMany:
            return None, None

    # With one parent at most there is nothing to be dependent, and listing would only cost time.
    forest = all(len(node.links) < 2 for node in wiring.nodes)
    cells = None if forest else listed()[0]
    exact = forest or cells is not None
    cells = _node_by_node(wiring, layout, conditionals, support) if cells is None else cells
    return Reachable(cells, exact, lambda: listed()[1])


def _jointly(
    wiring: Wiring, layout: Layout, conditionals: Sequence[Conditional], support: np.ndarray
) -> tuple[np.ndarray, tuple[Frontier, ...]]:
    readers = Counter(variable for read in wiring.inputs.values() for variable in read.variables)
    cells, frontiers = np.zeros_like(support), []
    columns: dict[int, np.ndarray] = {}
    for layer in filter(None, wiring.layers):
        states = {wiring.state[at] for at in layer}
        for at in layer:
            node, row = wiring.nodes[at], np.zeros(_height(columns), int)
            for link in node.links:
                read = wiring.inputs[link]
                row = (
                    row * link.signals + read.signal[tuple(columns[variable] for variable in read.variables)]
                )
                readers.subtract(read.variables)
            _check(len(row) * len(node.states))
            table = layout.span(conditionals[len(wiring.nodes) + at].signature)
            cells[table].reshape(-1, len(node.states))[row] = True
            source, state = np.nonzero(support[table].reshape(-1, len(node.states))[row])
            columns = {v: column[source] for v, column in columns.items() if readers[v] or v in states}
            columns = _distinct(columns | {wiring.state[at]: state}, wiring.sizes)
        scope = tuple(sorted(columns))
        frontiers.append(
            Frontier(scope, np.array([columns[v] for v in scope], int).T.reshape(_height(columns), -1))
        )
        for at in layer:
            node, decision, own = wiring.nodes[at], wiring.decisions[at], wiring.state[at]
            _check(_height(columns) * len(node.actions))
            source, action = np.nonzero(node.legal[columns[own]])
            cell = columns[own][source] * len(node.actions) + action
            cells[layout.offsets[conditionals[at].signature] + cell] = True
            columns = {v: column[source] for v, column in columns.items() if v != own or readers[v]}
            columns |= {v: wiring.values(v)[cell] for v in (decision.action, *decision.signals) if readers[v]}
            columns = _distinct(columns, wiring.sizes)
    return cells, tuple(frontiers)


def _height(columns: dict[int, np.ndarray]) -> int:
    return len(next(iter(columns.values()), [0]))


def _check(rows: int) -> None:
    if rows > MAX_JOINT_STATES:
        raise _TooMany


def _distinct(columns: dict[int, np.ndarray], sizes: list[int]) -> dict[int, np.ndarray]:
    scope = sorted(columns)
    shape = [sizes[variable] for variable in scope]
    if len(shape) > 62 or math.prod(shape) >= 2**62:
        raise _TooMany
    if not scope:
        return {}
    numbers = np.unique(np.ravel_multi_index([columns[variable] for variable in scope], shape))
    return dict(zip(scope, np.unravel_index(numbers, shape), strict=True))


def _node_by_node(
    wiring: Wiring, layout: Layout, conditionals: Sequence[Conditional], support: np.ndarray
) -> np.ndarray:
    cells, visited = np.zeros_like(support), dict[object, np.ndarray]()
    for at, node in enumerate(wiring.nodes):
        rows = np.zeros(1, int)
        for link in node.links:
            sent = (
                visited[link.parent]
                if link.signal is None
                else np.unique(link.signal.flat[visited[link.parent]])
            )
            rows = np.add.outer(rows * link.signals, sent).ravel()
        table = layout.span(conditionals[len(wiring.nodes) + at].signature)
        cells[table].reshape(-1, len(node.states))[rows] = True
        states = support[table].reshape(-1, len(node.states))[rows].any(0)
        visited[node.name] = np.flatnonzero(node.legal & states[:, None])
        cells[layout.span(conditionals[at].signature)][visited[node.name]] = True
    return cells
