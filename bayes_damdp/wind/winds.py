"""Wind conditions, and the few directions that stand for a spread of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays

MAX_CONDITIONS = 10_000
MAX_DIRECTION_SD = 15.0


class Wind(NamedTuple):
    """The undisturbed wind, in FLORIS's terms. Many of them are an array with these three columns.

    Attributes
    ----------
    direction
        Degrees clockwise from north that it comes from: 270 is a west wind.
    speed
        Metres per second, at the farm's reference height.
    turbulence
        The turbulence intensity, as a fraction.
    """

    direction: float
    speed: float
    turbulence: float = 0.06


def grid(directions: ArrayLike, speeds: ArrayLike, turbulences: ArrayLike = 0.06) -> np.ndarray:
    """Return every combination of the given numbers.

    Parameters
    ----------
    directions, speeds, turbulences
        One number or several of each, as in `Wind`.

    Returns
    -------
    numpy.ndarray
        Rows of `Wind`, without repeats.

    Examples
    --------
    >>> bd.wind.grid([355, 360], 8).tolist()
    [[355.0, 8.0, 0.06], [0.0, 8.0, 0.06]]
    """
    named = zip(Wind._fields, (directions, speeds, turbulences), strict=True)
    axes = [arrays.numbers(values, f"the wind's {name}").ravel() for name, values in named]
    if np.prod([float(len(axis)) for axis in axes]) > MAX_CONDITIONS:
        raise InputError(f"a grid may have {MAX_CONDITIONS:,} wind conditions at most")
    return distinct(np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 3))


def as_winds(winds: ArrayLike) -> np.ndarray:
    """Return one `Wind` or many as checked rows, with directions from 0 up to 360."""
    rows = np.atleast_2d(arrays.numbers(winds, "the wind conditions"))
    if rows.ndim != 2 or rows.shape[1] != 3 or not len(rows):
        raise InputError("give one or more winds, each a direction, a speed and a turbulence intensity")
    for speed in rows[(rows[:, 1] <= 0) | (rows[:, 1] > 100), 1]:
        raise InputError(f"a wind speed must be above 0 and at most 100 m/s, not {speed:g}")
    for turbulence in rows[(rows[:, 2] <= 0) | (rows[:, 2] >= 1), 2]:
        raise InputError(f"a turbulence intensity is a fraction such as 0.06, not {turbulence:g}")
    rows[:, 0] %= 360
    return rows


def distinct(winds: ArrayLike) -> np.ndarray:
    """Return checked rows without repeats, in their order."""
    rows = as_winds(winds)
    first = np.unique(rows, axis=0, return_index=True)[1]
    if len(first) > MAX_CONDITIONS:
        raise InputError(f"a table may have {MAX_CONDITIONS:,} wind conditions at most")
    return rows[np.sort(first)]


def signed(degrees: ArrayLike) -> np.ndarray:
    """Return angles from -180 up to 180."""
    return np.add(degrees, 180) % 360 - 180


def between(value: float, name: str, low: float, high: float) -> float:
    """Return a setting that must be a number from ``low`` to ``high``."""
    number = float(arrays.numbers(value, name, ()))
    if not low <= number <= high:
        raise InputError(f"{name} must be from {low:g} to {high:g}, not {number:g}")
    return number


def direction_spread(sd: float, name: str) -> float:
    """Return a checked standard deviation of the direction."""
    return between(sd, name, 0, MAX_DIRECTION_SD)


def direction_rule(sd: float) -> tuple[np.ndarray, np.ndarray]:
    """Return five turns of the wind, in degrees, and weights with a Normal's moments up to the fifth.

    The turns are at least 3 degrees apart, since they also probe for a biased vane.

    Examples
    --------
    >>> turns, weights = direction_rule(3)
    >>> turns.tolist(), (12 * weights).round(6).tolist()
    ([0.0, -3.0, 3.0, -6.0, 6.0], [6.0, 2.0, 2.0, 1.0, 1.0])
    """
    spacing = max(sd, 3.0)
    variance = (sd / spacing) ** 2
    far = max((3 * variance**2 - variance) / 24, 0)  # a narrow spread keeps only its variance
    near = variance / 2 - 4 * far
    return spacing * np.array([0.0, -1, 1, -2, 2]), np.array([1 - 2 * (near + far), near, near, far, far])


def spread(winds: ArrayLike, yaws: np.ndarray, sd: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows of winds and yaws once for each turn that has some weight, and those weights."""
    turns, weights = direction_rule(sd)
    turned = np.broadcast_to(winds, (len(yaws), 3)) + np.outer(turns[weights > 0], [1, 0, 0])[:, None]
    return turned.reshape(-1, 3), np.tile(yaws, (len(turned), 1)), weights[weights > 0]
