"""Sections on one posterior. Each fits its effort to the tables' sizes, never to a clock."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.diagnostics import attribution, classes, plot, predictive, safety, sbc, widths
from bayes_damdp.diagnostics.draws import MAX_DRAWN_CELLS
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.sections.words import between, percent, plural, some
from bayes_damdp.errors import InputError
from bayes_damdp.planning import Policy, Problem
from bayes_damdp.planning.exact import LOOP_CELLS, fitting_planner
from bayes_damdp.posterior import Posterior

# Work is counted in table cells. Visiting a node from Python costs as much as this many.
NODE_WORK = 20_000
PLANNING_WORK = 500_000_000
INTERVALS = (
    "The confidence sets are those of the paper's Appendix D.1, which hold for any truth and everywhere at "
    "once; a transition's radius is an L1 distance, so above 2 it says nothing. The 90% credible intervals "
    "cover 90% of cells on average over truths drawn from the prior; on one truth they may cover more or "
    "fewer. Only observed contexts count, and no probability of exactly 0 or 1 is checked against an "
    "interval."
)


def learned(posterior: Posterior) -> Content:
    draws = model_draws(posterior, 200)
    table = classes.learned(posterior, draws=draws)
    left = (table["posterior_sd"] / table["prior_sd"]).dropna().sort_values()
    finding = "The prior is certain of every table."
    if len(left):
        finding = (
            f"The median class has {percent(left.median())} of its prior's width left, "
            f"and {left.index[-1]} has most, {percent(left.iloc[-1])}."
        )
    method = (
        "The figure shows 50% and 90% intervals for the most observed mean rewards. In the table, seen is "
        f"the share of a class's contexts that were observed, and the widths are estimated from {draws} "
        "draws."
    )
    return Content(finding, method, plot.mean_rewards(posterior, draws=draws), table)


def decision(posterior: Posterior, policy: Policy | None = None) -> Content:
    draws = planned_draws(posterior)
    found = safety.decision(posterior, policy, draws=draws, max_cells=LOOP_CELLS)
    low, high = found.draws["value"].quantile([0.05, 0.95])
    doubtful = safety.doubtful_choices(found)
    finding = (
        f"{'The best policy of the mean model' if policy is None else 'The policy'} is worth "
        f"{between(low, high)} (90% interval) and is expected to lose {number(found.draws['loss'].mean())} "
        f"against the best{'' if found.exact else ' found'}; {percent(found.unobserved_steps)} of its steps "
        "were never observed."
    )
    method = (
        f"Each of {draws} models drawn from the posterior was planned. The table lists the policy's choices, "
        "the most doubtful first: the probability that the action is optimal where the policy meets that "
        "state, how often the policy has chosen it there, and how often it reaches the state. Where actions "
        "are nearly tied, none is likely to be optimal and little is lost. "
        f"{percent(found.unobserved_episodes).capitalize()} of its episodes meet an uncertain context never "
        "observed."
    )
    return Content(finding, method, plot.decision(found), doubtful)


def regret_owed(posterior: Posterior, truth: Problem | None = None) -> Content:
    draws = planned_draws(posterior)
    table = attribution.regret_by_class(posterior, truth, draws=draws, max_cells=LOOP_CELLS)
    top = table.iloc[0]
    if not table["regret"].any():
        finding = f"All {draws} drawn models lead to the same play, so no class is owed any regret."
    elif top["regret"] < 2 * top["standard_error"]:
        finding = f"No class is owed regret that {draws} draws can tell from none."
    else:
        finding = (
            f"{table.index[0]} is owed the most, {percent(top['share'])} of the regret of about "
            f"{number(max(table['regret'].sum(), top['regret']))} that posterior sampling expects in its "
            "next episode."
        )
    method = (
        f"This is a first-order estimate from {draws} draws. A class is owed regret only as far as its "
        "uncertainty moves the policy, so it can stay wide at no cost. posterior_sd, and model_error where "
        "the truth is known, weigh each context by how often the drawn policies meet it."
    )
    return Content(finding, method, plot.regret_by_class(table), table)


def intervals(posterior: Posterior, truth: Problem | None) -> Content:
    measured = widths.intervals(posterior, truth, draws=model_draws(posterior, 200))
    if measured["radius"].isnull().all():
        return Content("Nothing was observed, so there is no confidence set.")
    return Content(interval_finding(measured), INTERVALS, plot.intervals(measured), interval_table(measured))


def interval_finding(measured: xr.Dataset) -> str:
    confidence, credible = measured["radius"].to_numpy()
    finding = "The posterior is certain wherever it has observations"
    if (credible > 0).any():
        ratio = np.median(confidence[credible > 0] / credible[credible > 0])
        finding = f"The median class's confidence sets are {number(ratio)} times as wide as its intervals"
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


def predictive_checks(posterior: Posterior) -> Content:
    draws = model_draws(posterior, 400)
    checks = predictive.predictive_checks(posterior, draws=draws)
    listed = predictive.surprises(checks)
    if not listed.sizes["check"]:
        return Content("Nothing was observed, so there is nothing to check.")
    low, high = np.quantile(listed["replicated"].values, [0.05, 0.95], axis=1)
    table = listed.drop_vars("replicated").to_dataframe().set_index(["source", "class", "statistic"])
    table = table.assign(low=low, high=high)[["observed", "low", "high", "p_value"]]
    least = max(0.01, 2 / (draws + 1))
    failed = table.index[table["p_value"] <= least]
    finding = f"None of {plural(len(table), 'check')} finds the data surprising (p ≤ {least:.2g})."
    if len(failed):
        source, key, statistic = failed[0]
        higher = (table["observed"] > (table["low"] + table["high"]) / 2).loc[failed]
        finding = (
            f"The data are surprising in {len(failed):,} of {plural(len(table), 'check')} (p ≤ {least:.2g}, "
            f"where chance gives up to {least * len(table):.1f}), most of all the {statistic} of {key}, "
            f"which is {'higher' if higher.iloc[0] else 'lower'} than the {source} expects"
            f"{_misjudged_noise(posterior, higher)}."
        )
    method = (
        f"Each histogram is a statistic of {draws} replicated logs, and the dot is the real log's; low and "
        "high bound 90% of the replicates. Level is a class's mean, noise its spread within contexts, "
        "contrast its spread between them, and drift its change between the halves of the log. A surprise "
        "under the prior asks for another prior; one under the posterior, for a weaker prior or another "
        "model."
    )
    return Content(finding, method, plot.predictive_checks(checks), table)


def _misjudged_noise(posterior: Posterior, higher: pd.Series) -> str:
    """Say what the failed checks of rewards' noise do to the intervals, given where the data were higher."""
    keys: dict[bool, list[str]] = {True: [], False: []}
    for (source, key, statistic), side in zip(higher.index, higher, strict=True):
        if (source, statistic, posterior.structure.classes[key].kind) == ("posterior", "noise", "reward"):
            keys[side].append(key)
    effects = {True: ("understates", "too narrow"), False: ("overstates", "wider than they need be")}
    return "".join(
        f"; the prior {fault} the noise of {some(keys[side])}, which makes the intervals there {effect}"
        for side, (fault, effect) in effects.items()
        if keys[side]
    )


