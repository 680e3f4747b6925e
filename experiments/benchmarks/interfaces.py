"""Every public function and command at three sizes: the first call, the second, and the peak memory.

``python -m experiments.benchmarks.interfaces [PART ...]`` prints a table for each part of `SIZES`, and
``... PART SIZE`` prints one column as it goes. Every size has a process of its own, so a first call includes
its imports and compilation, but not those of the rows above it. It needs Linux. On a busy machine, set
``CLOCK=cpu`` to count CPU time instead.
"""

import inspect
import json
import os
import re
import signal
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
import numpyro
import numpyro.distributions as dist
import pandas as pd

import bayes_damdp as bd
from experiments.benchmarks.graphs import out_forest, random_problem

WEST = 270, 8, 0.06
PATIENCE = 60
"""Seconds of CPU after which a call is given up."""
CPU = os.environ.get("CLOCK") == "cpu"
clock = time.process_time if CPU else time.perf_counter


def record(name: str, first: float, second: float, kilobytes: int) -> None:
    cell = " / ".join(f"{float(f'{taken:.2g}'):g}" if taken >= 1e-3 else "0" for taken in (first, second))
    print(json.dumps([name, f"{cell}, {kilobytes * 1024 / 1e9:.1f}"]), flush=True)


def give_up(*_: object) -> None:
    raise TimeoutError


