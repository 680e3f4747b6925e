"""What the paper's analysis promises, beside what was measured."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bayes_damdp.diagnostics.plot.style import (
    BARS,
    DASHES,
    Canvas,
    LineStyle,
    Target,
    bars,
    colour,
    describe,
    faded,
    line_styles,
    lines,
    logarithmic,
    rows_height,
)
from bayes_damdp.diagnostics.widths import REGIONS
from bayes_damdp.model.labels import Label

KINDS = "transition", "reward"


def intervals(widths: xr.Dataset, *, ax: Target = None) -> Figure:
    """Plot the radii of confidence sets and credible intervals, for the classes where those are widest.

    Parameters
    ----------
    widths
        What `diagnostics.intervals` returned.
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
    >>> figure = bd.plot.intervals(bd.diagnostics.intervals(posterior))
    """
    radii = pd.DataFrame(widths["radius"].T.to_pandas())
    tables = [radii[(widths["kind"] == kind).values].dropna().nlargest(BARS, REGIONS[1]) for kind in KINDS]
    canvas = Canvas(ax, 2, rows_height(max(map(len, tables))))
    for axes, kind, table in zip(canvas.axes, KINDS, tables, strict=False):
        for at, region in enumerate(REGIONS):
            bars(axes, table.index, table[region], colour(at))
        describe(axes, f"{kind.capitalize()}s", "mean radius in the rows observed")
    canvas.legend({region: Patch(color=colour(at)) for at, region in enumerate(REGIONS)})
    return canvas.figure


def coverage(measured: xr.Dataset, *, ax: Target = None) -> Figure:
    """Plot how often sets and intervals hold the truth along a run, and the median class's radii.

    Parameters
    ----------
    measured
        What `diagnostics.coverage` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.PSGRL()}, episodes=5, seeds=2)
    >>> figure = bd.plot.coverage(bd.diagnostics.coverage(result, "a", episodes=[1, 5], draws=20))
    """
    canvas, styles, time = Canvas(ax, 2), dict[Label, LineStyle](), measured[measured["radius"].dims[0]]
    for at, region in enumerate(REGIONS):
        for kind, dashes in zip(KINDS, DASHES, strict=False):
            own = measured.sel({"class": measured["kind"] == kind, "region": region})
            style = styles[f"{region}s of {kind}s"] = LineStyle(color=colour(at), linestyle=dashes)
            checked = own["checked"].sum("class")
            curves = (
                own["covered"].sum("class") / checked.where(checked > 0),
                own["radius"].to_pandas().median(axis=1),
            )
            for axes, curve in zip(canvas.axes, curves, strict=False):
                axes.plot(time, curve, marker="o", markersize=3, **style)
    canvas.axes[0].axhline(measured.attrs["probability"], color=faded(), zorder=0)
    canvas.axes[0].set_ylim(0, 1.03)
    labels = "share that hold the truth", "radius in the median class"
    for axes, label, scales in zip(canvas.axes, labels, ("x", "xy"), strict=False):
        logarithmic(axes, scales)
        describe(axes, x=str(time.name).removeprefix("recorded_"), y=label)
    canvas.legend(lines(styles))
    return canvas.figure


def regret_growth(growth: xr.Dataset, *, ax: Target = None) -> Figure:
    """Plot regret and its bounds on logarithmic axes, where a square root is a line of slope 0.5.

    Parameters
    ----------
    growth
        What `diagnostics.regret_growth` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> figure = bd.plot.regret_growth(bd.diagnostics.regret_growth(result))
    """
    canvas, styles, time = (
        Canvas(ax, height=24),
        line_styles(growth["agent"].values),
        growth["theorem"].dims[0],
    )
    (axes,) = canvas.axes
    for agent, style in styles.items():
        axes.plot(growth[time], growth["measured"].sel(agent=agent), **style)
    bounds = {"theorem": "upper bound with the structure", "flat_bound": "lower bound without it"}
    for (name, label), dashes in zip(bounds.items(), DASHES[1::2], strict=True):
        # A wide layer puts the flat bound so high that it would flatten every other line.
        if np.log10(growth[name][0] / growth["theorem"][0]) < 12:
            styles[label] = LineStyle(color=faded(0.7), linestyle=dashes)
            axes.plot(growth[time], growth[name], **styles[label])
    logarithmic(axes, "xy")
    describe(axes, x=str(time), y="mean cumulative regret")
    canvas.legend(lines(styles))
    return canvas.figure
