"""The sections on a posterior over functions of real numbers or of a context."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import bdtrc

from bayes_damdp.diagnostics.page import Content
from bayes_damdp.diagnostics.plot.labels import fitted
from bayes_damdp.diagnostics.plot.style import Canvas, colour, faded, room
from bayes_damdp.diagnostics.words import class_name, some
from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key, generator
from bayes_damdp.posterior import Posterior, pointwise
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.predictive import Models

DRAWS, MOST_ROWS, PANELS = 199, 1000, 3
MUCH = 0.05
"""The share of a state's numbers at its interval's ends that is remarked on."""


def fit(posterior: Posterior) -> Content:
    """Compare observations with what the posterior predicts at their own inputs."""
    if (record := posterior.rows) is None:
        raise InputError("the posterior did not keep its single observations")
    structure, rng = posterior.structure, generator(0)
    cell, value = (part.ravel() for part in structure.observe(record))
    inputs = structure.inputs(record).reshape(len(cell), -1)
    functions = Models(posterior.whole, draw_blocks(posterior.whole, DRAWS, rng)).functions
    found, shown = {}, {}
    for table in (one for one in structure.classes.values() if one.signature in functions):
        entry = cell - structure.layout.offsets[table.signature]
        if not len(own := rng.permutation(np.flatnonzero((entry >= 0) & (entry < table.size)))[:MOST_ROWS]):
            continue
        numeric = table.kind == "reward" or table.axes[-1].real
        seen = np.asarray(value[own] if numeric else entry[own] % table.outcomes, np.float32)
        at = table.at(entry[own], inputs[own])
        new = np.asarray(pointwise.replicate(functions[table.signature], table, entry[own], at, as_key(0)))
        rank = ((new < seen).sum(0) + rng.random(len(own)) * ((new == seen).sum(0) + 1)) / (DRAWS + 1)
        found[table.name] = {"observations": len(own), "inside": np.mean(np.abs(rank - 0.5) < 0.45)}
        if numeric and table.parent_axes + table.context:
            found[table.name]["typical error"] = np.sqrt(np.mean((new.mean(0) - seen) ** 2))
            shown[table.name] = new.mean(0), seen
    if not found:
        raise InputError("nothing was observed under a prior that is a function")
    listed = pd.DataFrame.from_dict(found, orient="index").rename_axis("class")
    missed = np.round(listed["observations"] * (1 - listed["inside"])).astype(int)
    narrow = listed.index[bdtrc(missed - 1, listed["observations"], 0.1) < 0.01 / len(listed)]
    finding = "The 90% predictive intervals hold no fewer of the observations than they should."
    if len(narrow):
        names = some([class_name(structure.classes[name]) for name in narrow])
        finding = f"Too many observations of {names} fall outside their 90% predictive intervals."
    method = (
        f"Each of up to {MOST_ROWS:,} observations of a class is compared with {DRAWS} that the posterior "
        "draws at the same inputs. Points should scatter evenly about the line: a bend or a fan asks for a "
        "Model of your own."
    )
    figure = _scatter(dict(list(shown.items())[:PANELS])) if shown else None
    return Content(finding, method, figure, listed.rename(columns={"inside": "share in 90% interval"}))


def _scatter(pairs: dict[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    canvas = Canvas(None, len(pairs), height=20, narrowest=15, abreast=PANELS)
    names = fitted(list(pairs), int(0.9 * room(canvas.axes[0])))
    for axes, name, (predicted, seen) in zip(canvas.axes, names, pairs.values(), strict=True):
        axes.plot(predicted, seen, ".", color=faded(), markersize=3)
        axes.axline((seen.mean(), seen.mean()), slope=1, color=colour(1), linewidth=1)
        axes.set(title=name, xlabel="predicted", ylabel="observed")
    return canvas.figure


def ends(posterior: Posterior) -> Content:
    """Say how many of the real states were at the ends of their intervals."""
    shares = {}
    for table in posterior.structure.classes.values():
        if table.kind == "transition" and table.axes[-1].real:
            counts = posterior.layout.table(posterior.statistics.count, table.signature)
            counts = counts.reshape(-1, table.outcomes).sum(0)
            shares[table.name] = counts[[0, -1]] / max(counts.sum(), 1)
    listed = pd.DataFrame.from_dict(shares, orient="index", columns=["share at low end", "share at high end"])
    finding = f"Under {MUCH:.0%} of the observed states lie at an end of their interval."
    if len(much := listed.sum(axis=1).loc[lambda share: share >= MUCH]):
        names = some([class_name(posterior.structure.classes[name]) for name in much.index])
        finding = (
            f"Up to {much.max():.0%} of the states of {names} lie at an end of their interval. Plans keep "
            "whatever would pass an end at that end: if it is no real limit, widen the interval."
        )
    method = "A state counts as at an end if that is the nearest point of the structure's grid."
    return Content(finding, method, table=listed.rename_axis("class"))


def by_entry() -> Content:
    raise InputError("they count visits to each entry of a table, and this model is a function")
