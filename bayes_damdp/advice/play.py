"""Playing policies in models. This is all that advice and diagnostics know of the two kinds of time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bayes_damdp.keys import as_key, fast, generator
from bayes_damdp.model import FactoredStructure, Network, Structure, Variable
from bayes_damdp.model.addresses import Addresses
from bayes_damdp.model.labels import Label, text
from bayes_damdp.planning import AnyPolicy, Policy, Solution, plan, plan_many, random_policy
from bayes_damdp.planning.chance import draw_outcomes
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.planning.stationary.dynamics import move
from bayes_damdp.planning.stationary.objective import Objective

STEPS = 200
"""How long a factored MDP is followed from its start, unless the policy has a horizon."""
PLANS_AT_ONCE = 8


class Paths(NamedTuple):
    """Simulated play, with axes (path, step, variable). On a graph, a path is an episode and has one step.

    ``reached`` holds the states that the transitions led to. ``paid`` and ``moved`` are the entries of the
    model vector that the rewards and the transitions met.
    """

    states: np.ndarray
    actions: np.ndarray
    reached: np.ndarray
    paid: np.ndarray
    moved: np.ndarray

    @staticmethod
    def joined(parts: "Sequence[Paths]") -> "Paths":
        return Paths(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def entries(self) -> np.ndarray:
        """All the entries met, with a row per path."""
        return np.concatenate([self.paid, self.moved], -1).reshape(len(self.paid), -1)


class Player[P: AnyPolicy](ABC):
    """Plans and simulates on one structure. With equal seeds, all policies meet the same luck."""

    structure: Network
    steps = 1

    @property
    @abstractmethod
    def stages(self) -> list[list[Variable]]:
        """The state and action variables, grouped as an agent that ignores the structure would join them."""

    @abstractmethod
    def solve(self, vectors: np.ndarray, max_cells: int | None) -> Iterator[Solution]:
        """Yield the plan of each model."""

    @abstractmethod
    def follow(self, vector: np.ndarray, policy: P | None, count: int, seed: int) -> Paths:
        """Return paths of a policy in a model. None takes random legal actions."""

    @abstractmethod
    def replay(self, policy: P, states: np.ndarray, actions: np.ndarray, seed: int) -> np.ndarray:
        """Return what a policy would have done at each point of some paths."""

    @abstractmethod
    def situations(self, states: np.ndarray) -> tuple[np.ndarray, list[Sequence[Label]]]:
        """Return the position of each action variable's state, or -1 if it has stopped; and their labels."""

    @abstractmethod
    def where(self, name: Label, state: Label) -> str:
        """Return an action variable in one of its `situations`, in words."""

    @abstractmethod
    def ahead(self, rewards: np.ndarray) -> np.ndarray:
        """Return, for each transition of some paths, the sum of the rewards that come after it."""


class GraphPlayer(Player[Policy]):
    """Plays episodes layer by layer in NumPy, which needs no compiling."""

    structure: Structure

    def __init__(self, structure: Structure) -> None:
        self.structure, self._wiring = structure, structure.wiring
        self._layers = [
            (layer, slice(at[0], at[-1] + 1)) for layer, at in enumerate(structure.wiring.layers) if at
        ]

    @property
    def stages(self) -> list[list[Variable]]:
        states, actions = self.structure.state_variables, self.structure.action_variables
        return [[*states[at], *actions[at]] for _, at in self._layers]

    def solve(self, vectors: np.ndarray, max_cells: int | None) -> Iterator[Solution]:
        for some in batched(vectors, PLANS_AT_ONCE):
            yield from plan_many(self.structure, np.array(some), max_cells=max_cells)

    def follow(self, vector: np.ndarray, policy: Policy | None, count: int, seed: int) -> Paths:
        wiring, rng = self._wiring, generator(seed)
        uniforms = rng.random((count, len(wiring.nodes)))
        states, actions, cells, moved = np.zeros((4, *uniforms.shape), np.int32)
        for layer, at in self._layers:
            rows = Addresses(*(part[at] for part in self.structure.row_addresses)).find(wiring.codes, cells)
            sizes = wiring.state_counts[at]
            states[:, at] = draw_outcomes(vector, rows, sizes, sizes.max(), uniforms[:, at])
            moved[:, at], cells[:, at] = rows + states[:, at], states[:, at] * wiring.action_counts[at]
            actions[:, at] = (policy or self._uniform).choose(layer, cells, rng)
            cells[:, at] += actions[:, at]
        paid = self.structure.reward_offsets + cells
        return Paths(*(part[:, None] for part in (states, actions, states, paid, moved)))

    def replay(self, policy: Policy, states: np.ndarray, actions: np.ndarray, seed: int) -> np.ndarray:
        cells, chosen, rng = (
            states[:, 0] * self._wiring.action_counts,
            np.zeros_like(actions),
            generator(seed),
        )
        for layer, at in self._layers:
            chosen[:, 0, at] = policy.choose(layer, cells, rng)
            cells[:, at] += actions[:, 0, at]
        return chosen

    def situations(self, states: np.ndarray) -> tuple[np.ndarray, list[Sequence[Label]]]:
        if endings := self.structure.endings:
            states = np.where(endings.stopped(states), -1, states)
        return states, [variable.labels for variable in self.structure.state_variables]

    def where(self, name: Label, state: Label) -> str:
        return text(name) + f" in state {text(state)}" * (len(self.structure.node(name).declared) > 1)

    def ahead(self, rewards: np.ndarray) -> np.ndarray:
        first = np.concatenate([np.full(at.stop - at.start, at.start) for _, at in self._layers])
        return rewards[..., ::-1].cumsum(-1)[..., -1 - first]

    @cached_property
    def _uniform(self) -> Policy:
        tables = [node.legal / node.legal.sum(1, keepdims=True) for node in self._wiring.nodes]
        return Policy.from_probabilities(self.structure, tables)


