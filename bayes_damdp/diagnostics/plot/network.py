"""The graph, by layer and class."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayes_damdp.diagnostics.plot.style import COLOURS, GREY, legend, literal, panels
from bayes_damdp.structure import Structure
from bayes_damdp.structure.labels import Label

NAMED_NODES = 40


def graph(structure: Structure) -> Figure:
    """Plot the graph by layer, coloured once by transition class and once by reward class."""
    structure = getattr(structure, "structure", structure)
    figure, grid = panels(1, 2, 6.0, 4.8)
    positions = place_nodes(structure)
    for axes, (kind, keys) in zip(
        grid.flat,
        (("Transition", structure.transition_class), ("Reward", structure.reward_class)),
        strict=True,
    ):
        sizes = Counter(keys.values())
        colours = dict(zip((key for key, _ in sizes.most_common()), COLOURS, strict=False))
        draw_network(axes, structure, positions, [colours.get(key, GREY) for key in keys.values()])
        entries = {f"{key}: {sizes[key]}": _dot(colour) for key, colour in colours.items()}
        if len(sizes) > len(colours):
            entries[f"{len(sizes) - len(colours)} more classes"] = _dot(GREY)
        legend(axes, entries, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=2)
        axes.set_title(f"{kind} classes and their sizes")
    return figure


def place_nodes(structure: Structure) -> dict[Label, tuple[float, float]]:
    """Return each node's position: its layer, and a height near that of its parents."""
    positions: dict[Label, tuple[float, float]] = {}
    for layer, names in enumerate(structure.layers):
        wish = {
            name: np.mean([positions[parent][1] for parent in structure.parents[name]] or 0) for name in names
        }
        for rank, name in enumerate(sorted(names, key=wish.__getitem__)):
            positions[name] = layer, rank - (len(names) - 1) / 2
    return positions


def draw_network(
    axes: Axes, structure: Structure, positions: Mapping[Label, tuple[float, float]], colours: list[str]
) -> None:
    """Draw the edges, and the nodes in the colours given in the order of ``structure.nodes``."""
    crowd = max(len(structure.layers), *map(len, structure.layers))
    edges = [
        (positions[parent], positions[name])
        for name, parents in structure.parents.items()
        for parent in parents
    ]
    # An edge that skips layers bows, or it would hide behind the nodes that it passes.
    along = np.linspace(0, 1, 9)[:, None]
    curves = [
        (1 - along) * u + along * v + (v[0] - u[0] > 1) * along * (1 - along) * (0, -1.2) for u, v in edges
    ]
    axes.add_collection(
        LineCollection(curves, colors="#808080", linewidths=min(1.0, max(10 / crowd, 0.2)), zorder=1)
    )
    points = np.array([positions[name] for name in structure.nodes])
    axes.scatter(
        points[:, 0], points[:, 1], s=np.clip(150 / crowd, 1.5, 13) ** 2, c=colours, linewidths=0, zorder=2
    )
    if len(points) <= NAMED_NODES:
        for name, position in positions.items():
            axes.annotate(
                literal(name, 16), position, (0, 8), textcoords="offset points", ha="center", fontsize="small"
            )
    axes.set(xlabel="layer", yticks=[], ylim=(points[:, 1].max() + 0.5, points[:, 1].min() - 0.7))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines["left"].set_visible(False)


def _dot(colour: str) -> Line2D:
    return Line2D([], [], marker="o", linestyle="", color=colour)
