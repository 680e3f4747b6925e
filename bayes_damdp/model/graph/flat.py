"""A DAMDP seen as an ordinary MDP whose state is a whole layer (the paper's section 3.1)."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.graph.structure import Structure
from bayes_damdp.model.labels import digest, text
from bayes_damdp.model.reachable import Frontier
from bayes_damdp.model.table_class import Range
from bayes_damdp.model.tables import Tables

MAX_FLAT_CELLS = 20_000_000


class ActionNumbering(NamedTuple):
    """How one layer's joint actions are numbered, for each joint state (rows) and node (columns).

    In joint action ``a``, a node takes its ``(a // stride) % choices``-th legal action.
    """

    state: np.ndarray
    choices: np.ndarray
    stride: np.ndarray


class FlatStructure(Structure):
    """A chain with one node per layer of ``source``, over its listed joint states and legal joint actions.

    No table is shared, and a node's reward is its layer's sum. A joint state is terminal if its nodes have
    all stopped, and that ends every later node.
    """

    def __init__(self, source: Structure, frontiers: Sequence[Frontier] | None) -> None:
        if frontiers is None:
            raise _too_large("its layers have too many joint states to list")
        self.source, self.frontiers = source, tuple(frontiers)
        self.groups = [layer for layer in source.wiring.layers if layer]
        self.numberings = [self._number(layer) for layer in range(len(frontiers))]
        graph, ranges, cells = nx.path_graph(len(frontiers), nx.DiGraph), {}, 0
        for layer, (frontier, numbering) in enumerate(zip(frontiers, self.numberings, strict=True)):
            counts = numbering.choices.prod(1, dtype=float)
            following = len(frontiers[layer + 1].rows) if layer + 1 < len(frontiers) else 1
            listed = math.prod(source.wiring.sizes[v] for v in frontier.scope) * len(self.groups[layer])
            cells += len(counts) * counts.max() * following + listed
            if cells > MAX_FLAT_CELLS:
                raise _too_large(f"its tables pass {MAX_FLAT_CELLS:,} cells at layer {layer}")
            key = f"R@layer{layer}"
            ranges[key] = self._reward_range(layer)
            states = [self._label(frontier, row) for row in frontier.rows]
            graph.nodes[layer].update(
                states=states,
                terminal={states[row]: payoff for row, payoff in self._payoffs(layer).items()},
                actions=int(counts.max()),
                legal=np.arange(counts.max()) < counts[:, None],
                transition_class=f"P@layer{layer}",
                reward_class=key,
            )
        super().__init__(graph, share="none", reward_range=ranges)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.source.fingerprint, *(frontier.rows for frontier in self.frontiers))

    @cached_property
    def legal_actions(self) -> list[np.ndarray]:
        """For each node of ``source`` and each state, its actions with the legal ones first."""
        return [np.argsort(~node.legal, axis=1, kind="stable") for node in self.source.nodes.values()]

    def restate(self, model: Tables[Structure]) -> np.ndarray:
        """Return the flat tables of a model on ``source``, to measure a flat posterior's error against."""
        wiring, vector = self.source.wiring, np.zeros(self.layout.size)
        values: dict[int, np.ndarray] = {}
        for layer, (frontier, numbering) in enumerate(zip(self.frontiers, self.numberings, strict=True)):
            table = self._declared(vector, self.transition_class[layer])
            table[...] = 1
            following = dict(zip(frontier.scope, frontier.rows.T, strict=True))
            for variable in following.keys() & values.keys():
                table *= values[variable][..., None] == following[variable]
            for at in self.groups[layer]:
                reads = [wiring.inputs[link] for link in wiring.nodes[at].links]
                rows = model.transitions[model.structure.transition_class[wiring.nodes[at].name]]
                rows = rows.reshape(*(link.signals for link in wiring.nodes[at].links), -1)
                context = tuple(read.signal[tuple(values[v] for v in read.variables)] for read in reads)
                table *= rows[context][..., following[wiring.state[at]]]
            rewards = self._declared(vector, self.reward_class[layer])
            values = {variable: column[:, None] for variable, column in following.items()}
            for at, state, choices, stride in zip(
                self.groups[layer], *(a.T[..., None] for a in numbering), strict=True
            ):
                action = self.legal_actions[at][state, np.arange(rewards.shape[1]) // stride % choices]
                cell = state * wiring.action_counts[at] + action
                rewards += model.vector[model.structure.reward_offsets[at] + cell]
                decision = wiring.decisions[at]
                values |= {v: wiring.values(v)[cell] for v in (decision.action, *decision.signals)}
        return self.layout.completed(vector)

    def _declared(self, vector: np.ndarray, key: str) -> np.ndarray:
        return self.layout.table(vector, key)[tuple(map(slice, self.classes[key].declared_shape))]

    def _reward_range(self, layer: int) -> Range:
        """Return bounds on the layer's sum. A node may stop beside one that does not, so payoffs count."""
        source, total = self.source, np.zeros(2)
        for node in (source.wiring.nodes[at] for at in self.groups[layer]):
            known = node.payoffs[node.stops] if len(self.groups[layer]) > 1 else ()
            ends = [*source.reward_range[source.reward_class[node.name]], *known]
            total += min(ends), max(ends)
        return float(total[0]), float(total[1])

    def _payoffs(self, layer: int) -> dict[int, float]:
        """Return the payoff of each terminal joint state, by its row in the frontier."""
        group, own = self.groups[layer], self.numberings[layer].state
        if (endings := self.source.endings) is None:
            return {}
        stopped = np.full(len(self.source.nodes), -1)
        stopped[group] = endings.ended_state[group]
        if not endings.ended(stopped)[group[-1] + 1 :].all():
            return {}
        payoffs = endings.payoff(own, group).sum(1)
        return {row: payoffs[row] for row in np.flatnonzero(~np.isnan(payoffs)).tolist()}

    def _number(self, layer: int) -> ActionNumbering:
        wiring, frontier = self.source.wiring, self.frontiers[layer]
        state = frontier.rows[:, [frontier.scope.index(wiring.state[at]) for at in self.groups[layer]]]
        choices = np.ones_like(state)
        for column, at in enumerate(self.groups[layer]):
            choices[:, column] = wiring.nodes[at].legal.sum(1)[state[:, column]]
        return ActionNumbering(state, choices, np.cumprod(choices, 1) // choices)

    def _label(self, frontier: Frontier, row: np.ndarray) -> str:
        wiring, parts = self.source.wiring, []
        for variable, value in zip(frontier.scope, row, strict=True):
            owner = wiring.owners[variable]
            parts.append(
                text(wiring.nodes[owner].states[value] if variable == wiring.state[owner] else value)
            )
        return f"({', '.join(parts)})"


def _too_large(reason: str) -> InputError:
    return InputError(f"this problem is too large for a flat agent: {reason}")
