"""The numbers behind the regret plots and tables. A result with no regret is described by its reward."""

from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from bayes_damdp.errors import InputError
from bayes_damdp.runs import cells_of

CURVE_POINTS = 1000


def summary(result: xr.DataTree) -> pd.DataFrame:
    """Return one row per agent, and per cell of a grid: its total regret, and how it compares.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.

    Returns
    -------
    pandas.DataFrame
        The mean ``regret`` over the seeds (``reward``, in a result with no regret); its ``sd`` between seeds;
        a 95% t interval for the mean, from ``low`` to ``high``; the ``final`` figure per episode, over the
        last tenth of the episodes; the ``gap`` to the best agent, paired by seed, with its interval from
        ``gap_low`` to ``gap_high``; and the loop's ``ms_per_episode``, where it was timed.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> list(bd.summary(result))
    ['regret', 'sd', 'low', 'high', 'final', 'ms_per_episode']
    """
    return _by_cell(result, _summary)


def differences(result: xr.DataTree) -> pd.DataFrame:
    """Return the mean difference in total regret of each pair of agents, with a 95% t interval.

    With the same seed, agents face the same truth and the same noise. Pairing by seed takes that shared
    luck out, so the interval is often much narrower than the two agents' own.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.

    Returns
    -------
    pandas.DataFrame
        By pair: the ``difference``, its ``sd`` between seeds, and the interval from ``low`` to ``high``.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random(), "b": bd.Random()}, episodes=5, seeds=2)
    >>> bd.diagnostics.differences(result)["difference"].tolist()
    [0.0]
    """
    return _by_cell(result, _differences)


def measure(result: xr.DataTree) -> xr.DataArray:
    """Return the regret or, failing that, the reward. Its last dimension is time: episodes or steps."""
    if not isinstance(result, xr.DataTree) or "reward" not in result:
        raise InputError(f"expected a result of bd.run or bd.load_result, not {type(result).__name__}")
    return result.to_dataset()["regret" if "regret" in result else "reward"]


def time_unit(result: xr.DataTree) -> str:
    return str(measure(result).dims[-1])


def cumulative(result: xr.DataTree) -> xr.DataArray:
    """Return each trial's cumulative `measure`, at enough times to draw it on linear or logarithmic axes."""
    trials = measure(result)
    count = trials.shape[-1]
    ends = np.union1d(np.linspace(1, count, CURVE_POINTS).round(), np.geomspace(1, count, 100).round())
    coordinates = {"agent": trials["agent"], "seed": trials["seed"], trials.dims[-1]: ends.astype(int)}
    return xr.DataArray(_sums(trials, ends.astype(int)).cumsum(-1), coordinates, name=trials.name)


def recent(result: xr.DataTree) -> xr.DataArray:
    """Return the `measure` per episode between each recorded episode and the one before."""
    trials, name = measure(result), f"recorded_{time_unit(result)}"
    recorded = result["concentration"][name].to_numpy()
    coordinates = {"agent": trials["agent"], "seed": trials["seed"], name: recorded[1:]}
    return xr.DataArray(_sums(trials, recorded[1:]) / np.diff(recorded), coordinates, name=trials.name)


def narrowing(result: xr.DataTree) -> xr.Dataset:
    """Return the uncertain posteriors' widths and errors over ``time``, as shares of their priors' widths.

    ``class_width`` and the final ``visits`` are by class. ``width`` and ``error`` are root mean squares over
    the classes, weighted by those visits.
    """
    unit = time_unit(result)
    measured = result["concentration"].to_dataset().drop_vars(unit).rename({f"recorded_{unit}": "time"})
    start, visits = (
        measured[name].isel(time=at, drop=True) for name, at in (("posterior_sd", 0), ("visits", -1))
    )
    shares = measured[["posterior_sd", "model_error"]] / start.where(start > 0)
    overall = (shares**2).weighted(visits.fillna(0)).mean("class") ** 0.5
    found = overall.rename(posterior_sd="width", model_error="error")
    found = found.assign(class_width=shares["posterior_sd"], visits=visits)
    return found.dropna("agent", how="all", subset=["width"])


def _by_cell(result: xr.DataTree, table_of: Callable[[xr.DataTree], pd.DataFrame]) -> pd.DataFrame:
    measure(result)
    cells = cells_of(result)
    if not cells:
        raise InputError("every trial in this result failed")
    if not cells[0][0]:
        return table_of(cells[0][1])
    tables = {tuple(labels.values()): table_of(cell) for labels, cell in cells}
    return pd.concat(tables, names=list(cells[0][0]))


def _summary(result: xr.DataTree) -> pd.DataFrame:
    trials, totals = measure(result), _totals(result)
    name, length = str(trials.name), trials.shape[-1]
    table = _interval(totals).rename(columns={"mean": name})
    last = trials.to_numpy()[..., -max(length // 10, 1) :].mean(-1, dtype=float)
    table["final"] = pd.DataFrame(last, totals.index).mean(axis=1)
    if len(table) > 1:
        losses = totals if name == "regret" else -totals
        gaps = _interval(losses - losses.loc[losses.mean(axis=1).idxmin()])
        table[["gap", "gap_low", "gap_high"]] = gaps[["mean", "low", "high"]]
    if "seconds" in result:
        table[f"ms_per_{trials.dims[-1]}"] = 1000 * result["seconds"].mean("seed").to_numpy() / length
    return table


def _differences(result: xr.DataTree) -> pd.DataFrame:
    totals = _totals(result)
    pairs = list(combinations(totals.index, 2))
    index = pd.MultiIndex.from_tuples(pairs, names=["agent", "minus"])
    gaps = pd.DataFrame(
        [totals.loc[one] - totals.loc[other] for one, other in pairs], index, totals.columns, float
    )
    return _interval(gaps).rename(columns={"mean": "difference"})


def _totals(result: xr.DataTree) -> pd.DataFrame:
    totals = measure(result).to_numpy().sum(-1, dtype=float)
    return pd.DataFrame(totals, pd.Index(result["agent"].values, name="agent"))


def _interval(samples: pd.DataFrame) -> pd.DataFrame:
    mean, sd, seeds = samples.mean(axis=1), samples.std(axis=1), samples.count(axis=1)
    margin = stdtrit(seeds - 1, 0.975) * sd / np.sqrt(seeds)
    return pd.DataFrame({"mean": mean, "sd": sd, "low": mean - margin, "high": mean + margin})


def _sums(trials: xr.DataArray, ends: np.ndarray) -> np.ndarray:
    return np.array(
        [[np.add.reduceat(row, [0, *ends[:-1]], dtype=float) for row in agent] for agent in trials.to_numpy()]
    )
