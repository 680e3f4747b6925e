"""What the plots have in common."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, product
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from bayes_damdp.model.labels import text

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
GREY = "#B8B8B8"
BARS = 12
PLOTTED_CELLS = 24


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    """Return a figure and its grid of axes, each ``width`` by ``height`` inches."""
    size = columns * width, rows * height
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def wrapped_panels(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with this many axes, in rows of three unless one row will do."""
    columns = max(count, 1) if count <= 4 else 3
    figure, grid = panels(max(-(-count // columns), 1), columns, 3.8 if count > 1 else 6.5, 3.3)
    for axes in grid.flat[count:]:
        axes.set_axis_off()
    return figure, list(grid.flat)


def logarithmic(axis: Axis) -> None:
    """Give an axis a logarithmic scale, once its lines are drawn."""
    axes: Any = axis.axes
    (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("log", nonpositive="mask")
    if axis.get_data_interval()[1] >= 30 * axis.get_minpos():
        # Over a decade or less, minor ticks carry the labels. Here they would only double the drawing time.
        axis.set_minor_locator(NullLocator())


def cell_title(labels: Mapping[str, Any]) -> str:
    return "\n".join(literal(f"{axis} = {label}", 40) for axis, label in labels.items())


def literal(label: object, longest: int = 48) -> str:
    """Return a user's label so that matplotlib shows it as typed, not as mathematics."""
    name = text(label)
    if len(name) > longest:  # long names tend to differ at their ends
        name = f"{name[: longest // 2]}…{name[longest // 2 + 1 - longest :]}"
    return name.replace("$", r"\$")


def legend(axes: Axes, entries: Mapping[Any, Any], **options: Any) -> None:
    """Add a legend of artists by label."""
    labels = [literal(label) for label in entries]
    axes.legend(list(entries.values()), labels, **{"frameon": False, "fontsize": "small", **options})


def line_styles(names: Iterable[Any]) -> dict[Any, dict[str, Any]]:
    """Return a colour and dashes for each name."""
    styles = cycle(product(("-", "--", ":"), COLOURS))
    return {
        name: {"linestyle": dashes, "color": colour}
        for name, (dashes, colour) in zip(names, styles, strict=False)
    }


def bars(axes: Axes, labels: Iterable[object], lengths: Sequence[float] | Any, **options: Any) -> None:
    """Draw labelled horizontal bars from the top down."""
    axes.barh(range(len(lengths)), lengths, **{"color": COLOURS[0], **options})
    axes.set_yticks(range(len(lengths)), [literal(label) for label in labels], fontsize="small")
    axes.set_ylim(max(len(lengths), 4) - 0.4, -0.6)


def figure_of(collection: Any) -> Figure:
    """Return the figure that an ArviZ plot was drawn on."""
    return collection.viz["figure"].item()
