"""Regret, and how the posterior concentrates as it falls."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from bayes_damdp.diagnostics.plot.labels import fitted
from bayes_damdp.diagnostics.plot.style import (
    PLOTTED_CELLS,
    Canvas,
    LineStyle,
    Target,
    describe,
    faded,
    line_styles,
    lines,
    logarithmic,
)
from bayes_damdp.diagnostics.regret import cumulative, measure, narrowing, recent, summary, time_unit
from bayes_damdp.diagnostics.words import cell_name, plural
from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model.labels import Label
from bayes_damdp.runs import cell_of, cells_of

MARKERS = "os^D"
"""One for each class that is named."""
NARROWEST = 0.002
"""Classes that become all but certain would flatten the others."""
WIDTH = "posterior width (the prior's is 100%)"

type Styles = Mapping[Label, LineStyle]


def regret(result: xr.DataTree, *, ax: Target = None) -> Figure:
    """Plot each agent's cumulative regret: the mean over seeds, in a band of one standard deviation.

    A second panel has logarithmic axes, on which agents of very different regret can be compared. A grid
    has one linear panel per cell instead, and a result with no regret shows its reward.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> bd.plot.regret(result).savefig("regret.pdf")
    """
    trials, cells = measure(result), cells_of(result)
    styles = line_styles(trials["agent"].values)
    if len(cells) == 1 and not cells[0][0]:
        canvas, curves = Canvas(ax, 2), cumulative(cells[0][1])
        titles = f"Mean ± 1 sd of {plural(trials.sizes['seed'], 'seed')}", "On logarithmic axes"
        for axes, title in zip(canvas.axes, titles, strict=False):
            _cumulative(axes, curves, styles, title)
        for axes in canvas.axes[1:]:
            logarithmic(axes, "xy")
            if (means := curves.mean("seed")).max() > 0:
                axes.set_ylim(float(means.where(means > 0).min()) / 2, None)
    else:
        canvas = Canvas(ax, min(len(cells), PLOTTED_CELLS), 17, 18)
        for axes, (labels, cell) in zip(canvas.axes, cells, strict=False):
            _cumulative(axes, cumulative(cell), styles, cell_name(labels))
        if len(cells) > len(canvas.axes):
            canvas.figure.suptitle(f"The first {len(canvas.axes)} of {len(cells)} cells", fontsize="medium")
    canvas.legend(lines(styles))
    return canvas.figure


def _cumulative(axes: Axes, curves: xr.DataArray, styles: Styles, title: str) -> None:
    _means(axes, curves, styles, 1)
    describe(axes, title, str(curves.dims[-1]), f"cumulative {curves.name}")
    axes.locator_params(axis="x", nbins=4)


def _means(axes: Axes, curves: xr.DataArray, styles: Styles, band: float) -> None:
    """Draw each agent's mean over the seeds, within ``band`` standard deviations."""
    time = curves[curves.dims[-1]]
    for agent, trials in zip(curves["agent"].values, curves.values, strict=True):
        mean, margin = trials.mean(0), band * trials.std(0, ddof=min(1, len(trials) - 1))
        low = np.maximum(mean - margin, trials.min(0))  # a skewed spread would reach below every trial
        axes.plot(time, mean, **styles[agent])
        axes.fill_between(time, low, mean + margin, color=styles[agent]["color"], alpha=0.2, linewidth=0)


def concentration(result: xr.DataTree, agents: Sequence[str] | None = None, *, ax: Target = None) -> Figure:
    """Plot how regret falls as the posterior narrows.

    The first panel has regret against the posterior's width, with a path for each agent. The next two show
    regret and width over time, with one standard error over the seeds. The last has the width of each class,
    for the first agent. A width is the posterior standard deviation as a share of the prior's, with the
    classes weighted by their visits. The dotted error is the posterior mean's distance from the truth, in
    the same unit: where it stays above the width, the posterior is overconfident.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    agents
        Whose posteriors to show. By default, of all that keep one.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.PSGRL()}, episodes=5, seeds=2)
    >>> figure = bd.plot.concentration(result)
    """
    unit, result = time_unit(result), cell_of(result)
    shares, styles = narrowing(result), line_styles(result.indexes["agent"])
    for stranger in set(agents or ()) - set(styles):
        raise unknown("agent", stranger, styles)
    if not (names := [str(name) for name in agents or styles if name in shares.indexes["agent"]]):
        raise InputError("no agent here keeps an uncertain posterior, so there is no concentration to plot")
    shares, rates = shares.sel(agent=names).isel(time=slice(1, None)), recent(result).sel(agent=names)
    canvas, rate = Canvas(ax, 4, 18, lead=True), f"{rates.name} per {unit}"
    _against(canvas.axes[0], shares["width"].mean("seed"), rates.mean("seed"), styles, unit)
    describe(canvas.axes[0], f"{str(rates.name).capitalize()} against concentration", WIDTH, rate)
    canvas.legend(lines({name: styles[name] for name in names}), canvas.axes[0])
    for axes in canvas.axes[1:2]:
        _means(axes, rates, styles, rates.sizes["seed"] ** -0.5)
        logarithmic(axes, "x")
        describe(axes, f"{str(rates.name).capitalize()} over time", unit, rate)
    for axes in canvas.axes[2:3]:
        _means(axes, shares["width"], styles, rates.sizes["seed"] ** -0.5)
        for name, own in zip(names, shares["error"].mean("seed"), strict=True):
            axes.plot(own["time"], own, ":", color=styles[name]["color"])
        logarithmic(axes, "x")
        logarithmic(axes, "y", percent=True)
        describe(axes, "Width, and actual error (dotted)", unit, "posterior width")
    for axes in canvas.axes[3:]:
        describe(axes, f"Each class, for {names[0]}", unit, "posterior width")
        canvas.legend(_classes(axes, shares.isel(agent=0).mean("seed"), styles[names[0]]["color"]), axes)
    return canvas.figure


