"""Where north is in the logged directions, found from the wakes.

Each row's turbines are compared with one another, which needs no free-stream speed and so no direction.
That pattern is matched with the model's at every offset round the circle, and over time.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d

from bayes_damdp.errors import InputError
from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import batches
from bayes_damdp.wind.jumps import OFFSETS, TOLERANCE, blocks_of, cheapest_path, stretches
from bayes_damdp.wind.wakes import find_wakes
from bayes_damdp.wind.winds import grid, signed

DEPTHS = np.array([0.5, 0.75, 1.0, 1.3], np.float32)
"""The site's wakes may be this many times as deep as the model's."""

MISFIT = 0.03
"""The scatter of log speeds below which one offset is no better than another: no model is that good."""

MARGIN, JUMP = 5.0, 12.0
"""The cost that rules an offset out, and that of a jump, where rows are independent."""

NEGLIGIBLE = 2
"""Degrees. Errors in the model's wakes can pass for so small an offset."""

LEAST_EXPLAINED = 0.6
"""The layout's wakes must explain this share of how the turbines differ from sector to sector."""

LATE, LEAST_LATE_JUMP = 144, 9
"""The last rows that are searched for a recent jump, and its least degrees: vanes stray by less for hours."""

LONGEST_MEMORY = 12.0
SECTOR, FULL_SECTOR = 10, 20
YAW_STEP = 15


class North(NamedTuple):
    """Each row's logged direction less the true one, or NaN; and the row from which the rest confirm it."""

    offsets: np.ndarray
    confirmed: int


class _Pattern(NamedTuple):
    """Each turbine's log speed less its row's mean, where it is ``known``, and the model's log speeds.

    The ``table`` has axes (parent's yaw, direction, turbine), and ``levels`` are places on the first.
    """

    directions: np.ndarray
    levels: np.ndarray
    faulty: np.ndarray
    known: np.ndarray
    measured: np.ndarray
    table: np.ndarray
    parents: np.ndarray

    def modelled(self, offsets: np.ndarray) -> np.ndarray:
        """Return the model's pattern at one offset for each row."""
        directions = (self.directions - offsets) % 360
        levels = np.take_along_axis(self.levels, self.parents[directions], 1)
        return _centred(self.table[levels, directions[:, None], np.arange(levels.shape[1])], self.known)

    def squares(self, rows: np.ndarray) -> np.ndarray:
        """Return the mean squared misfit by (row, depth, offset). A faulty turbine may cast a wake or not."""
        measured, known = self.measured[rows, :, None], self.known[rows, :, None].astype(np.float32)
        counts, size = known.sum(1, keepdims=True), self.parents.size
        cast = self.table.take(size * self.levels[rows][:, self.parents] + np.arange(size).reshape(360, -1))
        options = [cast, cast * ~self.faulty[rows][:, self.parents]] if self.faulty[rows].any() else [cast]
        squares = [
            DEPTHS[:, None] ** 2 * (one**2 @ known - (one @ known) ** 2 / counts).mT
            - 2 * DEPTHS[:, None] * (one @ measured).mT
            for one in options
        ]
        by_direction = (np.min(squares, 0) + (measured**2).sum(1, keepdims=True)) / (counts - 1)
        return np.take_along_axis(by_direction, (self.directions[rows, None, None] - OFFSETS) % 360, -1)


