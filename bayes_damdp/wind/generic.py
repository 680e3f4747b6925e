"""Turbines without a file: the NREL 5 MW turbine, scaled to the rotor and given a measured power curve."""

from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.wind.farm import Farm
from bayes_damdp.wind.inputs import turbine_definition
from bayes_damdp.wind.winds import between

GENERIC = "generic "
"""How the name of a type starts whose power curve is still to be measured."""

BIN = 0.5
"""Metres per second, as in IEC 61400-12."""

FEWEST_IN_BIN = 3
SAME_RATING = 1.1
"""Turbines whose greatest powers are within this factor share a curve."""

_reference = cache(lambda: turbine_definition("nrel_5MW"))


def generic_type(diameter: float) -> dict[str, Any]:
    """Return FLORIS's definition of the reference turbine with a rotor of this many metres."""
    kind, diameter = deepcopy(_reference()), between(diameter, "the rotor diameter in metres", 5, 500)
    scale, table = diameter / kind["rotor_diameter"], kind["power_thrust_table"]
    table["power"] = [scale**2 * power for power in table["power"]]
    sizes = {"rotor_diameter": diameter, "hub_height": scale * kind["hub_height"]}
    return kind | sizes | {"turbine_type": f"{GENERIC}{diameter:g} m"}


def with_measured_curves(farm: Farm, speeds: np.ndarray, kilowatts: np.ndarray) -> Farm:
    """Return the farm with its generic turbines' curves taken from readings by (row, turbine), or NaN."""
    types, turbines = dict(farm.types), list(farm.turbines)
    greatest = pd.DataFrame(kilowatts).where(np.isfinite(speeds)).quantile(0.995)
    for name in (name for name in farm.types if name.startswith(GENERIC)):
        own = greatest[[turbine.type == name for turbine in farm.turbines]].sort_values()
        if own.isna().all():
            raise InputError(
                "a power curve needs each turbine's own wind speed, in rows with power and without downtime "
                "or a flag: check those columns, or give a turbine type"
            )
        for _, alike in own.groupby((own > SAME_RATING * own.shift()).cumsum()):
            kind = _measured(farm.types[name], speeds[:, alike.index], kilowatts[:, alike.index])
            types[kind["turbine_type"]] = kind
            for at in alike.index:
                turbines[at] = turbines[at]._replace(type=kind["turbine_type"])
        del types[name]
    return farm if types.keys() == farm.types.keys() else replace(farm, turbines=tuple(turbines), types=types)


def _measured(generic: dict[str, Any], speeds: np.ndarray, kilowatts: np.ndarray) -> dict[str, Any]:
    """Return a type whose power is each bin's median, and whose thrust falls off at its own rated speed."""
    readings = pd.DataFrame({"speed": speeds.ravel(), "power": kilowatts.ravel()}).dropna()
    bins = readings.groupby((readings["speed"] / BIN).round())
    medians = bins.median()[bins.size() >= FEWEST_IN_BIN]
    speed, power = medians["speed"].to_numpy(), medians["power"].cummax().to_numpy()
    # A curve that is cut short would make yaw seem free in stronger winds.
    if len(power) < 8 or power[-3] < 0.97 * power[-1] or power[0] > 0.25 * power[-1]:
        raise InputError(
            "the data do not cover a power curve from light winds to rated power: add data, "
            "or give a turbine type"
        )
    table, diameter = generic["power_thrust_table"], generic["rotor_diameter"]
    available = table["ref_air_density"] * np.pi / 8 * diameter**2 * speed**3 / 1000
    captured = np.median((power / available)[power < 0.9 * power[-1]])
    if not 0.15 < captured < 0.8:
        raise InputError(
            f"a rotor of {diameter:g} m would capture {captured:.2g} of the wind's power, where 0.45 is "
            "usual. Check the diameter, and that powers are in kW and speeds in m/s"
        )
    known = pd.DataFrame({name: table[name] for name in ("wind_speed", "power", "thrust_coefficient")})
    known_speed, known_power, known_thrust = known[known["power"] > 0].to_numpy().T
    stretch = _knee(known_speed, known_power) / _knee(speed, power)
    points = np.arange(0, known_speed[-1] + BIN / 2, BIN)  # FLORIS takes the end for the cut-out
    columns = {
        "wind_speed": points,
        "power": np.interp(points, [speed[0] - 2 * BIN, *speed], [0, *power]),
        "thrust_coefficient": np.interp(points * stretch, known_speed, known_thrust),
    }
    return generic | {
        "turbine_type": f"{generic['turbine_type'].removeprefix(GENERIC)}, {power[-1]:.0f} kW",
        "power_thrust_table": table | {name: values.tolist() for name, values in columns.items()},
    }


def _knee(speeds: np.ndarray, powers: np.ndarray) -> float:
    """Return the speed at nine tenths of rated power."""
    return float(np.interp(0.9 * powers.max(), np.maximum.accumulate(powers), speeds))
