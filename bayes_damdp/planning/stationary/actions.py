"""The best joint action for a sum of small tables over the action variables, found without listing them."""

from collections.abc import Iterable
from functools import lru_cache

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model.stages import Decision, Factor, Scope
from bayes_damdp.planning.backup import decide, maximise
from bayes_damdp.planning.recorded.algebra import Algebra, TooLarge
from bayes_damdp.planning.recorded.program import Program
from bayes_damdp.planning.stationary.dynamics import split


class ActionTables:
    """The form of action values: a few tables, of which each of the given scopes lies within one.

    Values have a row for each cell of each table, and a column per state. The action variables are
    maximised out one at a time, as in a backup. `TooLarge` is raised if that would pass ``max_cells``.

    Attributes
    ----------
    scopes, sizes
        Each table's action variables and number of rows.
    work
        The cells computed for each state.
    """

    def __init__(self, shape: tuple[int, ...], scopes: Iterable[Scope], max_cells: int) -> None:
        self.shape, algebra = shape, Algebra(shape, max_cells)
        merged = algebra.merge(algebra.read(None, Factor(scope, np.zeros(1))) for scope in sorted({*scopes}))
        # Tables of one size lie together, so that reading them is a slice.
        self.scopes = sorted((table.scope for table in merged), key=algebra.cells)
        self.sizes = list(map(algebra.cells, self.scopes))
        if self.sizes[-1] > max_cells:
            raise TooLarge(self.sizes[-1])
        self.decisions = [Decision(variable, None, {}) for variable in sorted(set().union(*self.scopes))]
        first = len(algebra.operations)
        maximise(algebra, self.decisions, merged)
        self.work = sum(self.sizes) + sum(operation.size for operation in algebra.operations[first:])

    def spanning(self, scope: Scope) -> int:
        """Return the first table that has all these variables."""
        return next(at for at, own in enumerate(self.scopes) if {*scope} <= {*own})

    def actions(self, table: int) -> np.ndarray:
        """Return the actions in each of a table's rows. Those that it lacks are at their first value."""
        actions, scope = np.zeros((self.sizes[table], len(self.shape)), np.int32), list(self.scopes[table])
        actions[:, scope] = split(np.arange(len(actions)), tuple(self.shape[variable] for variable in scope))
        return actions

    def max(self, values: jax.Array) -> jax.Array:
        """Return the largest sum in each state."""
        return _programs(self, values.shape[1])[0](model=values.ravel())[1]

    def argmax(self, values: jax.Array) -> jax.Array:
        """Return the actions that reach it, with a row per state."""
        states, deciding = values.shape[1], np.array([decision.action for decision in self.decisions], int)
        chosen = _programs(self, states)[1](model=values.ravel())[1].reshape(len(deciding), states)
        return jnp.zeros((states, len(self.shape)), jnp.int32).at[:, deciding].set(chosen.T)


@lru_cache(maxsize=32)
def _programs(tables: ActionTables, states: int) -> tuple[Program, Program]:
    # Which state a column is for is one more variable, the fastest, which is never maximised.
    algebra, column = Algebra([*tables.shape, states]), len(tables.shape)
    positions = np.arange(sum(tables.sizes) * states, dtype=np.int32)
    parts = np.split(positions, np.cumsum(tables.sizes[:-1], dtype=int) * states)
    terms = [
        algebra.read("model", Factor((*scope, column), part))
        for scope, part in zip(tables.scopes, parts, strict=True)
    ]
    value, totals = maximise(algebra, tables.decisions, terms)
    rules = decide(algebra, totals)
    return Program.of(algebra, [algebra.add(value)]), Program.of(algebra, [rules[v] for v in sorted(rules)])
