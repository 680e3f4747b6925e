"""The wind's direction from several vanes. Arrays are degrees by (row, vane), with NaN for no reading."""

import numpy as np
import pandas as pd

from bayes_damdp.wind.jumps import OFFSETS, TOLERANCE, blocks_of, cheapest_path, stretches
from bayes_damdp.wind.sensors import row_mean
from bayes_damdp.wind.winds import signed

STRAY = 20.0
"""A vane this many degrees from the others is not believed."""

SCATTER, OUTLIER, JUMP = 5.0, 4.0, 100.0
"""A reading costs its squared error in units of `SCATTER` degrees, at most `OUTLIER`. A jump costs `JUMP`."""

FROZEN = 18
"""A vane that repeats itself for this many rows, while another does not, is stuck."""

NORTHERLY, LURCH = 15.0, 12.0
"""Degrees: from north, and the mean step from row to row that a real wind does not keep up."""

HOUR, RECENT = 6, 72
"""The rows of an hour, and those that stand for "as last seen"."""


def across_north(vanes: np.ndarray) -> np.ndarray:
    """Return the readings that lurch far from north and back: a logger that averages 359 and 1 gets 180."""
    found = np.zeros(vanes.shape, bool)
    for vane, own in zip(vanes.T, found.T, strict=True):
        read = signed(vane[np.isfinite(vane)])
        northerly = np.abs(read) <= NORTHERLY
        if 2 * (northerly[1:] & northerly[:-1]).sum() > northerly.sum():  # else the rows are no time series
            trips, steps = northerly.cumsum(), np.abs(signed(np.diff(read, append=read[-1])))
            lurching = (np.bincount(trips, steps) > LURCH * np.bincount(trips))[trips]
            own[np.isfinite(vane)] = lurching & (np.abs(read) > 2 * NORTHERLY)
    return found


def stuck(vanes: np.ndarray) -> np.ndarray:
    """Return the readings of vanes that stand still while others turn."""
    runs = (np.diff(vanes, axis=0, prepend=np.nan) != 0).cumsum(0)
    still = np.column_stack([np.bincount(run)[run] >= FROZEN for run in runs.T])
    return still & (np.isfinite(vanes) & ~still).any(1, keepdims=True)


def agreed(vanes: np.ndarray) -> np.ndarray:
    """Return each row's mean on the circle of the vanes that agree, or NaN where most do not."""
    centre = _central(vanes)
    turns = signed(vanes - centre[:, None])
    agreeing = np.abs(turns) <= STRAY
    mean = (centre + row_mean(np.where(agreeing, turns, np.nan))) % 360
    return np.where(2 * agreeing.sum(1) > np.isfinite(vanes).sum(1), mean, np.nan)


def aligned(vanes: np.ndarray) -> tuple[int, np.ndarray]:
    """Return a reference vane, and what each reads above the others over time, such that it ends at zero.

    That is NaN for a vane that has just left the others. The reference is the last vane, the farm's own, if
    it has readings, and otherwise the most typical of those that have not left.
    """
    relative = _disagreements(vanes, _most_typical(vanes))
    adrift = _adrift(vanes - relative)
    has_own = np.isfinite(vanes[:, -1]).any()
    reference = vanes.shape[1] - 1 if has_own else _most_typical(np.where(adrift[-1], np.nan, vanes))
    return reference, np.where(adrift, np.nan, signed(relative - relative[-1, reference]))


def _most_typical(vanes: np.ndarray) -> int:
    """Return the vane that has lately been nearest to the others."""
    return int(_remoteness(vanes[np.isfinite(vanes).any(1)][-RECENT:]).sum(0).argmin())


def _disagreements(vanes: np.ndarray, first: int) -> np.ndarray:
    """Return each vane's level over time against the others, which are first lined up with one."""
    last = np.array([_usual(signed(vane - vanes[:, first])) for vane in vanes.T])
    differences = last + _off_centre(vanes - last)
    return np.column_stack([_levels(*own) for own in zip(differences.T, last, strict=True)])


def _adrift(vanes: np.ndarray) -> np.ndarray:
    """Return the last readings of vanes that end further from the others than they stray in 99 hours of 100.

    `_levels` needs some 25 rows to believe in a jump, and this needs four.
    """
    hourly = pd.DataFrame(np.abs(_off_centre(vanes))).rolling(HOUR, min_periods=HOUR // 2).median()
    usual = np.fmax(hourly[:-RECENT].quantile(0.99), TOLERANCE)
    return (hourly.ffill() > usual)[::-1].cummin()[::-1].to_numpy()


def _off_centre(vanes: np.ndarray) -> np.ndarray:
    """Return each reading less its row's central one, or NaN where it is alone."""
    compared = np.isfinite(vanes).sum(1) > 1
    return signed(vanes - np.where(compared, _central(vanes), np.nan)[:, None])


def _remoteness(vanes: np.ndarray) -> np.ndarray:
    """Return each reading's distance from those of its row, where none counts for more than `STRAY`."""
    return sum(np.fmin(np.abs(signed(vanes - other[:, None])), STRAY) for other in vanes.T) + np.isnan(vanes)


def _central(vanes: np.ndarray) -> np.ndarray:
    """Return each row's medoid: unlike a mean or a median, it exists for vanes that point opposite ways."""
    return vanes[np.arange(len(vanes)), _remoteness(vanes).argmin(1)]


def _usual(differences: np.ndarray) -> float:
    recent = differences[np.isfinite(differences)][-RECENT:]
    return float(_central(recent[None])[0]) if len(recent) else 0.0


def _levels(differences: np.ndarray, default: float) -> np.ndarray:
    """Return a series of degrees as a few constant levels."""
    known, blocks = np.isfinite(differences), blocks_of(len(differences))
    if not known.any():
        return np.full(len(blocks), default)
    counts = np.zeros((blocks[-1] + 1, 360))
    np.add.at(counts, (blocks[known], differences[known].round().astype(int) % 360), 1)
    costs = counts @ np.minimum((signed(np.arange(360)[:, None] - OFFSETS) / SCATTER) ** 2, OUTLIER)
    levels = OFFSETS[cheapest_path(costs[:, None], JUMP)[1]]
    for stretch in stretches(levels):
        levels[stretch] = OFFSETS[costs[stretch].sum(0).argmin()]
    return levels[blocks]