def find_north(
    farm: Farm, winds: np.ndarray, yaws: np.ndarray, powers: np.ndarray, direction_sd: float
) -> North:
    """Return the offsets of rows in order of time, or refuse them if the last offset is not settled.

    A faulty turbine's power is NaN, and so is a direction that is not known.
    """
    known = (farm.by_type(PowerCurve.informative, powers) > 0) & farm.online
    telling = np.flatnonzero((known.sum(1) > 1) & np.isfinite(winds[:, 0]))
    if not len(telling):
        raise InputError("north cannot be checked: no row has two turbines between cut-in and rated power")
    pattern = _pattern(farm, winds[telling], yaws[telling], powers[telling], known[telling], direction_sd)
    blocks = blocks_of(len(telling))
    costs = _costs(pattern, blocks)
    depth, path = cheapest_path(costs, 2 * JUMP)
    memory = _memory(pattern, DEPTHS[depth] * pattern.modelled(OFFSETS[path][blocks]))
    costs /= memory
    depth, path = cheapest_path(costs, JUMP)
    parts, found = _lasting(OFFSETS[path], blocks), np.full(len(costs), np.nan)
    for part in parts:
        own, rows = costs[part].sum(0).min(0), (part.start <= blocks) & (blocks < part.stop)
        best = int(OFFSETS[own.argmin()])
        doubt = _misplaced(pattern, rows, best, own.min(), memory) or _ambiguous(own, best)
        if part is parts[-1] and (doubt := doubt or _late_jump(pattern, rows, depth, best, memory)):
            which = "since it seems to have jumped" if part.start else "that compare turbines"
            raise InputError(f"north cannot be settled from the {rows.sum():,} rows {which}: {doubt}")
        if not doubt:
            found[part] = 0 if abs(best) <= NEGLIGIBLE and len(parts) == 1 else best
    since = np.cumsum(costs[::-1, depth], 0)[::-1]
    far = np.abs(signed(OFFSETS - best)) > 2 * TOLERANCE
    confirmed = np.flatnonzero(since[:, far].min(1) > since[:, ~far].min(1) + MARGIN).max(initial=part.start)
    latest = np.searchsorted(telling, np.arange(len(powers))).clip(max=len(telling) - 1)
    return North(found[blocks][latest], int(telling[np.searchsorted(blocks, confirmed)]))


def _lasting(offsets: np.ndarray, blocks: np.ndarray) -> list[slice]:
    """Return the stretches of the blocks' offsets. A small, late step is a vane's straying, and no jump."""
    *earlier, last = stretches(offsets)
    small = earlier and abs(signed(offsets[-1] - offsets[last.start - 1])) < LEAST_LATE_JUMP
    if small and (blocks >= last.start).sum() < LATE:
        last = slice(earlier.pop().start, last.stop)
    return [*earlier, last]


def _misplaced(pattern: _Pattern, rows: np.ndarray, best: int, cost: float, memory: float) -> str:
    """Say so if the wakes are not where the layout puts them, even at the best offset."""
    advice = "Check the coordinates, the turbines' order, and that the farm has every turbine nearby"
    measured, known = pattern.measured[rows], pattern.known[rows]
    if np.log(MISFIT**2 + (measured**2).sum(1) / (known.sum(1) - 1)).sum() / memory < cost + MARGIN:
        return (
            f"at no offset of the direction do they show the layout's wakes. {advice}, "
            "or add data from winds that put one turbine behind another"
        )
    sectors = pattern.directions[rows] // SECTOR
    seen, expected, counts = (
        pd.DataFrame(values).groupby(sectors).sum().to_numpy()
        for values in (measured, pattern.modelled(np.full(len(rows), best))[rows], known)
    )
    weights = np.minimum(counts, FULL_SECTOR) / np.maximum(counts, 1) ** 2  # of the sums, as means
    misfit = min((weights * (seen - depth * expected) ** 2).sum() for depth in DEPTHS)
    share = 1 - misfit / (weights * seen**2).sum()
    if share < LEAST_EXPLAINED:
        return (
            f"the wakes are not where the layout puts them. At the best offset, {best:+d} degrees, "
            f"it explains {max(share, 0):.0%} of how the turbines differ by direction. {advice}"
        )
    return ""


def _ambiguous(costs: np.ndarray, best: int) -> str:
    """Say so if an offset far from the best one costs little more."""
    rival = max(OFFSETS[costs < costs.min() + MARGIN], key=lambda offset: abs(signed(offset - best)))
    if abs(signed(rival - best)) <= TOLERANCE:
        return ""
    return (
        f"the wakes fit directions logged {best:+d} degrees off about as well as {rival:+d}. "
        "Add data from winds to both sides of a wake"
    )


