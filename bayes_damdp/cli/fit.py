"""``bayes-damdp fit``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_damdp.cli import output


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
    column: output.ColumnOption = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE", help="A code that the log has for a missing value. Repeatable."),
    ] = None,
    draws: Annotated[
        int | None, typer.Option(min=2, max=100_000, help="Models drawn.", show_default="500, fewer if large")
    ] = None,
    report: Annotated[bool, typer.Option(help="Whether to write report.html and its figures.")] = True,
    as_json: output.JsonOption = False,
) -> None:
    """Learn from a log, and write posterior.nc, the recommended policy.csv and report.html."""
    from bayes_damdp.files.folders import OutputFolder

    names = [*["report.html"] * report, "posterior.nc", "policy.csv"]
    folder = OutputFolder(out, "fit", names, output.source_of(context, "target", "log"))
    headings = output.headings(column)
    import bayes_damdp as bd
    from bayes_damdp.cli.policy import NO_TABLE, policy_table, write_policy
    from bayes_damdp.cli.recommendation import figures
    from bayes_damdp.data import LogCounts

    file = output.find_problem(target)
    posterior = bd.fit(file.structure, log, file.priors, columns=headings, missing=missing)
    advice, counts = bd.recommend(posterior, draws=draws), posterior.log_counts or LogCounts()
    table = policy_table(advice.policy, file.problem)
    with folder.writing() as draft:
        if report:
            from bayes_damdp.diagnostics.reports import report_on_fit

            report_on_fit(posterior, draft, file.title, advice, table)
        posterior.save(draft / "posterior.nc")
        write_policy(table, draft)
    facts: dict[str, Any]
    if as_json:
        facts = {"problem": file.title, "log": asdict(counts), **figures(advice), "policy": table}
    else:
        typer.echo(f"{advice}\n")
        facts = {"problem": file.title, "log": str(counts)}
    output.show(facts | ({"note": NO_TABLE} if table is None else {}) | {"files": folder.written}, as_json)
