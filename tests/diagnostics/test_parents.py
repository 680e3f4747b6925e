import re

import networkx as nx
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.diagnostics.sections import evidence as sections
from experiments.benchmarks.unknown_graph import unsure
from tests.posterior.test_parents import PLAIN, by_enumeration, stating


@pytest.fixture(scope="module")
def valve():
    """Opening a valve costs a little, and may fill a tank. A lamp may follow it too, and is worth nothing."""
    graph = nx.DiGraph()
    graph.add_node("valve", states=1, actions=2)
    graph.add_nodes_from(["lamp", "tank"], states=2, actions=1, layer=1)
    structure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="previous")
    opened, filled = np.arange(8) % 2, np.array([0, 1, 0, 1, 0, 1, 1, 1])
    zeros = 0 * opened
    seen = bd.Episode(
        np.c_[zeros, filled, filled], np.c_[opened, zeros, zeros], np.c_[-0.3 * opened, zeros, filled]
    )
    return bd.Posterior(structure, PLAIN).observe(seen), stating(graph, "none"), seen


def test_the_value_of_knowing_an_edge_is_that_of_planning_for_each_answer(valve):
    posterior, build, seen = valve
    table, fits = (
        bd.diagnostics.uncertain_edges(posterior),
        by_enumeration(posterior.declared, build, seen)[2],
    )
    policies = [
        bd.Policy.local(posterior.declared, lambda node, _, a=a: a * (node == "valve")) for a in (0, 1)
    ]
    worth = np.array([[weight * bd.evaluate(fit.mean(), one) for one in policies] for weight, fit in fits])
    there = np.array(["valve" in fit.structure.scope("tank") for _, fit in fits])
    expected = worth[there].sum(0).max() + worth[~there].sum(0).max() - worth.sum(0).max()
    assert expected > 0.01
    assert table["value_of_knowing"].to_dict() == pytest.approx(
        {("valve", "tank"): expected, ("valve", "lamp"): 0}, abs=1e-6
    )


def test_the_report_names_the_edge_that_matters(valve):
    name, _, build = sections.sections(valve[0], None)[0]
    content = build()
    assert name == "parents"
    assert re.search(r"leave 2 open. valve → tank \(\d+%\) matters most", content.finding)
    assert len(content.figure.axes[0].collections[0].get_segments()) == 2


def test_updates_over_graphs_are_calibrated():
    ranks = bd.diagnostics.calibration(unsure(2, 2, "none"), PLAIN, replications=40, episodes=10)
    assert not ranks["failed"].any()


def test_a_run_shows_its_edges_sharpening():
    river = bd.problems.river_swim(2, horizon=3)
    graph = river.structure.to_graph()
    structure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="earlier")
    result = bd.run(river, {"unsure": bd.PSGRL(PLAIN, structure)}, episodes=200, seeds=1)
    history = bd.diagnostics.edge_history(result, "unsure")
    np.testing.assert_allclose(history[0], 1 / 3)
    assert history.loc[(0, 2), 200] < 0.1
    assert "on 1 of 1 candidate edge" in sections.sharpening(result, "unsure", 0).finding
