"""Systems that are stepped in plain Python."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from bayes_damdp.environments.precision import double_from
from bayes_damdp.errors import InputError
from bayes_damdp.model import Structure, arrays
from bayes_damdp.model.labels import Label, text
from bayes_damdp.planning import Problem
from bayes_damdp.planning.finite.simulation import simulator_of
from bayes_damdp.planning.problem import model_of


@runtime_checkable
class Simulator(Protocol):
    """A system that is stepped one layer at a time, with nodes, states and actions given by label.

    An episode is one `reset`, then one `step` for each layer that has nodes. A node with ``bins`` may
    report a number as its state. An optional attribute ``reference_value`` is the expected total reward
    that regret is measured against, such as the best known. Another, ``fingerprint``, is text that tells
    a run's folder which simulator this is, in place of its attributes.

    A node in a terminal state gets no action, and needs no reward. Its descendants are left out from then
    on, and so is a layer that has no other nodes.
    """

    @property
    def structure(self) -> Structure:
        """The graph and its classes."""

    def reset(self, seed: int) -> Mapping[Label, Any]:
        """Begin an episode whose randomness depends on ``seed`` alone; return the first layer's states."""

    def step(self, actions: Mapping[Label, Label]) -> tuple[Mapping[Label, float], Mapping[Label, Any]]:
        """Take this layer's actions; return its rewards and the next layer's states (none after the last)."""


class ProblemSimulator:
    """A problem with true tables as a `Simulator`. It draws as `run` does, a layer at a time."""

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


def as_simulator(problem: Problem | Simulator) -> Simulator:
    """Return a `DAMDP` or any of `bd.problems` as a `Simulator`, to step in your own loop."""
    return problem if isinstance(problem, Simulator) else ProblemSimulator(problem)


@jax.jit
def _outcomes(simulator: Any, seed: int, cells: jax.Array) -> tuple[jax.Array, jax.Array]:
    for_states, for_rewards = simulator.noise(jax.random.key(seed, impl="threefry2x32"))
    return simulator.states(for_states, cells), simulator.rewards(for_rewards, cells)
