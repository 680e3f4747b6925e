"""Which sections make up the report on a posterior, and the report on a run."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import pandas as pd
import xarray as xr

from bayes_damdp.advice import Recommendation, recommend
from bayes_damdp.diagnostics.draws import true_vector
from bayes_damdp.diagnostics.evidence import check_candidates
from bayes_damdp.diagnostics.page import STYLE, Content, Section, in_words, write_page
from bayes_damdp.diagnostics.regret import measure
from bayes_damdp.diagnostics.sections import decisions, evidence, functions
from bayes_damdp.diagnostics.sections import posterior as on_posterior
from bayes_damdp.diagnostics.sections import run as on_run
from bayes_damdp.diagnostics.sections.effort import planned_draws
from bayes_damdp.diagnostics.sections.predictive import predictive_checks
from bayes_damdp.diagnostics.words import plural
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network, Tables
from bayes_damdp.planning import AnyPolicy, Problem
from bayes_damdp.planning.policy import BasePolicy
from bayes_damdp.posterior import Posterior
from bayes_damdp.problems.policy_table import policy_table
from bayes_damdp.runs import cell_of, posterior_of, structure_of, truth_of

type Candidates = Mapping[str, Network] | None


class PendingSection(NamedTuple):
    """A section that is yet to be computed."""

    name: str
    title: str
    build: Callable[[], Content]


def report(
    subject: xr.DataTree | Posterior,
    folder: str | os.PathLike[str],
    title: str | None = None,
    *,
    policy: AnyPolicy | None = None,
    truth: Problem | Tables | None = None,
    candidates: Candidates = None,
) -> Path:
    """Write one self-contained ``report.html``, and its figures as PNG files.

    Checks that are out of reach, for the problem's size or for want of data, are listed at its end.

    Parameters
    ----------
    subject
        A posterior, or the result of a run. A run's report also examines one posterior: that of the
        first seed and the first agent that learns the problem's own tables.
    folder, title
        Where to write, and the page's heading.
    policy
        The policy whose safety is in question. By default a posterior's report opens with what `recommend`
        says, and examines that policy; a run's examines the best one in the posterior's mean model.
    truth
        The true problem, to check a posterior's intervals against. A result brings its own.
    candidates
        Structures by name, to rank against the declared one. By default, ones that share less.

    Returns
    -------
    pathlib.Path
        The page.

    Examples
    --------
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> bd.report(result, "out").name
    'report.html'
    """
    if not isinstance(subject, xr.DataTree | Posterior):
        raise InputError(f"a report is on a Posterior or a run's result, not {type(subject).__name__}")
    if not isinstance(policy, BasePolicy | None):
        raise InputError(
            f"policy must be a Policy, such as plan(problem).policy, not {type(policy).__name__}"
        )
    if candidates is not None:
        check_candidates(candidates)
    if isinstance(subject, xr.DataTree):
        title = "Regret experiment" if title is None else title
        return _write(folder, title, on_run.opening(subject), *_on_run(subject, policy, candidates))
    if truth is not None:
        true_vector(subject.structure, truth)
    title, opening = "What the data say" if title is None else title, list[str]()
    if policy is None:
        try:
            planned_draws(subject)
            advice = recommend(subject)
        except InputError as error:
            opening = [f"There is no recommendation: {error}."]
        else:
            return report_on_fit(
                subject, folder, title, advice, policy_table(advice.policy), truth, candidates
            )
    examine = partial(decisions.examined, subject, policy)
    return _write(
        folder, title, opening, _scope(subject), _on_posterior(subject, examine, policy, truth, candidates)
    )


def report_on_fit(
    posterior: Posterior,
    folder: str | os.PathLike[str],
    title: str,
    advice: Recommendation,
    table: pd.DataFrame | None,
    truth: Problem | Tables | None = None,
    candidates: Candidates = None,
) -> Path:
    """Write the report on a posterior, opening with a recommendation and its policy's table."""
    examine = cache(partial(decisions.examined, posterior, advice.policy))
    parts = _on_posterior(posterior, examine, advice.policy, truth, candidates)
    if not posterior.structure.real:
        parts.insert(
            0,
            PendingSection("recommendation", "What to do", partial(decisions.recommendation, examine, table)),
        )
    return _write(folder, title, advice.sentences(), _scope(posterior), parts)


def _write(
    folder: str | os.PathLike[str], title: str, opening: list[str], scope: str, parts: list[PendingSection]
) -> Path:
    with plt.style.context(["default", STYLE]):
        return write_page(folder, title, scope, _sections(parts), opening)


def _sections(parts: list[PendingSection]) -> Iterator[Section]:
    reasons = {}
    for name, title, build in parts:
        try:
            content = build()
        except InputError as error:
            reasons[title] = str(error)
            continue
        # The policy's table is headed by the user's own names.
        if content.table is not None and name != "recommendation":
            content = content._replace(table=in_words(content.table))
        yield Section(name, title, *content)
    if reasons:
        table = pd.Series(reasons, name="why").rename_axis("section").to_frame()
        yield Section(
            "omitted", "Left out", f"{plural(len(table), 'section')} could not be made.", table=table
        )


