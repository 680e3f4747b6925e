"""What the subcommands share: finding a problem, and printing for people or for scripts."""

import json
import math
import os
from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_damdp.errors import InputError

if TYPE_CHECKING:
    from bayes_damdp.problems import ProblemFile

ProblemArgument = Annotated[
    str,
    typer.Argument(
        metavar="PROBLEM",
        help="A YAML or JSON problem file, a GraphML file or edge table, or a name such as diamond9.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, for scripts.")]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=HEADING", help="The file's own heading for a column, as in time=Datum. Repeatable."
    ),
]

SHOWN_ROWS = 40


def headings(options: list[str] | None) -> dict[Hashable, str | None]:
    """Return the ``--column`` options as the argument ``columns``."""
    found = dict[Hashable, str | None]()
    for option in options or ():
        name, equals, heading = option.partition("=")
        if not equals:
            raise InputError(f"--column {option}: write NAME=HEADING, such as time=Datum")
        found[name.strip()] = heading.strip() or None
    return found


def find_problem(target: str) -> "ProblemFile":
    """Return the problem in a file, or the built-in one of that name."""
    from bayes_damdp import problems
    from bayes_damdp.priors import Priors

    if problems.is_file(target):
        return problems.load(target)
    problem = problems.named(target)
    return problems.ProblemFile(problem.model.structure, Priors(), problem, target)


def source_of(context: typer.Context, *files: str) -> dict[str, object]:
    """Return a command's options for a folder's record, with a checksum in place of each of the ``files``."""
    from bayes_damdp.files.folders import checksum

    options = {name: value for name, value in context.params.items() if name not in ("out", "as_json")}
    found = (name for name in files if options.get(name) and os.path.isfile(options[name]))  # noqa: PTH113
    return options | {name: checksum(Path(options[name])) for name in found}


def show(facts: dict[str, Any], as_json: bool) -> None:
    """Print facts, some of which may be tables, a line each or as one JSON object."""
    if as_json:
        typer.echo(json.dumps(_plain(facts), allow_nan=False))
        return
    for name, value in facts.items():
        if not hasattr(value, "columns"):
            typer.echo(f"{name.replace('_', ' ')}: {_readable(value)}")
            continue
        table = value.head(SHOWN_ROWS).map(_readable)
        typer.echo(f"{name.replace('_', ' ')}:")
        typer.echo(table.loc[:, (table != "").any()].to_string(index=False) if len(table) else "  no rows")
        if len(value) > SHOWN_ROWS:
            typer.echo(f"... and {len(value) - SHOWN_ROWS:,} more rows, which --json prints")


def _plain(value: Any) -> Any:
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _readable(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(map(_readable, value))})"
    value = _plain(value)
    if isinstance(value, dict):
        return ", ".join(f"{key.replace('_', ' ')} {_readable(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_readable, value[:SHOWN_ROWS])) + (", ..." if len(value) > SHOWN_ROWS else "")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):  # a control character in a label must not reach the terminal
        return value if value.isprintable() else repr(value)
    return "-" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)
