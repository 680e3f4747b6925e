"""Episodes as a list of visits, and what their terminal states imply."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.graph.nodes import contradicts
from bayes_damdp.model.graph.structure import Structure
from bayes_damdp.model.graph.wiring import Addresses
from bayes_damdp.model.network import Network
from bayes_damdp.model.records import BLOCK, Episode, Observations, Steps, moved, or_unknown, paid


@dataclass(frozen=True, eq=False)
class Rows:
    """Episodes as a list of visits, whose memory does not grow with the nodes that were not recorded.

    Attributes
    ----------
    episode, node
        Each row's episode, counted from 0, and its position in ``structure.nodes``.
    seen
        What it saw, did and earned. On a `Network.real` structure, ``readings`` has a second axis: the
        state's number, the action's, and the context.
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

    def blocks(self) -> list[slice]:
        """Return the rows in runs of `BLOCK`."""
        return [slice(start, min(start + BLOCK, len(self.node))) for start in range(0, len(self.node), BLOCK)]

    def _keys(self, node: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        return self.episode[rows] * np.int64(self.shape[1]) + node

    @cached_property
    def _index(self) -> np.ndarray:
        """The row at each (episode, node), or -1."""
        index = np.full(self.shape[0] * self.shape[1], -1, np.int32)
        for at in self.blocks():
            index[self._keys(self.node[at], at)] = np.arange(at.start, at.stop, dtype=np.int32)
        return index

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        """Each (episode, node) that occurs, in order, and a row that has it."""
        return np.unique(self._keys(self.node), return_index=True)

    @property
    def visits(self) -> int:
        """The number of distinct (episode, node) pairs."""
        return len(self._sorted[0]) if self.sparse else int(np.count_nonzero(self._index >= 0))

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

        def spread(values: np.ndarray, missing: float) -> np.ndarray:
            table = np.full(self.shape, missing, values.dtype)
            table.ravel()[keys] = values
            return table

        (*parts, readings), structure = self.seen, self.structure
        if structure.real and readings is not None:
            context = np.full((self.shape[0], len(structure.context_variables)), np.nan)
            context[self.episode] = readings[:, 2:]
            readings = np.hstack([spread(readings[:, 0], np.nan), spread(readings[:, 1], np.nan), context])
        elif readings is not None:
            readings = spread(readings, np.nan)
        return completed(structure, Episode(*map(spread, parts, (-1, -1, np.nan)), readings))  # type: ignore[call-arg]

    @staticmethod
    def readings_of(structure: Structure, readings: np.ndarray) -> np.ndarray:
        """Return episodes' readings with an axis of nodes, which can be indexed as their states are."""
        if not structure.real:
            return readings
        states, actions, context = (readings[:, part] for part in structure.columns)
        return np.dstack([states, actions, np.repeat(context[:, None], states.shape[1], 1)])

    def inputs(self, structure: Network) -> np.ndarray:
        """Return `Network.inputs` for the observations of `observe`."""
        rows, nodes, count = len(self.node), self.shape[1], len(structure.context_variables)
        columns = structure.input_columns[np.concat([self.node, nodes + self.node])]
        inputs, readings = np.full(columns.shape, np.nan), self.seen.readings
        if readings is None or not structure.real:
            return inputs
        inputs[:, :count] = np.tile(readings[:, 2:], (2, 1))
        for half in slice(rows), slice(rows, None):
            for slot, column in enumerate(columns[half].T[count:], count):
                role, parent = np.divmod(column, nodes)
                row = self.find(parent)
                inputs[half, slot] = np.where((column >= 0) & (row >= 0), readings[row, role], np.nan)
        return inputs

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

    def observe(self, structure: Network) -> Observations:
        """Return every row's reward observation, then every row's transition."""
        if not isinstance(structure, Structure):
            raise InputError("episodes on a graph are no observations of a factored MDP")
        return self._observations if structure == self.structure else self._observe(structure)

    @cached_property
    def _observations(self) -> Observations:
        return self._observe(self.structure)

    def _observe(self, structure: Structure) -> Observations:
        (states, actions, rewards, readings), count = self.seen, len(self.node)
        cells, found = np.full(count + 1, -1, np.int32), np.empty((2, count), np.int32)  # row -1 has no cell
        for at in self.blocks():
            node = self.node[at]
            cells[at] = structure.cells(states[at], actions[at], node)
            found[0, at] = paid(
                or_unknown(cells[at] >= 0, cells[at] + structure.reward_offsets.take(node)), rewards[at]
            )
        for at in self.blocks():
            node = self.node[at]
            # Transposed, so that each parent's column is contiguous.
            offset, parents, base, stride = (part.T.take(node, -1) for part in structure.row_addresses)
            rows = Addresses(offset, self.find(parents, at).T, base.T, stride.T)
            reached = structure.reached(states[at], node)
            found[1, at] = moved(rows.find_known(structure.wiring.codes, cells), reached)
        if structure.real:
            numbers = np.full((count, 2 + len(structure.context)), np.nan) if readings is None else readings
            found[:, np.isnan(numbers[:, 2:]).any(1)], readings = -1, numbers[:, 0]
        values = np.concat([rewards, np.broadcast_to(np.nan, count) if readings is None else readings])
        return Observations(found.ravel(), values)


type Record = Episode | Rows | Steps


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
