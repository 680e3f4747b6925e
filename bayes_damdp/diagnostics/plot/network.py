"""The graph, by layer and class."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from bayes_damdp.diagnostics.plot.style import COLOURS, GREY, legend, literal, panels
from bayes_damdp.model import Structure
from bayes_damdp.model.labels import Label, natural_order
from bayes_damdp.planning import Policy, Problem
from bayes_damdp.planning.finite.evaluation import visited_cells
from bayes_damdp.planning.problem import model_of

NAMED_NODES = 40


def graph(structure: Structure) -> Figure:
    """Plot the graph by layer, coloured once by transition class and once by reward class."""
    structure = getattr(structure, "structure", structure)
    figure, grid = _panels(structure)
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


def policy(problem: Problem, policy: Policy, seed: int = 0) -> Figure:
    """Plot each node's usual action and its mean reward, in simulated episodes of a policy in a model.

    A node is paler the more its action varies with what it sees.
    """
    model = model_of(problem)
    structure, cells = model.structure, visited_cells(model, policy, seed)
    usual, steadiness = [], []
    for node, own in zip(structure.nodes.values(), cells.T, strict=True):
        counts = np.bincount(own % len(node.actions))
        usual.append(node.actions[counts.argmax()])
        steadiness.append(counts.max() / len(own))
    common = [action for action, _ in Counter(usual).most_common(len(COLOURS))]
    colours = dict(zip(sorted(common, key=natural_order), COLOURS, strict=False))
    figure, grid = _panels(structure)
    actions, rewards = grid.flat
    positions = place_nodes(structure)
    shades = [
        1 - share * (1 - np.array(to_rgb(colours.get(action, GREY))))
        for action, share in zip(usual, steadiness, strict=True)
    ]
    draw_network(actions, structure, positions, shades)
    entries = {action: _dot(colour) for action, colour in colours.items()}
    if len(colours) < len(set(usual)):
        entries["others"] = _dot(GREY)
    legend(actions, entries, loc="upper center", bbox_to_anchor=(0.5, -0.13), ncols=5)
    actions.set_title("Usual action; paler where it varies")
    dots = draw_network(rewards, structure, positions, model.vector[structure.reward_offsets + cells].mean(0))
    figure.colorbar(dots, ax=rewards, shrink=0.8)
    rewards.set_title(f"Mean reward in {len(cells):,} simulated episodes")
    return figure


def _panels(structure: Structure) -> tuple[Figure, Any]:
    """Return two panels, larger for a graph with many layers or wide ones."""
    tallest = max(map(len, structure.layers))
    return panels(1, 2, np.clip(len(structure.layers) / 5, 6, 9), np.clip(tallest / 8, 4.8, 9))


def place_nodes(structure: Structure) -> dict[Label, tuple[float, float]]:
    """Return each node's position: its layer, and a height near that of its parents."""
    positions: dict[Label, tuple[float, float]] = {}
    tallest = max(map(len, structure.layers))
    for layer, names in enumerate(structure.layers):
        # Narrow layers spread out some way, so that a tree fills its panel.
        spacing = (tallest / max(len(names), 1)) ** (0.5 if tallest > 8 else 0)
        wish = {
            name: np.mean([positions[parent][1] for parent in structure.parents[name]] or 0) for name in names
        }
        for rank, name in enumerate(sorted(names, key=wish.__getitem__)):
            positions[name] = layer, (rank - (len(names) - 1) / 2) * spacing
    return positions


def draw_network(
    axes: Axes, structure: Structure, positions: Mapping[Label, tuple[float, float]], colours: Any
) -> PathCollection:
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
        LineCollection(
            curves,
            colors="#808080",
            alpha=min(1, max(8 / crowd, 0.3)),
            linewidths=min(1.0, max(10 / crowd, 0.2)),
            zorder=1,
        )
    )
    points = np.array([positions[name] for name in structure.nodes])
    dots = axes.scatter(
        points[:, 0], points[:, 1], s=np.clip(220 / crowd, 2.5, 13) ** 2, c=colours, linewidths=0, zorder=2
    )
    if len(points) <= NAMED_NODES:
        # Above a node there is no room for its name in a tall layer.
        beside = max(map(len, structure.layers)) > 10
        offset, anchor = ((7, -3), "left") if beside else ((0, 8), "center")
        axes.set_xmargin(0.16 if beside else 0.05)
        for name, position in positions.items():
            axes.annotate(
                literal(name, 16), position, offset, textcoords="offset points", ha=anchor, fontsize="small"
            )
    axes.set(xlabel="layer", yticks=[], ylim=(points[:, 1].max() + 0.5, points[:, 1].min() - 0.7))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines["left"].set_visible(False)
    return dots


def _dot(colour: str) -> Line2D:
    return Line2D([], [], marker="o", linestyle="", color=colour)
