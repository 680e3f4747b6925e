"""Terminal states, against recursions that know nothing of the added state."""

import json

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.model import Episode
from bayes_damdp.model.graph.episodes import Rows
from bayes_damdp.model.graph.flat import FlatStructure
from bayes_damdp.priors import Centred, Dirichlet, Known, NormalInverseGamma

PAYOFFS = {2: -3.0, 3: 5.0}
PRIORS = bd.Priors(Dirichlet(), NormalInverseGamma())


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


def forked():
    moves = {"b": np.full((2, 2), 0.5), "d": np.full((2,) * 5, 0.5)}
    rewards = {name: np.full((2, 2), pay) for name, pay in zip("abcd", (1, 10, 100, 1000), strict=True)}
    return bd.DAMDP(fork(), moves, rewards, {"a": [0.75, 0.25], "c": [1, 0]})


def test_only_descendants_end():
    assert bd.plan(forked()).value == pytest.approx(100 + 0.75 * 1011 + 0.25 * 7)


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
    for cells in structure.observe(rows).cell, structure.observe(dense).cell:
        found = [structure.layout.locate(cell) for cell in cells[cells >= 0]]
        assert sorted(table.describe(cell) for table, cell in found) == [
            "parent_state=0, parent_action=1, state=3",
            "state=0",
            "state=0, action=1",
            "state=2",
        ]


@pytest.mark.parametrize("make", [chain, forked])
def test_the_flat_problem_has_the_same_value_and_knows_what_payoffs_it_can(make):
    problem = make()
    flat = FlatStructure(problem.structure, problem.structure.reachable(problem.vector).frontiers())
    assert bd.plan(bd.DAMDP.from_vector(flat, flat.restate(problem))).value == pytest.approx(
        bd.plan(problem).value
    )
    assert flat.nodes[0].terminal == ({"(2)": -3, "(3)": 5} if make is chain else {})


def test_a_prior_takes_tables_in_the_users_shapes_and_learns_no_payoff():
    problem, (moves, rewards, _) = chain(), tables(0)
    known = bd.Priors(Dirichlet(np.ones(4)), Known(rewards), {"P": Known(moves)})
    mean = bd.Posterior(problem.structure, known).mean()
    np.testing.assert_allclose(mean.transitions["P"], problem.transitions["P"])
    np.testing.assert_allclose(mean.initial[0], [0.25] * 4 + [0])
    for priors in PRIORS, bd.Priors(Centred(problem), Centred(rewards), {"P": Centred(moves)}):
        posterior = bd.Posterior(problem.structure, priors)
        belief, fixed = posterior.belief(), problem.structure.layout.fixed
        for vector in *posterior.draw_vectors(2, 0), belief.sample(jax.random.key(0)), belief.mean():
            np.testing.assert_allclose(np.asarray(vector)[fixed], problem.vector[fixed])
    drawn = posterior.to_arviz(3).posterior
    assert drawn["state"].values.tolist() == [0, 1, 2, 3]
    assert (drawn["R"].sel(state=3) == 5).all()
    assert not drawn["sd_R"].sel(state=3).any()


def log(*rows):
    return pd.DataFrame([(7, *row) for row in rows], columns=["episode", "node", "state", "action", "reward"])


@pytest.mark.parametrize("ending", [[(1, 3, None, None)], [(1, 3, 1, 5)], [(1, 3, None, None), (3, 3, 0, 0)]])
def test_a_logs_terminal_row_needs_nothing_more(ending):
    posterior = bd.fit(chain().structure, log((0, 0, 1, 0.5), *ending), PRIORS)
    assert posterior.episodes.rewards.tolist() == [[0.5, 5, 0, 0]]
    assert posterior.statistics.count.sum() == 3
    assert posterior.log_counts.rewards_dropped == posterior.log_counts.transitions_dropped == 0


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ([(1, 3, None, 4)], "row 1: .* payoff 5, not 4"),
        ([(1, 3, None, None), (3, 0, 0, 1)], "row 2: .*nothing follows"),
    ],
)
def test_a_log_that_contradicts_a_terminal_state_is_refused(ending, message):
    with pytest.raises(bd.InputError, match=message):
        bd.fit(chain().structure, log((0, 0, 1, 0.5), *ending), PRIORS)


def test_a_learner_skips_the_nodes_that_have_ended():
    learner = bd.Learner(fork(), PRIORS)
    with pytest.raises(bd.InputError, match="has not ended"):
        learner.ask({"a": "[ended]", "c": "low"})
    assert list(learner.ask({"a": "high", "c": "low"})) == ["c"]
    with pytest.raises(bd.InputError, match="payoff 7 in state 'high', not 1"):
        learner.tell({"a": 1, "c": 0.5})
    learner.tell({"c": 0.5})
    assert (learner.episode, learner.last_episode.rewards.sum()) == (1, 7.5)


@pytest.mark.parametrize("wrap", [lambda problem: problem, bd.problems.as_simulator])
def test_a_run_pays_exact_payoffs_and_then_nothing(wrap):
    problem = wrap(chain(reward_noise=1))
    result = bd.run(problem, {"a": bd.PSGRL(PRIORS)}, episodes=60, seeds=1, keep_episodes=True)
    states, _, rewards, *_ = bd.posterior_of(result, "a").episodes
    assert [set(rewards[states == state]) for state in (2, 3, 4)] == [{-3}, {5}, {0}]
    assert ((states[:, :-1] >= 2) == (states[:, 1:] == 4)).all()
    np.testing.assert_allclose(result["reward"].values.ravel(), rewards.sum(1), atol=1e-5)


def test_an_environment_terminates_when_nothing_is_left():
    env, returns = bd.problems.to_gymnasium(forked()), set()
    for seed in range(12):
        env.reset(seed=seed)
        earned, over = [], False
        while not over:
            _, reward, over, *_ = env.step(np.zeros(2, int))
            earned.append(reward)
        returns.add(tuple(earned))
    assert returns == {(107,), (101, 10, 1000)}
