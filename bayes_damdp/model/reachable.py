"""Which states and table entries any policy can reach."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_damdp.model.layout import Layout
from bayes_damdp.model.stages import Scope


class Frontier(NamedTuple):
    """Joint values, one per row, of a layer's states and of what skipping edges carry past it."""

    scope: Scope
    rows: np.ndarray


class Reachable(NamedTuple):
    """What can occur.

    Attributes
    ----------
    cells
        For each entry of the model vector, whether its row can occur.
    exact
        False if joint states were not listed. ``cells`` then treats a child's parents as independent,
        which can only add rows.
    frontiers
        Returns the reachable joint states of each layer that has nodes, or None if there are too many.
    """

    cells: np.ndarray
    exact: bool
    frontiers: Callable[[], tuple[Frontier, ...] | None] = lambda: None


def support_of(layout: Layout, vector: np.ndarray | None) -> np.ndarray:
    """Return which entries of a model vector are positive, or can be in some model."""
    return (layout.completed(np.ones(layout.size, np.float32)) if vector is None else vector) > 0
