"""Planning in a known factored MDP."""

import jax
import numpy as np

from bayes_damdp.keys import as_key
from bayes_damdp.model import FactoredMDP
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.penalties import floored
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.stationary import fitted
from bayes_damdp.planning.stationary.bellman import AUTO_CELLS, MAX_CELLS, bellman, fits
from bayes_damdp.planning.stationary.bound import upper_bound
from bayes_damdp.planning.stationary.gain import solve_gain
from bayes_damdp.planning.stationary.listed import AllStates, induct
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.policy import FactoredPolicy, TablePolicy, check_length
from bayes_damdp.planning.stationary.simulation import PATHS, can_pay, simulate


def plan(
    model: FactoredMDP, objective: Objective, method: str, max_cells: int | None, seed: int
) -> Solution[FactoredPolicy]:
    """Find the best policy for an objective: see `bayes_damdp.plan`."""
    structure, (horizon, discount), weight = model.structure, objective, objective.weight
    if method == "bounded" or (method == "auto" and not fits(structure, max_cells or AUTO_CELLS)):
        # JAX fits the policy in the background while HiGHS works on the bound.
        found, bound = approximate_policy(model, objective, seed), upper_bound(model, objective)
        origin = centred(structure, model.vector, best=True).shift * weight
        return Solution.simulated(found, simulate(model, found, seed), bound, origin)
    vector, shift = centred(structure, model.vector)
    mdp = AllStates(bellman(structure, max_cells=max_cells or MAX_CELLS), vector)
    if horizon:
        check_length(horizon, mdp.shape[0])
        with jax.enable_x64(True):
            total, choices = jax.device_get(induct(mdp, horizon, discount))
        value = float(total + shift * weight)
        return Solution(TablePolicy(structure, horizon, choices, discount=discount), value, value, True, 0.0)
    choices, gains, bias, _, high = solve_gain(mdp, discount)
    policy, gain = (
        TablePolicy(structure, None, choices[None].astype(np.int32), discount=discount),
        gains[mdp.start],
    )
    if discount < 1:
        values = (gain + shift) * weight + np.where(np.isnan(gains), np.nan, bias - bias[mdp.start])
        bias = values
    else:
        values, bias = gains + shift, np.where(np.isclose(gains, gain, rtol=1e-9, atol=0), bias, np.nan)
    by_state = (table.reshape(structure.state_shape) for table in (bias - np.nanmin(bias), values))
    return Solution(
        policy, float((gain + shift) * weight), float((high + shift) * weight), True, 0.0, *by_state
    )


def step_regrets(model: FactoredMDP) -> tuple[np.ndarray | None, float]:
    """Return what each joint action loses in each joint state, and the best gain from the start.

    Along a path, the losses have the expectation of the gain less the rewards, to within the bias span. With
    too many states to list there are none, and the gain is that of the approximate planner.
    """
    structure = model.structure
    if not fits(structure, AUTO_CELLS):
        return None, simulate(model, approximate_policy(model, Objective(), 0))
    vector, shift = centred(structure, model.vector)
    choices, gains, _, values, _ = solve_gain(AllStates(bellman(structure), vector))
    gain, best = gains[structure.joint_start], np.take_along_axis(values, choices[:, None], 1)
    return best - values + np.nan_to_num(gain - gains)[:, None], float(gain + shift)


def approximate_policy(model: FactoredMDP, objective: Objective, seed: int) -> FactoredPolicy:
    """Return the policy that fitted value iteration finds."""
    # The fit and `simulate` draw from different keys, so the value is not flattered.
    structure, key = model.structure, jax.random.fold_in(as_key(seed), 2**31 - 1)
    if objective.horizon:
        check_length(objective.horizon, fitted.PARTICLES * len(structure.start) + PATHS)
    for vector, raised in floored(structure, model.vector):
        if objective.horizon:
            policy = fitted.finite_policy(structure, objective, vector, structure.start, key)
        else:
            policy = fitted.stationary_policy(structure, objective.discount, vector, key)
        if not (raised.any() and can_pay(model, policy, raised, jax.random.fold_in(key, 2**31 - 1))):
            break
    return policy
