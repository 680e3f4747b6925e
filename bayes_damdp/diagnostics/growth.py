"""The growth of regret that the paper predicts, beside what was measured."""

import numpy as np
import xarray as xr

from bayes_damdp.advice.play import player_of
from bayes_damdp.diagnostics.regret import cumulative, measure, time_unit
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network
from bayes_damdp.runs import structure_of


def predicted_rates(structure: Network) -> tuple[float, float]:
    """Return the factors of sqrt(time) in Theorem 5.1 (equation 10) and in the flat bound (11).

    Both leave out the constants and logarithms that the paper leaves out. A class counts the entries of its
    own table, where the paper bounds them by those of the largest spaces, and both are multiplied by the
    widest ``reward_range``, since the paper's rewards lie in [0, 1]. A factored MDP counts as one layer,
    which leaves its diameter out of the bounds of Xu and Tewari and of Jaksch and others.
    """
    stages = [[len(variable.labels) for variable in stage] for stage in player_of(structure).stages]
    unit, horizon = max(high - low for low, high in structure.reward_range.values()), len(stages)
    graph = horizon * sum(np.sqrt(table.size * len(table.members)) for table in structure.classes.values())
    with np.errstate(over="ignore"):
        flat = np.sqrt(horizon) * sum(np.sqrt(sizes).prod() for sizes in stages)
    return float(unit * graph), float(unit * flat)


def regret_growth(result: xr.DataTree) -> xr.Dataset:
    """Return the measured regret, beside the square-root bounds with the structure and without it.

    The theorem is about Bayesian regret: the mean over truths drawn from the agent's own prior, as with
    ``bd.run(bd.problems.from_prior(structure, priors), ...)``. On one fixed truth it is only a guide.

    Parameters
    ----------
    result
        What `run` returned.

    Returns
    -------
    xarray.Dataset
        The ``measured`` mean cumulative regret by agent and episode or step; ``theorem`` and ``flat_bound``,
        without their constants; and each agent's ``exponent``, the slope of log regret against log time from
        a tenth of the run to its end, which both curves put at 0.5.

    Examples
    --------
    An agent that never learns has an exponent of about 1:

    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=200, seeds=2)
    >>> round(bd.diagnostics.regret_growth(result)["exponent"].item())
    1
    """
    if measure(result).name != "regret":
        raise InputError("the bounds are on regret, which this result does not have")
    (graph, flat), unit = predicted_rates(structure_of(result)), time_unit(result)
    measured = cumulative(result).mean("seed")
    time = measured[unit]
    ends = measured.sel({unit: [int(time[-1]) / 10, int(time[-1])]}, method="nearest")
    with np.errstate(divide="ignore", invalid="ignore"):
        exponent = np.diff(np.log(ends.values))[:, 0] / np.diff(np.log(ends[unit].values))
    curves = {"theorem": graph * time**0.5, "flat_bound": flat * time**0.5}
    return xr.Dataset({"measured": measured, **curves, "exponent": ("agent", exponent)})
