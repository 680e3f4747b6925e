"""What objects say of themselves."""

import xml.etree.ElementTree as ET

import networkx as nx
import pandas as pd
import pytest

import bayes_damdp as bd
from bayes_damdp.priors import Dirichlet
from tests.reference import chain, random_tables

NAME = "<b>R&D</b>"


def pump():
    graph = nx.DiGraph()
    graph.add_node(NAME, states=["worn", "good"], actions=["rest", "pump"])
    structure = bd.Structure(graph, share="spaces", reward_range=(-1, 2))
    return bd.DAMDP(structure, rewards={NAME: [[0, -1], [0, 2]]}, initial={NAME: [0.25, 0.75]})


def rows(thing):
    return [[cell.text or "" for cell in row] for row in ET.fromstring(thing._repr_html_()).iter("tr")]


def test_each_object_shows_the_same_as_text_and_as_escaped_html():
    mdp = pump()
    log = pd.DataFrame({"state": "good", "action": ["rest", "pump", "pump"], "reward": [0, 2, 1.5]})
    posterior, solution = bd.fit(mdp.structure, log, bd.Priors(Dirichlet())), bd.plan(mdp)
    coin = bd.Policy.local(mdp.structure, lambda *_: {"rest": 1 / 3, "pump": 2 / 3})
    for thing, row in [
        (mdp.structure, [NAME, "0", "", "worn, good", "rest, pump"]),
        (mdp, ["rewards", NAME, "2 x 2", "-1 to 2", mdp.structure.reward_class[NAME]]),
        (posterior, ["rewards", NAME, "PooledRewards", "3", "2 of 4", mdp.structure.reward_class[NAME]]),
        (solution.policy, ["good", "pump"]),
        (solution, ["worn", "rest"]),
        (coin, ["worn", "rest", "0.3333"]),
    ]:
        assert row in rows(thing)
        assert " ".join(row).split() in [line.split() for line in str(thing).splitlines()]
        assert "<b>" not in thing._repr_html_()
        assert "\n" not in repr(thing)
    assert "optimal, and earns 1.5 an episode" in str(solution)


def test_a_factored_mdp_and_its_policy_name_their_variables():
    scopes = {"pump": ["pump", "fix"]}, {"output": ["pump"]}
    structure = bd.FactoredStructure(
        {"pump": ["worn", "good"]}, {"fix": ["no", "yes"]}, *scopes, share="none", reward_range=(0, 1)
    )
    mdp = bd.FactoredMDP(structure, {"pump": [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]}, {"output": [0, 1]})
    assert ["pump", "state", "worn, good", "pump, fix"] in rows(mdp)
    solution = bd.plan(mdp)
    assert repr(solution.policy) == "TablePolicy(fix given pump; for ever)"
    assert rows(solution) == [["pump", "fix"], ["worn", "yes"], ["good", "no"]]
    assert "earns 1 a step" in str(solution)


def test_a_long_graph_prints_on_one_screen():
    structure = chain(300)
    assert "288 more" in str(structure)
    for thing in structure, bd.Policy.local(structure, lambda *_: 0):
        assert len(str(thing).splitlines()) < 30


def test_an_approximate_solution_says_so():
    solution = bd.plan(random_tables(chain(2), 0), method="bounded", max_cells=1)
    assert "approximate" in str(solution)
    assert float(str(solution).split("more than ")[1].split()[0]) == pytest.approx(solution.upper_bound, 1e-5)
