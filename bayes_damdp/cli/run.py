"""``bayes-damdp run``."""

import json
from pathlib import Path
from typing import Annotated

import typer

from bayes_damdp.errors import InputError, unknown


def run(
    target: Annotated[
        str, typer.Argument(help="chain, diamond9, diamond16, grid3x1 and longer, or riverswim.")
    ],
    agents: Annotated[
        str, typer.Option(help="Any of psgrl, psrl, mean and random, with commas.")
    ] = "psgrl,psrl",
    episodes: Annotated[int, typer.Option(help="Episodes per seed.")] = 1000,
    seeds: Annotated[int, typer.Option(help="Independent repeats.")] = 10,
    out: Annotated[
        Path | None, typer.Option(help="The folder to write to.", show_default="out/TARGET")
    ] = None,
) -> None:
    """Let agents learn a problem, and write result.nc, report.html and its figures."""
    import bayes_damdp as bd
    from bayes_damdp.agents import BY_NAME

    names = [name.strip().lower() for name in agents.split(",")]
    for name in names:
        if name not in BY_NAME:
            raise unknown("agent", name, BY_NAME)
    problem, folder = bd.problems.named(target), out or Path("out", target)
    settings, stored = json.dumps({"target": target, "agents": names}), folder / "result.nc"
    if stored.exists():
        earlier = bd.load_result(stored)
        if (
            earlier.attrs.get("settings") != settings
            or earlier.sizes["episode"] > episodes
            or earlier.sizes["seed"] > seeds
        ):
            raise InputError(
                f"{stored} holds a run with other settings, or a longer one: choose another --out"
            )
    folder.mkdir(parents=True, exist_ok=True)
    result = bd.run(
        problem, {name: BY_NAME[name]() for name in names}, episodes=episodes, seeds=seeds, progress=True
    )
    result.attrs["settings"] = settings
    bd.save_result(result, stored)
    page = bd.report(result, folder, title=target)
    from bayes_damdp.diagnostics.page import number

    typer.echo(
        f"{target}: total regret ({result.attrs['regret_kind']}) over {episodes:,} episodes, {seeds} seeds"
    )
    typer.echo(bd.summary(result).reset_index().to_string(index=False, float_format=number, na_rep="-"))
    typer.echo(f"Report: {page}")
