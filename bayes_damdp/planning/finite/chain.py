"""Policies' values on a chain of nodes with large tables, from only the transition rows that they use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_damdp.model import Selection, Structure
from bayes_damdp.model.labels import Label
from bayes_damdp.planning.finite.policy import Policy

LARGE_TABLE = 100_000
"""The entries of a node's table, on average, from which a layer's work outweighs a few calls of NumPy."""


class Decisions(NamedTuple):
    """What may happen at one node: each policy, state and action that has some ``chance``, as a cell."""

    policy: np.ndarray
    state: np.ndarray
    cell: np.ndarray
    chance: np.ndarray


class Chain:
    """Carries each policy's distribution of states forward, with one matrix product a node.

    Attributes
    ----------
    selection
        The rows that some policy can use. No other is read, and so none need be drawn.
    """

    def __init__(self, structure: Structure, policies: Sequence[Policy]) -> None:
        self._structure, self._count = structure, len(policies)
        self._decisions = [_decisions(policies, name) for name in structure.nodes]
        self._classes = [structure.conditional(name).signature for name in structure.nodes]
        bases = structure.row_addresses.base
        rows = [
            structure.wiring.codes[bases[at, 0] + before.cell]
            for at, before in enumerate(self._decisions[:-1], 1)
        ]
        used = dict[str, list[np.ndarray]]()
        for signature, own in zip(self._classes[1:], rows, strict=True):
            used.setdefault(signature, []).append(own)
        kept = {signature: np.unique(np.concatenate(own)) for signature, own in used.items()}
        self._rows = [kept[one].searchsorted(own) for one, own in zip(self._classes[1:], rows, strict=True)]
        self.selection = Selection.of(structure.layout, kept)

    @staticmethod
    def suits(structure: Structure, policies: Sequence[Policy]) -> bool:
        """Return whether the nodes have large tables and form a chain, and the policies are local."""
        names, entries = list(structure.nodes), sum(one.size for one in structure.conditionals)
        return (
            entries >= LARGE_TABLE * len(names)
            and list(structure.parents.values()) == [(), *zip(names[:-1])]
            and all(policy.is_local and structure.same_wiring(policy.rules.structure) for policy in policies)
        )

    def values(self, vector: np.ndarray) -> np.ndarray:
        """Return each policy's value in a vector of the `selection`."""
        layout, totals = self.selection.layout, np.zeros(self._count)
        occupancy = np.tile(layout.table(vector, self._classes[0]), (self._count, 1))
        for at, (policy, state, cell, chance) in enumerate(self._decisions):
            mass = chance * occupancy[policy, state]
            totals += np.bincount(policy, mass * vector[self._structure.reward_offsets[at] + cell])
            if at < len(self._rows):
                moves = layout.table(vector, self._classes[at + 1])
                weights = np.bincount(policy * len(moves) + self._rows[at], mass, self._count * len(moves))
                occupancy = weights.reshape(self._count, -1) @ moves
        return totals


def _decisions(policies: Sequence[Policy], node: Label) -> Decisions:
    chances = np.array([policy.probabilities(node) for policy in policies])
    policy, state, action = np.nonzero(chances)
    return Decisions(policy, state, state * chances.shape[2] + action, chances[policy, state, action])
