"""The files that `learn` and `fit` leave: the yaw table, and a page on how far to trust it."""

import os
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from bayes_damdp.diagnostics.page import STYLE, Section, write_page
from bayes_damdp.diagnostics.plot.labels import literal
from bayes_damdp.diagnostics.plot.style import Canvas, colour, colours, faded
from bayes_damdp.files.folders import OutputFolder
from bayes_damdp.files.tables import write_table
from bayes_damdp.model import arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.wind.campaign import EPISODE, Learned
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.features import MORE_TURBULENT
from bayes_damdp.wind.operating import Fitted
from bayes_damdp.wind.peers import geometric, serial_refine
from bayes_damdp.wind.table import WIND_COLUMNS, YawTable, gain, gain_summary
from bayes_damdp.wind.wakes import wake_graph
from bayes_damdp.wind.winds import Wind, spread

MAX_COMPARED = 6
COMPARISON_WORK = 4000
"""Serial-Refine is slow on large farms, so it runs in at most this many winds over the turbines squared."""

MAX_NAMED = 100
HEADINGS = {"gain_percent": "gain (%)", "low": "5%", "high": "95%", "probability_of_loss": "P(loss)"}


def report(result: Learned | Fitted, folder: str | os.PathLike[str], title: str = "Wake steering") -> Path:
    """Write ``yaw_table.csv``, ``posterior.nc`` and ``report.html``, and for `learn` its ``log.csv``.

    Parameters
    ----------
    result
        From `learn` or `fit`.
    folder
        Where to write. Only files of an earlier report are replaced.
    title
        The page's heading.

    Returns
    -------
    Path
        The page.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> bd.wind.report(bd.wind.learn(farm, bd.wind.Wind(270, 8), episodes=1), "trial").name
    'report.html'
    """
    names = "report.html", "yaw_table.csv", "posterior.nc", *["log.csv"] * isinstance(result, Learned)
    output = OutputFolder(folder, "wind report", names, {"title": title})
    with output.writing() as draft, plt.style.context(["default", STYLE]):
        _write(result, draft, title)
    return output.written[0]


