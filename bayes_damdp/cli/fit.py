"""``bayes-damdp fit``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_damdp.cli import output
from bayes_damdp.errors import InputError


def fit(
    context: typer.Context,
    target: output.ProblemArgument,
    log: Annotated[
        Path,
        typer.Argument(
            help="CSV, TSV, xlsx or Parquet with episode, node, state, action and reward; "
            "for a factored MDP, with a column per variable and reward term."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=HEADING", help="The log's own heading for a column, as in node=Site. Repeatable."
        ),
    ] = None,
    draws: Annotated[int, typer.Option(min=2, max=100_000, help="Models drawn for the intervals.")] = 500,
    report: Annotated[bool, typer.Option(help="Whether to write report.html and its figures.")] = True,
    as_json: output.JsonOption = False,
) -> None:
    """Learn from a log, and write posterior.nc, the recommended policy.csv and report.html."""
    from bayes_damdp.files.folders import OutputFolder

    names = [*["report.html"] * report, "posterior.nc", "policy.csv"]
    folder = OutputFolder(out, "fit", names, output.source_of(context, "target", "log"))
    headings: dict[Any, Any] = dict(map(_heading, column or ()))
    import bayes_damdp as bd
    from bayes_damdp.cli.policy import NO_TABLE, policy_table, write_policy
    from bayes_damdp.cli.recommendation import appraise, section
    from bayes_damdp.posterior.logs import parse_log

    file = output.find_problem(target)
    parsed = parse_log(file.structure, log, headings)
    posterior = bd.fit(file.structure, parsed, file.priors)
    solution = bd.plan(posterior.mean())
    facts: dict[str, Any] = {
        "problem": file.title,
        "log": asdict(parsed.counts) if as_json else str(parsed.counts),
        "planned_exactly": solution.exact,
    }
    facts |= appraise(posterior, solution.policy, parsed, draws)
    table = policy_table(solution.policy, file.problem)
    if table is None:
        facts["note"] = NO_TABLE
    with folder.writing() as draft:
        if report:
            from bayes_damdp.diagnostics.reports import report_on_fit

            report_on_fit(posterior, draft, file.title, solution.policy, section(facts, table, draws))
        posterior.save(draft / "posterior.nc")
        write_policy(table, draft)
    output.show(facts | ({"policy": table} if as_json else {}) | {"files": folder.written}, as_json)


def _heading(option: str) -> tuple[str, str | None]:
    name, equals, heading = option.partition("=")
    if not equals:
        raise InputError(f"--column {option}: write NAME=HEADING, such as node=Site")
    return name.strip(), heading.strip() or None
