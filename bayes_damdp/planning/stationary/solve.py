"""Planning in a known factored MDP."""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.keys import as_key
from bayes_damdp.model import FactoredMDP, arrays
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.penalties import floored
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.stationary import chain, fitted
from bayes_damdp.planning.stationary.bellman import AUTO_CELLS, MAX_CELLS, Bellman, bellman, fits
from bayes_damdp.planning.stationary.bound import upper_bound
from bayes_damdp.planning.stationary.evaluation import ExactValues
from bayes_damdp.planning.stationary.iteration import solve_gain
from bayes_damdp.planning.stationary.policy import MAX_HORIZON, FactoredPolicy, TablePolicy, check_length
from bayes_damdp.planning.stationary.simulation import PATHS, can_pay, simulate


def plan(model: FactoredMDP, horizon: int | None, method: str, max_cells: int | None, seed: int) -> Solution:
    """Plan for ever or for ``horizon`` steps: see `bayes_damdp.plan`."""
    horizon = None if horizon is None else arrays.whole(horizon, "horizon", 1, MAX_HORIZON)
    structure = model.structure
    if method == "bounded" or (method == "auto" and not fits(structure, max_cells or AUTO_CELLS)):
        # JAX fits the policy in the background while HiGHS works on the bound.
        found, bound = approximate_policy(model, horizon, seed), upper_bound(model, horizon)
        origin = centred(structure, model.vector, best=True).shift * (horizon or 1)
        return Solution.simulated(found, simulate(model, found, seed), bound, origin)
    backup = bellman(structure, max_cells=max_cells or MAX_CELLS)
    start = structure.joint_start
    if horizon is None:
        bias, values, low, high = solve_gain(backup, model.vector, start)
        policy = TablePolicy(structure, None, values.argmax(1)[None].astype(np.int32))
        # Elimination keeps the digits that a large bias, as of a slowly mixing model, costs the bracket.
        if len(bias) <= chain.MAX_STATES and np.finfo(float).eps * np.nanmax(bias) > high - low:
            low = ExactValues(structure, [policy])(model.vector[None])[0, 0]
        return Solution(
            policy, float(low), float(max(low, high)), True, 0.0, bias.reshape(structure.state_shape)
        )
    check_length(horizon, backup.shape[0])
    vector, shift = centred(structure, model.vector)
    with jax.enable_x64(True):
        values, choices = jax.device_get(_induct(backup, horizon, vector))
    value = float(values[start] + horizon * shift)
    return Solution(TablePolicy(structure, horizon, choices), value, value, True, 0.0)


def step_regrets(model: FactoredMDP) -> tuple[np.ndarray | None, float]:
    """Return what each joint action loses in each joint state, and the best gain from the start.

    Along a path, the losses have the expectation of the gain less the rewards, to within the bias span. With
    too many states to list there are none, and the gain is that of the approximate planner.
    """
    structure = model.structure
    if not fits(structure, AUTO_CELLS):
        return None, simulate(model, approximate_policy(model, None, 0))
    _, values, gain, _ = solve_gain(bellman(structure), model.vector, structure.joint_start)
    return values.max(1, keepdims=True) - values, gain


def approximate_policy(model: FactoredMDP, horizon: int | None, seed: int) -> FactoredPolicy:
    """Return the policy that fitted value iteration finds."""
    # The fit and `simulate` draw from different keys, so the value is not flattered.
    structure, key = model.structure, jax.random.fold_in(as_key(seed), 2**31 - 1)
    if horizon is not None:
        check_length(horizon, fitted.PARTICLES * len(structure.start) + PATHS)
    for vector, raised in floored(structure, model.vector):
        if horizon is None:
            policy = fitted.stationary_policy(structure, vector, key)
        else:
            policy = fitted.finite_policy(structure, horizon, vector, structure.start, key)
        if not (raised.any() and can_pay(model, policy, raised, jax.random.fold_in(key, 2**31 - 1))):
            break
    return policy


@jax.jit(static_argnums=(0, 1))
def _induct(backup: Bellman, horizon: int, model: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the first step's optimal values, and every step's choices."""
    moves, rewards = backup.moves(model), backup.rewards(model)

    def step(value: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        values = rewards + backup.expect(moves, value)
        chosen = values.argmax(1).astype(jnp.int32)
        return jnp.take_along_axis(values, chosen[:, None], 1)[:, 0], chosen

    return jax.lax.scan(step, jnp.zeros(backup.shape[0]), length=horizon, reverse=True)
