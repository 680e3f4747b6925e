"""Policies' values in factored MDPs."""

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np

from bayes_damdp.keys import as_key
from bayes_damdp.model import FactoredStructure, Selection
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.policy import checked
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.abridged import abridged_gains
from bayes_damdp.planning.stationary.exact.bellman import AUTO_CELLS, Bellman, bellman, fits
from bayes_damdp.planning.stationary.exact.gain import policy_gains
from bayes_damdp.planning.stationary.exact.listed import AllStates, Following, induct
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.policy import FactoredPolicy
from bayes_damdp.planning.stationary.simulation import simulate


class FactoredEvaluator:
    """The `Evaluator` of a factored MDP. A ``discount`` replaces each policy's own."""

    def __init__(
        self, structure: FactoredStructure, policies: Sequence[object], discount: float | None
    ) -> None:
        self.structure, self.selection = structure, Selection(structure.layout)
        rule = "FactoredPolicy.from_function(structure, choose)"
        self.policies = checked(policies, FactoredPolicy, "a policy for a factored MDP", rule)
        for policy in self.policies:
            policy.check(structure)
        self.objectives = [
            Objective.of(policy.horizon, policy.discount if discount is None else discount)
            for policy in self.policies
        ]
        self.exact = [
            at for at, policy in enumerate(self.policies) if policy.tabular and fits(structure, AUTO_CELLS)
        ]
        self._tables = [self.policies[at].joint_table() for at in self.exact]

    def computed(self, vectors: np.ndarray) -> np.ndarray:
        moved, shifts = centred(self.structure, vectors)
        pairs = zip((self.objectives[at] for at in self.exact), self._tables, strict=True)
        rows = [
            self._values(moved, objective, table) + shifts * objective.weight for objective, table in pairs
        ]
        return np.reshape(rows, (-1, len(vectors)))

    def simulated(self, at: int, vector: np.ndarray, seed: int) -> Estimate:
        return simulate(self.structure.model(vector), self.policies[at], seed, 1, self.objectives[at])

    def simulated_draws(self, at: int, vectors: np.ndarray, seed: int, first: int) -> list[Estimate]:
        policy, objective, key = (
            self.policies[at],
            self.objectives[at],
            partial(jax.random.fold_in, as_key(seed)),
        )
        if objective == Objective() and (
            gains := abridged_gains(self.structure, policy, vectors, key(first))
        ):
            return gains
        models = enumerate(map(self.structure.model, vectors), first)
        return [simulate(model, policy, key(draw), 0.02, objective) for draw, model in models]

    def _values(self, vectors: np.ndarray, objective: Objective, table: np.ndarray) -> np.ndarray:
        backup, (horizon, discount) = bellman(self.structure), objective
        if horizon:
            with jax.enable_x64(True):
                return np.asarray(_totals(backup, horizon, discount, vectors, table))
        chances = table if table.dtype.kind == "f" else 1.0 * (np.arange(backup.shape[1]) == table.T)
        return objective.weight * policy_gains(backup, vectors, chances, discount)


@jax.jit(static_argnums=(0, 1))
def _totals(
    backup: Bellman, horizon: int, discount: float, vectors: jax.Array, table: jax.Array
) -> jax.Array:
    def total(model: jax.Array) -> jax.Array:
        if table.dtype.kind == "f":
            return induct(Following(AllStates(backup, model), table), horizon, discount)[0]
        return induct(AllStates(backup, model), horizon, discount, table)[0]

    return jax.lax.map(total, vectors)
