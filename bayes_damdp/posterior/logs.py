"""A log of episodes, one row per episode and node, as arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.structure import Episode, Structure

COLUMNS = ("episode", "node", "state", "action", "reward")


def read_log(structure: Structure, log: pd.DataFrame) -> Episode:
    """Return the episodes of a log, one per row of each array."""
    if not isinstance(log, pd.DataFrame):
        raise InputError(f"the log must be a DataFrame, not {type(log).__name__}")
    for column in COLUMNS:
        if column not in log:
            raise InputError(f"the log has no column {column!r}; it needs {', '.join(COLUMNS)}")
    if log[["episode", "node"]].isna().any(axis=None):
        raise InputError("a row of the log has no episode or no node")
    wiring, nodes = structure.wiring, structure.wiring.nodes
    episode, ids = pd.factorize(log["episode"])
    node = _translate(
        np.zeros(len(log), int), log["node"], lambda _, name: wiring.index[structure.node(name).name]
    )
    state = _translate(node, log["state"], lambda at, label: nodes[at].state_index(label))
    action = _translate(node, log["action"], lambda at, label: nodes[at].index("action", label))
    for at, seen, done in np.unique(np.stack([node, state, action], 1)[(state >= 0) & (action >= 0)], axis=0):
        nodes[at].action_index(seen, nodes[at].actions[done])
    reward = pd.to_numeric(log["reward"], errors="coerce").to_numpy(float, na_value=np.nan)
    for row in np.flatnonzero(~np.isfinite(reward) & log["reward"].notna()):
        raise InputError(
            f"node {nodes[node[row]].name!r}: the reward {log['reward'].iloc[row]!r} is not a finite number"
        )
    for row in np.flatnonzero(pd.Series(episode * len(nodes) + node).duplicated()):
        raise InputError(f"node {nodes[node[row]].name!r} has two rows in episode {ids[episode[row]]!r}")

    def by_episode(values: np.ndarray, missing: float) -> np.ndarray:
        table = np.full((len(ids), len(nodes)), missing, values.dtype)
        table[episode, node] = values
        return table

    return Episode(by_episode(state, -1), by_episode(action, -1), by_episode(reward, np.nan))


def _translate(node: np.ndarray, column: pd.Series, position: Callable[[int, Any], int]) -> np.ndarray:
    """Return each row's position of its label, looking each (node, label) up once; -1 where it is missing."""
    code, labels = pd.factorize(column)
    pair, pairs = pd.factorize(node * (len(labels) + 1) + code + 1)
    found = [
        position(at, labels[code - 1]) if code else -1
        for at, code in zip(*np.divmod(pairs, len(labels) + 1), strict=True)
    ]
    return np.array(found, int)[pair]
