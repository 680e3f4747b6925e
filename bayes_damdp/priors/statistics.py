"""Sufficient statistics, and the one routine that counts observations into them."""

from typing import Any, NamedTuple

import jax
import numpy as np

from bayes_damdp.model import Layout, Observations
from bayes_damdp.model.records import BLOCK
from bayes_damdp.priors.numerics import Array, add_at, namespaces


class Statistics(NamedTuple):
    """What has been observed, per cell.

    Attributes
    ----------
    count
        For a transition, how often that next state followed; for a reward, how often it was paid.
    mean, squares
        The mean of the numbers seen, and their summed squared distances from it. They cover the
        leading cells that have numbers: rewards, and states binned from a reading. Where all of a cell's
        numbers were equal, ``mean`` is exactly that number and ``squares`` exactly 0.
    histogram
        For each reward cell, how often each of the values that the priors list was paid.
    """

    count: Any
    mean: Any
    squares: Any
    histogram: Any

    @classmethod
    def empty(cls, layout: Layout, values: int) -> "Statistics":
        moments = np.zeros(layout.measured), np.zeros(layout.measured)
        return cls(np.zeros(layout.size, int), *moments, np.zeros((layout.rewards, values), int))


def accumulate(statistics: Statistics, observations: Observations, values: np.ndarray) -> Statistics:
    """Add observations, as NumPy or JAX arrays. ``values`` names the histogram's columns, in order."""
    return accumulate_running(statistics, no_rounding(statistics), observations, values)[0]


def no_rounding(statistics: Statistics) -> np.ndarray:
    """Return the ``rounding`` that `accumulate_running` starts from."""
    return np.zeros((2, len(statistics.mean)))


def accumulate_running(
    statistics: Statistics, rounding: Array, observations: Observations, values: np.ndarray
) -> tuple[Statistics, Array]:
    """Do as `accumulate`, and carry along what ``rounding`` has left out of the mean and the squares.

    This is Kahan's summation. A loop needs it, since after many visits a step is below float32's last bit.
    """
    cell, value = observations.cell.ravel(), observations.value.ravel()
    xp = cell.__array_namespace__()
    if xp is np and len(cell) > (block := max(BLOCK, len(statistics.count))):
        for start in range(0, len(cell), block):
            part = Observations(cell[start : start + block], value[start : start + block])
            statistics, rounding = accumulate_running(statistics, rounding, part, values)
        return statistics, rounding
    count = statistics.count + add_at(cell, 1, len(statistics.count))
    if xp is np:  # with shapes free to change, the rest need see only the observations that carry a number
        measured = np.flatnonzero((cell >= 0) & (cell < len(statistics.mean)))
        cell, value = cell[measured].astype(np.intp), value[measured]

    # Chan's update for merging samples. No term is negative, so nothing cancels.
    size, (to_mean, to_squares) = len(statistics.mean), rounding
    before, after = statistics.count[:size], xp.maximum(count[:size], 1)
    # A new cell starts from one of its own numbers, so that equal numbers add exactly nothing.
    origin = xp.where(before == 0, _set(statistics.mean, cell, value), statistics.mean)
    distance = value - xp.take(origin, cell, mode="clip") - xp.take(to_mean, cell, mode="clip")
    step = add_at(cell, distance, size) / after
    spread = add_at(cell, (distance - xp.take(step, cell, mode="clip")) ** 2, size) + before * step**2
    to_mean, to_squares = to_mean + step, to_squares + spread
    mean, squares = origin + to_mean, statistics.squares + to_squares
    rounding = xp.stack([to_mean - (mean - origin), to_squares - (squares - statistics.squares)])
    histogram = statistics.histogram
    if len(values):
        column = xp.searchsorted(xp.asarray((values[1:] + values[:-1]) / 2), value)
        listed = xp.abs(xp.asarray(values)[column] - value) <= 1e-6 * np.abs(values).max()
        entry = xp.where(listed & (cell < len(histogram)), cell * len(values) + column, -1)
        histogram = histogram + add_at(entry, 1, histogram.size).reshape(histogram.shape)
    return Statistics(count, mean, squares, histogram), rounding


def pool(statistics: Statistics, group: Array, groups: int) -> Statistics:
    """Return the count, mean and squares of groups of measured cells, given each cell's group."""
    xp, _ = namespaces(statistics, group)
    group, empty = xp.asarray(group), xp.zeros(groups)
    count = add_at(group, 1.0 * statistics.count, groups)
    start = _set(empty, xp.where(statistics.count > 0, group, -1), statistics.mean)
    shares = statistics.count / xp.maximum(count, 1)[group]
    mean = start + add_at(group, shares * (statistics.mean - start[group]), groups)
    squares = add_at(
        group, statistics.squares + statistics.count * (statistics.mean - mean[group]) ** 2, groups
    )
    return Statistics(count, mean, squares, None)


def _set(totals: Array, cell: Array, value: Array) -> Array:
    """Set the given cells as `add_at` adds to them. Of several values for one cell, any one is kept."""
    if isinstance(cell, jax.Array):
        return (
            jax.numpy.asarray(totals)
            .at[cell]
            .set(value.astype(totals.dtype), mode="drop", wrap_negative_indices=False)
        )
    inside, totals = (cell >= 0) & (cell < len(totals)), np.array(totals, float)
    totals[cell[inside]] = value[inside]
    return totals
