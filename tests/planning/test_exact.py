import json
from pathlib import Path

import jax
import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.keys import as_key
from bayes_damdp.planning.finite.exact import LOOP_CELLS, evaluator, fitting_planner, planner
from bayes_damdp.planning.finite.simulation import TableSimulator, play
from bayes_damdp.planning.recorded import program
from bayes_damdp.planning.solve import best_policy
from experiments.benchmarks.graphs import lattice, random_problem
from tests.reference import brute_force, chain, random_mdp, random_tables, uniform_graph

CASES = sorted(Path(__file__).parents[1].glob("cases/*.json"))
seeds = st.integers(0, 10**6)


def load_case(path):
    case, graph = json.loads(path.read_text()), nx.DiGraph()
    for name, node in case["nodes"].items():
        classes = {"transition_class": node["transition"], "reward_class": node["reward"]}
        graph.add_node(name, states=node["states"], actions=node["actions"], **classes)
        graph.add_edges_from((parent, name, {"slot": slot}) for slot, parent in enumerate(node["parents"]))
    initial = {name: node["initial"] for name, node in case["nodes"].items() if not node["parents"]}
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 2))
    return bd.DAMDP(structure, case["transitions"], case["rewards"], initial), case["optimal_value"]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_the_authors_values(path):
    mdp, expected = load_case(path)
    solution = bd.plan(mdp)
    assert (solution.exact, solution.standard_error, solution.upper_bound) == (True, 0, solution.value)
    assert solution.value == pytest.approx(expected, rel=1e-9)
    assert bd.evaluate(mdp, solution.policy) == pytest.approx(expected, rel=1e-9)


@settings(max_examples=200)
@given(seeds)
def test_the_optimum_and_its_policy_match_enumeration(seed):
    graph, mdp = random_mdp(seed)
    solution = bd.plan(mdp)
    assert solution.value == pytest.approx(brute_force(graph, mdp), rel=1e-9)
    assert solution.value == pytest.approx(brute_force(graph, mdp, solution.policy), rel=1e-9)


@given(seeds)
def test_evaluating_a_poor_policy_matches_enumeration(seed):
    graph, mdp = random_mdp(seed)
    policy = bd.plan(random_tables(mdp.structure, seed + 1)).policy
    assert bd.evaluate(mdp, policy) == pytest.approx(brute_force(graph, mdp, policy), rel=1e-9)


def tree(nodes, seed=0):
    rng = np.random.default_rng(seed)
    return uniform_graph(nx.DiGraph((int(rng.integers(child)), child) for child in range(1, nodes)))


def compiled_cases():
    yield from (random_mdp(seed, 8)[1] for seed in (4, 5, 13))
    yield random_tables(chain(12, states=8, actions=7, share="none"), 0)
    yield random_tables(bd.Structure(tree(40), share="none", reward_range=(0, 1)), 0)


@pytest.mark.parametrize("mdp", list(compiled_cases()))
def test_compiled_code_plans_evaluates_and_plays_as_the_host_does(mdp):
    solution, (plans, rules) = bd.plan(mdp), planner(mdp.structure)
    simulator = jax.device_put(TableSimulator.of(mdp))

    @jax.jit
    def compiled(vector, keys):
        value, choices = plans(model=vector)
        returns = jax.lax.map(lambda key: play(simulator, bd.Policy(choices, rules), key).rewards.sum(), keys)
        return value, evaluator(mdp.structure, rules)(model=vector, choices=choices)[0], returns

    value, evaluated, returns = compiled(mdp.vector, jax.random.split(as_key(0), 20_000))
    assert (value, evaluated) == pytest.approx((solution.value, solution.value), rel=1e-5)
    assert abs(returns.mean() - solution.value) < 4 * returns.std() / np.sqrt(len(returns))


def test_a_layer_wider_than_a_wave_is_played_with_all_its_states_known():
    graph = nx.path_graph(range(10, 40), nx.DiGraph)
    graph.add_edges_from((root, 10) for root in range(7))
    mdp = random_tables(
        bd.Structure(uniform_graph(graph, 2, 2), share="none", reward_range=(0, 1)), 0, zeros=0
    )
    policy = bd.plan(mdp).policy
    episodes = jax.jit(jax.vmap(lambda key: play(jax.device_put(TableSimulator.of(mdp)), policy, key)))(
        jax.random.split(as_key(0), 200)
    )
    for states, actions in zip(episodes.states.tolist(), episodes.actions.tolist(), strict=True):
        assert list(policy.act(0, dict(enumerate(states[:7]))).values()) == actions[:7]


def test_a_graph_of_too_many_shapes_runs_on_the_host_inside_compiled_code(monkeypatch):
    mdp = random_mdp(4, 8)[1]
    monkeypatch.setattr(program, "MAX_COMPILED_BATCHES", 0)
    value, choices = jax.jit(lambda vector: planner(mdp.structure)[0](model=vector))(mdp.vector)
    assert value == pytest.approx(bd.plan(mdp).value, rel=1e-5)
    assert np.array_equal(choices, bd.plan(mdp).policy.choices)


