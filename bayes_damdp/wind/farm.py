"""A farm: its turbines, what each may do, and FLORIS's answer for any wind and yaws."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.errors import require
from bayes_damdp.wind import gch
from bayes_damdp.wind.curves import PowerCurve, tabulate

if TYPE_CHECKING:
    from floris import FlorisModel

# FLORIS holds some dozens of arrays with nine numbers for each of these (condition, turbine) pairs.
PAIRS_PER_SOLVE = 20_000
QUIET = {"console": {"enable": True, "level": "ERROR"}, "file": {"enable": False, "level": "ERROR"}}


@contextmanager
def floris_log_kept() -> Iterator[None]:
    """Put back the user's log settings, which FLORIS replaces for the whole process with each model's."""
    manager, logger = vars(require("floris.logging_manager", "wind")), logging.getLogger("floris")
    settings = {
        name: manager[name] for name in ("LOG_TO_CONSOLE", "CONSOLE_LEVEL", "LOG_TO_FILE", "FILE_LEVEL")
    }
    handlers, level = logger.handlers.copy(), logger.level
    manager["LOG_TO_FILE"] = False  # or setting up the console would open another file
    logger.setLevel(logging.ERROR)  # FLORIS logs as it reads a model, before that model's settings apply
    try:
        yield
    finally:
        manager.update(settings)
        logger.handlers = handlers
        logger.setLevel(level)


class Turbine(NamedTuple):
    """One turbine.

    Attributes
    ----------
    x, y
        Metres east and north.
    type
        A key of `Farm.types`.
    yaws
        The offsets that it may take, in degrees, the smallest in size first. Zero is always one.
    online
        An offline turbine makes no power and no wake.
    """

    name: str
    x: float
    y: float
    type: str
    yaws: tuple[float, ...]
    online: bool = True


class Flow(NamedTuple):
    """Each turbine's rotor-average wind speed in m/s and its power in watts, with axes (row, turbine)."""

    speeds: np.ndarray
    powers: np.ndarray


