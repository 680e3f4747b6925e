"""The best legal joint action for a sum of tables over the action variables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import lru_cache
from itertools import batched

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import fast
from bayes_damdp.model import FactoredStructure
from bayes_damdp.model.labels import Label
from bayes_damdp.model.stages import ActionChoice, Factor, Scope, factor
from bayes_damdp.planning.backup import decide, maximise
from bayes_damdp.planning.recorded.algebra import Algebra, TooLarge
from bayes_damdp.planning.recorded.program import Program
from bayes_damdp.planning.stationary.dynamics import split

MAX_LISTED = 128
"""The most joint actions that are listed."""
MAX_ACTIONS = 1024
"""The most joint actions in one table. Counting a large budget may take up to its cube."""


class ActionTables(ABC):
    """The form of action values: a row for each entry of each of a few tables, and a column per state.

    Attributes
    ----------
    scopes, sizes
        Each table's action variables and number of rows.
    """

    structure: FactoredStructure
    scopes: list[Scope]
    sizes: list[int]

    def spanning(self, scope: Scope) -> int:
        """Return the first table that has all these variables."""
        return next(at for at, own in enumerate(self.scopes) if {*scope} <= {*own})

    def legal(self, values: jax.Array, states: jax.Array) -> jax.Array:
        """Return the values with minus infinity for each action that is illegal in its state."""
        for read, action, allowed in self.structure.constraints.masks:
            table = self.spanning((action,))
            rows = slice(first := sum(self.sizes[:table]), first + self.sizes[table])
            fine = jnp.asarray(allowed)[*(states[:, at] for at in read)][..., self.actions(table)[:, action]]
            values = values.at[rows].add(jnp.where(jnp.atleast_2d(fine).T, 0, -jnp.inf))
        return values

    @abstractmethod
    def actions(self, table: int) -> np.ndarray:
        """Return the actions in each of a table's rows. Those that it lacks are at their first value."""

    @abstractmethod
    def argmax(self, values: jax.Array) -> jax.Array:
        """Return the actions with the largest sum within the budgets, with a row per state."""


class ListedActions(ActionTables):
    """One table, with a row for each of the ``joint`` actions within the budgets."""

    def __init__(self, structure: FactoredStructure, joint: np.ndarray) -> None:
        self.structure, self.joint = structure, joint
        self.scopes, self.sizes = [tuple(range(joint.shape[1]))], [len(joint)]

    def actions(self, table: int) -> np.ndarray:
        return self.joint

    def argmax(self, values: jax.Array) -> jax.Array:
        return jnp.asarray(self.joint)[values.argmax(0)]


