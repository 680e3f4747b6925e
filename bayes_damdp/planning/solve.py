"""`plan`: choosing between the exact and the bounded planner."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict, Unpack, overload

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import FactoredMDP, Network, Structure, Tables, arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.planning.compiled import AnyPolicy
from bayes_damdp.planning.finite import solve as finite
from bayes_damdp.planning.finite.plan import GraphPlan
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.problem import Problem, no_discount, tables_of
from bayes_damdp.planning.real.refining import in_context, refined
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.stationary import solve as stationary
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.policy import FactoredPolicy

type Method = Literal["auto", "exact", "bounded"]


class Options(TypedDict, total=False):
    """The keywords of `plan`."""

    horizon: int | None
    discount: float | None
    context: Mapping[Any, Label] | None
    method: Method
    max_cells: int | None
    seed: int


@overload
def plan(problem: FactoredMDP, **options: Unpack[Options]) -> Solution[FactoredPolicy]: ...
@overload
def plan(problem: Problem, **options: Unpack[Options]) -> Solution[Policy]: ...
@overload
def plan(problem: Problem | Tables, **options: Unpack[Options]) -> Solution[AnyPolicy]: ...
def plan(
    problem: Problem | Tables,
    *,
    horizon: int | None = None,
    discount: float | None = None,
    context: Mapping[Any, Label] | None = None,
    method: Method = "auto",
    max_cells: int | None = None,
    seed: int = 0,
) -> Solution:
    """Find the best policy of a known model by backward induction (the paper's Algorithm 1).

    A `FactoredMDP` is solved over all its states, or else over those that its start can reach. Its bounded
    planner is fitted value iteration, with the bound of an approximate linear programme.
    With an `Interval`, it plans on ever finer grids, and the solution has a ``grid_error``.

    Parameters
    ----------
    problem
        A `DAMDP`, a `FactoredMDP`, or any of `bd.problems`.
    horizon
        For a factored MDP, how many steps to plan for. By default, for ever.
    discount
        For a factored MDP, what a reward is multiplied by for each step that it lies ahead; the first step's
        is not discounted. By default there is none.
    context
        A number or a label for each context variable. In a factored MDP it is taken to last.
    method
        ``"exact"`` refuses a problem that needs a table over ``max_cells``, before building any.
        ``"bounded"`` splits such tables, and returns a simulated value with a certified upper bound.
        ``"auto"`` is exact where that takes seconds, judged by the tables' sizes.
    max_cells
        The largest table to build. More takes longer and usually narrows the gap; enough makes the
        result exact. By default it is 400 million for exact planning (about 8 GB), and follows the
        graph's size for bounded planning. For a factored MDP it only limits exact planning, and is
        at most 50 million by default.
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

    def solve(model: Tables) -> Solution:
        if isinstance(model, FactoredMDP):
            return stationary.plan(model, Objective.of(horizon, discount), method, limit, seed)
        no_discount(discount)
        if horizon is not None:
            raise InputError("only a factored MDP takes a horizon: a DAMDP's is its number of layers")
        return finite.plan_each(model.structure, model.vector[None], method, limit, seed)[0]

    model = in_context(tables_of(problem), context)
    return refined(model, solve) if model.structure.points else solve(model)


def plan_many(structure: Network, vectors: np.ndarray, *, max_cells: int | None = None) -> list[Solution]:
    """Return the `plan` of each of some model vectors. On a graph, they share one exact planner's setup."""
    if isinstance(structure, Structure):
        return finite.plan_each(structure, np.asarray(vectors, float), "auto", max_cells, 0)
    return [plan(structure.model(vector), max_cells=max_cells) for vector in vectors]


def best_policy(structure: Structure, model: jax.Array) -> Policy:
    """Return the policy of a graph's `compiled_plan`."""
    return GraphPlan.of(structure, jnp.asarray(model)).policy