def test_rewards_follow_their_numpyro_distribution():
    structure = chain(2, states=1, actions=1)
    rewards = {"R(1x1)": dist.Poisson(np.full((1, 1), 0.7))}
    mdp = bd.DAMDP(structure, {"P(1|1x1)": np.ones((1, 1, 1))}, rewards, {0: [1]})
    solution, simulator = bd.plan(mdp), jax.device_put(TableSimulator.of(mdp))
    paid = jax.jit(jax.vmap(lambda key: play(simulator, solution.policy, key).rewards))(
        jax.random.split(as_key(0), 20_000)
    )
    assert solution.value == pytest.approx(1.4)
    assert np.mean(paid == 0, axis=0) == pytest.approx([np.exp(-0.7)] * 2, abs=0.015)
    assert abs(np.corrcoef(paid.T)[0, 1]) < 0.03


def test_compiled_size_follows_the_shapes_and_work_follows_the_nodes():
    def plans(graph):
        return planner(bd.Structure(uniform_graph(graph), share="none", reward_range=(0, 1)))[0]

    assert plans(nx.path_graph(500, nx.DiGraph)).batches == plans(nx.path_graph(5, nx.DiGraph)).batches
    small, large = plans(tree(200)), plans(tree(2000))
    assert large.work < 12 * small.work
    assert large.batches < 3 * small.batches


def test_every_limit_that_a_graph_fits_shares_one_analysis():
    structure = chain(3, states=3, actions=2)
    assert fitting_planner(structure, LOOP_CELLS) is fitting_planner(structure, 6) is planner(structure)
    assert fitting_planner(structure, 5) is None


def test_a_wide_layer_is_refused_by_name_and_size():
    mdp = random_problem(lattice(30, 3))
    with pytest.raises(bd.InputError, match=r"layer 1 is too wide.* [\d,]+ cells"):
        bd.plan(mdp, method="exact")


def test_many_tables_that_each_fit_are_refused_together():
    mdp = random_problem(nx.disjoint_union_all([lattice(9, 3)] * 3))
    with pytest.raises(bd.InputError, match=r"layer 0 is too wide.* cells together"):
        bd.plan(mdp, method="exact")


def test_acting_uses_labels_and_says_what_it_lacks():
    graph = nx.DiGraph([("a", "b"), ("b", "c"), ("a", "c")])
    mdp = random_tables(
        bd.Structure(uniform_graph(graph, ["low", "high"], [-30, 0]), share="none", reward_range=(0, 1)), 0
    )
    policy = bd.plan(mdp).policy
    for row in policy.table("b").itertuples(index=False):
        state, earlier, seen, action = row
        assert policy.act(1, {"a": seen, "b": state}, {"a": earlier}) == {"b": action}
    with pytest.raises(bd.InputError, match="needs the action taken at node 'a'"):
        policy.act(1, {"a": "low", "b": "low"})
    with pytest.raises(bd.InputError, match="node 'a': unknown state 'lo'; the nearest is 'low'"):
        policy.act(0, {"a": "lo"})


def test_a_table_shows_a_skipping_edge_by_the_value_of_its_signal():
    graph = uniform_graph(nx.DiGraph([("a", "b"), ("b", "c")]), 1, 2)
    graph.add_edge("a", "c", signal=[[3, 1, 1]], signals=4)
    graph.nodes["a"]["actions"], graph.nodes["c"]["states"] = 3, 2
    moves = np.zeros((1, 2, 4, 2))
    moves[0, :, [0, 1, 2, 3]] = [np.eye(2), np.eye(2), np.eye(2), 1 - np.eye(2)]
    structure = bd.Structure(graph, share="none", reward_range=(0, 1))
    assert structure.parents["c"] == ("b", "a")
    rewards = {"a": [[0, 0, 0]], "b": [[0, 0]], "c": [[0, 0], [1, 1]]}
    mdp = bd.DAMDP(structure, {"a": [1], "b": np.ones((1, 3, 1)), "c": moves}, rewards)
    table = bd.plan(mdp).policy.table("b")
    assert table.to_dict("list") == {"signal from a to c": [3, 1], "action": [0, 1]}


def test_a_users_own_policy_is_evaluated_and_one_for_another_graph_refused():
    problem = bd.problems.named("chain")
    one_unit = bd.Policy.local(problem.structure, lambda node, state: min(state, 1) if node < 3 else 0)
    assert bd.evaluate(problem, one_unit) == pytest.approx(0.9 + 0.81)
    with pytest.raises(bd.InputError, match="made for other nodes"):
        bd.evaluate(bd.problems.named("diamond9"), one_unit)
    with pytest.raises(bd.InputError, match="illegal"):
        bd.Policy.local(problem.structure, lambda node, state: 2)


def test_a_learning_loop_keeps_small_differences_between_large_rewards():
    moves, pay = [[[1, 0], [0, 1]]] * 2, 10_000 + np.array([[0.01, 0], [0.04, 0.03]])
    mdp = bd.problems.finite_mdp(moves, pay, 200, 0, reward_range=(10_000, 10_001))
    policy = jax.jit(best_policy, static_argnums=0)(mdp.structure, mdp.vector)
    assert bd.evaluate(mdp, policy) == pytest.approx(bd.plan(mdp).value, abs=1e-6, rel=0)
