"""A policy's value in a factored MDP, by simulation."""

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import FactoredMDP, FactoredStructure
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.recorded.kernels import Array
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.dynamics import advance
from bayes_damdp.planning.stationary.policy import FactoredPolicy, check_policy

PATHS, LONG_PATHS = 10_000, 200
STRETCH, MAX_STRETCHES = 2000, 32
"""Without a horizon, paths start this many steps long, and double up to this many times that."""
NEGLIGIBLE_DRIFT = 0.005
"""In standard deviations of a step's reward. A periodic path drifts a little, with no noise to hide it."""


def simulate(
    model: FactoredMDP, policy: FactoredPolicy, seed: int | jax.Array = 0, effort: float = 1
) -> Estimate:
    """Estimate a policy's value, with its standard error.

    With a horizon, it is the mean total of 10,000 paths from the start. Without, it is the mean reward over
    the last three quarters of 200 paths, which are made longer for as long as that still drifts.
    """
    check_policy(model.structure, policy)
    (vector, centre), key = centred(model.structure, model.vector, best=True), as_key(seed)
    states = np.tile(model.structure.start, (round(effort * (PATHS if policy.horizon else LONG_PATHS)), 1))
    if policy.horizon:
        return Estimate.of(_totals(model.structure, policy, vector, states, key) + centre * policy.horizon)
    eighths: list[np.ndarray] = []
    for done in range(MAX_STRETCHES):
        states, paid = _rollouts(model.structure, policy, vector, states, key, done * STRETCH, STRETCH)
        rewards = np.asarray(paid, float) + centre
        eighths += list(rewards.reshape(8, -1, len(states)).mean(1))
        if (done + 1).bit_count() == 1:
            early, late = np.reshape(eighths[len(eighths) // 4 :], (2, -1, len(states))).mean(1)
            drift = Estimate.of(late - early)
            if abs(drift) <= 3 * drift.standard_error + NEGLIGIBLE_DRIFT * rewards.std():
                return Estimate.of((early + late) / 2)
    raise InputError(
        f"the long-run reward per step settles too slowly to find: in {MAX_STRETCHES * STRETCH:,} simulated "
        f"steps it was still moving, from {early.mean():.6g} to {late.mean():.6g}. Use a finite horizon"
    )


def can_pay(model: FactoredMDP, policy: FactoredPolicy, rewards: np.ndarray, key: jax.Array) -> bool:
    """Return whether simulation finds a way for the policy to be paid one of the cells marked in ``rewards``.

    Every move that is possible is made likely, so that a rare way is found too.
    """
    structure = model.structure
    vector = np.where(
        np.arange(len(rewards)) < structure.layout.rewards, rewards, model.vector + (model.vector > 0)
    )
    states = np.tile(structure.start, (PATHS if policy.horizon else LONG_PATHS, 1))
    return bool(_totals(structure, policy, vector, states, key).any())


def _totals(
    structure: FactoredStructure, policy: FactoredPolicy, model: np.ndarray, states: Array, key: jax.Array
) -> np.ndarray:
    """Return each path's total over the policy's horizon, or else over one stretch."""
    totals, steps = np.zeros(len(states)), policy.horizon or STRETCH
    for first in range(0, steps, STRETCH):
        states, paid = _rollouts(structure, policy, model, states, key, first, min(STRETCH, steps - first))
        totals += np.asarray(paid).sum(0, dtype=float)
    return totals


@jax.jit(static_argnums=(0, 6))
def _rollouts(
    structure: FactoredStructure,
    policy: FactoredPolicy,
    model: jax.Array,
    states: jax.Array,
    key: jax.Array,
    first: int,
    steps: int,
) -> tuple[jax.Array, jax.Array]:
    """Continue a path from each of ``states``. Return where they end, and each step's mean rewards."""

    def forward(states: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
        actions = policy.choose(step, states, jax.random.fold_in(jax.random.fold_in(key, step), 1))
        return advance(structure, model, states, actions, jax.random.fold_in(key, step))[::-1]

    return jax.lax.scan(forward, states, first + jnp.arange(steps))
