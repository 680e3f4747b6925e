"""Telling from counts, means and squares alone that a class's rewards take just two values."""

from typing import NamedTuple

import numpy as np

from bayes_damdp.priors.numerics import Array, add_at, namespaces
from bayes_damdp.priors.statistics import Statistics

TOLERANCE = 1e-4
"""The relative error that statistics kept in float32 may have."""
ROUNDING = 1e-7


def variation(seen: Statistics, width: Array) -> Array:
    """Return the squares, with 0 where rewards differ only in that some went through float32."""
    rounding = ROUNDING * namespaces(seen)[0].minimum(abs(seen.mean), width)
    return seen.squares * (seen.squares > seen.count * rounding**2)


class Coins(NamedTuple):
    """By class: whether its rewards are coin flips, and the two values. By entry: the count of each value.

    ``free`` is, by class and value, whether that value is known only from the data.
    """

    found: np.ndarray
    values: np.ndarray
    free: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, owner: np.ndarray, seen: Statistics, ends: np.ndarray) -> "Coins":
        """Try the ``ends`` of each class's range, and then the two values that its moments imply.

        Means are measured from their class's average.
        """
        ranged, implied = (_tried(owner, seen, values) for values in (ends, _implied(owner, seen, ends)))
        # Any two rewards take two values: it says something only once one of them repeats.
        found = ranged[0] | (implied[0] & (add_at(owner, seen.count, len(ends)) > 2))
        values = np.where((found & ~ranged[0])[:, None], implied[1], ends)
        counts = np.where(ranged[0][owner, None], ranged[2], implied[2]) * found[owner, None]
        return cls(found, values, ~np.isclose(values, ends, 0, 1e-9), counts)


def _implied(owner: np.ndarray, seen: Statistics, ends: np.ndarray) -> np.ndarray:
    """Return the only values that could fit.

    If rewards are a or b, then x² = (a + b) x - ab, so the entries' mean squares are linear in their means.
    Where all means are equal that leaves a choice, and one value is taken to be an end of the range.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return add_at(owner, values, len(ends))

    squares = seen.squares + seen.count * seen.mean**2
    variance, between = total(squares) / np.maximum(total(seen.count), 1), total(seen.count * seen.mean**2)
    far = np.where(ends.sum(1) > 0, ends[:, 1], ends[:, 0])
    near = np.where(variance > 0, ends.sum(1) - far, far)
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = np.where(
            between > 1e-12 * total(squares), total(squares * seen.mean) / between, near - variance / near
        )
        return np.nan_to_num(slope[:, None] + np.sqrt(slope**2 + 4 * variance)[:, None] * [-1, 1]) / 2


def _tried(
    owner: np.ndarray, seen: Statistics, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return by class whether the values fit, the values, and each entry's counts of them."""
    (low, high), count = values[owner].T, seen.count
    gap = np.maximum(high - low, 1e-150)
    exact = np.clip(count * (seen.mean - low) / gap, -1, count + 1)
    heads = np.clip(np.round(exact), 0, count)
    rarer, variance = np.minimum(heads, count - heads), heads * (count - heads) / np.maximum(count, 1)
    fits = np.abs(exact - heads) <= TOLERANCE * (rarer + 0.01) + ROUNDING * count
    fits &= np.abs(seen.squares / gap**2 - variance) <= TOLERANCE * variance
    found = (add_at(owner, 1.0 * ~fits, len(values)) == 0) & (values[:, 1] > values[:, 0])
    return found, values, np.stack([count - heads, heads], 1)
