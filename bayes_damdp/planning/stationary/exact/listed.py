"""MDPs whose states are listed, as the exact solvers see them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, Self

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import Array
from bayes_damdp.planning.stationary.exact.bellman import Bellman
from bayes_damdp.planning.stationary.exact.chain import chains

type Expectation = Callable[[jax.Array], jax.Array]


class ListedMDP(Protocol):
    """A JAX pytree with numbered states and actions."""

    @property
    def start(self) -> int:
        """The number of the first state."""

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions."""

    @property
    def work(self) -> int:
        """The entries that one backup computes."""

    def operator(self) -> tuple[jax.Array, Expectation]:
        """Return the rewards by state and action, minus infinity if illegal; and the expectation there."""

    def support(self) -> Self:
        """Return the same with ones in place of probabilities, whose products cannot underflow."""

    def chain(self, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the transition matrix and the column of rewards, given the actions' chances by state."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AllStates:
    """A factored MDP over every joint state and joint action."""

    backup: Bellman = field(metadata={"static": True})
    model: Array

    @property
    def start(self) -> int:
        return self.backup.structure.joint_start

    @property
    def shape(self) -> tuple[int, int]:
        return self.backup.shape

    @property
    def work(self) -> int:
        return self.backup.work

    def operator(self) -> tuple[jax.Array, Expectation]:
        backup, model = self.backup, jnp.asarray(self.model)
        return backup.legal(backup.rewards(model)), partial(backup.expect, backup.moves(model))

    def support(self) -> Self:
        return replace(self, model=(self.model > 0).astype(self.model.dtype))

    def chain(self, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moves, rewards = chains(self.backup.structure, np.asarray(self.model)[None], policy)
        return moves[0], rewards[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Following:
    """The MDP whose one action is to follow a ``policy``: each action's probability in each state."""

    mdp: ListedMDP
    policy: Array

    @property
    def start(self) -> int:
        return self.mdp.start

    @property
    def shape(self) -> tuple[int, int]:
        return self.mdp.shape[0], 1

    @property
    def work(self) -> int:
        return self.mdp.work

    def operator(self) -> tuple[jax.Array, Expectation]:
        rewards, expect = self.mdp.operator()

        def averaged(values: jax.Array) -> jax.Array:
            return jnp.where(self.policy > 0, self.policy * values, 0).sum(1, keepdims=True)

        return averaged(rewards), lambda value: averaged(expect(value))

    def support(self) -> Self:
        return replace(self, mdp=self.mdp.support(), policy=(self.policy > 0).astype(self.policy.dtype))

    def chain(self, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.mdp.chain(np.asarray(self.policy))


@jax.jit(static_argnums=1)
def induct(
    mdp: ListedMDP, horizon: int, discount: float, choices: jax.Array | None = None
) -> tuple[jax.Array, jax.Array]:
    """Return the value from the start, and the ``choices`` by step and state: by default the best."""
    rewards, expect = mdp.operator()

    def step(value: jax.Array, number: jax.Array) -> tuple[jax.Array, jax.Array]:
        values = rewards + expect(discount * value)
        chosen = values.argmax(1) if choices is None else jnp.take(choices, number, axis=0, mode="clip")
        return jnp.take_along_axis(values, chosen[:, None], 1)[:, 0], chosen.astype(jnp.int32)

    values, chosen = jax.lax.scan(step, jnp.zeros(mdp.shape[0]), jnp.arange(horizon), reverse=True)
    return values[mdp.start], chosen


@jax.jit(static_argnames="forward")
def connected(mdp: ListedMDP, states: jax.Array, forward: bool = True) -> jax.Array:
    """Add every state that these can reach or, if not ``forward``, that can reach these."""
    rewards, expect = mdp.support().operator()
    allowed, successors = rewards > -jnp.inf, jax.vjp(expect, states.astype(rewards.dtype))[1]

    def grow(carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        states = carry[0]
        if forward:
            added = successors((states[:, None] & allowed).astype(rewards.dtype))[0] > 0
        else:
            added = ((expect(states.astype(rewards.dtype)) > 0) & allowed).any(1)
        return states | added, (added & ~states).any()

    return jax.lax.while_loop(lambda carry: carry[1], grow, (states, jnp.array(True)))[0]
