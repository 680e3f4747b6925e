"""Value functions that are sums of small tables: one per state variable, and one per linked pair."""

from functools import lru_cache
from itertools import combinations, groupby, product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure
from bayes_damdp.model.labels import Label
from bayes_damdp.model.stages import Scope
from bayes_damdp.planning.recorded.algebra import TooLarge
from bayes_damdp.planning.stationary.actions import ActionTables, action_tables, too_tied

MAX_FEATURES = 2048
MAX_PRODUCTS = 100_000
"""The most numbers kept for each simulated state: 4 GB for 10,000 paths."""
LINKED_ACTIONS = 2048
"""How many cells the links may add to the work of choosing one state's actions."""


class Entry(NamedTuple):
    """A reward term or state variable, by number, and a shift from its first cell for the first actions."""

    table: int
    shift: int


type Summand = tuple[int, Entry | None, Entry | None]
"""A part of the action values: the number of its weight, and up to two cells that it multiplies."""


class Basis:
    """A constant, an indicator of each variable's values but its first, and products of two indicators.

    Two variables are linked if one is in the other's scope, or both are in a reward's. Next values are
    independent, so a feature's expectation is the product of two cells of the model. An action changes few
    of those cells, so each distinct product is computed once and then added to the actions that have it.

    Attributes
    ----------
    variables, values
        What each indicator indicates.
    tables
        The form of `action_values`.
    """

    def __init__(self, structure: FactoredStructure) -> None:
        self.structure, sizes, terms = structure, structure.state_shape, len(structure.rewards)
        if sum(sizes) - len(sizes) >= MAX_FEATURES:
            raise InputError(
                f"approximate planning takes at most {MAX_FEATURES:,} values of state variables, "
                f"not {sum(sizes):,}"
            )
        indicators = [(variable, value) for variable, size in enumerate(sizes) for value in range(1, size)]
        self.variables, self.values = np.array(indicators, np.int32).reshape(-1, 2).T
        scopes = [_actions_in(structure, name) for name in (*structure.rewards, *structure.states)]
        pairs, self.tables = _affordable(structure, scopes, MAX_FEATURES - 1 - len(indicators))
        # Number 0 stands for the constant 1, both among the indicators and among the cells read.
        numbers = [
            (np.flatnonzero(self.variables == variable) + 1).tolist() for variable in range(len(sizes))
        ]
        features = [(number, 0) for number in range(len(indicators) + 1)]
        features += [feature for left, right in pairs for feature in product(numbers[left], numbers[right])]
        self._features, self.size = np.array(features).T, len(features)
        chances = [None, *(Entry(terms + variable, value) for variable, value in indicators)]
        summands = [(weight, chances[left], chances[right]) for weight, (left, right) in enumerate(features)]
        summands += [(self.size, Entry(term, 0), None) for term in range(terms)]
        by_table: list[list[Summand]] = [[] for _ in self.tables.scopes]
        for summand in summands:
            acting = tuple(variable for cell in summand[1:] if cell for variable in scopes[cell.table])
            by_table[self.tables.spanning(acting)].append(summand)
        reads: dict[Entry, int] = {}
        found, room = [], MAX_PRODUCTS
        for at, own in enumerate(by_table):
            found.append(_products(structure, self.tables.actions(at), own, reads, room))
            room -= len(found[-1][0])
        self._weight, self._left, self._right = np.concatenate([products for products, _ in found]).T
        self._having = [np.stack(list(run)) for _, run in groupby((having for _, having in found), np.shape)]
        self._reads = np.array(list(reads)).T

    def features(self, states: jax.Array) -> jax.Array:
        """Return a row per feature, with a column for each of a batch of states."""
        return self.expected_features((states.T[self.variables] == self.values[:, None]).astype(float))

    def expected_features(self, chances: jax.Array) -> jax.Array:
        """Return the features' expectations, given the chance that each indicator is 1."""
        indicators = _with_ones(chances)
        return indicators[self._features[0]] * indicators[self._features[1]]

    def products(self, model: jax.Array, states: jax.Array) -> jax.Array:
        """Return all that `action_values` needs of a model at a batch of states."""
        first_action = jnp.zeros((len(states), len(self.structure.actions)), states.dtype)
        cells = jnp.concatenate(self.structure.locate(states, first_action), axis=1).T
        read = _with_ones(jnp.take(model, cells[self._reads[0]] + self._reads[1][:, None], mode="clip"))
        return read[self._left] * read[self._right]

    def action_values(self, products: jax.Array, weights: jax.Array, states: jax.Array) -> jax.Array:
        """Return the reward plus the expected next value, in the form of ``tables``."""
        scales, values, start = jnp.append(weights, 1)[self._weight], [], 0
        for having in self._having:
            tables, _, count = having.shape
            own = slice(start, start := start + tables * count)
            weighted = having * scales[own].reshape(tables, 1, count)
            summed = jnp.matmul(weighted, products[own].reshape(tables, count, -1), precision="highest")
            values.append(summed.reshape(-1, products.shape[1]))
        return self.tables.legal(jnp.concatenate(values), states)


