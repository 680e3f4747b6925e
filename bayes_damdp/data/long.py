"""The long layout of a log: a row for each episode and node of a graph."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_damdp.data.columns import Columns, LogSource, read_columns
from bayes_damdp.data.ids import LoggedIds, number_hashes, read_ids
from bayes_damdp.data.log import Log
from bayes_damdp.data.records import by_episode
from bayes_damdp.data.values import (
    check_twins,
    names_in_log,
    needs_column,
    read_context,
    read_rewards,
    read_values,
)
from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.tables.cells import cell_text
from bayes_damdp.files.tables.header import MissingColumn
from bayes_damdp.files.text import folded
from bayes_damdp.model import Episode, Rows, Structure
from bayes_damdp.model.labels import Label, text

COLUMNS = ("episode", "node", "state", "action", "reward")
ENOUGH_ROWS = 20
"""Rows of a child that would have to miss its parent's for that to be no accident."""
RESHAPE = (
    'pd.wide_to_long(table, ["state", "action", "reward"], "episode", "node", sep="_", suffix=".+")'
    ".reset_index()"
)
_BESIDE_A_NODE = re.compile(r"^(state|action|reward)[\W_]*(of_)?|[\W_]*(state|action|reward)\W*$|\W+$")


def read_long(
    structure: Structure,
    source: LogSource,
    columns: Columns | None,
    missing: Sequence[str],
    known: Collection[Label],
) -> Log:
    """Read a table with the `COLUMNS`, one for each context variable and, optionally, ``reading``.

    It needs no rewards if they are all ``known``. Of a single node, each row may stand for an episode.
    """
    sheet = _sheet(structure, source, columns, missing, known)
    with ThreadPoolExecutor(2) as pool:  # Arrow and NumPy release the interpreter's lock
        numbered, rewards = pool.submit(_episodes, sheet), pool.submit(read_rewards, sheet, "reward")
        owner, present = _nodes(sheet, structure)
        acting, variables = (
            [group[at] for at in present] for group in (structure.action_variables, structure.state_variables)
        )
        acted = pool.submit(read_values, sheet, "action", acting, owner)
        states, readings = read_values(sheet, "state", variables, owner, "reading")
        (episode, ids, times), (actions, amounts) = numbered.result(), acted.result()
    if structure.real:
        numbers = (np.full(len(sheet), np.nan) if one is None else one for one in (readings, amounts))
        readings = np.column_stack([*numbers, _context(sheet, structure, episode)])
    seen = Episode(states, actions, rewards.result(), readings)
    rows = Rows(structure, episode, np.array(present, np.int32)[owner], seen)
    _fill_forced(rows)
    _check_legal(sheet, rows)
    rows, distinct = _distinct(sheet, rows)
    rows.check_endings(distinct.where)
    _check_joined(distinct, rows, ((structure.observe(rows).cell >= 0) | rows.fixed())[len(distinct) :])
    return Log(structure, rows, distinct, ids, ["reward" in sheet], len(sheet) - len(distinct), times)


def _sheet(
    structure: Structure,
    source: LogSource,
    columns: Columns | None,
    missing: Sequence[str],
    known: Collection[Label],
) -> Sheet:
    alone = len(structure.nodes) == 1
    spare = {"episode": alone, "node": alone, "reward": len(known) == len(structure.nodes), "reading": True}
    context = {text(one.name): [one] for one in structure.context_variables}
    held = {"state": structure.state_variables, "action": structure.action_variables, **context}
    spare |= {name: not needs_column(held[name]) for name in ("state", "action")}
    numeric = ["reward", "reading", *(name for name in held if all(one.interval for one in held[name]))]
    required = [name for name in (*COLUMNS, *context) if not spare.get(name)]
    optional = [name for name in spare if spare[name]]
    try:
        return read_columns(source, required, optional, columns, numeric, missing)
    except MissingColumn as error:
        if len(named := _headed_by_nodes(structure, error.header)) < 2:
            raise
        raise InputError(
            f"{error}. This table seems to have columns for each node, such as {named[0]!r} and "
            f"{named[1]!r}, but a graph's log has a row for each episode and node. With headings like "
            f"state_{text(structure.state_variables[0].name)}, reshape it by {RESHAPE}"
        ) from None


def _headed_by_nodes(structure: Structure, header: Sequence[object]) -> list[str]:
    """Return a heading for each node that one names, alone or before or after a word such as ``state``."""
    nodes, found = {folded(text(name)) for name in structure.nodes}, dict[str, str]()
    for heading in map(cell_text, header):
        if (name := _BESIDE_A_NODE.sub("", folded(heading))) in nodes:
            found.setdefault(name, heading)
    return list(found.values())


