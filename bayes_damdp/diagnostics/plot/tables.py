"""One node's transition table, before and after the data."""

from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_damdp.diagnostics.draws import checked
from bayes_damdp.diagnostics.plot.style import COLOURS, GREY, legend, literal, panels
from bayes_damdp.diagnostics.words import plural
from bayes_damdp.errors import InputError
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.tables import Entries, entries_of, summarise

PLOTTED_ENTRIES = 36
PLOTTED_STATES = 6
"""The most next states that are shown of one row."""
LINE = 72


def transitions(
    posterior: Posterior, node: Label, *, ax: Axes | None = None, draws: int = 1000, seed: int = 0
) -> Figure:
    """Plot a node's transition probabilities: means and 90% intervals, prior against posterior.

    Parameters
    ----------
    posterior
        What was learned.
    node
        A node or a state variable. Of a large table, the rows seen most often are shown, each with its
        likeliest next states, and the title says so.
    ax
        The axes to draw on. By default, those of a new figure.
    draws, seed
        The draws that the intervals are estimated from.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> posterior = bd.Posterior(bd.problems.river_swim(states=2, horizon=2).structure)
    >>> bd.plot.transitions(posterior, 1, draws=50).axes[0].get_title()
    'Transitions of 1'
    """
    entries = entries_of(checked(posterior).structure, node, "transition")
    if not len(entries.positions):
        raise InputError(f"node {node!r} always follows a terminal state, so it has no transitions to plot")
    positions, visits = _chosen(posterior, entries)
    shown = entries._replace(positions=positions.ravel())
    before, after = (summarise(one.whole, shown, draws, seed) for one in (posterior.prior(), posterior))
    states, (*parents, child) = positions.shape[1], entries.headings
    captions = [
        _wrapped(
            [*(literal(after[parent].iloc[row * states]) for parent in parents), plural(seen, "observation")]
        )
        for row, seen in enumerate(visits)
    ]
    # Each row of the table takes the lines of its caption, and then a line for each next state.
    ends = np.cumsum([caption.count("\n") + 1.3 + states for caption in captions])
    heights = (ends[:, None] - np.arange(states, 0, -1)).ravel()
    ticks = [literal(label, 40) for label in after[child]]
    axes = ax or panels(1, 1, 5.8 + 0.07 * max(map(len, ticks)), 1.6 + 0.18 * ends[-1])[1].item()
    marks = {}
    for name, table, colour, shift in ("prior", before, GREY, -0.17), ("posterior", after, COLOURS[0], 0.17):
        lines = axes.hlines(heights + shift, table["5%"], table["95%"], color=colour)
        marks[name] = lines, *axes.plot(table["mean"], heights + shift, "o", color=colour, markersize=4)
    for caption, first in zip(captions, heights[::states], strict=True):
        axes.text(0, first - 0.55, caption, va="bottom", fontsize="small", in_layout=False)
    axes.set_yticks(heights, ticks, fontsize="small")
    axes.set(xlim=(-0.02, 1.02), ylim=(ends[-1] - 0.3, -0.5), ylabel="next state")
    given = _wrapped([literal(parent, 60) for parent in parents])
    axes.set_xlabel("probability (mean and 90% interval)" + f", given\n{given}" * bool(parents))
    cut = f"\n{positions.size:,} of {len(entries.positions):,} entries: most seen rows, likeliest states"
    axes.set_title(
        f"Transitions of {literal(node)}" + cut * (positions.size < len(entries.positions)), pad=20
    )
    legend(axes, marks, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderaxespad=0)
    return cast("Figure", axes.get_figure(root=True))


def _chosen(posterior: Posterior, entries: Entries) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions to show, with axes (row, next state), and how often each row was seen."""
    width = entries.table.declared_shape[-1]
    visits, states = entries.counts(posterior.whole).reshape(-1, width).sum(1), min(width, PLOTTED_STATES)
    rows = np.sort(np.argsort(-visits, kind="stable")[: PLOTTED_ENTRIES // states])
    positions = entries.positions.reshape(-1, width)[rows]
    means = np.asarray(posterior.whole.mean())[posterior.structure.layout.span(entries.table.key)]
    likeliest = np.sort(np.argsort(-means[positions], kind="stable")[:, :states])
    return np.take_along_axis(positions, likeliest, 1), visits[rows]


def _wrapped(parts: list[str]) -> str:
    """Join labels into lines that fit above the axes, breaking only between labels."""
    lines = parts[:1]
    for part in parts[1:]:
        if len(lines[-1]) + len(part) < LINE:
            lines[-1] += f" | {part}"
        else:
            lines.append(part)
    return " |\n".join(lines)