def _against(axes: Axes, widths: xr.DataArray, rates: xr.DataArray, styles: Styles, unit: str) -> None:
    """Draw each agent's path, with a large dot at its end. Mark the powers of ten along the first."""
    for agent, width, rate in zip(widths["agent"].values, widths.values, rates.values, strict=True):
        axes.plot(width, rate, marker="o", markersize=3, **styles[agent])
        axes.plot(width[-1], rate[-1], "o", markersize=8, color=styles[agent]["color"])
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    if rates.name == "regret" and rates.min() > 0:
        logarithmic(axes, "y")
    axes.margins(0.08, 0.14)
    axes.invert_xaxis()
    times, ink = widths["time"].values, styles[widths["agent"].values[0]]["color"]
    for at in np.flatnonzero((np.log10(times) % 1 == 0) & (2 * times <= times[-1]) | (times == times[-1])):
        axes.annotate(
            f"{unit} {times[at]:,}" if at in (0, len(times) - 1) else f"{times[at]:,}",
            (widths.values[0, at], rates.values[0, at]),
            (-7, -3) if at else (0, -5),
            textcoords="offset points",
            ha="right" if at else "center",
            va="top",
            color=ink,
            fontsize="small",
            bbox={"facecolor": axes.get_facecolor(), "alpha": 0.8, "linewidth": 0, "pad": 0.5},
            zorder=1.5,  # under the paths
        )


def _classes(axes: Axes, shares: xr.Dataset, ink: str) -> dict[Label, Artist]:
    """Draw the classes' widths; return a legend's entries, which name those visited most."""
    widths = shares["class_width"].dropna("class").to_pandas()
    widths = widths[
        shares["visits"].to_series()[widths.columns].sort_values(ascending=False, kind="stable").index
    ]
    entries: dict[Label, Artist] = {}
    for at, (name, marker) in enumerate(zip(widths, MARKERS, strict=False)):
        (entries[name],) = axes.plot(
            widths[name],
            color=ink,
            linewidth=1,
            marker=marker,
            markevery=(0.05 * at, 0.2),
            ms=5,
            mfc=faded(0),
        )
    if rest := [np.column_stack([widths.index, own]) for own in widths.to_numpy().T[len(MARKERS) :]]:
        others = LineCollection(rest, colors=faded(0.25), linewidths=0.6, zorder=1)
        entries[f"{len(rest):,} more"] = axes.add_collection(others)
    logarithmic(axes, "x")
    logarithmic(axes, "y", percent=True)
    axes.set_ylim(bottom=max(axes.get_ylim()[0], NARROWEST))
    return entries


def sweep(result: xr.DataTree, *, ax: Target = None) -> Figure:
    """Plot each agent's total regret, with its 95% interval, along a grid's longest axis.

    Parameters
    ----------
    result
        A grid's, from `runs.run_experiment`. There is a panel for each combination of its other axes.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> from pathlib import Path
    >>> settings = "{problem: chain, agents: [random], grid: {problem.failure: [0.1, 0.2]}}"
    >>> _ = Path("grid.yaml").write_text(settings)
    >>> figure = bd.plot.sweep(bd.runs.run_experiment("grid.yaml", episodes=5, seeds=2))
    """
    table, name = summary(result), str(measure(result).name)
    *others, _ = table.index.names
    if not others:
        raise InputError("this result has no grid to plot along")
    along = max(reversed(others), key=lambda axis: result.sizes[axis])
    others.remove(along)
    labels, styles = result.indexes[along], line_styles(result.indexes["agent"])
    numeric = labels.dtype.kind in "fi"
    positions = pd.Series(labels if numeric else range(len(labels)), labels)
    groups = list(table.groupby(others, sort=False))[:PLOTTED_CELLS] if others else [((), table)]
    canvas = Canvas(ax, len(groups), narrowest=18)
    for axes, (fixed, rows) in zip(canvas.axes, groups, strict=False):
        for agent, own in rows.groupby("agent", sort=False):
            own = own.assign(at=positions.loc[own.index.get_level_values(along)].to_numpy()).sort_values("at")
            axes.errorbar(own["at"], own[name], own["high"] - own[name], marker="o", ms=4, **styles[agent])
        describe(axes, cell_name(dict(zip(others, fixed, strict=True))), along, f"total {name}")
        if not numeric:
            axes.set_xticks(positions, fitted(labels, 18), rotation=20, ha="right")
        elif 0 < 20 * np.min(labels) <= np.max(labels):
            logarithmic(axes, "x")
    canvas.legend(lines(styles))
    return canvas.figure
