"""Gymnasium environments as problems, and problems as environments. Both need the ``gym`` extra."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.environments.simulator import Simulator, as_simulator
from bayes_damdp.errors import InputError, require
from bayes_damdp.model import (
    MAX_NODES,
    MAX_TABLE_CELLS,
    FactoredMDP,
    FactoredStructure,
    Interval,
    Network,
    Structure,
    arrays,
)
from bayes_damdp.model.labels import Label
from bayes_damdp.model.network import GivenContext
from bayes_damdp.planning import Problem

if TYPE_CHECKING:
    import gymnasium

type DeclaredContext = Mapping[str, int | Sequence[Label] | Interval]

ENDED = "ended"
"""The terminal state that an environment is in once it has terminated. Its payoff is 0."""


def to_gymnasium(problem: Problem | FactoredMDP | Simulator) -> "gymnasium.Env[Any, Any]":
    """Return a problem or a simulator as a Gymnasium environment.

    Parameters
    ----------
    problem
        Anything that `as_simulator` takes.

    Returns
    -------
    gymnasium.Env
        On a graph, a step is one layer. A factored MDP never ends: its observations and actions have a
        position among the labels for each variable. ``info["rewards"]`` has the parts of a reward, and
        ``info["context"]`` any context.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.problems.to_gymnasium(bd.problems.named("ring3")).observation_space
    MultiDiscrete([2 2 2])
    """
    require("gymnasium", "gym")
    from bayes_damdp.environments.gym_env import LayerEnv, StepEnv

    simulator = as_simulator(problem)
    return (StepEnv if isinstance(simulator.structure, FactoredStructure) else LayerEnv)(simulator)


def from_gymnasium(
    env: Any,
    *,
    reward_range: tuple[float, float] | None = None,
    horizon: int | None = None,
    reference_value: float | None = None,
    context: DeclaredContext | None = None,
    structure: FactoredStructure | None = None,
) -> Simulator:
    """Return a Gymnasium environment as a `Simulator`, for `run` or a `Learner`.

    Unless you give one, the structure is a chain of ``horizon`` nodes that share one transition table,
    ``P``, and one reward table, ``R``. An environment that terminates goes to the terminal state ``"ended"``,
    which pays 0. A time limit is the horizon, never a state: being truncated before the horizon is an error.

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
    context
        The context variables, as for `Structure`. An episode's values are read from the ``info["context"]``
        of its ``reset``.
    structure
        For an environment that goes on for ever, its variables, in place of ``reward_range``, ``horizon`` and
        ``context``. Observations and actions are then arrays of positions among the labels, in the variables'
        order, with a number where there are bins or an `Interval`. Several reward terms are read from
        ``info["rewards"]``, and the next step's context from ``info["context"]``.

    Returns
    -------
    Simulator
        Its ``structure`` is what an agent learns on.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.problems.from_gymnasium("FrozenLake-v1", reward_range=(0, 1), horizon=5).structure
    Structure(5 nodes, 5 layers, 3 classes)
    """
    gymnasium = require("gymnasium", "gym")
    if isinstance(env, str):
        try:
            env = gymnasium.make(env)
        except gymnasium.error.Error as error:
            raise InputError(str(error)) from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"expected a Gymnasium environment or its id, not {type(env).__name__}")
    if structure is not None:
        if not isinstance(structure, FactoredStructure) or (reward_range, horizon, context) != (None,) * 3:
            raise InputError(
                "structure must be a FactoredStructure, without reward_range, horizon or context"
            )
        return ContinuingGymSimulator(env, structure, reference_value)
    if reward_range is None:
        raise InputError("give reward_range, the bounds on one step's mean reward")
    limits = [steps for steps in (horizon, env.spec and env.spec.max_episode_steps) if steps is not None]
    if not limits:
        raise InputError("the environment has no time limit: give the horizon")
    horizon = arrays.whole(
        min(arrays.whole(steps, "horizon", 1) for steps in limits), "horizon", 1, MAX_NODES
    )
    return GymSimulator(env, horizon, reward_range, reference_value, context)


class GymSimulator:
    """A Gymnasium environment as a `Simulator`. Get one from `from_gymnasium`."""

    def __init__(
        self,
        env: Any,
        horizon: int,
        reward_range: tuple[float, float],
        reference_value: float | None,
        context: DeclaredContext | None,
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
        self.structure = Structure(graph, share="none", reward_range=reward_range, context=context)
        self._step, self._ended = 0, True

    def reset(self, seed: int) -> dict[Label, Label]:
        observation, info = self.env.reset(seed=seed)
        self._step, self._ended, self.context = 0, False, _context_in(info, self.structure)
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


class ContinuingGymSimulator:
    """A Gymnasium environment as a `Simulator` of a factored MDP. One that terminates starts again."""

    def __init__(self, env: Any, structure: FactoredStructure, reference_value: float | None) -> None:
        self.env, self.structure, self.reference_value = env, structure, reference_value

    def reset(self, seed: int) -> dict[Label, Any]:
        return self._shown(*self.env.reset(seed=seed))

    def step(self, actions: Mapping[Label, Label]) -> tuple[dict[Label, float], dict[Label, Any]]:
        structure, space = self.structure, self.env.action_space
        numbers = structure.numbers(actions, structure.action_variables)
        taken = np.where(np.isnan(numbers), structure.positions(actions, structure.actions), numbers)
        action = taken.astype(space.dtype).reshape(space.shape)[()]
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated and not terminated:
            raise InputError("the environment was truncated: remove its time limit, as in env.unwrapped")
        terms = [reward] if len(structure.rewards) == 1 else info.get("rewards", ())
        if len(terms) != len(structure.rewards):
            raise InputError(f'info["rewards"] must list the {len(structure.rewards)} reward terms')
        states = self._shown(*(self.env.reset() if terminated else (observation, info)))
        return dict(zip(structure.rewards, map(float, terms), strict=True)), states

    def _shown(self, observation: ArrayLike, info: Mapping[str, Any]) -> dict[Label, Label]:
        self.context, variables = _context_in(info, self.structure), self.structure.state_variables
        values = arrays.numbers(np.ravel(observation), "the observation", (len(variables),)).tolist()
        return {
            one.name: value
            if one.bins is not None
            else one.labels[arrays.whole(value, f"the position of {one.name!r}", 0, len(one.labels) - 1)]
            for one, value in zip(variables, values, strict=True)
        }


def _context_in(info: Mapping[str, Any], structure: Network) -> GivenContext | None:
    if structure.context_variables and "context" not in info:
        raise InputError('a context was declared, so the environment must give it in info["context"]')
    return info.get("context") if structure.context_variables else None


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
