"""Wind farms: the gain that learning finds on simulated sites, and what it costs in time.

``python -m experiments.benchmarks.wind [PART ...]``, where a part is one of `PARTS`, or the folder of the
real data that `scada` reads. Tables are scored by FLORIS itself on the site; those of `learn` at 8 m/s after
300 episodes. Times are CPU seconds.
"""

import json
import re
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
from bayes_damdp.wind.northing import northed
from bayes_damdp.wind.peers import serial_refine
from bayes_damdp.wind.records import Readings, read_readings
from bayes_damdp.wind.vanes import aligned
from bayes_damdp.wind.winds import signed

CASES = Path(__file__).parents[2] / "tests/cases/wind"
NORTH_SITES = "recovery_and_loss", "weak_steering", "jensen", "empirical_gauss", "no_steering"
NORTH_SITES += "cumulative_curl", "slow_recovery"
NORTH_WINDS = np.array([270, 260, 265, 275, 280])
LATE_JUMPS = (8, 12), (16, -12), (25, 12), (8, 90)
"""Rows and degrees."""

WIND_UP = {
    "turbine": "TurbineName",
    "pow": "ActivePowerMean",
    "ws": "WindSpeedMean",
    "ws_sd": "WindSpeedSD",
    "heading": "YawAngleMean",
    "downtime": "ShutdownDuration",
}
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
    if name == "no_steering":
        wake["wake_deflection_parameters"]["empirical_gauss"]["horizontal_deflection_gain_D"] = 0.0
        name = "empirical_gauss"
    if name in WAKE_MODELS:
        wake["model_strings"] |= WAKE_MODELS[name]
        wake |= {} if name == "cumulative_curl" else NO_CURL
    else:
        recovery = 0.6 if name == "slow_recovery" else 1.75
        for part in ("wake_velocity_parameters", "wake_deflection_parameters"):
            wake[part]["gauss"] |= {"ka": 0.38 * recovery, "kb": 0.004 * recovery}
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
    site: wind.Farm, random: np.random.Generator, rows: int, rose: bool = False, toggle: float = 20.0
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
    yaws = random.choice([-toggle, 0.0, toggle], (rows // 12, turbines)).repeat(12, 0)
    errors = 1 + 0.04 * slow[4:].T + random.normal(0, 0.02, yaws.shape)
    signals = {"pow": site.flow(true, yaws).powers / 1000 * errors, "yaw": yaws}
    data = {f"{name}_{at:03d}": each[:, at] for name, each in signals.items() for at in range(turbines)}
    times = pd.date_range("2025-01-01", periods=rows, freq="10min")
    return pd.DataFrame(data | {"time": times, "wd": stated[:, 0], "ws": stated[:, 1]})


def true_gains(site: wind.Farm, directions: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    """Return each row's gain in percent at 8 m/s on the site, over the direction's error and drift."""
    turns = np.linspace(-3.5, 3.5, 101)  # an even grid, since Jensen's wakes have steps for edges
    true = np.add.outer(np.hypot(2, 3) * turns, directions).ravel()
    winds, yaws = np.column_stack([true, np.full((len(true), 2), [8, 0.06])]), np.tile(yaws, (len(turns), 1))
    zero, steered = (
        np.exp(-(turns**2) / 2) @ site.flow(winds, one, shortcut=False).powers.sum(1).reshape(len(turns), -1)
        for one in (0 * yaws, yaws)
    )
    return 100 * (steered / zero - 1)


def north(name: str, seed: int) -> None:
    """Ten days of a row of three, logged 0 to 180 degrees off, with and without a jump half way.

    The rules of `fit` were chosen on other seeds, and without the last of `NORTH_SITES`.
    """
    farm, found = farm_of("row3"), []
    site, cases = site_of(farm, name), list(product(range(0, 181, 20), (0, 12)))
    tried = np.array([(*pair, 0.0) for pair in product(range(-20, 21, 5), repeat=2)])
    attainable = np.mean([true_gains(site, np.full(len(tried), one), tried).max() for one in NORTH_WINDS])
    for (offset, jump), random in zip(cases, np.random.default_rng(seed).spawn(len(cases)), strict=True):
        data, last = operating_data(site, random, 1440), offset + jump
        data["wd"] += offset + jump * (data.index >= 720)
        try:
            fitted = wind.fit(farm, data, wind.grid(last + NORTH_WINDS, 8))
        except InputError as error:
            print(offset, jump, error)
            continue
        true, stated = true_gains(site, NORTH_WINDS, fitted.table.yaws), fitted.table.summary()
        held = (stated["low"] <= true) & (true <= stated["high"])
        error = signed(fitted.north["offset"].iloc[-1] - last)
        found.append((error, true.min(), true.mean(), held[0], *held[true != 0].agg(["sum", "size"])))
    errors, worst, mean, centre, held, steered = np.array(found, float).T
    print(
        f"{name}: {len(found)} of {len(cases)} fitted, offsets within {np.abs(errors).max():g} degrees. "
        f"The worst row gains {worst.min():+.2f}%; {(worst < -0.5).sum()} tables lose over 0.5% (target 0). "
        f"The mean gain is {mean.mean():+.2f}%, of an attainable {attainable:.2f}%. "
        f"The 90% interval holds the true gain in {centre.sum():g} along the row (target 17), "
        f"and in {held.sum():g} of {steered.sum():g} steered",
        flush=True,
    )


def no_trial() -> None:
    """The table of ten days in which nothing yawed is the model's own, whatever the site."""
    farm = farm_of("row3")
    site = site_of(farm, "weak_steering")
    data = operating_data(site, np.random.default_rng(0), 1440, toggle=0)
    table = wind.fit(farm, data, wind.grid(NORTH_WINDS, 8)).table
    print(table.summary().assign(true=true_gains(site, NORTH_WINDS, table.yaws)).round(2).to_string())


def late_outcome(readings: Readings, jumped: np.ndarray, rows: int, jump: float, offsets: pd.Series) -> str:
    """Say what becomes of a jump of some vanes in the last rows, given each vane's offset before it."""
    late = np.arange(len(readings.vanes)) >= len(readings.vanes) - rows
    try:
        _, _, north, words = northed(
            readings._replace(vanes=readings.vanes + jump * np.outer(late, jumped)), 2
        )
    except InputError:
        return "refused"
    vane, confirmed = re.findall(r"of (?:turbine )?(\S+), .* up to (.*): ", words)[0]
    names = [*(turbine.name for turbine in readings.farm.turbines), "wd"]
    true = offsets[vane] + jump * jumped[names.index(vane)]
    if abs(signed(north.groupby("vane")["offset"].last()[vane] - true)) <= 5:
        return "right"
    dated = pd.Timestamp(confirmed) <= readings.export.periods[-rows]
    return f"MISSED, {'after' if dated else 'BEFORE'} the time that was given as confirmed"


def late_jumps(trials: int = 30) -> None:
    """Five days of a row of three, whose direction jumps in the last rows: alone, and beside three vanes."""
    farm, outcomes = farm_of("row3"), Counter()
    site, own = site_of(farm, "recovery_and_loss"), np.arange(4) == 3
    for random in np.random.default_rng(18).spawn(trials):
        data = operating_data(site, random, 720)
        others = {f"wd_{at:03d}": data["wd"] + random.normal(0, 2, len(data)) for at in range(3)}
        for kind, table in ("alone", data), ("beside others", data.assign(**others)):
            readings = read_readings(farm, table, 0.06, {})
            for rows, jump in (0, 0), *LATE_JUMPS:
                outcomes[kind, rows, jump, late_outcome(readings, own, rows, jump, pd.Series({"wd": 0}))] += 1
    for (kind, rows, jump, outcome), count in sorted(outcomes.items()):
        print(f"{kind}, {jump:+} degrees in the last {rows} rows: {count} of {trials} {outcome}")
    directions, data = np.arange(245, 296, 5), operating_data(site, np.random.default_rng(19), 1440)
    yaws = wind.fit(farm, data, wind.grid(directions, 8)).table.yaws
    for jump in 0, 12, -12:
        gains = true_gains(site, directions - jump, yaws)
        print(
            f"A table that is {jump:+} degrees stale gains {gains.mean():+.1f}%, at worst {gains.min():+.1f}%"
        )


def scada(folder: str) -> None:
    """Run the command on the test data of github.com/resgroup/wind-up, in a folder that has them."""
    columns = [f"--column={name}={heading}" for name, heading in WIND_UP.items()]
    with TemporaryDirectory() as out:
        Path(out, "homer.csv").write_text(
            "turbine,latitude,longitude\nHMR_T01,-58.603641,103.684141\nHMR_T02,-58.602615,103.688365\n"
        )
        marge = [f"{folder}/marge_{part}" for part in ("layout.csv", "2020.parquet", "2023.parquet")]
        marge += ["--farm-column=turbine=Name", "--rotor-diameter=90", "--column=time=dtTimeStamp"]
        homer = [f"{out}/homer.csv", f"{folder}/homer.parquet"]
        homer += ["--rotor-diameter=62", "--column=time=TimeStamp_StartFormat"]
        for name, own in ("marge", marge), ("homer", homer):
            command = [sys.executable, "-m", "bayes_damdp.cli", "wind", "fit", *own, *columns]
            subprocess.run([*command, f"--out={out}/{name}"], check=False)
    farm = wind.load_farm(marge[0], rotor_diameter=90, columns={"turbine": "Name"})
    data = pd.concat(pd.read_parquet(file).reset_index() for file in marge[1:3])
    data = data.rename(columns={own: name for name, own in (WIND_UP | {"time": "dtTimeStamp"}).items()})
    data = data[[*WIND_UP, "time"]].reset_index(drop=True)
    real_late_jumps(farm, data)
    placebos(farm, data)


def real_late_jumps(farm: wind.Farm, data: pd.DataFrame) -> None:
    """End real data at several times, with a jump of the vane that the table would be in, or of all."""
    outcomes, times = Counter(), data["time"].drop_duplicates().sort_values()
    for end in times.iloc[::-24][:12]:
        readings = read_readings(farm, data[data["time"] <= end], 0.06, {})
        try:
            offsets = northed(readings, 2).north.groupby("vane")["offset"].last()
        except InputError:
            outcomes["no vane", "refused"] += 1
            continue
        one = np.arange(len(farm) + 1) == aligned(readings.vanes)[0]
        for (kind, jumped), late in product({"one vane": one, "every vane": one | ~one}.items(), LATE_JUMPS):
            outcomes[kind, late_outcome(readings, jumped, *late, offsets)] += 1
    for (kind, outcome), count in sorted(outcomes.items()):
        print(f"A late jump of {kind}: {count} {outcome}")


def placebos(farm: wind.Farm, data: pd.DataFrame) -> None:
    """Give five turbines an invented toggle of 20 degrees that moves no wake, so nothing is to be gained."""
    turbines, periods = (pd.factorize(data[name], sort=True)[0] for name in ("turbine", "time"))
    for exponent, seed in product((1.88, 0), range(10, 14)):
        toggles = np.random.default_rng(seed).choice([0, 20], (periods.max() + 1, len(farm)))
        yaws = toggles[periods // 6, turbines] * (turbines % 2 == 0)
        cost = np.where(data["pow"] < 0.95 * data["pow"].max(), np.cos(np.radians(yaws)) ** exponent, 1)
        table = wind.fit(
            farm, data.assign(yaw=yaws, heading=data["heading"] - yaws, pow=data["pow"] * cost)
        ).table
        steered, stated = table.yaws.any(1), table.summary()["gain_percent"]
        print(
            f"A toggle that costs cos(yaw)^{exponent}: {steered.sum()} of {len(steered)} winds are steered, "
            f"for a stated gain of at most {stated.max():.1f}%",
            flush=True,
        )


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
    "north": lambda: [north(name, 61 + at) for at, name in enumerate(NORTH_SITES)],
    "no-trial": no_trial,
    "late-jumps": late_jumps,
    "table-speed": table_speed,
    "year-speed": year_speed,
    "replan-speed": replan_speed,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or ["model", "sites"]:
        scada(part) if Path(part).is_dir() else PARTS[part]()
