"""One node's table, against closed forms."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_damdp as bd
from bayes_damdp.posterior import tables
from bayes_damdp.priors import Dirichlet, Hierarchical, Normal
from tests.reference import chain, random_log, random_tables

PLAIN = bd.Priors(Dirichlet(1.0), Normal(0.1, loc=0, scale=1))
TRUTH = random_tables(chain(), 0, zeros=0)
LOG = random_log(TRUTH.structure.to_graph(), TRUTH, 30)


def test_transitions_are_the_beta_marginals_of_the_counts_of_the_whole_class(monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_VALUES", 20_000)
    posterior = bd.fit(TRUTH.structure, LOG, PLAIN)
    table, (states, actions, *_) = posterior.table(2, draws=4000), posterior.episodes
    assert list(table) == ["state of 1", "action of 1", "state of 2", "count", "mean", "sd", "5%", "95%"]
    counts = np.zeros((3, 2, 3))
    np.add.at(counts, (states[:, :2], actions[:, :2], states[:, 1:]), 1)
    state, action, following = table.iloc[:, :3].to_numpy().T
    own = counts[state, action, following]
    exact = stats.beta(1 + own, 2 + counts.sum(-1)[state, action] - own)
    np.testing.assert_array_equal(table["count"], own)
    np.testing.assert_allclose(table["mean"], exact.mean())
    np.testing.assert_allclose(table["sd"], exact.std(), rtol=0.07)
    np.testing.assert_allclose(table[["5%", "95%"]].T, exact.interval(0.9), atol=0.03)


def test_under_a_hierarchy_each_node_has_its_own_rewards():
    posterior = bd.fit(TRUTH.structure, LOG, bd.Priors(Dirichlet(1.0), Hierarchical()))
    for node in 0, 2:
        table = posterior.table(node, "reward", draws=20)
        seen = table.set_index([f"state of {node}", f"action of {node}"])["count"]
        assert (
            seen[seen > 0].to_dict() == LOG[LOG["node"] == node].groupby(["state", "action"]).size().to_dict()
        )
        np.testing.assert_allclose(table["mean"], posterior.mean().rewards[node].ravel())


def test_only_what_can_happen_has_a_row_and_a_payoff_is_certain():
    graph = nx.DiGraph([("a", "b")])
    graph.add_nodes_from(
        graph, states=["new", "old", "sold"], actions=["keep", "fix"], terminal={"sold": 0.7}
    )
    graph.nodes["a"]["legal"] = [[1, 0], [1, 1], [1, 1]]
    posterior = bd.Posterior(bd.Structure(graph, share="spaces", reward_range=(0, 1)))
    moves, paid = posterior.table("b", draws=20), posterior.table("b", "reward", draws=20)
    totals = moves.groupby(["state of a", "action of a"])["mean"].sum().to_dict()
    assert totals == pytest.approx({("new", "keep"): 1, ("old", "keep"): 1, ("old", "fix"): 1})
    assert set(moves["state of b"]) == set(paid["state of b"]) == {"new", "old", "sold"}
    sold = paid[paid["state of b"] == "sold"]
    assert sold[["mean", "sd", "5%", "95%"]].drop_duplicates().to_numpy().tolist() == [[0.7, 0, 0.7, 0.7]]
    assert posterior.table("a", draws=20)["state of a"].tolist() == ["new", "old", "sold"]


def test_a_signal_is_named_after_its_parent():
    graph = nx.DiGraph()
    graph.add_nodes_from("ab", states=2, actions=2)
    graph.add_edge("a", "b", signal=[[0, 0], [0, 2]], signals=3)
    table = bd.Posterior(bd.Structure(graph, share="none", reward_range=(0, 1)), PLAIN).table("b", draws=2)
    assert table["signal from a"].tolist() == [0, 0, 2, 2]


def test_a_factored_table_has_its_scope_for_headings():
    scopes = {"count": ["count", "order"]}, {"sales": ["count"]}
    structure = bd.FactoredStructure(
        {"count": ["few", "many"]}, {"order": 2}, *scopes, share="none", reward_range=(0, 1)
    )
    log = pd.DataFrame({"count": ["few", "many", "many"], "order": [1, 0, 0], "sales": [0.2, 0.9, 0.7]})
    posterior = bd.fit(structure, log, PLAIN)
    moves = posterior.table("count", draws=2).set_index(["count_", "order", "next count"])
    assert moves.loc[("few", 1, "many"), ["count", "mean"]].tolist() == pytest.approx([1, 2 / 3])
    np.testing.assert_allclose(posterior.table("sales", draws=2)["mean"], [20 / 101, 160 / 201])
    assert posterior.mean().transitions["count"][0, 1, 1] == pytest.approx(2 / 3)
    with pytest.raises(bd.InputError, match="unknown reward term 'count'"):
        posterior.table("count", "reward")


def test_a_class_can_be_named_and_what_says_nothing_is_left_out():
    graph = nx.path_graph(3, nx.DiGraph)
    graph.add_nodes_from(graph, states=2, actions=1)
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    name = structure.transition_class[1]
    posterior = bd.Posterior(structure, bd.Priors(by_class={name: Dirichlet(support=[[[1, 1]], [[0, 1]]])}))
    table = posterior.table(name, draws=2)
    assert table.iloc[:, :4].to_dict("list") == {
        "parent_state": [0, 0, 1],
        "state": [0, 1, 1],
        "count": [0, 0, 0],
        "mean": [0.5, 0.5, 1],
    }


def test_mistakes_are_named():
    posterior = bd.Posterior(TRUTH.structure, PLAIN)
    with pytest.raises(bd.InputError, match="unknown node 7"):
        posterior.table(7)
    with pytest.raises(bd.InputError, match="nearest is 'reward'"):
        posterior.table(1, "rewards")
    with pytest.raises(bd.InputError, match="fewer draws"):
        posterior.table(1, draws=10**8)


def test_a_model_finds_tables_by_node_and_lists_them_by_class():
    model = pickle.loads(pickle.dumps(TRUTH))
    assert list(model.transitions) == ["transition_1_2", "initial_0"]
    assert model.transitions[2] is model.transitions.get("1") is model.transitions["P(3|3x2)"]
    assert (0 in model.rewards, 3 in model.rewards, model.rewards.get(3)) == (True, False, None)
    with pytest.raises(KeyError):
        model.rewards["P(3|3x2)"]
