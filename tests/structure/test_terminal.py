"""Terminal states, against recursions that know nothing of the added state."""

import json

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.structure import Episode, observe
from bayes_damdp.structure.episodes import Rows

PAYOFFS = {2: -3.0, 3: 5.0}


def tables(seed):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.ones(4), (4, 2)), rng.normal(size=(4, 2)), rng.dirichlet(np.ones(4))


def chain(seed=0, horizon=4, **settings):
    moves, rewards, start = tables(seed)
    return bd.problems.finite_mdp(
        moves, rewards, horizon, start, reward_range=(-2, 2), terminal=PAYOFFS, **settings
    )


def fork():
    """`a` can end; `b` follows it, `c` does not, and `d` follows both."""
    graph = nx.DiGraph([("a", "b"), ("b", "d"), ("c", "d")])
    graph.add_nodes_from("abcd", states=["low", "high"], actions=2)
    graph.nodes["a"]["terminal"] = {"high": 7}
    graph.edges["a", "b"].update(signal=[[0, 1], [1, 1]], signals=2)
    return bd.Structure(graph, share="none", reward_range=(0, 1))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 5))
def test_the_payoff_is_paid_once_and_nothing_follows(seed, horizon):
    (moves, rewards, start), value = tables(seed), np.zeros(4)
    for _ in range(horizon):
        value = (rewards + moves @ value).max(1)
        value[2:] = list(PAYOFFS.values())
    problem = chain(seed, horizon)
    solution = bd.plan(problem)
    assert solution.value == pytest.approx(start @ value)
    assert bd.evaluate(problem, solution.policy) == pytest.approx(start @ value)


def test_only_descendants_end():
    moves = {"b": np.full((2, 2), 0.5), "d": np.full((2,) * 5, 0.5)}
    rewards = {name: np.full((2, 2), pay) for name, pay in zip("abcd", (1, 10, 100, 1000), strict=True)}
    problem = bd.DAMDP(fork(), moves, rewards, {"a": [0.75, 0.25], "c": [1, 0]})
    assert bd.plan(problem).value == pytest.approx(100 + 0.75 * 1011 + 0.25 * 7)


@pytest.mark.parametrize("build", [fork, lambda: chain(legal=[[1, 0], [1, 1], [0, 0], [0, 1]]).structure])
def test_a_structure_with_terminal_states_survives_json(build):
    structure = build()
    assert bd.Structure.from_json(json.loads(json.dumps(structure.to_json()))) == structure


def test_payoffs_are_part_of_a_structure():
    graph = fork().to_graph()
    graph.nodes["a"]["terminal"] = {"high": 8}
    assert bd.Structure(graph, share="none", reward_range=(0, 1)) != fork()


@pytest.mark.parametrize(
    ("terminal", "message"),
    [
        ({9: 1}, "unknown state"),
        ([1], "to its payoff"),
        ({1: "much"}, "must be a number"),
        ({1: 2}, "payoffs"),
    ],
)
def test_a_mistaken_declaration_is_refused(terminal, message):
    graph = nx.path_graph(2, nx.DiGraph)
    graph.add_nodes_from(graph, states=2, actions=2, terminal={1: 0})
    graph.nodes[1]["terminal"] = terminal
    with pytest.raises(bd.InputError, match=message):
        bd.Structure(graph, share="spaces", reward_range=(0, 1))


def test_episodes_are_completed_and_nothing_fixed_is_observed():
    structure = chain().structure
    seen = Episode(np.array([0, 3, 2, 2]), np.array([1, -1, -1, 1]), np.array([0.5, np.nan, np.nan, 0]))
    rows = Rows(structure, np.array([0, 0, 1, 1]), np.array([0, 1, 0, 2]), seen)
    dense = rows.dense()
    assert dense.states.tolist() == [[0, 3, 4, 4], [2, 4, 4, 4]]
    assert dense.rewards.sum(1).tolist() == [5.5, -3]
    assert rows.ended.tolist() == [False, False, False, True]
    for cells in observe(structure, rows).cell, observe(structure, dense).cell:
        found = [structure.layout.locate(cell) for cell in cells[cells >= 0]]
        assert sorted(table.describe(cell) for table, cell in found) == [
            "parent_state=0, parent_action=1, state=3",
            "state=0",
            "state=0, action=1",
            "state=2",
        ]
