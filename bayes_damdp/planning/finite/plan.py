"""The compiled plan of a graph."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from bayes_damdp.model import Structure, arrays
from bayes_damdp.planning.finite.bounded import bounded_planner, fast_planner
from bayes_damdp.planning.finite.exact import LOOP_CELLS, MAX_CELLS, fitting_planner
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.planning.origin import centred


class GraphPlan(NamedTuple):
    """A `CompiledPlan` by backward induction: exact if that takes milliseconds, or else one bounded pass."""

    policy: Policy
    value: jax.Array
    model: jax.Array

    @classmethod
    def of(cls, structure: Structure, model: jax.Array) -> "GraphPlan":
        vector, shift = centred(structure, model)
        if found := fitting_planner(structure, LOOP_CELLS):
            value, choices = found[0](model=vector)
            return cls(Policy(choices, found[1]), value + shift, model)
        split = fast_planner(structure)
        bound, scores = split.one_pass(model=vector)
        return cls(SearchPolicy(scores, split.search), bound + shift, model)

    def replan(self, model: jax.Array, key: jax.Array, time: ArrayLike) -> "GraphPlan":
        return self.of(self.policy.rules.structure, model)

    def action_values(self, states: ArrayLike, actions: ArrayLike, layer: int = 0) -> jax.Array:
        structure = self.policy.rules.structure
        wiring, layer = structure.wiring, arrays.whole(layer, "the layer", 0, len(structure.layers) - 1)
        split = (
            fast_planner(structure) if self.policy.approximation else bounded_planner(structure, MAX_CELLS)
        )
        program, addresses = split.action_values(layer)
        cells = jnp.asarray(states) * wiring.action_counts + jnp.asarray(actions)
        return program(model=self.model)[1][addresses.find(jnp.asarray(wiring.codes), cells)].sum(-1)
