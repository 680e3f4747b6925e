"""The truth that a learner plays against where the problem has an `Interval` or a context."""

from dataclasses import dataclass, field
from functools import partial
from typing import cast

import jax
import jax.numpy as jnp

from bayes_damdp.environments.records import BATCH, unknown_steps
from bayes_damdp.keys import Time, action_key, as_key, world_key
from bayes_damdp.model import Episode, FactoredStructure, Network, Steps, Tables
from bayes_damdp.planning import AnyPolicy, Policy, compiled_plan, plan
from bayes_damdp.planning.real.simulation import RealModel
from bayes_damdp.planning.stationary import FactoredPolicy

CONTEXTS = 256
"""How many contexts the optimal value is averaged over."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TrueFunctions:
    """The `TrueModel` of a problem whose children are functions, on a graph or in a factored MDP.

    Attributes
    ----------
    reference, optimum
        The refined plan's policy and value. Where there is a context, each gets a plan of its own instead.
    """

    structure: Network = field(metadata={"static": True})
    model: RealModel
    reference: AnyPolicy | None
    optimum: jax.Array

    @classmethod
    def of(cls, model: Tables) -> tuple["TrueFunctions", float]:
        """Return a model's truth, and the value of its plan, on average over the contexts."""
        structure, real = model.structure, RealModel.of(model)
        if structure.context_variables:
            reference, value = None, float(_average_optimum(real))
        else:
            solution = plan(model)
            reference, value = solution.policy if structure.unit == "episode" else None, solution.value
        return jax.device_put(cls(structure, real, reference, jnp.asarray(value))), value

    @property
    def start(self) -> jax.Array | None:
        """In a factored MDP, each state's number or else its position."""
        return None if self.structure.unit == "episode" else self.model.start

    @property
    def blank(self) -> Episode | Steps:
        return (
            unknown_steps(self.structure)
            if isinstance(self.structure, FactoredStructure)
            else self.model.unplayed()
        )

    @property
    def regret_kind(self) -> str:
        if self.structure.unit == "episode":
            against = "plan for each episode's context" if self.reference is None else "refined plan"
            return f"simulated against the true model's {against}, with common random numbers"
        if self.structure.context_variables:
            return "what each action would lose if its step's context lasted"
        return "shortfall from the gain of the true model's refined plan"

    def context(self, key: jax.Array, time: Time) -> jax.Array:
        """Return the context of an episode or a step."""
        return self.model.context(jax.random.fold_in(world_key(key, time), 2**31 - 2))

    def play(
        self, policy: AnyPolicy, states: jax.Array | None, key: jax.Array, time: Time, count: Time
    ) -> tuple[Episode | Steps, jax.Array, jax.Array | None]:
        if isinstance(policy, FactoredPolicy) and states is not None:
            return self._steps(policy, states, key, time, count)
        assert isinstance(policy, Policy)
        context = self.context(key, time)
        best = self.reference or compiled_plan(self.structure, self.model.vector_at(context)).policy
        play = partial(self.model.episode, context=context, key=world_key(key, time))
        (seen, earned), (_, possible) = play(policy), play(cast(Policy, best))
        return jax.tree.map(lambda row: row[None], seen), (possible - earned)[None], None

    def _steps(
        self, policy: FactoredPolicy, states: jax.Array, key: jax.Array, time: Time, count: Time
    ) -> tuple[Steps, jax.Array, jax.Array]:
        type Carry = tuple[Steps, jax.Array, jax.Array]

        def step(at: jax.Array, carry: Carry) -> Carry:
            (batch, regrets, now), context = carry, self.context(key, time + at)
            choose = partial(policy.choose, 0, key=action_key(key, time + at))
            seen, earned, now = self.model.step(
                policy.structure, choose, now, context, world_key(key, time + at)
            )
            batch = jax.tree.map(lambda rows, row: rows.at[at].set(row.astype(rows.dtype)), batch, seen)
            return batch, regrets.at[at].set(self._regret(seen, earned, context)), now

        unknown = jax.tree.map(jnp.asarray, unknown_steps(policy.structure, BATCH))
        return jax.lax.fori_loop(0, count, step, (unknown, jnp.zeros(BATCH), states))

    def _regret(self, step: Steps, earned: jax.Array, context: jax.Array) -> jax.Array:
        if not self.structure.context_variables:
            return self.optimum - earned
        best = compiled_plan(self.structure, self.model.vector_at(context))
        values = best.action_values(
            step.states, jnp.stack([best.policy.choose(0, step.states), step.actions])
        )
        return values[0] - values[1]


@jax.jit
def _average_optimum(model: RealModel) -> jax.Array:
    def value(key: jax.Array) -> jax.Array:
        return compiled_plan(model.structure, model.vector_at(model.context(key))).value

    return jax.lax.map(value, jax.random.split(as_key(0), CONTEXTS)).mean()
