"""Bayes factors and evidence."""

from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from bayes_damdp.diagnostics.evidence.factors import weakest
from bayes_damdp.diagnostics.plot.style import BARS, COLOURS, GREY, bars, panels
from bayes_damdp.model.labels import text


def sharing(table: pd.DataFrame) -> Figure:
    """Plot `diagnostics.sharing`: the nodes with most evidence for a table of their own."""
    return _factors(table, lambda key, node: f"{text(node)} in {key}", "a table of its own")


def edges(table: pd.DataFrame) -> Figure:
    """Plot `diagnostics.edges`: the changes to the graph with most evidence."""
    return _factors(table, lambda change, u, v: f"{change} {text(u)} → {text(v)}", "the change")


def rank_structures(table: pd.DataFrame) -> Figure:
    """Plot `diagnostics.rank_structures`: how far each candidate's log evidence is below the best."""
    top = table.head(BARS)
    figure, grid = panels(1, 1, 7.5, 1.8 + 0.15 * len(top))
    bars(grid[0, 0], top.index, top["difference"])
    grid[0, 0].bar_label(grid[0, 0].containers[0], fmt="{:,.1f}", padding=3, fontsize="small")
    grid[0, 0].use_sticky_edges = False
    grid[0, 0].set(xlabel="log evidence, minus the best", xmargin=0.12)
    return figure


def _factors(table: pd.DataFrame, label: Callable[..., str], claim: str) -> Figure:
    top, bar = weakest(table).dropna().head(BARS), table.attrs["bar"]
    figure, grid = panels(1, 1, 7.5, 3.6)
    colours = [COLOURS[int(factor > bar)] for factor in top]
    bars(grid[0, 0], [label(*row) for row in top.index], top, color=colours)
    grid[0, 0].axvline(0, color=GREY, linewidth=1)
    grid[0, 0].axvline(bar, color="black", linestyle="--", linewidth=1)
    grid[0, 0].set_xlabel(f"log Bayes factor for {claim} (dashed: the bar)")
    return figure
