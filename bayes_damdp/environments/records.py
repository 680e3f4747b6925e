"""Episodes and steps of which nothing is known yet."""

import numpy as np

from bayes_damdp.model import FactoredStructure, Steps

BATCH = 32
"""The most steps of a factored MDP that are played, and then learned from, at a time."""


def unknown_steps(structure: FactoredStructure, *rows: int) -> Steps:
    """Return one step, or so many ``rows`` of them."""
    states, actions = (
        np.full((*rows, len(part)), -1, np.int32) for part in (structure.states, structure.actions)
    )
    width = structure.columns.width if structure.real else len(structure.states)
    readings = np.full((*rows, width), np.nan) if structure.bins or structure.real else None
    return Steps(states, actions, np.full((*rows, len(structure.rewards)), np.nan), states, readings)
