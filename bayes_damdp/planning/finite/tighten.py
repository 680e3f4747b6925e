"""Lowering a split backup's bound by fitting its shifts.

The bound is convex in the shifts, and smooth once log-sum-exp stands in for each maximum. Nothing here has
to converge: the bound is computed again with true maxima, and holds for any shifts.
"""

from collections.abc import Callable
from functools import cache

import jax
import numpy as np

from bayes_damdp.planning.finite.gradient import SmoothedProgram

STEPS = 40
# The first and last temperature and step size, in units of the gap per node. Unlike the rewards' spread, that
# knows nothing of what is never paid.
TEMPERATURES = 1.25, 0.1
STEP_SIZES = 0.9, 0.06
LARGEST_IN_FLOAT32 = 100_000
"""In the same units. Beside a larger reward or shift, float32 would round by a tenth of a temperature."""


def tighten(
    smooth: SmoothedProgram, model: np.ndarray, rewards: int, shifts: np.ndarray, gap: float
) -> np.ndarray:
    """Return better shifts, by Adam as the temperature falls. ``model`` opens with ``rewards`` rewards.

    Adam scales each cell's step by its own gradients, which differ by orders of magnitude between common
    and rare states. L-BFGS, which does not, ends at a higher bound.
    """
    start, update = _adam()
    double = max(np.abs(model[:rewards]).max(), np.abs(shifts).max()) > LARGEST_IN_FLOAT32 * gap
    real = np.float64 if double else np.float32
    shifts, moments = shifts / gap, start(np.zeros(len(shifts), np.float32))
    schedule = zip(np.geomspace(*TEMPERATURES, STEPS), np.geomspace(*STEP_SIZES, STEPS), strict=True)
    for temperature, size in schedule:
        scaled = np.concatenate([model[:rewards] / (gap * temperature), model[rewards:]])
        with jax.enable_x64(bool(double)):
            _, gradient = smooth(
                {"model": scaled.astype(real), "shifts": (shifts / temperature).astype(real)}
            )
        direction, moments = update(gradient.astype(np.float32), moments)
        shifts -= size * np.asarray(direction)
    return shifts * gap


@cache
def _adam() -> list[Callable]:
    import optax  # slow to import, and only bounded planning needs it

    return list(map(jax.jit, optax.scale_by_adam(b1=0.8, b2=0.9, eps=1e-6)))
