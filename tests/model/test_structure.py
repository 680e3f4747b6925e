import json
import random

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.model.graph.reachable import _node_by_node
from tests.reference import brute_force, chain, random_graph, random_mdp, random_tables, uniform_graph

seeds = st.integers(0, 10**6)


def build(graph, share="spaces"):
    return bd.Structure(graph, share=share, reward_range=(0, 1))


def test_layers_follow_the_longest_path_unless_a_node_is_put_later():
    graph = uniform_graph(nx.DiGraph([("a", "b"), ("b", "c"), ("a", "c"), ("late", "d")]))
    graph.nodes["late"]["layer"] = 2
    assert build(graph).layers == (("a",), ("b",), ("c", "late"), ("d",))


def test_nodes_share_when_labels_and_kinds_match():
    graph = uniform_graph(nx.DiGraph([("r", "a"), ("r", "b"), ("r", "far"), ("r", "named"), ("s", "a2")]))
    graph.edges["r", "far"]["kind"] = "10 km/h"
    graph.nodes["named"]["states"] = ["x", "y", "z"]
    classes = build(graph).transition_class
    assert classes["a"] == classes["b"] == classes["a2"]
    assert len({classes[name] for name in ("a", "far", "named", "r", "s")}) == 5
    assert not any("/" in key for key in classes.values())
    assert len(set(build(graph, "none").transition_class.values())) == len(graph)


def test_a_signals_alphabet_enters_the_class_and_its_table_does_not():
    graph = uniform_graph(nx.DiGraph([("r", "a"), ("r", "b"), ("r", "c")]))
    for child, table, size in ("a", np.eye(3, 2), 2), ("b", 1 - np.eye(3, 2), 2), ("c", np.eye(3, 2), 3):
        graph.edges["r", child].update(signal=table, signals=size)
    structure = build(graph)
    classes = structure.transition_class
    assert classes["a"] == classes["b"] != classes["c"]
    assert structure.classes[classes["a"]].shape == (2, 3)


def test_parents_are_ordered_by_slot_then_kind_then_name():
    graph = uniform_graph(nx.DiGraph([("n10", "c"), ("n2", "c"), ("a", "c"), ("z", "c")]))
    graph.edges["a", "c"]["kind"] = "far"
    graph.edges["z", "c"]["slot"] = 1
    assert build(graph).parents["c"] == ("n2", "z", "n10", "a")


@given(seeds)
def test_the_order_of_insertion_changes_nothing(seed):
    graph, shuffled = random_graph(seed), nx.DiGraph()
    shuffled.add_nodes_from(random.Random(seed).sample(list(graph.nodes(data=True)), len(graph)))
    shuffled.add_edges_from(random.Random(seed).sample(list(graph.edges(data=True)), len(graph.edges)))
    one, other = build(graph), build(shuffled)
    assert (one.layers, one.parents, list(one.classes)) == (other.layers, other.parents, list(other.classes))
    first, second = bd.plan(random_tables(one, seed)), bd.plan(random_tables(other, seed))
    assert first.value == second.value
    assert np.array_equal(first.policy.choices, second.policy.choices)


@given(seeds)
def test_a_structure_survives_json(seed):
    structure = build(nx.relabel_nodes(random_graph(seed), {0: (1, "a"), 1: "x/y"}))
    assert bd.Structure.from_json(json.loads(json.dumps(structure.to_json()))) == structure


@given(seeds)
def test_reachable_cells_are_those_that_enumeration_visits(seed):
    graph, mdp = random_mdp(seed)
    layout = mdp.structure.layout
    visited = np.zeros(layout.size, bool)
    brute_force(graph, mdp, visit=lambda key, cell: layout.table(visited, key).__setitem__(cell, True))
    assert np.array_equal(mdp.structure.reachable(mdp.vector).cells, visited)
    assert _node_by_node(mdp.structure.wiring, layout, mdp.structure.conditionals, mdp.vector > 0)[
        visited
    ].all()


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"legal": [[True, False], [False, False], [True, True]]}, "node 'b' has no legal action in state 1"),
        ({"legal": [True, False]}, "legal mask of node 'b' must have shape"),
        ({"states": 0}, "states of node 'b'"),
        ({"states": 10**9}, "states of node 'b'"),
        ({"states": None}, "node 'b' needs the attribute 'states'"),
        ({"actions": [1, "1"]}, "actions of node 'b' repeat"),
        ({"actions": {"x", "y"}}, "ordered list"),
        ({"layer": 0}, "layer of node 'b'"),
        ({"bins": [2, 1]}, "bins of node 'b'.*must increase"),
        ({"reward_class": "x/y"}, "node 'b'.*cannot name a class"),
        ({"reward_class": "same", "transition_class": "same"}, "class 'same' names both"),
    ],
)
def test_a_bad_node_is_named(attributes, message):
    graph = uniform_graph(nx.path_graph("abc", nx.DiGraph))
    graph.nodes["b"].update(attributes)
    with pytest.raises(bd.InputError, match=message):
        build(graph)


