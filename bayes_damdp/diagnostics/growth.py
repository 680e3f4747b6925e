"""The growth of regret that the paper predicts, beside what was measured."""

import numpy as np
import xarray as xr

from bayes_damdp.diagnostics.regret import cumulative, measure, time_unit
from bayes_damdp.errors import InputError
from bayes_damdp.model import Structure
from bayes_damdp.runs import structure_of


def predicted_rates(structure: Structure) -> tuple[float, float]:
    """Return the factors of sqrt(episodes) in Theorem 5.1 (equation 10) and in the flat bound (11).

    Both leave out the constants and logarithms that the paper leaves out. A class counts the cells of its
    own table, where the paper bounds them by those of the largest spaces, and both are multiplied by the
    widest ``reward_range``, since the paper's rewards lie in [0, 1].
    """
    layers = [[structure.nodes[name].legal.size for name in layer] for layer in structure.layers if layer]
    unit, horizon = max(high - low for low, high in structure.reward_range.values()), len(layers)
    graph = horizon * sum(np.sqrt(table.size * len(table.members)) for table in structure.classes.values())
    with np.errstate(over="ignore"):
        flat = np.sqrt(horizon) * sum(np.sqrt(pairs).prod() for pairs in layers)
    return float(unit * graph), float(unit * flat)


def regret_growth(result: xr.DataTree) -> xr.Dataset:
    """Return the measured regret and the square-root curves of `predicted_rates`.

    The theorem is about Bayesian regret: the mean over truths drawn from the agent's own prior, as with
    ``bd.run(bd.problems.from_prior(structure, priors), ...)``. On one fixed truth it is only a guide.

    Returns
    -------
    xarray.Dataset
        The ``measured`` mean cumulative regret by agent and episode; ``theorem`` and ``flat_bound`` by
        episode; and each agent's ``exponent``, the slope of log regret against log episodes from a tenth of
        the run to its end, which both curves put at 0.5.
    """
    if measure(result).name != "regret" or time_unit(result) != "episode":
        raise InputError("the theorem is about episodic regret, which this result does not have")
    graph, flat = predicted_rates(structure_of(result))
    measured = cumulative(result).mean("seed")
    episodes = measured["episode"]
    ends = measured.sel(episode=[int(episodes[-1]) / 10, int(episodes[-1])], method="nearest")
    with np.errstate(divide="ignore", invalid="ignore"):
        exponent = np.diff(np.log(ends.values))[:, 0] / np.diff(np.log(ends["episode"].values))
    curves = {"theorem": graph * episodes**0.5, "flat_bound": flat * episodes**0.5}
    return xr.Dataset({"measured": measured, **curves, "exponent": ("agent", exponent)})
