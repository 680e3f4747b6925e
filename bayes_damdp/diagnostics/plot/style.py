"""What the plots have in common. Sizes, fonts and colours all come from matplotlib's current style."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, product, zip_longest
from typing import Literal, TypedDict, cast

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure, SubFigure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from bayes_damdp.diagnostics.plot.labels import fitted, wrapped
from bayes_damdp.errors import InputError
from bayes_damdp.model.labels import Label

type Target = Axes | Iterable[Axes] | Figure | SubFigure | None
type Dashes = Literal["-", "--", "-.", ":"]

DASHES: tuple[Dashes, ...] = "-", "--", "-.", ":"
BARS = 10
PLOTTED_CELLS = 24
CHARACTER = 0.58
"""The width of an average character, as a share of the font's size."""
TICK, SHORT_LABEL = 6, 14
"""In characters: what a new panel leaves for tick labels, and the longest that always stay outside it."""

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness. Reports use them.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31")


class Canvas:
    """The axes of a plot's panels: the user's, or new ones, as many abreast as the figure's width allows.

    ``height`` and ``narrowest`` are a panel's, in multiples of the font's size. With ``lead``, the first
    panel has a row to itself. Given fewer axes than ``panels``, a plot draws only its first ones.
    """

    def __init__(
        self,
        ax: Target,
        panels: int = 1,
        height: float = 20,
        narrowest: float = 22,
        lead: bool = False,
        abreast: int = 4,
    ) -> None:
        self._host, self._new = ax if isinstance(ax, Figure | SubFigure) else None, ax is None
        if ax is not None and self._host is None:
            given = list(np.ravel(np.array(ax, object)))
            if not given or not all(isinstance(one, Axes) for one in given):
                raise InputError(f"ax must be matplotlib axes or a figure, or a list of axes, not {ax!r:.60}")
            self.axes: list[Axes] = given[:panels]
            return
        em, rest = rcParams["font.size"] / 72, panels - lead
        width = self._host.bbox.width / self._host.dpi if self._host else rcParams["figure.figsize"][0]
        rows = math.ceil(rest / np.clip(width // (narrowest * em), 1, abreast))
        columns, heights = math.ceil(rest / rows), [1.4] * lead + [1] * rows
        self._host = self._host or plt.figure(figsize=(width, sum(heights) * height * em))
        grid = self._host.add_gridspec(len(heights), columns, height_ratios=heights)
        starts = [0] * lead + [lead * columns + at for at in range(rest)]
        ends = [*starts[1:], len(heights) * columns]  # the last panel takes what is left of its row
        self.axes = [self._host.add_subplot(grid[start:end]) for start, end in zip(starts, ends, strict=True)]
        if self.figure.get_layout_engine() is None:
            self.figure.set_layout_engine("constrained")

    @property
    def figure(self) -> Figure:
        return cast("Figure", self.axes[0].get_figure(root=True))

    def legend[Name: Label](self, entries: Mapping[Name, Artist], axes: Axes | None = None) -> None:
        """Add a legend where it covers nothing: under one panel, or else under them all."""
        axes = axes or (self.axes[0] if self._host is None or len(self.axes) == 1 else None)
        top_row = [one for one in self.axes if one.bbox.y1 == self.axes[0].bbox.y1]
        width = room(axes) if axes else sum(room(one) for one in top_row)
        labels = fitted(entries, int(1.15 * width) - 6)
        columns = max(int(1.15 * width) // (max(map(len, labels), default=0) + 6), 1)
        style = {"ncols": columns, "frameon": False, "fontsize": "small", "columnspacing": 1}
        if axes:
            drop = (3.2 + 1.2 * axes.get_xlabel().count("\n")) * rcParams["font.size"]
            under = offset_copy(axes.transAxes, self.figure, y=-drop, units="points")
            axes.legend(
                entries.values(),
                labels,
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                bbox_transform=under,
                **style,
            )
        elif self._host:
            self._host.legend(entries.values(), labels, loc="outside lower center", **style)
        if self._new:
            added = (1.3 * math.ceil(len(labels) / columns) + 1) * rcParams["font.size"] / 72
            self.figure.set_figheight(self.figure.get_figheight() + added)


def room(axes: Axes) -> int:
    """Return about how many characters of small text fit across a panel."""
    points = 72 * axes.bbox.width / axes.figure.dpi
    named = axes.get_yticklabels() if isinstance(axes.yaxis.get_major_locator(), FixedLocator) else []
    beside = [len(label.get_text()) - TICK for label in named if label.get_horizontalalignment() == "right"]
    return int(points / CHARACTER / FontProperties(size="small").get_size_in_points()) - max([0, *beside])


def describe(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Give a panel its title and axis labels, in lines that fit it."""
    width = room(axes)
    axes.set_title("\n".join(wrapped(line, width) for line in title.splitlines()), fontsize="medium")
    axes.set(xlabel=wrapped(x, width), ylabel=wrapped(y, 32))


def colours() -> list[str]:
    """Return the style's colours."""
    return [to_hex(colour) for colour in rcParams["axes.prop_cycle"].by_key().get("color", ["black"])]


def colour(number: int) -> str:
    return colours()[number % len(colours())]


def faded(strength: float = 0.3, of: str | None = None) -> str:
    """Return a colour, by default the text's, mixed with the background."""
    ink, paper = np.array(to_rgb(of or rcParams["text.color"])), np.array(to_rgb(background()))
    return to_hex(tuple(paper + strength * (ink - paper)))


def background() -> str:
    return "white" if rcParams["axes.facecolor"] == "none" else to_hex(rcParams["axes.facecolor"])


class LineStyle(TypedDict):
    color: str
    linestyle: Dashes


def line_styles(names: Iterable[Label]) -> dict[Label, LineStyle]:
    """Return a colour and dashes for each name."""
    styles = zip(names, cycle(product(DASHES, colours())))
    return {name: LineStyle(color=ink, linestyle=dashes) for name, (dashes, ink) in styles}


def lines(styles: Mapping[Label, LineStyle]) -> dict[Label, Artist]:
    """Return a legend's entries for some lines."""
    return {name: Line2D([], [], **style) for name, style in styles.items()}


def dot(ink: str) -> Line2D:
    return Line2D([], [], marker="o", linestyle="", color=ink)


def logarithmic(axes: Axes, which: str, percent: bool = False) -> None:
    """Give the ``"x"`` axis, the ``"y"`` axis or both a logarithmic scale, if their lines span enough."""
    for name, axis, set_scale in ("x", axes.xaxis, axes.set_xscale), ("y", axes.yaxis, axes.set_yscale):
        if name in which:
            if (span := axis.get_data_interval()[1] / axis.get_minpos()) > 5:
                set_scale("log", nonpositive="mask")
                axis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 50 else (1,)))
                axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(FuncFormatter(lambda at, _: f"{100 * at:g}%" if percent else f"{at:,g}"))


def label_rows(axes: Axes, labels: Iterable[Label], seen: Iterable[int] = ()) -> None:
    """Label the heights 0, 1, 2... from the top down. Long labels go inside, each above its row."""
    notes = [f" (seen {count:,})" for count in seen]
    axes.set_yticks([])
    shown = fitted(labels, int(1.05 * room(axes)) - max(map(len, notes), default=0))
    shown = [(label + note).strip() for label, note in zip_longest(shown, notes, fillvalue="")]
    if max(map(len, shown), default=0) <= max(SHORT_LABEL, 0.45 * room(axes) - 5):
        axes.set_yticks(range(len(shown)), shown, fontsize="small")
    else:
        paper = {"facecolor": background(), "edgecolor": "none", "pad": 0.5}
        axes.set_yticks(
            np.arange(len(shown)) - 0.45, shown, fontsize="small", ha="left", va="center", bbox=paper
        )
        axes.tick_params("y", length=0, pad=-4)
        axes.set_axisbelow(False)
    axes.yaxis.grid(False)
    axes.set_ylim(max(len(shown), 3) - 0.5, -0.85)


def rows_height(count: int) -> float:
    """Return the height of a panel with so many labelled rows."""
    return 6 + 2.2 * max(count, 3)


def bars(axes: Axes, labels: Iterable[Label], lengths: ArrayLike, inks: str | Sequence[str] = "C0") -> None:
    """Draw labelled horizontal bars from the top down."""
    axes.barh(range(np.size(lengths)), lengths, 0.4, color=inks)
    label_rows(axes, labels)
