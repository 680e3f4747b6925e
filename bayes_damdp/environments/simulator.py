"""Systems that are stepped in plain Python."""

from collections.abc import Mapping
from typing import Any, Protocol, cast, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.compilation import shared_jit
from bayes_damdp.environments.precision import double_from
from bayes_damdp.errors import InputError
from bayes_damdp.model import Array, FactoredMDP, FactoredStructure, Network, arrays
from bayes_damdp.model.labels import Label, text
from bayes_damdp.model.network import GivenContext
from bayes_damdp.planning import Problem
from bayes_damdp.planning.finite.simulation import CompiledSimulator, simulator_of
from bayes_damdp.planning.problem import model_of
from bayes_damdp.planning.rewards import RewardNoise
from bayes_damdp.planning.stationary.dynamics import move


@runtime_checkable
class Simulator(Protocol):
    """A system that is stepped in Python, with nodes or variables, states and actions given by label.

    On a graph, an episode is one `reset`, then one `step` for each layer that has nodes. A node in a terminal
    state gets no action, and needs no reward. Its descendants are left out from then on, and so is a layer
    that has no other nodes. A factored MDP is `reset` once, and then stepped for ever.

    If the structure has a context, the attribute ``context`` holds it as `Learner.ask` takes it: that of the
    episode after `reset` or, in a factored MDP, that of the step to come.

    A state with ``bins`` may be given as a reading. An optional attribute ``reference_value`` is the expected
    reward of an episode or step that regret is measured against, such as the best known. Another,
    ``fingerprint``, is text that tells a run's folder which simulator this is, in place of its attributes.
    """

    @property
    def structure(self) -> Network:
        """A `Structure` or a `FactoredStructure`."""

    def reset(self, seed: int) -> Mapping[Label, Any]:
        """Begin afresh, with randomness that depends on ``seed`` alone; return the first states."""

    def step(self, actions: Mapping[Label, Label]) -> tuple[Mapping[Label, float], Mapping[Label, Any]]:
        """Take the actions; return their rewards and the next states (none after a graph's last layer)."""


@runtime_checkable
class Referenced(Protocol):
    """A simulator that states what to measure regret against."""

    reference_value: float | None


@runtime_checkable
class WithContext(Protocol):
    """A simulator that shows a context."""

    context: GivenContext | None


def context_of(simulator: Simulator) -> GivenContext | None:
    """Return the context that a simulator shows now, or None if its structure has none."""
    if not (names := list(simulator.structure.context)):
        return None
    if not isinstance(simulator, WithContext) or simulator.context is None:
        raise InputError(f"its structure has a context, so it must set self.context = {{{names[0]!r}: ...}}")
    return simulator.context


class LayerSimulator:
    """A graph's true tables as a `Simulator`. It draws as `run` does, a layer at a time."""

    def __init__(self, problem: Problem) -> None:
        self.structure = model_of(problem).structure
        self._double = double_from(self.structure) == 0
        with jax.enable_x64(self._double):
            self._compiled = jax.device_put(simulator_of(problem))
        self._layer, self._acting = 0, list[int]()

    def reset(self, seed: int) -> dict[Label, Label]:
        self._seed = arrays.whole(seed, "the seed")
        self._states, self._actions = np.zeros((2, len(self.structure.nodes)), np.int32)
        return self._draw(0)[1]

    def step(self, actions: Mapping[Label, Label]) -> tuple[dict[Label, float], dict[Label, Label]]:
        if not self._acting:
            raise InputError("the episode is over or has not begun: call reset")
        nodes, taken, acted = self.structure.wiring.nodes, self._actions.copy(), self._acting
        for at in (at for at in acted if not nodes[at].stops[self._states[at]]):
            if nodes[at].name not in actions:
                raise InputError(f"the action of node {nodes[at].name!r} is missing")
            taken[at] = nodes[at].action_index(self._states[at], actions[nodes[at].name])
        if endings := self.structure.endings:
            self._states = endings.after(self._states, acted)
        self._actions = taken
        rewards, states = self._draw(self._layer + 1)
        return {nodes[at].name: float(rewards[at]) for at in acted}, states

    def _draw(self, start: int) -> tuple[np.ndarray, dict[Label, Label]]:
        """Return every node's reward so far, and the states of the first layer from ``start`` to act."""
        self._layer, self._acting = self.structure.playing(start, self._states)
        cells = self._states * self.structure.wiring.action_counts + self._actions
        with jax.enable_x64(self._double):
            (states, rewards), shown = map(np.asarray, _outcomes(self._compiled, self._seed, cells)), {}
        for at in self._acting:
            node = self.structure.wiring.nodes[at]
            self._states[at], label = states[at], node.states[states[at]]
            shown[node.name] = label if node.bins is None else text(label)  # a number would be a reading
        return rewards, shown


