"""FLORIS's input files and its library of turbines."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import yaml

from bayes_damdp.errors import InputError, located, require, unknown
from bayes_damdp.files.text import PathLike, existing
from bayes_damdp.model import arrays

if TYPE_CHECKING:
    from floris import FlorisModel

type Definition = PathLike | Mapping[str, Any]
"""A file of FLORIS's or its content. A type of turbine may also be a name in FLORIS's library."""
type FlorisInput = Definition | FlorisModel

MAX_TURBINES = 500
MAX_INPUT_BYTES = 2**24


def is_floris_file(source: object) -> bool:
    """Return whether this is the path of a FLORIS input, and not of a table."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in (".yaml", ".yml")


def name_of(source: object) -> str:
    return str(source) if isinstance(source, str | os.PathLike) else "the FLORIS input"


@contextmanager
def floris_errors() -> Iterator[None]:
    """FLORIS checks its input as it goes, and raises whatever the first bad value happens to cause."""
    try:
        yield
    except InputError:
        raise
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
        yaml.YAMLError,
    ) as error:
        reason = (
            f"{error} is missing or unknown" if isinstance(error, KeyError) else " ".join(str(error).split())
        )
        raise InputError(f"FLORIS cannot use it: {reason:.400}") from error


def _read_yaml(path: PathLike) -> dict[str, Any]:
    # FLORIS's loader is PyYAML's safe one, with `!include` added.
    content = require("floris.utilities", "wind").load_yaml(existing(path, MAX_INPUT_BYTES))
    if not isinstance(content, dict):
        raise InputError("it does not hold a mapping, as FLORIS's files do")
    return content


def read_input(source: FlorisInput | None) -> tuple[dict[str, Any], np.ndarray, list[dict[str, Any]]]:
    """Return a FLORIS input's settings, its layout, and the definition of each turbine."""
    floris, folder = require("floris", "wind"), Path()
    if isinstance(source, str | os.PathLike):
        folder = existing(source, MAX_INPUT_BYTES).parent
    with located(name_of(source)), floris_errors():
        if source is None:
            settings = floris.FlorisModel.get_defaults()
        elif isinstance(source, str | os.PathLike):
            settings = _read_yaml(source)
        elif isinstance(source, Mapping):
            settings = deepcopy(dict(source))
        elif (source.core.farm.power_setpoints < floris.core.farm.POWER_SETPOINT_DEFAULT).any():
            raise InputError(
                "it has disabled or derated turbines: reset_operation(), and list them as offline"
            )
        else:
            settings = source.core.as_dict()
        farm = settings.pop("farm")
        if max(len(farm["layout_x"]), len(farm["turbine_type"])) > MAX_TURBINES:
            raise InputError(f"a farm may have {MAX_TURBINES} turbines at most")
        layout = arrays.numbers([farm["layout_x"], farm["layout_y"]], "layout_x with layout_y").T
        # FLORIS takes a relative library from the working directory. Beside the input serves too.
        own = farm.get("turbine_library_path")
        libraries = [] if own is None else [path for path in (Path(own), folder / own) if path.is_dir()]
        if own is not None and not libraries:
            raise InputError(f"turbine_library_path: there is no folder {own}")
        named = {
            kind: turbine_definition(_library_file(kind, libraries, folder), *libraries)
            for kind in {k for k in farm["turbine_type"] if isinstance(k, str)}
        }
        types = [
            named[k] if isinstance(k, str) else turbine_definition(k, *libraries)
            for k in farm["turbine_type"]
        ]
        if layout.ndim != 2 or len(types) not in (1, len(layout)):
            raise InputError("turbine_type needs one entry, or one for each number in layout_x")
        if settings["flow_field"].get("heterogeneous_inflow_config"):
            raise InputError("heterogeneous inflow is not supported: remove heterogeneous_inflow_config")
    return settings, layout, types * (len(layout) if len(types) == 1 else 1)


def _built_in() -> Path:
    return Path(require("floris", "wind").__file__ or "").parent / "turbine_library"


def _only_file(kind: object, paths: list[Path]) -> Path:
    """Return the one of these files that exists. As in FLORIS, a name that fits two is refused."""
    found = list({path.resolve(): 0 for path in paths if os.path.isfile(path)})  # noqa: PTH113 (never raises)
    if not found:
        raise unknown("turbine type", str(kind), sorted(path.stem for path in _built_in().glob("*.yaml")))
    if len(found) > 1:
        raise InputError(f"the turbine type {kind} is both {found[0]} and {found[1]}: rename your own file")
    return found[0]


def _library_file(kind: str, libraries: list[Path], folder: Path) -> Path:
    """Return the file that a FLORIS input means by a name or, where FLORIS has none, the one beside it."""
    names = f"{kind}.yaml", kind
    paths = [library / name for library in (_built_in(), *libraries) for name in names]
    return _only_file(kind, paths if any(map(os.path.isfile, paths)) else [folder / name for name in names])


def turbine_definition(kind: Definition, *folders: Path) -> dict[str, Any]:
    """Return the definition of a type of turbine that is given as one, as a file or by name."""
    if not isinstance(kind, Mapping):
        paths = [folder / f"{kind}.yaml" for folder in (_built_in(), *folders)]
        file = _only_file(kind, paths + [folder / str(kind) for folder in folders or [Path()]])
        with located(file), floris_errors():
            kind, folders = _read_yaml(file), (*folders, file.parent)
    definition = {key: deepcopy(value) for key, value in kind.items() if key != "turbine_library_path"}
    if definition.get("multi_dimensional_cp_ct"):  # FLORIS would look for its data in its own library
        with floris_errors():
            table = definition["power_thrust_table"]
            files = [(folder / table.get("power_thrust_data_file", "")).resolve() for folder in folders]
        own = [file for file in files if file.is_file() and file.parent != _built_in().resolve()]
        table |= {"power_thrust_data_file": str(own[0])} if own else {}
    for key in {"turbine_type", "rotor_diameter", "hub_height"} - definition.keys():
        raise InputError(f"a turbine's definition has no {key}")
    for key in ("rotor_diameter", "hub_height"):
        if arrays.numbers(definition[key], f"a turbine's {key}", ()) <= 0:
            raise InputError(f"a turbine's {key} must be positive")
    return definition | {"turbine_type": str(definition["turbine_type"])}
