"""Refusing a short problem file that stands for too much, before any of it is built."""

from collections.abc import Iterable, Sequence

from bayes_damdp.errors import InputError
from bayes_damdp.files.documents import Document
from bayes_damdp.model import MAX_EDGES, MAX_NODES, MAX_TABLE_CELLS
from bayes_damdp.model.labels import MAX_LABELS, is_count
from bayes_damdp.problems.schema import Ends, FactoredDocument, GraphDocument

MAX_STATED_VALUES = 20_000_000
"""Labels and entries of masks and signals, counted once for each node or edge that they are stated for."""


def check_graph(document: Document, stated: GraphDocument) -> None:
    def labels(space: object) -> int:
        return min(max(space, 0), MAX_LABELS) if isinstance(space, int) else _values(space)

    nodes = [(1 if entry.names is None else len(entry.names), entry) for entry in stated.nodes]
    counts = {space for _, entry in nodes for space in (entry.states, entry.actions) if is_count(space)}
    cells = sum(repeats * labels(entry.states) * labels(entry.actions) for repeats, entry in nodes)
    values = sum(
        repeats * _values([e.states, e.actions, e.legal, e.bins, [*(e.terminal or ())]])
        for repeats, e in nodes
    )
    values += sum(len(edge.sources) * len(edge.targets) * _values(edge.signal) for edge in stated.edges)
    check_edges(document, stated.edges)
    _check_labels(document, "context", (stated.context or {}).values())
    for what, amount, limit in (
        ("nodes", sum(repeats for repeats, _ in nodes), MAX_NODES),
        ("pairs of state and action", cells, MAX_TABLE_CELLS),
        ("labels and entries", values, MAX_STATED_VALUES),
        ("labels in spaces of different sizes", sum(map(labels, counts)), 4 * MAX_LABELS),
    ):
        _check(document, "nodes", what, amount, limit)


def check_factored(document: Document, stated: FactoredDocument) -> None:
    _check_labels(document, "states", [*stated.states.values(), *stated.actions.values()])
    _check_labels(document, "context", (stated.context or {}).values())


def check_edges(document: Document, edges: Sequence[Ends]) -> None:
    _check(document, "edges", "edges", sum(len(e.sources) * len(e.targets) for e in edges), MAX_EDGES)


def _check_labels(document: Document, key: str, spaces: Iterable[object]) -> None:
    labels = sum(max(space, 0) if isinstance(space, int) else _values(space) for space in spaces)
    _check(document, key, "labels", labels, MAX_STATED_VALUES)


def _check(document: Document, key: str, what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise InputError(f"{document.where(key)}: it stands for more than the limit of {limit:,} {what}")


def _values(nested: object) -> int:
    return sum(map(_values, nested)) if isinstance(nested, list) else 1
