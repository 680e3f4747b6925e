"""Episodes, and the table cells that they visit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.structure.factored import FactoredStructure
from bayes_damdp.structure.structure import Structure

BLOCK = 2**15
"""Rows to work on at a time, so that what is computed on the way stays in the cache."""


class Episode(NamedTuple):
    """What each node saw, did and earned, along the last axis in the order of ``structure.nodes``.

    States and actions are positions among the node's labels, or -1 where unknown; an unknown reward
    is NaN. ``readings`` holds the numbers that states were binned from, NaN where there is none.
    """

    states: Any
    actions: Any
    rewards: Any
    readings: Any = None


class Observations(NamedTuple):
    """Single observations: a cell of a model vector, and the reward or reading seen there.

    A transition is a visit to the cell of its next state. ``cell`` is -1 for one that was dropped.
    """

    cell: Any
    value: Any


@dataclass(frozen=True, eq=False)
class Rows:
    """Episodes as a list of visits, whose memory does not grow with the nodes that were not recorded.

    Attributes
    ----------
    episode, node
        Each row's episode, counted from 0, and its position in ``structure.nodes``.
    seen
        What it saw, did and earned.
    """

    structure: Structure
    episode: np.ndarray
    node: np.ndarray
    seen: Episode

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The numbers of episodes and of nodes."""
        return int(self.episode.max(initial=-1)) + 1, len(self.structure.nodes)

    @property
    def sparse(self) -> bool:
        """Whether arrays over all episodes and nodes would be large and mostly empty."""
        return self.shape[0] * self.shape[1] > 4 * len(self.node) + 1_000_000

    def _keys(self, node: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return self.episode[rows] * np.int64(self.shape[1]) + node

    @cached_property
    def _index(self) -> np.ndarray:
        """The row at each (episode, node), or -1."""
        index = np.full(self.shape[0] * self.shape[1], -1, np.int32)
        index[self._keys(self.node)] = np.arange(len(self.node), dtype=np.int32)
        return index

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """Each (episode, node) that occurs, in order, and a row that has it."""
        return np.unique(self._keys(self.node), return_index=True)

    def find(self, node: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Return for each of ``rows`` one row of the given node in its episode, or -1 if there is none."""
        wanted = self._keys(node, rows)
        if not self.sparse:
            return self._index.take(wanted)
        keys, found = self._sorted
        at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
        return np.where(keys[at] == wanted, found[at], -1)

    def dense(self) -> Episode:
        """Return the episodes, one per row of each array."""

        keys = self._keys(self.node)

        def spread(values: np.ndarray | None, missing: float) -> np.ndarray | None:
            if values is None:
                return None
            table = np.full(self.shape, missing, values.dtype)
            table.ravel()[keys] = values
            return table

        return Episode(*map(spread, self.seen, (-1, -1, np.nan, np.nan)))

    def observe(self, structure: Structure) -> Observations:
        """Return every row's reward observation, then every row's transition, as `observe` would."""
        return self._observations if structure == self.structure else self._observe(structure)

    @cached_property
    def _observations(self) -> Observations:
        return self._observe(self.structure)

    def _observe(self, structure: Structure) -> Observations:
        (states, actions, rewards, readings), count = self.seen, len(self.node)
        wiring, rows = structure.wiring, structure.row_addresses
        blocks = [slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK)]
        cells, found = np.full(count + 1, -1, np.int32), np.empty((2, count), np.int32)  # row -1 has no cell
        for at in blocks:
            node, acted = self.node[at], (states[at] >= 0) & (actions[at] >= 0)
            cells[at] = np.where(acted, states[at] * wiring.action_counts.take(node) + actions[at], -1)
            paid = structure.reward_offsets.take(node) + cells[at]
            found[0, at] = np.where(acted & ~np.isnan(rewards[at]), paid, -1)
        for at in blocks:
            node = self.node[at]
            moved, explained = rows.offset.take(node) + states[at], states[at] >= 0
            for owner, base, stride in zip(rows.owner.T, rows.base.T, rows.stride.T, strict=True):
                parent, step = cells.take(self.find(owner[node], at)), stride[node]
                explained &= (parent >= 0) | (step == 0)
                moved += step * wiring.codes.take(base[node] + parent, mode="clip")
            found[1, at] = np.where(explained, moved, -1)
        values = np.concat([rewards, np.broadcast_to(np.nan, count) if readings is None else readings])
        return Observations(found.ravel(), values)


def observe(structure: Structure | FactoredStructure, episode: Any) -> Observations:
    """Return every node's reward observation, then every node's transition, along the last axis.

    ``episode`` is an `Episode` or `Rows`; for a factored MDP, `Steps`. Works on NumPy and on JAX arrays.
    An observation is dropped if anything that it needs is unknown.
    """
    if isinstance(structure, FactoredStructure):
        return Observations(*structure.observe(episode))
    if isinstance(episode, Rows):
        return episode.observe(structure)
    xp = episode.states.__array_namespace__()
    wiring, rows = structure.wiring, structure.row_addresses
    seen = episode.states >= 0
    acted = seen & (episode.actions >= 0)
    cells = xp.where(acted, episode.states * wiring.action_counts + episode.actions, 0)
    paid = xp.where(acted & ~xp.isnan(episode.rewards), structure.reward_offsets + cells, -1)
    explained = seen & (acted[..., rows.owner] | (rows.stride == 0)).all(-1)
    moved = xp.where(explained, rows.find(xp.asarray(wiring.codes), cells) + episode.states, -1)
    readings = xp.full_like(episode.rewards, xp.nan) if episode.readings is None else episode.readings
    return Observations(xp.concat([paid, moved], axis=-1), xp.concat([episode.rewards, readings], axis=-1))
