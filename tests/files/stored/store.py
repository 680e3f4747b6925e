"""Store a small file of every kind, with the numbers that it gives: ``python store.py FOLDER``.

Run it once for each format version, with the release that writes that version.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import bayes_damdp as bd
from bayes_damdp.priors import Categorical, Dirichlet, Drifting, Hierarchical, Normal

PROBLEM = """share: none
reward_range: [0, 1]
nodes:
  - {name: shop, states: 1, actions: [low, high]}
"""
LOG = "episode,node,state,action,reward\n1,shop,0,low,0.25\n2,shop,0,high,0.75\n3,shop,0,high,0.5\n"


def graph():
    g = nx.DiGraph([("well", "left"), ("well", "right")])
    g.add_nodes_from(g, states=["dry", "wet"], actions=["rest", "pump"])
    return bd.Structure(g, share="spaces", reward_range=(0, 1))


def factored():
    scopes = {"x": ["x", "a"], "y": ["x", "y"]}
    return bd.FactoredStructure(
        {"x": 2, "y": 2}, {"a": 2}, scopes, {"r": ["y", "a"]}, share="none", reward_range=(0, 1)
    )


def truth(structure):
    rng, classes = np.random.default_rng(0), structure.classes.items()
    moves = {k: rng.dirichlet(np.ones(t.shape[-1]), t.shape[:-1]) for k, t in classes if t.kind != "reward"}
    rewards = {k: rng.random(t.shape) for k, t in classes if t.kind == "reward"}
    model = bd.DAMDP if isinstance(structure, bd.Structure) else bd.FactoredMDP
    return model(structure, moves, rewards, reward_noise=0.1)


def logs():
    rng = np.random.default_rng(1)
    episodes = {"episode": np.arange(36) // 3, "node": ["well", "left", "right"] * 12}
    episodes |= {"state": rng.choice(["dry", "wet"], 36), "action": rng.choice(["rest", "pump"], 36)}
    steps = {name: rng.integers(2, size=40) for name in "xya"} | {"r": rng.integers(3, size=40) / 2}
    return pd.DataFrame(episodes | {"reward": rng.integers(3, size=36) / 2}), pd.DataFrame(steps)


def play(learner, rounds, seed):
    """Ask and tell so many times, with made-up observations; return the advice as text."""
    rng, advice = np.random.default_rng(seed), []
    for _ in range(rounds):
        if isinstance(learner.structure, bd.Structure):
            states, terms = {node: str(rng.choice(["dry", "wet"])) for node in learner.nodes}, learner.nodes
        else:
            states, terms = {name: int(rng.integers(2)) for name in "xy"}, "r"
        advice += map(str, learner.ask(states).values())
        learner.tell({term: rng.integers(3) / 2 for term in terms})
    return advice


def of_posterior(posterior):
    count, mean, squares, _ = posterior.statistics
    numbers = {"count": count, "mean": mean, "squares": squares, "model": posterior.mean().vector}
    return {name: np.asarray(values).tolist() for name, values in numbers.items()}


def of_learner(learner, path):
    """Return what a learner knows and, for one of each kind, what it goes on to advise."""
    numbers = of_posterior(learner.posterior) if hasattr(learner.agent, "belief") else {}
    numbers["where"] = repr(learner) + (repr(learner.tickets) if learner.tickets else "")
    followed = path.stem in ("learner_graph_midway", "learner_factored_default")
    return numbers | ({"advice": play(learner, 8, seed=3)} if followed else {})


def explorer():
    farm = bd.wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0}))
    return bd.wind.Explorer(bd.wind.SitePosterior(farm))


def of_campaign(learner):
    """Return what a wind campaign knows before and after its open episode, whose wind it must remember."""
    before = learner.posterior
    learner.ask()
    learner.tell({"0": 1.5e6, "1": 0.9e6}, {"0": 20.0, "1": 0.0})
    numbers = {"before": before.mean()[-4:], "after": learner.posterior.mean()[-4:].round(3)}
    return {"where": repr(learner)} | {name: one.tolist() for name, one in numbers.items()}


def of_result(result):
    numbers = {name: result[name].values.astype(float).sum(-1).tolist() for name in ("regret", "reward")}
    numbers["truth"] = bd.runs.truth_of(result).vector.tolist()
    return numbers | of_posterior(bd.posterior_of(result, str(result["agent"].values[0]), seed=1))


def numbers_in(path):
    """Open a stored file by the kind in its name, and return its numbers."""
    if "campaign" in path.name:
        return of_campaign(bd.Learner.load(path, agent=explorer()))
    if "posterior" in path.name:
        posterior = bd.load_posterior(path)
        return of_posterior(posterior) | {"rows": len(posterior.episodes.states)}
    return (
        of_learner(bd.Learner.load(path), path) if "learner" in path.name else of_result(bd.load_result(path))
    )


def store_later_kinds():
    """Store what format versions 3 and 4 added."""
    log, plain = logs()[0], bd.Priors(Dirichlet(0.3), Categorical([0, 0.5, 1]))
    bd.fit(graph(), log, bd.Priors(Drifting(), Drifting())).save("posterior_graph_drifting.nc")
    nodes = graph().to_graph()
    nodes.remove_edge("well", "left")
    nodes.nodes["left"]["layer"] = 1
    unsure = bd.Structure(nodes, share="none", reward_range=(0, 1), candidates="previous")
    bd.fit(unsure, log, plain).save("posterior_graph_candidates.nc")
    nodes = nx.DiGraph()
    nodes.add_node("tank", states=bd.Interval(0, 1), actions=2)
    real = bd.Structure(nodes, share="none", reward_range=(0, 1), context={"day": ["work", "rest"]}, points=5)
    level = np.linspace(0, 1, 30)
    rows = {"state": level, "action": [0, 1] * 15, "day": ["work", "rest", "rest"] * 10, "reward": level**2}
    bd.fit(real, pd.DataFrame(rows)).save("posterior_graph_real.nc")
    drifting = bd.fit(real, pd.DataFrame(rows), bd.Priors(reward=Drifting(rates=[0, 0.1])))
    drifting.at({"day": "rest"}).save("posterior_graph_real_drifting.nc")
    for kind, structure, states in (
        ("graph", graph(), {"well": "wet"}),
        ("factored", factored(), {"x": 0, "y": 1}),
    ):
        learner = bd.Learner(structure, seed=7)
        for name in "north", "south":
            learner.start(name).ask(states)
        learner.tickets["north"].tell({"well" if kind == "graph" else "r": 0.5})
        learner.save(f"learner_{kind}_tickets.nc")


def store_campaign():
    learner = bd.Learner((agent := explorer()).structure, seed=7, agent=agent)
    for speed, watts in (8, 1.7e6), (9, 2.6e6), (7, 1.2e6):  # a wind without wakes keeps the file small
        learner.ask(context=bd.wind.Wind(0, speed))
        learner.tell({"0": watts, "1": 0.95 * watts})
    learner.ask(context=bd.wind.Wind(271, 8))
    learner.save("campaign.nc")


def store():
    named = bd.Priors(Dirichlet(0.3), Categorical([0, 0.5, 1]))
    pooled = bd.Priors(Hierarchical(Dirichlet()), Normal(0.3))
    fitted = bd.fit(graph(), logs()[0], named)
    for kind, structure, log in zip(("graph", "factored"), (graph(), factored()), logs(), strict=True):
        bd.fit(structure, log).save(f"posterior_{kind}_default.nc")
        bd.fit(structure, log, named).save(f"posterior_{kind}_named.nc")
    bd.fit(graph(), logs()[0], pooled).save("posterior_graph_pooled.nc")
    for name, structure, agent, rounds in [
        ("graph_default", graph(), bd.PSGRL(), 12),
        ("graph_midway", graph(), bd.PSGRL(), 13),
        ("graph_flat", graph(), bd.PSRL(), 12),
        ("graph_pooled", graph(), bd.PSGRL(pooled), 12),
        ("graph_continued", graph(), bd.PosteriorMean(fitted), 4),
        ("graph_optimistic", graph(), bd.Optimistic(), 12),
        ("factored_default", factored(), bd.FactoredPSRL(), 45),
        ("factored_flat", factored(), bd.FlatPSRL(), 45),
        ("factored_optimistic", factored(), bd.DORL(), 45),
    ]:
        play(learner := bd.Learner(structure, seed=7, agent=agent), rounds, seed=2)
        learner.save(f"learner_{name}.nc")
    agents = {"psgrl": bd.PSGRL(), "psrl": bd.PSRL()}
    bd.run(truth(graph()), agents, episodes=7, seeds=2, keep_episodes=True, out="run")
    result = bd.run(truth(factored()), {"psrl": bd.FactoredPSRL()}, steps=20, seeds=2, keep_episodes=True)
    bd.save_result(result, "result_factored.nc")
    store_later_kinds()
    store_campaign()
    Path("shop.yaml").write_text(PROBLEM)
    Path("shop.csv").write_text(LOG)
    command = "fit", "shop.yaml", "shop.csv", "--out", "fit", "--draws", "20"
    subprocess.run([sys.executable, "-m", "bayes_damdp.cli", *command], check=True)
    numbers = {path.as_posix(): numbers_in(path) for path in sorted(Path().rglob("*.nc"))}
    lines = (f"{json.dumps(name)}: {json.dumps(own)}" for name, own in numbers.items())
    Path("numbers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    store()
