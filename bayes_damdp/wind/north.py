"""Where north is in the logged directions, found from the wakes.

Each row's turbines are compared with one another, which needs no free-stream speed and so no direction.
That pattern is matched with the model's at every offset round the circle, and the Viterbi algorithm finds
the offsets over time, at a price for each jump.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from bayes_damdp.errors import InputError
from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.wakes import find_wakes
from bayes_damdp.wind.winds import grid

OFFSETS = np.arange(-179, 181)
DEPTHS = np.array([0.5, 0.75, 1.0, 1.3])
"""The site's wakes may be this many times as deep as the model's."""

YAW_LEVELS = np.arange(-45.0, 46, 15)
MISFIT = 0.03
"""The scatter of log speeds below which one offset is no better than another: no model is that good."""

MARGIN, JUMP = 5.0, 12.0
"""The cost that rules an offset out, and that of a jump, where rows are independent."""

TOLERANCE = 5
"""Degrees. The regression learns what is left of an offset up to about this size."""

NEGLIGIBLE = 2
"""Degrees. Errors in the model's wakes can pass for so small an offset."""

LONGEST_MEMORY = 12.0
MAX_BLOCKS = 4000
PAIRS_PER_BATCH = 5000


class Stretch(NamedTuple):
    """A run of rows in order of time, with the logged direction less the true one in degrees.

    ``start`` says where it begins, and ``offset`` is NaN where the wakes do not settle it.
    """

    start: str
    rows: int
    offset: float


