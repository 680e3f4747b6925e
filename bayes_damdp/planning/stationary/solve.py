"""Planning and evaluation in a known factored MDP."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.planning.keys import as_key
from bayes_damdp.planning.problem import centred
from bayes_damdp.planning.solution import Estimates, Solution
from bayes_damdp.planning.stationary import fitted
from bayes_damdp.planning.stationary.bellman import MAX_CELLS, Bellman, bellman, fits
from bayes_damdp.planning.stationary.bound import upper_bound
from bayes_damdp.planning.stationary.iteration import solve_gain
from bayes_damdp.planning.stationary.policy import (
    MAX_HORIZON,
    FactoredPolicy,
    StochasticTablePolicy,
    TablePolicy,
    check_length,
    check_policy,
    tabulate,
)
from bayes_damdp.planning.stationary.simulation import PATHS, simulate
from bayes_damdp.structure import FactoredMDP, arrays

AUTO_CELLS = 30_000_000
"""The most cells in one backup for which ``method="auto"`` is exact."""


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
    with jax.enable_x64(True):
        values, choices = jax.device_get(_induct(backup, horizon, model.vector, None))
    value = float(values[start])
    return Solution(TablePolicy(structure, horizon, choices), value, value, True, 0.0)


def evaluate(model: FactoredMDP, policy: FactoredPolicy, seed: int, effort: float = 1) -> float:
    """Return a policy's gain, or its total over its horizon; simulated if it has too many states."""
    check_policy(model.structure, policy)
    if not fits(model.structure, AUTO_CELLS):
        return simulate(model, policy, seed, effort)
    backup, start = bellman(model.structure), model.structure.joint_start
    stochastic = isinstance(policy, StochasticTablePolicy)
    choices = None if stochastic else np.asarray(tabulate(policy))
    chances = np.asarray(policy.probabilities) if stochastic else None
    if policy.horizon is None:
        chances = chances if stochastic else np.arange(backup.shape[1]) == choices.T
        return float(solve_gain(backup, model.vector, start, chances).low)
    with jax.enable_x64(True):
        return float(_induct(backup, policy.horizon, model.vector, choices, chances)[0][start])


def evaluate_draws(posterior: Any, policy: FactoredPolicy, draws: int, seed: int) -> np.ndarray:
    """Return a policy's value in each of some models drawn from a posterior."""
    check_policy(posterior.structure, policy)
    listed = fits(posterior.structure, AUTO_CELLS)
    if listed and not isinstance(policy, StochasticTablePolicy):
        policy = TablePolicy(policy.structure, policy.horizon, tabulate(policy))
    models = (FactoredMDP.from_vector(posterior.structure, v) for v in posterior.draw_vectors(draws, seed))
    # Shared noise would move every draw the same way, and no interval of them would show it.
    seeds = jax.random.randint(as_key(seed), (draws,), 0, 2**31 - 1).tolist()
    each: list[Any] = [
        evaluate(model, policy, own, effort=0.02) for model, own in zip(models, seeds, strict=True)
    ]
    return np.array(each) if listed else Estimates.of(each)


def approximate_policy(model: FactoredMDP, horizon: int | None, seed: int) -> FactoredPolicy:
    """Return the policy that fitted value iteration finds."""
    # The fit and `simulate` draw from different keys, so the value is not flattered.
    vector, key = centred(model)[0], jax.random.fold_in(as_key(seed), 2**31 - 1)
    if horizon is None:
        return fitted.stationary_policy(model.structure, vector, key)
    check_length(horizon, fitted.PARTICLES * len(model.structure.start) + PATHS)
    return fitted.finite_policy(model.structure, horizon, vector, model.structure.start, key)


@jax.jit(static_argnums=(0, 1))
def _induct(
    backup: Bellman, horizon: int, model: jax.Array, choices: Any, chances: Any = None
) -> tuple[jax.Array, jax.Array]:
    """Return the first step's values and every step's choices: those given, or else the best."""
    moves, rewards = backup.moves(model), backup.rewards(model)

    def step(value: jax.Array, chosen: Any) -> tuple[jax.Array, jax.Array]:
        values = rewards + backup.expect(moves, value)
        if chances is not None:
            return (chances * values).sum(1), None
        chosen = values.argmax(1).astype(jnp.int32) if chosen is None else chosen
        return jnp.take_along_axis(values, chosen[:, None], 1)[:, 0], chosen

    return jax.lax.scan(step, jnp.zeros(backup.shape[0]), choices, length=horizon, reverse=True)
