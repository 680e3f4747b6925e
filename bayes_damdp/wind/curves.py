"""A type of turbine's power, as a function of one effective wind speed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError

SPEEDS = np.arange(1, 801) / 20
YAWS = np.arange(-60.0, 61.0)
INFORMATIVE = 0.02, 0.95
"""Between these shares of its rated power, a turbine's power tells its wind speed."""


class PowerCurve(NamedTuple):
    """Power is ``power(rotor speed * yaw_factor(yaw))``, as in FLORIS's cosine-loss model.

    For other operation models this is exact at zero yaw, and at any yaw at 40% of rated power.

    Attributes
    ----------
    speeds, powers
        The curve at zero yaw, from rotor-average speed to watts.
    factors
        What yaw does to the effective speed, at each of `YAWS`.
    free
        The rotor-average speed of an unwaked turbine, over the speed at the reference height.
    """

    speeds: np.ndarray
    powers: np.ndarray
    factors: np.ndarray
    free: float

    @property
    def rated(self) -> float:
        return float(self.powers.max())

    @property
    def cut_out(self) -> float:
        """The highest speed at which it runs."""
        return float(self.speeds[self.powers > 0][-1])

    def power(self, speeds: np.ndarray) -> np.ndarray:
        """Return the power at effective speeds."""
        return np.interp(speeds, self.speeds, self.powers)

    def speed(self, powers: np.ndarray) -> np.ndarray:
        """Return the least effective speed that gives each power."""
        rising = slice(max(np.argmax(self.powers > 0) - 1, 0), np.argmax(self.powers) + 1)
        return np.interp(powers, np.maximum.accumulate(self.powers[rising]), self.speeds[rising])

    def yaw_factor(self, yaws: np.ndarray) -> np.ndarray:
        """Return the effective speed over the rotor's."""
        return np.interp(yaws, YAWS, self.factors)

    def informative(self, powers: np.ndarray) -> np.ndarray:
        """Return which powers tell the wind speed. NaN does not."""
        return (powers > INFORMATIVE[0] * self.rated) & (powers < INFORMATIVE[1] * self.rated)


def tabulate(
    name: str, flow: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
) -> PowerCurve:
    """Return the curve of the one turbine whose ``flow(winds, yaws)`` this is."""

    def run(speeds: np.ndarray, yaws: np.ndarray) -> list[np.ndarray]:
        winds = np.stack(np.broadcast_arrays(270, speeds, 0.06), -1)
        return [np.nan_to_num(column[:, 0]) for column in flow(winds, yaws[:, None])]

    speeds, powers = run(SPEEDS, np.zeros(1))
    if powers.max() <= 0:
        raise InputError(f"turbine type {name!r} makes no power at any wind speed")
    at = np.argmax(powers >= 0.4 * powers.max())
    curve = PowerCurve(speeds, powers, np.ones(len(YAWS)), speeds[at] / SPEEDS[at])
    return curve._replace(factors=curve.speed(run(SPEEDS[at : at + 1], YAWS)[1]) / speeds[at])
