"""When an agent learns and plans: after each episode of a graph, and ever more rarely in a factored MDP.

A schedule holds the agent's state. Every loop takes the same turn with it: `ready` gives the policy, that is
played for at most `room` units of time, and `record` takes what was observed, a row for each.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.context import placed
from bayes_damdp.agents.protocol import AnyPolicy, Methods, State
from bayes_damdp.environments.records import BATCH, unknown_steps
from bayes_damdp.keys import Time, agent_key, as_key
from bayes_damdp.model import Array, Episode, FactoredStructure, Network, Steps


class EachEpisode(NamedTuple):
    """The schedule on a graph: a new policy for each episode, and an update after it."""

    agent: State

    @property
    def room(self) -> int:
        return 1

    def ready(self, methods: Methods, key: jax.Array, time: Time) -> tuple["EachEpisode", AnyPolicy]:
        state = methods.replan(self.agent, key := agent_key(key, time), time + 1)
        return EachEpisode(state), methods.policy(state, key)

    def record(self, methods: Methods, observed: Episode | Steps, count: Time) -> "EachEpisode":
        return EachEpisode(methods.update(self.agent, jax.tree.map(lambda rows: rows[0], observed)))

    def caught_up(self, methods: Methods) -> Self:
        return self


class ReplanState(NamedTuple):
    """The schedule in a factored MDP: Xu and Tewari's episodes, whose lengths are set in advance.

    Episode k lasts ``ceil(k / L)`` steps, where L is the structure's ``largest_scope``. Steps wait in a
    batch until it is full or the episode ends, so no result depends on where a run was interrupted.

    Attributes
    ----------
    policy, left
        The episode's policy, and how many more steps it is followed for.
    batch, waiting
        The steps that the agent has not seen yet, and how many of the rows they fill.
    episode
        How many episodes have begun.
    """

    agent: State
    policy: AnyPolicy
    left: Time
    batch: Steps
    waiting: Time
    episode: Time
    largest_scope: Time

    @property
    def room(self) -> jax.Array:
        return jnp.minimum(self.left, BATCH - self.waiting)

    def ready(self, methods: Methods, key: jax.Array, time: Time) -> tuple[Self, AnyPolicy]:
        def begin(schedule: Self) -> Self:
            own = jax.random.fold_in(agent_key(key, time), 0)
            state, begun = methods.replan(schedule.agent, own, time + 1), schedule.episode
            length = begun // schedule.largest_scope + 1
            policy = methods.policy(state, own)
            return schedule._replace(agent=state, policy=policy, left=length, episode=begun + 1)

        schedule = jax.lax.cond(self.room == 0, lambda one: one.caught_up(methods), lambda one: one, self)
        schedule = jax.lax.cond(schedule.left == 0, begin, lambda one: one, schedule)
        return schedule, schedule.policy

    def record(self, methods: Methods, observed: Episode | Steps, count: Time) -> Self:
        def put(batch: jax.Array, rows: jax.Array) -> jax.Array:
            at = jnp.arange(BATCH)[:, None] - self.waiting
            return jnp.where((at >= 0) & (at < count), jnp.asarray(rows, batch.dtype)[at[:, 0]], batch)

        batch = jax.tree.map(put, self.batch, observed)
        return self._replace(batch=batch, waiting=self.waiting + count, left=self.left - count)

    def caught_up(self, methods: Methods) -> Self:
        """Return the schedule with the waiting steps handed to the agent."""
        empty = jax.tree.map(
            lambda rows: jnp.full_like(rows, jnp.nan if rows.dtype.kind == "f" else -1), self.batch
        )
        state = methods.update(self.agent, self.batch)
        return self._replace(agent=state, batch=empty, waiting=jnp.zeros_like(self.waiting))


type Schedule = EachEpisode | ReplanState


def ready_in(
    context: Array | None, schedule: Schedule, methods: Methods, key: jax.Array, time: Time
) -> tuple[Schedule, AnyPolicy]:
    """Return what ``schedule.ready`` does while the agent's state is in a context."""
    if context is None or not len(context):
        return schedule.ready(methods, key, time)
    schedule, policy = schedule._replace(agent=placed(schedule.agent, context)).ready(methods, key, time)
    return schedule._replace(agent=placed(schedule.agent, None)), policy


def blank_policy(methods: Methods, state: State) -> AnyPolicy:
    """Return a policy of the form that an agent's have, without planning."""
    form = jax.eval_shape(methods.policy, state, as_key(0))
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), form)


def first_schedule(structure: Network, methods: Methods, state: State) -> Schedule:
    """Return the schedule of an agent in its first ``state``."""
    if not isinstance(structure, FactoredStructure):
        return EachEpisode(state)
    policy, batch, zero = blank_policy(methods, state), unknown_steps(structure, BATCH), np.int32(0)
    # A plan is for one context, so with those every episode is one step long.
    scope = np.int32(2**31 - 1 if structure.context_variables else structure.largest_scope)
    return jax.device_put(ReplanState(state, policy, zero, batch, zero, zero, scope))
