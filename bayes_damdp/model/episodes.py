"""Episodes and steps, and the table cells that they visit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.factored import FactoredStructure
from bayes_damdp.model.nodes import contradicts
from bayes_damdp.model.structure import Structure
from bayes_damdp.model.wiring import Addresses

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


class Steps(NamedTuple):
    """Steps of a trajectory. The last axis of each array runs over the variables or the reward terms.

    States and actions are positions among the labels, or -1 where unknown; an unknown reward is NaN.
    ``following`` holds the states that the step led to.
    """

    states: Any
    actions: Any
    rewards: Any
    following: Any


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
        """Return the `completed` episodes, one per row of each array."""
        keys = self._keys(self.node)

        def spread(values: np.ndarray | None, missing: float) -> np.ndarray | None:
            if values is None:
                return None
            table = np.full(self.shape, missing, values.dtype)
            table.ravel()[keys] = values
            return table

        return completed(self.structure, Episode(*map(spread, self.seen, (-1, -1, np.nan, np.nan))))

    @cached_property
    def ended(self) -> np.ndarray:
        """Which rows follow a terminal state of their episode."""
        if (endings := self.structure.endings) is None:
            return np.zeros(len(self.node), bool)
        return endings.ended_rows(self.episode, self.node, self.seen.states)

    def fixed(self) -> np.ndarray:
        """Return which of `observe`'s observations are absent only because a terminal state fixes them."""
        if (endings := self.structure.endings) is None:
            return np.zeros(2 * len(self.node), bool)
        ended = self.ended | (self.seen.states == endings.ended_state[self.node])
        return np.concat([ended | endings.stopped(self.seen.states, self.node), ended])

    def check_endings(self, where: Callable[[int], str]) -> None:
        """Refuse a row that contradicts a terminal state. Later rows may repeat such a state, unpaid."""
        if (endings := self.structure.endings) is None:
            return
        (states, _, rewards, _), nodes = self.seen, self.structure.wiring.nodes
        for row in np.flatnonzero(self.ended & (states >= 0) & ~endings.stopped(states, self.node)).tolist():
            node = nodes[self.node[row]]
            raise InputError(
                f"{where(row)}: node {node.name!r} is in state {node.states[states[row]]!r}, but nothing "
                "follows the terminal state that its episode has reached: give a new episode another id"
            )
        payoffs = np.where(self.ended, 0, endings.payoff(states, self.node))
        for row in np.flatnonzero(contradicts(rewards, payoffs)).tolist():
            known = "follows a terminal state, and earns" if self.ended[row] else "has the terminal payoff"
            raise InputError(
                f"{where(row)}: node {nodes[self.node[row]].name!r} {known} {payoffs[row]:g}, not "
                f"{rewards[row]:g}: leave the reward blank, or correct the payoff"
            )

    def observe(self, structure: Structure) -> Observations:
        """Return every row's reward observation, then every row's transition, as `observe` would."""
        return self._observations if structure == self.structure else self._observe(structure)

    @cached_property
    def _observations(self) -> Observations:
        return self._observe(self.structure)

    def _observe(self, structure: Structure) -> Observations:
        (states, actions, rewards, readings), count = self.seen, len(self.node)
        blocks = [slice(start, min(start + BLOCK, count)) for start in range(0, count, BLOCK)]
        cells, found = np.full(count + 1, -1, np.int32), np.empty((2, count), np.int32)  # row -1 has no cell
        for at in blocks:
            node = self.node[at]
            cells[at] = _cell(structure, states[at], actions[at], node)
            found[0, at] = _paid(structure.reward_offsets.take(node), cells[at], rewards[at])
        for at in blocks:
            # Transposed, so that each parent's column is contiguous.
            offset, parents, base, stride = (
                part.T.take(self.node[at], -1) for part in structure.row_addresses
            )
            rows = Addresses(offset, self.find(parents, at).T, base.T, stride.T)
            reached = _unless_ended(structure, states[at], self.node[at])
            found[1, at] = _moved(rows.find_known(structure.wiring.codes, cells), reached)
        values = np.concat([rewards, np.broadcast_to(np.nan, count) if readings is None else readings])
        return Observations(found.ravel(), values)


def observe(structure: Structure | FactoredStructure, episode: Any) -> Observations:
    """Return every node's reward observation, then every node's transition, along the last axis.

    ``episode`` is an `Episode` or `Rows`; for a factored MDP, `Steps`. Works on NumPy and on JAX arrays.
    An observation is dropped if anything that it needs is unknown, or if a terminal state fixes it.
    """
    if isinstance(episode, Rows):
        return episode.observe(structure)  # type: ignore[arg-type]
    xp = episode.states.__array_namespace__()
    if isinstance(structure, FactoredStructure):
        values = xp.concat([episode.states, episode.actions], axis=-1)
        found = structure.addresses.find_known(xp.asarray(structure.codes), values)
        cells, rows = xp.split(found, [len(structure.rewards)], axis=-1)
        paid, moved, readings = _paid(0, cells, episode.rewards), _moved(rows, episode.following), None
    else:
        cells = _cell(structure, episode.states, episode.actions)
        rows = structure.row_addresses.find_known(xp.asarray(structure.wiring.codes), cells)
        paid = _paid(structure.reward_offsets, cells, episode.rewards)
        moved, readings = _moved(rows, _unless_ended(structure, episode.states)), episode.readings
    readings = xp.full(moved.shape, xp.nan, episode.rewards.dtype) if readings is None else readings
    return Observations(xp.concat([paid, moved], axis=-1), xp.concat([episode.rewards, readings], axis=-1))


def completed(structure: Structure, episodes: Episode) -> Episode:
    """Return NumPy episodes with what their terminal states imply, so that rewards sum to the return.

    A node in a terminal state earns its payoff, and its descendants are `ENDED` and earn 0.
    """
    if (endings := structure.endings) is None:
        return episodes
    states = np.where(endings.ended(episodes.states), endings.ended_state, episodes.states)
    stopped, rewards = endings.stopped(states), episodes.rewards
    rewards = np.where(stopped, endings.payoff(states).astype(rewards.dtype), rewards)
    return Episode(states, np.where(stopped, 0, episodes.actions), rewards, episodes.readings)


def _cell(structure: Structure, states: Any, actions: Any, node: Any = slice(None)) -> Any:
    if structure.endings:
        states = _or_unknown(~structure.endings.stopped(states, node), states)
    known, counts = (states >= 0) & (actions >= 0), structure.wiring.action_counts[node]
    return states.__array_namespace__().where(known, states * counts + actions, -2 - states)


def _unless_ended(structure: Structure, states: Any, node: Any = slice(None)) -> Any:
    return _or_unknown(states != structure.endings.ended_state[node], states) if structure.endings else states


def _paid(offsets: Any, cells: Any, rewards: Any) -> Any:
    return _or_unknown((cells >= 0) & (rewards == rewards), offsets + cells)


def _moved(rows: Any, states: Any) -> Any:
    return _or_unknown((rows >= 0) & (states >= 0), rows + states)


def _or_unknown(known: Any, values: Any) -> Any:
    return values.__array_namespace__().where(known, values, -1)