def _late_jump(pattern: _Pattern, rows: np.ndarray, depth: int, best: int, memory: float) -> str:
    """Say so if the rows since some moment favour another offset, though too little to settle it.

    A vane that is reset also makes the logged direction step, so a rare step of the same size counts too.
    """
    rows, jumps = np.flatnonzero(rows)[1:][-LATE:], signed(OFFSETS - best)
    if not len(rows):
        return ""
    costs = np.log(MISFIT**2 + pattern.squares(rows)[:, depth]) / memory
    wakes = np.cumsum((costs[:, jumps == 0] - costs)[::-1], 0)[::-1]
    steps = signed(np.diff(pattern.directions))
    rarity = -2 * np.log(np.bincount(np.abs(steps), minlength=181)[::-1].cumsum()[::-1].clip(1) / len(steps))
    own = steps[rows - 1, None]
    evidence = wakes + np.maximum(rarity[np.abs(own)] - rarity[np.abs(signed(own - jumps))], MARGIN)
    hints = evidence[:, np.abs(jumps) >= LEAST_LATE_JUMP].max(1)
    if hints.max() <= JUMP:
        return ""
    return (
        f"directions are logged {best:+d} degrees off, but the last {len(rows) - hints.argmax()} hint at a "
        "jump. Add later data, or leave those rows out if a fault explains them"
    )


def _centred(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    values = np.where(known, values, 0)
    return known * (values - values.sum(-1, keepdims=True) / known.sum(-1, keepdims=True))


def _pattern(
    farm: Farm, winds: np.ndarray, yaws: np.ndarray, powers: np.ndarray, known: np.ndarray, sd: float
) -> _Pattern:
    """Tabulate the wakes in the median wind. A turbine's are as if all were yawed as its parent is."""
    speeds = farm.by_type(PowerCurve.speed, powers) / farm.by_type(PowerCurve.yaw_factor, yaws) / farm.free
    speed = np.median(np.where(known, speeds, 0).max(1))
    circle = grid(np.arange(360), speed, np.median(winds[:, 2]))
    solved = YAW_STEP * np.arange(yaws.min() // YAW_STEP, yaws.max() // YAW_STEP + 2)
    flows = np.array([farm.flow(circle, np.full(len(farm), yaw)).speeds for yaw in solved])
    table = gaussian_filter1d(np.log(np.fmax(flows / farm.free / speed, 0.05)), max(sd, 0.1), 1, mode="wrap")
    return _Pattern(
        directions=winds[:, 0].round().astype(int) % 360,
        levels=(yaws - yaws.min()).astype(np.int32),
        faulty=np.isnan(powers) & farm.online,
        known=known,
        measured=_centred(np.log(np.where(known, speeds, 1)), known).astype(np.float32),
        table=make_interp_spline(solved, table, 1)(np.arange(yaws.min(), yaws.max() + 1)).astype(np.float32),
        parents=np.vstack([find_wakes(farm, part).parent for part in batches(circle[:, 0], len(farm))]),
    )


def _costs(pattern: _Pattern, blocks: np.ndarray) -> np.ndarray:
    """Return the misfit by (block, depth, offset). Its log keeps wild rows from ruling."""
    costs = np.zeros((blocks[-1] + 1, len(DEPTHS), len(OFFSETS)))
    for rows in batches(np.arange(len(blocks)), 8 * pattern.known.shape[1]):
        own, starts = np.unique(blocks[rows], return_index=True)
        costs[own] += np.add.reduceat(np.log(MISFIT**2 + pattern.squares(rows)), starts)
    return costs


def _memory(pattern: _Pattern, modelled: np.ndarray) -> float:
    """Return how many rows count as one, from the correlation of neighbouring rows' residuals."""
    residuals = pattern.measured - modelled
    variance = (residuals**2).sum() + MISFIT**2 / 10 * pattern.known.sum()
    correlation = max((residuals[1:] * residuals[:-1]).sum() / variance, 0)
    return min((1 + correlation) / (1 - correlation), LONGEST_MEMORY)