def _write(result: Learned | Fitted, folder: Path, title: str) -> None:
    table, site = result.table, result.site if isinstance(result, Learned) else None
    table.save(Path(folder, "yaw_table.csv"))
    table.posterior.save(Path(folder, "posterior.nc"))
    order = np.argsort((table.baseline - table.power).mean(0), kind="stable")
    compared = order[: np.clip(COMPARISON_WORK // len(table.posterior.farm) ** 2, 1, MAX_COMPARED)]
    sections = [_gain(table), _farm(table, order[0]), _comparison(table, compared, site), _robustness(table)]
    if isinstance(result, Learned):
        write_table(result.log, Path(folder, "log.csv"))
        sections.append(_exploration(result))
        lead = f"Learned in {len(result.log):,} episodes. Every figure comes from simulation."
    else:
        sections += [_north(result), _data(result)] if len(result.north) else [_data(result)]
        lead = f"Fitted to operating data. The gains are predictions, not measurements. {result.warning}"
    write_page(folder, title, lead.strip(), sections)


def headline(table: YawTable) -> str:
    """Return one sentence on the gain, averaged with equal weight over the table's winds."""
    if not table.yaws.any():
        return "No gain from steering is probable, so the table is zero yaw."
    totals = (watts.sum(1, keepdims=True) for watts in (table.power, table.baseline))
    mean, low, high, losing = gain_summary(*totals).iloc[0]
    over = f" over {len(table.winds):,} winds, equally weighted," if len(table.winds) > 1 else ""
    chance = f"{losing:.1%}" if losing else f"under {1 / len(table.power):.1%}"
    return (
        f"The expected gain on zero yaw{over} is {mean:.1f}% "
        f"(90% credible interval {low:.1f}% to {high:.1f}%); the probability of a loss is {chance}."
    )


def _name(wind: np.ndarray) -> str:
    return "{:g}°, {:g} m/s, TI {:g}".format(*wind)


def _by_wind(frame: pd.DataFrame, winds: np.ndarray) -> pd.DataFrame:
    return frame.set_axis(pd.Index([_name(wind) for wind in winds], name="wind")).rename(columns=HEADINGS)


def plot_farm(farm: Farm, wind: Wind, yaws: ArrayLike) -> Figure:
    """Draw the farm from above, with its wake graph and each rotor at its yaw.

    Parameters
    ----------
    farm, wind
        The turbines, and one `Wind`.
    yaws
        Degrees for each turbine, such as a row of a table's ``yaws``.

    Returns
    -------
    Figure
        An arrow joins each turbine to the one whose wake is strongest there.

    Examples
    --------
    >>> farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    >>> figure = bd.wind.plot_farm(farm, bd.wind.Wind(270, 8), [20, 0])
    """
    yaws = arrays.numbers(yaws, "the yaws", (len(farm),))
    places = (farm.positions - farm.positions.min(0)) / 1000
    radius = max(farm.diameters.max() / 2000, np.ptp(places, axis=0).max() / 45)
    width, height = np.ptp(places, axis=0) + 8 * radius
    canvas = Canvas(None, height=float(np.clip(50 * height / width + 6, 18, 50)))
    (axes,) = canvas.axes
    arrow = {"arrowstyle": "-|>", "color": faded(), "shrinkA": 4, "shrinkB": 4}
    for parent, child in wake_graph(farm, wind.direction).edges:
        axes.annotate("", places[child], places[parent], arrowprops=arrow, zorder=1)
    angles = np.radians(yaws - wind.direction)
    blades = radius * np.column_stack([np.cos(angles), np.sin(angles)])
    inks = np.where(farm.online, np.where(yaws == 0, colour(0), colour(1)), faded())
    axes.add_collection(
        LineCollection(list(np.stack([places - blades, places + blades], 1)), colors=inks, lw=3)
    )
    if len(farm) <= MAX_NAMED:
        for turbine, (x, y), yaw in zip(farm.turbines, places, yaws, strict=True):
            setting = (f"{yaw:+g}°" if yaw else "0°") if turbine.online else "offline"
            label = f"{literal(turbine.name, 12)}: {setting}"
            axes.text(x, y + 1.15 * radius, label, ha="center", va="bottom", size=9 if len(farm) < 30 else 7)
    axes.set(xlim=(-4 * radius, width - 4 * radius), ylim=(-4 * radius, height - 4 * radius), aspect="equal")
    axes.set(xlabel="east (km)", ylabel="north (km)", title=f"Wind from {_name(np.array(wind))}")
    return canvas.figure


def _farm(table: YawTable, at: int) -> Section:
    farm, yaws = table.posterior.farm, table.yaws[at]
    where = " in the wind with the most to gain" if len(table.winds) > 1 else ""
    return Section(
        "farm",
        "The farm",
        f"{np.count_nonzero(yaws)} of {farm.online.sum()} running turbines yaw{where}.",
        "An arrow joins each turbine to the one whose wake is strongest there. Rotors are not to scale. "
        "North is that of the table's directions. "
        "Yaw has FLORIS's sign: positive is anticlockwise from the wind, seen from above.",
        plot_farm(farm, Wind(*table.winds[at]), yaws),
    )


def _gain(table: YawTable) -> Section:
    summary = table.summary()
    return Section(
        "gain",
        "The gain",
        headline(table),
        "Gains are in farm power, with 90% credible intervals. The source is 'model' where the data give no "
        "reason to leave the model's own optimum, and 'zero' where no gain is probable. The intervals assume "
        "that the site differs from the model smoothly, and does not change.",
        _plot_gains(summary) if len(summary) > 1 else None,
        _by_wind(summary.drop(columns=WIND_COLUMNS), table.winds),
    )


def _plot_gains(summary: pd.DataFrame) -> Figure:
    """Draw the gains along the wind's most varied column, side by side for the values of the other two."""
    along = str(summary[WIND_COLUMNS].nunique().idxmax())
    others, places = [name for name in WIND_COLUMNS if name != along], summary[along]
    canvas, seen = Canvas(None, height=24), np.unique(places)
    (axes,) = canvas.axes
    if along == "wind_direction":  # start after the widest gap, so that a sector through north is whole
        first = seen[np.diff(seen, prepend=seen[-1] - 360).argmax()]
        places = first + (places - first) % 360
        axes.xaxis.set_major_formatter(lambda degrees, _: f"{degrees % 360:g}")
    groups, lines = summary.groupby(others), dict[Label, Artist]()
    width = np.diff(seen).min() / len(groups) / 2
    for number, (values, part) in enumerate(groups):
        label = ", ".join(f"{name.replace('_', ' ')} {v:g}" for name, v in zip(others, values, strict=True))
        shifted = places[part.index] + width * (number - (len(groups) - 1) / 2)
        axes.vlines(shifted, part["low"], part["high"], color=colour(number), alpha=0.5)
        (lines[label],) = axes.plot(shifted, part["gain_percent"], "o", color=colour(number), ms=4)
    axes.set(xlabel=along.replace("_", " "), ylabel="gain on zero yaw (%)")
    if len(lines) <= len(colours()):
        canvas.legend(lines)
    return canvas.figure


def _comparison(table: YawTable, compared: np.ndarray, site: Farm | None) -> Section:
    posterior, winds = table.posterior, table.winds[compared]
    options = {
        "zero yaw": np.zeros_like(table.yaws[compared]),
        "geometric yaw": geometric(posterior.farm, winds),
        "Serial-Refine": serial_refine(posterior.farm, winds),
        "this table": table.yaws[compared],
    }
    every_wind, every_yaw = np.tile(winds, (len(options), 1)), np.concatenate(list(options.values()))
    powers = posterior.farm_power(every_wind, every_yaw, table.draws, table.drift_sd)
    powers = powers.reshape(len(powers), len(options), -1).sum(-1)
    frame = gain_summary(powers, powers[:, :1]).set_axis(pd.Index(list(options), name="yaws"))
    frame.insert(0, "power (MW)", powers.mean(0) / len(winds) / 1e6)
    canvas = Canvas(None, height=16)
    figure, (axes,) = canvas.figure, canvas.axes
    axes.axvline(0, color=faded(), lw=1)
    axes.hlines(frame.index, frame["low"], frame["high"], color=colour(0), lw=2)
    (dots,) = axes.plot(frame["gain_percent"], frame.index, "o", color=colour(0))
    marks: dict[Label, Artist] = {"posterior, with its 90% interval": dots}
    if site is not None:
        turned, repeated, weights = spread(every_wind, every_yaw, posterior.direction_sd)
        true = weights @ site.flow(turned, repeated).powers.reshape(len(weights), len(options), -1).sum(-1)
        frame["true gain (%)"] = 100 * gain(true, true[0])
        (marks["the simulated site"],) = axes.plot(
            frame["true gain (%)"], frame.index, "x", color=colour(1), ms=9
        )
    axes.set(xlabel="gain on zero yaw (%)", ylim=(-0.6, len(options) - 0.4))
    canvas.legend(marks)
    where = "On this site" if len(winds) == len(table.winds) else "In the winds with the most to gain,"
    gains = frame["gain_percent"]
    return Section(
        "comparison",
        "Beside FLORIS's optimisers",
        f"{where} the table is expected to change power by {gains['this table']:+.1f}%, "
        f"Serial-Refine's by {gains['Serial-Refine']:+.1f}% and geometric yaw by "
        f"{gains['geometric yaw']:+.1f}%.",
        "Both optimisers take the model and the direction to be right, and are not held to the yaw step. "
        f"Averaged over: {'; '.join(map(_name, winds))}.",
        figure,
        frame.rename(columns=HEADINGS),
    )


def _robustness(table: YawTable) -> Section:
    title, steered = "If the wind is otherwise", table.yaws.any(1)
    if not steered.any():
        return Section("robustness", title, "The table is zero yaw, which risks nothing in any wind.")
    posterior, winds, yaws = table.posterior, table.winds[steered], table.yaws[steered]
    cases = {
        "as stated": winds,
        "direction -3°": winds - [3, 0, 0],
        "direction +3°": winds + np.array([3, 0, 0]),
        f"turbulence {MORE_TURBULENT:g} times": winds * [1, 1, MORE_TURBULENT],
    }
    frame, both = pd.DataFrame(), np.concatenate([yaws, np.zeros_like(yaws)])
    for name, case in cases.items():
        powers = posterior.farm_power(np.tile(case, (2, 1)), both, table.draws[:200], table.drift_sd)
        frame[name] = 100 * gain(*np.hsplit(powers, 2)).mean(0)
    row, column = np.unravel_index(frame.to_numpy().argmin(), frame.shape)
    return Section(
        "robustness",
        title,
        f"The least expected gain is {frame.iloc[row, column]:+.1f}%, "
        f"at {_name(winds[row])} ({frame.columns[column]}).",
        "The expected gain in percent with the same yaws, on zero yaw in the same changed wind.",
        table=_by_wind(frame, winds),
    )


def _exploration(result: Learned) -> Section:
    megawatt_hours = EPISODE / pd.Timedelta(hours=1) / 1e6
    lost = (result.final - result.power) * megawatt_hours
    gained = (result.power - result.baseline) * megawatt_hours
    canvas = Canvas(None)
    figure, (axes,) = canvas.figure, canvas.axes
    episodes = np.arange(1, len(lost) + 1)
    lines: dict[Label, Artist] = {
        "gained on zero yaw": axes.plot(episodes, gained.cumsum(), color=colour(0))[0],
        "lost on using the final table throughout": axes.plot(episodes, lost.cumsum(), color=colour(1))[0],
    }
    axes.axhline(0, color=faded(), lw=1)
    axes.set(xlabel="episode", ylabel="energy (MWh)")
    canvas.legend(lines)
    return Section(
        "exploration",
        "What exploring cost",
        f"Exploring cost {lost.sum():,.1f} MWh, or {-gain(result.power.sum(), result.final.sum()):.1%} of "
        "what the final table would have made. Against zero yaw, the campaign's energy changed by "
        f"{gained.sum():+,.1f} MWh.",
        "An episode counts as ten minutes, and one in ten is at zero yaw. The worst changed power by "
        f"{gain(result.power, result.baseline).min():+.1%}. Settings skipped as too risky: {result.skipped}.",
        figure,
    )


def _north(result: Fitted) -> Section:
    return Section(
        "north",
        "North",
        result.directions,
        "An offset is the logged direction less the true one in degrees, as the wakes show it. It holds from "
        "its start until the vane's next. Where it is not settled, the vane's readings are left out.",
        table=result.north.astype({"start": str}).set_index("vane"),
    )


def _data(result: Fitted) -> Section:
    counts = pd.Series(result.counts, name="turbine readings").rename_axis("kind")
    posterior = result.table.posterior
    return Section(
        "data",
        "The data",
        f"The posterior rests on {posterior.count:,} of {counts.sum():,} turbine readings. {result.accuracy}",
        "Each reading is counted under the first reason that applies. Of the usable ones, those that the "
        "model puts near cut-in or rated power are left out too. The noise in a wind speed is taken to be "
        f"{posterior.noise:.1%}, and errors that last longer than a row are allowed for. "
        "Nothing was explored, so no energy was spent on it.",
        table=counts.to_frame(),
    )
