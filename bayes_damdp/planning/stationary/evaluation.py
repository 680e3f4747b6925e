"""Policies' values in factored MDPs."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.stationary import chain
from bayes_damdp.planning.stationary.bellman import AUTO_CELLS, Bellman, bellman, fits
from bayes_damdp.planning.stationary.iteration import quick_gain, solve_gain
from bayes_damdp.planning.stationary.policy import (
    FactoredPolicy,
    StochasticTablePolicy,
    TablePolicy,
    tabulate,
)


class ExactValues:
    """The exact values of some policies, as a function of a batch of model vectors."""

    def __init__(self, structure: FactoredStructure, policies: Sequence[FactoredPolicy]) -> None:
        self.structure, self.backup = structure, bellman(structure)
        self.horizons = [policy.horizon for policy in policies]
        self.tables = list(map(_table, policies))

    @staticmethod
    def within_reach(structure: FactoredStructure, policy: FactoredPolicy) -> bool:
        return fits(structure, AUTO_CELLS)

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """Return a row per policy, with a column per model."""
        moved, shifts = centred(self.structure, vectors)
        pairs = zip(self.horizons, self.tables, strict=True)
        return np.array([self._values(moved, *pair) + shifts * (pair[0] or 1) for pair in pairs])

    def _values(self, vectors: np.ndarray, horizon: int | None, table: np.ndarray) -> np.ndarray:
        backup, start = self.backup, self.structure.joint_start
        if horizon:
            with jax.enable_x64(True):
                return np.asarray(_totals(backup, horizon, vectors, table))
        chances = table if table.dtype.kind == "f" else np.arange(backup.shape[1]) == table.T
        if backup.shape[0] > chain.MAX_STATES:
            return np.array([solve_gain(backup, vector, start, chances).low for vector in vectors])
        gains = np.full(len(vectors), np.nan)
        if backup.shape[0] > chain.FEW_STATES:
            gains[:] = [quick_gain(backup, vector, chances) for vector in vectors]
        if (slow := np.isnan(gains)).any():
            gains[slow] = chain.gains(self.structure, vectors[slow], chances)
        return gains


def _table(policy: FactoredPolicy) -> np.ndarray:
    if isinstance(policy, StochasticTablePolicy):
        return np.asarray(policy.probabilities)
    choices = policy.choices if isinstance(policy, TablePolicy) else tabulate(policy)
    return np.asarray(choices).reshape(policy.horizon or 1, -1)


@jax.jit(static_argnums=(0, 1))
def _totals(backup: Bellman, horizon: int, vectors: jax.Array, table: jax.Array) -> jax.Array:
    """Return each model's total from the start. ``table`` holds probabilities, or each step's choices."""

    def total(model: jax.Array) -> jax.Array:
        moves, rewards = backup.moves(model), backup.rewards(model)

        def step(done: jax.Array, value: jax.Array) -> jax.Array:
            values = rewards + backup.expect(moves, value)
            if table.dtype.kind == "f":
                return (table * values).sum(1)
            return jnp.take_along_axis(values, table[horizon - 1 - done, :, None], 1)[:, 0]

        return jax.lax.fori_loop(0, horizon, step, jnp.zeros(backup.shape[0]))[backup.structure.joint_start]

    return jax.lax.map(total, vectors)
