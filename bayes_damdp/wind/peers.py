"""FLORIS's own yaw optimisers, which take the model to be right."""

import numpy as np
import pandas as pd

from bayes_damdp.errors import require
from bayes_damdp.wind.farm import Farm, floris_log_kept

OPTIMISERS = "floris.optimization.yaw_optimization.yaw_optimizer"


@floris_log_kept()
def serial_refine(farm: Farm, winds: np.ndarray) -> np.ndarray:
    """Return Serial-Refine's yaws for rows of `Wind`. They keep to the limits, but not to the step."""
    optimiser = require(f"{OPTIMISERS}_sr", "wind").YawOptimizationSR
    return _yaws(farm, optimiser(farm.floris(winds), *_limits(farm)).optimize(print_progress=False))


@floris_log_kept()
def geometric(farm: Farm, winds: np.ndarray) -> np.ndarray:
    """Return geometric yaw for rows of `Wind`, cut back to each turbine's limits."""
    optimiser = require(f"{OPTIMISERS}_geometric", "wind").YawOptimizationGeometric
    low, high = _limits(farm)
    return _yaws(farm, optimiser(farm.floris(winds), float(low.min()), float(high.max())).optimize())


def _limits(farm: Farm) -> np.ndarray:
    return np.array([(min(turbine.yaws), max(turbine.yaws)) for turbine in farm.turbines])[farm.online].T


def _yaws(farm: Farm, found: pd.DataFrame) -> np.ndarray:
    yaws = np.zeros((len(found), len(farm)))
    yaws[:, farm.online] = np.clip(found["yaw_angles_opt"].tolist(), *_limits(farm))
    return yaws
