"""A log of episodes, one row per episode and node, as arrays."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_damdp.errors import InputError, located, unknown
from bayes_damdp.files.numerals import MISSING
from bayes_damdp.files.tables import Table, read_table
from bayes_damdp.files.text import PathLike
from bayes_damdp.structure import Episode, Layout, Structure
from bayes_damdp.structure.episodes import Rows
from bayes_damdp.structure.labels import Names, Space, is_number, text
from bayes_damdp.structure.nodes import Node

COLUMNS = ("episode", "node", "state", "action", "reward")
MAX_MAGNITUDE = 1e15
"""Agents keep sums of squared rewards and readings in float32."""

type LogSource = pd.DataFrame | PathLike | Log


@dataclass(frozen=True)
class LogCounts:
    """How much of a log was used.

    Each row offers two observations, a reward and a transition. A row is dropped if it repeats another
    or gives neither of them.
    """

    episodes: int = 0
    rows_used: int = 0
    rows_dropped: int = 0
    rewards_used: int = 0
    rewards_dropped: int = 0
    transitions_used: int = 0
    transitions_dropped: int = 0

    def __add__(self, other: "LogCounts") -> "LogCounts":
        return LogCounts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        return (f"{self.episodes:,} episodes; " if self.episodes else "") + (
            "rows: {:,} used, {:,} dropped; rewards: {:,} used, {:,} dropped; "
            "transitions: {:,} used, {:,} dropped"
        ).format(*astuple(self)[1:])


class RuledOut(InputError):
    """An observation that the priors rule out: one in a ``cell`` of class ``key``, outside any ``values``."""

    def __init__(self, message: str, key: str = "", cell: int = 0, values: Any = None) -> None:
        super().__init__(message)
        self.key, self.cell, self.values = key, cell, values

    def among(self, layout: Layout, cell: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Return which of some observations are ruled out in this way."""
        found = cell == layout.offsets[self.key] + self.cell
        if self.values is not None:
            found[found] = ~np.isclose(value[found, None], self.values, rtol=1e-6).any(1)
        return found


