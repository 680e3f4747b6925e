"""Farms from FLORIS input files and from tables of coordinates."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError, located, require, unknown
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.text import PathLike
from bayes_damdp.model import arrays
from bayes_damdp.wind.columns import Columns, read_columns, refuse_near_misses
from bayes_damdp.wind.farm import Farm, Turbine
from bayes_damdp.wind.generic import generic_type
from bayes_damdp.wind.inputs import (
    MAX_TURBINES,
    Definition,
    FlorisInput,
    floris_errors,
    is_floris_file,
    name_of,
    read_input,
    turbine_definition,
)
from bayes_damdp.wind.winds import Wind

MAX_YAWS = 21
MAX_YAW = 45.0
LIMITS = ("yaw_min", "yaw_max", "yaw_step")
COLUMNS = ("turbine", "turbine_type", "rotor_diameter_m", "hub_height_m", "offline", *LIMITS)
EQUATOR, ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438  # of WGS 84


def load_farm(
    source: FlorisInput | pd.DataFrame,
    *,
    model: FlorisInput | None = None,
    turbine_type: Definition | None = None,
    rotor_diameter: float | None = None,
    yaw_min: ArrayLike = -25.0,
    yaw_max: ArrayLike = 25.0,
    yaw_step: ArrayLike = 5.0,
    offline: Collection[int | str] = (),
    fixed: Collection[int | str] = (),
    columns: Columns | None = None,
) -> Farm:
    """Return a farm. Loading runs no code from the files and writes none of FLORIS's logs.

    Parameters
    ----------
    source
        A FLORIS 4 input (a YAML file, its dict or a ``FlorisModel``), or a table with a row per turbine
        (a DataFrame or a file). The table has ``x_m`` and ``y_m``, east and north, or ``latitude`` and
        ``longitude``. It may have ``turbine`` (a name), ``turbine_type``, ``hub_height_m``,
        ``rotor_diameter_m``, ``offline`` (0 or 1), ``yaw_min``, ``yaw_max`` and ``yaw_step``; its cells come
        before the arguments below.
    model
        For a table, the FLORIS input whose wake model and first type of turbine to use. The default is
        FLORIS's own: Gauss-curl hybrid, and the NREL 5 MW turbine.
    turbine_type
        For a table, a name in FLORIS's library, the path of a turbine file, or its dict.
    rotor_diameter
        Metres, in place of a ``turbine_type``. `fit` then takes the power curves from its data. Until then
        they are those of the NREL 5 MW turbine, scaled to this rotor.
    yaw_min, yaw_max, yaw_step
        Degrees, as one number or one per turbine. A turbine may take the multiples of its step within
        its limits, which must include zero.
    offline, fixed
        The turbines, by name or by number from 0, that do not run and that may not yaw.
    columns
        A table's own headings, as in ``{"turbine": "Name"}``.

    Returns
    -------
    Farm
        The turbines in the order given, with their wake model.

    Examples
    --------
    >>> bd.wind.load_farm(pd.DataFrame({"latitude": 55.5, "longitude": [7.80, 7.81]}), yaw_max=20)
    Farm(2 turbines, 2 online, of nrel_5MW)
    """
    limits = dict(zip(LIMITS, (yaw_min, yaw_max, yaw_step), strict=True))
    if is_floris_file(source) or isinstance(source, Mapping | require("floris", "wind").FlorisModel):
        if columns or any(option is not None for option in (model, turbine_type, rotor_diameter)):
            raise InputError(
                "a FLORIS input has its own model, turbines and names: give those only with a table"
            )
        where, (settings, layout, types) = name_of(source), read_input(source)
        names = [str(number) for number in range(len(layout))]
    else:
        if turbine_type is not None and rotor_diameter is not None:
            raise InputError("give a turbine type or a rotor diameter, not both")
        forms = (["x_m", "y_m"], COLUMNS), (["latitude", "longitude"], COLUMNS)
        table = read_columns(source, forms, columns or {})
        refuse_near_misses(table, [name for name in COLUMNS[1:] if name not in (columns or {})])
        settings, _, defaults = read_input(model)
        where, layout = table.source, _layout(table)
        default = defaults[0] if turbine_type is None else turbine_definition(turbine_type, Path())
        chosen = {} if model is None and turbine_type is None else {default["turbine_type"]: default}
        types = _table_types(table, source, {"": default} | chosen, rotor_diameter)
        names = table.texts("turbine") if "turbine" in table else [""] * len(table)
        names = [name or str(number) for number, name in enumerate(names)]
        if names and names[-1].casefold().rstrip(":s") in ("total", "sum", "grand total"):
            raise InputError(
                f"{table.where(len(names) - 1)}: delete the row of totals, or rename the turbine"
            )
        if "offline" in table:
            offline = [*offline, *np.flatnonzero(table.flags("offline") == 1).tolist()]
        for name in set(LIMITS) & set(table.frame):
            cells = table.numbers(name)
            limits[name] = np.where(np.isnan(cells), _each(limits[name], name, len(table)), cells)
    with located(where):
        return _assemble(settings, names, layout, types, limits, offline, fixed)


def _layout(table: Sheet) -> np.ndarray:
    if len(table) > MAX_TURBINES:
        raise InputError(f"{table.source}: a farm may have {MAX_TURBINES} turbines at most")
    names = ("x_m", "y_m") if "x_m" in table else ("longitude", "latitude")
    layout = np.column_stack([table.numbers(name) for name in names])
    for row in np.flatnonzero(np.isnan(layout).any(1)):
        raise InputError(f"{table.where(row)}: {' or '.join(names)} is missing")
    if "x_m" in table or not len(layout):
        return layout
    turns = (layout - layout[0] + 180) % 360 - 180
    for row in np.flatnonzero(((np.abs(layout) > [360, 89]) | (np.abs(turns) > [5, 1])).any(1)):
        raise InputError(f"{table.where(row)}: latitude and longitude must be decimal degrees, of one farm")
    # A plane that touches the Earth at the farm's centre keeps true north, which a map grid does not.
    latitudes = np.radians(layout[:, 1])
    squash = 1 - ECCENTRICITY_SQUARED * np.sin(latitudes.mean()) ** 2
    east, north = EQUATOR / squash**0.5 * np.radians(turns - turns.mean(0)).T
    return np.column_stack([east * np.cos(latitudes), north * (1 - ECCENTRICITY_SQUARED) / squash])


def _table_types(
    table: Sheet,
    source: PathLike | pd.DataFrame,
    known: dict[str, dict[str, Any]],
    rotor_diameter: float | None,
) -> list[dict[str, Any]]:
    folder = Path() if isinstance(source, pd.DataFrame) else Path(source).parent
    names = table.texts("turbine_type") if "turbine_type" in table else [""] * len(table)
    diameters, heights = (
        table.numbers(name) if name in table else np.full(len(table), np.nan)
        for name in ("rotor_diameter_m", "hub_height_m")
    )
    types = []
    for row, (name, diameter, height) in enumerate(zip(names, diameters, heights, strict=True)):
        with located(table.where(row)):
            kind = known[name] = known.get(name) or turbine_definition(name, folder)
            if rotor_diameter is not None and not name:
                kind = generic_type(rotor_diameter if np.isnan(diameter) else diameter)
            if abs(diameter / kind["rotor_diameter"] - 1) > 0.01:
                raise InputError(
                    f"the rotor is {diameter:g} m, but that of {kind['turbine_type']} is "
                    f"{kind['rotor_diameter']:g} m: give the turbine's type, or --rotor-diameter"
                )
            if abs(height - kind["hub_height"]) > 0.01:
                name = f"{kind['turbine_type']} at {height:g} m"
                kind = turbine_definition(kind | {"hub_height": height, "turbine_type": name}, folder)
        types.append(kind)
    return types


def _each(value: ArrayLike, name: str, count: int) -> np.ndarray:
    values = arrays.numbers(value, name)
    if values.shape not in ((), (count,)):
        raise InputError(f"{name} needs one number, or one for each of {count} turbines")
    return np.broadcast_to(values, count)


def _allowed_yaws(low: float, high: float, step: float) -> tuple[float, ...]:
    if not -MAX_YAW <= low <= 0 <= high <= MAX_YAW:
        raise InputError(
            f"yaw limits must include 0 and lie within {MAX_YAW:g} degrees, not {low:g} to {high:g}"
        )
    if step < 1e-3:
        raise InputError(f"yaw_step must be positive, not {step:g}")
    steps = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    if len(steps) > MAX_YAWS:
        raise InputError(f"{len(steps)} yaws are more than the limit of {MAX_YAWS}: use a larger yaw_step")
    yaws = (float(np.clip(round(number * step, 9), low, high)) + 0.0 for number in steps)
    return tuple(sorted(yaws, key=lambda yaw: (abs(yaw), -yaw)))  # so that a tie goes to the least yaw


def _numbers(chosen: Collection[int | str], names: list[str], what: str) -> set[int]:
    by_name = {str(number): number for number in range(len(names))} | {n: at for at, n in enumerate(names)}
    numbers = set()
    for one in [chosen] if isinstance(chosen, int | str) else chosen:
        if isinstance(one, bool | np.bool):
            raise InputError(f"{what} lists turbines by name or number, not by True and False")
        if isinstance(one, int | np.integer) and 0 <= one < len(names):
            numbers.add(int(one))
        elif str(one) in by_name:
            numbers.add(by_name[str(one)])
        else:
            raise unknown("turbine", one, names, what)
    return numbers


def _assemble(
    settings: dict[str, Any],
    names: list[str],
    layout: np.ndarray,
    definitions: list[dict[str, Any]],
    limits: dict[str, ArrayLike],
    offline: Collection[int | str],
    fixed: Collection[int | str],
) -> Farm:
    stopped, still = _numbers(offline, names, "offline"), _numbers(fixed, names, "fixed")
    if len(stopped) == len(names):
        raise InputError("the farm has no turbine that is online")
    ranges = np.column_stack([_each(limits[name], name, len(names)) for name in LIMITS])
    types: dict[str, dict[str, Any]] = {}
    turbines = []
    for number, (name, (x, y), kind) in enumerate(zip(names, layout.tolist(), definitions, strict=True)):
        with located(f"turbine {name}"), floris_errors():
            if name in names[:number]:
                raise InputError("another turbine has that name")
            if types.setdefault(kind["turbine_type"], kind) != kind:
                raise InputError(f"two different types of turbine are named {kind['turbine_type']!r}")
            yaws = (0.0,) if number in stopped | still else _allowed_yaws(*ranges[number])
        turbines.append(Turbine(name, x, y, kind["turbine_type"], yaws, number not in stopped))
    farm = Farm(tuple(turbines), types, settings)
    apart = np.linalg.norm(layout[:, None] - layout, axis=-1)
    for first, second in np.argwhere(np.triu(apart < (farm.diameters[:, None] + farm.diameters) / 4, 1)):
        raise InputError(
            f"turbines {names[first]} and {names[second]} are {apart[first, second]:.3g} m apart: "
            "coordinates must be in metres"
        )
    with floris_errors():
        flow_field = settings["flow_field"]
        if flow_field["reference_wind_height"] == -1:  # FLORIS's code for the hub height
            height = float(np.median([kind["hub_height"] for kind in definitions]))
            farm = replace(
                farm, settings=settings | {"flow_field": flow_field | {"reference_wind_height": height}}
            )
        # FLORIS checks the input as it runs, so it gets a turbine of each type and one more.
        online = [turbine for turbine in turbines if turbine.online]
        few = replace(farm, turbines=tuple({*online[:2], *{one.type: one for one in turbines}.values()}))
        few.flow(Wind(270, 8), np.zeros(len(few)), shortcut=False)
    for name in {turbine.type for turbine in turbines if len(turbine.yaws) > 1}:
        if farm.curves[name].factors.min() > 0.999:
            raise InputError(
                f"turbine type {name!r} loses no power to yaw, so steering would seem free: "
                "give it operation_model: cosine-loss, with a cosine_loss_exponent_yaw above 0"
            )
    return farm
