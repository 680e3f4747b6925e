"""Real-valued variables, and the grids that their tables are laid on."""

from dataclasses import dataclass

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays

USUAL_POINTS = (33, 17, 9, 5, 3)
USUAL_ENTRIES = 200_000
"""A structure's own grid is the finest of the usual ones on which no table has more entries than this."""
MAX_POINTS = 4097


@dataclass(frozen=True)
class Interval:
    """The real numbers from ``low`` to ``high``, as a variable's states or actions, or as a context.

    A state that would pass an end stays at it. A logged number may lie outside by up to the interval's
    width, and is learned from as it is; one further out is refused as a mistake.

    Parameters
    ----------
    low, high
        The ends.

    Examples
    --------
    >>> graph = nx.DiGraph()
    >>> graph.add_node("tank", states=bd.Interval(0, 10), actions=bd.Interval(-1, 1))
    >>> bd.Structure(graph, share="none", reward_range=(0, 1)).nodes["tank"].state.interval
    Interval(low=0.0, high=10.0)
    """

    low: float
    high: float

    def __post_init__(self) -> None:
        low, high = arrays.numbers([self.low, self.high], "an Interval's pair of ends", (2,)).tolist()
        if high - low <= 1e-4 * max(abs(low), abs(high)):
            raise InputError(
                f"an Interval needs low < high, and a width of over 1/10,000 of its ends, not {low:g} to "
                f"{high:g}" + ": measure from an origin that is nearer" * (low < high)
            )
        vars(self).update(low=low, high=high)

    def __str__(self) -> str:
        return f"[{self.low:.12g},{self.high:.12g}]"

    def grid(self, points: int) -> "Grid":
        """Return so many evenly spaced points, from end to end."""
        return Grid(np.linspace(self.low, self.high, points).tolist())

    def excludes(self, values: np.ndarray | float) -> np.ndarray:
        """Return which numbers are more than its width outside it. NaN is not."""
        return np.abs(values - (self.low + self.high) / 2) > 1.5 * (self.high - self.low)


class Grid(tuple[float, ...]):
    """The labels of a real variable: evenly spaced points, between which planners interpolate."""

    @property
    def interval(self) -> Interval:
        return Interval(self[0], self[-1])

    @property
    def step(self) -> float:
        """The distance between neighbours."""
        return (self[-1] - self[0]) / (len(self) - 1)

    @property
    def edges(self) -> np.ndarray:
        """Where one point stops being the nearest."""
        return np.array(self[1:]) - self.step / 2