@dataclass(frozen=True)
class Log:
    """A checked log: its ``rows`` for `observe`, the ``table`` that they came from, and its ``counts``."""

    rows: Rows
    table: Table
    counts: LogCounts

    @property
    def episodes(self) -> Episode | None:
        """The episodes, one per row of each array; None if those would be large and mostly empty."""
        return None if self.rows.sparse else self.rows.dense()

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Name the file in an error raised inside, and the line of an observation that is `RuledOut`."""
        try:
            yield
        except InputError as error:
            where = self._where(error) if isinstance(error, RuledOut) else self.table.source
            raise InputError(f"{where}: {error}") from error

    def _where(self, error: RuledOut) -> str:
        structure = self.rows.structure
        if error.key not in structure.classes:
            return self.table.source
        found = np.flatnonzero(error.among(structure.layout, *self.rows.observe(structure)))
        if not len(found):
            return self.table.source
        row = found[0] % len(self.table)
        return f"{self.table.where(row)}: node {structure.wiring.nodes[self.rows.node[row]].name!r}"


def parse_log(structure: Structure, log: LogSource) -> Log:
    """Read and check a DataFrame, or a CSV, TSV, xlsx or Parquet file, in time linear in its rows."""
    if isinstance(log, Log):
        return log if log.rows.structure == structure else parse_log(structure, log.table.frame)
    table = read_table(log, COLUMNS, ["reading"], numeric=["reward", "reading"])
    with ThreadPoolExecutor(2) as pool:  # Arrow and NumPy release the interpreter's lock
        episode, rewards = pool.submit(_episodes, table), pool.submit(table.numbers, "reward")
        node, present = _nodes(table, structure)
        actions = pool.submit(_actions, table, node, present)
        states, readings = _states(table, node, present)
        _fill_forced(node, present, states, actions.result())
        _check_legal(table, node, present, states, actions.result())
    position = np.array([structure.wiring.index[one.name] for one in present], int)
    seen = Episode(states, actions.result(), rewards.result(), readings)
    _check_magnitudes(table, seen)
    rows, distinct = _distinct(table, Rows(structure, episode.result(), position[node], seen))
    used = (rows.observe(structure).cell >= 0).reshape(2, -1)
    parts = (int(np.count_nonzero(mask)) for mask in (used[0] | used[1], *used))
    counts = (number for part in parts for number in (part, len(table) - part))
    return Log(rows, distinct, LogCounts(rows.shape[0], *counts))


def read_log(structure: Structure, log: LogSource) -> Episode:
    """Return the episodes of a log, one per row of each array."""
    return parse_log(structure, log).rows.dense()


def to_log(structure: Structure, episodes: Episode) -> pd.DataFrame:
    """Undo `read_log`. Where nodes have bins, a column ``reading`` keeps readings apart from labels."""
    nodes, count = structure.wiring.nodes, len(episodes.states)

    def labelled(spaces: Sequence[Space], positions: Any) -> pd.Series:
        labels = pd.Series([label for space in spaces for label in (*space, None)], dtype=object)
        sizes = np.array([len(space) + 1 for space in spaces])
        return labels.take((np.cumsum(sizes) - sizes + np.asarray(positions) % sizes).ravel())

    columns = {
        "episode": np.repeat(np.arange(count), len(nodes)),
        "node": labelled([(node.name,) for node in nodes], np.zeros((count, len(nodes)), int)),
        "state": labelled([node.states for node in nodes], episodes.states),
        "action": labelled([node.actions for node in nodes], episodes.actions),
        "reward": np.asarray(episodes.rewards, float).ravel(),
    }
    if any(node.bins is not None for node in nodes):
        known = np.nan if episodes.readings is None else episodes.readings
        columns["reading"] = np.broadcast_to(known, (count, len(nodes))).ravel()
    return pd.DataFrame({name: np.asarray(values) for name, values in columns.items()}).infer_objects()


def _episodes(table: Table) -> np.ndarray:
    """Number each row's episode: by id where the ids are numbers or ISO dates, and else as they come."""
    codes, ids = table.labels("episode")
    if (ids == "").any():
        raise InputError(f"{table.where((ids == '')[codes].argmax())}: this row has no episode")
    if ids.str.contains(".0", regex=False).any() or ids.str.contains(",0", regex=False).any():
        ids = ids.str.replace(r"^(-?\d+)[.,]0+$", r"\1", regex=True)
    merged, distinct = pd.factorize(ids)
    for kind in pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC"):
        with suppress(pa.ArrowInvalid):
            pc.cast(pa.array(distinct[:1]), kind)  # a cast that fails is slow, so try it on one first
            rank = pc.rank(pc.cast(pa.array(distinct), kind), tiebreaker="first")
            merged = np.asarray(rank, int)[merged] - 1
            break
    return codes if (np.diff(merged) == 1).all() else merged[codes]


def _nodes(table: Table, structure: Structure) -> tuple[np.ndarray, list[Node]]:
    """Return each row's position in a list of nodes, and that list."""
    (codes, written), names, present = table.labels("node"), Names(structure.nodes), []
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


def _positions(
    table: Table, role: str, node: np.ndarray, present: Sequence[Node], codes: np.ndarray, labels: pd.Index
) -> np.ndarray:
    """Return each row's position of its state or action, or -1. Each label is looked up once per space."""
    space, _ = pd.factorize(np.array([one.spelling[role == "action"] for one in present], object))
    owners = [present[at] for at in np.unique(space, return_index=True)[1]]
    names = [Names(getattr(one, f"{role}s")) for one in owners]
    codes, pairs = pd.factorize((space * len(labels)).take(node) + codes)
    spaces, written = np.divmod(pairs, max(len(labels), 1))
    found = np.empty(len(pairs), np.int32)
    for code, label in enumerate(labels[written].tolist()):
        known = names[spaces[code]]
        if (at := known.find(label)) is None and label.casefold() not in MISSING:
            row = (codes == code).argmax()
            raise unknown(role, label, known.exact, f"{table.where(row)}: node {present[node[row]].name!r}")
        found[code] = -1 if at is None else at
    return found.take(codes)


