"""Kept episodes and steps, handled alike: as rows that each belong to an episode and a node.

A step counts as an episode of one row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.model import Episode, Network, Record, Rows, Steps, Structure

type Records = Rows | Steps


class Stamps(NamedTuple):
    """Whose trajectory each of some steps or observations belongs to, and its time in steps or episodes."""

    unit: np.ndarray
    time: np.ndarray


def listed(structure: Network, seen: Record) -> Records:
    """Return episodes as the rows that a log of them would have."""
    if isinstance(seen, Rows):
        return seen
    if structure.real and seen.readings is None:
        seen = seen._replace(readings=np.full((len(seen.states), structure.columns.width), np.nan))
    if isinstance(seen, Steps):
        return seen
    assert isinstance(structure, Structure)
    recorded = (seen.states >= 0) | (seen.actions >= 0) | is_known(seen.rewards)
    if structure.endings:
        recorded &= seen.states != structure.endings.ended_state
    recorded[:, 0] |= ~recorded.any(1)  # an episode exists only through its rows
    if seen.readings is not None:
        seen = seen._replace(readings=Rows.readings_of(structure, seen.readings))
    parts = (None if values is None else values[recorded] for values in seen)
    episode, node = np.nonzero(recorded)
    return Rows(structure, episode, node, Episode(*parts))


def length(seen: Record) -> int:
    """Return the number of episodes or steps."""
    return seen.shape[0] if isinstance(seen, Rows) else len(seen.states)


def places(rows: Records) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's episode and node."""
    if isinstance(rows, Rows):
        return rows.episode, rows.node
    return np.arange(len(rows.states)), np.zeros(len(rows.states), int)


def fields(rows: Records) -> list[np.ndarray]:
    """Return the states, actions and rewards, any following states, and the readings or NaN."""
    *known, readings = rows.seen if isinstance(rows, Rows) else rows
    return [*known, np.broadcast_to(np.nan, known[0].shape) if readings is None else readings]


def rebuilt(like: Records, episode: np.ndarray, node: np.ndarray, values: list[np.ndarray]) -> Records:
    """Undo `places` and `fields`."""
    *parts, readings = values
    if isinstance(like, Steps):
        return Steps._make([*parts, None if like.readings is None and np.isnan(readings).all() else readings])
    if like.structure.real:  # a context that came late holds for the whole episode
        readings[:, 2:] = by_episode(episode, readings[:, 2:])[episode]
    elif np.isnan(readings).all():
        return Rows(like.structure, episode, node, Episode(*parts))
    return Rows(like.structure, episode, node, Episode._make([*parts, readings]))


def by_episode(episode: np.ndarray, context: np.ndarray) -> np.ndarray:
    """Return each episode's context, from whichever of its rows have it."""
    whole, (row, column) = (
        np.full((episode.max(initial=-1) + 1, context.shape[1]), np.nan),
        is_known(context).nonzero(),
    )
    whole[episode[row], column] = context[row, column]
    return whole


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


def joined[Kind: (Episode, Steps)](*batches: Kind) -> Kind:
    """Return episodes or steps with any leading axes as NumPy arrays with one row each."""
    parts: dict[str, Any] = {}
    counts = [math.prod(np.shape(batch.states)[:-1]) for batch in batches]
    for field, arrays in zip(batches[0]._fields, zip(*batches, strict=True), strict=True):
        for width in {np.shape(array)[-1] for array in arrays if array is not None}:
            filled = [
                np.full((count, width), np.nan) if array is None else np.asarray(array).reshape(-1, width)
                for count, array in zip(counts, arrays, strict=True)
            ]
            rows = np.concatenate(filled)
            parts[field] = rows.astype(float) if field == "rewards" and rows.dtype.kind != "f" else rows
    return type(batches[0])(**parts)
