"""The forms of a graph's policies: what each node looks at, and where its table lies in one vector."""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from bayes_damdp.model import Structure
from bayes_damdp.model.addresses import Addresses
from bayes_damdp.model.graph.wiring import Wiring
from bayes_damdp.model.labels import digest
from bayes_damdp.model.stages import Scope


class Rules:
    """The form of a policy: which variables each node's action depends on, and where its table starts.

    Without ``offsets``, the tables lie one after another in the order of ``structure.nodes``.
    """

    input = "choices"
    """The name under which a program reads the policy's vector."""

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
        return digest(self.structure.fingerprint, self.scopes, self.offsets, self.input)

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


class StochasticRules(Rules):
    """The form in which each node has a probability for each of its states and actions."""

    input = "probabilities"

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure, [(variable,) for variable in structure.wiring.state])
        self.sizes = [node.legal.size for node in structure.wiring.nodes]
        self.offsets = np.cumsum([0, *self.sizes[:-1]]).tolist()


stochastic_rules = lru_cache(maxsize=16)(StochasticRules)


def carried(rules: Rules, at: int, wiring: Wiring) -> tuple[Scope, np.ndarray]:
    """Return what a node's rule reads of another graph's ``wiring``, and its entry at each of those values.

    A signal that the other graph sends is worked out from its node's state and action.
    """
    theirs, reads = rules.structure.wiring, list[tuple[Scope, np.ndarray]]()
    for variable in rules.scopes[at]:
        owner = theirs.owners[variable]
        state, action = wiring.state[owner], wiring.decisions[owner].action
        plain = {theirs.state[owner]: state, theirs.decisions[owner].action: action}
        if variable in plain:
            reads.append(((plain[variable],), np.arange(theirs.sizes[variable])))
        else:
            reads.append(((state, action), theirs.values(variable).reshape(wiring.nodes[owner].legal.shape)))
    scope = tuple(sorted({variable for read, _ in reads for variable in read}))
    grid = dict(
        zip(scope, np.indices([wiring.sizes[variable] for variable in scope], sparse=True), strict=True)
    )
    entries = np.zeros((), np.int32)
    for variable, (read, values) in zip(rules.scopes[at], reads, strict=True):
        entries = entries * theirs.sizes[variable] + values[*(grid[one] for one in read)]
    return scope, entries.astype(np.int32)
