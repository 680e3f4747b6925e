"""Policies for factored MDPs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from bayes_damdp.planning.stationary.basis import basis
from bayes_damdp.planning.stationary.dynamics import join, split
from bayes_damdp.structure import FactoredStructure, arrays
from bayes_damdp.structure.labels import Label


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
def _choose(policy: FactoredPolicy, step: int, states: jax.Array) -> jax.Array:
    return policy.choose(step, states)
