"""What a factored MDP's policies lose because contexts change, where each was valued as if it lasted."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import Array, FactoredStructure
from bayes_damdp.planning import AnyPolicy
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.policy import FactoredPolicy
from bayes_damdp.planning.stationary.simulation import advance

PATHS = 64


def shortfall(
    structure: FactoredStructure,
    policies: Sequence[AnyPolicy],
    vectors: np.ndarray,
    lasting: np.ndarray,
    order: np.ndarray,
    key: jax.Array,
) -> Estimate:
    """Return how much less a step earns than the ``lasting`` values, when the contexts come in an ``order``.

    Each context has its policy and its model vector. The order is played twice, the first time to settle.
    """
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *policies)
    earned = np.asarray(_played(structure, stacked, vectors, np.tile(order, 2), key), float)
    batches = np.array_split(lasting[order] - earned[len(order) :], math.isqrt(len(order)) + 1)
    return Estimate.of(np.array([batch.mean() for batch in batches if len(batch)]))


@jax.jit(static_argnums=0)
def _played(
    structure: FactoredStructure, policies: FactoredPolicy, vectors: Array, order: Array, key: jax.Array
) -> jax.Array:
    def forward(states: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
        policy, model = jax.tree.map(lambda parts: parts[order[step]], (policies, vectors))
        states, paid, _ = advance(structure, policy, model, states, step, key)
        return states, paid.mean()

    return jax.lax.scan(forward, jnp.tile(structure.start, (PATHS, 1)), jnp.arange(len(order)))[1]
