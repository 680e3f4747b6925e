"""Single observations, and a log of them: the statistics of a prior for which nothing less will do.

A log's arrays have room to spare, so that compiled code can add to them. ``filled`` says how much is used.
"""

from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Observations
from bayes_damdp.priors.numerics import Array

type Folded = dict[str, Array]
"""The statistics that a prior keeps for itself, by name."""

LEAST_ROOM = 2**14


class ObservedRows(NamedTuple):
    """Observations of one block, as flat arrays.

    Attributes
    ----------
    cell
        The entry within the block, which tells the class, the parents' labels and a next state; or -1.
    value
        The reward or the reading; NaN where there is none.
    time, unit
        In episodes or steps from the first; and the number of the episode or the trajectory.
    inputs
        The context and the parents' numbers, for `TableClass.at`; None where the structure has neither.
    """

    cell: Array
    value: Array
    time: Array
    unit: Array
    inputs: Array | None = None


def empty_log(width: int = 0) -> Folded:
    """Return the log that holds nothing, and will keep the first ``width`` of each row's inputs."""
    rows = ObservedRows(np.zeros(0, np.int32), np.zeros(0), np.zeros(0), np.zeros(0, np.int32))
    inputs = {"inputs": np.zeros((0, width))} if width else {}
    return {"filled": np.zeros((), int), **_arrays(rows), **inputs}


def _arrays(rows: ObservedRows) -> Folded:
    return {name: part for name, part in rows._asdict().items() if part is not None}


def logged(log: Folded) -> ObservedRows:
    """Return the observations in a log, on the host."""
    if (filled := int(log["filled"])) > len(log["cell"]):
        raise InputError(
            f"a belief with room for {len(log['cell']):,} observations was given {filled:,}: call its "
            "refitted(key) at each of its refit_times"
        )
    return ObservedRows(**{name: np.asarray(log[name])[:filled] for name in log.keys() - {"filled"}})


def appended(log: Folded, rows: ObservedRows) -> Folded:
    """Return the log with the rows whose cell is not -1. In NumPy it grows as it must."""
    inputs = rows.inputs[:, : log["inputs"].shape[1]] if "inputs" in log and rows.inputs is not None else None
    kept, new = rows.cell >= 0, _arrays(rows._replace(inputs=inputs))
    if isinstance(rows.cell, np.ndarray):
        old = _arrays(logged(log))
        longer: Folded = {name: np.concatenate([old[name], part[kept]]) for name, part in new.items()}
        return longer | {"filled": np.array(len(longer["cell"]))}
    xp = rows.cell.__array_namespace__()
    at = xp.where(kept, log["filled"] + kept.cumsum() - 1, len(log["cell"]))
    longer = {name: xp.asarray(log[name]).at[at].set(part, mode="drop") for name, part in new.items()}
    return longer | {"filled": log["filled"] + kept.sum()}


def with_room(log: Folded, observations: float) -> Folded:
    """Return the log with room for at least so many. It grows eightfold, so loops are seldom recompiled."""
    room, rows = LEAST_ROOM, _arrays(logged(log))
    while room < max(observations, len(rows["cell"])):
        room *= 8
    return log | {name: np.pad(part, {0: (0, room - len(part))}) for name, part in rows.items()}


def times(observations: Observations | ObservedRows) -> Array | None:
    """Return when observations were made, if they say."""
    return observations.time if isinstance(observations, ObservedRows) else None
