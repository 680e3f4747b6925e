"""A self-contained HTML page of sections, with its figures beside it as PNG files."""

import base64
import io
import os
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bayes_damdp.diagnostics.plot.style import COLOURS
from bayes_damdp.files.atomic import write_bytes
from bayes_damdp.files.folders import OutputFolder
from bayes_damdp.model.labels import text

MAX_ROWS = 1000
DPI = 130
STYLE = {
    "figure.figsize": (9.6, 4),
    "axes.prop_cycle": plt.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
}
HEADINGS = {
    "low": "from",
    "high": "to",
    "gap": "behind the best",
    "gap_low": "behind: from",
    "gap_high": "behind: to",
    "final": "rate at the end",
    "sd": "sd between seeds",
    "optimal": "probability best",
    "chosen": "share chosen",
    "reaches": "probability reached",
    "seen": "share of rows seen",
    "p_value": "p-value",
    "log_bayes_factor": "log Bayes factor",
    "by_order": "by order alone",
    "theorem": "upper bound",
    "flat_bound": "lower bound",
}
"""What readers are shown for a column. Any other's name is shown with spaces for its underscores."""


class Section(NamedTuple):
    """One part of a report.

    Attributes
    ----------
    name
        Names the section's anchor and its PNG file.
    finding
        One plain sentence on what was found.
    method
        How to read the figure and the table.
    """

    name: str
    title: str
    finding: str
    method: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None


class Content(NamedTuple):
    """A `Section` without its name and title."""

    finding: str
    method: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None


def number(value: object) -> str:
    """Return a table cell as text: floats with three or four significant digits, a gap for NaN."""
    if not isinstance(value, float):
        return text(value)
    if value != value:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value + 0.0:.3g}"


def in_words(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table of results with headings for people."""
    flags = {name: table[name].map({True: "yes", False: "no"}) for name in table.select_dtypes(bool)}
    return table.assign(**flags).rename(columns=lambda name: HEADINGS.get(name, name.replace("_", " ")))


def write_page(
    folder: str | os.PathLike[str],
    title: str,
    lead: str,
    sections: Iterable[Section],
    opening: Sequence[str] = (),
) -> Path:
    """Write ``report.html`` and a PNG per figure into ``folder``, closing the figures; return the page.

    It starts with the sentences of ``opening``, of which the first is the verdict, and then has ``lead``.
    """
    output = OutputFolder(
        folder, "report", ["report.html"], {"title": title, "subject": " ".join([*opening, lead])}
    )
    with output.writing() as draft:
        _write(draft, title, lead, sections, opening)
    return output.written[0]


def _write(folder: Path, title: str, lead: str, sections: Iterable[Section], opening: Sequence[str]) -> None:
    images, written = {}, []
    for section in sections:
        written.append(section._replace(figure=None))
        if section.figure is not None:
            write_bytes(folder / f"{section.name}.png", png := _png(section.figure))
            images[section.name] = base64.b64encode(png).decode()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(number=number, text=text)
    template = environment.get_template("report.html")
    page = template.render(
        title=title,
        lead=lead,
        opening=opening,
        sections=written,
        images=images,
        max_rows=MAX_ROWS,
        version=version("bayes-damdp"),
    )
    write_bytes(folder / "report.html", page.encode())


def _png(figure: Figure) -> bytes:
    figure.set_dpi(DPI)
    if layout := figure.get_layout_engine():  # left to `savefig`, it would cost a second drawing
        for axes in figure.axes:  # the tick labels reach further than a spine, and are measured anyway
            axes.spines[:].set_in_layout(False)
        layout.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(png := io.BytesIO(), format="png", dpi=DPI)
    plt.close(figure)
    return png.getvalue()