def _scope(posterior: Posterior) -> str:
    """Say what a posterior rests on."""
    seen, classes = int(posterior.statistics.count.sum()), len(posterior.structure.classes)
    scope = f"The posterior covers {plural(classes, 'class')}, from {plural(seen, 'observation')}."
    if posterior.log_counts:
        scope += f" In the log, {posterior.log_counts}."
    if remark := posterior.whole.fit_approximation:
        scope += f" The inference is approximate: {remark}."
    return scope


def _on_posterior(
    posterior: Posterior,
    examine: Callable[[], decisions.Decision],
    policy: AnyPolicy | None,
    truth: Problem | Tables | None,
    candidates: Candidates,
    coverage: Callable[[], Content] | None = None,
) -> list[PendingSection]:
    """Return the sections on one posterior. That of a run brings its ``coverage``."""
    structure, parts = posterior.structure, list[PendingSection]()
    modules = (type(posterior.priors.of(table)).__module__ for table in structure.classes.values())
    # Calibration tests the priors' code and never reads the log, so it is run only for a user's own.
    calibrated = not all(module.startswith("bayes_damdp.") for module in modules)

    def add(name: str, title: str, build: Callable[[], Content], *, of_tables: bool = False) -> None:
        parts.append(PendingSection(name, title, _needs_tables if of_tables and structure.real else build))

    add("decision", "Is the decision safe?", partial(decisions.decision, examine, policy), of_tables=True)
    add(
        "owed",
        "Where would more data help?",
        partial(decisions.regret_owed, posterior, truth),
        of_tables=True,
    )
    if structure.real:
        add("predictions", "How much was learned?", partial(functions.predictions, posterior))
    else:
        add("learned", "How much was learned?", partial(on_posterior.learned, posterior))
        for build in on_posterior.transitions(posterior):
            add("transitions", "What leads to what?", build)
    add("predictive", "Does the model fit the data?", partial(predictive_checks, posterior))
    if any(variable.interval for variable in structure.state_variables):
        add("ends", "Are the states' ranges wide enough?", partial(functions.ends, posterior))
    parts += map(PendingSection._make, evidence.sections(posterior, candidates))
    widths = coverage or partial(on_posterior.intervals, posterior, truth)
    add("intervals", "How wide are the intervals?", widths, of_tables=True)
    if calibrated or (coverage and not structure.real):
        add("calibration", "Do the priors update correctly?", partial(on_posterior.calibration, posterior))
    return [*parts, _structure(posterior.declared)]


def _needs_tables() -> Content:
    raise InputError("it counts visits to the rows of tables, and this model is a function")


def _structure(structure: Network) -> PendingSection:
    return PendingSection("graph", "The structure", partial(on_posterior.graph, structure))


def _on_run(
    result: xr.DataTree, policy: AnyPolicy | None, candidates: Candidates
) -> tuple[str, list[PendingSection]]:
    trials = measure(result)
    scope = f"{plural(trials.shape[-1], str(trials.dims[-1]))} and {plural(trials.sizes['seed'], 'seed')}."
    parts = [PendingSection("regret", "Which agent does best?", partial(on_run.regret, result))]
    if json.loads(result.attrs.get("approximations", "{}")):
        parts.append(
            PendingSection("approximations", "What is approximate?", partial(on_run.approximations, result))
        )
    if json.loads(result.attrs["failures"]):
        parts.append(PendingSection("failures", "Failed trials", partial(on_run.failures, result)))
    narrowing = partial(PendingSection, "concentration", "Does regret fall as the posterior narrows?")
    if json.loads(result.attrs["grid"]):
        parts.append(PendingSection("sweep", "Across the grid", partial(on_run.sweep, result)))
        parts.append(narrowing(partial(on_run.grid_concentration, result)))
        return f"{scope} For the checks on one cell, report on bd.runs.cell_of(result, ...).", parts
    result = cell_of(result)
    parts.insert(1, narrowing(partial(on_run.concentration, result)))
    seed = int(result.indexes["seed"][0])
    agent, posterior, remark = _examined(result, seed)
    if trials.name == "regret":
        parts.append(
            PendingSection(
                "growth", "Does regret grow as the theory says?", partial(on_run.growth, result, agent)
            )
        )
    if agent is None or posterior is None:
        return scope + remark, [*parts, _structure(structure_of(result))]
    if posterior.declared.candidates:
        parts.append(
            PendingSection(
                "sharpening", "Are the edges found?", partial(evidence.sharpening, result, agent, seed)
            )
        )
    examine, covered = (
        partial(decisions.examined, posterior, policy),
        partial(on_run.coverage, result, agent, posterior),
    )
    return scope + remark, parts + _on_posterior(
        posterior, examine, policy, truth_of(result, seed), candidates, covered
    )


def _examined(result: xr.DataTree, seed: int) -> tuple[str | None, Posterior | None, str]:
    """Return the first agent with a posterior on the problem's own variables, and what to say of it."""
    visits, remark = result["concentration"]["visits"], ""
    for agent in (name for name in result.indexes["agent"] if visits.sel(agent=name).notnull().any()):
        try:
            posterior = posterior_of(result, agent, seed)
        except InputError as error:
            remark += f" The posterior of {agent} is not examined: {error}."
            continue
        if posterior.structure.same_variables(structure_of(result)):
            about = f" The sections on one posterior are about that of {agent} with seed {seed}, at the end."
            return agent, posterior, remark + about
    return None, None, remark
