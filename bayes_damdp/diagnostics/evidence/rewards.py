"""The priors that rewards are weighed under, where the one that serves learning would mislead."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.priors import Block, Categorical, Normal, NormalInverseGamma
from bayes_damdp.structure import Observations, TableClass

FEW_VALUES = 16


def listing_values(prior: Any, rewards: np.ndarray) -> Any:
    """Return a `Categorical` prior in place of one that lists no values, if the rewards take only a few.

    Under a Normal, a chance run of equal rewards has so high a density that it would set its node apart.
    """
    values = np.sort(pd.unique(rewards[~np.isnan(rewards)]))
    few = 0 < len(values) <= min(FEW_VALUES, rewards.size // 4)
    return Categorical(values, 1 / len(values)) if few and not hasattr(prior, "values") else prior


def has_default_noise(prior: Any) -> bool:
    """Return whether a prior has the wide default noise, which is there to keep an agent exploring."""
    return isinstance(prior, NormalInverseGamma) and prior.scale is None and isinstance(prior.strength, Real)


def noise_levels(table: TableClass, seen: Observations) -> np.ndarray:
    """Return each cell's standard deviation of rewards within a member, pooled over the class's members.

    The whole class's counts as two more observations in each cell, and the default noise as one more in
    the class, so exact ties and short logs give no level near 0.
    """
    kept = seen.cell >= 0
    groups, keys = pd.factorize((seen.cell + table.size * np.arange(seen.cell.shape[1]))[kept])
    values, counts = seen.value[kept].astype(float), np.bincount(groups)
    deviations = values - (np.bincount(groups, values) / counts)[groups]
    squares = np.bincount(seen.cell[kept], deviations**2, table.size)
    freedom = np.bincount(keys % table.size, counts - 1, table.size)
    overall = (squares.sum() + default_noise(table) ** 2) / (freedom.sum() + 1)
    return np.sqrt((squares + 2 * overall) / (freedom + 2)).reshape(table.shape)


def with_noise(prior: Any, table: TableClass, noise: np.ndarray) -> Normal:
    """Return, for a prior that `has_default_noise`, one with this noise known and the means as uncertain.

    Only the means are then compared. The default would charge each further cell for learning that the noise
    is small, which hides real differences; and where tails are heavy, it would find noises that differ.
    """
    return Normal(noise=noise, loc=prior.loc, scale=default_noise(table) / np.sqrt(prior.strength))


def default_noise(table: TableClass) -> float:
    return float(NormalInverseGamma().bind(Block([table])).scale[0])
