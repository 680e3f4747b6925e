"""Value functions that are sums of small tables: one per state variable, and one per linked pair."""

import math
from functools import lru_cache
from itertools import combinations, product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.planning.stationary.dynamics import split
from bayes_damdp.structure import FactoredStructure

MAX_ACTIONS = 1024
MAX_FEATURES = 2048


class Basis:
    """A constant, an indicator of each variable's values but its first, and products of two indicators.

    Two variables are linked if one is in the other's scope, or both are in a reward's. Next values are
    independent, so a feature's expectation is the product of two cells of the model. An action changes few
    of those cells, so each distinct product is computed once and then added to the actions that have it.

    Attributes
    ----------
    variables, values
        What each indicator indicates.
    shifts
        How far each joint action moves each reward term's cell and each variable's row.
    """

    def __init__(self, structure: FactoredStructure) -> None:
        self.structure, sizes, terms = structure, structure.state_shape, len(structure.rewards)
        self.actions = math.prod(structure.action_shape)
        if self.actions > MAX_ACTIONS or sum(sizes) - len(sizes) >= MAX_FEATURES:
            raise InputError(
                f"approximate planning takes at most {MAX_ACTIONS:,} joint actions and {MAX_FEATURES:,} "
                f"values of state variables; this has {self.actions:,} and {sum(sizes):,}"
            )
        indicators = [(variable, value) for variable, size in enumerate(sizes) for value in range(1, size)]
        self.variables, self.values = np.array(indicators, np.int32).reshape(-1, 2).T
        actions = split(np.arange(self.actions), structure.action_shape)
        cells = np.concatenate(structure.locate(np.zeros((self.actions, len(sizes)), int), actions), axis=1)
        self.shifts = cells - cells[0]
        # Number 0 stands for the constant 1, both among the indicators and among the cells read.
        numbers = [np.flatnonzero(self.variables == variable) + 1 for variable in range(len(sizes))]
        features = [(number, 0) for number in range(len(indicators) + 1)]
        for pair in sorted(_links(structure), key=lambda pair: sizes[pair[0]] * sizes[pair[1]]):
            if len(features) + len(numbers[pair[0]]) * len(numbers[pair[1]]) <= MAX_FEATURES:
                features += product(numbers[pair[0]], numbers[pair[1]])
        self._features, self.size = np.array(features).T, len(features)
        reads: dict[tuple[int, int], int] = {}

        def read(table: int, outcome: int = 0) -> np.ndarray:
            """Return the number of the cell that each action reads of a table."""
            shifts = (self.shifts[:, table] + outcome).tolist()
            return np.array([reads.setdefault((table, shift), len(reads) + 1) for shift in shifts])

        chances = [np.zeros(self.actions, int), *(read(terms + v, value) for v, value in indicators)]
        summands = [(chances[left], chances[right]) for left, right in features]
        summands += [(read(term), chances[0]) for term in range(terms)]
        products, having = [], []
        for weight, (left, right) in enumerate(summands):
            _, first, which = np.unique(left * (len(reads) + 1) + right, True, True)
            products += [(min(weight, self.size), left[action], right[action]) for action in first]
            having.append(np.arange(len(first))[:, None] == which)
        self._weight, self._left, self._right = np.array(products).T
        self._having, self._reads = np.concatenate(having).T, np.array(list(reads)).T

    def features(self, states: jax.Array) -> jax.Array:
        """Return a row per feature, with a column for each of a batch of states."""
        indicators = _with_ones((states.T[self.variables] == self.values[:, None]).astype(float))
        return indicators[self._features[0]] * indicators[self._features[1]]

    def products(self, model: jax.Array, states: jax.Array) -> jax.Array:
        """Return all that `action_values` needs of a model at a batch of states."""
        first_action = jnp.zeros((len(states), len(self.structure.actions)), states.dtype)
        cells = jnp.concatenate(self.structure.locate(states, first_action), axis=1).T
        read = _with_ones(jnp.take(model, cells[self._reads[0]] + self._reads[1][:, None], mode="clip"))
        return read[self._left] * read[self._right]

    def action_values(self, products: jax.Array, weights: jax.Array) -> jax.Array:
        """Return the reward plus the expected next value, with a row per action and a column per state."""
        return jnp.matmul(self._having * jnp.append(weights, 1)[self._weight], products, precision="highest")


@lru_cache(maxsize=16)
def basis(structure: FactoredStructure) -> Basis:
    return Basis(structure)


def _links(structure: FactoredStructure) -> list[tuple[int, int]]:
    def states_in(name: Any) -> set[int]:
        return {p.variable for p in structure.parents(name) if p.variable < len(structure.states)}

    pairs = {pair for term in structure.rewards for pair in combinations(sorted(states_in(term)), 2)}
    for child, name in enumerate(structure.states):
        pairs |= {(min(child, parent), max(child, parent)) for parent in states_in(name) - {child}}
    return sorted(pairs)


def _with_ones(rows: jax.Array) -> jax.Array:
    return jax.lax.optimization_barrier(jnp.pad(rows, ((1, 0), (0, 0)), constant_values=1))
