"""`plan`: choosing between the exact and the bounded planner."""

from typing import Literal

import jax
import jax.numpy as jnp

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import DAMDP, FactoredMDP, Structure, arrays
from bayes_damdp.planning import stationary
from bayes_damdp.planning.finite import bounded
from bayes_damdp.planning.finite.evaluation import simulated_value
from bayes_damdp.planning.finite.exact import LOOP_CELLS, MAX_CELLS, MAX_WORK, fitting_planner, planner
from bayes_damdp.planning.finite.plan import GraphPlan
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.problem import Problem, model_of
from bayes_damdp.planning.solution import Solution


def plan(
    problem: Problem | FactoredMDP,
    *,
    horizon: int | None = None,
    method: Literal["auto", "exact", "bounded"] = "auto",
    max_cells: int | None = None,
    seed: int = 0,
) -> Solution:
    """Find the best policy of a known model by backward induction (the paper's Algorithm 1).

    A `FactoredMDP` is solved for its gain by relative value iteration, or over ``horizon`` steps. Its
    bounded planner is fitted value iteration, with the bound of an approximate linear programme.

    Parameters
    ----------
    problem
        A `DAMDP`, a `FactoredMDP`, or any of `bd.problems`.
    horizon
        For a factored MDP, how many steps to plan for. By default, for ever.
    method
        ``"exact"`` refuses a problem that needs a table over ``max_cells``, before building any.
        ``"bounded"`` splits such tables, and returns a simulated value with a certified upper bound.
        ``"auto"`` is exact where that takes seconds, judged by the tables' sizes.
    max_cells
        The largest table to build. More takes longer and usually narrows the gap; enough makes the
        result exact. By default it is 400 million for exact planning (about 8 GB), and follows the
        graph's size for bounded planning. For a factored MDP it only limits exact planning, and is
        50 million by default.
    seed
        For the simulation that bounded planning uses.

    Returns
    -------
    Solution
        The policy, its value, and a bound on the best value.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> round(bd.plan(bd.problems.named("chain")).value, 2)
    3.42
    """
    if method not in ("auto", "exact", "bounded"):
        raise unknown("method", method, ["auto", "exact", "bounded"])
    limit = None if max_cells is None else arrays.whole(max_cells, "max_cells", 1)
    if isinstance(problem, FactoredMDP):
        return stationary.plan(problem, horizon, method, limit, seed)
    model = model_of(problem)
    structure = model.structure
    if horizon is not None:
        raise InputError("only a factored MDP takes a horizon: a DAMDP's is its number of layers")
    if method == "bounded" and limit is None:
        limit = bounded.thorough_planner(structure).max_cells
    found = (planner if method == "exact" else fitting_planner)(structure, limit or MAX_CELLS)
    if method == "auto" and limit is None and found and found[0].work > MAX_WORK:
        found = fitting_planner(structure, LOOP_CELLS)
    if found is None:
        split = (
            bounded.thorough_planner(structure)
            if limit is None
            else bounded.bounded_planner(structure, limit)
        )
        return _bounded(model, split, seed)
    vector, shift = centred(structure, model.vector)
    value, choices = found[0].once(model=vector)
    value += float(shift)
    return Solution(Policy(choices, found[1]), value, value, exact=True, standard_error=0.0)


def best_policy(structure: Structure, model: jax.Array) -> Policy:
    """Return the policy of a graph's `compiled_plan`."""
    return GraphPlan.of(structure, jnp.asarray(model)).policy


def _bounded(model: DAMDP, split: bounded.BoundedPlanner, seed: int) -> Solution:
    vector, shift = centred(model.structure, model.vector)
    bound, policy = split.start(vector)
    trial = simulated_value(model, policy, seed, stream=1, effort=0.2)
    if split.has_shifts and (gap := bound + shift - trial + trial.standard_error) > 0:
        tighter, other = split.tightened(vector, gap)
        # Fitting lowers the bound but need not improve the policy. Fresh episodes value the winner fairly.
        better = simulated_value(model, other, seed, stream=1, effort=0.2) > trial
        bound, policy = min(bound, tighter), other if better else policy
    return Solution.simulated(policy, simulated_value(model, policy, seed), bound + shift, shift)
