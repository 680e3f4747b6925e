"""The Gymnasium environments of simulators. Importing this needs the ``gym`` extra."""

from collections.abc import Mapping
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces

from bayes_damdp.environments.simulator import Simulator, context_of
from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure, Structure
from bayes_damdp.model.labels import Label

type Observation = dict[str, Any]


class LayerEnv(gymnasium.Env[Observation, np.ndarray]):
    """An environment whose step is one layer, and whose reward is that layer's sum.

    An observation holds the ``layer`` to act, counting those that have nodes, and every node's ``states``
    and ``actions`` so far, as positions among its labels, or -1.

    An action has a slot for each node of the widest layer; ``info["nodes"]`` says whose they are now. The
    spaces never change, so ``info["action_mask"]`` says what is legal, in the form that
    ``action_space.sample`` takes. A node given an illegal action takes its first legal one, and is listed
    in ``info["replaced"]``. A node in a terminal state earns its payoff whatever it is given, and its
    descendants get no turn.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self._structure = simulator, cast(Structure, simulator.structure)
        wiring = self._structure.wiring
        self._nodes, self._layers = wiring.nodes, [layer for layer in wiring.layers if layer]
        self._slots = np.ones(max(map(len, self._layers)), int)
        for layer in self._layers:
            counts = wiring.action_counts[layer]
            if self._structure.endings:  # a node moves up a slot when one before it has ended
                counts = np.maximum.accumulate(counts[::-1])[::-1]
            self._slots[: len(layer)] = np.maximum(self._slots[: len(layer)], counts)
        unseen = np.full(len(self._nodes), -1)
        self.action_space = spaces.MultiDiscrete(self._slots)
        self.observation_space = spaces.Dict(
            layer=spaces.Discrete(len(self._layers) + 1),
            states=spaces.MultiDiscrete(wiring.state_counts + 1, start=unseen),
            actions=spaces.MultiDiscrete(wiring.action_counts + 1, start=unseen),
        )
        self._acting, self._states, self._actions = list[int](), unseen.copy(), unseen.copy()
        self._ranks = {self._nodes[layer[0]].layer: rank for rank, layer in enumerate(self._layers)}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._states[:], self._actions[:] = -1, -1
        return self._show(0, self.simulator.reset(int(self.np_random.integers(2**31))))

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._acting:
            raise gymnasium.error.ResetNeeded("the episode is over or has not begun: call reset")
        if np.shape(action) != self._slots.shape:
            raise InputError(f"an action must have shape {self._slots.shape}, not {np.shape(action)}")
        taken, replaced, payoffs = {}, [], {}
        for at, wanted in zip(self._acting, action, strict=False):
            node = self._nodes[at]
            payoffs[node.name] = float(node.payoffs[self._states[at]])
            if node.stops[self._states[at]]:
                continue
            legal = np.flatnonzero(node.legal[self._states[at]])
            self._actions[at] = wanted if wanted in legal else legal[0]
            taken[node.name] = node.actions[self._actions[at]]
            if wanted not in legal:
                replaced.append(node.name)
        rewards, states = self.simulator.step(taken)
        if endings := self._structure.endings:
            self._states = endings.after(self._states, self._acting)
        observation, info = self._show(node.layer + 1, states)
        earned = tuple(rewards[name] if name in taken else payoff for name, payoff in payoffs.items())
        info |= {"rewards": earned, "replaced": tuple(replaced)}
        return observation, float(sum(earned)), not self._acting, False, info

    def _show(self, start: int, states: Mapping[Label, Any]) -> tuple[Observation, dict[str, Any]]:
        layer, acting = self._structure.playing(start, self._states)
        self._acting, rank = acting, self._ranks.get(layer, len(self._layers))
        masks = [np.eye(1, size, dtype=np.int8)[0] for size in self._slots]
        for mask, at in zip(masks, acting, strict=False):
            node = self._nodes[at]
            self._states[at] = node.state_index(states[node.name])
            mask[: len(node.actions)] = node.legal[self._states[at]]
        observation = {"layer": rank, "states": self._states.copy(), "actions": self._actions.copy()}
        info = {"nodes": tuple(self._nodes[at].name for at in acting), "action_mask": tuple(masks)}
        return observation, info | _context_info(self.simulator)


class StepEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """A factored MDP, which never ends. Observations and actions hold a position for each variable.

    An action that the structure does not allow is refused.
    """

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self._structure = simulator, cast(FactoredStructure, simulator.structure)
        self.observation_space = spaces.MultiDiscrete(list(self._structure.state_shape))
        self.action_space = spaces.MultiDiscrete(list(self._structure.action_shape))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        return self._show(self.simulator.reset(int(self.np_random.integers(2**31)))), _context_info(
            self.simulator
        )

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if np.asarray(action) not in self.action_space:
            raise InputError(f"the action {action!r} is not in {self.action_space}")
        pairs = zip(self._structure.actions.items(), action, strict=True)
        rewards, states = self.simulator.step({name: labels[at] for (name, labels), at in pairs})
        earned = tuple(rewards[name] for name in self._structure.rewards)
        info = {"rewards": earned} | _context_info(self.simulator)
        return self._show(states), float(sum(earned)), False, False, info

    def _show(self, states: Mapping[Label, Any]) -> np.ndarray:
        return np.array([one.position(states[one.name]) for one in self._structure.state_variables])


def _context_info(simulator: Simulator) -> dict[str, Any]:
    return {} if (context := context_of(simulator)) is None else {"context": context}
