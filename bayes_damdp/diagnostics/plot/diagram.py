"""A structure as dots and lines: a graph by its layers, or one step of a factored MDP."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.ticker import MaxNLocator

from bayes_damdp.diagnostics.plot.labels import fitted
from bayes_damdp.diagnostics.plot.style import Canvas, Target, background, faded, room
from bayes_damdp.model import Conditional, Network, Structure, Variable
from bayes_damdp.model.labels import Label, text

NAMED_ROWS, ROOMY_ROWS = 24, 8
"""The most dots in a layer that are named, and the most with room for a name underneath."""
LEGIBLE = 14
"""The fewest characters that a long name is cut to."""


class Dot(NamedTuple):
    label: Label
    layer: int
    parents: list[int]


class Diagram:
    """The dots of a structure, and where they lie.

    Attributes
    ----------
    of_variable, of_child
        The dot of each state and action variable as a parent, and that of each conditional's child.
    points
        Each dot's layer and height.
    """

    def __init__(self, structure: Network) -> None:
        self._steps, self.dots = not isinstance(structure, Structure), list[Dot]()
        self.of_variable, self.of_child = dict[Variable, int](), dict[Variable, int]()
        if isinstance(structure, Structure):
            self._of_graph(structure)
        else:
            self._of_step(structure)
        layers = np.array([dot.layer for dot in self.dots])
        self.layers, self.tallest = int(layers.max()) + 1, int(np.bincount(layers).max())
        self.roomy = self.tallest <= ROOMY_ROWS
        self.points = np.column_stack([layers, np.zeros(len(layers))])
        for layer in np.unique(layers):
            own = np.flatnonzero(layers == layer)
            wishes = [
                self.points[self.dots[at].parents, 1].mean() if self.dots[at].parents else 0 for at in own
            ]
            ranks = np.arange(len(own)) if self._steps else np.argsort(np.argsort(wishes, kind="stable"))
            self.points[own, 1] = (ranks + 0.5) * self.tallest / len(own)

    def _of_graph(self, structure: Structure) -> None:
        """Give each node one dot for its state, its action and its reward."""
        for one, action in zip(_of_kind(structure, "transition"), structure.action_variables, strict=True):
            self.of_variable[one.child] = self.of_variable[action] = len(self.dots)
            self._add(one, one.member, structure.nodes[one.member].layer)
        self.of_child |= {one.child: at for at, one in enumerate(_of_kind(structure, "reward"))}

    def _of_step(self, structure: Network) -> None:
        for variable in *structure.state_variables, *structure.action_variables:
            self.of_variable[variable] = len(self.dots)
            self.dots.append(Dot(variable.name, 0, []))
        for one in _of_kind(structure, "transition"):
            self._add(one, f"next {text(one.member)}", 1)
        for one in _of_kind(structure, "reward"):
            self._add(one, one.member, 1)

    def _add(self, conditional: Conditional, label: Label, layer: int) -> None:
        sources = (self.of_variable.get(one) for parent in conditional.parents for one in parent.variables)
        self.of_child[conditional.child] = len(self.dots)
        self.dots.append(Dot(label, layer, sorted({at for at in sources if at is not None})))

    def canvas(self, ax: Target, panels: int) -> Canvas:
        """Return panels that suit its shape."""
        height = self.tallest * (5.5 if self.roomy else 1.5) + 8
        return Canvas(ax, panels, min(height, 48), np.clip(10 * self.layers, 30, 60))

    def draw(
        self, axes: Axes, inks: Mapping[int, str], notes: Mapping[int, str] | None = None
    ) -> PathCollection:
        """Draw it with a colour for some dots and, where there is room, a note after some names."""
        self._draw_edges(axes)
        gap = 72 / axes.figure.dpi * min(axes.bbox.width / self.layers, axes.bbox.height / self.tallest)
        size = np.clip(0.7 * gap, 2.5, 1.3 * rcParams["font.size"])
        sizes = [size**2 / (1 if at in inks else 4) for at in range(len(self.dots))]
        shown = [inks.get(at, faded()) for at in range(len(self.dots))]
        dots = axes.scatter(
            self.points[:, 0],
            self.points[:, 1],
            sizes,
            shown,
            linewidths=size / 10,
            edgecolors=shown,
            zorder=2,
        )
        axes.set(xlim=self._span, ylim=(self.tallest + 0.35 * self.roomy, 0), yticks=[])
        self._name(axes, size, notes or {})
        if self._steps:
            axes.set_xticks([0, 1], ["this step", "what follows"])
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.set_xlabel("layer")
        axes.spines[["left", "top", "right"]].set_visible(False)
        axes.grid(False)
        return dots

    def edges(self) -> dict[tuple[int, int], np.ndarray]:
        """Return the curve from each parent's dot to its child's."""
        return {(u, v): self.curve(u, v) for v, dot in enumerate(self.dots) for u in dot.parents}

    def curve(self, parent: int, child: int) -> np.ndarray:
        """Return points along an edge. One that skips layers bows, or it would hide behind the dots."""
        along, (start, end) = np.linspace(0, 1, 9)[:, None], self.points[[parent, child]]
        return start + along * (end - start) + (end[0] - start[0] > 1) * along * (1 - along) * (0, -1.2)

    def _draw_edges(self, axes: Axes) -> None:
        thickness = np.clip(10 / max(self.layers, self.tallest), 0.3, 1)
        curves = list(self.edges().values())
        axes.add_collection(LineCollection(curves, colors=faded(0.35), linewidths=thickness, zorder=1))

    def note_width(self, axes: Axes) -> int:
        """Return how many characters a note can have, once the names have the room to be legible."""
        return self._width(axes) - (0 if self.roomy else self._legible + 2)

    @property
    def _span(self) -> tuple[float, float]:
        """The limits of the axis of layers, which leave room for the names."""
        if self.roomy or self.layers > ROOMY_ROWS:
            return -0.5, self.layers - 0.5
        return (-1, 2) if self._steps else (-0.1, self.layers - 0.1)

    def _width(self, axes: Axes) -> int:
        return int(1.15 * room(axes) / np.ptp(self._span)) - (1 if self.roomy else 4)

    @property
    def _legible(self) -> int:
        """The shortest line that the names can be cut to. Under a dot, they have two."""
        return min(max(len(text(dot.label)) for dot in self.dots), LEGIBLE // (2 if self.roomy else 1))

    def _name(self, axes: Axes, size: float, notes: Mapping[int, str]) -> None:
        """Write the names if they would be legible, and the notes if they fit too."""
        below, width, labels = self.roomy, self._width(axes), [dot.label for dot in self.dots]
        if self.tallest > NAMED_ROWS or width < self._legible:
            return
        if (noted := max(map(len, notes.values()), default=0)) > self.note_width(axes):
            notes, noted = {}, 0
        names = fitted(labels, width, 2) if below else fitted(labels, width - noted - 2 * bool(noted))
        paper = {"fc": background(), "ec": "none", "pad": 0.5, "alpha": 0.8}
        for at, (name, point) in enumerate(zip(names, self.points, strict=True)):
            note, side = notes.get(at, ""), -1 if self._steps and not point[0] else 1
            axes.annotate(
                name + ("\n" if below else ": ") * bool(note) + note,
                point,
                (0, -0.7 * size) if below else (0.8 * size * side, 0),
                textcoords="offset points",
                ha="center" if below else "left" if side > 0 else "right",
                va="top" if below else "center",
                fontsize="small",
                bbox=paper,
                in_layout=False,
            )


def _of_kind(structure: Network, kind: str) -> Sequence[Conditional]:
    return [one for one in structure.conditionals if one.kind == kind]
