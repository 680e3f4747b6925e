"""Which sections make up the report on a posterior, and the report on a run."""

import json
import os
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from bayes_damdp.advice import Recommendation, recommend
from bayes_damdp.diagnostics.draws import true_vector
from bayes_damdp.diagnostics.evidence import check_candidates
from bayes_damdp.diagnostics.page import Content, Section, write_page
from bayes_damdp.diagnostics.regret import mean_concentration, measure
from bayes_damdp.diagnostics.sections import posterior as on_posterior
from bayes_damdp.diagnostics.sections import run as on_run
from bayes_damdp.diagnostics.sections import structure as on_structure
from bayes_damdp.diagnostics.sections.advice import recommendation
from bayes_damdp.diagnostics.sections.effort import planned_draws
from bayes_damdp.diagnostics.sections.predictive import predictive_checks
from bayes_damdp.diagnostics.words import plural
from bayes_damdp.errors import InputError
from bayes_damdp.model import Structure
from bayes_damdp.planning import Policy, Problem
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.posterior import Posterior
from bayes_damdp.problems.policy_table import policy_table
from bayes_damdp.runs import cell_of, posterior_of, structure_of, truth_of

TITLES = {
    "recommendation": "Recommendation",
    "regret": "Regret",
    "sweep": "Across the grid",
    "approximations": "Approximate agents",
    "failures": "Failed trials",
    "concentration": "Posterior concentration",
    "growth": "Growth of regret",
    "learned": "What was learned",
    "decision": "Is the decision safe?",
    "owed": "Which class is the regret owed to?",
    "intervals": "Confidence sets and credible intervals",
    "predictive": "Predictive checks",
    "calibration": "Simulation-based calibration",
    "sharing": "Do the nodes share their tables?",
    "edges": "Are the edges right?",
    "ranking": "Candidate structures",
    "graph": "Structure",
}

type AnyPolicy = Policy | FactoredPolicy
type Plan = list[tuple[str, Callable[[], Content]]]


def report(
    subject: xr.DataTree | Posterior,
    folder: str | os.PathLike[str],
    title: str | None = None,
    *,
    policy: AnyPolicy | None = None,
    truth: Problem | None = None,
    candidates: Mapping[str, Structure] | None = None,
) -> Path:
    """Write one self-contained ``report.html``, and its figures as PNG files; return the page's path.

    A section that is out of reach, for the problem's size or for want of data, says so.

    Parameters
    ----------
    subject
        A posterior, or the result of a run. A run's report also examines one posterior: that of the
        first seed and the first agent that learns the graph's own tables.
    folder, title
        Where to write, and the page's heading.
    policy
        The policy whose safety is in question. By default a posterior's report opens with what `recommend`
        says, and examines that policy; a run's examines the best one in the posterior's mean model.
    truth
        The true problem, to check a posterior's intervals against. A result brings its own.
    candidates
        Structures by name, to rank against the declared one. By default, ones that share less.
    """
    if not isinstance(subject, xr.DataTree | Posterior):
        raise InputError(f"a report is on a Posterior or a run's result, not {type(subject).__name__}")
    if not isinstance(policy, Policy | FactoredPolicy | None):
        raise InputError(
            f"policy must be a Policy, such as plan(problem).policy, not {type(policy).__name__}"
        )
    if candidates is not None:
        check_candidates(candidates)
    if isinstance(subject, Posterior):
        if truth is not None and isinstance(subject.structure, Structure):
            true_vector(subject.structure, truth)
        lead, plan = _posterior_plan(subject, policy or _advised(subject), truth, candidates)
        title = "Posterior" if title is None else title
    else:
        lead, plan = _run_plan(subject, policy, candidates)
        title = "Regret experiment" if title is None else title
    return _write(folder, title, lead, plan)


class Advised(NamedTuple):
    """A recommendation, and its policy as a table if it has one."""

    advice: Recommendation
    table: pd.DataFrame | None


def report_on_fit(
    posterior: Posterior, folder: Path, title: str, advice: Recommendation, table: pd.DataFrame | None
) -> Path:
    """Write the report on a posterior, opening with what the ``fit`` command recommends."""
    return _write(folder, title, *_posterior_plan(posterior, Advised(advice, table), None, None))


def _advised(posterior: Posterior) -> Advised | InputError:
    """Return the recommendation or, if it is out of a report's reach, the reason."""
    try:
        planned_draws(posterior)
        advice = recommend(posterior)
    except InputError as error:
        return error
    return Advised(advice, policy_table(advice.policy))


def _write(folder: str | os.PathLike[str], title: str, lead: str, plan: Plan) -> Path:
    return write_page(folder, title, lead, (_section(name, build) for name, build in plan))


def _section(name: str, build: Callable[[], Content]) -> Section:
    try:
        return Section(name, TITLES[name], *build())
    except InputError as error:
        return Section(name, TITLES[name], *_not_computed(error))


def _not_computed(error: InputError) -> Content:
    return Content(f"Not computed: {str(error).rstrip('.')}.")


