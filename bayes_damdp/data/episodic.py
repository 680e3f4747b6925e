"""A log of episodes, one row per episode and node, as arrays."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.data import visits
from bayes_damdp.data.columns import Columns, Source, check_twins, read_columns, read_rewards
from bayes_damdp.data.ids import number_hashes, read_ids
from bayes_damdp.data.log import Log
from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.tables.cells import cell_text
from bayes_damdp.model import Episode, Structure
from bayes_damdp.model.episodes import Rows

COLUMNS = ("episode", "node", "state", "action", "reward")
ENOUGH_ROWS = 20
"""Rows of a child that would have to miss its parent's for that to be no accident."""


def parse_episodes(
    structure: Structure, source: Source, columns: Columns | None, missing: Sequence[str], known: bool
) -> Log:
    """Read a table with the `COLUMNS` and, optionally, ``reading``.

    It needs no rewards if they are all ``known``. Of a single node, each row may stand for an episode.
    """
    spare = ["episode", "node"] * (len(structure.nodes) == 1) + ["reward"] * known
    required = [name for name in COLUMNS if name not in spare]
    table = read_columns(source, required, [*spare, "reading"], columns, ["reward", "reading"])
    table = replace(table, missing=missing)
    with ThreadPoolExecutor(2) as pool:  # Arrow and NumPy release the interpreter's lock
        numbered = pool.submit(_episodes, table)
        rewards = pool.submit(read_rewards, table, "reward")
        node, present = visits.read_nodes(table, structure)
        actions = pool.submit(visits.read_actions, table, node, present)
        states, readings = visits.read_states(table, node, present)
        position = np.array([structure.wiring.index[one.name] for one in present], np.int32)
        episode, ids = numbered.result()
        seen = Episode(states, actions.result(), rewards.result(), readings)
    rows = Rows(structure, episode, position[node], seen)
    visits.fill_forced(rows)
    visits.check_legal(table, rows)
    rows, distinct = _distinct(table, rows)
    rows.check_endings(distinct.where)
    _check_joined(distinct, rows, ((rows.observe(structure).cell >= 0) | rows.fixed())[len(distinct) :])
    return Log(structure, rows, distinct, ids, ["reward" in table], len(table) - len(distinct))


def _episodes(table: Sheet) -> tuple[np.ndarray, list[np.ndarray]]:
    if "episode" in table:
        return read_ids(table, "episode")
    return np.arange(len(table)), [number_hashes(np.arange(len(table)))]


def _distinct(table: Sheet, rows: Rows) -> tuple[Rows, Sheet]:
    """Drop the rows that repeat another, and refuse those that contradict one."""
    twin = rows.find(rows.node)
    kept = twin == np.arange(len(twin), dtype=twin.dtype)
    if kept.all():
        return rows, table

    def whose(row: Any) -> str:
        name, episode = rows.structure.wiring.nodes[rows.node[row]].name, table.frame["episode"].iloc[row]
        return f"node {name!r} has two rows in episode {cell_text(episode)!r}"

    check_twins(table, twin, dict(zip((*COLUMNS[2:], "reading"), rows.seen, strict=True)), whose)
    seen = Episode(*(None if values is None else values[kept] for values in rows.seen))
    return Rows(rows.structure, rows.episode[kept], rows.node[kept], seen), table.take(kept)


def _check_joined(table: Sheet, rows: Rows, moved: np.ndarray) -> None:
    """Refuse ids that never put a child in one episode with its parent, though both have many rows."""
    if moved.all():
        return
    wiring, (episodes, count) = rows.structure.wiring, rows.shape
    lost, used = np.bincount(2 * rows.node + moved, minlength=2 * count).reshape(-1, 2).T
    edges = [
        (child, parent)
        for child in np.flatnonzero(lost + used).tolist()
        for parent in (wiring.index[link.parent] for link in wiring.nodes[child].links)
        if lost[parent] + used[parent]
    ]
    if all(used[child] for child, _ in edges):
        return
    of_node = pd.Series(rows.episode).groupby(rows.node).indices
    apart = [
        (child, parent)
        for child, parent in edges
        if not used[child] and not np.isin(rows.episode[of_node[child]], rows.episode[of_node[parent]]).any()
    ]
    # In a log that records a few nodes each episode, some edges go unseen by chance.
    everywhere = len(apart) == len(edges) and sum(lost[child] for child in dict(apart)) >= ENOUGH_ROWS
    for child, parent in apart:
        if everywhere or len(of_node[child]) * len(of_node[parent]) >= ENOUGH_ROWS * episodes:
            row, ids = of_node[child][0], table.frame["episode"]
            raise InputError(
                f"{table.where(row)}: node {wiring.nodes[child].name!r} is never in one episode with its "
                f"parent {wiring.nodes[parent].name!r} (their ids begin {cell_text(ids.iloc[row])!r} and "
                f"{cell_text(ids.iloc[of_node[parent][0]])!r}), so its transitions cannot be learned: give "
                "the rows of one pass through the graph the same episode, such as the day rather than the "
                "time. If the nodes really were recorded apart, fit their rows apart, with update"
            )
