"""``bayes-damdp fit``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from bayes_damdp.cli import output, startup
from bayes_damdp.errors import InputError

_NO_CONTEXT = {"note": "the policy depends on the context: add --context NAME=VALUE for its table in one"}


def fit(
    context: typer.Context,
    target: output.ProblemArgument,
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="[INSTANCE] LOG",
            help="After an RDDL domain, its instance. Then the log: CSV, TSV, xlsx or Parquet with episode, "
            "node, state, action and reward; for a factored MDP, with a column per variable and reward term.",
        ),
    ],
    out: Annotated[Path, typer.Option(help="The folder to write to.")],
    column: output.ColumnOption = None,
    missing: Annotated[
        list[str] | None,
        typer.Option(metavar="CODE", help="A code that the log has for a missing value. Repeatable."),
    ] = None,
    given: output.ContextOption = None,
    draws: Annotated[
        int | None, typer.Option(min=2, max=100_000, help="Models drawn.", show_default="500, fewer if large")
    ] = None,
    report: Annotated[bool, typer.Option(help="Whether to write report.html and its figures.")] = True,
    as_json: output.JsonOption = False,
) -> None:
    """Learn from a log, and write posterior.nc, the recommended policy.csv and report.html.

    With candidate edges, it also writes their probabilities to edges.csv.
    """
    *instance, log = files
    if len(instance) > 1:
        raise InputError(f"fit reads one log, not {len(files)} files: join them first")
    headings = output.headings(column)
    with startup.importing():
        import bayes_damdp as bd
        from bayes_damdp.cli.recommendation import figures
        from bayes_damdp.data import LogCounts
        from bayes_damdp.files.folders import OutputFolder
        from bayes_damdp.files.tables import write_table
        from bayes_damdp.problems.policy_table import policy_table

    file = output.find_problem(target, *instance)
    situation, unsure = given and output.context_of(file.structure, given), bool(file.structure.candidates)
    names = [*["report.html"] * report, "posterior.nc", "policy.csv", *["edges.csv"] * unsure]
    folder = OutputFolder(out, "fit", names, output.source_of(context, "target", "files"))
    posterior = bd.fit(file.structure, log, file.priors, columns=headings, missing=missing)
    advice, counts = bd.recommend(posterior, draws=draws), posterior.log_counts or LogCounts()
    advised = policy_table(advice.policy, file.problem)
    tables = {
        "policy": policy_table(bd.plan(posterior.mean(), context=situation).policy) if situation else advised
    }
    if unsure:
        edges = posterior.edge_probabilities().sort_values(ascending=False, kind="stable")
        tables["edges"] = edges.reset_index(name="probability")
    with folder.writing() as draft:
        if report:
            with startup.importing():
                from bayes_damdp.diagnostics.reports import report_on_fit

            report_on_fit(posterior, draft, file.title, advice, advised)
        posterior.save(draft / "posterior.nc")
        for name, table in tables.items():
            if table is not None:
                write_table(table, draft / f"{name}.csv")
    facts: dict[str, object] = {"problem": file.title}
    if as_json:
        facts |= {"log": asdict(counts), **figures(advice), **tables}
    else:
        typer.echo(f"{advice}\n")
        facts |= {"log": str(counts)} | ({"edges": tables["edges"]} if unsure else {})
    if tables["policy"] is None:
        facts |= _NO_CONTEXT if file.structure.context and not given else output.NO_TABLE
    output.show(facts | {"files": folder.written}, as_json)
