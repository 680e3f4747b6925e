"""What an agent is."""

from typing import Any, Protocol, runtime_checkable

import jax

from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Structure
from bayes_damdp.planning import Policy
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.posterior import starting_from


@runtime_checkable
class Agent(Protocol):
    """A learner, as pure functions of a state that is any JAX pytree.

    `policy` and `update` are compiled. Where they are static methods, agents whose states differ only
    in numbers share one compilation. The loop refits every `Belief` in the state whose priors need
    MCMC. These are optional:

    ``belief(state)`` with the attribute ``priors``
        The `Belief` in the state, and what it started from. `run` then records its concentration, and
        `posterior_of` recovers it.
    ``needs_reachable = True``
        `run` then calls ``init(structure, reachable)`` with the joint states that can occur in the true
        model. This is the only thing that an agent can be told of it.
    ``pauses(state, episodes)`` with ``resume(state, episode, key)``
        The episode counts, up to ``episodes``, after which the agent needs the host; and the
        state after that work, with the same pytree structure and shapes.
    ``contextual = True``
        `policy` and `update` run in Python, with one more argument: the numbers that `Learner.ask` was
        given as the episode's ``context``. Only a `Learner` can step such an agent.
    ``posterior(state)``
        What `Learner.posterior` gives, in place of a `Posterior` made from ``belief``.
    ``approximation(state)``
        Text that says how the agent departs from its algorithm, for a result's ``approximations``.
    ``fingerprint``
        Text that must be the same when a stored learner is given the agent again.
    """

    def init(self, structure: Structure) -> Any:
        """Return the state before any episode. Runs on the host."""

    def policy(self, state: Any, key: jax.Array) -> Policy:
        """Return the policy for the next episode."""

    def update(self, state: Any, episode: Episode) -> Any:
        """Return the state after an episode."""


def check_agent(agent: object, name: str, *, contexts: bool = False) -> None:
    """Refuse what is not an agent, or one that needs ``contexts`` where there are none."""
    if getattr(agent, "contextual", False) and not contexts:
        raise InputError(f"{type(agent).__name__} needs each episode's context, so step it with a bd.Learner")
    if isinstance(agent, type) or not isinstance(agent, Agent):
        raise InputError(
            f"{name} must be an agent such as bd.PSGRL(), with init, policy and update, not {agent!r}"
        )


def with_planning(approximation: str, policy: object) -> str:
    """Add to what an agent approximates, if its policy comes from the bounded planner."""
    bounded = "the graph is too wide to plan exactly in each episode, so it makes one bounded pass"
    return "; ".join(filter(None, [approximation, bounded * isinstance(policy, SearchPolicy)]))


def posterior_in(agent: Any, state: Any) -> Any:
    """Return the posterior that an agent's state holds, under the priors that it acts on."""
    if hasattr(agent, "posterior"):
        return agent.posterior(state)
    if not hasattr(agent, "belief"):
        raise InputError(f"{type(agent).__name__} keeps no posterior")
    belief = agent.belief(state)
    start = starting_from(belief.prior_layout.declared, agent.priors).keeping(None)
    return start.exploring().with_statistics(belief.statistics)
