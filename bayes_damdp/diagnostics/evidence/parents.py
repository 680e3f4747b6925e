"""Whether each table has the right parents."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.evidence.factors import bar_for, episodes_of, observed_by, ranked
from bayes_damdp.diagnostics.evidence.weighing import Evidence, under_one_prior
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, FactoredStructure, Observations, Steps, Structure, TableClass
from bayes_damdp.model.kinds import AnyStructure
from bayes_damdp.model.labels import Label, Space, text
from bayes_damdp.model.layout import Axis
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Declaration

MAX_CELLS = 2_000_000
"""The largest table that an added edge may make."""
MAX_ADDED = 200_000

type Edge = tuple[Label, Label]


def edges(
    posterior: Posterior, add: Iterable[Edge] | None = None, *, false_alarms: float = 0.05
) -> pd.DataFrame:
    """Weigh dropping each edge, and adding others, against the graph as declared.

    Both sides give the child a table of its own, so that the factor is about dependence and not about
    sharing. Both have the posterior's prior for the child, or the default where that has no evidence for
    one of the tables, as when it is `Known` or has numbers for each value of a dropped parent. An edge whose
    parent hardly varied has a factor near 0: the log cannot tell. A weak edge can lose to none until there
    are enough episodes.

    Parameters
    ----------
    posterior
        One that has kept its episodes.
    add
        The (parent, child) pairs to try. By default, all that are missing from any earlier layer.
        In a factored MDP, a parent is a name in a state variable's scope, and any variable may be added.
    false_alarms
        The most probability of supporting any change when the graph is right.

    Returns
    -------
    pandas.DataFrame
        By ``change`` (add or drop), parent and child, largest first: the natural ``log_bayes_factor``
        for the change, the ``observations`` behind it, whether it is ``supported``, and whether the child's
        ``own_prior`` was used. An edge that would make a table of over two million cells is not tried: it
        has no observations, and its factor is NaN.
    """
    seen, structure = episodes_of(posterior), posterior.declared
    candidates: dict[Label, list[Label]] = {child: [] for child in scopes(structure)}
    for parent, child in _all_missing(structure) if add is None else _checked(structure, add):
        candidates[child].append(parent)
    found: list[tuple[Any, ...]] = []
    for key, (cells, _) in observed_by(structure, seen).items():
        table = structure.classes[key]
        if table.kind == "transition":
            changes = _Changes(structure, seen, table, posterior.priors.of(table))
            for child, own in zip(table.members, cells.T, strict=True):
                found += changes.weigh(child, own, candidates[child])
    bar = bar_for(sum(count > 0 for *_, count, _ in found), false_alarms)
    rows = [(*row, row[3] > bar, own_prior) for *row, own_prior in found]
    types = {"log_bayes_factor": float, "observations": int, "supported": bool, "own_prior": bool}
    return ranked(rows, ["change", "parent", "child"], types, bar)


def scopes(structure: AnyStructure) -> Mapping[Label, Sequence[Label]]:
    """Return the parents of each node or state variable."""
    return structure.parents if isinstance(structure, Structure) else structure.transitions


def missing_edges(structure: AnyStructure) -> Iterator[Edge]:
    """Return the pairs of variables, or of nodes in different layers, that have no edge, nearest first."""
    if isinstance(structure, FactoredStructure):
        read = {child: set(map(text, scope)) for child, scope in structure.transitions.items()}
        return (
            (name, child) for child in read for name in structure.variables if text(name) not in read[child]
        )
    layers = [layer for layer in structure.layers if layer]
    return (
        (parent, child)
        for distance in range(1, len(layers))
        for earlier, later in zip(layers, layers[distance:], strict=False)
        for child in later
        for parent in earlier
        if parent not in structure.parents[child]
    )


def cells_with(structure: AnyStructure, parent: Label, child: Label) -> int:
    """Return the size of the child's table with one more parent."""
    values = (
        structure.nodes[parent].legal.size
        if isinstance(structure, Structure)
        else len(structure.variables[parent])
    )
    return values * structure.classes[structure.transition_class[child]].size


