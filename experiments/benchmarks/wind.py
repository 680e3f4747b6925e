"""Wind farms: the gain that learning finds on simulated sites, and what it costs in time.

``python -m experiments.benchmarks.wind [PART ...]``, where a part is one of `PARTS`, or the folder of the
real data that `scada` reads. Tables are scored by FLORIS itself on the site; those of `learn` at 8 m/s after
300 episodes. Times are CPU seconds.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bayes_damdp import wind
from bayes_damdp.errors import InputError
from bayes_damdp.wind.operating import northed
from bayes_damdp.wind.peers import serial_refine
from bayes_damdp.wind.records import read_readings
from bayes_damdp.wind.winds import signed

CASES = Path(__file__).parents[2] / "tests/cases/wind"
NORTH_SITES = "recovery_and_loss", "weak_steering", "jensen", "empirical_gauss"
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
        return farm.turned(4 if name == "vane_cw" else -4)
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


def operating_data(
    site: wind.Farm, random: np.random.Generator, rows: int, rose: bool = False
) -> pd.DataFrame:
    """Return ten-minute data with yaws toggled every two hours, and errors that last for three.

    The wind is a westerly of about 8 m/s or, with ``rose``, of any direction and speed.
    """
    turbines = len(site)
    slow = lfilter([(1 - 0.95**2) ** 0.5], [1, -0.95], random.standard_normal((4 + turbines, rows)))
    directions = 270 + (random.normal(0, 4, rows).cumsum() if rose else 8 * slow[0])
    speeds = 9 * np.exp(0.35 * slow[1]).clip(0.2, 2.7) if rose else 8 + 0.8 * slow[1]
    stated = np.column_stack([directions % 360, speeds, np.full(rows, 0.06)])
    true = stated * (1 + np.outer(0.03 * slow[2], [0, 1, 0])) + np.outer(2 * slow[3], [1, 0, 0])
    yaws = random.choice([-20.0, 0, 20], (rows // 12, turbines)).repeat(12, 0)
    errors = 1 + 0.04 * slow[4:].T + random.normal(0, 0.02, yaws.shape)
    signals = {"pow": site.flow(true, yaws).powers / 1000 * errors, "yaw": yaws}
    data = {f"{name}_{at:03d}": each[:, at] for name, each in signals.items() for at in range(turbines)}
    times = pd.date_range("2025-01-01", periods=rows, freq="10min")
    return pd.DataFrame(data | {"time": times, "wd": stated[:, 0], "ws": stated[:, 1]})


def true_gains(site: wind.Farm, table: wind.YawTable, offset: float) -> np.ndarray:
    """Return each row's gain in percent on the site, over the direction's error and drift."""
    turns, weights = np.polynomial.hermite_e.hermegauss(9)
    winds = (table.winds + np.outer(np.hypot(2, 3) * turns - offset, [1, 0, 0])[:, None]).reshape(-1, 3)
    yaws = np.tile(table.yaws, (9, 1))
    zero, steered = (
        weights @ site.flow(winds, one, shortcut=False).powers.sum(1).reshape(9, -1)
        for one in (0 * yaws, yaws)
    )
    return 100 * (steered / zero - 1)


def north(name: str, seed: int) -> None:
    """Ten days of a row of three, logged 0 to 180 degrees off, with and without a jump half way.

    The rules of `fit` were chosen on other seeds.
    """
    farm, found = farm_of("row3"), []
    site, cases = site_of(farm, name), list(product(range(0, 181, 20), (0, 12)))
    for (offset, jump), random in zip(cases, np.random.default_rng(seed).spawn(len(cases)), strict=True):
        data, last = operating_data(site, random, 1440), offset + jump
        data["wd"] += offset + jump * (data.index >= 720)
        try:
            fitted = wind.fit(farm, data, wind.grid(last + np.array([270, 260, 265, 275, 280]), 8))
        except InputError as error:
            print(offset, jump, error)
            continue
        true, stated = true_gains(site, fitted.table, last), fitted.table.summary()
        held = (stated["low"] <= true) & (true <= stated["high"])
        error = signed(fitted.north["offset"].iloc[-1] - last)
        found.append((error, true.min(), true.mean(), held[0], *held[true != 0].agg(["sum", "size"])))
        print(
            offset, jump, error, true.round(2), (stated["gain_percent"] - true).round(2).tolist(), flush=True
        )
    errors, worst, mean, centre, held, steered = np.array(found, float).T
    print(
        f"{name}: {len(found)} of {len(cases)} fitted, offsets within {np.abs(errors).max():g} degrees. "
        f"The worst row gains {worst.min():+.2f}% (target -0.5%), and the mean {mean.mean():+.2f}%. "
        f"The 90% interval holds the true gain in {centre.sum():g} along the row (target 17), "
        f"and in {held.sum():g} of {steered.sum():g} steered"
    )


def late_jumps(trials: int = 30) -> None:
    """Five days of a row of three, whose vane jumps in the last rows."""
    farm, outcomes = farm_of("row3"), Counter()
    site = site_of(farm, "recovery_and_loss")
    for random in np.random.default_rng(17).spawn(trials):
        data = operating_data(site, random, 720)
        for rows, jump in (0, 0), (8, 12), (16, -12), (25, 12), (8, 90):
            jumped = data.assign(wd=data["wd"] + jump * (data.index >= 720 - rows))
            try:
                last = northed(read_readings(farm, jumped, 0.06, {}), 2).north["offset"].iloc[-1]
                outcomes[rows, jump, "found" if abs(last - jump) <= 5 else "MISSED"] += 1
            except InputError:
                outcomes[rows, jump, "refused"] += 1
    for (rows, jump, outcome), count in sorted(outcomes.items()):
        print(f"{jump:+} degrees in the last {rows} rows: {count} of {trials} {outcome}")


def scada(folder: str) -> None:
    """Run the command on the test data of github.com/resgroup/wind-up, in a folder that has them."""
    names = "turbine=TurbineName pow=ActivePowerMean ws=WindSpeedMean ws_sd=WindSpeedSD heading=YawAngleMean"
    columns = [f"--column={pair}" for pair in [*names.split(), "downtime=ShutdownDuration"]]
    with TemporaryDirectory() as out:
        Path(out, "homer.csv").write_text(
            "turbine,latitude,longitude\nHMR_T01,-58.603641,103.684141\nHMR_T02,-58.602615,103.688365\n"
        )
        marge = [f"{folder}/marge_{part}" for part in ("layout.csv", "2020.parquet", "2023.parquet")]
        marge += ["--farm-column=turbine=Name", "--rotor-diameter=90", "--column=time=dtTimeStamp"]
        homer = [f"{out}/homer.csv", f"{folder}/homer.parquet"]
        homer += ["--rotor-diameter=62", "--column=time=TimeStamp_StartFormat"]
        for name, own in ("marge", marge), ("homer", homer):
            command = [
                sys.executable,
                "-c",
                "from bayes_damdp.cli import main; main()",
                "wind",
                "fit",
                *own,
                *columns,
            ]
            subprocess.run([*command, f"--out={out}/{name}"], check=False)


def cpu_seconds[Result](function: Callable[[], Result]) -> tuple[float, Result]:
    start, result = time.process_time(), function()
    return time.process_time() - start, result


def table_speed() -> None:
    farm, winds = farm_of("grid3x3"), wind.grid(range(250, 291, 5), range(6, 11))
    data = operating_data(site_of(farm, "recovery_and_loss"), np.random.default_rng(0), 720)
    posterior = wind.SitePosterior(farm).update(*wind.read_records(farm, data)[:3])
    serial_refine(farm, winds[:1])
    theirs, _ = cpu_seconds(lambda: serial_refine(farm, winds))
    for drift in 0, 3:
        ours, _ = cpu_seconds(partial(wind.recommend, posterior, winds, drift_sd=drift))
        print(f"45 winds, 9 turbines, drift {drift}: {ours:.2f} s; target: Serial-Refine, {theirs:.2f} s")


def year_speed() -> None:
    random = np.random.default_rng(0)
    x, y = 630 * np.indices((5, 4)).reshape(2, -1) + random.uniform(-150, 150, (2, 20))
    farm = wind.load_farm(pd.DataFrame({"x_m": x, "y_m": y}))
    data = operating_data(site_of(farm, "recovery_and_loss"), random, 52_560, rose=True)
    took, fitted = cpu_seconds(lambda: wind.fit(farm, data.assign(wd=data["wd"] + 30)))
    print(f"{fitted}\nA year, 20 turbines, {len(fitted.table.winds)} winds: {took:.0f} s (target 180)")


def replan_speed() -> None:
    farm, random = farm_of("hornsrev1"), np.random.default_rng(0)
    took, result = cpu_seconds(lambda: wind.learn(farm, wind.Wind(270, 8), noise=0.02))
    steering, draws = wind.Steering(farm, wind.Wind(270, 8)), result.table.posterior.sample
    ours = np.median([cpu_seconds(lambda: steering.plan(draws(random, 1)[0]))[0] for _ in range(21)])
    theirs, _ = cpu_seconds(lambda: refined(farm, 270))
    print(
        f"Horns Rev: learn {took:.1f} s, draw and replan {1000 * ours:.1f} ms, Serial-Refine {theirs:.1f} s"
    )


PARTS = {
    "model": model,
    "sites": sites,
    "other": other,
    "scattered": scattered,
    "carry": carry,
    "variability": variability,
    "large": lambda: model(large=True),
    "large-sites": large_sites,
    "north": lambda: [north(name, 21 + at) for at, name in enumerate(NORTH_SITES)],
    "late-jumps": late_jumps,
    "table-speed": table_speed,
    "year-speed": year_speed,
    "replan-speed": replan_speed,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or ["model", "sites"]:
        scada(part) if Path(part).is_dir() else PARTS[part]()
