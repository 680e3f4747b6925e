"""FLORIS's default wake model, the Gauss-curl hybrid, solved for many rows at once.

It is a shortcut, tested against FLORIS, which solves every other model. It gives only the rotors' speeds,
visits only turbines downwind, and works out the vortices once for each direction. The equations are those
that FLORIS 4.7 has: Gaussian wakes after Bastankhah and Porté-Agel, added turbulence after Crespo and
Hernández, and secondary steering and yaw-added recovery after King and others.

Arrays have the last of the axes (across the rotor, up the rotor, turbine from upwind, row).
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

type Settings = Mapping[str, Any]
"""A part of a FLORIS input, as YAML gives it."""

MODELS = {
    "velocity_model": "gauss",
    "deflection_model": "gauss",
    "turbulence_model": "crespo_hernandez",
    "combination_model": "sosfs",
}
POINTS = np.array([-0.25, 0, 0.25], np.float32)
"""Where a rotor is sampled, across and up, in diameters."""

OFF_CORE = 0.001
"""Metres that keep a point off a vortex's axis."""


def applies(settings: Settings, types: Sequence[Settings]) -> bool:
    """Return whether this is the model that `solve` has, with every parameter stated."""
    wake = settings["wake"]
    stated = {
        ("velocity", "gauss"): {"alpha", "beta", "ka", "kb"},
        ("deflection", "gauss"): {"alpha", "beta", "ka", "kb", "ad", "bd", "dm"},
        ("turbulence", "crespo_hernandez"): {"initial", "constant", "ai", "downstream"},
    }
    return (
        wake["model_strings"] == MODELS
        and all(names <= {*(wake[f"wake_{a}_parameters"].get(b) or ())} for (a, b), names in stated.items())
        and not (wake.get("enable_turbine_turbulence_grid") or settings["flow_field"]["wind_veer"])
        and settings["solver"] == {"type": "turbine_grid", "turbine_grid_points": len(POINTS)}
        and all(one.get("operation_model", "cosine-loss") == "cosine-loss" for one in types)
        and not any(one.get("multi_dimensional_cp_ct") or one.get("correct_cp_ct_for_tilt") for one in types)
    )


