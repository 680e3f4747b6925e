"""What turbines' sensors get wrong. Arrays have axes (row, turbine), with NaN for no reading."""

import numpy as np

from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.winds import signed

STEERED_SHARE = 0.01
"""A turbine was steered if its yaw is beyond its vane's scatter in this share of the rows."""

FEW_LEVELS = 3
ALIGNED = 3.0
"""Degrees within which a turbine that is not steered mostly faces the wind."""


def row_mean(values: np.ndarray) -> np.ndarray:
    """Return each row's mean, or NaN."""
    return np.ma.masked_invalid(values).mean(1).filled(np.nan)


def without_scatter(farm: Farm, yaws: np.ndarray) -> np.ndarray:
    """Return the yaws, with its median for each turbine that only ever showed its vane's scatter.

    Taken for real, that scatter would seem to show that yaw moves no wake.
    """
    held = yaws.copy()
    for turbine, column in zip(farm.turbines, held.T, strict=True):
        read = column[~np.isnan(column)]
        if (
            len(np.unique(read)) <= FEW_LEVELS
            or np.isin(read, turbine.yaws).mean() > 0.9
            or _has_levels(read)
        ):
            continue
        # The lower quartile of a Normal's size is 0.32 deviations, and some steering hardly raises it.
        beyond = np.clip(3 * np.quantile(np.abs(read), 0.25) / 0.32, 8, 15)
        if (np.abs(read) > beyond).mean() < STEERED_SHARE:
            column[~np.isnan(column)] = np.median(read)
    return held


def _has_levels(yaws: np.ndarray) -> bool:
    """Return whether they have two humps with a clear dip between. A vane's scatter has one."""
    counts = np.bincount(np.floor(yaws - np.floor(yaws.min())).astype(int))
    for width in (2, 4):  # even, for loggers that round to one degree or two
        near = np.convolve(counts, np.ones(width))
        humps = np.minimum(np.maximum.accumulate(near), np.maximum.accumulate(near[::-1])[::-1])
        if ((humps - near > 3 * np.sqrt(humps + near)) & (near < 0.8 * humps)).any():
            return True
    return False


def are_headings(yaws: np.ndarray, directions: np.ndarray) -> bool:
    """Return whether one turbine's yaws are compass bearings, which near north are as small as offsets."""
    if ((yaws > 315) & (yaws < 360)).sum() > 0.01 * np.isfinite(yaws).sum():
        return True
    yaws, winds = signed(yaws), signed(directions)
    northerly = (np.abs(yaws) < 90) & (np.abs(winds) < 90)
    yaws, winds = yaws[northerly], winds[northerly]
    if len(yaws) < 3 or not np.ptp(yaws) or not np.ptp(winds):
        return False
    # A steering table turns with the wind too, but it rests at zero and not at the wind's direction.
    turns = np.corrcoef(yaws, winds)[0, 1] * len(yaws) ** 0.5 > 3 and np.var(yaws - winds) < np.var(yaws)
    return bool(turns and (np.abs(yaws - winds) <= ALIGNED).sum() > (np.abs(yaws) <= ALIGNED).sum())


def curtailed(farm: Farm, powers: np.ndarray, speeds: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    """Return where a turbine makes less than its anemometer implies, by more than their usual scatter."""
    effective = speeds * farm.by_type(PowerCurve.yaw_factor, yaws)
    implied = farm.by_type(PowerCurve.speed, powers)
    telling = farm.by_type(PowerCurve.informative, powers) > 0
    most = farm.by_type(PowerCurve.speed, np.full(len(farm), np.inf))
    found = np.zeros(powers.shape, bool)
    for at in range(len(farm)):
        ratios = np.log(implied[:, at] / effective[:, at])[telling[:, at] & np.isfinite(effective[:, at])]
        if len(ratios):
            bias, margin = _upper_mode(ratios)
            expected = np.minimum(effective[:, at] * np.exp(bias), most[at])
            found[:, at] = implied[:, at] < expected * np.exp(-margin)
    return found


def _upper_mode(ratios: np.ndarray) -> tuple[float, float]:
    """Return an anemometer's bias and margin. Curtailment only lowers the ratios, perhaps most of them."""
    while True:
        middle, upper = np.quantile(ratios, [0.5, 0.84])
        margin = max(3.5 * (upper - middle), 0.03)
        if (kept := ratios >= middle - min(margin, 0.08)).all():
            return np.clip(middle, -0.1, 0.1), min(margin, 0.2)
        ratios = ratios[kept]