@dataclass(frozen=True, eq=False)
class Farm:
    """A FLORIS model of a farm, with each turbine's limits. Get one from `load_farm`.

    Yaw offsets have FLORIS's sign: positive turns the nacelle anticlockwise seen from above.

    Attributes
    ----------
    turbines
        In the order of the input, which every array over turbines follows.
    types
        FLORIS's definition of each type of turbine, by name.
    settings
        The FLORIS input, apart from its ``farm`` and its wind conditions.
    """

    turbines: tuple[Turbine, ...]
    types: dict[str, dict[str, Any]] = field(repr=False)
    settings: dict[str, Any] = field(repr=False)

    def __len__(self) -> int:
        return len(self.turbines)

    def __repr__(self) -> str:
        return f"Farm({len(self)} turbines, {self.online.sum()} online, of {', '.join(self.types)})"

    @cached_property
    def positions(self) -> np.ndarray:
        """Metres east and north, with axes (turbine, coordinate)."""
        return np.array([(turbine.x, turbine.y) for turbine in self.turbines], float)

    @cached_property
    def diameters(self) -> np.ndarray:
        """Each rotor's diameter in metres."""
        return np.array([self.types[turbine.type]["rotor_diameter"] for turbine in self.turbines], float)

    @cached_property
    def online(self) -> np.ndarray:
        """Which turbines run."""
        return np.array([turbine.online for turbine in self.turbines])

    @cached_property
    def curves(self) -> dict[str, PowerCurve]:
        """Each type's power curve, as FLORIS computes it for one turbine on its own."""
        alone = {name: replace(self, turbines=(Turbine("", 0, 0, name, (0.0,)),)) for name in self.types}
        return {name: tabulate(name, farm.flow) for name, farm in alone.items()}

    @cached_property
    def rated(self) -> np.ndarray:
        """Each turbine's rated power in watts."""
        return np.array([self.curves[turbine.type].rated for turbine in self.turbines])

    @cached_property
    def free(self) -> np.ndarray:
        """Each turbine's rotor-average speed out of any wake, over the speed at the reference height."""
        return np.array([self.curves[turbine.type].free for turbine in self.turbines])

    def to_json(self) -> str:
        """Return the whole farm as text."""
        plain = [self.turbines, self.types, self.settings]
        return json.dumps(
            plain, default=lambda one: one.tolist() if isinstance(one, np.ndarray | np.generic) else str(one)
        )

    @classmethod
    def from_json(cls, stored: str) -> "Farm":
        """Undo `to_json`."""
        rows, types, settings = json.loads(stored)
        turbines = (Turbine(*row) for row in rows)
        return cls(tuple(one._replace(yaws=tuple(one.yaws)) for one in turbines), types, settings)

    def with_turbines(self, turbines: Sequence[Turbine]) -> "Farm":
        """Return the same model and types with other turbines."""
        farm = replace(self, turbines=tuple(turbines))
        vars(farm)["curves"] = self.curves
        return farm

    def turned(self, degrees: float) -> "Farm":
        """Return the farm turned clockwise about its centre, as it is to vanes that read so much too high."""
        angle, centre = np.radians(degrees), self.positions.mean(0)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        places = zip(self.turbines, ((self.positions - centre) @ turn + centre).tolist(), strict=True)
        return self.with_turbines([turbine._replace(x=x, y=y) for turbine, (x, y) in places])

    def by_type(
        self, method: Callable[[PowerCurve, np.ndarray], np.ndarray], values: np.ndarray
    ) -> np.ndarray:
        """Apply a method of `PowerCurve` to an array that ends in the turbines' axis."""
        result = np.zeros(values.shape)
        for name, curve in self.curves.items():
            members = np.flatnonzero([turbine.type == name for turbine in self.turbines])
            result[..., members] = method(curve, values[..., members])
        return result

    def nearest_allowed(self, yaws: np.ndarray) -> np.ndarray:
        """Return the allowed yaws closest to these, whose last axis is the turbines'."""
        allowed = [np.array(turbine.yaws) for turbine in self.turbines]
        columns = [own[np.abs(yaws[..., at, None] - own).argmin(-1)] for at, own in enumerate(allowed)]
        return np.stack(columns, -1)

    @floris_log_kept()
    def floris(self, winds: ArrayLike) -> "FlorisModel":
        """Return the ``FlorisModel`` of the online turbines, set to rows of `Wind`."""
        directions, speeds, turbulences = np.reshape(winds, (-1, 3)).T.astype(float)
        x, y = self.positions[self.online].T
        kinds = deepcopy(self._definitions if len(self.types) > 1 else self._definitions[:1])
        inputs = deepcopy(self.settings) | {"farm": {"layout_x": x, "layout_y": y, "turbine_type": kinds}}
        inputs["logging"] = QUIET
        inputs["flow_field"] |= {
            "wind_directions": directions % 360,
            "wind_speeds": speeds,
            "turbulence_intensities": turbulences,
        }
        return require("floris", "wind").FlorisModel(inputs)

    def flow(self, winds: ArrayLike, yaws: ArrayLike, *, shortcut: bool = True) -> Flow:
        """Run the wake model.

        Parameters
        ----------
        winds, yaws
            Rows of `Wind`, and of degrees for each turbine. One row of either serves all of the other.
        shortcut
            Whether FLORIS's default model is solved by this package's faster code, and not by FLORIS.

        Returns
        -------
        Flow
            The ``speeds`` in m/s and the ``powers`` in watts, with axes (row, turbine).
        """
        winds, yaws = np.atleast_2d(winds, yaws)
        rows = max(len(winds), len(yaws))
        cases = np.hstack([np.broadcast_to(winds, (rows, 3)), np.broadcast_to(yaws, (rows, len(self)))])
        cases, case_of = unique_rows(cases)
        speeds, powers = np.tile(cases[:, 1:2], len(self)), np.zeros((len(cases), len(self)))
        size, solve = max(PAIRS_PER_SOLVE // len(self), 1), self._in_floris
        if shortcut and gch.applies(self.settings, self._definitions):
            solve = partial(gch.solve, self.settings, self._definitions, self.positions[self.online])
        for part in (slice(start, start + size) for start in range(0, len(cases), size)):
            solved = solve(cases[part, :3], cases[part, 3:][:, self.online])
            speeds[part, self.online], powers[part, self.online] = solved
        return Flow(speeds[case_of], powers[case_of])

    @cached_property
    def _definitions(self) -> list[dict[str, Any]]:
        return [self.types[turbine.type] for turbine in self.turbines if turbine.online]

    @floris_log_kept()
    def _in_floris(self, winds: np.ndarray, yaws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        model = self.floris(winds)
        model.set_operation(yaw_angles=yaws)
        model.run()
        return model.turbine_average_velocities, model.get_turbine_powers()


def unique_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, with equal first entries together, and where each row is among them."""
    rows = np.ascontiguousarray(rows + 0.0)  # as bytes they sort ten times as fast, but -0 is not 0
    _, first, place = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], True, True)
    return rows[first], place
