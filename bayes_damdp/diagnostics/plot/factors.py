"""Bayes factors and evidence."""

from collections.abc import Callable
from typing import cast

import pandas as pd
from matplotlib.container import BarContainer
from matplotlib.figure import Figure

from bayes_damdp.diagnostics.evidence.factors import weakest
from bayes_damdp.diagnostics.plot.style import (
    BARS,
    Canvas,
    Target,
    bars,
    colour,
    describe,
    faded,
    rows_height,
)
from bayes_damdp.model.labels import text


def sharing(table: pd.DataFrame, *, ax: Target = None) -> Figure:
    """Plot the nodes with most evidence for a table of their own.

    Parameters
    ----------
    table
        What `diagnostics.sharing` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=3).structure
    >>> log = pd.DataFrame({"episode": 0, "node": [0, 1, 2], "state": 0, "action": 1, "reward": 0})
    >>> posterior = bd.fit(structure, log)
    >>> figure = bd.plot.sharing(bd.diagnostics.sharing(posterior))
    """
    return _factors(ax, table, lambda key, node: f"{text(node)} in {key}", "a table of its own")


def edges(table: pd.DataFrame, *, ax: Target = None) -> Figure:
    """Plot the changes to the graph with most evidence.

    Parameters
    ----------
    table
        What `diagnostics.edges` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=3).structure
    >>> log = pd.DataFrame({"episode": 0, "node": [0, 1, 2], "state": 0, "action": 1, "reward": 0})
    >>> posterior = bd.fit(structure, log)
    >>> figure = bd.plot.edges(bd.diagnostics.edges(posterior))
    """
    return _factors(ax, table, lambda change, u, v: f"{change} {text(u)} → {text(v)}", "the change")


def rank_structures(table: pd.DataFrame, *, ax: Target = None) -> Figure:
    """Plot how far each candidate's log evidence is below the best.

    Parameters
    ----------
    table
        What `diagnostics.rank_structures` returned.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=3).structure
    >>> log = pd.DataFrame({"episode": 0, "node": [0, 1, 2], "state": 0, "action": 1, "reward": 0})
    >>> posterior = bd.fit(structure, log)
    >>> candidates = {"shared": structure, "apart": structure.unshare(structure.classes)}
    >>> figure = bd.plot.rank_structures(bd.diagnostics.rank_structures(candidates, posterior))
    """
    top = table.head(BARS)
    canvas = Canvas(ax, height=rows_height(len(top)))
    (axes,), behind = canvas.axes, top["difference"].abs()
    bars(axes, top.index, behind)
    drawn = cast(BarContainer, axes.containers[-1])
    axes.bar_label(drawn, [f"{one:,.1f}" if one else "best" for one in behind], padding=3)
    axes.set_xmargin(0.12)
    describe(axes, x="log evidence below the best")
    return canvas.figure


def _factors(ax: Target, table: pd.DataFrame, label: Callable[..., str], claim: str) -> Figure:
    top, bar = weakest(table).dropna().head(BARS), table.attrs["bar"]
    canvas = Canvas(ax, height=rows_height(len(top)) + 2)
    (axes,) = canvas.axes
    bars(axes, [label(*row) for row in top.index], top, [colour(int(factor > bar)) for factor in top])
    axes.axvline(0, color=faded(), linewidth=1)
    line = axes.axvline(bar, color=faded(1), linestyle="--", linewidth=1)
    describe(axes, x=f"log Bayes factor for {claim}")
    canvas.legend({"the bar for a finding": line})
    return canvas.figure
