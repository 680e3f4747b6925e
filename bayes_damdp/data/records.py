"""Kept episodes and steps, handled alike: as rows that each belong to an episode and a node.

A step counts as an episode of one row.
"""

from typing import Any

import numpy as np

from bayes_damdp.data.ids import row_hashes
from bayes_damdp.model import Episode, Steps
from bayes_damdp.model.episodes import Rows

type Records = Rows | Steps


def listed(structure: Any, seen: Episode | Records) -> Records:
    """Return episodes as the rows that a log of them would have."""
    if not isinstance(seen, Episode):
        return seen
    recorded = (seen.states >= 0) | (seen.actions >= 0) | is_known(seen.rewards)
    if structure.endings:
        recorded &= seen.states != structure.endings.ended_state
    recorded[:, 0] |= ~recorded.any(1)  # an episode exists only through its rows
    parts = (None if values is None else values[recorded] for values in seen)
    episode, node = np.nonzero(recorded)
    return Rows(structure, episode, node, Episode(*parts))


def length(seen: Episode | Records) -> int:
    """Return the number of episodes or steps."""
    return seen.shape[0] if isinstance(seen, Rows) else len(seen.states)


def places(rows: Records) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's episode and node."""
    if isinstance(rows, Rows):
        return rows.episode, rows.node
    return np.arange(len(rows.states)), np.zeros(len(rows.states), int)


def fields(rows: Records) -> list[np.ndarray]:
    """Return the states, actions and rewards, and then the readings or the following states."""
    if isinstance(rows, Steps):
        return [values for values in rows if values is not None]
    *known, readings = rows.seen
    return [*known, np.full(len(rows.node), np.nan) if readings is None else readings]


def rebuilt(like: Records, episode: np.ndarray, node: np.ndarray, values: list[np.ndarray]) -> Records:
    """Undo `places` and `fields`."""
    if isinstance(like, Steps):
        return Steps(*values)
    states, actions, rewards, readings = values
    seen = Episode(states, actions, rewards, readings if is_known(readings).any() else None)
    return Rows(like.structure, episode, node, seen)


def is_known(values: np.ndarray) -> np.ndarray:
    return ~np.isnan(values) if values.dtype.kind == "f" else values >= 0


def by_row(rows: Records, observed: np.ndarray) -> np.ndarray:
    """Return a view of an array like those of `observe`, with each row's rewards and then its transitions."""
    return observed if isinstance(rows, Steps) else observed.reshape(2, -1).T


def row_of(rows: Records, observation: int) -> int:
    """Return the row of an observation, given its flat position in what `observe` returns."""
    if isinstance(rows, Steps):
        return observation // (rows.rewards.shape[1] + rows.states.shape[1])
    return observation % len(rows.node)


def content_hashes(rows: Records) -> np.ndarray:
    """Hash each step, or each episode's rows whatever their order. Stored files hold these hashes."""
    if isinstance(rows, Steps):
        return row_hashes(*rows.states.T, *rows.actions.T, *rows.rewards.T)
    totals = np.zeros(rows.shape[0], np.uint64)
    np.add.at(totals, rows.episode, row_hashes(rows.node, *rows.seen[:3]))
    return totals


def joined(*batches: Any) -> Any:
    """Return episodes or steps with any leading axes as NumPy arrays with one row each."""

    def rows(batch: Any, field: str) -> np.ndarray:
        array = getattr(batch, field)
        array = np.full(np.shape(batch.states), np.nan) if array is None else np.asarray(array)
        array = array.astype(float) if field == "rewards" and array.dtype.kind != "f" else array
        return array.reshape(-1, array.shape[-1])

    kind = type(batches[0])
    present = [field for field in kind._fields if any(getattr(batch, field) is not None for batch in batches)]
    return kind(*(np.concatenate([rows(batch, field) for batch in batches]) for field in present))
