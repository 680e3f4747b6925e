"""``bayes-damdp plan``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bayes_damdp.cli import output, startup
from bayes_damdp.errors import InputError, located


def plan(
    context: typer.Context,
    target: output.ProblemArgument,
    instance: output.InstanceArgument = None,
    horizon: Annotated[
        int | None,
        typer.Option(
            help="Steps to plan a factored MDP for.", show_default="an RDDL instance's, or for ever"
        ),
    ] = None,
    discount: Annotated[
        float | None,
        typer.Option(
            help="What a factored MDP's reward is multiplied by for each step that it lies ahead.",
            show_default="an RDDL instance's, or 1",
        ),
    ] = None,
    given: output.ContextOption = None,
    method: Annotated[Literal["auto", "exact", "bounded"], typer.Option(help="How to plan.")] = "auto",
    max_cells: Annotated[int | None, typer.Option(help="The largest table to build.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder to write policy.csv to.")] = None,
    as_json: output.JsonOption = False,
) -> None:
    """Solve a problem whose tables are known: print its value, an upper bound and the policy."""
    with startup.importing():
        import bayes_damdp as bd
        from bayes_damdp.files.folders import OutputFolder
        from bayes_damdp.files.tables import write_table
        from bayes_damdp.problems.policy_table import policy_table

    file = output.find_problem(target, instance)
    if file.problem is None:
        raise InputError(f"{target} has no 'tables' to plan with: learn them from a log with bayes-damdp fit")
    folder = out and OutputFolder(
        out, "plan", ["policy.csv"], output.source_of(context, "target", "instance")
    )
    horizon = file.horizon if horizon is None else horizon
    discount = file.discount if discount is None else discount
    situation = output.context_of(file.structure, given)
    with located(target):
        solution = bd.plan(
            file.problem,
            horizon=horizon,
            discount=discount,
            context=situation,
            method=method,
            max_cells=max_cells,
        )
    facts: dict[str, object] = {"problem": file.title}
    facts |= {name: getattr(solution, name) for name in ("value", "upper_bound", "exact", "standard_error")}
    if solution.grid_error is not None:
        facts["grid_error"] = solution.grid_error
    facts["policy"] = table = policy_table(solution.policy, file.problem)
    if table is None:
        facts |= output.NO_TABLE
    if folder:
        with folder.writing() as draft:
            if table is not None:
                write_table(table, draft / "policy.csv")
        facts["files"] = folder.written
    output.show(facts, as_json)
