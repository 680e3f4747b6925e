"""Planning in a known factored MDP."""

from dataclasses import replace

import jax
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import FactoredMDP, FactoredStructure
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.penalties import floored
from bayes_damdp.planning.solution import Estimate, Solution
from bayes_damdp.planning.stationary.approximate import fitted
from bayes_damdp.planning.stationary.approximate.bound import upper_bound
from bayes_damdp.planning.stationary.approximate.constant import promising_constants
from bayes_damdp.planning.stationary.exact.bellman import AUTO_CELLS, MAX_CELLS, TooManyStates, bellman, fits
from bayes_damdp.planning.stationary.exact.gain import Optimum, solve_gain
from bayes_damdp.planning.stationary.exact.listed import AllStates, induct
from bayes_damdp.planning.stationary.exact.reachable import (
    MAX_ENTRIES,
    ReachablePolicy,
    ReachableStates,
    reachable_states,
)
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.policy import FactoredPolicy, TablePolicy
from bayes_damdp.planning.stationary.simulation import PATHS, can_pay, simulate

MAX_PATH_CELLS = 500_000_000
MAX_RIVALS = 3
"""How many constant actions may be simulated in full."""


def plan(
    model: FactoredMDP, objective: Objective, method: str, max_cells: int | None, seed: int
) -> Solution[FactoredPolicy]:
    """Find the best policy for an objective: see `bayes_damdp.plan`."""
    structure, (vector, shift) = model.structure, centred(model.structure, model.vector)
    if mdp := _listed(structure, vector, method, max_cells):
        return _exact(structure, mdp, objective, shift)
    origin = centred(structure, model.vector, best=True).shift * objective.weight
    return Solution.simulated(*approximate(model, objective, seed), upper_bound(model, objective), origin)


def _listed(
    structure: FactoredStructure, vector: np.ndarray, method: str, max_cells: int | None
) -> AllStates | ReachableStates | None:
    """List all the states or else those within reach, if the method allows it."""
    if method == "bounded":
        return None
    if method == "exact" or fits(structure, max_cells or AUTO_CELLS):
        try:
            return AllStates(bellman(structure, max_cells=max_cells or MAX_CELLS), vector)
        except TooManyStates as error:
            if found := reachable_states(structure, vector, max_cells or MAX_CELLS):
                return found
            raise TooManyStates(f"{error}. Nor are few enough states within reach of the start") from None
    return reachable_states(structure, vector, max_cells or MAX_ENTRIES)


def _exact(
    structure: FactoredStructure, mdp: AllStates | ReachableStates, objective: Objective, shift: float
) -> Solution[FactoredPolicy]:
    (horizon, discount), weight = objective, objective.weight

    def solution(choices: np.ndarray, low: float, high: float) -> Solution[FactoredPolicy]:
        policy: FactoredPolicy = TablePolicy(
            structure, horizon, choices.astype(np.int32, copy=False), discount=discount
        )
        if isinstance(mdp, ReachableStates):
            policy = ReachablePolicy.of(structure, mdp, horizon, choices, discount)
        return Solution(policy, float(low + shift * weight), float(high + shift * weight), True, 0.0)

    if horizon:
        _check_length(horizon, mdp.shape[0])
        with jax.enable_x64(True):
            total, choices = jax.device_get(induct(mdp, horizon, discount))
        return solution(choices, total, total)
    best = solve_gain(mdp, discount)
    found = solution(best.choices[None], best.gains[mdp.start] * weight, best.high * weight)
    return _by_state(found, best, shift) if isinstance(mdp, AllStates) else found


def _by_state(solution: Solution[FactoredPolicy], best: Optimum, shift: float) -> Solution[FactoredPolicy]:
    """Add each state's value and bias."""
    structure, gains, bias = solution.policy.structure, best.gains, best.bias
    if solution.policy.discount < 1:
        bias = values = solution.value + np.where(np.isnan(gains), np.nan, bias - bias[structure.joint_start])
    else:
        same = np.isclose(gains, gains[structure.joint_start], rtol=1e-9, atol=0)
        values, bias = gains + shift, np.where(same, bias, np.nan)
    shape = structure.state_shape
    return replace(solution, bias=(bias - np.nanmin(bias)).reshape(shape), values=values.reshape(shape))


def step_regrets(model: FactoredMDP) -> tuple[np.ndarray | None, float]:
    """Return what each joint action loses in each joint state, and the best gain from the start.

    Along a path, the losses have the expectation of the gain less the rewards, to within the bias span. With
    too many states to list there are none, and the gain is that of the approximate planner.
    """
    structure = model.structure
    if not fits(structure, AUTO_CELLS):
        return None, approximate(model, Objective(), 0)[1]
    vector, shift = centred(structure, model.vector)
    choices, gains, _, values, _ = solve_gain(AllStates(bellman(structure), vector))
    gain, best = gains[structure.joint_start], np.take_along_axis(values, choices[:, None], 1)
    return best - values + np.nan_to_num(gain - gains)[:, None], float(gain + shift)


def approximate(model: FactoredMDP, objective: Objective, seed: int) -> tuple[FactoredPolicy, Estimate]:
    """Return the policy of fitted value iteration, or a constant action if that is better; and its value."""
    # The fit and `simulate` draw from different keys, so the value is not flattered.
    structure, keys = model.structure, jax.random.split(jax.random.fold_in(as_key(seed), 2**31 - 1), 3)
    if objective.horizon:
        _check_length(objective.horizon, PATHS * len(structure.start) // 5)

    def fined(policy: FactoredPolicy, entries: np.ndarray) -> bool:
        return bool(entries.any()) and can_pay(model, policy, entries, keys[1])

    for vector, raised in floored(structure, model.vector):
        policy: FactoredPolicy = fitted.fit(structure, objective, vector, keys[0]).policy
        if not fined(policy, raised):
            break
    value, penalties = simulate(model, policy, seed), next(floored(structure, model.vector))[1]
    for rival in promising_constants(model, policy, value, keys[2])[:MAX_RIVALS]:
        # A rival that risks a rare penalty could look better in simulation alone.
        if not fined(rival, penalties) or fined(policy, penalties):
            policy, value = max(
                (policy, value), (rival, simulate(model, rival, seed)), key=lambda pair: pair[1]
            )
    return policy, value


def _check_length(horizon: int, cells_per_step: int) -> None:
    if horizon * cells_per_step > MAX_PATH_CELLS:
        raise InputError(
            f"the horizon can be at most {MAX_PATH_CELLS // cells_per_step:,} for this model; "
            "leave it out to plan for ever"
        )
