"""Every public function and command at three sizes: the first call, the second, and the peak memory.

``python -m experiments.benchmarks.interfaces [PART ...]``, with parts ``graphs``, ``factored``, ``problems``,
``wind`` and ``commands``, prints a table for each. Every size has a process of its own, so a first call
includes its imports and compilation, but not those of the rows above it. It needs Linux.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import bayes_damdp as bd
from experiments.benchmarks.graphs import out_forest, random_problem

WEST = 270, 8, 0.06


def record(name: str, first: float, second: float, kilobytes: int) -> None:
    cell = " / ".join(f"{float(f'{taken:.2g}'):g}" if taken >= 1e-3 else "0" for taken in (first, second))
    print(json.dumps([name, f"{cell}, {kilobytes * 1024 / 1e9:.1f}"]), flush=True)


def timed(name: str, job: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    taken = []
    for _ in range(2):
        start = time.perf_counter()
        try:
            result = job(*arguments, **options)
        except bd.InputError:
            return print(json.dumps([name, f"refused in {time.perf_counter() - start:.2f}"]), flush=True)
        taken.append(time.perf_counter() - start)
    record(name, *taken, int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]))
    return result


def call(name: str, *arguments: Any, **options: Any) -> Any:
    """Time the public function of this name."""

    def job() -> Any:
        function: Any = bd
        for part in name.split()[0].rstrip(",").split("."):
            function = getattr(function, part)
        result = function(*arguments, **options)
        if hasattr(result, "savefig"):
            result.savefig("figure.png")
            sys.modules["matplotlib.pyplot"].close(result)
        return result

    return timed(name, job)


def stored(save: Callable[[str], None], load: Callable[[str], Any], path: str = "stored.nc") -> Any:
    save(path)
    return load(path)


def episode(learner: bd.Learner) -> None:
    for names in learner.structure.layers:
        learner.ask(dict.fromkeys(names, 1))
        learner.tell(dict.fromkeys(names, 0.5))


def graphs(nodes: int) -> None:
    """Nodes of a random out-forest"""
    model = timed("Structure and DAMDP", random_problem, out_forest(nodes))
    structure, policy = model.structure, call("plan", model).policy
    call("evaluate", model, policy)
    timed(
        "problems.save and load", stored, partial(bd.problems.save, model), bd.problems.load, "problem.yaml"
    )
    options = {"episodes": 200, "seeds": 4, "keep_episodes": True, "progress": False}
    agents = {"psgrl": bd.PSGRL(), "random": bd.Random()}
    result = call("run, 2 agents, 4 seeds, 200 episodes", model, agents, **options)
    for agent in bd.PosteriorMean(), bd.Optimistic(), bd.PSRL():
        call(f"run, {type(agent).__name__} alone", model, {"agent": agent}, **options)
    timed("save_result and load_result", stored, partial(bd.save_result, result), bd.load_result)
    call("posterior_of", result, "psgrl")
    log = call("runs.log_of", result, "psgrl")
    posterior = call("fit, 200 episodes", structure, log)
    call("logged_policy", structure, log)
    call("recommend", bd.fit(structure, log))
    linear = bd.priors.Regression(lambda at: [1, at["state"], at["action"]])
    for prior in linear, bd.priors.Hierarchical():
        name = f"Posterior.with_priors and mean, {type(prior).__name__}"
        timed(name, lambda prior=prior: posterior.with_priors(bd.Priors(reward=prior)).mean())
    timed("Posterior.on", posterior.on, random_problem(out_forest(nodes, seed=1)).structure)
    timed("Posterior.sample", posterior.sample, 0)
    timed("Posterior.log_evidence", posterior.log_evidence)
    timed("Posterior.to_arviz", posterior.to_arviz)
    timed("Posterior.save and load_posterior", stored, posterior.save, bd.load_posterior)
    call("evaluate, 500 draws", posterior, policy)
    learner = call("Learner", structure)
    timed("Learner.ask and tell, one episode", episode, learner)
    timed("Learner.save and load", stored, learner.save, bd.Learner.load)
    call("summary", result)
    call("diagnostics.differences", result)
    call("diagnostics.learned", posterior)
    unshared = bd.Structure(structure.to_graph(), share="none", reward_range=(0, 1))
    checks = dict.fromkeys(
        ["decision", "edges", "intervals", "predictive_checks", "regret_by_class", "sharing"], (posterior,)
    ) | {
        "calibration": (structure,),
        "coverage": (result, "psgrl"),
        "rank_structures": ({"shared": structure, "unshared": unshared}, log),
        "regret_growth": (result,),
    }
    for name, arguments in checks.items():
        call(f"plot.{name}", call(f"diagnostics.{name}", *arguments))
    call("plot.regret", result)
    call("plot.concentration", result)
    call("plot.mean_rewards", posterior)
    call("plot.graph", structure)
    call("plot.policy", model, policy)
    call("report, on a posterior", posterior, ".")
    call("report, on a run", result, ".")


def step(learner: Any) -> None:
    learner.ask(dict.fromkeys(learner.structure.states, 1))
    learner.tell(dict.fromkeys(learner.structure.rewards, None))


def factored(machines: int) -> None:
    """Machines in a ring"""
    problem = call("problems.sysadmin", bd.problems.ring(machines))
    policy = call("plan", problem).policy
    call("plan, horizon 40", problem, horizon=40)
    call("evaluate", problem, policy)
    for name in "bias_span", "factored_span", "diameter":
        call(name, problem)
    options = {"steps": 2000, "seeds": 2, "keep_episodes": True, "progress": False}
    result = call("run, FactoredPSRL, 2 seeds, 2,000 steps", problem, {"psrl": bd.FactoredPSRL()}, **options)
    for agent in bd.DORL(), bd.FactoredSCAL(span=5), bd.FactoredRmax(20), bd.FlatPSRL(), bd.UCRL2():
        call(f"run, {type(agent).__name__}", problem, {"agent": agent}, **options)
    posterior = call("fit, 2,000 steps", problem.structure, bd.runs.log_of(result, "psrl"))
    call("evaluate, 500 draws", posterior, policy)
    if (decided := call("diagnostics.decision", posterior)) is not None:
        call("plot.decision", decided)
    timed("Learner.ask and tell, one step", step, call("Learner", problem.structure))
    call("report, on a posterior", posterior, ".")
    call("report, on a run", result, ".")


def problems(size: int) -> None:
    """Nodes, states or cells of a grid"""
    random = np.random.default_rng(0)
    flow = call("problems.leaky_flow", nx.path_graph(size, nx.DiGraph), capacity=2, failure=0.1)
    call("problems.from_prior", flow.structure, key=0)
    call("problems.as_simulator", flow)
    call("problems.to_gymnasium", flow)
    call("problems.from_gymnasium", "FrozenLake-v1", reward_range=(0, 1), horizon=size)
    tables = random.dirichlet(np.ones(size), (size, 4)), random.random((size, 4))
    call("problems.finite_mdp", *tables, horizon=20, initial=np.full(size, 1 / size), reward_range=(0, 1))
    call("problems.river_swim", size)
    call("problems.paper_sysadmin", bd.problems.three_legs(size))
    call("problems.jao", copies=size // 4)
    call("problems.cycles", size)
    grid = {"problem.failure": np.linspace(0.05, 0.5, size).tolist()}
    experiment = {"problem": "chain", "agents": ["psgrl"], "grid": grid, "episodes": 100, "seeds": 2}
    Path("sweep.json").write_text(json.dumps(experiment))
    sweep = call("runs.run_experiment", "sweep.json", progress=False)
    call("runs.cell_of", sweep, failure=0.05)
    call("plot.sweep", sweep)
    call("report, on a grid", sweep, ".")


def square(turbines: int) -> pd.DataFrame:
    east, north = np.divmod(np.arange(turbines), int(turbines**0.5))
    return pd.DataFrame({"x_m": 700 * east, "y_m": 600 * north})


def operating_data(farm: Any, rows: int) -> pd.DataFrame:
    """Return ten-minute records of westerly winds, with the yaws toggled every hour."""
    random = np.random.default_rng(0)
    winds = np.column_stack([random.normal(270, 8, rows), random.uniform(6, 10, rows), np.full(rows, 0.06)])
    yaws = random.choice([-20.0, 0, 20], (rows // 6 + 1, len(farm))).repeat(6, 0)[:rows]
    kilowatts = farm.flow(winds, yaws).powers / 1000 * random.normal(1, 0.02, yaws.shape)
    signals = {"pow": kilowatts, "yaw": yaws}
    columns = {f"{name}_{at:03d}": one for name, each in signals.items() for at, one in enumerate(each.T)}
    return pd.DataFrame({"wd": winds[:, 0], "ws": winds[:, 1], **columns})


def live(learner: bd.Learner) -> None:
    learner.tell(dict.fromkeys(learner.ask(context=WEST), 1e6))


def wind(turbines: int) -> None:
    """Turbines in a square"""
    farm = call("wind.load_farm", square(turbines))
    call("wind.wake_graph", farm, 270)
    call("wind.Steering", farm, WEST)
    result = call("wind.learn, 300 episodes", farm, WEST, noise=0.02)
    posterior, data = result.table.posterior, operating_data(farm, 1000)
    call("wind.recommend, one wind", posterior, (265, 9, 0.06))
    call("wind.read_records, 1,000 rows", farm, data)
    call("wind.fit, those rows and one wind", farm, data, WEST)
    explorer = bd.wind.Explorer(posterior)
    timed("Learner.ask and tell, with an Explorer", live, bd.Learner(explorer.structure, agent=explorer))
    timed("SitePosterior.to_arviz", posterior.to_arviz)
    timed("SitePosterior.save and load_posterior", stored, posterior.save, bd.wind.load_posterior)
    call("wind.plot_farm", farm, bd.wind.Wind(*WEST), result.table.yaws[0])
    call("wind.report", result, ".")


# A child starts with its parent's peak memory, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(line: str) -> None:
    """Time a command twice. The second finds compiled code in the cache and, for `run`, its work done."""
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=Path.cwd())
    whole = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "bayes_damdp.cli", *line.split()]
    (first, kilobytes), (second, _) = (subprocess.check_output(whole).split() for _ in range(2))
    record(re.sub(r" --(out|direction) .*", "", line), float(first), float(second), int(kilobytes))


def commands(nodes: int) -> None:
    """Nodes of a random out-forest; 3, 9 and 27 turbines"""
    model, layout = random_problem(out_forest(nodes)), square(3 ** round(np.log10(nodes / 2)))
    bd.problems.save(model, "problem.yaml")
    result = bd.run(model, {"random": bd.Random()}, episodes=200, seeds=1, keep_episodes=True, progress=False)
    bd.runs.log_of(result, "random").to_csv("log.csv", index=False)
    layout.to_csv("farm.csv", index=False)
    operating_data(bd.wind.load_farm(layout), 1000).to_csv("data.csv", index=False)
    for line in (
        "--help",
        "plan problem.yaml",
        "run problem.yaml --agents psgrl --episodes 200 --out run",
        "fit problem.yaml log.csv --out fit",
        "inspect run/result.nc",
        "wind learn farm.csv --direction 270 --speed 8 --out learn",
        "wind fit farm.csv data.csv --direction 270 --speed 8 --out fitted",
    ):
        command(line)


SIZES = {
    graphs: (20, 200, 2000),
    factored: (4, 8, 80),
    problems: (4, 40, 400),
    wind: (3, 6, 60),
    commands: (20, 200, 2000),
}
PARTS = {part.__name__: part for part in SIZES}


def table(part: Callable[[int], None]) -> None:
    columns = []
    for size in SIZES[part]:
        printed = subprocess.check_output(
            [sys.executable, "-m", __spec__.name, part.__name__, str(size)], text=True
        )
        columns.append(dict(map(json.loads, printed.splitlines())))
    print(f"\n| {part.__doc__} | {' | '.join(f'{size:,}' for size in SIZES[part])} |\n|---|---|---|---|")
    for name in columns[0]:
        function, comma, remark = name.partition(", ")
        print(
            f"| `{function}`{comma}{remark} | {' | '.join(column.get(name, '') for column in columns)} |",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[-1].isdigit():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            PARTS[sys.argv[1]](int(sys.argv[2]))
    else:
        for chosen in sys.argv[1:] or PARTS:
            table(PARTS[chosen])
