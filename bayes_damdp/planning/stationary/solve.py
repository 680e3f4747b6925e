"""Planning in a known factored MDP."""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.planning.keys import as_key
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.stationary import fitted
from bayes_damdp.planning.stationary.bellman import AUTO_CELLS, MAX_CELLS, Bellman, bellman, fits
from bayes_damdp.planning.stationary.bound import upper_bound
from bayes_damdp.planning.stationary.iteration import solve_gain
from bayes_damdp.planning.stationary.policy import MAX_HORIZON, FactoredPolicy, TablePolicy, check_length
from bayes_damdp.planning.stationary.simulation import PATHS, simulate
from bayes_damdp.structure import FactoredMDP, arrays


def plan(model: FactoredMDP, horizon: int | None, method: str, max_cells: int | None, seed: int) -> Solution:
    """Plan for ever or for ``horizon`` steps: see `bayes_damdp.plan`."""
    horizon = None if horizon is None else arrays.whole(horizon, "horizon", 1, MAX_HORIZON)
    structure = model.structure
    if method == "bounded" or (method == "auto" and not fits(structure, max_cells or AUTO_CELLS)):
        # JAX fits the policy in the background while HiGHS works on the bound.
        found, bound = approximate_policy(model, horizon, seed), upper_bound(model, horizon)
        simulated = simulate(model, found, seed)
        return Solution(found, float(simulated), bound, False, simulated.standard_error)
    backup = bellman(structure, max_cells=max_cells or MAX_CELLS)
    start = structure.joint_start
    if horizon is None:
        bias, values, low, high = solve_gain(backup, model.vector, start)
        policy = TablePolicy(structure, None, values.argmax(1)[None].astype(np.int32))
        return Solution(policy, float(low), float(high), True, 0.0, bias.reshape(structure.state_shape))
    check_length(horizon, backup.shape[0])
    vector, shift = centred(structure, model.vector)
    with jax.enable_x64(True):
        values, choices = jax.device_get(_induct(backup, horizon, vector))
    value = float(values[start] + horizon * shift)
    return Solution(TablePolicy(structure, horizon, choices), value, value, True, 0.0)


def approximate_policy(model: FactoredMDP, horizon: int | None, seed: int) -> FactoredPolicy:
    """Return the policy that fitted value iteration finds."""
    # The fit and `simulate` draw from different keys, so the value is not flattered.
    vector, key = (
        centred(model.structure, model.vector, best=True).vector,
        jax.random.fold_in(as_key(seed), 2**31 - 1),
    )
    if horizon is None:
        return fitted.stationary_policy(model.structure, vector, key)
    check_length(horizon, fitted.PARTICLES * len(model.structure.start) + PATHS)
    return fitted.finite_policy(model.structure, horizon, vector, model.structure.start, key)


@jax.jit(static_argnums=(0, 1))
def _induct(backup: Bellman, horizon: int, model: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the first step's optimal values, and every step's choices."""
    moves, rewards = backup.moves(model), backup.rewards(model)

    def step(value: jax.Array, _: None) -> tuple[jax.Array, jax.Array]:
        values = rewards + backup.expect(moves, value)
        chosen = values.argmax(1).astype(jnp.int32)
        return jnp.take_along_axis(values, chosen[:, None], 1)[:, 0], chosen

    return jax.lax.scan(step, jnp.zeros(backup.shape[0]), length=horizon, reverse=True)
