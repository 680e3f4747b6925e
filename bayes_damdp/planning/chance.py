"""Rows of probabilities: reading a user's, and drawing from them."""

from collections.abc import Callable, Mapping
from itertools import accumulate

import numpy as np

from bayes_damdp.model import arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.planning.recorded.kernels import SHORT_AXIS, Array

type Choice = Label | Mapping[Label, float]
"""An action's label, or the probability of each of some labels."""
type Luck = int | np.random.Generator | None
"""What a stochastic policy draws with: a seed, a generator, or None for a fresh one."""


def as_row(choice: Choice, index: Callable[[Label], int], size: int, where: str) -> np.ndarray:
    """Return the probability of each of ``size`` actions, given the ``index`` of a label."""
    row = np.zeros(size)
    if not isinstance(choice, Mapping):
        row[index(choice)] = 1
        return row
    chances = arrays.probabilities(list(choice.values()), f"the probabilities of {where}", (len(choice),))
    np.add.at(row, [index(label) for label in choice], chances)
    return row


def draw_outcomes(vector: Array, rows: Array, sizes: Array, most: int | np.integer, uniforms: Array) -> Array:
    """Draw from the rows of ``vector`` that start at ``rows``, of ``sizes`` outcomes and ``most`` at most.

    It runs in JAX if ``uniforms`` is a JAX array, and otherwise in NumPy.
    """
    xp, outcomes = uniforms.__array_namespace__(), np.arange(most, dtype=np.int32)
    chances = xp.take(vector, rows[..., None] + outcomes, mode="clip") * (outcomes < sizes[..., None])
    short = most <= SHORT_AXIS
    totals = xp.stack(list(accumulate(xp.unstack(chances, axis=-1))), -1) if short else chances.cumsum(-1)
    # Scaling by the row's own total means that rounding never picks an outcome of probability 0.
    return (totals[..., :-1] <= uniforms[..., None] * totals[..., -1:]).sum(-1, dtype="int32")
