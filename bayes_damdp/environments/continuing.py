"""The true factored MDP that a learner plays against, and the regret of a step in it."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp

from bayes_damdp.environments.records import BATCH, unknown_steps
from bayes_damdp.keys import Time, action_key, fast, world_key
from bayes_damdp.model import FactoredMDP, FactoredStructure, Steps
from bayes_damdp.planning.origin import centred_near
from bayes_damdp.planning.rewards import RewardNoise
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.planning.stationary.dynamics import join, move
from bayes_damdp.planning.stationary.solve import step_regrets


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TrueFactoredMDP:
    """The `TrueModel` of a factored MDP.

    Attributes
    ----------
    gaps
        By joint state and action, the optimal action value less this action's; None if there are too many.
    shortfalls
        In that case, how far each reward cell falls short of its share of the approximate planner's gain.
    """

    structure: FactoredStructure = field(metadata={"static": True})
    model: jax.Array
    start: jax.Array
    noise: RewardNoise
    gaps: jax.Array | None
    shortfalls: jax.Array | None

    @classmethod
    def of(cls, model: FactoredMDP) -> tuple["TrueFactoredMDP", float]:
        """Return a model's truth and its optimal gain, or else the approximate planner's, in float64."""
        structure, (gaps, gain), shortfalls = model.structure, step_regrets(model), None
        if gaps is None:
            vector, shift = centred_near(model, gain)
            shortfalls = (gain - shift) / len(structure.rewards) - vector[: structure.layout.rewards]
        arrays = jax.device_put((model.vector, structure.start, RewardNoise.of(model), gaps, shortfalls))
        return cls(structure, *arrays), float(gain)

    @property
    def regret_kind(self) -> str:
        if self.gaps is None:
            return "shortfall from the simulated gain of the approximate planner"
        return "exact"

    @property
    def blank(self) -> Steps:
        return unknown_steps(self.structure)

    def play(
        self, policy: FactoredPolicy, states: jax.Array, key: jax.Array, time: Time, count: Time
    ) -> tuple[Steps, jax.Array, jax.Array]:
        structure, keys = self.structure, jax.vmap(partial(world_key, key))(time + jnp.arange(BATCH))
        uniforms = jax.vmap(lambda own: jax.random.uniform(jax.random.fold_in(fast(own), 0), states.shape))(
            keys
        )

        # Only what the next step needs is in the loop. The rest is done for all the rows at once.
        def step(at: jax.Array, path: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            (visited, taken), now = path, path[0][at]
            actions = policy.choose(0, now, action_key(key, time + at)).astype(now.dtype)
            following = move(structure, self.model, structure.locate(now, actions)[1], uniforms[at])
            put = partial(jax.lax.dynamic_update_index_in_dim, axis=0)
            return put(visited, following.astype(now.dtype), at + 1), put(taken, actions, at)

        first = jnp.tile(states, (BATCH + 1, 1)), jnp.zeros((BATCH, len(structure.actions)), states.dtype)
        visited, taken = jax.lax.fori_loop(0, count, step, first)
        paid = structure.locate(visited[:-1], taken)[0]
        rewards = jax.vmap(partial(self.noise.draw, self.model))(paid, keys)
        seen = unknown_steps(structure, BATCH)._replace(
            states=visited[:-1], actions=taken, rewards=rewards, following=visited[1:]
        )
        return seen, self.regret(seen.states, taken, paid), visited[count]

    def regret(self, states: jax.Array, actions: jax.Array, paid: jax.Array) -> jax.Array:
        """Return the regret of a step whose reward cells are ``paid``.

        Summed along a path, the gaps have the expectation of T times the gain less the reward, to within
        the bias span, and far less variance.
        """
        if self.gaps is None:
            return jnp.asarray(self.shortfalls)[paid].sum(-1)
        return self.gaps[join(states, self.structure.state_shape), join(actions, self.structure.action_shape)]
