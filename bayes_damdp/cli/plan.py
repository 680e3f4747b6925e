"""``bayes-damdp plan``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bayes_damdp.cli import output
from bayes_damdp.errors import InputError, located


def plan(
    context: typer.Context,
    target: output.ProblemArgument,
    horizon: Annotated[
        int | None, typer.Option(help="Steps to plan a factored MDP for.", show_default="for ever")
    ] = None,
    method: Annotated[str, typer.Option(help="auto, exact or bounded.")] = "auto",
    max_cells: Annotated[int | None, typer.Option(help="The largest table to build.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder to write policy.csv to.")] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Solve a problem whose tables are known: print its value, an upper bound and the policy."""
    import bayes_damdp as bd
    from bayes_damdp.cli.policy import NO_TABLE, policy_table, write_policy
    from bayes_damdp.files.folders import OutputFolder

    file = output.find_problem(target)
    if file.problem is None:
        raise InputError(f"{target} has no 'tables' to plan with: learn them from a log with bayes-damdp fit")
    folder = out and OutputFolder(out, "plan", ["policy.csv"], output.source_of(context, "target"))
    with located(target):
        solution = bd.plan(file.problem, horizon=horizon, method=method, max_cells=max_cells)  # type: ignore[arg-type]
    facts: dict[str, Any] = {"problem": file.title}
    facts |= {name: getattr(solution, name) for name in ("value", "upper_bound", "exact", "standard_error")}
    facts["policy"] = table = policy_table(solution.policy, file.problem)
    if table is None:
        facts["note"] = NO_TABLE
    if folder:
        with folder.writing() as draft:
            write_policy(table, draft)
        facts["files"] = folder.written
    output.show(facts, as_json)
