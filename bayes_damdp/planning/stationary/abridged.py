"""A policy's gain in many drawn models, from short paths whose luck is taken out.

In the long run no function of the state grows, so its expected change in a step can be added to each reward
without changing the gain. If the function is the policy's bias, every step then earns exactly the gain
(Henderson and Glynn, 2002). Here it is a sum of small tables, fitted to long paths in the first few models.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.approximate.value import MAX_INDICATORS, features
from bayes_damdp.planning.stationary.lookahead import lookahead
from bayes_damdp.planning.stationary.policy import FactoredPolicy, RulePolicy
from bayes_damdp.planning.stationary.simulation import FEWEST_PATHS, STRETCH, advance, has_settled

MODELS = 8
"""How many are simulated together, with two paths in each."""
CHUNK, EXTENSION, SHORTEST, LONGEST = 8, 32, 96, 512
"""In steps: how many are averaged together, how many a path grows by, and the limits on a short one."""
BATCHES = 6
RIDGE = 1e-6


class Paths:
    """Two paths in each of a few models, and the means of their chunks by chunk, model and path."""

    def __init__(
        self,
        structure: FactoredStructure,
        policy: FactoredPolicy,
        vectors: np.ndarray,
        key: jax.Array,
        stream: int,
    ) -> None:
        self._given = structure, policy, np.resize(vectors, (MODELS, vectors.shape[1])), key, stream
        self._states, self._count, self._steps = np.tile(structure.start, (2 * MODELS, 1)), len(vectors), 0

    def extend(self) -> tuple[np.ndarray, np.ndarray]:
        """Return some more chunks of rewards, and of the features' expected changes along one more axis."""
        self._states, *means = jax.device_get(_extend(*self._given, self._states, self._steps))
        self._steps += EXTENSION
        rewards, changes = (one.reshape(len(one), MODELS, 2, -1)[:, : self._count] for one in means)
        return rewards[..., 0], changes


class Pilot(NamedTuple):
    """What long paths show.

    Attributes
    ----------
    bias
        The weights of the features with which the corrected rewards vary least within a model.
    gains, spread
        Each model's gain, and the standard deviation of a chunk's reward.
    error
        The standard error of a gain without the correction, from as many paths as `simulate` takes.
    """

    bias: np.ndarray
    gains: np.ndarray
    spread: float
    error: float

    @classmethod
    def of(cls, paths: Paths) -> "Pilot":
        parts = [paths.extend() for _ in range(0, STRETCH, EXTENSION)]
        rewards, changes = (np.concatenate(one, dtype=float) for one in zip(*parts, strict=True))
        targets, rows = (one - one.mean((0, 2), keepdims=True) for one in (rewards, changes))
        rows, late = rows.reshape(targets.size, -1), slice(len(rewards) // 4, None)
        bias = -np.linalg.solve(rows.T @ rows + RIDGE * np.eye(rows.shape[1]), rows.T @ targets.ravel())
        batches = np.array([part.mean(0) for part in np.array_split(rewards[late], BATCHES)])
        error = np.sqrt(batches.var(2, ddof=1).mean() / BATCHES / FEWEST_PATHS)
        return cls(bias, (rewards + changes @ bias)[late].mean((0, 2)), targets.std(), error)


def abridged_gains(
    structure: FactoredStructure, policy: FactoredPolicy, vectors: np.ndarray, key: jax.Array
) -> list[Estimate] | None:
    """Return each model's gain, as closely as `simulate` finds it in a drawn model; or None if it cannot.

    Paths grow until they have settled, are that accurate, and agree with the long ones.
    """
    too_wide = len(lookahead(structure).values) > MAX_INDICATORS
    if len(vectors) <= MODELS or too_wide or isinstance(policy, RulePolicy):
        return None
    vectors, centres = centred(structure, vectors, best=True)
    pilot = Pilot.of(Paths(structure, policy, vectors[:MODELS], key, len(vectors)))
    firsts = range(0, len(vectors), MODELS)
    groups = [Paths(structure, policy, vectors[first : first + MODELS], key, first) for first in firsts]
    corrected = np.zeros((0, len(vectors), 2))
    for steps in range(EXTENSION, LONGEST + 1, EXTENSION):
        added = [rewards + changes @ pilot.bias for rewards, changes in map(Paths.extend, groups)]
        corrected = np.concatenate([corrected, np.concatenate(added, 1)])
        kept = corrected[len(corrected) // 4 :]
        early, late = (half.mean(0) for half in np.array_split(kept, 2))
        gains, error = kept.mean((0, 2)), float(np.sqrt(kept.mean(0).var(1, ddof=1).mean() / 2))
        changes = (late - early).ravel(), gains[:MODELS] - pilot.gains
        if (
            steps >= SHORTEST
            and error <= pilot.error
            and all(has_settled(one, pilot.spread) for one in changes)
        ):
            return [Estimate(gain, error) for gain in gains + centres]
    return None


@jax.jit(static_argnums=0)
def _extend(
    structure: FactoredStructure,
    policy: FactoredPolicy,
    vectors: jax.Array,
    key: jax.Array,
    stream: int,
    states: jax.Array,
    first: int,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    look, form, key = lookahead(structure), features(structure), jax.random.fold_in(key, stream)
    model, offsets = vectors.ravel(), np.arange(len(states), dtype=np.int32) // 2 * vectors.shape[1]

    def forward(states: jax.Array, step: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        reached, rewards, rows = advance(structure, policy, model, states, step, key, offsets)
        return reached, (rewards, (form(look.chances(model, rows)) - form(look.indicators(states.T))).T)

    states, steps = jax.lax.scan(forward, states, first + jnp.arange(EXTENSION))
    rewards, changes = (one.reshape(EXTENSION // CHUNK, CHUNK, *one.shape[1:]).mean(1) for one in steps)
    return states, rewards, changes
