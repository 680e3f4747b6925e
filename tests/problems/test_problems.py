import json
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import pytest
from quantecon.markov import DiscreteDP, backward_induction
from scipy import sparse

import bayes_damdp as bd
from bayes_damdp.keys import as_key
from bayes_damdp.planning.finite.simulation import play
from tests.reference import chain

CASES = Path(__file__).parents[1] / "cases"
UNEVEN = nx.DiGraph([("s", "a"), ("s", "b"), ("s", "t"), ("a", "b"), ("a", "t"), ("b", "t"), ("well", "b")])
CAPACITY = dict(zip(UNEVEN.edges, [2, 1, 1, 1, 2, 3, 1], strict=True))
FAILURE = dict(zip(UNEVEN.edges, [0.1, 0.5, 0.0, 0.3, 0.2, 0.05, 0.4], strict=True))


@pytest.mark.parametrize("contexts", ["edge", "paper"])
@pytest.mark.parametrize("name", ["chain", "diamond9", "diamond16", "grid3x3"])
def test_named_flows_are_the_authors(name, contexts):
    case, problem = (
        json.loads((CASES / f"maxflow_{name}.json").read_text()),
        bd.problems.named(name, contexts=contexts),
    )
    assert bd.plan(problem).value == pytest.approx(case["optimal_value"], rel=1e-9)
    ours = {str(node): sorted(map(str, parents)) for node, parents in problem.structure.parents.items()}
    assert ours == {node: sorted(entry["parents"]) for node, entry in case["nodes"].items()}


@pytest.mark.parametrize("contexts", ["edge", "paper"])
@pytest.mark.parametrize("failure", [0.2, FAILURE], ids=["shared", "per edge"])
def test_the_flow_simulator_agrees_with_the_model_and_conserves_flow(contexts, failure):
    problem = bd.problems.leaky_flow(UNEVEN, 3, CAPACITY, failure, contexts)
    agent, simulator = bd.Random(), jax.device_put(problem.simulator)
    state = agent.init(problem.structure)
    episodes = jax.jit(jax.vmap(lambda a, b: play(simulator, agent.policy(state, a), b)))(
        *jax.random.split(as_key(0), (2, 40_000))
    )
    np.testing.assert_array_equal(episodes.rewards.sum(1), episodes.states.sum(1) - 6)
    seen = (
        bd.Posterior(problem.structure).whole.observe(bd.Episode(*map(np.asarray, episodes[:3]))).statistics
    )
    layout = problem.structure.layout
    for key, table in problem.model.transitions.items():
        counts = layout.table(seen.count, key)
        visits = counts.sum(-1, keepdims=True)
        assert (
            np.abs(counts - visits * table) <= 5 * np.sqrt(visits * table * (1 - table)) + (table > 0)
        ).all()
    visits = seen.count[: layout.rewards]
    assert (np.abs(seen.mean - problem.model.vector[: layout.rewards]) * visits <= 8 * np.sqrt(visits)).all()


def test_flow_avoids_the_edge_that_fails_and_reads_edge_attributes():
    graph = nx.DiGraph(
        [("s", "good", {"failure": 0.1, "capacity": 1}), ("s", "bad", {"failure": 0.6, "capacity": 2})]
    )
    problem = bd.problems.leaky_flow(graph)
    solution = bd.plan(problem)
    assert solution.value == pytest.approx(0.9 + 0.4)
    assert dict(zip(problem.outgoing["s"], solution.policy.act(0, {"s": 2})["s"], strict=True)) == {
        "good": 1,
        "bad": 1,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"failure": 1.5}, "must be a probability"),
        ({"capacity": 0.5}, "whole number"),
        ({"capacity": {("s", "a"): 1}}, "has no capacity"),
        ({"failure": {("a", "s"): 0.1}}, "unknown edge"),
        ({"contexts": "edges"}, "nearest is 'edge'"),
        ({"supply": 10**6}, "limit is 200"),
    ],
)
def test_a_bad_flow_network_is_refused(options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.problems.leaky_flow(UNEVEN, **options)


@pytest.mark.filterwarnings("ignore:infinite horizon")
def test_an_ordinary_mdp_matches_quantecon():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(9), (9, 8)), rng.random((9, 8))
    expected = backward_induction(DiscreteDP(rewards, transitions, 1.0), 7)[0][0, 2]
    for moves, pay in (transitions, rewards), ([transitions] * 6, [rewards] * 7):
        assert bd.plan(bd.problems.finite_mdp(moves, pay, 7, 2, reward_range=(0, 1))).value == pytest.approx(
            expected
        )


@pytest.mark.filterwarnings("ignore:infinite horizon")
def test_sparse_tables_match_quantecon():
    rng = np.random.default_rng(0)
    moves, by_move = rng.dirichlet(np.ones(4), (4, 4)), rng.random((4, 4, 4))
    pay = (moves * by_move).sum(-1)

    def value(*tables, **settings):
        return bd.plan(bd.problems.finite_mdp(*tables, 5, 2, reward_range=(0, 1), **settings)).value

    def per_action(table):
        return [sparse.csr_matrix(table[:, action]) for action in range(4)]

    expected = backward_induction(DiscreteDP(pay, moves, 1.0), 5)[0][0, 2]
    for tables in (per_action(moves), pay), (per_action(moves), per_action(by_move)), (moves, by_move):
        assert value(*tables) == pytest.approx(expected)
    pairs = np.nonzero(np.tri(4))
    rows = sparse.csr_array(moves[pairs])
    expected = backward_induction(DiscreteDP(pay[pairs], rows, 1.0, *pairs), 5)[0][0, 2]
    assert value(rows[::-1], pay[pairs][::-1], pairs=np.flip(pairs, 1)) == pytest.approx(expected)


CUBE = np.full((3, 3, 3), 1 / 3)


@pytest.mark.parametrize(
    ("moves", "pay", "horizon", "settings", "message"),
    [
        (CUBE, CUBE, 3, {}, "more than one way"),
        ([sparse.eye(3)] * 3, CUBE, 5, {}, "more than one way"),
        (sparse.csr_array(CUBE.reshape(9, 3)), CUBE[0], 5, {}, "needs pairs="),
        ([sparse.eye(2, 3)] * 3, CUBE[0], 5, {}, "for each action"),
        ([sparse.eye(10**5)] * 2, CUBE[0], 5, {}, "more than 100,000,000 cells"),
        (sparse.eye(2), [0, 0], 5, {"pairs": ([0, 0], [1, 1])}, "twice"),
    ],
)
def test_an_unclear_layout_is_refused(moves, pay, horizon, settings, message):
    with pytest.raises(bd.InputError, match=message):
        bd.problems.finite_mdp(moves, pay, horizon, 0, reward_range=(0, 1), **settings)


def test_a_last_axis_of_one_marks_rewards_by_step():
    pay = np.arange(3).reshape(3, 1, 1, 1) * np.ones((3, 3, 1))
    assert bd.plan(bd.problems.finite_mdp(CUBE, pay, 3, 0, reward_range=(0, 2))).value == pytest.approx(3)


def test_a_drawn_problem_pays_what_its_prior_allows():
    priors = bd.Priors(reward=bd.priors.Categorical([0, 1]))
    draw = bd.problems.from_prior(chain(), priors)
    result = bd.run(draw, {"psgrl": bd.PSGRL(priors)}, episodes=300, seeds=3)
    assert set(np.unique(result["reward"])) <= {0, 1, 2, 3}
    assert len(np.unique(result["optimal_value"])) == 3
