"""A posterior and a yaw table from operating data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.north import Stretch
from bayes_damdp.wind.posterior import SitePosterior
from bayes_damdp.wind.records import northed_records, usage
from bayes_damdp.wind.table import YawTable, recommend
from bayes_damdp.wind.winds import as_winds, direction_spread, grid

LEAST_YAW_VARIATION = 2.0
"""Degrees. Yaws that vary less than this tell nothing about steering."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """What `fit` found: the recommended ``table`` with its posterior, and the counts as in `Records`.

    ``north`` has each stretch of time's offset. The table and the posterior are in the directions of the
    last one, so the posterior's farm is turned by that offset.
    """

    table: YawTable
    counts: dict[str, int]
    yaw_variation: float
    north: tuple[Stretch, ...] = ()

    @property
    def northing(self) -> str:
        """What the wakes say of the logged directions, and which directions the table is in."""
        if not any(stretch.offset for stretch in self.north):
            return "The logged directions put the wakes where the layout does." if self.north else ""
        parts = [
            ("not settled" if np.isnan(offset) else f"{offset:+g} degrees") + f" from {start} ({rows:,} rows)"
            for start, rows, offset in self.north
        ]
        return (
            f"By the wakes, the logged direction less the true one is {'; '.join(parts)}. "
            "The table is in the logged directions, as last seen: fit again if the vanes are reset."
        )

    @property
    def usage(self) -> str:
        """How many readings were used, and the main reasons for the rest."""
        used = self.table.posterior.count
        return usage(self.counts) + f" The fit rests on {used:,}." * (used != self.counts["usable"])

    @property
    def warning(self) -> str:
        """A sentence to show if the data hold no yaw variation; otherwise empty."""
        if self.yaw_variation >= LEAST_YAW_VARIATION:
            return ""
        return "The data hold no yaw variation, so any gain is the model's own: it was not measured."


def fit(
    farm: Farm,
    data: Any,
    winds: Any = None,
    *,
    turbulence: float = 0.06,
    direction_sd: float = 2.0,
    drift_sd: float = 3.0,
    seed: int = 0,
    progress: Callable[[float], None] | None = None,
) -> Fitted:
    """Learn from operating data, and recommend yaws.

    The logged directions are checked against the wakes. An offset or a jump is corrected, and data that
    do not settle the last offset are refused. ``winds`` and the table are in the directions as last logged.

    Parameters
    ----------
    farm
        The model, on which the prior is centred, and the limits.
    data
        A DataFrame or a file, as `read_records` describes.
    winds
        The rows of the table: one `Wind` or many. The default is the grid of the directions in the data
        to the nearest 5 degrees and their speeds to the nearest 2 m/s, at their median turbulence.
        A function is given that default grid, and returns the winds.
    turbulence
        The turbulence intensity of rows that have none.
    direction_sd
        The error of the measured direction, in degrees.
    drift_sd, seed, progress
        As for `recommend`.
    """
    direction_sd = SitePosterior(farm, direction_sd).direction_sd
    drift_sd, tell = direction_spread(drift_sd, "drift_sd"), progress or (lambda share: None)
    farm, records, north = northed_records(farm, data, turbulence, direction_sd)
    if winds is None or callable(winds):
        directions, speeds, turbulences = records.winds.T
        default = grid(
            _rounded(directions, 5), np.maximum(_rounded(speeds, 2), 2), np.median(turbulences).round(3)
        )
        winds = default if winds is None else winds(default)
    winds = as_winds(winds)
    posterior = SitePosterior(farm, direction_sd).update(*records[:3], progress=lambda share: tell(share / 2))
    table = recommend(
        posterior, winds, drift_sd=drift_sd, seed=seed, progress=lambda share: tell((1 + share) / 2)
    )
    return Fitted(table, records.counts, records.yaw_variation, north)


def _rounded(values: np.ndarray, step: float) -> np.ndarray:
    return np.unique(np.round(values / step) * step % 360)
