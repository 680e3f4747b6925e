"""Wind farms: the gain that learning finds on simulated sites, and what it costs in time.

``python -m experiments.benchmarks.wind [PART ...]``, with parts ``model``, ``sites``, ``other``,
``scattered``, ``carry``, ``variability``, ``intervals``, ``large``, ``large-sites`` and ``speed``.
Every table is scored by FLORIS on the site, at 8 m/s after 300 episodes.
"""

import json
import sys
import time
from copy import deepcopy
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bayes_damdp import wind
from bayes_damdp.wind.peers import serial_refine
from bayes_damdp.wind.winds import direction_rule
from experiments.benchmarks.baseline import seconds

CASES = Path(__file__).parents[2] / "tests/cases/wind"
NOISES = 0.0, 0.02
NO_CURL = dict.fromkeys(
    ["enable_secondary_steering", "enable_yaw_added_recovery", "enable_transverse_velocities"], False
)
WAKE_MODELS = {
    "jensen": {"velocity_model": "jensen", "deflection_model": "jimenez"},
    "cumulative_curl": {"velocity_model": "cc"},
    "empirical_gauss": {
        "velocity_model": "empirical_gauss",
        "deflection_model": "empirical_gauss",
        "turbulence_model": "wake_induced_mixing",
    },
    "turbopark": {"velocity_model": "turboparkgauss", "turbulence_model": "none"},
}


@cache
def farm_of(layout: str) -> wind.Farm:
    if layout.startswith("scattered"):  # a 4 by 4 grid of 5 diameters, with each turbine moved by up to 1.2
        random = np.random.default_rng(int(layout.removeprefix("scattered")))
        places = 630 * np.indices((4, 4)).reshape(2, -1) + random.uniform(-150, 150, (2, 16))
        return wind.load_farm(pd.DataFrame({"x_m": places[0], "y_m": places[1]}))
    turbine = CASES / "turbine_V80.yaml" if layout == "hornsrev1" else None
    return wind.load_farm(CASES / f"layout_{layout}.csv", turbine_type=turbine)


def site_of(farm: wind.Farm, name: str) -> wind.Farm:
    """Return the farm as it is on a site that differs from the model."""
    if name.startswith("vane"):
        angle, centre = np.radians(4 if name == "vane_cw" else -4), farm.positions.mean(0)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        places = zip(farm.turbines, (farm.positions - centre) @ turn + centre, strict=True)
        return farm.with_turbines([turbine._replace(x=x, y=y) for turbine, (x, y) in places])
    settings, types = deepcopy(farm.settings), deepcopy(farm.types)
    wake = settings["wake"]
    if name in WAKE_MODELS:
        wake["model_strings"] |= WAKE_MODELS[name]
        wake |= {} if name == "cumulative_curl" else NO_CURL
    else:
        for part in ("wake_velocity_parameters", "wake_deflection_parameters"):
            wake[part]["gauss"] |= {"ka": 0.665, "kb": 0.007}
        for definition in types.values():
            definition["power_thrust_table"]["cosine_loss_exponent_yaw"] = 3
        wake |= NO_CURL if name == "weak_steering" else {}
    return replace(farm, settings=settings, types=types)


def kilowatts(site: wind.Farm, direction: float, yaws: np.ndarray) -> float:
    return site.flow(wind.Wind(direction, 8), yaws, shortcut=False).powers.sum() / 1000


@cache
def refined(farm: wind.Farm, direction: float) -> np.ndarray:
    return serial_refine(farm, wind.grid(direction, 8))[0]


def judge(
    label: str, power: float, zero: float, nominal: float, oracle: float, share: float, remark: str = ""
) -> None:
    """Print a table's power against every target that applies to it."""
    found = (
        f"{(power - zero) / (oracle - zero):6.1%} of a {oracle / zero - 1:5.1%} gain" if oracle > zero else ""
    )
    target = f"(target {share:.0%})" if share else ""
    steerable = oracle > 1.02 * zero
    met = power >= 0.995 * max(zero, nominal) and (not steerable or power - zero >= share * (oracle - zero))
    print(
        f"{label:46} {f'{found} {target}' if steerable else 'little to gain':37} "
        f"{power / zero - 1:+7.2%} on zero yaw, {power / nominal - 1:+7.2%} on the model's table "
        f"(targets -0.5%)  {'met' if met else 'MISSED'}  {remark}",
        flush=True,
    )


