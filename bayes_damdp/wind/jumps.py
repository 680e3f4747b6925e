"""An offset round the circle that is constant but for rare jumps, found by the Viterbi algorithm."""

import numpy as np

from bayes_damdp.wind.winds import signed

OFFSETS = np.arange(-179, 181)
TOLERANCE = 5
"""Degrees. A smaller step is a vane's wandering, and the regression learns what is left of so much."""

MAX_BLOCKS = 4000


def blocks_of(rows: int) -> np.ndarray:
    """Return the block of each row. Offsets change only between blocks, which bounds time and memory."""
    return np.arange(rows) * min(rows, MAX_BLOCKS) // rows


def cheapest_path(costs: np.ndarray, jump: float) -> tuple[int, np.ndarray]:
    """Return the best variant and each block's place in `OFFSETS`, for costs by (block, variant, offset)."""
    totals = np.zeros(costs.shape[1:])
    jumped, origins = np.zeros(costs.shape, bool), np.zeros(costs.shape[:2], int)
    for at, cost in enumerate(costs):
        afresh = totals.min(1, keepdims=True) + jump
        jumped[at], origins[at] = totals > afresh, totals.argmin(1)
        totals = np.minimum(totals, afresh) + cost
    variant, offset = np.unravel_index(totals.argmin(), totals.shape)
    path = np.zeros(len(costs), int)
    for at in reversed(range(len(costs))):
        path[at], offset = offset, origins[at, variant] if jumped[at, variant, offset] else offset
    return int(variant), path


def stretches(offsets: np.ndarray) -> list[slice]:
    """Cut a series of degrees where it has moved by `TOLERANCE`, and around its NaNs."""
    starts = [0]
    for at in np.flatnonzero(np.diff(np.nan_to_num(offsets, nan=999))) + 1:
        if not abs(signed(offsets[at] - offsets[starts[-1]])) < TOLERANCE:
            starts.append(int(at))
    return list(map(slice, starts, [*starts[1:], len(offsets)]))
