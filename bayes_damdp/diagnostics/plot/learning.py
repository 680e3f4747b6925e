"""Regret, and how the posterior concentrates as it falls."""

from itertools import cycle, product

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_damdp.diagnostics.plot.style import COLOURS, GREY, legend, literal, panels
from bayes_damdp.diagnostics.regret import cumulative_regret, mean_concentration, recent_regret
from bayes_damdp.errors import InputError

NAMED_CLASSES = 6


def regret(result: xr.DataTree) -> Figure:
    """Plot each agent's cumulative regret: the mean over seeds, in a band of one standard deviation.

    The second panel has logarithmic axes, on which agents of very different regret can be compared.
    """
    curves = cumulative_regret(result)
    figure, grid = panels(1, 2, 5.2, 3.8)
    lines = {}
    for agent, (dashes, colour) in zip(
        curves["agent"].values, cycle(product(("-", "--", ":"), COLOURS)), strict=False
    ):
        trials = curves.sel(agent=agent)
        mean, sd = trials.mean("seed"), trials.std("seed", ddof=min(1, trials.sizes["seed"] - 1))
        for axes in grid.flat:
            (lines[agent],) = axes.plot(curves["episode"], mean, dashes, color=colour)
            axes.fill_between(
                curves["episode"], np.maximum(mean - sd, 0), mean + sd, color=colour, alpha=0.2, linewidth=0
            )
    kind = result.attrs["regret_kind"]
    for axes in grid.flat:
        axes.set(xlabel="episode", ylabel="cumulative regret")
    grid[0, 1].set_xscale("log")
    if (means := curves.mean("seed")).max() > 0:
        grid[0, 1].set(yscale="log", ylim=(float(means.where(means > 0).min()) / 2, None))
    legend(grid[0, 0], lines, loc="upper left")
    figure.suptitle(
        f"Regret ({literal(kind, 90)}): mean ± 1 sd of {curves.sizes['seed']} seeds", fontsize="medium"
    )
    return figure


def concentration(result: xr.DataTree, agents: list[str] | None = None) -> Figure:
    """Plot, a row per agent, each class's posterior spread and error, and regret against that spread.

    Solid lines are ``posterior_sd`` and dotted ones ``model_error``, both as means over the seeds. The
    most visited classes are named, and the others are grey.
    """
    measured = mean_concentration(result)
    learners = [
        name
        for name in agents or measured["agent"].values
        if measured["visits"].sel(agent=name).notnull().any()
    ]
    if not learners:
        raise InputError("no agent in this result keeps a posterior, so there is no concentration to plot")
    recent = recent_regret(result).mean("seed")
    figure, grid = panels(len(learners), 3, 4.2, 3.6)
    for name, row in zip(learners, grid, strict=True):
        own = (
            measured.sel(agent=name).dropna("class", subset=["visits"]).isel(recorded_episode=slice(1, None))
        )
        lines = {}
        for axes, kind, colour in zip(row, ("transition", "reward"), COLOURS, strict=False):
            classes = own.isel({"class": (own["kind"] == kind).values})
            _classes(axes, classes)
            axes.set(
                title=f"{literal(name)}: {kind}s",
                xlabel="episode",
                ylabel="posterior sd (solid), error (dotted)",
            )
            spread, visits = classes["posterior_sd"], classes["visits"].isel(recorded_episode=-1)
            spread = spread.weighted(visits).mean("class")
            (lines[f"{kind}s"],) = row[2].plot(
                spread, recent.sel(agent=name), "o-", color=colour, markersize=3
            )
        row[2].set(
            title="regret against concentration",
            xlabel="posterior sd, classes weighted by visits",
            ylabel="regret per episode",
        )
        row[2].set_yscale("symlog", linthresh=max(float(recent.sel(agent=name).max()), 1e-30) / 1e4)
        row[2].set_ylim(bottom=0)
        row[2].invert_xaxis()
        legend(row[2], lines, loc="lower left")
    return figure


def _classes(axes: Axes, classes: xr.Dataset) -> None:
    order = np.argsort(-classes["visits"].values[-1], kind="stable")
    episodes, sd, error = (
        classes["recorded_episode"].values,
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
    axes.set_xscale("log")
    if (sd > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    legend(axes, lines, loc="lower left", fontsize="x-small")
