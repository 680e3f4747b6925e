"""What the plots have in common."""

from collections.abc import Mapping
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_damdp.structure.labels import text

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")
GREY = "#B8B8B8"


def panels(rows: int, columns: int, width: float, height: float, **options: Any) -> tuple[Figure, Any]:
    """Return a figure and its grid of axes, each ``width`` by ``height`` inches."""
    size = columns * width, rows * height
    figure, grid = plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def literal(label: object, longest: int = 48) -> str:
    """Return a user's label so that matplotlib shows it as typed, not as mathematics."""
    name = text(label)
    return (name if len(name) <= longest else name[: longest - 1] + "…").replace("$", r"\$")


def legend(axes: Axes, entries: Mapping[Any, Any], **options: Any) -> None:
    """Add a legend of artists by label."""
    labels = [literal(label) for label in entries]
    axes.legend(list(entries.values()), labels, **{"frameon": False, "fontsize": "small", **options})
