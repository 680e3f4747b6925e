"""What the subcommands share: finding a problem, and printing for people or for scripts."""

import json
import math
import os
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayes_damdp.errors import InputError

if TYPE_CHECKING:
    from bayes_damdp.model import Network
    from bayes_damdp.problems import ProblemFile

ProblemArgument = Annotated[
    str,
    typer.Argument(
        metavar="PROBLEM",
        help="A YAML or JSON problem file, a GraphML file or edge table, an RDDL domain, or a name such as "
        "diamond9.",
    ),
]
InstanceArgument = Annotated[Path | None, typer.Argument(help="After an RDDL domain, its instance.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, for scripts.")]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=HEADING", help="The file's own heading for a column, as in time=Datum. Repeatable."
    ),
]
ContextOption = Annotated[
    list[str] | None,
    typer.Option(
        "--context",
        metavar="NAME=VALUE",
        help="The context to give the policy for, as in day=work. Repeatable.",
    ),
]

SHOWN_ROWS = 40
NO_TABLE: Mapping[str, object] = {
    "note": "this policy has no table that could be listed: in Python, use the act method of bd.plan's policy"
}


def headings(options: list[str] | None) -> dict[Hashable, str | None]:
    """Return the ``--column`` options as the argument ``columns``."""
    pairs = _pairs("--column", options, "NAME=HEADING, such as time=Datum")
    return {name: heading or None for name, heading in pairs.items()}


def context_of(structure: "Network", options: list[str] | None) -> dict[Hashable, Hashable] | None:
    """Return the ``--context`` options as the argument ``context``. A structure that has one needs them."""
    given = dict[Hashable, Hashable](_pairs("--context", options, "NAME=VALUE, such as day=work"))
    for variable in structure.context_variables:
        if variable.name not in given:
            raise InputError(f"the best policy depends on the context: add --context {variable.name}=VALUE")
        if variable.interval:
            with suppress(ValueError):  # the structure says what is wrong
                given[variable.name] = float(str(given[variable.name]))
    if given:
        structure.context_vector(given)
    return given or None


def _pairs(flag: str, options: list[str] | None, form: str) -> dict[Hashable, str]:
    found = dict[Hashable, str]()
    for option in options or ():
        name, equals, value = option.partition("=")
        if not equals:
            raise InputError(f"{flag} {option}: write {form}")
        found[name.strip()] = value.strip()
    return found


def find_problem(target: str, instance: Path | None = None) -> "ProblemFile":
    """Return the problem in a file, or the built-in one of that name."""
    from bayes_damdp import problems
    from bayes_damdp.priors import Priors

    if problems.is_file(target) or instance:
        return problems.load(target, instance)
    problem = problems.named(target)
    return problems.ProblemFile(problem.model.structure, Priors(), problem, target)


def source_of(context: typer.Context, *files: str) -> dict[str, object]:
    """Return a command's options for a folder's record, with a checksum in place of each of the ``files``."""
    from bayes_damdp.files.folders import checksum

    def checked(value: object) -> object:
        if isinstance(value, list | tuple):
            return [checked(one) for one in value]
        return checksum(Path(str(value))) if value and os.path.isfile(str(value)) else value  # noqa: PTH113

    options = {name: value for name, value in context.params.items() if name not in ("out", "as_json")}
    return {name: checked(value) if name in files else value for name, value in options.items()}


def show(facts: Mapping[str, object], as_json: bool) -> None:
    """Print facts, some of which may be tables, a line each or as one JSON object."""
    import pandas as pd

    if as_json:
        typer.echo(json.dumps(_plain(facts), allow_nan=False))
        return
    for name, value in facts.items():
        if not isinstance(value, pd.DataFrame):
            typer.echo(f"{name.replace('_', ' ')}: {_readable(value)}")
            continue
        table = value.head(SHOWN_ROWS).map(_readable)
        typer.echo(f"{name.replace('_', ' ')}:")
        typer.echo(table.loc[:, (table != "").any()].to_string(index=False) if len(table) else "  no rows")
        if len(value) > SHOWN_ROWS:
            typer.echo(f"... and {len(value) - SHOWN_ROWS:,} more rows, which --json prints")


def _plain(value: object) -> object:
    import numpy as np
    import pandas as pd

    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, str | int | float | None) else str(value)


def _readable(value: object) -> str:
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
