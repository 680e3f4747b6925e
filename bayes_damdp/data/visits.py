"""The node, state and action in each row of a log of episodes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.data.columns import bounded, names_in_log, positions
from bayes_damdp.errors import InputError, located, unknown
from bayes_damdp.files.tables import Sheet
from bayes_damdp.model import Structure
from bayes_damdp.model.episodes import Rows
from bayes_damdp.model.labels import declared, is_number, text
from bayes_damdp.model.nodes import Node


def read_nodes(table: Sheet, structure: Structure) -> tuple[np.ndarray, list[Node]]:
    """Return each row's position in a list of nodes, and that list."""
    if "node" not in table:
        return np.zeros(len(table), int), [*structure.wiring.nodes]
    (codes, written), names, present = table.labels("node"), names_in_log(structure.nodes), []
    for code, name in enumerate(written.tolist()):
        if (at := names.find(name)) is None:
            where = table.where((codes == code).argmax())
            raise (
                unknown("node", name, names.exact, where)
                if name
                else InputError(f"{where}: this row has no node")
            )
        present.append(structure.wiring.nodes[at])
    return codes, present


def read_actions(table: Sheet, node: np.ndarray, present: Sequence[Node]) -> np.ndarray:
    return _positions(table, "action", node, present, *table.labels("action"))


def read_states(
    table: Sheet, node: np.ndarray, present: Sequence[Node]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's state and, if any node has bins, its reading."""
    if all(one.bins is None for one in present):
        return _positions(table, "state", node, present, *table.labels("state")), None
    binned = np.array([one.bins is not None for one in present]).take(node)
    if "reading" in table:
        readings, (codes, labels) = np.where(binned, table.numbers("reading"), np.nan), table.labels("state")
    else:
        readings, codes, labels = table.mixed("state", binned)
    rows = np.flatnonzero(~np.isnan(readings))
    codes[rows] = len(labels)
    states = _positions(table, "state", node, present, codes, labels.append(pd.Index([""])))
    # A float32 reading of 0.7 is just below the edge 0.7, unless that is rounded alike.
    precision = "f4" if table.frame["reading" if "reading" in table else "state"].dtype == "f4" else float
    for at, group in pd.Series(rows).groupby(node[rows]).indices.items():
        edges = np.asarray(present[at].bins, precision)
        states[rows[group]] = np.searchsorted(edges, readings[rows[group]], side="right")
    if "reading" not in table:
        _check_not_labels(table, rows, node, present, states, readings)
    return states, bounded(table, "reading", readings)


def fill_forced(rows: Rows) -> None:
    """Fill in each blank state or action that can have only one value."""
    (states, actions, *_), node, present = rows.seen, rows.node, rows.structure.wiring.nodes
    if min(states.min(initial=0), actions.min(initial=0)) == 0:
        return
    sizes = np.array([len(one.states) for one in present])
    blank = (states < 0) & np.array([len(declared(one.states)) == 1 for one in present])[node]
    if blank.any():
        states[blank & ~replace(rows).ended] = 0  # a copy, since what has ended is cached
    only = np.concatenate([np.where(one.legal.sum(1) == 1, one.legal.argmax(1), -1) for one in present])
    at = np.flatnonzero((actions < 0) & (states >= 0))
    actions[at] = only[(np.cumsum(sizes) - sizes)[node[at]] + states[at]]


def check_legal(table: Sheet, rows: Rows) -> None:
    (states, actions, *_), node, present = rows.seen, rows.node, rows.structure.wiring.nodes
    masks = [np.ones(1, bool) if one.legal.all() else one.legal.ravel() for one in present]
    sizes = np.array([len(mask) for mask in masks], int)
    if not (sizes > 1).any():
        return
    cells = states * np.array([len(one.actions) for one in present], np.int32)[node] + actions
    checked = (sizes > 1)[node] & (states >= 0) & (actions >= 0)
    if endings := rows.structure.endings:
        checked &= ~endings.stopped(states, node)
    legal = np.concatenate(masks).take((np.cumsum(sizes) - sizes)[node] + cells, mode="clip")
    for row in np.flatnonzero(checked & ~legal):
        with located(table.where(row)):
            present[node[row]].action_index(states[row], present[node[row]].actions[actions[row]])


def _positions(
    table: Sheet, role: str, node: np.ndarray, present: Sequence[Node], codes: np.ndarray, labels: pd.Index
) -> np.ndarray:
    """Return each row's position of its state or action, or -1. Each label is looked up once per space."""
    space, _ = pd.factorize(np.array([one.spelling[role == "action"] for one in present], object))
    owners = [present[at] for at in np.unique(space, return_index=True)[1]]
    names = [names_in_log(getattr(one, f"{role}s")) for one in owners]
    codes, pairs = _numbered((space * len(labels)).take(node) + codes, len(owners) * len(labels))
    spaces, written = np.divmod(pairs, max(len(labels), 1))
    return positions(
        table,
        codes,
        zip(labels[written].tolist(), map(names.__getitem__, spaces), strict=True),
        role,
        lambda row: f"{table.where(row)}: node {present[node[row]].name!r}",
    )


def _numbered(keys: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each key's position among the distinct ones, and those. Keys lie below ``size``."""
    if size > len(keys):
        return pd.factorize(keys)
    occurs = np.zeros(size, bool)  # three times as fast as hashing
    occurs[keys] = True
    return (np.cumsum(occurs, dtype=np.int32) - 1).take(keys), np.flatnonzero(occurs)


def _check_not_labels(
    table: Sheet, rows: np.ndarray, node: np.ndarray, present: Sequence[Node], states: Any, readings: Any
) -> None:
    """Refuse readings that could all be labels, if they would then stand for other states."""
    numbered = {
        at: {float(text(label)): state for state, label in enumerate(one.states) if is_number(label)}
        for at, one in enumerate(present)
        if one.bins is not None
    }
    rows = rows[np.isin(node[rows], [at for at, labels in numbered.items() if labels])]
    if not np.isin(readings[rows], [number for labels in numbered.values() for number in labels]).all():
        return
    for (at, number), first in pd.Series(rows).groupby([node[rows], readings[rows]]).first().items():
        if numbered[at].get(number, states[first]) != states[first]:
            raise InputError(
                f"{table.where(first)}: node {present[at].name!r} has bins, so {number:g} could be its state "
                f"{number:g} or a reading of its state {text(present[at].states[states[first]])}: "
                "add a column 'reading', and put readings there and labels in 'state'"
            )
