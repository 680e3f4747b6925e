"""Always taking the same action: the least that an approximate plan must match."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import Array, FactoredMDP
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary.actions import MAX_LISTED, listed_actions
from bayes_damdp.planning.stationary.policy import FactoredPolicy, Step
from bayes_damdp.planning.stationary.simulation import STRETCH, path_values

TRIAL_STEPS, FEWEST_PATHS = 4000, 4
"""How much each action is simulated for."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class ConstantPolicy(FactoredPolicy):
    """The same ``actions`` in every state. With a row of them for each path, it simulates many policies."""

    actions: Array = field(repr=False)

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        return jnp.broadcast_to(self.actions, (len(states), self.actions.shape[-1]))


def promising_constants(
    model: FactoredMDP, rival: FactoredPolicy, value: Estimate, key: jax.Array
) -> list[ConstantPolicy]:
    """Return the constant actions that may beat a ``value``, judging by a short trial; the best first."""
    structure, (horizon, discount), actions = model.structure, rival.objective, _candidates(model)
    if not len(actions):
        return []
    paths = max(TRIAL_STEPS // (horizon or STRETCH), FEWEST_PATHS)
    together = ConstantPolicy(structure, horizon, actions.repeat(paths, 0), discount=discount)
    values = path_values(model, together, key, len(actions) * paths).reshape(-1, paths)
    trials = zip(map(Estimate.of, values), actions, strict=True)
    return [
        ConstantPolicy(structure, horizon, own, discount=discount)
        for trial, own in sorted(trials, key=lambda pair: -pair[0])
        if trial + 3 * trial.standard_error >= value
    ]


def _candidates(model: FactoredMDP) -> np.ndarray:
    """Return the joint actions that are always legal.

    If there are too many, only those with every variable at its first label, at its second, and so on.
    """
    structure, listed = model.structure, listed_actions(model.structure)
    last = np.array(structure.action_shape, np.int32) - 1
    joint = (
        listed.joint
        if listed
        else np.minimum(np.arange(min(max(structure.action_shape), MAX_LISTED))[:, None], last)
    )
    fine = structure.allowed(structure.start, joint)
    for _, action, allowed in structure.constraints.masks:
        fine &= allowed.reshape(-1, allowed.shape[-1]).all(0)[joint[:, action]]
    return joint[fine].astype(np.int32)
