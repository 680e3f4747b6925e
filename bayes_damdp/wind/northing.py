"""Bringing the vanes into line with one another, and then all of them with the wakes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.wind import vanes
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.jumps import TOLERANCE, stretches
from bayes_damdp.wind.north import find_north
from bayes_damdp.wind.records import Readings, Records, select, usage
from bayes_damdp.wind.winds import signed

FARM_VANE = "wd"


class Northed(NamedTuple):
    """Records in the directions as last logged, the farm turned to match, and the rest as in `Fitted`."""

    farm: Farm
    records: Records
    north: pd.DataFrame
    directions: str


def northed(readings: Readings, direction_sd: float) -> Northed:
    """Put all rows in one vane's latest directions, or refuse them if north is not settled."""
    farm, periods = readings.farm, readings.export.periods
    names = [*(turbine.name for turbine in farm.turbines), FARM_VANE]
    present = np.flatnonzero(np.isfinite(readings.vanes).any(0))
    reference, relative = vanes.aligned(readings.vanes)
    directions = readings.directions(relative)
    records = select(readings, directions)
    if farm.online.sum() < 2:
        return Northed(farm, records, _stretches(periods, {}), "")
    winds = np.column_stack([directions, np.tile(np.median(records.winds[:, 1:], 0), (len(periods), 1))])
    try:
        _check_latest(relative[-1], reference, present)
        north = find_north(farm, winds, readings.yaws, readings.powers, direction_sd)
    except InputError as error:
        apart = {names[at]: relative[:, at] for at in present if not (abs(relative[:, at]) < TOLERANCE).all()}
        words = in_words(_stretches(periods, apart))
        disagreement = words and f" The vanes disagree. In degrees above {names[reference]}: {words}."
        raise InputError(
            f"{readings.export.source}: {error}.{disagreement} {usage(records.counts)}"
        ) from None
    if north.offsets.any():
        farm, unsettled = farm.turned(north.offsets[-1]), np.isnan(north.offsets)[:, None]
        turned = readings._replace(farm=farm, faults=readings.faults | {"north not settled": unsettled})
        records = select(turned, (directions + north.offsets[-1] - north.offsets) % 360)
    offsets = {names[at]: signed(relative[:, at] + north.offsets) for at in present}
    vane = FARM_VANE if reference == len(farm) else f"turbine {names[reference]}"
    words = (
        f"The table is in the directions of {vane}, as last seen. The wakes confirm them only up to "
        f"{periods[north.confirmed]}: if north has been reset since, the table can lose power, so fit again."
    )
    return Northed(farm, records, _stretches(periods, offsets), words)


def in_words(north: pd.DataFrame) -> str:
    """Return each vane's offsets, with the start of every one but its first."""
    parts: dict[str, str] = {}
    for vane, start, _, offset in north.itertuples(index=False):
        size = "not settled" if np.isnan(offset) else f"{offset:+g}"
        parts[vane] = f"{parts[vane]}, then {size} from {start}" if vane in parts else f"{vane} {size}"
    return "; ".join(parts.values())


def _check_latest(relative: np.ndarray, reference: int, present: np.ndarray) -> None:
    """Refuse unless most vanes, the reference among them, still agree in the last row."""
    settled = np.isfinite(relative)
    if not settled[reference] or settled[present].mean() <= 0.5:
        raise InputError(
            "north cannot be settled: a vane has left the others in the last rows, which hints at a jump. "
            "Add later data, or leave those rows out if a fault explains them"
        )


def _stretches(periods: pd.Index, offsets: dict[str, np.ndarray]) -> pd.DataFrame:
    rows = [
        (vane, periods[part.start], part.stop - part.start, float(own[part][-1]))
        for vane, own in offsets.items()
        for part in stretches(own)
    ]
    return pd.DataFrame(rows, columns=["vane", "start", "rows", "offset"])