def trial(
    layout: str, name: str, direction: float, *powers: float, noises: tuple[float, ...] = NOISES
) -> None:
    """Learn on a site; ``powers`` are those at zero yaw, with the model's table and with the site's own."""
    farm = farm_of(layout)
    site = farm if name == "model" else site_of(farm, name)
    if not powers:
        tables = np.zeros(len(farm)), refined(farm, direction), refined(site, direction)
        powers = tuple(kilowatts(site, direction, yaws) for yaws in tables)
    for noise in noises:
        result = wind.learn(farm, wind.Wind(direction, 8), site=site, noise=noise)
        table, worst = result.table, (result.power / result.baseline).min() - 1
        label = f"{layout} {direction} {name} {noise:.0%} {table.sources[0]}"
        power, (low, high) = kilowatts(site, direction, table.yaws), table.summary().loc[0, ["low", "high"]]
        remark = f"stated {low:+.2f}% to {high:+.2f}%; worst episode {worst:+.1%}, {result.skipped} skipped"
        judge(label, power, *powers, 0.98 if name == "model" else 0.95, remark)


def model(large: bool = False) -> None:
    for case in json.loads((CASES / "reference_powers.json").read_text()):
        if (case["layout"] == "hornsrev1") == large and not (large and case["direction"] != 270):
            best = case["serial_refine_kw"]
            trial(case["layout"], "model", case["direction"], case["greedy_kw"], best, best)


def sites() -> None:
    for case in json.loads((CASES / "site_powers.json").read_text()):
        powers = (case[f"{name}_kw"] for name in ("greedy", "nominal", "oracle"))
        trial(case["layout"], case["site"], case["direction"], *powers)


def other() -> None:
    for layout in ("row5", "grid3x3"):
        for name in ("vane_ccw", *WAKE_MODELS):
            trial(layout, name, 270)


def scattered() -> None:
    """The features' scales were chosen on layouts 0 to 4, so these are others."""
    for number in 5, 6, 7:
        for name in ("model", "vane_cw", "recovery_and_loss", "weak_steering", "jensen", "empirical_gauss"):
            trial(f"scattered{number}", name, 270, noises=NOISES[1:])


def large_sites() -> None:
    """Serial-Refine runs four times here, so this part takes several minutes."""
    for name in ("vane_cw", "recovery_and_loss", "weak_steering"):
        trial("hornsrev1", name, 270, noises=NOISES[1:])


def carry() -> None:
    """Learn in a west wind, and use the table in winds that were never seen."""
    farm = farm_of("grid3x3")
    for name in ("vane_cw", "recovery_and_loss", "weak_steering"):
        site = site_of(farm, name)
        posterior = wind.learn(farm, wind.Wind(270, 8), site=site, noise=0.02).table.posterior
        for direction in (180, 273, 227):
            yaws = wind.recommend(posterior, wind.Wind(direction, 8)).yaws
            tables = yaws, np.zeros(len(farm)), refined(farm, direction), refined(site, direction)
            powers = (kilowatts(site, direction, one) for one in tables)
            judge(f"grid3x3 {name} from 270 to {direction}", *powers, 0)