@pytest.mark.parametrize(
    "attributes",
    [
        {"signal": np.zeros((3, 2))},
        {"signal": np.full((3, 2), 2), "signals": 2},
        {"signal": [0], "signals": 1},
        {"slot": 1},
    ],
)
def test_a_bad_edge_is_named(attributes):
    graph = uniform_graph(nx.path_graph("abc", nx.DiGraph))
    graph.edges["a", "b"].update(attributes)
    with pytest.raises(bd.InputError, match="edge 'a' -> 'b'"):
        build(graph)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.DiGraph([("a", "b"), ("b", "c"), ("c", "b")]), "cycle: 'b' -> 'c' -> 'b'"),
        (nx.Graph([(0, 1)]), "DiGraph"),
        (nx.MultiDiGraph([(0, 1), (0, 1)]), "parallel edges"),
        (nx.DiGraph(), "from 1 to"),
        (nx.DiGraph([(1, "1")]), "both written '1'"),
        (nx.DiGraph([(parent, "hub") for parent in range(40)]), "node 'hub'"),
    ],
)
def test_a_bad_graph_is_refused(graph, message):
    with pytest.raises(bd.InputError, match=message):
        build(uniform_graph(graph))


@pytest.mark.parametrize("attribute", ["transition_class", "reward_class"])
def test_a_class_whose_members_differ_is_named(attribute):
    graph = uniform_graph(nx.DiGraph([("r", "a"), ("r", "b")]))
    graph.nodes["a"].update({attribute: "pump"})
    graph.nodes["b"].update({attribute: "pump", "states": 4})
    with pytest.raises(bd.InputError, match="class 'pump': nodes 'a' and 'b'"):
        build(graph)


@pytest.mark.parametrize("reward_range", [(1, 1), (0, np.nan), 1, {"other": (0, 1)}, {}])
def test_a_bad_reward_range_is_refused(reward_range):
    with pytest.raises(bd.InputError, match="reward_range"):
        chain(reward_range=reward_range)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": {"P(3|3x2)": np.full((3, 2, 3), 0.3)}}, r"class 'transition_1_2'.*sums to 0.9"),
        ({"transitions": {"P(3|3x2)": np.zeros((3, 2, 3))}}, "sums to 0,"),
        (
            {"transitions": {"P(3|3x2)": np.full((2, 3, 3), 1 / 3)}},
            r"class 'transition_1_2'.*shape \(3, 2, 3\)",
        ),
        ({"transitions": {"P(3|3x2)": np.tile([1.5, -0.5, 0], (3, 2, 1))}}, "negative"),
        ({"transitions": {}}, r"class 'transition_1_2' \(node 1\) is missing"),
        ({"rewards": {"R(3x2)": np.full((3, 2), np.nan)}}, r"class 'reward_all'.*NaN"),
        ({"rewards": {"R(3x3)": np.zeros((3, 2))}}, r"nearest is 'R\(3x2\)'"),
        ({"rewards": {"R(3x2)": dist.Normal(np.zeros(3), 1)}}, r"class 'reward_all'.*shape"),
        ({"initial": {}}, "root 0 has no initial"),
        ({"initial": {0: [0.5, 0, 0]}}, "node 0.*sums to 0.5"),
        ({"initial": {0: [1, 0, 0], 1: [1, 0, 0]}}, "node 1 has parents"),
        ({"reward_noise": -1}, "reward_noise"),
    ],
)
def test_a_bad_table_is_named(change, message):
    good = {
        "transitions": {"P(3|3x2)": np.full((3, 2, 3), 1 / 3)},
        "rewards": {"R(3x2)": np.zeros((3, 2))},
        "initial": {0: [1, 0, 0]},
    }
    with pytest.raises(bd.InputError, match=message):
        bd.DAMDP(chain(), **good | change)


def test_a_table_may_be_given_by_any_node_of_its_class_but_only_one():
    structure, moves = chain(3, states=1, actions=1), {0: [1], 2: [[[1]]]}
    assert bd.DAMDP(structure, moves, {0: [[0.5]], 1: [[0.5]]}).rewards == {"reward_all": 0.5}
    with pytest.raises(bd.InputError, match="which 1 belongs to, was given two different reward tables"):
        bd.DAMDP(structure, moves, {0: [[0.5]], 1: [[0.6]]})
    with pytest.raises(bd.InputError, match="array of numbers, but holds '20%'"):
        bd.DAMDP(structure, moves, {0: [["20%"]]})
    with pytest.raises(bd.InputError, match="must be a number, not '5%'"):
        bd.DAMDP(structure, moves, {0: [[0.5]]}, reward_noise="5%")


def test_more_parents_than_an_array_has_axes_are_refused():
    graph = nx.DiGraph((parent, "hub") for parent in range(33))
    graph.add_nodes_from(graph, states=1, actions=1)
    with pytest.raises(bd.InputError, match="'hub' has too many parents"):
        bd.Structure(graph, share="spaces", reward_range=(0, 1))
    nx.set_edge_attributes(graph, {edge: {"signal": [[0]], "signals": 1} for edge in graph.edges})
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    assert bd.plan(bd.DAMDP.from_vector(structure, np.ones(structure.layout.size))).value == 34
    names = dict.fromkeys(range(70), 1)
    with pytest.raises(bd.InputError, match="has 70 names"):
        bd.FactoredStructure(
            names, {"a": 1}, dict.fromkeys(names, ()), {"r": list(names)}, share="none", reward_range=(0, 1)
        )


def test_indexing_one_large_table_in_many_ways_is_refused_first():
    graph, rng = nx.DiGraph(), np.random.default_rng(0)
    graph.add_nodes_from(range(20), states=2, actions=1)
    for hub in range(20, 220):
        graph.add_node(hub, states=2, actions=1)
        for parent, flipped in enumerate(rng.integers(2, size=20)):
            graph.add_edge(parent, hub, signal=[[flipped], [1 - flipped]], signals=2)
    with pytest.raises(bd.InputError, match="planning would index"):
        _ = bd.Structure(graph, share="spaces", reward_range=(0, 1)).stages
