"""Who stands in whose wake."""

from typing import NamedTuple

import networkx as nx
import numpy as np

from bayes_damdp.wind.farm import Farm

WEAKEST = 0.02
"""A wake with less `strength` than this is ignored: it is beyond 60 diameters, or well to one side."""

NEIGHBOURS = 3


class Wakes(NamedTuple):
    """The wakes in some directions. Arrays are led by the axes (direction, turbine).

    Attributes
    ----------
    neighbours, strengths
        The three online turbines whose wakes are strongest here, or -1, and each wake's `strength`.
    distances, offsets
        How far downwind of each the turbine is, and how far to the left looking downwind, in that
        neighbour's diameters; 0 without one.
    reaches
        For every other turbine, whether its wake can reach this one at all.
    """

    neighbours: np.ndarray
    strengths: np.ndarray
    distances: np.ndarray
    offsets: np.ndarray
    reaches: np.ndarray

    @property
    def parent(self) -> np.ndarray:
        """The strongest neighbour, or -1."""
        return self.neighbours[..., 0]

    def behind(self, turbines: np.ndarray) -> np.ndarray:
        """Return which turbines the wakes of those in a mask can reach."""
        return (self.reaches & turbines[:, None]).any(-1)

    def inherited(self, values: np.ndarray) -> np.ndarray:
        """Return each turbine's parent's value, or 0."""
        return np.where(self.parent < 0, 0, np.take_along_axis(values, self.parent, -1))

    def depth(self, most: int) -> np.ndarray:
        """Return how many ancestors each turbine has, counting up to ``most``."""
        depth = np.zeros_like(self.parent)
        for _ in range(most):
            depth = self.inherited(depth + 1)
        return depth

    def kind(self, turbine: int) -> tuple[float, float]:
        """Return a turbine's distance and offset in the first direction, rounded so that edges match."""
        return round(self.distances[0, turbine, 0] * 4) / 4, round(self.offsets[0, turbine, 0] * 20) / 20


def strength(distance: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Rank wakes by geometry. The cone is wider than a wake, since yaw and the wind both move one."""
    ahead = np.maximum(distance, 0)
    return (distance > 0.5) * np.exp(-0.5 * (offset / (0.4 + 0.06 * ahead)) ** 2) / (1 + 0.1 * ahead) ** 2


def find_wakes(farm: Farm, directions: np.ndarray) -> Wakes:
    """Return the wakes in each direction."""
    directions, row_of = np.unique(directions, return_inverse=True)
    sine, cosine = (function(np.radians(directions))[:, None, None] for function in (np.sin, np.cos))
    east, north = ((axis[:, None] - axis) / farm.diameters for axis in farm.positions.T)
    distance, offset = -sine * east - cosine * north, cosine * east - sine * north
    strengths = strength(distance, offset) * farm.online * farm.online[:, None]
    reaches, order = strengths > WEAKEST, np.argsort(-strengths, kind="stable")[..., :NEIGHBOURS]
    waked, *own = (
        np.take_along_axis(reaches * part, order, -1) for part in (True, strengths, distance, offset)
    )
    return Wakes(*(part[row_of] for part in (np.where(waked, order, -1), *own, reaches)))


def wake_graph(farm: Farm, direction: float) -> nx.DiGraph:
    """Return the forest that joins each online turbine, by number, to its strongest upstream neighbour.

    Parameters
    ----------
    farm, direction
        The turbines, and where the wind comes from in degrees.

    Returns
    -------
    networkx.DiGraph
        An edge's ``kind`` is its length and its crosswind offset, in rotor diameters.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> list(bd.wind.wake_graph(farm, 90).edges)
    [(1, 0)]
    """
    wakes, graph = find_wakes(farm, np.array([direction])), nx.DiGraph()
    graph.add_nodes_from(np.flatnonzero(farm.online).tolist())
    for child in np.flatnonzero(wakes.parent[0] >= 0).tolist():
        graph.add_edge(int(wakes.parent[0, child]), child, kind="{:g}D{:+g}D".format(*wakes.kind(child)))
    return graph
