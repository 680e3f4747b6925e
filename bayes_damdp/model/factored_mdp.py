"""A factored structure with its tables, and the same with all its variables joined into one."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.damdp import Tables
from bayes_damdp.model.factored import FactoredStructure
from bayes_damdp.model.nodes import MAX_TABLE_CELLS


class FactoredMDP(Tables):
    """A factored Markov decision process that never resets (Xu and Tewari, section 2.2).

    Each state variable moves independently given its scope, and a step's reward is the sum of the terms.

    Parameters
    ----------
    structure
        The variables, scopes and classes.
    transitions
        A table per transition class, by its key or by a member, with an axis for each name in the scope
        and then the next value.
    rewards
        Likewise per reward class, an array of means with an axis for each name in the scope, or a NumPyro
        distribution with that batch shape.
    reward_noise
        The standard deviation of Normal noise on the rewards given as arrays.

    Attributes
    ----------
    transitions, rewards
        Read-only tables by class key, which a member's name also finds; ``rewards`` holds means.
    vector
        All the tables, laid out by ``structure.layout``.
    """

    structure: FactoredStructure

    def __init__(
        self,
        structure: FactoredStructure,
        transitions: Mapping[Any, Any] | None = None,
        rewards: Mapping[Any, Any] | None = None,
        reward_noise: float = 0.0,
    ) -> None:
        if not isinstance(structure, FactoredStructure):
            raise InputError(f"a FactoredMDP needs a FactoredStructure first, not {type(structure).__name__}")
        super().__init__(structure, transitions, rewards, reward_noise)

    def flat(self) -> "FactoredMDP":
        """Return the ordinary MDP with the same mean rewards: see `flat_structure`."""
        structure, flat = self.structure, flat_structure(self.structure)
        states, actions = flat.sizes
        grid = np.indices(structure.sizes).reshape(-1, states, actions).transpose(1, 2, 0)
        paid, rows = structure.locate(*np.split(grid, [len(structure.states)], axis=-1))
        joint = np.ones((states, actions, 1))
        for at, size in enumerate(structure.state_shape):
            moves = self.vector[rows[..., at, None] + np.arange(size)]
            joint = (joint[..., None] * moves[..., None, :]).reshape(states, actions, -1)
        return FactoredMDP(flat, {"P": joint}, {"R": self.vector[paid].sum(-1)})


@lru_cache(maxsize=16)
def flat_structure(structure: FactoredStructure) -> FactoredStructure:
    """Return the structure with one ``state``, one ``action`` and one summed ``reward``.

    Joint values are numbered with the last variable varying fastest. The classes are ``P`` and ``R``.
    """
    states, actions = math.prod(structure.state_shape), math.prod(structure.action_shape)
    if states * actions * (states + 1) > MAX_TABLE_CELLS:
        raise InputError(
            f"as a flat MDP this has {states:,} states and {actions:,} actions, so its transition table "
            f"would pass the limit of {MAX_TABLE_CELLS:,} cells"
        )
    return FactoredStructure(
        {"state": states},
        {"action": actions},
        {"state": ["state", "action"]},
        {"reward": ["state", "action"]},
        share="none",
        reward_range=structure.step_range,
        classes={"state": "P", "reward": "R"},
        initial={"state": structure.joint_start},
    )
