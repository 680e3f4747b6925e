"""Deterministic policies: for each node, a table from what has been observed to an action."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import jax
import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.structure import Structure, arrays
from bayes_damdp.structure.labels import Label, digest
from bayes_damdp.structure.stages import Scope
from bayes_damdp.structure.wiring import Addresses


class Rules:
    """The form of a policy: which variables each node's action depends on, and where its table starts.

    Without ``offsets``, the tables lie one after another in the order of ``structure.nodes``.
    """

    def __init__(
        self, structure: Structure, scopes: Sequence[Scope], offsets: Sequence[int] | None = None
    ) -> None:
        sizes = structure.wiring.sizes
        self.structure = structure
        self.scopes = tuple(tuple(variable for variable in scope if sizes[variable] > 1) for scope in scopes)
        self.sizes = [math.prod(sizes[variable] for variable in scope) for scope in self.scopes]
        self.offsets = np.cumsum([0, *self.sizes[:-1]]).tolist() if offsets is None else list(offsets)

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.structure.fingerprint, self.scopes, self.offsets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rules) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def looks_at(self, layer: int) -> set[int]:
        """Return the variables that a layer's actions depend on."""
        return {variable for at in self.structure.wiring.layers[layer] for variable in self.scopes[at]}

    @cached_property
    def addresses(self) -> Addresses:
        return self.structure.wiring.table_addresses(self.scopes, self.offsets)

    @cached_property
    def layer_addresses(self) -> list[Addresses]:
        return [
            Addresses(*(part[layer] for part in self.addresses)) for layer in self.structure.wiring.layers
        ]


@lru_cache(maxsize=16)
def local_rules(structure: Structure) -> Rules:
    """Return the form in which each node looks at its own state alone."""
    return Rules(structure, [(variable,) for variable in structure.wiring.state])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Policy:
    """A deterministic policy. It is a JAX pytree whose one leaf is ``choices``.

    Attributes
    ----------
    choices
        All the nodes' tables of action positions, in one vector.
    rules
        How to read that vector.
    """

    choices: Any = field(repr=False)
    rules: Rules = field(metadata={"static": True}, repr=False)

    @classmethod
    def local(cls, structure: Structure, choose: Callable[[Label, Label], Label]) -> "Policy":
        """Return the policy in which ``choose(node, state)`` gives each node's action, all as labels."""
        choices = [
            node.action_index(state, choose(node.name, label))
            for node in structure.nodes.values()
            for state, label in enumerate(node.states)
        ]
        return cls(np.array(choices, np.int32), local_rules(structure))

    def act(
        self, layer: int, states: Mapping[Label, Any], actions: Mapping[Label, Label] | None = None
    ) -> dict[Label, Label]:
        """Return one layer's actions.

        Parameters
        ----------
        layer
            The layer to act, counted from 0.
        states
            The states seen so far, by node. This layer's are always needed. A node with ``bins`` may
            give a reading instead, unless its labels are numbers.
        actions
            The actions taken so far. Earlier states and actions are needed only for nodes with an
            edge that skips this layer.
        """
        structure = self.rules.structure
        wiring = structure.wiring
        layer = arrays.whole(layer, "the layer", 0, len(wiring.layers) - 1)
        seen = {node.name: state for node, state in structure.by_node(states, "state").items()}
        done = {node.name: action for node, action in structure.by_node(actions, "action").items()}
        acting = wiring.layers[layer]
        cells = np.zeros(len(wiring.nodes), int)
        for at in sorted({*acting, *(wiring.owners[v] for v in self.rules.looks_at(layer))}):
            node = wiring.nodes[at]
            if node.name not in seen:
                raise InputError(f"acting on layer {layer} needs the state of node {node.name!r}")
            state, action = node.label_index(seen[node.name]), 0
            if node.layer < layer and len(node.actions) > 1:
                if node.name not in done:
                    raise InputError(f"acting on layer {layer} needs the action taken at node {node.name!r}")
                action = node.action_index(state, done[node.name])
            cells[at] = state * len(node.actions) + action
        chosen = zip(acting, self.choose(layer, cells), strict=True)
        return {wiring.nodes[at].name: wiring.nodes[at].actions[action] for at, action in chosen}

    def choose(self, layer: int, cells: np.ndarray) -> np.ndarray:
        """Return one layer's action positions, given every node's cell so far."""
        entries = self.rules.layer_addresses[layer].find(self.rules.structure.wiring.codes, cells)
        return np.asarray(self.choices)[entries]

    def table(self, node: Label) -> pd.DataFrame:
        """Return one node's rule: a column for each thing that it looks at, and the ``action`` taken."""
        wiring = self.rules.structure.wiring
        at = wiring.index[self.rules.structure.node(node).name]
        scope, start, size = self.rules.scopes[at], self.rules.offsets[at], self.rules.sizes[at]
        columns = {}
        grid = np.indices([wiring.sizes[variable] for variable in scope]).reshape(len(scope), size)
        for variable, values in zip(scope, grid, strict=True):
            name, labels = wiring.describe(variable)
            columns[name] = [labels[value] for value in values]
        actions = wiring.nodes[at].actions
        return pd.DataFrame(
            columns | {"action": [actions[a] for a in np.asarray(self.choices)[start : start + size]]}
        )
