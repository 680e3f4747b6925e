"""Sections on one posterior."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.advice.words import between, percent
from bayes_damdp.diagnostics import attribution, classes, plot, safety, sbc, widths
from bayes_damdp.diagnostics.page import Content, number
from bayes_damdp.diagnostics.sections.effort import model_draws, planned_draws, replications
from bayes_damdp.diagnostics.words import class_name, some
from bayes_damdp.errors import InputError
from bayes_damdp.model import Structure
from bayes_damdp.planning import Policy, Problem
from bayes_damdp.planning.finite.exact import LOOP_CELLS
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.posterior import Posterior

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
            f"and {class_name(posterior.structure.classes[left.index[-1]])} has most, "
            f"{percent(left.iloc[-1])}."
        )
    method = (
        "The figure shows 50% and 90% intervals for the least certain of the observed mean rewards. In the "
        "table, seen is the share of a class's contexts that were observed, and the widths are estimated "
        f"from {draws} draws."
    )
    return Content(finding, method, plot.mean_rewards(posterior, draws=draws), table)


def decision(posterior: Posterior, policy: Policy | None = None) -> Content:
    draws = planned_draws(posterior)
    found = safety.decision(posterior, policy, draws=draws, max_cells=LOOP_CELLS)
    doubtful = safety.doubtful_choices(found)
    finding = (
        f"{_at_risk(found.draws, policy)}{'' if found.exact else ' found'}; "
        f"{percent(found.unobserved_steps)} of its steps were never observed."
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


def factored_decision(posterior: Posterior, policy: FactoredPolicy | None = None) -> Content:
    draws = planned_draws(posterior)
    found = safety.factored_decision(posterior, policy, draws=draws)
    unit = " a step" if policy is None or policy.horizon is None else ""
    method = f"Each of {draws} models drawn from the posterior was planned exactly."
    return Content(f"{_at_risk(found, policy, unit)}.", method, plot.factored_decision(found))


def _at_risk(draws: pd.DataFrame, policy: object, unit: str = "") -> str:
    """Say what a policy may lose, and what it is worth unless the reader has chosen it."""
    worth = between(*draws["value"].quantile([0.05, 0.95]))
    subject = f"The best policy of the mean model is worth {worth}{unit} (90% interval) and"
    loss = f"is expected to lose {number(draws['loss'].mean())}{unit} against the best"
    return f"{subject if policy is None else 'The policy'} {loss}"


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
            f"The most is owed to {class_name(posterior.structure.classes[table.index[0]])}: "
            f"{percent(top['share'])} of the regret of about "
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


def calibration(posterior: Posterior) -> Content:
    if any(hasattr(prior, "refit") for prior in posterior.whole.priors):
        raise InputError("every replication would need its own MCMC fit; call bd.diagnostics.calibration")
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
    unit = "episodes" if isinstance(posterior.structure, Structure) else "steps"
    method = (
        f"Each truth was played at random for {ranks.attrs['episodes']} {unit} and ranked among its "
        "posterior's draws. This checks the priors' code, not their fit to the log. The curves are the "
        "least uniform ranks' ECDF minus the uniform one; correct priors leave the band at most 1% of the "
        "time."
    )
    return Content(finding, method, plot.calibration(ranks), table)