def _posterior_plan(
    posterior: Posterior,
    chosen: AnyPolicy | Advised | InputError,
    truth: Problem | None,
    candidates: Mapping[str, Structure] | None,
) -> tuple[str, Plan]:
    seen, classes = int(posterior.statistics.count.sum()), len(posterior.structure.classes)
    lead = f"The posterior covers {plural(classes, 'class')}, from {plural(seen, 'observation')}."
    if posterior.log_counts:
        lead += f" In the log, {posterior.log_counts}."
    if remarks := {getattr(prior, "approximation", None) for prior in posterior.prior().whole.priors} - {
        None
    }:
        lead += f" The inference is approximate: {'; '.join(sorted(map(str, remarks)))}."
    plan: Plan = [("learned", partial(on_posterior.learned, posterior))]
    policy = None
    if isinstance(chosen, Advised):
        lead, policy = f"{chosen.advice.sentences()[0]} {lead}", chosen.advice.policy
        plan.insert(0, ("recommendation", partial(recommendation, *chosen)))
    elif isinstance(chosen, InputError):
        plan.insert(0, ("recommendation", partial(_not_computed, chosen)))
    else:
        policy = chosen
    plan += _checks(posterior, policy, truth)
    if isinstance(posterior.structure, Structure):
        plan.append(("intervals", partial(on_posterior.intervals, posterior, truth)))
    plan += _evidence(posterior, candidates)
    return lead, [*plan, ("graph", partial(on_structure.graph, posterior.declared))]


def _run_plan(
    result: xr.DataTree, policy: AnyPolicy | None, candidates: Mapping[str, Structure] | None
) -> tuple[str, Plan]:
    trials = measure(result)
    lead = f"{plural(trials.shape[-1], str(trials.dims[-1]))} and {plural(trials.sizes['seed'], 'seed')}."
    plan: Plan = [("regret", partial(on_run.regret, result))]
    if json.loads(result.attrs.get("approximations", "{}")):
        plan.append(("approximations", partial(on_run.approximations, result)))
    if json.loads(result.attrs["failures"]):
        plan.append(("failures", partial(on_run.failures, result)))
    if json.loads(result.attrs["grid"]):
        plan.append(("sweep", partial(on_run.sweep, result)))
        plan.append(("concentration", partial(on_run.grid_concentration, result)))
        return f"{lead} For the checks on one cell, report on bd.runs.cell_of(result, ...).", plan
    result = cell_of(result)
    structure, seed = structure_of(result), int(result.indexes["seed"][0])
    if "optimal_value" in result:
        mean = "mean " if result.attrs.get("fresh_truths") else ""
        role = "optimal" if result.attrs["regret_kind"] == "exact" else "reference"
        lead += f" The {mean}{role} value is {float(result['optimal_value'].mean()):.6g}."
    agent = _examined_agent(result, structure)
    plan.append(("concentration", partial(on_run.concentration, result)))
    if isinstance(structure, Structure) and trials.name == "regret":
        plan.append(("growth", partial(on_run.growth, result, agent)))
    if agent is not None:
        try:
            posterior = posterior_of(result, agent, seed)
        except InputError as error:
            lead += f" The posterior of {agent} is not examined: {error}."
        else:
            lead += f" The sections on one posterior are about that of {agent} with seed {seed}, at the end."
            if isinstance(structure, Structure):
                plan.append(("intervals", partial(on_run.coverage, result, agent, posterior)))
            plan += _checks(posterior, policy, truth_of(result, seed))
            plan += _evidence(posterior, candidates)
    return lead, [*plan, ("graph", partial(on_structure.graph, structure))]


def _checks(posterior: Posterior, policy: Any, truth: Problem | None) -> Plan:
    plan: Plan = [("decision", partial(on_posterior.factored_decision, posterior, policy))]
    if isinstance(posterior.structure, Structure):
        plan = [
            ("decision", partial(on_posterior.decision, posterior, policy)),
            ("owed", partial(on_posterior.regret_owed, posterior, truth)),
        ]
    return [
        *plan,
        ("predictive", partial(predictive_checks, posterior)),
        ("calibration", partial(on_posterior.calibration, posterior)),
    ]


def _evidence(posterior: Posterior, candidates: Mapping[str, Structure] | None) -> Plan:
    odd_nodes = cache(partial(on_structure.odd_nodes, posterior))
    plan: Plan = [
        ("sharing", partial(on_structure.sharing, posterior, odd_nodes)),
        ("edges", partial(on_structure.edges, posterior)),
    ]
    if isinstance(posterior.structure, Structure):
        plan.append(("ranking", partial(on_structure.ranking, posterior, candidates, odd_nodes)))
    # Without episodes, one section is enough to say how to keep them.
    return plan if posterior.episodes is not None else plan[:1]


def _examined_agent(result: xr.DataTree, structure: Structure) -> str | None:
    """Return the first agent with a posterior on the graph's own tables, shared or not."""
    visits = mean_concentration(result)["visits"][:, -1].to_series().dropna()
    own = structure.classes
    return next((agent for agent, key in visits.index if key in own or key.rpartition("@")[0] in own), None)