def _actions(table: Table, node: np.ndarray, present: Sequence[Node]) -> np.ndarray:
    return _positions(table, "action", node, present, *table.labels("action"))


def _states(table: Table, node: np.ndarray, present: Sequence[Node]) -> tuple[np.ndarray, np.ndarray | None]:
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
    for at, group in pd.Series(rows).groupby(node[rows]).indices.items():
        edges: Any = present[at].bins
        states[rows[group]] = np.searchsorted(edges, readings[rows[group]], side="right")
    if "reading" not in table:
        _check_not_labels(table, rows, node, present, states, readings)
    return states, readings


def _check_not_labels(
    table: Table, rows: np.ndarray, node: np.ndarray, present: Sequence[Node], states: Any, readings: Any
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


def _fill_forced(node: np.ndarray, present: Sequence[Node], states: np.ndarray, actions: np.ndarray) -> None:
    """Fill in each blank state or action that can have only one value."""
    if min(states.min(initial=0), actions.min(initial=0)) == 0:
        return
    sizes = np.array([len(one.states) for one in present])
    states[(sizes == 1)[node]] = 0
    only = np.concatenate([np.where(one.legal.sum(1) == 1, one.legal.argmax(1), -1) for one in present])
    rows = np.flatnonzero((actions < 0) & (states >= 0))
    actions[rows] = only[(np.cumsum(sizes) - sizes)[node[rows]] + states[rows]]


def _check_legal(
    table: Table, node: np.ndarray, present: Sequence[Node], states: np.ndarray, actions: np.ndarray
) -> None:
    masks = [np.ones(1, bool) if one.legal.all() else one.legal.ravel() for one in present]
    sizes = np.array([len(mask) for mask in masks], int)
    if not (sizes > 1).any():
        return
    cells = states * np.array([len(one.actions) for one in present], np.int32)[node] + actions
    checked = (sizes > 1)[node] & (states >= 0) & (actions >= 0)
    legal = np.concatenate(masks).take((np.cumsum(sizes) - sizes)[node] + cells, mode="clip")
    for row in np.flatnonzero(checked & ~legal):
        with located(table.where(row)):
            present[node[row]].action_index(states[row], present[node[row]].actions[actions[row]])


def _check_magnitudes(table: Table, seen: Episode) -> None:
    for what, values in ("reward", seen.rewards), ("reading", seen.readings):
        for row in () if values is None else np.flatnonzero(np.abs(values) > MAX_MAGNITUDE):
            raise InputError(
                f"{table.where(row)}: the {what} is {values[row]:g}, and the limit is {MAX_MAGNITUDE:g}: "
                "leave it empty if it is not known, or use a larger unit"
            )


def _distinct(table: Table, rows: Rows) -> tuple[Rows, Table]:
    """Drop the rows that repeat another, and refuse those that contradict one."""
    twin = rows.find(rows.node)
    kept = twin == np.arange(len(twin), dtype=twin.dtype)
    if kept.all():
        return rows, table
    for column, values in zip((*COLUMNS[2:], "reading"), rows.seen, strict=True):
        if values is None:
            continue
        for row in np.flatnonzero((values != values[twin]) & ~(np.isnan(values) & np.isnan(values[twin]))):
            first, second = sorted((row, twin[row]))
            raise InputError(
                f"{table.where(second)}: node {rows.structure.wiring.nodes[rows.node[row]].name!r} has two "
                f"rows in episode {text(table.frame['episode'].iloc[row])!r} that differ in their {column}; "
                f"the other is {table.place(table.frame.index[first])}"
            )
    seen = Episode(*(None if values is None else values[kept] for values in rows.seen))
    return Rows(rows.structure, rows.episode[kept], rows.node[kept], seen), table.take(kept)
