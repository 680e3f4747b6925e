"""Terminal states, and the nodes that they end.

A node that has terminal states, or descends from one that does, gets a last state `ENDED`. It is in that
state exactly when a parent is in a terminal state or has itself ended, and it then earns 0. Episodes so
keep one length, and planners need not know that any ends early.
"""

from collections.abc import Sequence

import numpy as np

from bayes_damdp.model.arrays import Array
from bayes_damdp.model.graph.nodes import Node

type Nodes = Sequence[int] | np.ndarray | slice


class Endings:
    """What each state of each node means for the end of an episode. Nodes are given by position."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        index = {node.name: at for at, node in enumerate(nodes)}
        sizes = np.array([len(node.states) for node in nodes], np.int32)
        self._starts = np.cumsum(sizes, dtype=np.int32) - sizes
        self._payoffs = np.concatenate([node.payoffs for node in nodes])
        self._stops = ~np.isnan(self._payoffs)
        self._parents = {
            at: [index[link.parent] for link in node.links if nodes[index[link.parent]].can_end]
            for at, node in enumerate(nodes)
            if node.can_end
        }
        self.ended_state = np.where([node.can_end for node in nodes], sizes - 1, -2).astype(np.int32)
        """Each node's position of `ENDED`, or -2, which no state has."""

    def stopped[A: Array](self, states: A, node: Nodes = slice(None)) -> A:
        """Return whether each state is terminal or `ENDED`. Works on NumPy and on JAX arrays."""
        return (states >= 0) & states.__array_namespace__().asarray(self._stops)[self._starts[node] + states]

    def payoff(self, states: np.ndarray, node: Nodes = slice(None)) -> np.ndarray:
        """Return what each state is known to pay, or NaN."""
        return np.where(states >= 0, self._payoffs[self._starts[node] + states], np.nan)

    def after(self, states: np.ndarray, layer: Sequence[int]) -> np.ndarray:
        """Return the states of an episode played up to a layer, with `ENDED` wherever it is now due."""
        if not self.stopped(states[layer], layer).any():
            return states
        played = np.where(np.arange(len(states)) <= layer[-1], states, -1)
        return np.where(self.ended(played), self.ended_state, states)

    def ended(self, states: np.ndarray) -> np.ndarray:
        """Return which nodes, along the last axis, descend from one that is known to have stopped."""
        over, ended = np.moveaxis(self.stopped(states), -1, 0).copy(), np.zeros(states.shape, bool)
        for at, parents in self._parents.items():
            ended[..., at] = after = over[parents].any(0)
            over[at] |= after
        return ended

    def ended_rows(self, episode: np.ndarray, node: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Return `ended` for a list of visits, without an array over all episodes and nodes."""
        order, stopped = np.argsort(node, kind="stable"), self.stopped(states, node)
        visits = np.split(order, np.searchsorted(node[order], np.arange(1, len(self._starts))))
        last_child = {parent: at for at, parents in self._parents.items() for parent in parents}
        ended, episodes = np.zeros(len(node), bool), episode.max(initial=-1) + 1
        over: dict[int, np.ndarray] = {}
        for at, parents in self._parents.items():
            after, rows = np.zeros(episodes, bool), visits[at]
            for parent in parents:
                after |= over.pop(parent) if last_child[parent] == at else over[parent]
            ended[rows] = after[episode[rows]]
            after[episode[rows[stopped[rows]]]] = True
            if at in last_child:
                over[at] = after
        return ended
