"""The tables themselves, before and after the data."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from bayes_damdp.diagnostics.classes import own_statistics
from bayes_damdp.diagnostics.draws import checked, draw_models
from bayes_damdp.diagnostics.plot.labels import fitted, joined, shortened
from bayes_damdp.diagnostics.plot.style import (
    Canvas,
    Target,
    colour,
    describe,
    faded,
    label_rows,
    room,
    rows_height,
)
from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model.labels import Label, text
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.tables import entries_of, summarise

ROWS, COLUMNS = 12, 6
"""The most rows of a table that are shown, and the most next states of each."""
SEEN = 11
"""The characters that a row's label leaves for its count."""
PITCH = 1.25
"""The distance between columns, each of which runs from a probability of 0 to 1."""


def transitions(
    posterior: Posterior, node: Label, *, ax: Target = None, draws: int = 1000, seed: int = 0
) -> Figure:
    """Plot a node's transition table: means and 90% intervals, prior against posterior.

    It has a row for each configuration of the parents, and a column for each next state.

    Parameters
    ----------
    posterior
        What was learned.
    node
        A node or a state variable. Of a large table, the rows seen most often are shown, each with its
        likeliest next states, and the title says so.
    draws, seed
        The draws that the intervals are estimated from.
    ax
        Where to draw: axes, or a figure. By default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> posterior = bd.Posterior(bd.problems.river_swim(states=2, horizon=2).structure)
    >>> bd.plot.transitions(posterior, 1, draws=50).axes[0].get_title()
    'Transitions of 1'
    """
    entries = entries_of(checked(posterior).structure, node, "transition")
    if not len(entries.positions):
        raise InputError(f"node {node!r} always follows a terminal state, so it has no transitions to plot")
    table, (*parents, child), width = entries.table, entries.headings, entries.table.declared_shape[-1]
    visits = entries.counts(posterior.whole).reshape(-1, width).sum(1)
    rows = np.sort(np.argsort(-visits, kind="stable")[:ROWS])
    canvas = Canvas(ax, height=1.3 * rows_height(len(rows)) + 7 + len(rows) * (width > 3))
    (axes,), positions = canvas.axes, entries.positions.reshape(-1, width)[rows]
    columns = min(width, COLUMNS, max(room(axes) // 10, 2))
    means = np.asarray(posterior.whole.mean())[posterior.structure.layout.span(table.signature)][positions]
    positions = np.take_along_axis(positions, np.sort(np.argsort(-means, kind="stable")[:, :columns]), 1)
    shown, marks = entries._replace(positions=positions.ravel()), dict[Label, Artist]()
    heights, starts = np.indices(positions.shape).reshape(2, -1) * [[1], [PITCH]]
    axes.barh(heights, 1, 0.42, starts, color=faded(0.06), linewidth=0)
    for name, one, ink, shift in (
        ("prior", posterior.prior(), faded(0.4), -0.1),
        ("posterior", posterior, colour(0), 0.1),
    ):
        found = summarise(one.whole, shown, draws, seed)
        axes.hlines(heights + shift, starts + found["5%"], starts + found["95%"], color=ink)
        axes.plot(starts + found["mean"], heights + shift, "o", color=ink, markersize=3.5)
        marks[name] = Line2D([], [], marker="o", markersize=3.5, color=ink)
    label_rows(axes, joined(found[parents][::columns].to_numpy(object), room(axes) - SEEN), visits[rows])
    _columns(axes, found[child].tolist(), heights, starts, columns < width)
    cut = f"\n{positions.size:,} of {len(entries.positions):,} entries: most seen rows, likeliest states"
    title = f"Transitions of {text(node)}" + cut * (positions.size < len(entries.positions))
    rule = f", given {', '.join(shortened(parents, 40))}" * bool(parents)
    describe(axes, title, f"probability of the next state (mean and 90% interval){rule}")
    canvas.legend(marks, axes)
    return canvas.figure


def _columns(axes: Axes, states: list[Label], heights: np.ndarray, starts: np.ndarray, ragged: bool) -> None:
    """Give each column its scale, and name the next states: on top or, if rows differ, in each entry."""
    lefts = np.unique(starts)
    ticks, width = np.add.outer(lefts, [0, 0.5, 1]).ravel(), room(axes) // len(lefts)
    axes.set_xticks(ticks, ["0", "0.5", "1"] * len(lefts), fontsize="small")
    axes.set_xlim(-0.05, lefts[-1] + 1.05)
    axes.grid(False)
    if ragged:
        for x, y, name in zip(starts + 1, heights, fitted(states, width // 2), strict=True):
            axes.text(x, y, name, ha="right", va="center", fontsize="x-small", zorder=1)
        return
    top = axes.secondary_xaxis("top")
    top.set_xticks(lefts + 0.5, fitted(states[: len(lefts)], width, 3), fontsize="small", fontweight="bold")
    top.tick_params(length=0)
    top.spines["top"].set_visible(False)


def mean_rewards(posterior: Posterior, *, ax: Target = None, draws: int = 400, seed: int = 0) -> Figure:
    """Plot the 50% and 90% intervals of the least certain mean rewards among those that were observed.

    Parameters
    ----------
    posterior
        What was learned.
    draws, seed
        The draws that the intervals are estimated from.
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
    >>> figure = bd.plot.mean_rewards(posterior, draws=50)
    """
    layout = checked(posterior).structure.layout
    rewards = draw_models(posterior, draws, generator(seed)).vectors[:, : layout.rewards]
    seen = own_statistics(posterior).count[: layout.rewards]
    low, lower, middle, upper, high = np.quantile(rewards, [0.05, 0.25, 0.5, 0.75, 0.95], axis=0)
    shown = np.sort(np.lexsort([low - high, seen == 0])[: min(ROWS, np.count_nonzero(seen)) or ROWS])
    canvas, heights, names = Canvas(ax, height=rows_height(len(shown))), range(len(shown)), []
    for table, at in map(layout.locate, shown):
        places = zip(table.axes, np.unravel_index(at, table.shape), strict=True)
        names.append([table.name, *(axis.labels[i] for axis, i in places)])
    (axes,) = canvas.axes
    axes.hlines(heights, 0, 1, transform=axes.get_yaxis_transform(), color=faded(0.08), linewidth=1)
    axes.hlines(heights, low[shown], high[shown], color=colour(0), linewidth=1)
    axes.hlines(heights, lower[shown], upper[shown], color=colour(0), linewidth=3)
    axes.plot(middle[shown], heights, "o", color=colour(0), markerfacecolor=faded(0), markersize=4)
    label_rows(axes, joined(names, room(axes) - SEEN), seen[shown])
    describe(axes, x="mean reward (median, 50% and 90% intervals)")
    return canvas.figure
