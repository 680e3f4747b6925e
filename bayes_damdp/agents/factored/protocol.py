"""What an agent for a factored MDP is, and the episodes in which it plans."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.refitting import after_pause
from bayes_damdp.errors import InputError
from bayes_damdp.keys import agent_key
from bayes_damdp.model import FactoredStructure, Steps

BATCH = 32
"""The most steps in one call of an agent's ``update``."""


@runtime_checkable
class FactoredAgent(Protocol):
    """A learner that never resets, as pure functions of a state that is any JAX pytree.

    All but `init` are compiled. As for `Agent`, static methods share compilations, and ``belief``,
    ``approximation``, ``pauses`` and ``resume`` are optional; pauses are counted in steps.
    """

    def init(self, structure: FactoredStructure) -> Any:
        """Return the state before any step. Runs on the host."""

    def plan(self, state: Any, key: jax.Array, step: jax.Array) -> Any:
        """Return the state with a policy for the episode that begins at ``step``, counted from 1."""

    def act(self, state: Any, states: jax.Array, key: jax.Array) -> jax.Array:
        """Return each action variable's position, given each state variable's."""

    def update(self, state: Any, steps: Steps) -> Any:
        """Return the state after a batch of steps, one per row. Rows that only fill it up are unknown."""


class Methods(NamedTuple):
    """An agent's compiled methods, as a value that can key a compilation."""

    plan: Callable[..., Any]
    act: Callable[..., jax.Array]
    update: Callable[..., Any]

    @classmethod
    def of(cls, agent: FactoredAgent) -> "Methods":
        return cls(agent.plan, agent.act, agent.update)


class Course(NamedTuple):
    """An agent's state, and where it is in the episodes of Xu and Tewari, whose lengths are set in advance.

    Episode k lasts ``ceil(k / L)`` steps, where L is the structure's ``largest_scope``. Steps wait in a
    batch until it is full or the episode ends, so no result depends on where a run was interrupted.
    """

    agent: Any
    batch: Steps
    waiting: Any
    episode: Any
    left: Any
    largest_scope: Any

    @classmethod
    def start(cls, agent: FactoredAgent, structure: FactoredStructure) -> "Course":
        states, actions, rewards = (
            np.full((BATCH, len(group)), -1, np.int32)
            for group in (structure.states, structure.actions, structure.rewards)
        )
        batch = Steps(states, actions, rewards * np.nan, states)
        counters = map(np.int32, (0, 0, 0, structure.largest_scope))
        return jax.device_put(cls(agent.init(structure), batch, *counters))

    @property
    def room(self) -> jax.Array:
        """How many steps can be taken before `ready` is needed again."""
        return jnp.minimum(self.left, BATCH - self.waiting)

    def ready(self, methods: Methods, key: jax.Array, step: Any) -> "Course":
        """Learn from a finished batch and plan for a new episode, as ``step``, counted from 0, requires."""

        def begin(course: Course) -> Course:
            state = methods.plan(course.agent, jax.random.fold_in(agent_key(key, step), 0), step + 1)
            length = course.episode // course.largest_scope + 1
            return course._replace(agent=state, episode=course.episode + 1, left=length)

        course = jax.lax.cond(
            self.room == 0, lambda course: course.learn(methods), lambda course: course, self
        )
        return jax.lax.cond(course.left == 0, begin, lambda course: course, course)

    def act(self, methods: Methods, states: jax.Array, key: jax.Array, step: Any) -> jax.Array:
        return methods.act(self.agent, states, jax.random.fold_in(agent_key(key, step), 1)).astype(jnp.int32)

    def record(self, step: Steps) -> "Course":
        """Return the course after one step."""
        batch = put(self.batch, self.waiting, step)
        return self._replace(batch=batch, waiting=self.waiting + 1, left=self.left - 1)

    def learn(self, methods: Methods) -> "Course":
        """Return the course with the waiting steps handed to the agent."""
        empty = Steps(*map(jnp.full_like, self.batch, (-1, -1, jnp.nan, -1)))
        state = methods.update(self.agent, self.batch)
        return self._replace(agent=state, batch=empty, waiting=jnp.zeros_like(self.waiting))


def put(steps: Steps, at: jax.Array, step: Steps) -> Steps:
    """Return the steps with one row replaced."""
    pairs = zip(steps, step, strict=True)
    return Steps(
        *(jax.lax.dynamic_update_index_in_dim(rows, row.astype(rows.dtype), at, 0) for rows, row in pairs)
    )


@jax.jit(static_argnums=0)
def caught_up(methods: Methods, course: Course) -> Course:
    """Return the course with every step so far counted."""
    return course.learn(methods)


def resumed(agent: Any, course: Course, step: int, key: jax.Array) -> Course:
    """Return the course after the agent has counted every step, and the work on the host is done."""
    course = caught_up(Methods.of(agent), course)
    return course._replace(agent=after_pause(agent, course.agent, step, key))


def check_factored_agent(agent: object, name: str) -> None:
    if isinstance(agent, type) or not isinstance(agent, FactoredAgent):
        raise InputError(
            f"{name} must be an agent for a factored MDP, such as bd.FactoredPSRL(), with init, plan, act "
            f"and update, not {agent!r}"
        )
