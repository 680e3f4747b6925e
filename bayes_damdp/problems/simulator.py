"""Systems that are stepped in plain Python."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.planning import Problem
from bayes_damdp.planning.problem import model_of
from bayes_damdp.planning.simulation import simulator_of
from bayes_damdp.structure import Structure, arrays
from bayes_damdp.structure.labels import Label, text


@runtime_checkable
class Simulator(Protocol):
    """A system that is stepped one layer at a time, with nodes, states and actions given by label.

    An episode is one `reset`, then one `step` for each layer that has nodes. A node with ``bins`` may
    report a number as its state. An optional attribute ``reference_value`` is the expected total reward
    that regret is measured against, such as the best known.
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
        self.structure, self._compiled = model_of(problem).structure, jax.device_put(simulator_of(problem))
        self._layers: list[list[int]] = []

    def reset(self, seed: int) -> dict[Label, Label]:
        self._seed, self._cells = (
            arrays.whole(seed, "the seed"),
            np.zeros(len(self.structure.nodes), np.int32),
        )
        self._layers = [layer for layer in reversed(self.structure.wiring.layers) if layer]
        return self._draw()[1]

    def step(self, actions: Mapping[Label, Label]) -> tuple[dict[Label, float], dict[Label, Label]]:
        if not self._layers:
            raise InputError("the episode is over or has not begun: call reset")
        nodes, cells = self.structure.wiring.nodes, self._cells.copy()
        for at in self._layers[-1]:
            if nodes[at].name not in actions:
                raise InputError(f"the action of node {nodes[at].name!r} is missing")
            cells[at] += nodes[at].action_index(cells[at] // len(nodes[at].actions), actions[nodes[at].name])
        self._cells, acted = cells, self._layers.pop()
        rewards, states = self._draw()
        return {nodes[at].name: float(rewards[at]) for at in acted}, states

    def _draw(self) -> tuple[np.ndarray, dict[Label, Label]]:
        """Return every node's reward so far, and the states of the layer to act."""
        (states, rewards), shown = map(np.asarray, _outcomes(self._compiled, self._seed, self._cells)), {}
        for at in self._layers[-1] if self._layers else ():
            node = self.structure.wiring.nodes[at]
            self._cells[at], label = states[at] * len(node.actions), node.states[states[at]]
            shown[node.name] = label if node.bins is None else text(label)  # a number would be a reading
        return rewards, shown


def as_simulator(problem: Problem | Simulator) -> Simulator:
    """Return a `DAMDP` or any of `bd.problems` as a `Simulator`, to step in your own loop."""
    return problem if isinstance(problem, Simulator) else ProblemSimulator(problem)


@jax.jit
def _outcomes(simulator: Any, seed: int, cells: jax.Array) -> tuple[jax.Array, jax.Array]:
    for_states, for_rewards = simulator.noise(jax.random.key(seed, impl="threefry2x32"))
    return simulator.states(for_states, cells), simulator.rewards(for_rewards, cells)
