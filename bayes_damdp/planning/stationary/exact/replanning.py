"""Planning again and again in models that change little, each time from the last bias."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.penalties import ordinary_spread
from bayes_damdp.planning.stationary.dynamics import join
from bayes_damdp.planning.stationary.exact.bellman import Bellman, bellman
from bayes_damdp.planning.stationary.exact.iteration import Iterate, iterate
from bayes_damdp.planning.stationary.policy import TablePolicy

FEWEST_BACKUPS, MOST_BACKUPS, MOST_CELLS = 50, 1000, 1e8
"""Limits on one plan, for a model whose bracket closes slowly or never. The next plan carries on."""
SPREADS = 4
"""The range counts for at most this many times the spread of a model's ordinary rewards."""


class Plan(NamedTuple):
    """A policy that lists every state, and the bias that it is greedy for."""

    policy: TablePolicy
    bias: jax.Array

    @classmethod
    def first(cls, structure: FactoredStructure) -> "Plan":
        states = bellman(structure).shape[0]
        return cls(TablePolicy(structure, None, jnp.zeros((1, states), jnp.int32)), jnp.zeros(states))

    def solve(
        self,
        backup: Bellman,
        action_values: Callable[[jax.Array], jax.Array],
        step: jax.Array,
        spread: jax.Array | float = np.inf,
        truncate: Callable[[jax.Array], jax.Array] = lambda value: value,
    ) -> tuple["Plan", Iterate]:
        """Iterate until the gain is known to the reward's range over the root of ``step``, as in UCRL2.

        The range counts for no more than ``spread``. Only legal actions are chosen.
        """
        low, high = backup.structure.step_range
        limit = int(np.clip(MOST_CELLS / backup.work, FEWEST_BACKUPS, MOST_BACKUPS))
        tolerance = jnp.minimum(high - low, spread) * jax.lax.rsqrt(1.0 * step)
        bias, last = iterate(
            lambda value: backup.legal(action_values(value)), self.bias, tolerance, limit, truncate=truncate
        )
        choices = last.action_values.argmax(1).astype(jnp.int32)
        return Plan(replace(self.policy, choices=choices[None]), bias), last


class ListedPlan(NamedTuple):
    """A `CompiledPlan` by relative value iteration over every state: a `Plan` with its model."""

    policy: TablePolicy
    bias: jax.Array
    model: jax.Array

    @classmethod
    def first(cls, structure: FactoredStructure) -> "ListedPlan":
        return cls(*Plan.first(structure), jnp.zeros(structure.layout.size))

    def replan(self, model: jax.Array, key: jax.Array, time: ArrayLike) -> "ListedPlan":
        structure, backup = self.policy.structure, bellman(self.policy.structure)
        moves, rewards = backup.moves(model), backup.rewards(centred(structure, model).vector)
        last, spread = Plan(self.policy, self.bias), range_that_counts(structure, model)
        plan, _ = last.solve(
            backup, lambda value: rewards + backup.expect(moves, value), jnp.asarray(time), spread
        )
        return ListedPlan(*plan, model)

    @property
    def value(self) -> jax.Array:
        start = self.policy.structure.joint_start
        return self._table()[start].max() - self.bias[start]

    def action_values(self, states: ArrayLike, actions: ArrayLike, layer: int = 0) -> jax.Array:
        structure = self.policy.structure
        rows = join(jnp.asarray(states), structure.state_shape)
        return self._table()[rows, join(jnp.asarray(actions), structure.action_shape)]

    def _table(self) -> jax.Array:
        backup = bellman(self.policy.structure)
        return backup.legal(backup.rewards(self.model) + backup.expect(backup.moves(self.model), self.bias))


def range_that_counts(structure: FactoredStructure, model: jax.Array) -> jax.Array:
    """Return the ``spread`` for `Plan.solve`: a range widened for a penalty must not loosen a plan."""
    spread = SPREADS * len(structure.rewards) * ordinary_spread(structure, model)
    return jnp.where(spread > 0, spread, jnp.inf)
