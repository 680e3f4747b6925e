"""Fitting logs, stepping a Learner, and FrozenLake. Arguments: logs, others, large, learner, lake."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pandas as pd

import bayes_damdp as bd
from bayes_damdp.data import to_log
from bayes_damdp.model import Network
from bayes_damdp.planning.finite.simulation import play
from experiments.benchmarks.baseline import dense_episode, seconds

PROBLEM = bd.problems.named("diamond16")
GERMAN = {"sep": ";", "decimal": ","}


def played(count: int) -> bd.Episode:
    agent, simulator = bd.Random(), jax.device_put(PROBLEM.simulator)
    state, keys = agent.init(PROBLEM.structure), jax.random.split(jax.random.key(0), (count, 2))
    return jax.device_get(jax.lax.map(lambda key: play(simulator, agent.policy(state, key[0]), key[1]), keys))


def write_log(path: Path, millions: int) -> None:
    """Write a log of diamond16 with noisy rewards, whose rows are shuffled within each million."""
    log = to_log(PROBLEM.structure, played(62_500)).sample(frac=1, random_state=0)
    log["reward"] = (log["reward"] + np.random.default_rng(0).normal(0, 0.1, len(log))).round(4)
    lines = log.to_csv(index=False, header=False).splitlines(keepends=True)
    with path.open("w") as file:
        file.write(",".join(log) + "\n")
        for part in range(millions):
            file.writelines(f"{part + 10}{line}" for line in lines)


def fit_once(path: Path) -> tuple[float, float]:
    """Return the seconds that a fit takes in this process, and the megabytes that it adds."""
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    bd.fit(PROBLEM.structure, path)
    return time.perf_counter() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def compare(name: str, structure: Network, path: Path, **dialect: str) -> None:
    jobs = (lambda: bd.fit(structure, path)), (lambda: pd.read_csv(path, **dialect))
    taken = np.zeros((8, len(jobs), 2))
    for repeat, at in np.ndindex(taken.shape[:2]):
        start = np.array([time.perf_counter(), time.process_time()])
        jobs[at]()
        taken[repeat, at] = [time.perf_counter(), time.process_time()] - start
    ours, peer = np.median(taken[1:], 0)
    print(
        f"fit, 1M rows of {name}: {ours[0]:.2f} s, {ours[0] / peer[0]:.2f} times pandas.read_csv's "
        f"{peer[0]:.2f} s (target 2); {ours[1] / peer[1]:.2f} times its CPU time"
    )


def logs() -> None:
    history = pd.read_csv("models/supply_chain_history.csv")
    sites = [history.assign(episode=history["episode"] + f" site {site}") for site in range(321)]
    with tempfile.TemporaryDirectory() as folder:
        write_log(path := Path(folder, "log.csv"), 1)
        compare("diamond16, shuffled", PROBLEM.structure, path)
        pd.concat(sites)[:1_000_000].to_csv(path, index=False)
        compare("the supply chain", bd.problems.load("models/supply_chain.yaml").structure, path)


def other_logs() -> None:
    """Fit other kinds of log: an episode a row, the wide layout, and each as it is often saved."""
    rng, count, graph = np.random.default_rng(0), 1_000_000, nx.DiGraph()
    devices, items = ["phone", "desk", "tablet"], [f"item {number}" for number in range(40)]
    graph.add_node("advert", states=devices, actions=items)
    advert = bd.Structure(graph, share="none", reward_range=(0, 1))
    clicks = pd.DataFrame({"episode": range(count), "reward": 1 * (rng.random(count) < 0.1)})
    clicks = clicks.assign(state=rng.choice(devices, count), action=rng.choice(items, count))
    labels = {"pump": ["worn", "good"], "level": ["low", "high"], "service": ["no", "yes"]}
    pump = bd.FactoredStructure(
        {name: labels[name] for name in ("pump", "level")},
        {"service": labels["service"]},
        {"pump": ["pump", "service"], "level": ["level", "pump"]},
        {"output": ["level"]},
        share="none",
        reward_range=(0, 1),
    )
    site, hour = np.divmod(np.arange(count), count // 100)
    times = pd.date_range("2025-01-01", periods=count // 100, freq="h")
    fleet = pd.DataFrame({name: rng.choice(own, count) for name, own in labels.items()})
    fleet = fleet.assign(unit=[f"site {one}" for one in site], output=rng.random(count).round(3))
    for name, structure, log, dialect in (
        ("numbered clicks", advert, clicks, {}),
        ("clicks with random ids", advert, clicks.assign(episode=[rng.bytes(8).hex() for _ in site]), {}),
        ("a fleet", pump, fleet.assign(time=times.astype(str)[hour]), {}),
        ("a German fleet", pump, fleet.assign(time=times.strftime("%d.%m.%Y %H:%M")[hour]), GERMAN),
    ):
        with tempfile.TemporaryDirectory() as folder:
            log.to_csv(path := Path(folder, "log.csv"), index=False, **dialect)
            compare(name, structure, path, **dialect)


def large() -> None:
    for millions in 1, 3, 10:
        # A child forked from a small server starts with a peak memory of its own.
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, get_context("forkserver")) as pool,
        ):
            pool.submit(int).result()
            write_log(path := Path(folder, "log.csv"), millions)
            taken, memory = np.array(pool.submit(fit_once, path).result()) / millions
        print(f"fit, {millions}M rows: {taken:.2f} s and {memory:.0f} MB per million (target: constant)")


def learner() -> None:
    log = to_log(PROBLEM.structure, played(200)).set_index("node")
    calls = [
        (rows["state"][list(layer)].to_dict(), rows["reward"][list(layer)].to_dict())
        for _, rows in log.groupby("episode")
        for layer in PROBLEM.structure.layers
    ]
    stepped = bd.Learner(PROBLEM.structure)

    def job() -> None:
        for states, rewards in calls:
            stepped.ask(states)
            stepped.tell(rewards)

    ours, unit = seconds(job) / 200, dense_episode()
    print(f"Learner episode: {ours * 1e3:.2f} ms, {ours / unit:.2f} dense-baseline episodes (target 2)")


def lake() -> None:
    simulator = bd.problems.from_gymnasium("FrozenLake-v1", reward_range=(0, 1))
    value = np.zeros(16)
    for _ in range(simulator.horizon):  # backward induction on the environment's own tables
        value = [
            max(sum(p * (r + (not end) * value[to]) for p, to, r, end in moves) for moves in row.values())
            for row in simulator.env.unwrapped.P.values()
        ]
    stepped, totals = bd.Learner(simulator.structure), np.zeros(1500)
    for episode in range(len(totals)):
        states = simulator.reset(episode)
        while states:
            rewards, states = simulator.step(stepped.ask(states))
            stepped.tell(rewards)
            totals[episode] += sum(rewards.values())
    rates = ", ".join(f"{rate:.2f}" for rate in totals.reshape(-1, 300).mean(1))
    print(f"FrozenLake, success per 300 episodes: {rates} (the optimum is {value[0]:.3f})")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["logs", "learner"]:
        {"logs": logs, "others": other_logs, "large": large, "learner": learner, "lake": lake}[name]()
