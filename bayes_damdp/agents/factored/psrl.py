"""Posterior sampling for factored MDPs, and the baseline that does not learn."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax

from bayes_damdp.model import FactoredStructure, Steps
from bayes_damdp.planning import plans_exactly
from bayes_damdp.planning.stationary import fitted
from bayes_damdp.planning.stationary.bellman import bellman
from bayes_damdp.planning.stationary.dynamics import random_values
from bayes_damdp.planning.stationary.replanning import Plan
from bayes_damdp.posterior import Belief, Posterior, starting_from
from bayes_damdp.priors import Priors

PARTICLES = 256


class Sampling(NamedTuple):
    belief: Belief
    plan: Plan | fitted.FittedValueState


@dataclass(frozen=True)
class FactoredPSRL:
    """Each episode, draw a factored MDP from the posterior and follow its best policy.

    This is Algorithm 2 of Xu and Tewari, with an untempered posterior. Where there are too many states to
    list, each episode instead continues fitted value iteration in the model that it drew.

    Parameters
    ----------
    priors
        Priors, or a posterior to continue from. None means the default priors.
    """

    priors: Priors | Posterior | None = None

    def init(self, structure: FactoredStructure) -> Sampling:
        belief = starting_from(structure, self.priors).belief()
        if plans_exactly(structure):
            return Sampling(belief, Plan.first(structure))
        return Sampling(belief, fitted.first_state(structure, jax.random.key(0), PARTICLES))

    @staticmethod
    def plan(state: Sampling, key: jax.Array, step: jax.Array) -> Sampling:
        for_model, for_plan = jax.random.split(key)
        model = state.belief.sample(for_model)
        if isinstance(state.plan, Plan):
            return state._replace(plan=state.plan.optimal(bellman(state.plan.policy.structure), model, step))
        return state._replace(plan=fitted.improve(state.plan, model, for_plan))

    @staticmethod
    def act(state: Sampling, states: jax.Array, key: jax.Array) -> jax.Array:
        return state.plan.policy.choose(0, states)

    @staticmethod
    def update(state: Sampling, steps: Steps) -> Sampling:
        return state._replace(belief=state.belief.observe(steps))

    @staticmethod
    def approximation(state: Sampling) -> str | None:
        return None if isinstance(state.plan, Plan) else "drawn models are planned by fitted value iteration"

    @staticmethod
    def belief(state: Sampling) -> Belief:
        return state.belief


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ActionShape:
    sizes: tuple[int, ...] = field(metadata={"static": True})


@dataclass(frozen=True)
class RandomActions:
    """Every action variable takes a uniformly random value at every step."""

    def init(self, structure: FactoredStructure) -> ActionShape:
        return ActionShape(structure.action_shape)

    @staticmethod
    def plan(state: ActionShape, key: jax.Array, step: jax.Array) -> ActionShape:
        return state

    @staticmethod
    def act(state: ActionShape, states: jax.Array, key: jax.Array) -> jax.Array:
        return random_values(key, state.sizes)

    @staticmethod
    def update(state: ActionShape, steps: Steps) -> ActionShape:
        return state