class _Pattern(NamedTuple):
    """Each turbine's log speed, where it is ``known``, and the model's by (yaw, direction, turbine)."""

    directions: np.ndarray
    yaws: np.ndarray
    faulty: np.ndarray
    known: np.ndarray
    measured: np.ndarray
    levels: np.ndarray
    table: np.ndarray
    parents: np.ndarray

    def modelled(self, rows: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's pattern by (row, offset, turbine), with and without faulty turbines' wakes."""
        directions, each = (self.directions[rows, None] - offsets) % 360, np.arange(self.yaws.shape[1])
        upstream = np.arange(len(rows))[:, None, None], self.parents[directions]
        place = np.interp(self.yaws[rows], self.levels, np.arange(len(self.levels)))[upstream]
        below = place.astype(int)
        low, high = (
            self.table[level, directions[..., None], each]
            for level in (below, np.minimum(below + 1, len(self.levels) - 1))
        )
        waked, known = low + (place - below) * (high - low), self.known[rows, None]
        return _centred(waked, known), _centred(waked * ~self.faulty[rows][upstream], known)


def find_offsets(
    farm: Farm, winds: np.ndarray, yaws: np.ndarray, powers: np.ndarray, direction_sd: float
) -> np.ndarray:
    """Return each row's logged direction less the true one, or NaN where the wakes do not settle it.

    Rows are in order of time, and a faulty turbine's power is NaN. The last offset must be settled.
    """
    known = (farm.by_type(PowerCurve.informative, powers) > 0) & farm.online
    telling = np.flatnonzero(known.sum(1) > 1)
    if not len(telling):
        raise InputError("north cannot be checked: no row has two turbines between cut-in and rated power")
    pattern = _pattern(farm, winds[telling], yaws[telling], powers[telling], known[telling], direction_sd)
    size = -(-len(telling) // MAX_BLOCKS)
    costs = _costs(pattern, size)
    depth, path, _ = _viterbi(costs, 2 * JUMP)
    memory = _memory(pattern, DEPTHS[depth], OFFSETS[path].repeat(size)[: len(telling)])
    costs /= memory
    depth, path, ends = _viterbi(costs, JUMP)
    flat = np.log(MISFIT**2 + (pattern.measured**2).sum(1) / (pattern.known.sum(1) - 1)) / memory
    offsets, edges = np.full(len(powers), np.nan), _edges(path)
    for first, last in pairwise(edges):
        own = costs[first:last].sum(0).min(0)
        rows, best = flat[first * size : last * size], OFFSETS[own.argmin()]
        plausible = own < own.min() + MARGIN
        doubt = _doubt(best, plausible, rows.sum() - own.min())
        if last == len(path):
            doubt = doubt or _late_jump(best, ends)
            if doubt:
                which = "since it seems to have jumped" if first else "that compare turbines"
                raise InputError(f"north cannot be settled from the {len(rows):,} rows {which}: {doubt}")
        if not doubt:
            start = telling[first * size] if first else 0
            stop = telling[last * size] if last < len(path) else None
            offsets[start:stop] = 0 if abs(best) <= NEGLIGIBLE and len(edges) == 2 else best
    return offsets


def _doubt(best: int, plausible: np.ndarray, explained: float) -> str:
    """Return why a stretch's best offset is not to be trusted, or nothing."""
    if explained < MARGIN:
        return (
            "at no offset of the direction do they show the layout's wakes. Check the coordinates and the "
            "turbines' order, or add data from winds that put one turbine behind another"
        )
    rival = _farthest(best, plausible)
    if _apart(rival, best) > TOLERANCE:
        return (
            f"the wakes fit directions logged {best:+d} degrees off about as well as {rival:+d}. "
            "Add data from winds to both sides of a wake"
        )
    return ""


def _late_jump(best: int, ends: np.ndarray) -> str:
    rival = _farthest(best, ends < ends.min() + MARGIN)
    if _apart(rival, best) <= 2 * TOLERANCE:
        return ""
    return (
        f"directions are logged {best:+d} degrees off, but the last rows hint at a jump. "
        "Add later data, or leave those rows out if a fault explains them"
    )


def _apart(one: np.ndarray | int, other: np.ndarray | int) -> np.ndarray:
    return np.abs((np.subtract(one, other) + 180) % 360 - 180)


def _farthest(best: int, chosen: np.ndarray) -> int:
    return int(OFFSETS[chosen][_apart(OFFSETS[chosen], best).argmax()])


def _centred(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    values = np.where(known, values, 0)
    return known * (values - values.sum(-1, keepdims=True) / known.sum(-1, keepdims=True))


def _pattern(
    farm: Farm, winds: np.ndarray, yaws: np.ndarray, powers: np.ndarray, known: np.ndarray, sd: float
) -> _Pattern:
    """Tabulate the wakes in the median wind. A turbine's are as if all were yawed as its parent is."""
    step = YAW_LEVELS[1] - YAW_LEVELS[0]
    levels = YAW_LEVELS[(yaws.min() - step < YAW_LEVELS) & (yaws.max() + step > YAW_LEVELS)]
    speeds = farm.by_type(PowerCurve.speed, powers) / farm.by_type(PowerCurve.yaw_factor, yaws) / farm.free
    speed = np.median(np.where(known, speeds, 0).max(1))
    circle = grid(np.arange(0, 360, 2), speed, np.median(winds[:, 2]))
    flows = np.array([farm.flow(circle, np.full(len(farm), level)).speeds for level in levels])
    table = np.log(np.fmax(flows / farm.free / speed, 0.05)).repeat(2, 1)
    table = gaussian_filter1d((table + np.roll(table, -1, 1)) / 2, max(sd, 0.1), 1, mode="wrap")
    parents = np.array([find_wakes(farm, np.array([one])).parent[0] for one in range(360)])
    measured = _centred(np.log(np.where(known, speeds, 1)), known)
    faulty = np.isnan(powers) & farm.online
    return _Pattern(winds[:, 0].round().astype(int), yaws, faulty, known, measured, levels, table, parents)


def _costs(pattern: _Pattern, size: int) -> np.ndarray:
    """Return the misfit by (block of ``size`` rows, depth, offset). Its log keeps wild rows from ruling."""
    count, turbines = pattern.known.shape
    costs, step = np.zeros((-(-count // size), len(DEPTHS), len(OFFSETS))), PAIRS_PER_BATCH // turbines
    for rows in np.split(np.arange(count), range(step, count, step)):
        measured = pattern.measured[rows]
        squares = [
            (measured**2).sum(1)[:, None, None]
            - 2 * DEPTHS[:, None] * (one @ measured[..., None]).mT
            + DEPTHS[:, None] ** 2 * (one**2).sum(-1)[:, None]
            for one in pattern.modelled(rows, OFFSETS)
        ]
        freedom = pattern.known[rows].sum(1)[:, None, None] - 1
        np.add.at(costs, rows // size, np.log(MISFIT**2 + np.minimum(*squares) / freedom))
    return costs


def _viterbi(costs: np.ndarray, jump: float) -> tuple[int, np.ndarray, np.ndarray]:
    """Return the cheapest depth and path of offsets, and the least cost of ending at each offset."""
    totals = np.zeros(costs.shape[1:])
    jumped, origins = np.zeros(costs.shape, bool), np.zeros(costs.shape[:2], int)
    for at, cost in enumerate(costs):
        afresh = totals.min(1, keepdims=True) + jump
        jumped[at], origins[at] = totals > afresh, totals.argmin(1)
        totals = np.minimum(totals, afresh) + cost
    depth, offset = np.unravel_index(totals.argmin(), totals.shape)
    path = np.zeros(len(costs), int)
    for at in reversed(range(len(costs))):
        path[at], offset = offset, origins[at, depth] if jumped[at, depth, offset] else offset
    return int(depth), path, totals.min(0)


def _memory(pattern: _Pattern, depth: float, offsets: np.ndarray) -> float:
    """Return how many rows count as one, from the correlation of neighbouring rows' residuals."""
    modelled = pattern.modelled(np.arange(len(offsets)), offsets[:, None])[0][:, 0]
    residuals = pattern.measured - depth * modelled
    variance = (residuals**2).sum() + MISFIT**2 / 10 * pattern.known.sum()
    correlation = max((residuals[1:] * residuals[:-1]).sum() / variance, 0)
    return min((1 + correlation) / (1 - correlation), LONGEST_MEMORY)


def _edges(path: np.ndarray) -> list[int]:
    """Return where the stretches begin and end. Smaller steps than `TOLERANCE` are the vanes' wandering."""
    edges = [0]
    for at in np.flatnonzero(np.diff(path)) + 1:
        if _apart(path[at], path[edges[-1]]) >= TOLERANCE:
            edges.append(int(at))
    return [*edges, len(path)]
