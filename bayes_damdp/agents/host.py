"""What the loops do with an agent's state in Python: refit its priors, and say what it knows."""

import jax

from bayes_damdp.agents.context import reads_context
from bayes_damdp.agents.protocol import (
    Agent,
    ApproximateAgent,
    BayesianAgent,
    PausingAgent,
    PreciseAgent,
    State,
)
from bayes_damdp.environments.precision import double_from
from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import Network
from bayes_damdp.planning import plans_exactly
from bayes_damdp.posterior import Belief, Posterior


def is_belief(node: object) -> bool:
    return isinstance(node, Belief)


def beliefs_in(state: State) -> list[Belief]:
    return list(filter(is_belief, jax.tree.leaves(state, is_leaf=is_belief)))


def needs_double_from(agent: Agent, structure: Network) -> int:
    """Return after how many episodes or steps an agent is run in 64 bits."""
    if isinstance(agent, PreciseAgent) and agent.needs_float64:
        return 0
    return double_from(structure, agent.priors if isinstance(agent, BayesianAgent) else None)


def pause_times(agent: Agent, state: State, length: int) -> set[int]:
    """Return after how many episodes or steps, up to ``length``, a loop must call `after_pause`."""
    own = agent.pauses(state, length) if isinstance(agent, PausingAgent) else []
    return {*own, *(time for belief in beliefs_in(state) for time in belief.refit_times(length))}


def after_pause(agent: Agent, state: State, time: int, key: jax.Array) -> State:
    """Return the state after the work that is due at one of the `pause_times`."""

    def refitted(node: object) -> object:
        return node.refitted(key) if isinstance(node, Belief) and time in node.refit_times(time) else node

    state = jax.tree.map(refitted, state, is_leaf=is_belief)
    if isinstance(agent, PausingAgent) and time in agent.pauses(state, time):
        return agent.resume(state, time, key)
    return state


def posterior_in(agent: Agent, state: State) -> Posterior:
    """Return the posterior that an agent's state holds."""
    if not isinstance(agent, BayesianAgent):
        raise InputError(f"{type(agent).__name__} keeps no posterior")
    return Posterior.of(agent.belief(state))


def approximation_of(agent: Agent, structure: Network, state: State) -> str:
    """Return how an agent's planning and inference are approximate; empty if neither is."""
    planning = None
    if isinstance(agent, ApproximateAgent):
        planning = agent.approximation(state)
    elif not plans_exactly(structure):
        planning = jax.eval_shape(agent.policy, state, as_key(0)).approximation
    remarks = [planning, *(belief.approximation for belief in beliefs_in(state))]
    if structure.context_variables and jax.tree.leaves(state) and not reads_context(state):
        remarks.append("it ignores the context, and learns one policy for all of them")
    return "; ".join(dict.fromkeys(filter(None, remarks)))
