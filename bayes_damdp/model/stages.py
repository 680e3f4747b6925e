"""What a planner sees of a problem: numbered variables, and factors that read the flat model vector."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

type Scope = tuple[int, ...]


class Factor(NamedTuple):
    """A flat array over the variables of ``scope``, in increasing order, the last varying fastest."""

    scope: Scope
    values: np.ndarray


class ActionChoice(NamedTuple):
    """An action variable.

    Attributes
    ----------
    penalty
        0 where the action is legal and minus infinity elsewhere; None if it always is.
    signals
        Variables whose value follows from the action and the states, each with its table.
    """

    action: int
    penalty: Factor | None
    signals: Mapping[int, Factor]


class Stage(NamedTuple):
    """One step of time: decide, earn, then draw the next states.

    The values of ``rewards`` and ``transitions`` are positions in the model vector. ``transitions``
    is keyed by the variable drawn, which is part of its factor's scope.
    """

    decisions: tuple[ActionChoice, ...]
    rewards: tuple[Factor, ...]
    transitions: Mapping[int, Factor]


def factor(variables: Sequence[int], values: np.ndarray) -> Factor:
    """Return a factor from an array with one axis per variable, leaving out those with one value."""
    order = sorted(range(len(variables)), key=variables.__getitem__)
    scope = tuple(variables[axis] for axis in order if values.shape[axis] > 1)
    return Factor(scope, values.transpose(order).ravel())
