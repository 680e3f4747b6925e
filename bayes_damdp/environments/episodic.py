"""The truth that a learner plays against, and the regret of a policy in it."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp

from bayes_damdp.keys import Time, world_key
from bayes_damdp.model import Episode, Structure
from bayes_damdp.planning.finite.exact import LOOP_CELLS, evaluator, fitting_planner
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.planning.finite.simulation import CompiledSimulator, play, simulator_of
from bayes_damdp.planning.origin import centred_near
from bayes_damdp.planning.problem import Problem, model_of
from bayes_damdp.planning.solve import plan


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TrueDAMDP:
    """The `TrueModel` of a problem on a graph."""

    structure: Structure = field(metadata={"static": True})
    simulator: CompiledSimulator
    centred_model: jax.Array
    centred_optimum: jax.Array
    reference: Policy | None
    """The true model's plan, where layers are too wide to evaluate each episode's policy exactly."""

    @classmethod
    def of(cls, problem: Problem) -> tuple["TrueDAMDP", float]:
        """Return a problem's truth, and the value of its plan."""
        model, solution = model_of(problem), plan(problem)
        vector, shift = centred_near(model, solution.value)
        reference = None if fitting_planner(model.structure, LOOP_CELLS) else solution.policy
        truth = cls(model.structure, simulator_of(problem), vector, solution.value - shift, reference)
        return jax.device_put(truth), solution.value

    @property
    def start(self) -> None:
        return None

    @property
    def blank(self) -> Episode:
        count = len(self.structure.nodes)
        return Episode(jnp.zeros(count, jnp.int32), jnp.zeros(count, jnp.int32), jnp.zeros(count))

    @property
    def regret_kind(self) -> str:
        if self.reference is None:
            return "exact"
        against = (
            "true model's bounded plan" if isinstance(self.reference, SearchPolicy) else "optimal policy"
        )
        return f"simulated against the {against}, with common random numbers"

    def play(
        self, policy: Policy, states: None, key: jax.Array, time: Time, count: Time
    ) -> tuple[Episode, jax.Array, None]:
        seen = play(self.simulator, policy, key := world_key(key, time))
        return jax.tree.map(lambda row: row[None], seen), self.regret(policy, key, seen)[None], None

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
