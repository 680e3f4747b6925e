"""Measured powers as rows of a regression."""

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import Prediction
from bayes_damdp.wind.wakes import find_wakes

TYPICAL_NOISE = 0.01
"""Of one turbine's log speed; power has three times as much. Errors that turbines share scale with it."""

STOPPED = 0.005
"""A turbine that makes at most this share of its rated power is taken to have stopped."""


def usable(farm: Farm, prediction: Prediction, winds: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Return which powers tell the wind speed, and stand in no wake that is not known."""
    modelled = farm.by_type(PowerCurve.power, np.exp(prediction.weights @ prediction.log_speeds))
    _check_watts(farm, powers, modelled)
    # Choosing by the measured power alone would keep just the unlucky rows near rated power.
    telling = farm.by_type(PowerCurve.informative, np.stack([powers, modelled])).all(0) & farm.online
    return telling & ~find_wakes(farm, winds[:, 0]).behind(~(powers > STOPPED * farm.rated))


def regression_rows(
    farm: Farm, prediction: Prediction, winds: np.ndarray, powers: np.ndarray, speed_sd: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the features and the residual log speed with axes (row, turbine, column), and which are used.

    The turbines of one row share its errors in direction and speed, which are whitened away.
    """
    log_speeds, weights, features = prediction
    expected = weights @ log_speeds
    used = usable(farm, prediction, winds, powers)
    residuals = np.log(farm.by_type(PowerCurve.speed, np.nan_to_num(powers))) - expected
    rows = used[..., None] * np.concatenate([features, residuals[..., None]], -1)

    turned = np.sqrt(weights)[:, None] * (log_speeds - expected[:, None])
    shared = np.concatenate([turned, np.full_like(turned[:, :1], speed_sd)], 1) * used[:, None]
    _, sizes, patterns = np.linalg.svd(shared / TYPICAL_NOISE, full_matrices=False)
    removed = (1 - 1 / np.hypot(1, sizes))[..., None] * (patterns @ rows)
    return rows - patterns.mT @ removed, used


def _check_watts(farm: Farm, powers: np.ndarray, modelled: np.ndarray) -> None:
    """Refuse powers in another unit, which would all pass for those of stopped turbines."""
    running = (powers > 0) & (modelled > 0.1 * farm.rated) & farm.online
    ratios = powers[running] / modelled[running]
    for unit, factor in ("kW", 1e3), ("MW", 1e6):
        if len(ratios) and abs(np.log(np.median(ratios) * factor)) < 1:
            raise InputError(
                f"the powers seem to be in {unit}: give watts, and 0 for a turbine that stood still"
            )
