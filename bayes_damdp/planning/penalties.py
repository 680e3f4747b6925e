"""Penalties that dwarf the other rewards, kept from setting the scale of an approximate planner.

Raising a reward lowers no policy's value, and leaves alone that of a policy which never pays it. So a planner
may work with penalties raised to a floor, and needs a deeper floor only if its answer pays one of them.
"""

from collections.abc import Iterator

import numpy as np

from bayes_damdp.model import Network
from bayes_damdp.planning.origin import centred, reward_cells
from bayes_damdp.planning.recorded.kernels import Array

ORDINARY = 30
"""A reward is ordinary within this many times the lower quartile of the distinct shortfalls from the best."""
FLOORS = 10, 300, 10_000
"""In `ordinary_spread`. Past the last, float32 no longer tells ordinary rewards apart beside the floor."""


def ordinary_spread(structure: Network, vector: Array) -> Array:
    """Return the most by which an ordinary reward falls short of its class's best, in NumPy or JAX."""
    xp, cells = vector.__array_namespace__(), reward_cells(structure)
    rewards = (vector[group] for group in cells.groups)
    shortfalls = xp.sort(xp.concatenate([(own.max(1, keepdims=True) - own).ravel() for own in rewards]))
    ranks = xp.cumsum(xp.diff(shortfalls, prepend=0) > 0)
    quartile = shortfalls[xp.argmax(4 * ranks >= ranks[-1])]
    return xp.where(shortfalls <= ORDINARY * quartile, shortfalls, 0).max()


def floored(structure: Network, vector: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the vector measured from the best rewards, under ever deeper floors and at last under none.

    With each comes which of the cells that can be paid were raised.
    """
    vector, spread = centred(structure, vector, best=True).vector, ordinary_spread(structure, vector)
    paid = np.zeros(len(vector), bool)
    paid[np.concatenate(reward_cells(structure).groups, axis=None)] = True
    for floor in (*(-spread * np.array(FLOORS)), -np.inf):
        raised = (vector < floor) & paid
        yield np.maximum(vector, floor), raised
        if not raised.any():
            return
