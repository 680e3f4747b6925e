"""Regret, and how the posterior concentrates as it falls."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_damdp.diagnostics.plot.style import (
    COLOURS,
    GREY,
    PLOTTED_CELLS,
    cell_title,
    legend,
    line_styles,
    literal,
    logarithmic,
    panels,
    wrapped_panels,
)
from bayes_damdp.diagnostics.regret import cumulative, mean_concentration, measure, recent, time_unit
from bayes_damdp.diagnostics.words import plural
from bayes_damdp.errors import InputError
from bayes_damdp.runs import cell_of, cells_of

NAMED_CLASSES = 6


def regret(result: xr.DataTree) -> Figure:
    """Plot each agent's cumulative regret: the mean over seeds, in a band of one standard deviation.

    A second panel has logarithmic axes, on which agents of very different regret can be compared. A grid
    has one linear panel per cell instead, and a result with no regret shows its reward.
    """
    trials, cells = measure(result), cells_of(result)
    styles = line_styles(trials["agent"].values)
    if len(cells) == 1 and not cells[0][0]:
        curves, (figure, grid) = cumulative(cells[0][1]), panels(1, 2, 5.2, 3.8)
        for axes in grid.flat:
            _curves(axes, curves, styles)
        logarithmic(grid[0, 1].xaxis)
        if (means := curves.mean("seed")).max() > 0:
            logarithmic(grid[0, 1].yaxis)
            grid[0, 1].set_ylim(float(means.where(means > 0).min()) / 2, None)
    else:
        figure, shown = wrapped_panels(min(len(cells), PLOTTED_CELLS))
        for axes, (labels, cell) in zip(shown, cells[:PLOTTED_CELLS], strict=False):
            _curves(axes, cumulative(cell), styles)
            axes.set_title(cell_title(labels), fontsize="medium")
    lines = {agent: Line2D([], [], **style) for agent, style in styles.items()}
    legend(figure.axes[0], lines, loc="upper left")
    name = f"Regret ({literal(result.attrs['regret_kind'], 90)})" if trials.name == "regret" else "Reward"
    rest = f", first {PLOTTED_CELLS} of {len(cells)} cells" if len(cells) > PLOTTED_CELLS else ""
    figure.suptitle(f"{name}: mean ± 1 sd of {plural(trials.sizes['seed'], 'seed')}{rest}", fontsize="medium")
    return figure


def _curves(axes: Axes, curves: xr.DataArray, styles: Mapping[str, dict[str, Any]]) -> None:
    time = curves[curves.dims[-1]]
    for agent, trials in zip(curves["agent"].values, curves, strict=True):
        mean, sd = trials.mean("seed"), trials.std("seed", ddof=min(1, trials.sizes["seed"] - 1))
        low = np.maximum(mean - sd, trials.min("seed"))  # a skewed spread would reach below every trial
        axes.plot(time, mean, **styles[agent])
        axes.fill_between(time, low, mean + sd, color=styles[agent]["color"], alpha=0.2, linewidth=0)
    axes.set(xlabel=time.name, ylabel=f"cumulative {curves.name}")
    axes.locator_params(axis="x", nbins=4)


def concentration(result: xr.DataTree, agents: list[str] | None = None) -> Figure:
    """Plot, a row per agent, each class's posterior spread and error, and regret against that spread.

    Solid lines are ``posterior_sd`` and dotted ones ``model_error``, both as means over the seeds. The
    most visited classes are named, and the others are grey.
    """
    unit, result = time_unit(result), cell_of(result)
    measured = mean_concentration(result).rename({f"recorded_{unit}": "recorded"})
    learners = [
        name
        for name in agents or measured["agent"].values
        if measured["visits"].sel(agent=name).notnull().any()
    ]
    if not learners:
        raise InputError("no agent in this result keeps a posterior, so there is no concentration to plot")
    lately = recent(result).mean("seed")
    figure, grid = panels(len(learners), 3, 4.2, 3.6)
    for name, row in zip(learners, grid, strict=True):
        own = measured.sel(agent=name).dropna("class", subset=["visits"]).isel(recorded=slice(1, None))
        lines = {}
        for axes, kind, colour in zip(row, ("transition", "reward"), COLOURS, strict=False):
            classes = own.isel({"class": (own["kind"] == kind).values})
            _classes(axes, classes)
            axes.set(
                title=f"{literal(name)}: {kind}s",
                xlabel=unit,
                ylabel="posterior sd (solid), error (dotted)",
            )
            spread, visits = classes["posterior_sd"], classes["visits"].isel(recorded=-1)
            spread = spread.weighted(visits).mean("class")
            (lines[f"{kind}s"],) = row[2].plot(
                spread, lately.sel(agent=name), "o-", color=colour, markersize=3
            )
        row[2].set(
            title=f"{lately.name} against concentration",
            xlabel="posterior sd, classes weighted by visits",
            ylabel=f"{lately.name} per {unit}",
        )
        if lately.name == "regret" and lately.min() >= 0:
            row[2].set_yscale("symlog", linthresh=max(float(lately.sel(agent=name).max()), 1e-30) / 1e4)
            row[2].set_ylim(bottom=0)
        row[2].invert_xaxis()
        legend(row[2], lines, loc="lower left")
    return figure


def _classes(axes: Axes, classes: xr.Dataset) -> None:
    order = np.argsort(-classes["visits"].values[-1], kind="stable")
    episodes, sd, error = (
        classes["recorded"].values,
        classes["posterior_sd"].values,
        classes["model_error"].values,
    )
    lines: dict[str, Line2D] = {}
    for at, colour in zip(order[:NAMED_CLASSES], COLOURS, strict=False):
        (lines[classes["class"].values[at]],) = axes.plot(episodes, sd[:, at], color=colour)
        axes.plot(episodes, error[:, at], ":", color=colour)
    if len(rest := order[NAMED_CLASSES:]):
        gap = np.full((1, len(rest)), np.nan)
        joined = np.tile([*episodes, np.nan], len(rest)), np.vstack([sd[:, rest], gap]).ravel("F")
        (lines[f"{len(rest)} more"],) = axes.plot(*joined, color=GREY, linewidth=0.6, zorder=1)
    logarithmic(axes.xaxis)
    if (sd > 0).any():
        logarithmic(axes.yaxis)
    legend(axes, lines, loc="lower left", fontsize="x-small")
