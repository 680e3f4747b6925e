"""The work that a loop does on the host between episodes: refitting priors, and an agent's own pauses."""

from typing import Any

import jax

from bayes_damdp.posterior import Belief


def is_belief(node: object) -> bool:
    return isinstance(node, Belief)


def pause_times(agent: Any, state: Any, length: int) -> set[int]:
    """Return after how many episodes or steps, up to ``length``, the loop must call `after_pause`."""
    return {*_refit_times(state, length), *_own_times(agent, state, length)}


def after_pause(agent: Any, state: Any, time: int, key: jax.Array) -> Any:
    """Return the state after the work that is due at one of the `pause_times`."""
    if time in _refit_times(state, time):
        state = refitted(state, key)
    return agent.resume(state, time, key) if time in _own_times(agent, state, time) else state


def refitted(state: Any, key: jax.Array) -> Any:
    """Return a state with every `Belief` in it refitted. The fits must converge."""
    return jax.tree.map(
        lambda node: node.refit(key, in_loop=True).converged() if is_belief(node) else node,
        state,
        is_leaf=is_belief,
    )


def _refit_times(state: Any, length: int) -> list[int]:
    beliefs = filter(is_belief, jax.tree.leaves(state, is_leaf=is_belief))
    growths = [float(prior.growth) for one in beliefs for prior in one.priors if hasattr(prior, "growth")]
    times, time = [], 1
    while growths and time <= length:
        times.append(time)
        time = max(time + 1, round(time * min(growths)))
    return times


def _own_times(agent: Any, state: Any, length: int) -> list[int]:
    return agent.pauses(state, length) if hasattr(agent, "pauses") else []