class StepSimulator:
    """A factored MDP's true tables as a `Simulator`."""

    def __init__(self, model: FactoredMDP) -> None:
        self.structure, self._double = model.structure, double_from(model.structure) == 0
        with jax.enable_x64(self._double):
            self._noise, self._model = jax.device_put((RewardNoise.of(model), model.vector))
        self.reset(0)

    def reset(self, seed: int) -> dict[Label, Label]:
        self._seed, self._time, self._states = arrays.whole(seed, "the seed"), 0, self.structure.start
        return self._shown()

    def step(self, actions: Mapping[Label, Label]) -> tuple[dict[Label, float], dict[Label, Label]]:
        taken = self.structure.positions(actions, self.structure.actions)
        self.structure.check_actions(self._states, taken)
        with jax.enable_x64(self._double):
            rewards, states = _step(self._noise, self._model, self._seed, self._time, self._states, taken)
        self._states, self._time = np.asarray(states, np.int32), self._time + 1
        return dict(zip(self.structure.rewards, rewards.tolist(), strict=True)), self._shown()

    def _shown(self) -> dict[Label, Label]:
        pairs = zip(self.structure.state_variables, self._states, strict=True)
        return {one.name: one.labels[at] if one.bins is None else text(one.labels[at]) for one, at in pairs}


def as_simulator(problem: Problem | FactoredMDP | Simulator) -> Simulator:
    """Return a problem with true tables as a `Simulator`, to step in your own loop.

    Parameters
    ----------
    problem
        A `DAMDP`, a `FactoredMDP` or any of `bd.problems`. A simulator is returned as it is.

    Returns
    -------
    Simulator
        It draws states and rewards from the tables.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> river = bd.problems.as_simulator(bd.problems.river_swim(states=2, horizon=2))
    >>> river.reset(seed=0)
    {0: 0}
    """
    if isinstance(problem, Simulator):
        return problem
    if (problem if isinstance(problem, FactoredMDP) else model_of(problem)).structure.real:
        raise InputError(
            "a problem with a context or an Interval has no one set of tables to step: give it to bd.run as "
            "it is, or write a simulator"
        )
    return StepSimulator(problem) if isinstance(problem, FactoredMDP) else LayerSimulator(problem)


@shared_jit
def _step(
    noise: RewardNoise, model: jax.Array, seed: int, time: int, states: Array, actions: Array
) -> tuple[jax.Array, jax.Array]:
    structure = cast(FactoredStructure, noise.structure)
    for_states, for_rewards = jax.random.split(
        jax.random.fold_in(jax.random.key(seed, impl="threefry2x32"), time)
    )
    paid, rows = structure.locate(jnp.asarray(states), jnp.asarray(actions))
    return noise.draw(model, paid, for_rewards), move(
        structure, model, rows, jax.random.uniform(for_states, rows.shape)
    )


@shared_jit
def _outcomes(simulator: CompiledSimulator, seed: int, cells: Array) -> tuple[jax.Array, jax.Array]:
    for_states, for_rewards = simulator.noise(jax.random.key(seed, impl="threefry2x32"))
    cells = jnp.asarray(cells)
    return simulator.states(for_states, cells), simulator.rewards(for_rewards, cells)
