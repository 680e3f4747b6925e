import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.model import from_text
from tests.reference import random_graph, random_tables, uniform_graph


def layered(*widths, edges=(), share="spaces", **options):
    graph = nx.DiGraph()
    for layer, width in enumerate(widths):
        graph.add_nodes_from((f"{'abcdef'[layer]}{at}" for at in range(width)), layer=layer)
    graph.add_edges_from(edges)
    return bd.Structure(uniform_graph(graph), share=share, reward_range=(0, 1), **options)


def machines(**options):
    scopes = {name: [name, "fix"] for name in "abc"}
    return bd.FactoredStructure(
        dict.fromkeys("abc", 2),
        {"fix": 2},
        scopes,
        {"r": ["a"]},
        share="spaces",
        reward_range=(0, 1),
        **options,
    )


def test_rules_and_lists_name_the_candidates():
    assert layered(1, 1, 1, candidates="previous").candidates.edges == [("a0", "b0"), ("b0", "c0")]
    assert layered(1, 1, 1, candidates="earlier").candidates.parents["c0"] == ("b0", "a0")
    listed = layered(2, 1, edges=[("a0", "b0")], candidates=[("a0", "b0"), ("a1", "b0")])
    assert listed.candidates.edges == [("a1", "b0")]
    assert not layered(2, 1, edges=[("a0", "b0")], candidates="previous", max_parents=1).candidates
    factored = machines(candidates="all", max_parents=1).candidates
    assert (factored.parents["b"], factored.room["b"]) == (("a", "c"), 1)


def test_the_prior_sums_to_one_and_favours_few():
    candidates = layered(5, 1, candidates="previous").candidates
    sizes = [len(one) for one in candidates.sets("b0", candidates.parents["b0"])]
    chances = np.exp([candidates.log_prior("b0", size) for size in sizes])
    assert chances.sum() == pytest.approx(1)
    assert (np.diff(np.bincount(sizes, chances)) < 0).all()


@pytest.mark.parametrize("unsure", [layered(2, 2, candidates="previous"), machines(candidates="all")])
def test_candidates_are_part_of_the_declaration(unsure):
    assert from_text(json.dumps(unsure.to_json())) == unsure != unsure.with_edges([])
    assert unsure.unshare(unsure.classes).candidates == unsure.candidates


@given(st.integers(0, 10_000))
@settings(max_examples=25, deadline=None)
def test_added_edges_give_the_structure_that_states_them_and_change_no_value(seed):
    graph, rng = random_graph(seed), np.random.default_rng(seed)
    sparse = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    pairs = [(parent, child) for child in graph for parent in sparse.possible_parents(child)]
    added = [pair for pair in pairs if pair not in graph.edges and rng.random() < 0.3]
    graph.add_edges_from(added)
    dense = sparse.with_edges(added)
    assert dense == bd.Structure(graph, share="spaces", reward_range=(0, 1))
    for child in graph:
        assert sparse.given(child, dense.scope(child)).signature == dense.conditional(child).signature
    model, apart = random_tables(sparse, seed), sparse.with_edges(added, apart=graph)
    assert apart.same_variables(sparse)
    assert bd.plan(apart.model(apart.restate(model))).value == pytest.approx(bd.plan(model).value, abs=1e-5)


def test_a_table_that_lacks_a_true_parent_is_unknown():
    model = random_tables(layered(1, 1, edges=[("a0", "b0")]), 0)
    bare = layered(1, 1)
    assert np.isnan(bare.layout.table(bare.restate(model), "b0")).all()


def test_a_named_class_divides_by_its_members_parents():
    river = bd.problems.river_swim(horizon=4).structure.with_edges([(0, 2), (0, 3)])
    assert river.transition_class[2] == river.transition_class[3] != river.transition_class[1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: layered(3, candidates="previous"), "give each node a 'layer'"),
        (lambda: layered(1, 1, candidates="all"), "unknown value 'all'"),
        (lambda: layered(1, 1, candidates=[("b0", "a0")]), "earlier layer"),
        (lambda: layered(1, 1, candidates=[("a0", "z")]), "unknown child 'z'"),
        (lambda: layered(1, 1, candidates=("a0", "b0")), "must be a pair"),
        (lambda: layered(1, 1, candidates="previous", max_parents=0), "max_parents"),
        (lambda: layered(60, 1, candidates="previous", max_parents=5), "too many to list.*lower max_parents"),
        (lambda: machines(candidates=[("r", "a")]), "a variable or a signal"),
    ],
)
def test_bad_candidates_are_refused(build, message):
    with pytest.raises(bd.InputError, match=message):
        build()


def test_an_edge_that_could_end_its_child_must_be_certain():
    graph = layered(1, 1).to_graph()
    graph.nodes["a0"]["terminal"] = {0: 1.0}
    with pytest.raises(bd.InputError, match="state the edge"):
        bd.Structure(graph, share="none", reward_range=(0, 1), candidates="previous")
