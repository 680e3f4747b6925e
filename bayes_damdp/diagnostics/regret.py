"""The numbers behind the regret plots and tables."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

MAX_CURVE_POINTS = 1000


def summary(result: xr.DataTree) -> pd.DataFrame:
    """Return one row per agent: its total regret over the seeds, and how well it ends.

    The columns are the mean ``regret``; its ``sd`` between seeds; a 95% t interval for the mean, from
    ``low`` to ``high``; and the ``final`` regret per episode, over the last tenth of the episodes.
    """
    regret = result["regret"].transpose("agent", "seed", "episode").to_numpy()
    totals = pd.DataFrame(regret.sum(-1, dtype=float), index=pd.Index(result["agent"].values, name="agent"))
    mean, sd, seeds = totals.mean(axis=1), totals.std(axis=1), totals.shape[1]
    margin = stdtrit(seeds - 1, 0.975) * sd / np.sqrt(seeds)
    final = regret[..., -max(regret.shape[-1] // 10, 1) :].mean((1, 2), dtype=float)
    return pd.DataFrame(
        {"regret": mean, "sd": sd, "low": mean - margin, "high": mean + margin, "final": final}
    )


def cumulative_regret(result: xr.DataTree) -> xr.DataArray:
    """Return each trial's cumulative regret, at enough evenly spaced episodes to draw it."""
    regret = result["regret"]
    count = regret.sizes["episode"]
    ends = np.unique(np.linspace(1, count, min(count, MAX_CURVE_POINTS)).round().astype(int))
    return xr.DataArray(
        _sums(regret, ends).cumsum(-1), {"agent": regret["agent"], "seed": regret["seed"], "episode": ends}
    )


def recent_regret(result: xr.DataTree) -> xr.DataArray:
    """Return the regret per episode between each recorded episode and the one before."""
    regret, recorded = result["regret"], result["concentration"]["recorded_episode"].to_numpy()
    coordinates = {"agent": regret["agent"], "seed": regret["seed"], "recorded_episode": recorded[1:]}
    return xr.DataArray(_sums(regret, recorded[1:]) / np.diff(recorded), coordinates)


def mean_concentration(result: xr.DataTree) -> xr.Dataset:
    """Return the concentration group as means over the seeds."""
    return result.children["concentration"].to_dataset().drop_vars("episode").mean("seed")


def _sums(regret: Any, ends: np.ndarray) -> np.ndarray:
    trials = regret.transpose("agent", "seed", "episode").to_numpy()
    return np.array(
        [[np.add.reduceat(row, [0, *ends[:-1]], dtype=float) for row in agent] for agent in trials]
    )
