"""A backup by one matrix product, for transitions that each read most of the state.

Summing out one next state at a time then saves nothing, and is bound by memory. Here they are summed out in
two halves, whose joint probabilities are worked out once for all the backups of a plan.
"""

import math
from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import FactoredStructure

PRODUCTS_PER_CELL = 20
"""A matrix product does about so many multiply-adds while variable elimination does one cell."""


class DenseBackup:
    """The ``moves``, ``expect`` and ``work`` of a `Bellman`."""

    def __init__(self, structure: FactoredStructure) -> None:
        self._structure, sizes = structure, structure.state_shape
        self._cut = min(range(len(sizes)), key=lambda cut: math.prod(sizes[:cut]) + math.prod(sizes[cut:]))
        halves = math.prod(sizes[: self._cut]), math.prod(sizes[self._cut :])
        self.work = math.prod(structure.sizes) * (math.prod(halves) // PRODUCTS_PER_CELL + sum(halves))

    def moves(self, model: jax.Array) -> dict[str, jax.Array]:
        """Return each half's probabilities, by its joint next state and then the joint state and action."""
        structure, count = self._structure, len(self._structure.states)
        halves = [jnp.ones((1, *np.ones_like(structure.sizes)), model.dtype)] * 2
        for child, (scope, cells) in structure.stage.transitions.items():
            shape = [size if count + at in scope else 1 for at, size in enumerate(structure.sizes)]
            joint = halves[child >= self._cut][:, None] * model[cells].reshape(-1, *shape)
            halves[child >= self._cut] = joint.reshape(-1, *joint.shape[2:])
        first, second = (jnp.broadcast_to(half, (len(half), *structure.sizes)) for half in halves)
        return {"first": first.reshape(len(first), -1), "second": second.reshape(len(second), -1)}

    @staticmethod
    def expect(moves: Mapping[str, jax.Array], value: jax.Array) -> jax.Array:
        """Return the expected next value of each joint state and action, flat."""
        first, second = moves["first"], moves["second"]
        return (first * jnp.matmul(value.reshape(len(first), -1), second, precision="highest")).sum(0)
