import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.planning.finite import evaluation, search
from bayes_damdp.planning.finite.bounded import BoundedPlanner
from bayes_damdp.planning.finite.search import SearchPolicy
from experiments.benchmarks.graphs import lattice, random_problem
from tests.reference import brute_force, random_mdp, random_tables, uniform_graph

seeds, limits = st.integers(0, 10**6), st.sampled_from([1, 4, 12, 40, 10**6])


@settings(max_examples=150)
@given(seeds, limits)
def test_the_bound_holds_for_any_shifts_and_is_exact_without_splits(seed, max_cells):
    mdp = random_mdp(seed, 9)[1]
    split, optimum = BoundedPlanner(mdp.structure, max_cells), bd.plan(mdp).value
    bound, _ = split.one_pass.run(np, {"model": mdp.vector})
    assert bound >= optimum - 1e-9
    if not any(backup.shifts for backup in split.backups):
        assert bound == pytest.approx(optimum)
        return
    start, _, finish = split.tightening
    shifts = start.run(np, {"model": mdp.vector})[1]
    assert finish.run(np, {"model": mdp.vector, "shifts": shifts})[0] == pytest.approx(bound)
    wrong = shifts + np.random.default_rng(seed).normal(0, 0.1, shifts.shape)
    assert finish.run(np, {"model": mdp.vector, "shifts": wrong})[0] >= optimum - 1e-9


@settings(max_examples=60)
@given(seeds, limits)
def test_the_smooth_bounds_gradient_matches_finite_differences(seed, max_cells):
    mdp = random_mdp(seed, 9)[1]
    split = BoundedPlanner(mdp.structure, max_cells)
    if any(backup.shifts for backup in split.backups):
        start, smooth, _ = split.tightening
        shifts, direction = np.random.default_rng(seed).normal(size=(2, start.output_size))
        values = [
            smooth({"model": mdp.vector, "shifts": shifts + step * direction})[0] for step in (-1e-5, 1e-5)
        ]
        gradient = smooth({"model": mdp.vector, "shifts": shifts})[1]
        assert gradient @ direction == pytest.approx(np.diff(values)[0] / 2e-5, abs=1e-6)


@pytest.mark.parametrize(("seed", "max_cells"), [(4, 1), (13, 4), (22, 2)])
def test_the_policys_value_the_optimum_and_the_bound_are_in_order(seed, max_cells):
    graph, mdp = random_mdp(seed, 8)
    solution, optimum = bd.plan(mdp, method="bounded", max_cells=max_cells), bd.plan(mdp).value
    true_value = brute_force(graph, mdp, solution.policy)
    assert not solution.exact
    assert true_value - 1e-9 <= optimum <= solution.upper_bound + 1e-9
    assert abs(solution.value - true_value) <= 4 * solution.standard_error + 1e-6


@pytest.mark.parametrize("seed", [5, 13, 37])
def test_searching_unsplit_tables_finds_the_optimal_actions(seed):
    graph, mdp = random_mdp(seed, 8)
    split = BoundedPlanner(mdp.structure, 10**6)
    policy = SearchPolicy(split.one_pass.run(np, {"model": mdp.vector})[1], split.search)
    assert brute_force(graph, mdp, policy) == pytest.approx(bd.plan(mdp).value, rel=1e-6)


def test_one_table_over_many_actions_is_searched_exactly_and_does_not_pad_the_rest():
    graph = nx.DiGraph([*((parent, "hub") for parent in range(5)), (5, "hub2"), ("hub", "end")])
    mdp = random_problem(graph)
    split = BoundedPlanner(mdp.structure, 10**6)
    policy = SearchPolicy(split.one_pass.run(np, {"model": mdp.vector})[1], split.search)
    roots = dict.fromkeys(range(6), 0)
    assert policy.act(0, roots) == bd.plan(mdp).policy.act(0, roots)
    assert split.search.work < 3**5 * split.search.steps.slots.size / 2


