"""Gymnasium environments as problems, and problems as environments. Both need the ``gym`` extra."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import networkx as nx
import numpy as np

from bayes_damdp.environments.simulator import Simulator, as_simulator
from bayes_damdp.errors import InputError, require
from bayes_damdp.model import Structure, arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.model.nodes import MAX_NODES, MAX_TABLE_CELLS
from bayes_damdp.planning import Problem

ENDED = "ended"
"""The terminal state that an environment is in once it has terminated. Its payoff is 0."""


def to_gymnasium(problem: Problem | Simulator) -> Any:
    """Return a problem or a `Simulator` as a `bayes_damdp.environments.gym_env.LayerEnv`."""
    require("gymnasium", "gym")
    from bayes_damdp.environments.gym_env import LayerEnv

    return LayerEnv(as_simulator(problem))


def from_gymnasium(
    env: Any,
    *,
    reward_range: tuple[float, float],
    horizon: int | None = None,
    reference_value: float | None = None,
) -> "GymSimulator":
    """Return an episodic environment with discrete spaces as a `Simulator`, for `run` or a `Learner`.

    The structure is a chain of ``horizon`` nodes that share one transition table, ``P``, and one reward
    table, ``R``. An environment that terminates goes to the terminal state ``"ended"``, which pays 0. A
    time limit is the horizon, never a state: being truncated before the horizon is an error.

    Parameters
    ----------
    env
        An environment, or the id of a registered one. Its spaces are ``Discrete``, ``MultiDiscrete``,
        ``MultiBinary``, or a ``Tuple`` or ``Dict`` of those.
    reward_range
        Bounds on one step's mean reward.
    horizon
        The most steps in an episode, if fewer than the time limit that the environment is registered with.
    reference_value
        The expected total reward to measure regret against.
    """
    gymnasium = require("gymnasium", "gym")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise InputError(str(error)) from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"expected a Gymnasium environment or its id, not {type(env).__name__}")
    limits = [steps for steps in (horizon, getattr(env.spec, "max_episode_steps", None)) if steps is not None]
    if not limits:
        raise InputError("the environment has no time limit: give the horizon")
    horizon = arrays.whole(
        min(arrays.whole(steps, "horizon", 1) for steps in limits), "horizon", 1, MAX_NODES
    )
    return GymSimulator(env, horizon, reward_range, reference_value)


class GymSimulator:
    """A Gymnasium environment as a `Simulator`. Get one from `from_gymnasium`."""

    def __init__(
        self, env: Any, horizon: int, reward_range: tuple[float, float], reference_value: float | None
    ) -> None:
        self.env, self.horizon, self.reference_value = env, horizon, reference_value
        states = [*map(_label, _points(env.observation_space)), ENDED]
        self.actions = {_label(action): action for action in _points(env.action_space)}
        if len(states) ** 2 * len(self.actions) > MAX_TABLE_CELLS:
            raise InputError(f"the environment's transitions need more than {MAX_TABLE_CELLS:,} cells")
        graph = nx.path_graph(horizon, nx.DiGraph)
        graph.add_nodes_from(
            graph, states=states, actions=list(self.actions), terminal={ENDED: 0}, reward_class="R"
        )
        graph.add_nodes_from(range(1, horizon), transition_class="P")
        self.structure = Structure(graph, share="none", reward_range=reward_range)
        self._step, self._ended = 0, True

    def reset(self, seed: int) -> dict[Label, Label]:
        observation, _ = self.env.reset(seed=seed)
        self._step, self._ended = 0, False
        return {0: _label(observation)}

    def step(self, actions: Mapping[Label, Label]) -> tuple[dict[Label, float], dict[Label, Label]]:
        node = self._step
        if self._ended:
            return {node: 0.0}, {}
        observation, reward, self._ended, truncated, _ = self.env.step(self.actions[actions[node]])
        self._step += 1
        if self._step == self.horizon:
            return {node: float(reward)}, {}
        if truncated and not self._ended:
            raise InputError(
                f"the environment was truncated after {self._step} of {self.horizon} steps: give its time "
                "limit as the horizon or, if that was a real end, have it return terminated"
            )
        return {node: float(reward)}, {self._step: ENDED if self._ended else _label(observation)}


def _points(space: Any) -> list[Any]:
    """Return every value in a discrete space, in the form that the environment takes."""
    spaces = require("gymnasium", "gym").spaces

    def combined(parts: list[Any]) -> Any:
        if math.prod(map(len, parts)) ** 2 > MAX_TABLE_CELLS:
            raise InputError(f"the space {space} has too many values for a table")
        return product(*parts)

    match space:
        case spaces.Discrete():
            return [value for (value,) in combined([range(space.start, space.start + space.n)])]
        case spaces.MultiBinary():
            return _points(spaces.MultiDiscrete(np.full(space.shape, 2), space.dtype))
        case spaces.MultiDiscrete():
            offsets = combined([range(count) for count in space.nvec.ravel()])
            return [space.start + np.array(offset, space.dtype).reshape(space.shape) for offset in offsets]
        case spaces.Tuple():
            return list(combined([_points(part) for part in space.spaces]))
        case spaces.Dict():
            values = combined([_points(part) for part in space.spaces.values()])
            return [dict(zip(space.spaces, parts, strict=True)) for parts in values]
    raise InputError(f"the space {space} is not discrete: wrap the environment so that it is")


def _label(value: Any) -> Label:
    if isinstance(value, Mapping):
        return tuple(_label(value[key]) for key in sorted(value))
    return tuple(map(_label, value)) if isinstance(value, tuple | list) or np.ndim(value) else int(value)
