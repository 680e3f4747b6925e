"""Planning and learning on the 2014 International Probabilistic Planning Competition's problems.

Every policy is played in pyRDDLGym's simulator. Run ``python -m experiments.benchmarks.rddl PART``:

- ``scores FILE`` plans each instance of ``ippc2014.csv`` in a new process, and adds a row to FILE. Those that
  FILE already has are skipped. It then prints the table.
- ``instance DOMAIN NUMBER`` prints one such row.
- ``learning DOMAIN`` lets `FactoredPSRL` learn instance 1.

In ``ippc2014.csv``, ``trivial`` is the minimum score that the test bed of PROST (Keller and Eyerich) lists,
and ``prost`` is that planner's mean in the competition, which it won, from a third party's transcription.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from pyRDDLGym.core.simulator import RDDLSimulator
from rddlrepository.archive.competitions import IPPC2011, IPPC2014

import bayes_damdp as bd
from bayes_damdp.planning.stationary.policy import RandomPolicy
from bayes_damdp.problems.rddl.parsing import parse

HORIZON, EPISODES, LEARNING_EPISODES = 40, 200, 200
REFERENCE = pd.read_csv(Path(__file__).with_name("ippc2014.csv"))
REFERENCE["domain"] = REFERENCE.domain.str.partition("_")[0]


def files(domain: str, instance: int | str) -> tuple[Path, Path]:
    folders = (Path(year.__path__[0], domain, "MDP") for year in (IPPC2014, IPPC2011))
    folder = next(filter(Path.exists, folders))
    return folder / "domain.rddl", folder / f"instance{instance}.rddl"


def simulator(domain: str, instance: int | str) -> RDDLSimulator:
    return RDDLSimulator(parse(*files(domain, instance)), rng=np.random.default_rng(0))


def episode(world: RDDLSimulator, act: Callable[[int, dict], dict]) -> float:
    """Return the total reward. The simulator itself checks the actions."""
    observation, total = world.reset()[0], 0.0
    for step in range(HORIZON):
        actions = world.prepare_actions_for_sim(act(step, observation))
        world.check_default_action_count(actions)
        world.check_action_preconditions(actions)
        observation, reward, _ = world.step(actions)
        total += reward
    return total


def instance(domain: str, number: str) -> None:
    solution = bd.plan(bd.problems.from_rddl(*files(domain, number)), horizon=HORIZON)
    planning, world, decisions = time.process_time(), simulator(domain, number), []

    def act(step: int, observation: dict) -> dict:
        start = time.process_time()
        actions = solution.policy.act(step, observation)
        decisions.append(time.process_time() - start)
        return actions

    totals = np.array([episode(world, act) for _ in range(EPISODES)])
    row = {"domain": domain, "instance": int(number), "exact": solution.exact}
    row |= {"planned": solution.value, "planned_error": solution.standard_error}
    row |= {"played": totals.mean(), "played_error": totals.std(ddof=1) / np.sqrt(EPISODES)}
    print(json.dumps(row | {"seconds": planning, "decision_ms": 1e3 * np.mean(decisions)}))


def scores(path: str) -> None:
    (results := Path(path)).touch()
    done = {(row["domain"], row["instance"]) for row in map(json.loads, results.read_text().splitlines())}
    for domain, number in zip(REFERENCE.domain, REFERENCE.instance, strict=True):
        if (domain, number) not in done:
            command = [sys.executable, "-m", "experiments.benchmarks.rddl", "instance", domain, str(number)]
            row = subprocess.check_output(command, text=True).splitlines()[-1]
            with results.open("a") as file:
                print(row, file=file)
    table = REFERENCE.merge(pd.read_json(results, lines=True))
    span = (table.prost - table.trivial).where(table.prost > table.trivial)
    for value in "played", "planned":
        table[f"{value}_score"] = ((table[value] - table.trivial) / span).clip(0, 1.5)
    print(table.round(2).to_string(index=False))
    print(table.groupby("domain")[["played_score", "planned_score"]].mean().round(3))
    print(f"mean score: {table.played_score.mean():.3f} played, {table.planned_score.mean():.3f} planned")


def learning(domain: str) -> None:
    """pyRDDLGym gives only a step's total reward, so its terms are read from the tables."""
    mdp, world = bd.problems.from_rddl(*files(domain, 1)), simulator(domain, 1)
    structure, start = mdp.structure, time.process_time()
    learner = bd.Learner(structure, agent=bd.FactoredPSRL())

    def taught() -> float:
        ticket = learner.start()

        def act(step: int, observation: dict) -> dict:
            actions = ticket.ask(observation)
            positions = map(
                structure.positions, (observation, actions), (structure.states, structure.actions)
            )
            paid = mdp.vector[structure.locate(*positions)[0]]
            ticket.tell(dict(zip(structure.rewards, paid, strict=True)))
            return actions

        total = episode(world, act)
        ticket.close()
        return total

    totals = np.array([taught() for _ in range(LEARNING_EPISODES)])
    print(f"{domain}, by 25 episodes: {totals.reshape(-1, 25).mean(1).round(1)}")
    print(f"  in {time.process_time() - start:.0f} s of CPU")
    best = bd.plan(mdp, horizon=HORIZON).value
    random = bd.evaluate(mdp, RandomPolicy(structure, HORIZON))
    late = totals[-50:]
    share, error = (late.mean() - random) / (best - random), late.std(ddof=1) / np.sqrt(50) / (best - random)
    print(
        f"  the last 50 are {share:.0%} ± {error:.0%} of the way from {random:.1f} to {best:.1f} (target 90%)"
    )


if __name__ == "__main__":
    {"scores": scores, "instance": instance, "learning": learning}[sys.argv[1]](*sys.argv[2:])
