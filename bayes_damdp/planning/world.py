"""The truth that a learner plays against, and the regret of a policy in it."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from bayes_damdp.planning.exact import evaluator
from bayes_damdp.planning.policy import Policy
from bayes_damdp.planning.simulation import Simulator, simulator_of
from bayes_damdp.planning.solve import Problem, centred, model_of, plan
from bayes_damdp.structure import Episode, Structure


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class World:
    """The truth, which the loop sees and the agent does not."""

    structure: Structure = field(metadata={"static": True})
    simulator: Simulator
    centred_model: Any
    centred_optimum: Any

    @classmethod
    def of(cls, problem: Problem) -> tuple["World", float]:
        """Return a problem's world and its optimal value."""
        model, optimum = model_of(problem), plan(problem).value
        vector, shift = centred(model)
        return jax.device_put(cls(model.structure, simulator_of(problem), vector, optimum - shift)), optimum

    def regret_kind(self, policy: Policy) -> str:
        """Return what `regret` measures for policies of this form. ``policy`` may be abstract."""
        return "exact"

    def regret(self, policy: Policy, key: jax.Array, seen: Episode) -> jax.Array:
        """Return the optimal value minus the policy's (the paper's Definition 3.1).

        ``seen`` is the episode that the policy played with ``key``.
        """
        value, _ = evaluator(self.structure, policy.rules)(model=self.centred_model, choices=policy.choices)
        return jnp.maximum(self.centred_optimum - value, 0)