class EliminatedActions(ActionTables):
    """Tables of which each given scope lies within one. Their variables are maximised out one at a time.

    A budget adds a binary tree of variables, each counting what the actions below it spend.
    """

    def __init__(self, structure: FactoredStructure, scopes: Iterable[Scope]) -> None:
        self.structure, self.shape, self.counting = structure, list(structure.action_shape), list[Factor]()
        for limit, counted in structure.constraints.budgets:
            self._count(limit, [(at, mask.astype(int)) for at, mask in counted.items()])
        algebra = Algebra(
            self.shape, max(MAX_ACTIONS, max(self.shape[len(structure.actions) :], default=0) ** 3)
        )
        merged = algebra.merge(algebra.read(None, Factor(scope, np.zeros(1))) for scope in sorted({*scopes}))
        # Tables of one size lie together, so that reading them is a slice.
        self.scopes = sorted((table.scope for table in merged), key=algebra.cells)
        self.sizes = list(map(algebra.cells, self.scopes))
        if self.sizes[-1] > MAX_ACTIONS:
            raise TooLarge(self.sizes[-1])
        algebra = Algebra(self.shape, algebra.max_cells)
        parts = np.split(np.arange(sum(self.sizes), dtype=np.int32), np.cumsum(self.sizes[:-1], dtype=int))
        terms = [algebra.read("model", Factor(*table)) for table in zip(self.scopes, parts, strict=True)]
        terms += [algebra.read(None, table) for table in self.counting]
        totals = maximise(algebra, [ActionChoice(at, None, {}) for at in range(len(self.shape))], terms)[1]
        rules = decide(algebra, totals)
        self._argmax = Program.of(algebra, [rules[at] for at in range(len(structure.actions))])

    def _count(self, limit: int, spenders: list[tuple[int, np.ndarray]]) -> None:
        """Add the counts above some variables, each given with what its values spend."""
        counts = []
        for pair in batched(spenders, 2):
            spent = sum(np.ix_(*(costs for _, costs in pair)))
            totals = np.arange(min(limit, np.max(spent)) + 1)
            agree = np.where(np.equal.outer(spent, totals), 0, -np.inf)
            self.counting.append(factor([*(at for at, _ in pair), len(self.shape)], agree))
            counts.append((len(self.shape), totals))
            self.shape.append(len(totals))
        if len(counts) > 1:
            self._count(limit, counts)

    def actions(self, table: int) -> np.ndarray:
        actions, scope = (
            np.zeros((self.sizes[table], len(self.structure.actions)), np.int32),
            self.scopes[table],
        )
        actions[:, list(scope)] = split(np.arange(len(actions)), tuple(self.shape[at] for at in scope))
        return actions

    def argmax(self, values: jax.Array) -> jax.Array:
        return jax.vmap(lambda one: self._argmax(model=one)[1], 1)(values)


@lru_cache(maxsize=16)
def listed_actions(structure: FactoredStructure) -> ListedActions | None:
    """Return the joint actions within the budgets, or None if there are over `MAX_LISTED`."""
    budgets, joint = structure.constraints.budgets, np.zeros((1, 0), np.int32)
    left = np.array([[limit for limit, _ in budgets]], int)
    for at, size in enumerate(structure.action_shape):
        costs = np.reshape([counted.get(at, np.zeros(size)) for _, counted in budgets], (-1, size)).T
        rows, values = np.nonzero((left[:, None] >= costs).all(-1))
        if len(rows) > MAX_LISTED:
            return None
        joint, left = np.column_stack([joint[rows], values]).astype(np.int32), left[rows] - costs[values]
    return ListedActions(structure, joint)


@lru_cache(maxsize=16)
def action_tables(structure: FactoredStructure, scoped: bool = True) -> ActionTables:
    """Return the form for a sum of tables with the model's scopes, or else with one action variable each."""
    names = (*structure.rewards, *structure.states) if scoped else ()
    scopes = [
        *((at,) for at in range(len(structure.actions))),
        *(actions_in(structure, one) for one in names),
    ]
    try:
        return listed_actions(structure) or EliminatedActions(structure, scopes)
    except TooLarge:
        raise InputError(
            "the scopes and budgets tie so many action variables together, or one has so many values, that "
            f"choosing them needs a table of over {MAX_ACTIONS:,} joint actions, which is the most that "
            "approximate planning takes"
        ) from None


def actions_in(structure: FactoredStructure, name: Label) -> Scope:
    """Return the action variables that can change a reward term or a state variable."""
    if name in structure.states and len(structure.states[name]) == 1:
        return ()
    read = (one for parent in structure.conditional(name).parents for one in parent.variables)
    return tuple(sorted({one.column for one in read if one.role == "action" and one.labels[1:]}))


def random_actions(structure: FactoredStructure, states: jax.Array, key: jax.Array) -> jax.Array:
    """Draw a legal joint action for each row of ``states``: uniformly, if they are few enough to list."""
    if not structure.constraints:
        sizes = np.array(structure.action_shape)
        return jax.random.randint(fast(key), (len(states), len(sizes)), 0, sizes, jnp.int32)
    tables = action_tables(structure, scoped=False)
    return tables.argmax(
        tables.legal(jax.random.uniform(fast(key), (sum(tables.sizes), len(states))), states)
    )