@lru_cache(maxsize=16)
def basis(structure: FactoredStructure) -> Basis:
    return Basis(structure)


def _products(
    structure: FactoredStructure,
    actions: np.ndarray,
    summands: list[Summand],
    reads: dict[Entry, int],
    room: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the summands' distinct products, as a weight and two ``reads``; and which each action has."""
    states = np.zeros((len(actions), len(structure.states)), int)
    cells = np.concatenate(structure.locate(states, actions), axis=1)

    def read(cell: Entry | None) -> list[int]:
        if cell is None:
            return [0] * len(actions)
        shifts = (cells[:, cell.table] - cells[0, cell.table] + cell.shift).tolist()
        return [reads.setdefault(Entry(cell.table, shift), len(reads) + 1) for shift in shifts]

    products, having = [], []
    for weight, left, right in summands:
        distinct, which = np.unique(np.array([read(left), read(right)]).T, axis=0, return_inverse=True)
        products += [(weight, *pair) for pair in distinct]
        if len(products) > room:
            raise InputError(
                "the actions change so many probabilities that approximate planning would keep over "
                f"{MAX_PRODUCTS:,} numbers for each simulated state: use fewer values, or signals of actions"
            )
        having.append(which[:, None] == np.arange(len(distinct)))
    return np.array(products), np.concatenate(having, axis=1)


def _actions_in(structure: FactoredStructure, name: Label) -> Scope:
    """Return the action variables that can change a reward term or a state variable."""
    if name in structure.states and len(structure.states[name]) == 1:
        return ()
    parents = structure.conditional(name).parents
    return tuple(
        sorted({v.column for p in parents for v in p.variables if v.role == "action" and v.labels[1:]})
    )


def _affordable(
    structure: FactoredStructure, scopes: list[Scope], room: int
) -> tuple[list[tuple[int, int]], ActionTables]:
    """Return the links to use, smallest first, and the tables that their products need.

    Their products must fit in the ``room``, and must not tie too many action variables together.
    """
    sizes, moves, pairs = structure.state_shape, scopes[len(structure.rewards) :], []
    for left, right in sorted(_links(structure), key=lambda pair: sizes[pair[0]] * sizes[pair[1]]):
        if (products := (sizes[left] - 1) * (sizes[right] - 1)) <= room:
            pairs.append((left, right))
            room -= products

    def tables(count: int) -> ActionTables | None:
        tied = (tuple(sorted({*moves[left], *moves[right]})) for left, right in pairs[:count])
        try:
            return action_tables(structure, [*scopes, *tied])
        except TooLarge:
            return None

    if (found := tables(0)) is None:
        raise too_tied()
    budget, count, most = found.work + LINKED_ACTIONS, 0, len(pairs)
    while count < most:
        middle = (count + most + 1) // 2
        if (tried := tables(middle)) and tried.work <= budget:
            found, count = tried, middle
        else:
            most = middle - 1
    return pairs[:count], found


def _links(structure: FactoredStructure) -> list[tuple[int, int]]:
    def states_in(name: Label) -> set[int]:
        return {
            v.column for p in structure.conditional(name).parents for v in p.variables if v.role == "state"
        }

    pairs = {pair for term in structure.rewards for pair in combinations(sorted(states_in(term)), 2)}
    for child, name in enumerate(structure.states):
        pairs |= {(min(child, parent), max(child, parent)) for parent in states_in(name) - {child}}
    return sorted(pairs)


def _with_ones(rows: jax.Array) -> jax.Array:
    return jax.lax.optimization_barrier(jnp.pad(rows, ((1, 0), (0, 0)), constant_values=1))