def solve(
    settings: Settings, types: Sequence[Settings], places: np.ndarray, winds: np.ndarray, yaws: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotors' speeds and watts by (row, turbine), for turbines of these types at these places."""
    speeds, powers = _speeds(settings, types, places, winds, yaws), np.zeros(yaws.shape)
    for at, table in enumerate(one["power_thrust_table"] for one in types):
        density = settings["flow_field"]["air_density"] / table["ref_air_density"]
        kept = density * np.cos(np.radians(yaws[:, at])) ** table["cosine_loss_exponent_yaw"]
        powers[:, at] = np.interp(speeds[:, at] * np.cbrt(kept), table["wind_speed"], table["power"], 0, 0)
    return speeds, 1000 * powers


def _speeds(
    settings: Settings, types: Sequence[Settings], places: np.ndarray, winds: np.ndarray, yaws: np.ndarray
) -> np.ndarray:
    wake, field = settings["wake"], settings["flow_field"]
    added, shear = wake["wake_turbulence_parameters"]["crespo_hernandez"], field["wind_shear"]
    directions, own = np.unique(winds[:, 0], return_inverse=True)
    turned = (places - places.mean(0)) @ [[1], [1j]] * np.exp(1j * np.radians(directions - 270))
    order = np.argsort(turned.real.round(6), 0, kind="stable")
    turned, names = np.take_along_axis(turned, order, 0), [one["turbine_type"] for one in types]
    sizes = np.array([(one["rotor_diameter"], one["hub_height"], one["TSR"]) for one in types], np.float32)
    diameters, hubs, tip_ratios = sizes.T[:, order]
    heights = hubs + POINTS[:, None, None] * diameters
    profile = (heights / field["reference_wind_height"]) ** shear
    # The eddy viscosity, less its mixing length, over the farm's mean speed.
    gradient = np.abs(shear * profile / heights) / profile.mean((0, 1))

    speed, ambient = winds[:, 1:].T.astype(np.float32)
    free, kinds = profile[..., own] * speed, np.array([names.index(name) for name in names])[order][:, own]
    yaw = np.radians(np.take_along_axis(yaws.T, order[:, own], 0), dtype=np.float32)
    mean_free, squares = free.mean((0, 1)), np.zeros((len(POINTS), *free.shape), np.float32)
    turbulence = np.tile(ambient, (len(POINTS), 1, len(types), 1))
    sideways, upward, speeds = np.zeros((3, *yaw.shape), np.float32)
    for at in range(len(types)):
        rotor = free[:, at] - np.sqrt(squares[:, :, at])
        speeds[at] = rotor = np.cbrt((rotor * rotor * rotor).mean((0, 1)))
        if at == len(types) - 1:
            break
        thrust, cosine, diameter = np.zeros_like(rotor), np.cos(yaw[at]), diameters[at, own]
        for kind in np.unique(kinds[at]):
            table, rows = types[kind]["power_thrust_table"], kinds[at] == kind
            thrust[rows] = np.interp(rotor[rows], table["wind_speed"], table["thrust_coefficient"], 0, 0)
        thrust = thrust.clip(1e-4, 0.9999) * cosine
        induction = (1 - np.sqrt(1 - thrust * cosine)) / (2 * cosine)

        ahead = (turned.real[at:] - turned.real[at]).astype(np.float32)
        across = (turned.imag[at:] - turned.imag[at]).astype(np.float32)
        across = across + POINTS[:, None, None, None] * diameters[at:]
        geometry = ahead, across, heights[:, at:], gradient[:, at:], diameters[at], hubs[at]
        (v_tips, v_swirl), (w_tips, w_swirl) = _vortices(*geometry, shear, mirrored=True)
        tips = np.pi / 8 * diameter * mean_free * thrust
        swirl = np.pi / 2 * diameter * induction * (1 - induction) * rotor / tip_ratios[at, own]
        steer, before = yaw[at], turbulence[:, :, at : at + 1].copy()
        if wake["enable_secondary_steering"]:  # the yaw that would give the crosswind that is already there
            itself = ahead[:1], across[..., :1, :], heights[:, at, None], gradient[:, at, None]
            (own_tips, own_swirl), _ = _vortices(*itself, *geometry[4:], shear, mirrored=False)
            sine = 2 * (sideways[at] - swirl * own_swirl[0, own]) / (tips * own_tips[0, own])
            steer = steer + np.arcsin(sine.clip(-1, 1)) / 2
        if wake["enable_transverse_velocities"]:
            tips *= np.sin(yaw[at]) * cosine
            sideways[at:] += tips * v_tips[:, own] + swirl * v_swirl[:, own]
            upward[at:] += np.maximum(tips * w_tips[..., own] + swirl * w_swirl[..., own], 0).mean((0, 1))
        if wake["enable_yaw_added_recovery"]:
            stirred = (sideways[at] ** 2 + upward[at] ** 2) / (3 * rotor**2)
            turbulence[:, :, at] += 2 * (np.sqrt(before[0, 0, 0] ** 2 + stirred) - before[0, 0, 0])

        behind = slice(at + 1, None)
        x, y = ahead[1:, own] / diameter, across[:, :, 1:, own] / diameter
        z = (heights[:, behind] - hubs[at])[..., own] / diameter
        drift = wake["wake_deflection_parameters"]["gauss"]
        centre = _deflection(drift, x, -steer, thrust, before) + drift["ad"] / diameter + drift["bd"] * x
        shape = wake["wake_velocity_parameters"]["gauss"]
        deficit = _deficit(shape, x, y - centre, z, cosine, thrust, turbulence[:, :, at : at + 1])
        deficit *= free[:, behind] * (ahead[1:, own] > 0.1)
        squares[:, :, behind] += deficit * deficit
        extra = added["constant"] * induction ** added["ai"] * ambient ** added["initial"]
        extra = extra * np.maximum(x, 1e-6) ** added["downstream"] * (x <= 15)
        extra = extra * (deficit > 0.05).mean((0, 1), np.float32) * (np.abs(y) < 2)
        turbulence[:, :, behind] = np.maximum(turbulence[:, :, behind], np.sqrt(extra**2 + ambient**2))
    return np.take_along_axis(speeds, order.argsort(0)[:, own], 0).T.astype(float)


def _vortices(
    ahead: np.ndarray,
    across: np.ndarray,
    heights: np.ndarray,
    gradient: np.ndarray,
    diameter: np.ndarray,
    hub: np.ndarray,
    shear: float,
    mirrored: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean crosswind and each point's updraught, for tip vortices and swirl of unit strength."""
    core, y = (0.2 * diameter) ** 2, across + OFF_CORE
    mixing = 0.41 * heights / (1 + 0.41 * 8 * heights / diameter)
    decay = core / (4 * mixing**2 * gradient * ahead + core) / (2 * np.pi)
    levels = (hub + np.array([0.5, -0.5, 0], np.float32)[:, None] * diameter)[:, None, None, None]
    v, w = np.zeros((2, 3, len(POINTS), *heights.shape), np.float32)
    for side in (1, -1) if mirrored else (1,):  # the ground reflects each vortex
        z = heights - side * levels + OFF_CORE
        squared = y * y + z * z
        spin = side * decay * (1 - np.exp(-np.minimum(squared / core, 30))) / squared
        v, w = v + spin * z, w - spin * y
    top, bottom = (levels[:2] / hub) ** shear
    v, w = (np.stack([top * one[0] - bottom * one[1], one[2]]) for one in (v, w))
    return v.mean((1, 2)), w


def _potential_core(
    given: Settings, cosine: np.ndarray, thrust: np.ndarray, aligned: np.ndarray, turbulence: np.ndarray
) -> np.ndarray:
    """Return the length of the near wake, in diameters."""
    mixing = 4 * given["alpha"] * turbulence + 2 * given["beta"] * (1 - np.sqrt(1 - thrust))
    return cosine * (1 + np.sqrt(1 - aligned)) / (2**0.5 * mixing)


def _deflection(
    given: Settings, x: np.ndarray, yaw: np.ndarray, thrust: np.ndarray, turbulence: np.ndarray
) -> np.ndarray:
    """Return how far yaw has moved the wake's centre, ``x`` diameters downwind."""
    cosine, slowed = np.cos(yaw), 1 - np.sqrt(1 - thrust)
    root, near = (
        np.sqrt(1 - thrust * cosine),
        _potential_core(given, cosine, thrust, thrust * cosine, turbulence),
    )
    skew = given["dm"] * 0.3 * yaw / cosine * (1 - root)
    tall, growth = np.sqrt((1 + root) / (8 * (2 - slowed))), given["ka"] * turbulence + given["kb"]
    grown = growth / tall * np.maximum(x - near, 0)
    widened, drag = 1.6 * np.sqrt((1 + grown) * (1 + grown / cosine)), np.sqrt(thrust)
    energy = slowed**2 - 3 * np.e ** (1 / 12) * slowed + 3 * np.e ** (1 / 3)
    far = np.log((1.6 + drag) / (1.6 - drag) * (widened - drag) / (widened + drag))
    scale = skew * energy / 5.2 * tall * np.sqrt(cosine) / (growth * drag)
    return np.tan(skew) * np.minimum(x, near) + scale * far


def _deficit(
    given: Settings,
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    cosine: np.ndarray,
    thrust: np.ndarray,
    turbulence: np.ndarray,
) -> np.ndarray:
    """Return the share of its speed that the wind has lost, at diameters from the wake's start and centre."""
    near = _potential_core(given, cosine, thrust, thrust, turbulence)
    formed, grown = (
        np.minimum(x / near, 1),
        (given["ka"] * turbulence + given["kb"]) * np.maximum(x - near, 0),
    )
    common = (1 - formed) * (0.501 * np.sqrt(thrust / 2)) + grown
    wide, tall = common + formed * (cosine / 8**0.5), common + formed / 8**0.5
    depth = 1 - np.sqrt(np.maximum(1 - thrust * cosine / 8 / (wide * tall), 0))
    # The floor keeps float32 out of its slow subnormal range.
    return depth * np.exp(np.maximum(-0.5 * (y / wide) ** 2 - 0.5 / tall**2 * z**2, -25))