def test_the_errors_of_simulated_posterior_draws_average_out():
    graph, mdp = random_mdp(4, 8)
    policy = bd.plan(mdp, method="bounded", max_cells=1).policy
    certain = bd.Priors(bd.priors.Known(mdp.transitions), bd.priors.Known(mdp.rewards))
    values = bd.evaluate(bd.Posterior(mdp.structure, certain), policy, draws=25)
    assert 0.5 < values.std() / values.standard_error < 1.5
    assert abs(values.mean() - brute_force(graph, mdp, policy)) < 4 * values.standard_error / 5


def test_a_search_that_must_split_still_takes_legal_actions(monkeypatch):
    monkeypatch.setattr(search, "MAX_JOINT_ACTIONS", 1)
    problem = bd.problems.named("diamond9")
    solution = bd.plan(problem, method="bounded", max_cells=3)
    assert solution.value == pytest.approx(6.1902, abs=4 * solution.standard_error)
    assert sum(solution.policy.act(2, {4: 0, 5: 1, 6: 1})[5]) == 1


@pytest.mark.usefixtures("optimised")
def test_larger_tables_narrow_the_gap_until_the_plan_is_exact():
    mdp = random_problem(lattice(5, 8), seed=1)
    optimum = bd.plan(mdp).value
    small, medium, large = (bd.plan(mdp, method="bounded", max_cells=cells) for cells in (243, 6561, 59_049))
    assert small.upper_bound > medium.upper_bound > optimum
    assert medium.upper_bound < 1.01 * optimum
    assert medium.value > 0.995 * optimum
    assert (large.exact, large.value, large.gap) == (True, optimum, 0)
    estimate = bd.evaluate(mdp, medium.policy)
    assert (estimate, estimate.standard_error) == (medium.value, medium.standard_error)
    assert "simulated" in str(estimate)
    draws = bd.evaluate(bd.Posterior(mdp.structure), medium.policy, draws=3)
    assert (draws.shape, "simulated" in repr(draws), draws.standard_error > 0) == ((3,), True, True)


def test_a_bounded_plan_too_large_to_hold_is_refused():
    with pytest.raises(bd.InputError, match="lower max_cells"):
        bd.plan(random_problem(lattice(30, 20)), max_cells=10**8)


def test_a_wide_graph_is_learned_and_its_regret_says_what_it_is(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_EPISODES", 2000)
    mdp = random_problem(lattice(10, 3))
    result = bd.run(mdp, {"psgrl": bd.PSGRL(), "random": bd.Random()}, episodes=300, seeds=2)
    assert "bounded plan" in result.attrs["regret_kind"]
    assert "one bounded pass" in result.attrs["approximations"]
    late = result["regret"][..., -100:].mean(["seed", "episode"])
    assert abs(late.sel(agent="psgrl")) < 0.15 * late.sel(agent="random")
    shortfall = (result["optimal_value"] - result["reward"]).sel(agent="random")
    assert float(late.sel(agent="random")) == pytest.approx(float(shortfall.mean()), rel=0.2)
    learner = bd.Learner(mdp.structure, bd.posterior_of(result, "psgrl"))
    assert set(learner.ask(dict.fromkeys(learner.nodes, 1))) == set(learner.nodes)


def test_a_search_over_too_many_joint_actions_is_refused_before_they_are_listed():
    graph = uniform_graph(nx.DiGraph((parent, "hub") for parent in range(18)), 3, 3)
    nx.set_edge_attributes(graph, 2, "signals")
    nx.set_edge_attributes(graph, dict.fromkeys(graph.edges, np.tri(3, dtype=int)), "signal")
    mdp = random_tables(bd.Structure(graph, share="spaces", reward_range=(0, 1)), 0)
    with pytest.raises(bd.InputError, match=r"18 nodes.* too many to search"):
        bd.plan(mdp)
