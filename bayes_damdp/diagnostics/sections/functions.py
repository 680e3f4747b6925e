"""The sections on a posterior over functions of real numbers or of a context."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayes_damdp.advice.words import percent
from bayes_damdp.diagnostics.draws import draw_models, episodes_of
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.plot.labels import fitted
from bayes_damdp.diagnostics.plot.style import Canvas, colour, faded, room
from bayes_damdp.diagnostics.sections.effort import model_draws
from bayes_damdp.diagnostics.strata import has_numbers, thinned
from bayes_damdp.diagnostics.words import class_name, some
from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.pointwise import observations_by_class

PANELS = 3
MUCH = 0.05
"""The share of a state's numbers at its interval's ends that is remarked on."""


def predictions(posterior: Posterior) -> Content:
    """Set the rewards and the real states that were seen against what the posterior predicts of them."""
    observed = observations_by_class(posterior.structure, episodes_of(posterior), posterior.times)
    models, pairs = draw_models(posterior, model_draws(posterior, 400), rng := generator(0)), {}
    for seen in map(thinned, observed):
        table = seen.table
        if (
            has_numbers(table)
            and models.predicts(table)
            and table.parent_axes + table.context
            and seen.value.std()
        ):
            pairs[table.name] = models.replicate_each(seen, rng)[1].mean(0), seen.value
    if not pairs:
        raise InputError("no reward or real state was seen to vary")
    errors = {
        name: (len(seen), np.sqrt(np.mean((mean - seen) ** 2)), seen.std())
        for name, (mean, seen) in pairs.items()
    }
    listed = pd.DataFrame.from_dict(errors, "index", columns=["observations", "typical error", "spread"])
    listed["share explained"] = (1 - (listed["typical error"] / listed["spread"]) ** 2).clip(lower=0)
    listed = listed.sort_values("share explained", kind="stable").rename_axis("class")
    least = listed.iloc[0]
    finding = (
        f"The inputs explain {percent(least['share explained'])} of the variance of "
        f"{class_name(posterior.structure.classes[listed.index[0]])}, with a typical error of "
        f"{number(least['typical error'])}{', and more of every other class' * (len(listed) > 1)}."
    )
    method = (
        "Each point is an observation, against the mean of those that the posterior draws at the same "
        "inputs. Points should scatter evenly about the line: a bend or a fan asks for a Model of your own."
    )
    return Content(finding, method, _scatter({name: pairs[name] for name in listed.index[:PANELS]}), listed)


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