def _context(sheet: Sheet, structure: Structure, episode: np.ndarray) -> np.ndarray:
    """Return each row's context, which one row of its episode is enough to give."""
    context = read_context(sheet, structure.context_variables)
    for variable, values in zip(structure.context_variables, context.T, strict=True):
        giver, given = np.full(len(sheet), -1), np.flatnonzero(~np.isnan(values))
        giver[episode[given]] = given
        twin = np.where(np.isnan(values), np.arange(len(sheet)), giver[episode])
        check_twins(sheet, twin, {text(variable.name): values}, lambda _: "one episode has two rows")
    return by_episode(episode, context)[episode]


def _episodes(sheet: Sheet) -> LoggedIds:
    if "episode" in sheet:
        return read_ids(sheet, "episode")
    return LoggedIds(np.arange(len(sheet)), [number_hashes(np.arange(len(sheet)))])


def _nodes(sheet: Sheet, structure: Structure) -> tuple[np.ndarray, list[int]]:
    """Return each row's position in a list of the nodes that occur, and that list."""
    if "node" not in sheet:
        return np.zeros(len(sheet), np.int8), [0]
    (codes, written), names, present = sheet.labels("node"), names_in_log(structure.nodes), []
    for code, name in enumerate(written.tolist()):
        if (at := names.find(name)) is None:
            where = sheet.where((codes == code).argmax())
            raise (
                unknown("node", name, names.exact, where)
                if name
                else InputError(f"{where}: this row has no node")
            )
        present.append(at)
    return codes, present


def _fill_forced(rows: Rows) -> None:
    """Fill in each blank state or action that can have only one value."""
    (states, actions, *_), node, nodes = rows.seen, rows.node, rows.structure.wiring.nodes
    if min(states.min(initial=0), actions.min(initial=0)) == 0:
        return
    sizes = np.array([len(one.states) for one in nodes])
    if (blank := (states < 0) & np.array([len(one.declared) == 1 for one in nodes])[node]).any():
        states[blank & ~replace(rows).ended] = 0  # a copy, since what has ended is cached
    only = np.concatenate([np.where(one.legal.sum(1) == 1, one.legal.argmax(1), -1) for one in nodes])
    at = np.flatnonzero((actions < 0) & (states >= 0))
    actions[at] = only[(np.cumsum(sizes) - sizes)[node[at]] + states[at]]


def _check_legal(sheet: Sheet, rows: Rows) -> None:
    (states, actions, *_), node, wiring = rows.seen, rows.node, rows.structure.wiring
    masks = [np.ones(0, bool) if one.legal.all() else one.legal.ravel() for one in wiring.nodes]
    sizes = np.array([len(mask) for mask in masks])
    legal, starts = np.concatenate(masks), np.cumsum(sizes) - sizes
    for block in rows.blocks() if len(legal) else ():
        own, state, action = node[block], states[block], actions[block]
        at = np.flatnonzero((sizes > 0).take(own) & (state >= 0) & (action >= 0))
        cells = starts.take(own := own[at]) + state[at] * wiring.action_counts.take(own) + action[at]
        for row in block.start + at[~legal.take(cells)]:
            refusal = wiring.nodes[node[row]].refusal(states[row], actions[row])
            raise InputError(f"{sheet.where(row)}: {refusal}")


def _distinct(sheet: Sheet, rows: Rows) -> tuple[Rows, Sheet]:
    """Drop the rows that repeat another, and refuse those that contradict one."""
    if rows.visits == len(sheet):
        return rows, sheet
    twin = rows.find(rows.node)
    kept = twin == np.arange(len(twin))

    def whose(row: int) -> str:
        node, episode = rows.structure.state_variables[rows.node[row]], sheet.frame["episode"].iloc[row]
        return f"{node} has two rows in episode {cell_text(episode)!r}"

    check_twins(sheet, twin, dict(zip((*COLUMNS[2:], "numbers"), rows.seen, strict=True)), whose)
    states, actions, rewards, readings = rows.seen
    seen = Episode(states[kept], actions[kept], rewards[kept], None if readings is None else readings[kept])
    return Rows(rows.structure, rows.episode[kept], rows.node[kept], seen), sheet.take(kept)


def _check_joined(sheet: Sheet, rows: Rows, moved: np.ndarray) -> None:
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
            row, ids = of_node[child][0], sheet.frame["episode"]
            raise InputError(
                f"{sheet.where(row)}: node {wiring.nodes[child].name!r} is never in one episode with its "
                f"parent {wiring.nodes[parent].name!r} (their ids begin {cell_text(ids.iloc[row])!r} and "
                f"{cell_text(ids.iloc[of_node[parent][0]])!r}), so its transitions cannot be learned: give "
                "the rows of one pass through the graph the same episode, such as the day rather than the "
                "time. If the nodes really were recorded apart, fit their rows apart, with update"
            )
