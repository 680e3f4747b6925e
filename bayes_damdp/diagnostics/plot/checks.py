"""Checks of a model against its log, and of a prior against itself."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bayes_damdp.diagnostics.plot.labels import fitted
from bayes_damdp.diagnostics.plot.style import Canvas, Target, colour, describe, faded, room
from bayes_damdp.diagnostics.predictive import surprises
from bayes_damdp.errors import InputError
from bayes_damdp.model.labels import Label

PANELS = 3
CURVES = 4


def predictive_checks(checks: xr.Dataset, *, ax: Target = None) -> Figure:
    """Plot the most surprising checks: a statistic of the real log, against its replicates.

    Parameters
    ----------
    checks
        What `diagnostics.predictive_checks` returned. Three panels are for the prior, and three for the
        posterior.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> posterior = bd.fit(structure, pd.DataFrame({"state": 0, "action": [0, 1] * 9, "reward": [0, 1] * 9}))
    >>> figure = bd.plot.predictive_checks(bd.diagnostics.predictive_checks(posterior, draws=50))
    """
    listed = surprises(checks)
    rows = [np.flatnonzero(listed["source"] == source)[:PANELS] for source in checks["source"].values]
    if not (count := (shown := listed.isel(check=np.concatenate(rows))).sizes["check"]):
        raise InputError("nothing was observed, so there is nothing to check")
    canvas = Canvas(ax, count, height=13, narrowest=15, abreast=PANELS)
    names = fitted(shown["class"].values, int(0.9 * room(canvas.axes[0])))
    for at, axes in enumerate(canvas.axes):
        check = shown.isel(check=at)
        replicated, observed = check["replicated"].values, check["observed"].item()
        # A heavy-tailed prior would squeeze all but one replicate into a single bar.
        low, high = np.quantile(replicated, [0.01, 0.99])
        margin = 0.05 * (max(high, observed) - min(low, observed)) + 1e-6 * (abs(observed) or 1)
        ends = min(low, observed) - margin, max(high, observed) + margin
        axes.stairs(*np.histogram(replicated, 30, ends), fill=True, color=faded())
        line = axes.axvline(observed, color=colour(1))
        axes.set_yticks([])
        axes.locator_params("x", nbins=3)
        axes.set_xlabel(f"{check['statistic'].item()} (p = {check['p_value'].item():.2g})")
        axes.set_title(f"{names[at]}\nunder the {check['source'].item()}", fontsize="small")
    canvas.legend({"replicated logs": Patch(color=faded()), "the real log": line})
    return canvas.figure


def calibration(ranks: xr.Dataset, *, ax: Target = None) -> Figure:
    """Plot the least uniform ranks, as their cumulative distribution less the uniform one.

    Parameters
    ----------
    ranks
        What `diagnostics.calibration` returned. A curve that leaves the band has failed.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1))
    >>> figure = bd.plot.calibration(bd.diagnostics.calibration(structure, priors, replications=20))
    """
    shown = ranks.stack(check=("class", "quantity")).sortby("p_value").isel(check=slice(CURVES))
    canvas, count = Canvas(ax, height=22), ranks.sizes["replication"]
    (axes,), quantities = canvas.axes, {"cell": "one entry", "misfit": "misfit"}
    band = axes.axhspan(-ranks.attrs["limit"], ranks.attrs["limit"], color=faded(0.12), linewidth=0)
    curves: dict[Label, Artist] = {}
    for (name, quantity), own in zip(shown.indexes["check"], np.sort(shown["rank"].values.T), strict=True):
        excess = np.arange(1, count + 1) / count - own
        (curves[f"{name}: {quantities[quantity]}"],) = axes.plot([0, *own, 1], [0, *excess, 0])
    axes.set_xlim(0, 1)
    describe(axes, x="rank of the truth among the posterior's draws", y="excess over uniform ranks")
    canvas.legend({**curves, "where correct priors stay": band}, axes)
    return canvas.figure
