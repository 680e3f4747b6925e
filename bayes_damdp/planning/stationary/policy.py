"""Policies for factored MDPs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.planning.stationary.basis import basis
from bayes_damdp.planning.stationary.dynamics import join, split
from bayes_damdp.structure import FactoredStructure, arrays
from bayes_damdp.structure.labels import Label, text

MAX_TABLE_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class FactoredPolicy:
    """A deterministic policy for a factored MDP. It is a JAX pytree.

    Attributes
    ----------
    horizon
        The number of steps that it was planned for; None if it is the same at every step, for ever.
    """

    structure: FactoredStructure = field(metadata={"static": True}, repr=False)
    horizon: int | None = field(metadata={"static": True})

    def act(self, step: int, states: Mapping[Label, Label]) -> dict[Label, Label]:
        """Return each action variable's label at a step, counted from 0, given each state variable's."""
        step = arrays.whole(step, "the step", 0, self.horizon - 1 if self.horizon else 2**31 - 1)
        chosen = _choose(self, step, self.structure.positions(states, self.structure.states))
        return action_labels(self.structure, chosen)

    @property
    def rows(self) -> int:
        """The length of its `table`."""
        return (self.horizon or 1) * math.prod(self.structure.state_shape)

    def table(self) -> pd.DataFrame:
        """Return a row for each joint state and, with a horizon, each step; with a column per variable."""
        if self.rows > MAX_TABLE_ROWS:
            raise InputError(f"the policy has more than {MAX_TABLE_ROWS:,} rows: use its act method")
        structure, choices = self.structure, np.asarray(tabulate(self))
        steps, states = np.indices(choices.shape).reshape(2, -1)
        positions = *split(states, structure.state_shape).T, *split(choices.ravel(), structure.action_shape).T
        pairs = zip(structure.variables.items(), positions, strict=True)
        table = pd.DataFrame({text(name): pd.Series(labels).to_numpy()[at] for (name, labels), at in pairs})
        if self.horizon:
            table.insert(0, "step", steps, allow_duplicates=True)
        return table

    def choose(self, step: Any, states: jax.Array) -> jax.Array:
        """Return the actions' positions given the states', both along the last axis."""
        joint = self.joint_action(step if self.horizon else 0, states.reshape(-1, states.shape[-1]))
        return split(joint.reshape(states.shape[:-1]), self.structure.action_shape)

    def joint_action(self, rule: Any, states: jax.Array) -> jax.Array:
        """Return the joint action that one step's rule takes in each of a batch of states."""
        raise NotImplementedError


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TablePolicy(FactoredPolicy):
    """A joint action for each step (one, without a horizon) and each joint state."""

    choices: Any = field(repr=False)

    def joint_action(self, rule: Any, states: jax.Array) -> jax.Array:
        return jnp.asarray(self.choices)[rule, join(states, self.structure.state_shape)]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class GreedyPolicy(FactoredPolicy):
    """The best action by one step of look-ahead in ``model``, to a value with ``weights`` on a `Basis`."""

    model: Any = field(repr=False)
    weights: Any = field(repr=False)

    def joint_action(self, rule: Any, states: jax.Array) -> jax.Array:
        features = basis(self.structure)
        values = features.action_values(
            features.products(self.model, states), jnp.asarray(self.weights)[rule]
        )
        return values.argmax(0).astype(jnp.int32)


def action_labels(structure: FactoredStructure, positions: Any) -> dict[Label, Label]:
    pairs = zip(structure.actions.items(), positions.tolist(), strict=True)
    return {name: labels[at] for (name, labels), at in pairs}


@jax.jit
def tabulate(policy: FactoredPolicy) -> jax.Array:
    """Return the joint action for each step (one, without a horizon) and each joint state."""
    shape = policy.structure.state_shape
    states = split(jnp.arange(math.prod(shape), dtype=jnp.int32), shape)

    def rule(step: jax.Array) -> jax.Array:
        return jax.lax.map(lambda state: policy.joint_action(step, state[None])[0], states, batch_size=4096)

    return jax.lax.map(rule, jnp.arange(policy.horizon or 1))


@jax.jit
def _choose(policy: FactoredPolicy, step: int, states: jax.Array) -> jax.Array:
    return policy.choose(step, states)
