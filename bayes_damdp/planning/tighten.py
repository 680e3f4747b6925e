"""Lowering a split backup's bound by fitting its shifts.

The bound is convex in the shifts, and smooth once log-sum-exp stands in for each maximum. Nothing here has
to converge: the bound is computed again with true maxima, and holds for any shifts.
"""

import numpy as np

from bayes_damdp.planning.smooth import Smooth

STEPS = 40
# The first and last temperature and step size, as shares of a node's spread of rewards.
TEMPERATURES = 0.025, 0.002
STEP_SIZES = 0.018, 0.0012
MOMENTUM, SQUARES_MOMENTUM = 0.8, 0.9


def tighten(smooth: Smooth, model: np.ndarray, rewards: int, shifts: np.ndarray, spread: float) -> np.ndarray:
    """Return better shifts, by Adam as the temperature falls. ``model`` opens with ``rewards`` rewards.

    Adam scales each cell's step by its own gradients, which differ by orders of magnitude between common
    and rare states. L-BFGS, which does not, ends at a higher bound.
    """
    shifts, mean, squares = shifts / spread, np.zeros(len(shifts)), np.zeros(len(shifts))
    schedule = zip(np.geomspace(*TEMPERATURES, STEPS), np.geomspace(*STEP_SIZES, STEPS), strict=True)
    for step, (temperature, size) in enumerate(schedule, 1):
        scaled = np.concatenate([model[:rewards] / (spread * temperature), model[rewards:]])
        _, gradient = smooth(
            {"model": scaled.astype(np.float32), "shifts": (shifts / temperature).astype(np.float32)}
        )
        mean += (1 - MOMENTUM) * (gradient - mean)
        squares += (1 - SQUARES_MOMENTUM) * (gradient**2 - squares)
        shifts -= (
            size * mean / (1 - MOMENTUM**step) / (np.sqrt(squares / (1 - SQUARES_MOMENTUM**step)) + 1e-6)
        )
    return shifts * spread
