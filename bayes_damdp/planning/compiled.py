"""Planning inside compiled code, for agents: every function here can be traced by JAX."""

from typing import Protocol

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from bayes_damdp.model import FactoredStructure, Network, Structure
from bayes_damdp.planning.finite.exact import LOOP_CELLS, fitting_planner
from bayes_damdp.planning.finite.plan import GraphPlan
from bayes_damdp.planning.finite.policy import Policy, random_local_policy
from bayes_damdp.planning.stationary.approximate.fitted import FittedValueState, fit
from bayes_damdp.planning.stationary.exact import bellman
from bayes_damdp.planning.stationary.exact.replanning import ListedPlan
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.policy import FactoredPolicy, RandomPolicy

type AnyPolicy = Policy | FactoredPolicy


class CompiledPlan(Protocol):
    """The plan for one model, as a JAX pytree. Compiled code computes only the parts that it uses."""

    @property
    def policy(self) -> AnyPolicy:
        """The policy found. Its ``approximation`` is empty if the planner was exact."""

    @property
    def value(self) -> jax.Array:
        """The best expected reward of an episode or, in a factored MDP, of a step in the long run.

        An approximate planner gives an upper bound on a graph, and an estimate in a factored MDP.
        """

    def action_values(self, states: ArrayLike, actions: ArrayLike, layer: int = 0) -> jax.Array:
        """Return the value of taking some actions now and the best ones afterwards.

        Parameters
        ----------
        states, actions
            Positions among the labels, with the nodes or variables along the last axis. The axes before
            it broadcast. On a graph, the nodes of later layers are not read.
        layer
            On a graph, the layer that acts.

        Returns
        -------
        jax.Array
            The expected reward from this layer on or, in a factored MDP, the reward plus the expected bias,
            up to a constant. It is minus infinity for an illegal action.
        """

    def replan(self, model: jax.Array, key: jax.Array, time: ArrayLike) -> "CompiledPlan":
        """Return the plan for another model, starting from this one: see `compiled_plan`."""


def compiled_plan(
    structure: Network,
    model_vector: ArrayLike,
    key: jax.Array | None = None,
    previous: CompiledPlan | None = None,
    time: ArrayLike | None = None,
) -> CompiledPlan:
    """Plan in milliseconds, inside compiled code or outside it: exactly if `plans_exactly`.

    Parameters
    ----------
    structure
        A graph's or a factored MDP's.
    model_vector
        A model's ``vector``, such as ``belief.sample(key)``.
    key
        For the simulation that approximate planning of a factored MDP uses.
    previous
        An earlier plan to start from, which saves most of the work in a factored MDP whose model has changed
        little. An approximate plan is then only improved a little, so call this again and again.
    time
        The steps so far, counted from 1. A factored MDP's gain is found to within the rewards' range over
        the root of this, as in UCRL2. By default it is found as closely as 1,000 backups allow.

    Returns
    -------
    CompiledPlan
        With a ``policy``, its ``value`` and ``action_values(states, actions)``.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> model = bd.problems.river_swim(states=2, horizon=1)
    >>> plan = bd.planning.compiled_plan(model.structure, model.vector)
    >>> round(float(plan.value), 3), plan.action_values([0], [[0], [1]]).argmax().item()
    (0.005, 0)
    """
    model = jnp.asarray(model_vector)
    if isinstance(structure, Structure):
        return GraphPlan.of(structure, model)
    assert isinstance(structure, FactoredStructure)
    key, time = jax.random.key(0) if key is None else key, jnp.inf if time is None else time
    if previous is not None:
        return previous.replan(model, key, time)
    if plans_exactly(structure):
        return ListedPlan.first(structure).replan(model, key, time)
    return fit(structure, Objective(), model, key)


def first_plan(structure: Network) -> CompiledPlan | None:
    """Return a ``previous`` plan to start a loop with; None on a graph, which needs none."""
    if not isinstance(structure, FactoredStructure):
        return None
    return ListedPlan.first(structure) if plans_exactly(structure) else FittedValueState.first(structure)


def plans_exactly(structure: Network) -> bool:
    """Return whether `compiled_plan`, and so a learning loop, finds the best policy of each model.

    If not, it makes one bounded pass over a graph, or continues fitted value iteration in a factored MDP.

    Parameters
    ----------
    structure
        A graph's or a factored MDP's.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> [plans_exactly(bd.problems.named(name).structure) for name in ("chain", "ring7", "ring20")]
    [True, True, False]
    """
    if isinstance(structure, FactoredStructure):
        # With one state variable and one action variable, a fit would list the states as well.
        return len(structure.variables) == 2 or bellman.fits(structure, bellman.LOOP_CELLS)
    assert isinstance(structure, Structure)
    return fitting_planner(structure, LOOP_CELLS) is not None


def random_policy(structure: Network, key: jax.Array) -> AnyPolicy:
    """Return a policy of random legal actions.

    On a graph they are drawn now, with ``key``. In a factored MDP they are drawn at each step, with the key
    given to the policy's ``choose``.
    """
    if isinstance(structure, Structure):
        return random_local_policy(structure, key)
    assert isinstance(structure, FactoredStructure)
    return RandomPolicy(structure, None)
