"""The compiled loop over episodes."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.approximation import approximation_of
from bayes_damdp.agents.protocol import check_agent, posterior_in, with_planning
from bayes_damdp.agents.refitting import after_pause, pause_times
from bayes_damdp.environments.episodic import World
from bayes_damdp.environments.precision import double_from
from bayes_damdp.keys import agent_key, as_key, world_key
from bayes_damdp.model import DAMDP, Episode, Structure
from bayes_damdp.model.reachable import Reachable, reachable
from bayes_damdp.planning import Policy, Problem
from bayes_damdp.planning.finite.simulation import play
from bayes_damdp.planning.problem import model_of
from bayes_damdp.posterior import Belief, Posterior

CHUNK = 1024
"""The most episodes in one call of `play_episodes`."""


class OverEpisodes:
    """The part that arenas have in common when their agents are `Agent`."""

    unit, chunk = "episode", CHUNK

    def __init__(self, problem: Any, structure: Structure, model: DAMDP | None) -> None:
        self.problem, self.structure, self.model = problem, structure, model
        self.vector = None if model is None else model.vector
        self._restated: dict[Structure, tuple[np.ndarray, Reachable]] = {}

    def start(self, agent: Any) -> Any:
        check_agent(agent, "each of the agents")
        told = (self.on(self.structure)[1],) if getattr(agent, "needs_reachable", False) else ()
        return agent.init(self.structure, *told)

    def approximation(self, agent: Any, state: Any) -> str:
        policy = next_policy.eval_shape(agent.policy, state, as_key(0))
        return with_planning(approximation_of(agent, state), policy)

    def belief(self, agent: Any, state: Any) -> Belief | None:
        return agent.belief(state) if hasattr(agent, "belief") else None

    def posterior(self, agent: Any, state: Any) -> Posterior:
        return posterior_in(agent, state)

    def pauses(self, agent: Any, state: Any, length: int) -> set[int]:
        return pause_times(agent, state, length)

    def resume(self, agent: Any, state: Any, time: int, key: jax.Array) -> Any:
        return after_pause(agent, state, time, key)

    def on(self, structure: Structure) -> tuple[np.ndarray, Reachable]:
        if structure not in self._restated:
            vector = None if self.model is None else structure.restate(self.model)
            truth = np.full(structure.layout.size, np.nan) if vector is None else vector
            self._restated[structure] = truth, reachable(structure, vector)
        return self._restated[structure]


class Episodic(OverEpisodes):
    """The arena of a problem with true tables."""

    compiled = True

    def __init__(self, problem: Problem) -> None:
        model = model_of(problem)
        super().__init__(problem, model.structure, model)
        self._planned = per_precision(partial(World.of, problem))
        with jax.enable_x64(double_from(self.structure) == 0):
            self.optimum: float | None = self._planned()[1]

    @property
    def world(self) -> World:
        return self._planned()[0]

    def play(
        self, agent: Any, state: Any, world: World, key: jax.Array, start: int, stop: int, keep: bool
    ) -> tuple[Any, dict[str, Any]]:
        return play_episodes(agent.policy, agent.update, keep, state, world, key, start, stop)

    def regret_kind(self, agent: Any, state: Any) -> str:
        return self.world.regret_kind(next_policy.eval_shape(agent.policy, state, as_key(0)))


# A function of its own, so that `regret_kind` and the loop share one trace of the planner.
@jax.jit(static_argnums=0, inline=True)
def next_policy(policy_of: Callable[..., Policy], state: Any, key: jax.Array) -> Policy:
    return policy_of(state, key)


def per_precision[Made](make: Callable[[], Made]) -> Callable[[], Made]:
    """Return a function that calls ``make`` once in JAX's 32-bit mode, and once in its 64-bit mode."""
    made = cache(lambda double: make())
    return lambda: made(jax.config.jax_enable_x64)


def fields_of(seen: Episode) -> dict[str, Any]:
    """Return the fields that an episode has, by name."""
    return {name: values for name, values in seen._asdict().items() if values is not None}


# XLA stops at 256-bit vectors by default; the widest that the CPU has nearly halve the cost of drawing.
@jax.jit(static_argnums=(0, 1, 2), compiler_options={"xla_cpu_prefer_vector_width": 512})
def play_episodes(
    policy_of: Callable[..., Policy],
    update: Callable[..., Any],
    keep: bool,
    state: Any,
    world: World,
    key: jax.Array,
    start: int,
    stop: int,
) -> tuple[Any, dict[str, Any]]:
    """Play episodes ``start`` to ``stop``. Neither is compiled in, so how a run is cut up changes nothing."""

    def one(episode: jax.Array, carry: tuple[Any, dict[str, Any]]) -> tuple[Any, dict[str, Any]]:
        state, trace = carry
        policy = next_policy(policy_of, state, agent_key(key, episode))
        seen = play(world.simulator, policy, world_key(key, episode))
        regret = world.regret(policy, world_key(key, episode), seen)
        row = {"regret": regret, "reward": seen.rewards.sum()} | fields_of(seen)
        return update(state, seen), {name: trace[name].at[episode - start].set(row[name]) for name in trace}

    trace = {"regret": jnp.zeros(CHUNK), "reward": jnp.zeros(CHUNK)}
    if keep:
        shape = CHUNK, len(world.structure.nodes)
        trace |= fields_of(
            Episode(jnp.zeros(shape, jnp.int32), jnp.zeros(shape, jnp.int32), jnp.zeros(shape))
        )
    return jax.lax.fori_loop(start, stop, one, (state, trace))
