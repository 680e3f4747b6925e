"""Sections on a run as a whole."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.advice.words import percent
from bayes_damdp.diagnostics import plot, widths
from bayes_damdp.diagnostics.growth import regret_growth
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.regret import measure, narrowing, recent, summary, time_unit
from bayes_damdp.diagnostics.sections.effort import model_draws, refits
from bayes_damdp.diagnostics.sections.posterior import INTERVALS, interval_finding, interval_table
from bayes_damdp.diagnostics.words import cell_name, plural, some
from bayes_damdp.posterior import Posterior
from bayes_damdp.runs import cells_of

PLOTTED_AGENTS = 6
COVERAGE_SEEDS = 10
COVERAGE_WORK = 20_000
OVERCONFIDENT = 2
WIDTHS = (
    "The width is the posterior standard deviation, and the error is the posterior mean's distance from the "
    "truth, each as a share of the prior's standard deviation and with the classes weighted by their visits. "
    "Where the error stays above the width, the posterior is overconfident."
)


def opening(result: xr.DataTree) -> list[str]:
    """Return the sentences that open a run's report, and that the terminal prints."""
    table, name, unit = summary(result), str(measure(result).name), time_unit(result)
    totals = table[name] if name == "regret" else -table[name]
    if table.index.nlevels > 1:
        return [_winners(totals, table) + "."]
    ranked, length = table.loc[totals.sort_values(kind="stable").index], plural(result.sizes[unit], unit)
    (best, *others), (least, *more) = ranked.index, map(number, ranked[name])
    best_policy = "the best policy" if result.attrs["regret_kind"] == "exact" else "the reference policy"
    earned = f"fell {least} short of {best_policy}'s total" if name == "regret" else f"earned {least}"
    found = [f"In {length}, {best} {earned}."]
    if others:
        rest = some([f"{total} for {agent}" for agent, total in zip(others, more, strict=True)])
        found = [f"{best} did best. In {length} it {earned}, against {rest}."]
        tied = list(ranked.index[1:][~(ranked["gap_low"].iloc[1:] > 0)])
        seeds = plural(result.sizes["seed"], "seed")
        found.append(
            f"With {seeds}, its lead over {some(tied)} could be luck."
            if tied
            else f"With {seeds}, that lead is too large to be luck."
        )
    if name == "regret":
        final, optimum = number(ranked["final"].iloc[0]), float(result["optimal_value"].mean())
        found.append(f"By the end it gave up {final} per {unit}, where {best_policy} earns {optimum:.4g}.")
    return found


def regret(result: xr.DataTree) -> Content:
    table, name, unit = summary(result), str(measure(result).name), time_unit(result)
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
    totals = some([f"{number(total)} for {agent}" for agent, total in table[name].items()])
    finding = opening(result)[0] if table.index.nlevels > 1 else f"The total {name} is {totals}."
    return Content(finding, method, plot.regret(result), table)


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
    ends = [f"{number(own.iloc[at])} ({cell_name(cells[at])})" for at in (0, -1)]
    finding = f"The grid matters most to {agent}, whose total {name} runs from {ends[0]} to {ends[1]}."
    method = "Bars are 95% intervals for the mean over the seeds. The best of many cells owes some to luck."
    return Content(finding, method, plot.sweep(result))


def grid_concentration(result: xr.DataTree) -> Content:
    tables = {tuple(labels.values()): _final(cell) for labels, cell in cells_of(result)}
    if (table := pd.concat(tables, names=json.loads(result.attrs["grid"]))).empty:
        return Content("No agent in this run keeps an uncertain posterior.")
    left = table["width"]
    finding = f"Posteriors end at {percent(left.min())} to {percent(left.max())} of their priors' width."
    return Content(finding, WIDTHS, table=table)


def _final(result: xr.DataTree) -> pd.DataFrame:
    """Return each agent's width and error at the end, as shares of its prior's width."""
    return narrowing(result)[["width", "error"]].isel(time=-1, drop=True).mean("seed").to_dataframe()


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
            "cell": cell_name(failure["cell"]),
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
    if (table := _final(result)).empty:
        return Content("No agent in this run keeps an uncertain posterior.")
    agent, rates = table.index[0], recent(result).mean("seed")
    first, last = number(rates.sel(agent=agent)[0].item()), number(summary(result).loc[agent, "final"])
    finding = (
        f"The posterior of {agent} narrowed to {percent(table['width'].iloc[0])} of its prior's width, while "
        f"its {rates.name} per {time_unit(result)} went from {first} to {last}."
    )
    if overconfident := list(table.index[table["error"] > OVERCONFIDENT * table["width"]]):
        finding += f" The errors of {some(overconfident)} are well beyond what the posterior allows for."
    method = (
        f"{WIDTHS} Both are over the entries that are {result['concentration'].attrs['cells']}. A class can "
        "stay wide at no cost if good policies avoid its uncertain rows. Bands are one standard error."
    )
    return Content(finding, method, plot.concentration(result, list(table.index[:PLOTTED_AGENTS])), table)


def coverage(result: xr.DataTree, agent: str, last: Posterior) -> Content:
    time, draws = f"recorded_{time_unit(result)}", model_draws(last, 200)
    recorded = result["concentration"].indexes[time].to_numpy()[1:]
    episodes = np.unique(recorded[np.linspace(len(recorded) - 1, 0, 4).round().astype(int)])
    if refits(last):
        episodes, seeds = episodes[-1:], 1  # each would need its own MCMC fit
    else:
        seeds = int(
            np.clip(
                COVERAGE_WORK // (last.layout.size + 10 * len(last.structure.conditionals)), 1, COVERAGE_SEEDS
            )
        )
    used = result.indexes["seed"][:seeds].tolist()
    measured = widths.coverage(result, agent, episodes=episodes, seeds=used, priors=last.priors, draws=draws)
    end = measured.isel({time: -1})
    method = f"For {agent}, over {plural(len(used), 'seed')}; the table is at the run's end. {INTERVALS}"
    return Content(interval_finding(end), method, plot.coverage(measured), interval_table(end))


def growth(result: xr.DataTree, agent: str | None) -> Content:
    curves = regret_growth(result)
    end = curves.isel({time_unit(result): -1}, drop=True)
    table = end[["measured", "exponent", "theorem", "flat_bound"]].to_dataframe()
    agent = agent or table.index[0]
    own, bayesian = table.loc[agent], result.attrs.get("fresh_truths", 0)
    rate = (
        f"has lately grown as time to the power {own['exponent']:.2f}"
        if np.isfinite(own["exponent"])
        else "shows no trend yet"
    )
    finding = (
        f"The {'mean regret over truths' if bayesian else 'regret'} of {agent} {rate}. "
        "The theory allows 0.5, and an agent that has stopped learning shows 1."
    )
    method = (
        "Both bounds leave out constants and logarithms, so compare slopes and not heights. The lower one is "
        "for the worst problem of this size, and for agents that ignore its structure. The upper one is "
        "about Bayesian regret, the mean over truths drawn from the agent's prior"
    )
    method += (
        "." if bayesian else "; this run has one fixed truth, on which regret may grow faster or slower."
    )
    return Content(finding, method, plot.regret_growth(curves), table)