class FactoredPlayer(Player[FactoredPolicy]):
    """Plays steps from the start in compiled code, and plans exactly for the objective of ``like``."""

    structure: FactoredStructure

    def __init__(self, structure: FactoredStructure, like: FactoredPolicy | None) -> None:
        self.structure = structure
        self._objective = like.objective if like else Objective()
        self.steps = self._objective.horizon or STEPS

    @property
    def stages(self) -> list[list[Variable]]:
        return [[*self.structure.state_variables, *self.structure.action_variables]]

    def solve(self, vectors: np.ndarray, max_cells: int | None) -> Iterator[Solution]:
        horizon, discount = self._objective
        for model in map(self.structure.model, vectors):
            yield plan(model, horizon=horizon, discount=discount, method="exact", max_cells=max_cells)

    def follow(self, vector: np.ndarray, policy: FactoredPolicy | None, count: int, seed: int) -> Paths:
        key = as_key(seed)
        played = _walk(
            self.structure, (self.steps, count), policy or random_policy(self.structure, key), vector, key
        )
        return Paths(*(np.asarray(part).swapaxes(0, 1) for part in played))

    def replay(
        self, policy: FactoredPolicy, states: np.ndarray, actions: np.ndarray, seed: int
    ) -> np.ndarray:
        return np.asarray(_replay(policy, states, as_key(seed)))

    def situations(self, states: np.ndarray) -> tuple[np.ndarray, list[Sequence[Label]]]:
        variables, count = self.structure.state_variables, len(self.structure.action_variables)
        rows = states.reshape(-1, len(variables))
        joint = pd.DataFrame(rows).groupby(list(range(len(variables)))).ngroup().to_numpy()
        labels = [
            ", ".join(
                f"{text(one.name)} = {text(one.labels[at])}" for one, at in zip(variables, row, strict=True)
            )
            for row in rows[np.unique(joint, return_index=True)[1]]
        ]
        return joint.reshape(*states.shape[:-1], 1).repeat(count, -1), [labels] * count

    def where(self, name: Label, state: Label) -> str:
        return f"{text(name)} when {state}"

    def ahead(self, rewards: np.ndarray) -> np.ndarray:
        totals = rewards.sum(-1, keepdims=True)
        return (totals.sum(1, keepdims=True) - totals.cumsum(1)).repeat(len(self.structure.states), -1)


@jax.jit(static_argnums=(0, 1))
def _walk(
    structure: FactoredStructure,
    shape: tuple[int, int],
    policy: FactoredPolicy,
    model: jax.Array,
    key: jax.Array,
) -> tuple[jax.Array, ...]:
    """Return the fields of `Paths`, led by axes of this shape: steps, and then paths."""
    (steps, count), (for_moves, for_actions) = shape, jax.random.split(key)

    def forward(
        states: jax.Array, now: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, tuple[jax.Array, ...]]:
        step, uniforms = now
        actions = policy.choose(step, states, jax.random.fold_in(for_actions, step))
        paid, rows = structure.locate(states, actions)
        reached = move(structure, model, rows, uniforms)
        return reached, (states, actions, reached, paid, rows + reached)

    uniforms = jax.random.uniform(fast(for_moves), (*shape, len(structure.states)))
    return jax.lax.scan(forward, jnp.tile(structure.start, (count, 1)), (jnp.arange(steps), uniforms))[1]


@jax.jit
def _replay(policy: FactoredPolicy, states: jax.Array, key: jax.Array) -> jax.Array:
    def at(step: jax.Array) -> jax.Array:
        return policy.choose(step, states[:, step], jax.random.fold_in(key, step))

    return jax.lax.map(at, jnp.arange(states.shape[1])).swapaxes(0, 1)


def player_of(structure: Network, like: AnyPolicy | None = None) -> Player:
    """Return a structure's player, which plans for the horizon and the discount that ``like`` has."""
    if isinstance(structure, FactoredStructure):
        return FactoredPlayer(structure, like if isinstance(like, FactoredPolicy) else None)
    assert isinstance(structure, Structure)
    return GraphPlayer(structure)


class Choices:
    """Counts which action each action variable took in each state, along some paths."""

    def __init__(self, player: Player, states: np.ndarray) -> None:
        self._variables = player.structure.action_variables
        situations, self._states = player.situations(states)
        self.open = situations >= 0
        self._widths = np.array([len(variable.labels) for variable in self._variables])
        self._edges = np.cumsum([0, *(self._widths * list(map(len, self._states)))])
        self.size = int(self._edges[-1])
        self._first = (self._edges[:-1] + situations * self._widths).astype(np.int32)

    def count(
        self, actions: np.ndarray, paths: np.ndarray | slice = slice(None), where: np.ndarray | bool = True
    ) -> np.ndarray:
        """Return a count for each (variable, state, action), given the actions along some of the paths."""
        return np.bincount((self._first[paths] + actions)[self.open[paths] & where], minlength=self.size)

    def table(self, **counts: np.ndarray) -> pd.DataFrame:
        """Return some counts by ``node``, ``state`` and ``action``, where any of them is positive."""
        kept = np.flatnonzero(sum(counts.values()))
        columns = self._edges.searchsorted(kept, "right") - 1
        places = zip(columns, *np.divmod(kept - self._edges[columns], self._widths[columns]), strict=True)
        labels = [
            (self._variables[at].name, self._states[at][state], self._variables[at].labels[action])
            for at, state, action in places
        ]
        index = pd.DataFrame(labels, columns=["node", "state", "action"], dtype=object)
        return pd.DataFrame(
            {name: own[kept] for name, own in counts.items()}, pd.MultiIndex.from_frame(index)
        )