def timed(name: str, job: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    taken = []
    signal.signal(signal.SIGPROF, give_up)
    for _ in range(2):
        start = clock()
        signal.setitimer(signal.ITIMER_PROF, PATIENCE)
        try:
            result = job(*arguments, **options)
        except TimeoutError:
            return print(json.dumps([name, f"over {PATIENCE}"]), flush=True)
        except bd.InputError as error:
            print(f"{name}: {error}", file=sys.stderr)
            return print(json.dumps([name, f"refused in {clock() - start:.2f}"]), flush=True)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        taken.append(clock() - start)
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


def tickets(learner: bd.Learner, count: int = 10) -> None:
    opened = [learner.start() for _ in range(count)]
    for names in learner.structure.layers:
        for ticket in opened:
            ticket.ask(dict.fromkeys(names, 1))
        for ticket in reversed(opened):
            ticket.tell(dict.fromkeys(names, 0.5))


def graphs(nodes: int) -> None:
    """Nodes of a random out-forest"""
    model = timed("Structure and DAMDP", random_problem, out_forest(nodes))
    structure, policy = model.structure, call("plan", model).policy
    call("evaluate", model, policy)
    timed("compiled_plan", lambda: float(bd.compiled_plan(structure, model.vector).value))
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
    call("runs.structure_of", result)
    call("runs.truth_of", result, 0)
    log = call("runs.log_of", result, "psgrl")
    posterior = call("fit, 200 episodes", structure, log)
    call("logged_policy", structure, log)
    call("recommend", bd.fit(structure, log))
    linear = bd.priors.Regression(lambda at: [1, at["state"], at["action"]])
    for prior in linear, bd.priors.Hierarchical():
        name = f"Posterior.with_priors and mean, {type(prior).__name__}"
        timed(name, lambda prior=prior: posterior.with_priors(bd.Priors(reward=prior)).mean())
    timed("Posterior.on", posterior.on, random_problem(out_forest(nodes, seed=1)).structure)
    timed("Posterior.update, the same log", posterior.update, log)
    timed("Posterior.table", posterior.table, nodes - 1)
    timed("Posterior.sample", posterior.sample, 0)
    timed("Posterior.log_evidence", posterior.log_evidence)
    timed("Posterior.to_arviz", posterior.to_arviz)
    timed("Posterior.save and load_posterior", stored, posterior.save, bd.load_posterior)
    call("evaluate, 500 draws", posterior, policy)
    learner = call("Learner", structure)
    timed("Learner.ask and tell, one episode", episode, learner)
    timed("Learner.start, ten open tickets", tickets, learner)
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
        if (found := call(f"diagnostics.{name}", *arguments)) is None:
            continue
        call(f"plot.{name}", found)
        if name == "decision":
            call("plot.actions", found)
    call("plot.transitions", posterior, nodes - 1)
    call("plot.regret", result)
    call("plot.concentration", result)
    call("plot.mean_rewards", posterior)
    call("plot.graph", structure)
    call("plot.policy", model, policy)
    call("report, on a posterior", posterior, ".")
    call("report, on a run", result, ".")


def random_log(model: bd.DAMDP, episodes: int) -> pd.DataFrame:
    options = {"episodes": episodes, "seeds": 1, "keep_episodes": True, "progress": False}
    return bd.runs.log_of(bd.run(model, {"random": bd.Random()}, **options), "random")


def learned(structure: bd.Structure, log: pd.DataFrame, priors: bd.Priors | None = None) -> bd.Posterior:
    """Fit, and do the inference that `fit` leaves until it is needed."""
    (posterior := bd.fit(structure, log, priors)).mean()
    return posterior


def linear(at: dict[str, np.ndarray]) -> dist.Distribution:
    slope, push = numpyro.sample("slopes", dist.Normal().expand([2]))
    noise = numpyro.sample("noise", dist.HalfNormal())
    return dist.StudentT(4, slope * at["state"] + push * at["action"], noise)


def models(episodes: int) -> None:
    """Episodes of a log on 20 nodes"""
    model, rng = random_problem(out_forest(20)), np.random.default_rng(0)
    structure, log = model.structure, random_log(model, episodes)
    for prior in bd.priors.Model(linear), bd.priors.Drifting():
        name, priors = type(prior).__name__, bd.Priors(reward=prior)
        posterior = timed(f"fit and mean, {name}", learned, structure, log, priors)
        call(f"recommend, {name}", posterior)
    changing = bd.problems.Changing([model, random_problem(out_forest(20), 1)], starts=[0, episodes // 2])
    call("run, Drifting", changing, {"a": bd.PSGRL(priors)}, episodes=episodes, seeds=1, progress=False)
    gaps = log.assign(state=log["state"].where(rng.random(len(log)) > 0.2))
    call("recommend, missing states", timed("fit and mean, missing states", learned, structure, gaps))
    graph = structure.to_graph()
    nx.set_node_attributes(graph, {name: node.layer for name, node in structure.nodes.items()}, "layer")
    edges = sorted({*graph.edges, *((root, child) for root in range(3) for child in range(10, 20))})
    graph.clear_edges()
    unsure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates=edges, max_parents=2)
    posterior = call("fit, candidates", unsure, log)
    timed("Posterior.edge_probabilities", posterior.edge_probabilities)
    call("diagnostics.uncertain_edges", posterior)
    call("plot.edge_probabilities", posterior)
    call("recommend, candidates", posterior)
    agents = {"a": bd.PSGRL(bd.Priors(bd.priors.Dirichlet()), unsure)}
    result = call("run, candidates", model, agents, episodes=episodes, seeds=1, progress=False)
    call("diagnostics.edge_history", result, "a")
    call("plot.sharpening", result, "a")


def real(episodes: int) -> None:
    """Episodes of a log with real values"""
    graph, rng = nx.path_graph(3, nx.DiGraph), np.random.default_rng(0)
    graph.add_nodes_from(graph, states=bd.Interval(-4, 4), actions=bd.Interval(-3, 3))
    states, actions = np.zeros((3, episodes)), rng.uniform(-3, 3, (3, episodes))
    for node in graph:
        states[node] = rng.normal(0.6 * states[node - 1] + 0.5 * actions[node - 1] * (node > 0), 0.3)
    node, episode = np.indices(states.shape).reshape(2, -1)
    held = pd.DataFrame(
        {"episode": episode, "node": node, "state": states.ravel(), "action": actions.ravel()}
    )
    held["reward"] = rng.normal(-(held["state"] ** 2) - 0.1 * held["action"] ** 2, 0.1)
    stall = nx.DiGraph()
    stall.add_node("stall", states=1, actions=["soup", "ices"])
    weather = {"temperature": bd.Interval(0, 30), "day": ["work", "rest"]}
    sales = pd.DataFrame(
        {"temperature": rng.uniform(0, 30, episodes), "day": rng.choice(weather["day"], episodes)}
    )
    sales["action"] = rng.choice(["soup", "ices"], episodes)
    sales["reward"] = rng.normal(np.where(sales["action"] == "ices", 2 * sales["temperature"], 30), 5)
    for name, structure, log, context in (
        ("Interval", bd.Structure(graph, share="spaces", reward_range=(-17, 0)), held, None),
        (
            "context",
            bd.Structure(stall, share="none", reward_range=(0, 100), context=weather),
            sales,
            {"temperature": 16, "day": "rest"},
        ),
    ):
        posterior = timed(f"fit and mean, {name}", learned, structure, log)
        call(f"plan, {name}", posterior.mean(), context=context)
        call(f"recommend, {name}", posterior)
        call(f"report, {name}", posterior, name)
        call(f"run, {name}", posterior.mean(), {"a": bd.PSGRL()}, episodes=100, seeds=1, progress=False)


def rddl(instance: int) -> None:
    """Wildfire's instance"""
    from rddlrepository.archive.competitions.IPPC2014 import Wildfire

    folder = Path(Wildfire.__path__[0], "MDP")
    mdp = call("problems.from_rddl", folder / "domain.rddl", folder / f"instance{instance}.rddl")
    call("plan, horizon 40", mdp, horizon=40)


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
    call("recommend", posterior)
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
    call("problems.named", f"grid2x{size}")
    call("problems.is_file", f"grid2x{size}")
    call("problems.paper_graph", f"grid2x{size}")
    call("problems.ippc_sysadmin", {4: 1, 40: 3}.get(size, 10))
    call("problems.paper_sysadmin", bd.problems.three_legs(size))
    call("problems.jao", copies=size // 4)
    call("problems.cycles", size)
    grid = {"problem.failure": np.linspace(0.05, 0.5, size).tolist()}
    experiment = {"problem": "chain", "agents": ["psgrl"], "grid": grid, "episodes": 100, "seeds": 2}
    Path("sweep.json").write_text(json.dumps(experiment))
    sweep = call("runs.run_experiment", "sweep.json", progress=False)
    call("runs.cells_of", sweep)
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
    call("wind.paper_farm")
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
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def command(line: str) -> None:
    """Time a command twice. The second finds compiled code in the cache and, for `run`, its work done."""
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=Path.cwd())
    whole = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "bayes_damdp.cli", *line.split()]
    first, second = (subprocess.check_output(whole).split() for _ in range(2))
    record(re.sub(r" --(out|direction) .*", "", line), float(first[CPU]), float(second[CPU]), int(first[2]))


def commands(nodes: int) -> None:
    """Nodes of a random out-forest; 3, 9 and 27 turbines"""
    model, layout = random_problem(out_forest(nodes)), square(3 ** round(np.log10(nodes / 2)))
    bd.problems.save(model, "problem.yaml")
    random_log(model, 200).to_csv("log.csv", index=False)
    layout.to_csv("farm.csv", index=False)
    operating_data(bd.wind.load_farm(layout), 1000).to_csv("data.csv", index=False)
    for line in (
        "--help",
        "plan problem.yaml",
        "run problem.yaml --agents psgrl --episodes 200 --out run",
        "fit problem.yaml log.csv --out fit",
        "inspect run/result.nc",
        "inspect log.csv",
        "wind learn farm.csv --direction 270 --speed 8 --out learn",
        "wind fit farm.csv data.csv --direction 270 --speed 8 --out fitted",
    ):
        command(line)


SIZES = {
    graphs: (20, 200, 2000),
    models: (50, 500, 5000),
    real: (50, 500, 5000),
    rddl: (1, 5, 10),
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


def untimed() -> list[str]:
    """Return the public functions that this file never names."""
    source, modules = Path(__file__).read_text(), (bd, bd.diagnostics, bd.plot, bd.problems, bd.runs, bd.wind)
    public = {name for one in modules for name in one.__all__ if inspect.isroutine(getattr(one, name))}
    return sorted(name for name in public if not re.search(rf"\b{name}\b", source))


if __name__ == "__main__":
    if sys.argv[-1].isdigit():
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            PARTS[sys.argv[1]](int(sys.argv[2]))
    else:
        for chosen in sys.argv[1:] or PARTS:
            table(PARTS[chosen])
        print("\nNot timed:", ", ".join(untimed()) or "nothing")
