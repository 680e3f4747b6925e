"""Posterior sampling, and the baseline that never samples."""

from dataclasses import dataclass
from typing import NamedTuple

import jax

from bayes_damdp.agents.protocol import AnyPolicy
from bayes_damdp.errors import InputError
from bayes_damdp.keys import Time
from bayes_damdp.model import Array, Episode, Network, Steps
from bayes_damdp.planning import plans_exactly
from bayes_damdp.planning.compiled import CompiledPlan, compiled_plan, first_plan
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.posterior import Belief, Posterior, starting_from
from bayes_damdp.priors import Priors


class BeliefAndPlan(NamedTuple):
    """A belief and, where the planner starts from it, the last plan."""

    belief: Belief
    plan: CompiledPlan | None


@dataclass(frozen=True)
class PSGRL:
    """Each episode, draw a model from the posterior and follow its best policy.

    On a graph this is Algorithm 2 of Robert, Faisal and Pike-Burke. In a factored MDP it is `FactoredPSRL`.

    Parameters
    ----------
    priors
        Priors, or a posterior to continue from. None means the default priors.
    structure
        The problem's structure with the edges and the sharing of tables that the agent assumes. None means
        its own. If it has ``candidates``, each episode draws a graph too.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> structure = bd.problems.named("chain").structure
    >>> unshared = bd.PSGRL(structure=structure.unshare(structure.classes))
    """

    priors: Priors | Posterior | None = None
    structure: Network | None = None

    def init(self, structure: Network) -> BeliefAndPlan:
        if self.structure is not None and not self.structure.same_variables(structure):
            raise InputError(
                "the agent's structure may differ from the problem's only in its edges and its sharing"
            )
        belief = starting_from(self.structure or structure, self.priors).belief()
        return BeliefAndPlan(belief, first_plan(belief.structure))

    @staticmethod
    def model(belief: Belief, key: jax.Array) -> Array:
        """Return the model vector to plan in."""
        return belief.sample(key)

    @classmethod
    def replan(cls, state: BeliefAndPlan, key: jax.Array, time: Time) -> BeliefAndPlan:
        if state.plan is None:
            return state
        (belief, last), (for_model, for_plan) = state, jax.random.split(key)
        return BeliefAndPlan(
            belief, compiled_plan(belief.structure, cls.model(belief, for_model), for_plan, last, time)
        )

    @classmethod
    def policy(cls, state: BeliefAndPlan, key: jax.Array) -> AnyPolicy:
        belief, plan = state
        return (plan or compiled_plan(belief.structure, cls.model(belief, key))).policy

    @staticmethod
    def update(state: BeliefAndPlan, observed: Episode | Steps) -> BeliefAndPlan:
        return state._replace(belief=state.belief.observe(observed))

    @staticmethod
    def approximation(state: BeliefAndPlan) -> str | None:
        structure, policy = state.belief.structure, state.plan.policy if state.plan else SearchPolicy
        remarks = [None if plans_exactly(structure) else policy.approximation]
        if structure.context_variables and structure.unit == "step":
            remarks.append("each plan takes its step's context to last")
        return "; ".join(filter(None, remarks)) or None

    @staticmethod
    def belief(state: BeliefAndPlan) -> Belief:
        return state.belief


class FactoredPSRL(PSGRL):
    """Posterior sampling in a factored MDP: Algorithm 2 of Xu and Tewari, with an untempered posterior.

    Where there are too many states to list, each episode continues the approximate planner in the model
    that it drew.

    Parameters
    ----------
    priors, structure
        As for `PSGRL`.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agent = bd.FactoredPSRL(bd.Priors(transition=bd.priors.Dirichlet(0.5)))
    """


class PosteriorMean(PSGRL):
    """Each episode, follow the best policy of the posterior's mean model. It never explores on purpose.

    Parameters
    ----------
    priors, structure
        As for `PSGRL`.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agents = {"sampling": bd.PSGRL(), "greedy": bd.PosteriorMean()}
    """

    @staticmethod
    def model(belief: Belief, key: jax.Array) -> Array:
        return belief.mean()
