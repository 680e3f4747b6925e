"""The truth that a learner plays against, and the regret of a policy in it."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from bayes_damdp.model import Episode, Structure
from bayes_damdp.planning.finite.exact import LOOP_CELLS, evaluator, fitting_planner
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.planning.finite.simulation import Simulator, play, simulator_of
from bayes_damdp.planning.origin import centred_near
from bayes_damdp.planning.problem import Problem, model_of
from bayes_damdp.planning.solve import plan


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class World:
    """The truth, which the loop sees and the agent does not."""

    structure: Structure = field(metadata={"static": True})
    simulator: Simulator
    centred_model: Any
    centred_optimum: Any
    reference: Policy | None
    """The true model's plan, where layers are too wide to evaluate each episode's policy exactly."""

    @classmethod
    def of(cls, problem: Problem) -> tuple["World", float]:
        """Return a problem's world, and the value of its plan."""
        model, solution = model_of(problem), plan(problem)
        vector, shift = centred_near(model, solution.value)
        reference = None if fitting_planner(model.structure, LOOP_CELLS) else solution.policy
        world = cls(model.structure, simulator_of(problem), vector, solution.value - shift, reference)
        return jax.device_put(world), solution.value

    def regret_kind(self, policy: Policy) -> str:
        """Return what `regret` measures for policies of this form. ``policy`` may be abstract."""
        if self.reference is None:
            return "exact"
        against = (
            "true model's bounded plan" if isinstance(self.reference, SearchPolicy) else "optimal policy"
        )
        return f"simulated against the {against}, with common random numbers"

    def regret(self, policy: Policy, key: jax.Array, seen: Episode) -> jax.Array:
        """Return the optimal value minus the policy's (the paper's Definition 3.1), or what stands in for it.

        ``seen`` is the episode that the policy played with ``key``. The stand-in is what the reference earns
        with the same noise, less what the policy did, both in mean rewards; it can be negative.
        """
        if self.reference is None:
            value, _ = evaluator(self.structure, policy.rules)(
                model=self.centred_model, **{policy.rules.input: policy.choices}
            )
            return jnp.maximum(self.centred_optimum - value, 0)
        return self._mean_reward(play(self.simulator, self.reference, key)) - self._mean_reward(seen)

    def _mean_reward(self, episode: Episode) -> jax.Array:
        cells = episode.states * self.structure.wiring.action_counts + episode.actions
        return self.centred_model[self.structure.reward_offsets + cells].sum()