class _Changes:
    """The evidence for one more and for one fewer parent of the members of a class."""

    def __init__(self, structure: AnyStructure, seen: Any, table: TableClass, prior: Declaration) -> None:
        self._structure, self._table, self._prior = structure, replace(table, bins=None), prior
        self._seen = seen
        # The axes that each parent takes: its state and action, or its signal.
        self._widths = [1] * (len(table.axes) - 1)
        if isinstance(structure, Structure):
            self._widths = [1 + (link.signal is None) for link in structure.nodes[table.members[0]].links]
        self._own = under_one_prior(prior, [table])[1]
        self._added = lru_cache(4)(self._bind_added)

    def weigh(self, child: Label, cells: np.ndarray, others: list[Label]) -> Iterator[tuple[Any, ...]]:
        """Yield the change, parent, child, log Bayes factor, observations and ``own_prior``."""
        known, declared = cells >= 0, dict[tuple[bool, int], float]()

        def row(
            change: str, parent: Label, bound: Any, changed: np.ndarray, used: np.ndarray
        ) -> tuple[Any, ...]:
            (before, after), own = bound
            count = int(used.sum())
            # Unless the added parent has gaps, the declared table sees the same observations each time.
            if count < known.sum() or (own, count) not in declared:
                declared[own, count] = before(_observations(cells[used]))
            factor = after(_observations(changed[used])) - declared[own, count]
            return change, parent, child, factor, count, own

        at = np.unravel_index(np.maximum(cells, 0), self._table.shape)
        for slot, parent in enumerate(scopes(self._structure)[child]):
            table, kept = self._without(slot)
            changed = np.ravel_multi_index([at[axis] for axis in kept], table.shape)
            yield row("drop", parent, self._bind(table), changed, known)
        for parent in others:
            if cells_with(self._structure, parent, child) > MAX_CELLS:
                yield "add", parent, child, np.nan, 0, self._own
                continue
            spaces, possible, values = _parent(self._structure, self._seen, parent)
            changed = values * self._table.size + cells
            yield row("add", parent, self._added(spaces, possible.tobytes()), changed, known & (values >= 0))

    def _bind(self, changed: TableClass) -> tuple[list[Evidence], bool]:
        return under_one_prior(self._prior if self._own else None, [self._table, changed])

    def _without(self, slot: int) -> tuple[TableClass, list[int]]:
        """Return the table without one parent, and the axes that it keeps."""
        table, ends = self._table, np.cumsum([0, *self._widths])
        gone = tuple(range(ends[slot], ends[slot + 1]))
        kept = [axis for axis in range(len(table.axes)) if axis not in gone]
        axes = self._named([table.axes[axis].labels for axis in kept], np.delete(self._widths, slot))
        fixed = None if table.fixed is None else np.asarray(table.fixed.all(gone))
        return replace(table, axes=axes, possible=np.asarray(table.possible.any(gone)), fixed=fixed), kept

    def _bind_added(self, spaces: tuple[Space, ...], legal: bytes) -> tuple[list[Evidence], bool]:
        """Bind the table with one more parent, whose axes come first so that a prior's arrays broadcast."""
        table, mask = self._table, np.frombuffer(legal, bool).reshape([len(labels) for labels in spaces])
        axes = self._named([*spaces, *(axis.labels for axis in table.axes)], [len(spaces), *self._widths])
        possible = np.logical_and.outer(mask, table.possible)
        fixed = None if table.fixed is None else np.broadcast_to(table.fixed, possible.shape)
        return self._bind(replace(table, axes=axes, possible=possible, fixed=fixed))

    def _named(self, spaces: Sequence[Space], widths: Any) -> tuple[Axis, ...]:
        """Return the axes as a structure with these parents would name them."""
        names = [f"parent{slot}" for slot in range(len(widths))]
        if isinstance(self._structure, Structure):
            parts = {1: ["signal"], 2: ["state", "action"]}
            prefixes = ["parent"] if len(names) == 1 else names
            names = [
                f"{name}_{part}"
                for name, width in zip(prefixes, widths, strict=True)
                for part in parts[width]
            ]
        return tuple(map(Axis, [*names, "state"], spaces))


def _parent(
    structure: AnyStructure, seen: Episode | Steps, name: Label
) -> tuple[tuple[Space, ...], np.ndarray, np.ndarray]:
    """Return a possible parent's axes, which of their values can occur, and those that did; -1 if unknown."""
    if isinstance(structure, Structure):
        node, at = structure.nodes[name], structure.wiring.index[name]
        states, actions = seen.states[:, at].astype(int), seen.actions[:, at]
        cells = np.where((states >= 0) & (actions >= 0), states * len(node.actions) + actions, -1)
        return (node.states, node.actions), node.legal, cells
    labels, at = structure.variables[name], list(structure.variables).index(name)
    values = seen.states[:, at] if name in structure.states else seen.actions[:, at - len(structure.states)]
    return (labels,), np.ones(len(labels), bool), values.astype(int)


def _observations(cells: np.ndarray) -> Observations:
    return Observations(cells, np.broadcast_to(np.nan, cells.shape))


def _all_missing(structure: AnyStructure) -> list[Edge]:
    if len(missing := list(islice(missing_edges(structure), MAX_ADDED + 1))) > MAX_ADDED:
        raise InputError(f"over {MAX_ADDED:,} edges could be added: list those to try in add=")
    return missing


def _checked(structure: AnyStructure, pairs: Iterable[Edge]) -> list[Edge]:
    if isinstance(structure, FactoredStructure):
        asked, missing = [(parent, child) for parent, child in pairs], set(missing_edges(structure))
        for parent, child in set(asked) - missing:
            raise InputError(
                f"cannot add {parent!r} -> {child!r}: it must be new, and lead to a state variable"
            )
        return asked
    nodes = [(structure.node(parent), structure.node(child)) for parent, child in pairs]
    for parent, child in nodes:
        if parent.layer >= child.layer or parent.name in structure.parents[child.name]:
            raise InputError(
                f"cannot add the edge {parent.name!r} -> {child.name!r}: "
                "it must be new, and lead to a later layer"
            )
    return [(parent.name, child.name) for parent, child in nodes]
