"""Sections on a run as a whole."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.advice.words import percent
from bayes_damdp.diagnostics import plot, widths
from bayes_damdp.diagnostics.growth import regret_growth
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.regret import mean_concentration, measure, summary, time_unit
from bayes_damdp.diagnostics.sections.effort import model_draws
from bayes_damdp.diagnostics.sections.posterior import INTERVALS, interval_finding, interval_table
from bayes_damdp.diagnostics.words import plural, some
from bayes_damdp.model.labels import text
from bayes_damdp.posterior import Posterior
from bayes_damdp.runs import cells_of

PLOTTED_AGENTS = 6
COVERAGE_SEEDS = 10
COVERAGE_WORK = 20_000


def regret(result: xr.DataTree) -> Content:
    table, name, unit = summary(result), str(measure(result).name), time_unit(result)
    totals = table[name] if name == "regret" else -table[name]
    if table.index.nlevels > 1:
        finding = _winners(totals, table)
    else:
        ranked = table.loc[totals.sort_values(kind="stable").index]
        finding = f"{ranked.index[0]} has a total {name} of {number(ranked[name].iloc[0])}"
        if len(ranked) > 1:
            finding += f"; next is {ranked.index[1]}, with {number(ranked[name].iloc[1])}"
            finding += (
                "" if ranked["gap_low"].iloc[1] > 0 else ", a gap that these seeds cannot tell from none"
            )
    method = "This problem has no known optimum, so the reward stands in for regret."
    if (kind := result.attrs["regret_kind"]) == "exact":
        method = "Regret is the optimal value minus the value of the policy played, both in the true model."
        if unit == "step":
            method = (
                "A step's regret is the optimal action value minus the taken action's, in the true model."
            )
    elif name == "regret":
        method = f"The measure of regret here is: {kind}."
    method += (
        " The table gives the total's mean and standard deviation over the seeds, a 95% interval for the "
        f"mean, and the final {name} per {unit}, over the last tenth of the run. The gap to the best agent "
        "is paired by seed, with its own 95% interval."
    )
    return Content(finding + ".", method, plot.regret(result), table)


def _winners(totals: pd.Series, table: pd.DataFrame) -> str:
    """Say who is clearly best in most cells of a grid, and in how many no agent is."""
    cells = table.assign(total=totals).groupby(level=table.index.names[:-1], sort=False)
    if "gap_low" not in table:
        return f"Each of {plural(cells.ngroups, 'cell')} has one agent"
    ranked = (rows.sort_values("total", kind="stable") for _, rows in cells)
    wins = Counter(rows.index[0][-1] for rows in ranked if (rows["gap_low"].iloc[1:] > 0).all())
    if not wins:
        return f"These seeds cannot tell the best agent in any of {plural(cells.ngroups, 'cell')}"
    (agent, count), ties = wins.most_common(1)[0], cells.ngroups - wins.total()
    rest = f"; in {ties:,} these seeds cannot tell the best agent" if ties else ""
    return f"{agent} does best in {count:,} of {plural(cells.ngroups, 'cell')}{rest}"


def sweep(result: xr.DataTree) -> Content:
    table, name = summary(result), str(measure(result).name)
    ranges = table[name].groupby("agent", sort=False).agg(["min", "max"])
    agent = (ranges["max"] - ranges["min"]).idxmax()
    own = table[name].xs(agent, level="agent").sort_values(kind="stable")
    cells = own.index.to_frame().to_dict("records")
    ends = [f"{number(own.iloc[at])} ({_cell(cells[at])})" for at in (0, -1)]
    finding = f"The grid matters most to {agent}, whose total {name} runs from {ends[0]} to {ends[1]}."
    method = "Bars are 95% intervals for the mean over the seeds. The best of many cells owes some to luck."
    return Content(finding, method, plot.sweep(result))


def grid_concentration(result: xr.DataTree) -> Content:
    tables = {tuple(labels.values()): _narrowing(cell) for labels, cell in cells_of(result)}
    table = pd.concat(tables, names=json.loads(result.attrs["grid"])).dropna(how="all")
    if table.empty:
        return Content("No agent in this run keeps an uncertain posterior.")
    left = table["width_left"]
    finding = f"Posteriors end at {percent(left.min())} to {percent(left.max())} of their priors' width."
    method = (
        "Both columns are medians over the classes, at the run's end: the posterior standard deviation as a "
        "share of the prior's, and the posterior mean's distance from the truth as a multiple of that "
        "standard deviation. Well above 1, the posterior is overconfident."
    )
    return Content(finding, method, table=table)


def _narrowing(result: xr.DataTree) -> pd.DataFrame:
    """Return each agent's posterior width against its prior's, and its error against that width."""
    measured = mean_concentration(result)
    spread, error = (measured[name].to_numpy() for name in ("posterior_sd", "model_error"))
    ratios = {"width_left": (spread[:, -1], spread[:, 0]), "error_over_sd": (error[:, -1], spread[:, -1])}
    return pd.DataFrame(
        {
            name: pd.DataFrame(top / np.where(bottom > 0, bottom, np.nan)).median(axis=1)
            for name, (top, bottom) in ratios.items()
        }
    ).set_axis(measured.indexes["agent"])


def _cell(labels: Mapping[str, Any]) -> str:
    return ", ".join(f"{axis} = {text(label)}" for axis, label in labels.items())


def approximations(result: xr.DataTree) -> Content:
    remarks = pd.Series(json.loads(result.attrs["approximations"]), name="approximation").rename_axis("agent")
    finding = f"The results of {some(list(remarks.index))} rest on an approximation"
    return Content(
        finding + (f": {remarks.iloc[0]}." if remarks.nunique() == 1 else "."), table=remarks.to_frame()
    )


def failures(result: xr.DataTree) -> Content:
    rows = [
        {
            "agent": failure["agent"],
            "cell": _cell(failure["cell"]),
            "error": failure["error"],
        }
        for failure in json.loads(result.attrs["failures"])
    ]
    table = pd.DataFrame(rows).set_index("agent")
    finding = (
        f"Trials of {some(list(table.index.unique()))} failed, and are left out of everything else here."
    )
    return Content(finding, table=table)


def concentration(result: xr.DataTree) -> Content:
    measured = mean_concentration(result)
    last = measured.isel({f"recorded_{time_unit(result)}": -1}).to_dataframe().dropna(subset="visits")
    if last.empty:
        return Content("No agent in this run keeps a posterior.")
    table = last.reset_index().set_index("agent")[["class", "kind", "visits", "posterior_sd", "model_error"]]
    agents = list(table.index.unique()[:PLOTTED_AGENTS])
    left = _narrowing(result).loc[agents[0], "width_left"]
    finding = (
        f"In the median class, the posterior of {agents[0]} ends at {percent(left)} of its prior's width."
    )
    if np.isnan(left):
        finding = f"The prior of {agents[0]} is certain of every table."
    method = (
        "posterior_sd is the posterior standard deviation of a class's cells and model_error is the "
        "distance of their posterior mean from the truth, both as a root mean square over the cells that are "
        f"{result['concentration'].attrs['cells']}. Where the error stays above the sd, the posterior is "
        "overconfident. A class can stay wide at no cost if good policies avoid its uncertain cells."
    )
    return Content(finding, method, plot.concentration(result, agents), table)


def coverage(result: xr.DataTree, agent: str, last: Posterior) -> Content:
    recorded, draws = (
        result["concentration"].indexes["recorded_episode"].to_numpy()[1:],
        model_draws(last, 200),
    )
    episodes = np.unique(recorded[np.linspace(len(recorded) - 1, 0, 4).round().astype(int)])
    if any(hasattr(prior, "refit") for prior in last.whole.priors):
        episodes, seeds = episodes[-1:], 1  # each would need its own MCMC fit
    else:
        seeds = int(
            np.clip(COVERAGE_WORK // (last.layout.size + 20 * len(last.structure.nodes)), 1, COVERAGE_SEEDS)
        )
    used = result.indexes["seed"][:seeds].tolist()
    measured = widths.coverage(result, agent, episodes=episodes, seeds=used, priors=last.priors, draws=draws)
    end = measured.isel(recorded_episode=-1)
    method = f"For {agent}, over {plural(len(used), 'seed')}; the table is at the run's end. {INTERVALS}"
    return Content(interval_finding(end), method, plot.coverage(measured), interval_table(end))


def growth(result: xr.DataTree, agent: str | None) -> Content:
    curves = regret_growth(result)
    end = curves.isel(episode=-1)
    table = end[["measured", "exponent", "theorem", "flat_bound"]].drop_vars("episode").to_dataframe()
    agent = agent or table.index[0]
    own, bayesian = table.loc[agent], result.attrs.get("fresh_truths", 0)
    rate = (
        f"has lately grown as K^{own['exponent']:.2f}"
        if np.isfinite(own["exponent"])
        else "shows no trend yet"
    )
    finding = (
        f"The {'mean regret over truths' if bayesian else 'regret'} of {agent} {rate}, "
        "where Theorem 5.1 and the flat lower bound both give K^0.5."
    )
    method = (
        "K is the number of episodes. Both lines leave out constants and logarithms, so compare slopes and "
        "not heights. The flat bound is for the worst problem of this size, and for agents that ignore the "
        "graph. The theorem is about Bayesian regret, the mean over truths drawn from the agent's prior"
    )
    method += (
        "." if bayesian else "; this run has one fixed truth, on which regret may grow faster or slower."
    )
    return Content(finding, method, plot.regret_growth(curves), table)
