"""Sections on one posterior."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.advice.words import percent
from bayes_damdp.diagnostics import classes, plot, sbc, widths
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.sections.effort import model_draws, refits, replications
from bayes_damdp.diagnostics.words import class_name, plural, some
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network, TableClass, Tables
from bayes_damdp.model.display import shape
from bayes_damdp.model.labels import text
from bayes_damdp.planning import Problem
from bayes_damdp.posterior import Posterior

INTERVALS = (
    "The confidence sets are those of the paper's Appendix D.1, which hold for any truth and everywhere at "
    "once; a transition's radius is an L1 distance, so above 2 it says nothing. The 90% credible intervals "
    "cover 90% of entries on average over truths drawn from the prior; on one truth they may cover more or "
    "fewer. Only observed rows count, and no probability of exactly 0 or 1 is checked against an "
    "interval."
)


def learned(posterior: Posterior) -> Content:
    draws = model_draws(posterior, 200)
    table = classes.learned(posterior, draws=draws)
    left = (table["posterior_sd"] / table["prior_sd"]).dropna().sort_values().clip(upper=1)
    finding = "The prior is certain of every table."
    if len(left):
        least = class_name(posterior.structure.find(left.index[-1]))
        finding = (
            f"A typical table has {percent(left.median())} of its prior uncertainty left. "
            f"Least was learned of {least}, with {percent(left.iloc[-1])} left."
        )
    method = (
        "The figure shows 50% and 90% intervals for the least certain of the observed mean rewards. The "
        f"standard deviations are estimated from {draws} draws."
    )
    return Content(finding, method, plot.mean_rewards(posterior, draws=draws), table)


def transitions(posterior: Posterior) -> list[Callable[[], Content]]:
    """Return the builder of a section on the transition table seen most, if one with parents was seen."""
    layout = posterior.structure.layout
    seen = classes.per_class(layout, classes.own_statistics(posterior).count)
    tables = zip(layout.classes.values(), seen.astype(int), strict=True)
    moving = {one: count for one, count in tables if count and one.outcomes > 1 and len(one.axes) > 1}
    return (
        [partial(_transitions, posterior, *max(moving.items(), key=lambda pair: pair[1]))] if moving else []
    )


def _transitions(posterior: Posterior, table: TableClass, seen: int) -> Content:
    finding = f"The table seen most often is {class_name(table)}, with {plural(seen, 'observation')}."
    method = (
        "Each row is a situation, and each column a state that may follow. Where the posterior is as wide as "
        "the prior, the data have said little. bd.plot.transitions and posterior.table show any other node."
    )
    return Content(
        finding, method, plot.transitions(posterior, table.members[0], draws=model_draws(posterior, 400))
    )


def graph(structure: Network) -> Content:
    rows = {
        table.name: {"kind": table.kind, "shape": shape(table), "of": some(list(map(text, table.members)))}
        for table in structure.layout.classes.values()
    }
    states, rewards = (
        plural(len(structure.transition_class), "state"),
        plural(len(structure.reward_class), "reward"),
    )
    finding = f"Each {structure.unit} has {states} and {rewards}, described by {plural(len(rows), 'table')}."
    method = "Dots of one colour share a table, so what is seen at one of them counts for all."
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("class")
    return Content(finding, method, plot.graph(structure), table)


def intervals(posterior: Posterior, truth: Problem | Tables | None) -> Content:
    measured = widths.intervals(posterior, truth, draws=model_draws(posterior, 200))
    if measured["radius"].isnull().all():
        return Content("Nothing was observed, so there is no confidence set.")
    return Content(interval_finding(measured), INTERVALS, plot.intervals(measured), interval_table(measured))


def interval_finding(measured: xr.Dataset) -> str:
    confidence, credible = measured["radius"].to_numpy()
    finding = "The posterior is certain wherever it has observations"
    if (credible > 0).any():
        ratio = np.median(confidence[credible > 0] / credible[credible > 0])
        finding = (
            f"Bounds that use no prior (confidence sets) are typically {number(ratio)} "
            "times as wide as the 90% intervals"
        )
    checked, covered = (measured[name].sum("class").to_numpy() for name in ("checked", "covered"))
    if checked.all():
        sets, cells = map(percent, covered / checked)
        finding += f"; {sets} of the sets and {cells} of the 90% intervals hold the truth"
    return finding + "."


def interval_table(measured: xr.Dataset) -> pd.DataFrame:
    shares = measured["covered"] / measured["checked"].where(measured["checked"] > 0)
    parts = {"radius": measured["radius"], "coverage": shares}
    table = pd.concat([part.T.to_pandas().add_suffix(f" {name}") for name, part in parts.items()], axis=1)
    return table.dropna(axis=1, how="all")


def calibration(posterior: Posterior) -> Content:
    if refits(posterior) or posterior.declared.candidates:
        raise InputError("every replication would need a slow fit; call bd.diagnostics.calibration")
    ranks = sbc.calibration(posterior.declared, posterior.priors, replications=replications(posterior))
    table = ranks.drop_vars("rank").to_dataframe().sort_values("p_value", kind="stable")
    failed = [
        class_name(posterior.structure.classes[key]) for key in table.index[table["failed"]].unique("class")
    ]
    finding = (
        f"The priors pass: on {ranks.sizes['replication']} truths drawn from them, "
        f"90% intervals cover {percent(float(ranks['coverage'].sel(quantity='cell').mean()))}."
    )
    if failed:
        finding = (
            f"The update is wrong for {some(failed)}: truths drawn from the prior do not rank uniformly."
        )
    method = (
        f"Each truth was observed {ranks.attrs['episodes']} times at each node, at random inputs, "
        "and ranked among its posterior's draws. This checks the priors' code, not their fit to the log. The "
        "curves are the least uniform ranks; correct priors leave the band at most 1% of the time."
    )
    return Content(finding, method, plot.calibration(ranks), table)