def calibration(posterior: Posterior) -> Content:
    if any(hasattr(prior, "refit") for prior in posterior.whole.priors):
        raise InputError("every replication would need its own MCMC fit; call bd.diagnostics.calibration")
    work = NODE_WORK * len(posterior.structure.nodes) // 4 + 1000 * posterior.layout.size
    replications = _afforded(PLANNING_WORK // work, 200, 50, "calibration")
    ranks = sbc.calibration(posterior.declared, posterior.priors, replications=replications)
    table = ranks.drop_vars("rank").to_dataframe().sort_values("p_value", kind="stable")
    failed = list(table.index[table["failed"]].unique("class"))
    finding = (
        f"The priors pass: on {ranks.sizes['replication']} truths drawn from them, "
        f"90% intervals cover {percent(float(ranks['coverage'].sel(quantity='cell').mean()))}."
    )
    if failed:
        finding = (
            f"The update is wrong for {some(failed)}: truths drawn from the prior do not rank uniformly."
        )
    method = (
        f"Each truth was played at random for {ranks.attrs['episodes']} episodes and ranked among its "
        "posterior's draws. This checks the priors' code, not their fit to the log. The curves are the "
        "least uniform ranks' ECDF minus the uniform one; correct priors leave the band at most 1% of the "
        "time."
    )
    return Content(finding, method, plot.calibration(ranks), table)


def model_draws(posterior: Posterior, wanted: int) -> int:
    """Return how many models a section can afford to draw."""
    width = posterior.layout.size + posterior.layout.rewards * (1 + len(posterior.scheme.values))
    return _afforded(MAX_DRAWN_CELLS // 10 // width, wanted, 40, "this check")


def planned_draws(posterior: Posterior) -> int:
    """Return how many models a section can afford to draw and plan."""
    structure = posterior.structure
    found = fitting_planner(structure, LOOP_CELLS)
    work = found[0].work + NODE_WORK * len(structure.nodes) if found else PLANNING_WORK
    return _afforded(PLANNING_WORK // work, model_draws(posterior, 200), 20, "planning many models")


def _afforded(count: int, wanted: int, least: int, what: str) -> int:
    if count < least:
        raise InputError(
            f"the problem is too large for {what} in a report; see the functions in bd.diagnostics"
        )
    return min(count, wanted)
