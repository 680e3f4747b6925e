"""``bayes-damdp run``."""

import json
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bayes_damdp.cli import startup
from bayes_damdp.cli.output import InstanceArgument, JsonOption, show
from bayes_damdp.errors import InputError, require

if TYPE_CHECKING:
    from distributed import Client


def run(
    target: Annotated[
        str,
        typer.Argument(
            help="An experiment file, a problem file, an RDDL domain, or a name such as diamond16."
        ),
    ],
    instance: InstanceArgument = None,
    agents: Annotated[
        str | None,
        typer.Option(
            help="Names with commas: the experiment file's, or built-in ones such as optimistic and random.",
            show_default="psgrl,psrl",
        ),
    ] = None,
    episodes: Annotated[int | None, typer.Option(help="Episodes per seed.", show_default="1000")] = None,
    steps: Annotated[
        int | None, typer.Option(help="Steps per seed, where there are no episodes.", show_default="10000")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Independent repeats.", show_default="10")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder to write to.", show_default="out/TARGET")
    ] = None,
    keep_episodes: Annotated[
        bool, typer.Option("--keep-episodes", help="Keep what every node saw, did and earned.")
    ] = False,
    scheduler: Annotated[
        str | None, typer.Option(help="Play on the Dask cluster with this scheduler.", metavar="ADDRESS")
    ] = None,
    batch: Annotated[
        int | None, typer.Option(help="Seeds played as one array.", show_default="1, or many on a GPU")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Let agents learn a problem, and write result.nc, report.html and its figures.

    The same command again resumes the run, or extends it to more episodes or seeds.
    """
    with startup.importing():
        from bayes_damdp.diagnostics import report, summary
        from bayes_damdp.diagnostics.page import in_words, number
        from bayes_damdp.diagnostics.sections.run import opening
        from bayes_damdp.diagnostics.words import plural
        from bayes_damdp.files.folders import OutputFolder
        from bayes_damdp.runs import run_experiment

    folder = out or Path("out", Path(instance or target).stem)
    OutputFolder(folder, "report", ["report.html"], {})  # if that is to be refused, then before the run
    with _client(scheduler) as client:
        result = run_experiment(
            target,
            instance=instance,
            agents=None if agents is None else [name.strip() for name in agents.split(",")],
            episodes=episodes,
            steps=steps,
            seeds=seeds,
            keep_episodes=keep_episodes,
            out=folder,
            client=client,
            batch=batch,
            progress=not as_json,
        )
    title, failures = json.loads(result.attrs["settings"])["title"], json.loads(result.attrs["failures"])
    page, table = report(result, folder, title=title), summary(result).reset_index()
    unit, kind = result.attrs["time"], result.attrs["regret_kind"]
    approximations = json.loads(result.attrs["approximations"])
    if as_json:
        outcome = {"title": title, "regret_kind": kind, f"{unit}s": result.sizes[unit]}
        outcome |= {"seeds": result.sizes["seed"], "summary": table, "approximations": approximations}
        outcome |= {"failures": failures, "result": str(folder / "result.nc"), "report": str(page)}
        show(outcome, as_json)
    else:
        size = f"{plural(result.sizes[unit], unit)}, {plural(result.sizes['seed'], 'seed')}"
        typer.echo("\n".join(opening(result)) + "\n")
        typer.echo(f"{title}: total regret ({kind}) over {size}")
        typer.echo(in_words(table).to_string(index=False, float_format=number, na_rep="-"))
        for agent, remark in approximations.items():
            typer.echo(f"{agent} is approximate: {remark}")
        typer.echo(f"Report: {page}")
    for failure in failures:
        where = "".join(f", {axis}={label}" for axis, label in failure["cell"].items())
        typer.echo(f"failed: {failure['agent']}{where}: {failure['error']}", err=True)
    raise typer.Exit(1 if failures else 0)


def _client(scheduler: str | None) -> "AbstractContextManager[Client | None]":
    if scheduler is None:
        return nullcontext()
    distributed = require("distributed", "cluster")
    try:
        return distributed.Client(scheduler, set_as_default=False)
    except ValueError as error:
        raise InputError(f"--scheduler {scheduler}: {error}") from error
