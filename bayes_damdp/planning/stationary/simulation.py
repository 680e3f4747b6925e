"""A policy's value in a factored MDP, by simulation."""

import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key, fast, generator
from bayes_damdp.model import FactoredMDP, FactoredStructure
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.lookahead import lookahead
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.policy import FactoredPolicy, RulePolicy

PATHS, LONG_PATHS, FEWEST_PATHS = 10_000, 200, 4
STRETCH, MAX_STRETCHES = 2000, 32
"""Without a horizon, paths start this many steps long, and double up to this many times that."""
NEGLIGIBLE_DRIFT = 0.005
"""In standard deviations of a step's reward. A periodic path drifts a little, with no noise to hide it."""
NEGLIGIBLE_WEIGHT = 1e-4
"""The share of a discounted total that is extrapolated from the last steps, and not simulated."""


def simulate(
    model: FactoredMDP,
    policy: FactoredPolicy,
    seed: int | jax.Array = 0,
    effort: float = 1,
    objective: Objective | None = None,
) -> Estimate:
    """Estimate a policy's value, with its standard error; by default for the policy's own objective.

    With a horizon, it is the mean total of 10,000 paths from the start. Without, 200 paths are made longer
    for as long as their reward still drifts, and its mean over their last three quarters stands for the rest.
    """
    horizon, discount = objective = objective or policy.objective
    vector, centre = centred(model.structure, model.vector, best=True)
    felt = math.log(NEGLIGIBLE_WEIGHT) / math.log(discount) if discount < 1 else math.inf
    length = horizon or 8 * math.ceil(min(felt, STRETCH) / 8)
    paths = PATHS if horizon else min(LONG_PATHS * STRETCH / length, PATHS)
    paths = max(round(effort * policy.effort * paths), FEWEST_PATHS)
    totals, eighths, done = np.full(paths, centre * objective.weight), list[np.ndarray](), 0
    for rewards in _stretches(
        model.structure, policy, vector, as_key(seed), paths, horizon, min(length, STRETCH)
    ):
        if objective.steps < math.inf:
            totals += discount ** (done + np.arange(len(rewards))) @ rewards
        done += len(rewards)
        if horizon:
            continue
        eighths += list(rewards.reshape(8, -1, paths).mean(1))
        if len(eighths).bit_count() == 1:
            early, late = np.reshape(eighths[len(eighths) // 4 :], (2, -1, paths)).mean(1)
            if done >= felt or has_settled(late - early, rewards.std()):
                return Estimate.of(totals + discount**done * objective.weight * (early + late) / 2)
    if horizon:
        return Estimate.of(totals)
    raise InputError(
        f"the long-run reward per step settles too slowly to find: in {done:,} simulated steps it was still "
        f"moving, from {early.mean() + centre:.6g} to {late.mean() + centre:.6g}. Use a finite horizon"
    )


def has_settled(changes: np.ndarray, spread: float) -> bool:
    """Return whether independent changes average to nothing, beside noise and the ``spread`` of a reward."""
    drift = Estimate.of(changes)
    return abs(drift) <= 3 * drift.standard_error + NEGLIGIBLE_DRIFT * spread


def path_values(model: FactoredMDP, policy: FactoredPolicy, key: jax.Array, paths: int) -> np.ndarray:
    """Return each path's value. Without a horizon, the second half of one stretch stands for all the rest."""
    (vector, centre), objective = centred(model.structure, model.vector, best=True), policy.objective
    steps = policy.horizon or STRETCH
    rewards = np.concatenate([*_stretches(model.structure, policy, vector, key, paths, steps, STRETCH)])
    simulated = objective.discount ** np.arange(steps) * (objective.steps < math.inf)
    rest = (objective.weight - simulated.sum()) * rewards[steps // 2 :].mean(0)
    return simulated @ rewards + rest + centre * objective.weight


def can_pay(model: FactoredMDP, policy: FactoredPolicy, rewards: np.ndarray, key: jax.Array) -> bool:
    """Return whether simulation finds a way for the policy to be paid an entry marked in ``rewards``.

    Every move that is possible is made likely, so that a rare way is found too.
    """
    paid, steps = np.arange(len(rewards)) < model.structure.layout.rewards, policy.horizon or STRETCH
    vector = np.where(paid, rewards, model.vector + (model.vector > 0))
    paths = round(policy.effort * (PATHS if policy.horizon else LONG_PATHS))
    return any(map(np.any, _stretches(model.structure, policy, vector, key, paths, steps, STRETCH)))


def _stretches(
    structure: FactoredStructure,
    policy: FactoredPolicy,
    model: np.ndarray,
    key: jax.Array,
    paths: int,
    steps: int | None,
    length: int,
) -> Iterator[np.ndarray]:
    """Yield the mean rewards along paths from the start, by step and path, ``length`` steps at a time."""
    states, steps = np.tile(structure.start, (paths, 1)), steps or length * MAX_STRETCHES
    for first in range(0, steps, length):
        count = min(length, steps - first)
        if isinstance(policy, RulePolicy):
            states, paid = _on_host(structure, policy, model, states, jax.random.fold_in(key, first), count)
        else:
            states, paid = _compiled(structure, policy, model, states, key, first, count)
        yield np.asarray(paid, float)


@jax.jit(static_argnums=(0, 6))
def _compiled(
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
        return advance(structure, policy, model, states, step, key)[:2]

    return jax.lax.scan(forward, states, first + jnp.arange(steps))


def advance(
    structure: FactoredStructure,
    policy: FactoredPolicy,
    model: jax.Array,
    states: jax.Array,
    step: jax.Array,
    key: jax.Array,
    offsets: np.ndarray | int = 0,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return each path's next states, mean reward and transition rows. Its model starts at its offset."""
    look, key = lookahead(structure), jax.random.fold_in(key, step)
    actions = policy.choose(step, states, jax.random.fold_in(key, 1))
    paid, rows = (at + offsets for at in look.locate(states.T, actions.T))
    return look.move(model, rows, jax.random.uniform(fast(key), rows.shape)).T, model[paid].sum(0), rows


def _on_host(
    structure: FactoredStructure,
    policy: RulePolicy,
    model: np.ndarray,
    states: np.ndarray,
    key: jax.Array,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    rng, look, rewards = generator(key), lookahead(structure), []
    for _ in range(steps):
        paid, rows = look.locate(states.T, policy.rule.draw(states, rng).T)
        rewards.append(model[paid].sum(0))
        states = look.move(model, rows, rng.random(states.shape).T).T
    return states, np.array(rewards)
