"""What an agent is, and what more it may offer the loops."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import jax

from bayes_damdp.errors import InputError
from bayes_damdp.keys import Time
from bayes_damdp.model import Episode, Network, Steps
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.planning.compiled import AnyPolicy
from bayes_damdp.posterior import Belief, Posterior
from bayes_damdp.priors import Priors

type State = Any
"""An agent's state: any JAX pytree whose shapes and types never change."""


@runtime_checkable
class Agent(Protocol):
    """A learning algorithm, as pure functions of a state, for a graph or a factored MDP.

    `policy` and `update` are compiled. Where they are static methods, agents whose states differ only in
    numbers share one compilation. The loop refits every `Belief` in the state whose priors need MCMC, and
    puts each `Belief` and `Context` in the episode's context.
    """

    def init(self, structure: Any) -> State:
        """Return the state before anything is observed. Runs in Python."""

    def policy(self, state: State, key: jax.Array) -> AnyPolicy:
        """Return the policy for the next episode."""

    def update(self, state: State, observed: Any) -> State:
        """Return the state after an `Episode` on a graph, or a batch of `Steps` in a factored MDP."""


@runtime_checkable
class BayesianAgent(Protocol):
    """An agent with a posterior. `run` records its concentration, and `posterior_of` recovers it."""

    @property
    def priors(self) -> Priors | Posterior | None:
        """What it starts from."""

    def belief(self, state: State) -> Belief:
        """Return the belief in a state."""


@runtime_checkable
class ReplanningAgent(Protocol):
    """An agent that keeps its plan in its state, so that the next one can start from it."""

    def replan(self, state: State, key: jax.Array, time: Time) -> State:
        """Return the state for the episode that begins at ``time``, from 1. Compiled, before `policy`."""


@runtime_checkable
class PausingAgent(Protocol):
    """An agent with work that cannot be compiled."""

    def pauses(self, state: State, length: int) -> Collection[int]:
        """Return after how many episodes or steps, up to ``length``, `resume` is to be called."""

    def resume(self, state: State, time: int, key: jax.Array) -> State:
        """Return the state after that work. Runs in Python."""


@runtime_checkable
class ApproximateAgent(Protocol):
    """An agent that may depart from the algorithm that it is named after."""

    def approximation(self, state: State) -> str | None:
        """Return how it does, for a result's ``approximations``."""


@runtime_checkable
class InformedAgent(Protocol):
    """An agent that `run` tells which joint states can occur: all that one can be told of the truth."""

    needs_reachable: bool

    def init(self, structure: Any, reachable: Reachable | None = None) -> State:
        """Return the first state."""


@runtime_checkable
class PreciseAgent(Protocol):
    """An agent whose state needs 64-bit numbers, so that the loops run it in JAX's 64-bit mode."""

    needs_float64: bool


@runtime_checkable
class ReportingAgent(Protocol):
    """An agent that keeps what it has learned in a form of its own."""

    def posterior(self, state: State) -> Any:
        """Return what `Learner.posterior` gives. Runs in Python."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class Methods:
    """An agent's compiled methods. Agents with equal ones share compiled code."""

    policy: Callable[[State, jax.Array], AnyPolicy]
    update: Callable[[State, Episode | Steps], State]
    replan: Callable[[State, jax.Array, Time], State]

    @classmethod
    def of(cls, agent: Agent) -> "Methods":
        return cls(
            agent.policy, agent.update, agent.replan if isinstance(agent, ReplanningAgent) else _as_it_is
        )


def _as_it_is(state: State, key: jax.Array, time: Time) -> State:
    return state


def check_agent(agent: object, name: str) -> None:
    """Refuse what is not an agent."""
    if isinstance(agent, type) or not isinstance(agent, Agent):
        raise InputError(
            f"{name} must be an agent such as bd.PSGRL(), with init, policy and update, not {agent!r}"
        )
    if getattr(agent, "contextual", False):
        raise InputError(
            f"{type(agent).__name__} sets contextual = True, which no longer has a meaning. Declare the "
            "context with Structure(..., context={...}), and keep bd.agents.Context.of(structure) in the "
            "agent's state: see 'Add your own agent' in the docs"
        )


def check_kind(agent: object, structure: Network, kind: type[Network], instead: str) -> None:
    """Refuse a structure of another kind than an agent's algorithm is for."""
    if not isinstance(structure, kind):
        raise InputError(
            f"{type(agent).__name__} needs a {kind.__name__}, not a {type(structure).__name__}: use {instead}"
        )
