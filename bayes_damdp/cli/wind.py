"""``bayes-damdp wind``."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayes_damdp.cli.output import ColumnOption, headings, source_of
from bayes_damdp.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from bayes_damdp.files.folders import OutputFolder
    from bayes_damdp.wind import Farm, Fitted, Learned

MAX_VALUES = 10_000
FILES = "farm", "site", "turbine_type", "data"
OUTPUTS = "yaw_table.csv", "posterior.nc", "report.html"
RANGES = "One number, several with commas, or FIRST:LAST:STEP."

app = typer.Typer(no_args_is_help=True, help="Learn a yaw table for a wind farm, on FLORIS.")

FarmFile = Annotated[
    Path, typer.Argument(help="The model: a FLORIS input file, or a table of the turbines' places.")
]
Out = Annotated[Path, typer.Option(help="The folder to write to.")]
TurbineType = Annotated[
    str | None,
    typer.Option(help="For a table: a name in FLORIS's library, or a turbine file.", show_default="nrel_5MW"),
]
FarmColumn = Annotated[
    list[str] | None, typer.Option(metavar="NAME=HEADING", help="FARM's own heading, as in turbine=Name.")
]
YawMin = Annotated[float, typer.Option(help="The lowest yaw, in degrees.")]
YawMax = Annotated[float, typer.Option(help="The highest yaw, in degrees.")]
YawStep = Annotated[float, typer.Option(help="Yaws are multiples of this.")]
Offline = Annotated[
    str, typer.Option(help="Turbines that do not run: names, or numbers from 0, with commas.")
]
Fixed = Annotated[str, typer.Option(help="Turbines that may not yaw, likewise.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same table.")]


@app.command()
def learn(
    context: typer.Context,
    farm: FarmFile,
    direction: Annotated[str, typer.Option(help=f"Where the wind comes from, in degrees. {RANGES}")],
    speed: Annotated[str, typer.Option(help=f"In m/s. {RANGES}")],
    turbulence: Annotated[str, typer.Option(help=f"The intensity, as a fraction. {RANGES}")] = "0.06",
    site: Annotated[
        Path | None, typer.Option(help="The truth to simulate, in FARM's form.", show_default="FARM")
    ] = None,
    episodes: Annotated[int, typer.Option(help="Settings to try, over all the winds.")] = 300,
    noise: Annotated[float, typer.Option(help="The sensors' relative error, such as 0.02.")] = 0.0,
    direction_sd: Annotated[
        float, typer.Option(help="How much the true direction varies, in degrees.")
    ] = 0.0,
    max_loss: Annotated[
        float, typer.Option(help="Skip settings with over one chance in four of losing this share.")
    ] = 0.05,
    turbine_type: TurbineType = None,
    farm_column: FarmColumn = None,
    yaw_min: YawMin = -25.0,
    yaw_max: YawMax = 25.0,
    yaw_step: YawStep = 5.0,
    offline: Offline = "",
    fixed: Fixed = "",
    seed: Seed = 0,
    out: Out = Path("out/wind"),
) -> None:
    """Learn against a simulated site, and write yaw_table.csv, posterior.nc, log.csv and report.html."""
    from bayes_damdp import wind

    winds = wind.grid(
        _values(direction, "direction"), _values(speed, "speed"), _values(turbulence, "turbulence")
    )
    model = _load(farm, context.params)
    truth = _load(site, context.params, like=model) if site else None
    folder = _folder(context, out, "log.csv")
    with _progress_bar() as progress:
        result = wind.learn(
            model,
            winds,
            site=truth,
            episodes=episodes,
            noise=noise,
            direction_sd=direction_sd,
            max_loss=max_loss,
            seed=seed,
            progress=progress,
        )
    _finish(result, farm, folder)


@app.command()
def fit(
    context: typer.Context,
    farm: FarmFile,
    data: Annotated[
        list[Path],
        typer.Argument(help="Operating data: turbine, time, pow, ws, heading, ...; or time, pow_000, ..."),
    ],
    column: ColumnOption = None,
    rotor_diameter: Annotated[
        float | None, typer.Option(help="Metres, in place of a type: the power curves then come from DATA.")
    ] = None,
    direction: Annotated[str | None, typer.Option(help=RANGES, show_default="those in DATA, by 5")] = None,
    speed: Annotated[str | None, typer.Option(help=RANGES, show_default="those in DATA, by 2")] = None,
    turbulence: Annotated[
        str | None,
        typer.Option(help=f"{RANGES} The first fills gaps in DATA.", show_default="DATA's median, or 0.06"),
    ] = None,
    direction_sd: Annotated[float, typer.Option(help="The measured direction's error, in degrees.")] = 2.0,
    drift_sd: Annotated[float, typer.Option(help="The drift of the wind that the table allows for.")] = 3.0,
    turbine_type: TurbineType = None,
    farm_column: FarmColumn = None,
    yaw_min: YawMin = -25.0,
    yaw_max: YawMax = 25.0,
    yaw_step: YawStep = 5.0,
    offline: Offline = "",
    fixed: Fixed = "",
    seed: Seed = 0,
    out: Out = Path("out/wind"),
) -> None:
    """Learn from operating data, and write yaw_table.csv, posterior.nc and report.html."""
    from bayes_damdp import wind

    given = [
        text and _values(text, name)
        for name, text in zip(wind.Wind._fields, (direction, speed, turbulence), strict=True)
    ]

    def winds(default: "np.ndarray") -> "np.ndarray":
        return wind.grid(*(own or sorted(set(seen)) for own, seen in zip(given, default.T, strict=True)))

    model, ambient = _load(farm, context.params), float(given[2][0]) if given[2] else 0.06
    folder = _folder(context, out)
    with _progress_bar() as progress:
        result = wind.fit(
            model,
            data,
            winds,
            columns=_headings(column),
            turbulence=ambient,
            direction_sd=direction_sd,
            drift_sd=drift_sd,
            seed=seed,
            progress=progress,
        )
    typer.echo(result)
    _finish(result, farm, folder)


def _values(text: str, option: str) -> list[float]:
    """Return the numbers that an option such as ``260:280:5,300`` stands for."""
    values = []
    for part in text.split(","):
        try:
            numbers = [float(number) for number in part.split(":")]
            first, last, step = numbers if len(numbers) > 1 else (*numbers * 2, 1)
            span = last - first + 360 * (option == "direction" and last < first)  # through north
            count = math.floor(span / step + 1e-9) + 1
        except (ValueError, ArithmeticError):
            raise InputError(f"--{option}: cannot read {part!r}. {RANGES}") from None
        if not 1 <= count <= MAX_VALUES:
            raise InputError(f"--{option}: {part} must give from 1 to {MAX_VALUES:,} values")
        values += [round(first + number * step, 9) for number in range(count)]
    return values


def _headings(options: list[str] | None) -> dict[str, str | None]:
    return {str(name): heading for name, heading in headings(options).items()}


def _load(path: Path, options: dict[str, Any], like: "Farm | None" = None) -> "Farm":
    """Load the farm, or a site on which the same turbines are offline as in the farm that it is ``like``."""
    from bayes_damdp.wind.inputs import is_floris_file
    from bayes_damdp.wind.loading import LIMITS, load_farm

    for_table = {"turbine_type": options["turbine_type"], "columns": _headings(options["farm_column"])}
    if like is not None:
        stopped = [number for number, online in enumerate(like.online) if not online]
        return load_farm(path, offline=stopped, **({} if is_floris_file(path) else for_table))
    offline, fixed = (
        [name.strip() for name in options[key].split(",") if name.strip()] for key in ("offline", "fixed")
    )
    sizes = {key: options[key] for key in ("rotor_diameter", *LIMITS) if key in options}
    return load_farm(path, offline=offline, fixed=fixed, **sizes, **for_table)


def _folder(context: typer.Context, out: Path, *names: str) -> "OutputFolder":
    """Return the folder, in which only results with the same settings and no more episodes are replaced."""
    from bayes_damdp.files.folders import OutputFolder

    source = json.loads(json.dumps(source_of(context, *FILES), default=str))  # as the record will hold it

    def supersedes(earlier: dict[str, object]) -> bool:
        same = earlier | {"episodes": 0} == source | {"episodes": 0}
        return same and earlier.get("episodes", 0) <= source.get("episodes", 0)

    return OutputFolder(out, f"wind {context.info_name}", [*OUTPUTS, *names], source, supersedes)


@contextmanager
def _progress_bar() -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("learning", total=1)
        yield lambda share: bar.update(task, completed=share)


def _finish(result: "Learned | Fitted", farm: Path, folder: "OutputFolder") -> None:
    from bayes_damdp.wind.page import headline, report

    with folder.writing() as draft:
        report(result, draft, title=f"Wake steering for {farm.name}")
    table, page = folder.path / "yaw_table.csv", folder.path / "report.html"
    typer.echo(f"{headline(result.table)}\nYaw table: {table}\nReport: {page}")