def variability() -> None:
    """Each episode's true direction is 3 degrees off, unseen. Tables are scored on average over that."""
    turns, weights = np.polynomial.hermite_e.hermegauss(15)
    winds = np.column_stack([270 + 3 * turns, np.full((15, 2), [8, 0.06])])
    for layout, name in product(("row3", "grid3x3"), ("vane_cw", "recovery_and_loss", "weak_steering")):
        farm, site = farm_of(layout), site_of(farm_of(layout), name)
        table = wind.learn(farm, wind.Wind(270, 8), site=site, noise=0.02, direction_sd=3).table
        known = wind.recommend(wind.SitePosterior(site, direction_sd=3), table.winds).model_yaws
        tables = table.yaws, 0 * known, table.model_yaws, known
        powers = (weights @ site.flow(winds, yaws).powers.sum(1) for yaws in tables)
        judge(f"{layout} {name} {table.sources[0]}", *powers, 0)


def intervals(rows: int = 1440, trials: int = 20) -> None:
    """How often `fit` states an interval that holds the true gain, when errors last for hours."""
    farm, held = farm_of("row3"), 0
    site, (turns, weights) = site_of(farm, "recovery_and_loss"), direction_rule(np.hypot(2, 3))
    for random in np.random.default_rng(0).spawn(trials):
        slow = lfilter([(1 - 0.95**2) ** 0.5], [1, -0.95], random.standard_normal((7, rows)))
        stated = np.column_stack([270 + 8 * slow[0], 8 + 0.8 * slow[1], np.full(rows, 0.06)])
        true = stated * (1 + np.outer(0.03 * slow[2], [0, 1, 0])) + np.outer(2 * slow[3], [1, 0, 0])
        yaws = random.choice([-20.0, 0, 20], (rows // 12, 3)).repeat(12, 0)
        errors = 1 + 0.04 * slow[4:].T + random.normal(0, 0.02, yaws.shape)
        signals = {"pow": site.flow(true, yaws).powers / 1000 * errors, "yaw": yaws}
        data = {f"{name}_{at:03d}": each[:, at] for name, each in signals.items() for at in range(3)}
        table = wind.fit(
            farm, pd.DataFrame(data | {"wd": stated[:, 0], "ws": stated[:, 1]}), (270, 8, 0.06)
        ).table
        turned = table.winds + np.outer(turns, [1, 0, 0])
        zero, steered = (
            weights @ site.flow(turned, one).powers.sum(1) for one in (0 * table.yaws, table.yaws)
        )
        low, high = table.summary().loc[0, ["low", "high"]]
        held += low <= 100 * (steered / zero - 1) <= high
        print(
            f"true {steered / zero - 1:+.2%}, stated {low:+.2f}% to {high:+.2f}%, {table.sources[0]}",
            flush=True,
        )
    print(f"{held} of {trials} 90% intervals hold the true gain")


def speed() -> None:
    solve, spent = wind.Farm._solve, []

    def timed(*arguments):
        start = time.perf_counter()
        flow = solve(*arguments)
        spent.append(time.perf_counter() - start)
        return flow

    for layout in ("row5", "grid3x3", "hornsrev1"):
        farm, start = farm_of(layout), time.perf_counter()
        with mock.patch.object(wind.Farm, "_solve", timed):
            posterior = wind.learn(farm, wind.Wind(270, 8), noise=0.02).table.posterior
        own = time.perf_counter() - start - sum(spent)
        print(
            f"learn on {layout}: {own:.2f} s of our own, {sum(spent):.2f} s in FLORIS (target: less)",
            flush=True,
        )
        spent.clear()
    steering, random = wind.Steering(farm, wind.Wind(270, 8)), np.random.default_rng(0)
    ours = seconds(lambda: steering.plan(posterior.sample(random, 1)[0]), repeats=21)
    start = time.perf_counter()
    refined(farm, 270)
    theirs = time.perf_counter() - start
    print(
        f"Horns Rev: draw and replan {1000 * ours:.1f} ms, Serial-Refine {theirs:.1f} s, "
        f"{theirs / ours:,.0f} times as fast (target 1,000)"
    )


PARTS = {
    "model": model,
    "sites": sites,
    "other": other,
    "scattered": scattered,
    "carry": carry,
    "variability": variability,
    "intervals": intervals,
    "large": lambda: model(large=True),
    "large-sites": large_sites,
    "speed": speed,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or ["model", "sites"]:
        PARTS[part]()
