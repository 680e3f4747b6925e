"""The compiled loop over episodes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from bayes_damdp.planning import Policy
from bayes_damdp.planning.keys import agent_key, world_key
from bayes_damdp.planning.simulation import play
from bayes_damdp.planning.world import World

CHUNK = 1024
"""The most episodes in one call of `play_episodes`."""


class Trace(NamedTuple):
    """What is kept of each episode."""

    regret: Any
    reward: Any


# XLA stops at 256-bit vectors by default; the widest that the CPU has nearly halve the cost of drawing.
@jax.jit(static_argnums=(0, 1), compiler_options={"xla_cpu_prefer_vector_width": 512})
def play_episodes(
    policy_of: Callable[..., Policy],
    update: Callable[..., Any],
    state: Any,
    world: World,
    key: jax.Array,
    start: int,
    stop: int,
) -> tuple[Any, Trace]:
    """Play episodes ``start`` to ``stop``. Neither is compiled in, so how a run is cut up changes nothing."""

    def one(episode: jax.Array, carry: tuple[Any, Trace]) -> tuple[Any, Trace]:
        state, trace = carry
        policy = policy_of(state, agent_key(key, episode))
        seen = play(world.simulator, policy, world_key(key, episode))
        kept = Trace(world.regret(policy, world_key(key, episode), seen), seen.rewards.sum())
        return update(state, seen), jax.tree.map(
            lambda row, value: row.at[episode - start].set(value), trace, kept
        )

    return jax.lax.fori_loop(start, stop, one, (state, Trace(jnp.zeros(CHUNK), jnp.zeros(CHUNK))))
