import math

import numpy as np
import pytest
from scipy.optimize import linprog

import bayes_damdp as bd
from bayes_damdp.model import FactoredMDP
from bayes_damdp.planning import stationary
from bayes_damdp.planning.stationary.approximate import bound
from bayes_damdp.planning.stationary.approximate.bound import upper_bound
from bayes_damdp.planning.stationary.objective import Objective
from tests.factored.listed import (
    TANGLED,
    induction,
    joint,
    linear_programme,
    listed,
    one_factor,
    random_model,
)

HERE = np.eye(3)


def test_instance_1_has_its_published_values():
    model = bd.problems.named("sysadmin1")
    solution = bd.plan(model)
    assert solution.exact
    assert solution.value <= 8.452381009021614 <= solution.upper_bound < solution.value + 1e-8
    assert bd.bias_span(model) == pytest.approx(57.2669158)
    assert bd.plan(model, horizon=40).value == pytest.approx(342.6804636799682, rel=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_random_models_agree_with_a_flat_linear_programme(seed):
    model = random_model(TANGLED, seed, concentration=0.3)
    moves, pay = listed(model)
    solution = bd.plan(model)
    assert solution.value == pytest.approx(linear_programme(moves, pay), rel=1e-7)
    bias = solution.bias.ravel()
    np.testing.assert_allclose((pay + moves @ bias).max(1), solution.value + bias, atol=1e-8)
    assert bd.evaluate(model, solution.policy) == pytest.approx(solution.value)
    assert bd.bias_span(model) <= bd.factored_span(model) <= 3 * bd.bias_span(model)
    assert bd.plan(model, horizon=5).value == pytest.approx(induction(moves, pay, 5)[0])


def test_a_policy_acts_by_label_and_is_evaluated_in_another_model():
    planned, other = random_model(TANGLED, 0), random_model(TANGLED, 1)
    policy, (moves, pay) = bd.plan(planned, horizon=5).policy, listed(other)
    value, actions = np.zeros(len(pay)), [(u, v) for u in range(3) for v in ("left", "right")]
    for step in reversed(range(5)):
        states = ({"a": ["off", "on"][a], "b": b, "c": c, "fixed": 0} for a, b, c in joint((2, 3, 2)))
        chosen = [actions.index(tuple(policy.act(step, state).values())) for state in states]
        value = (pay + moves @ value)[np.arange(len(pay)), chosen]
    assert bd.evaluate(other, policy) == pytest.approx(value[0])
    estimate = stationary.simulate(other, policy)
    assert abs(estimate - value[0]) < 4 * estimate.standard_error
    with pytest.raises(bd.InputError, match="the step"):
        policy.act(5, TANGLED.initial)
    with pytest.raises(bd.InputError, match="'b' is missing"):
        policy.act(0, {"a": "on"})
    with pytest.raises(bd.InputError, match="other variables"):
        bd.evaluate(bd.problems.cycles(), policy)


def test_a_users_function_of_the_states_is_a_policy():
    def choose(states):
        return {"u": states["b"], "v": "left" if states["a"] == "on" else "right"}

    model = random_model(TANGLED, 0)
    chosen = np.array([2 * b + 1 - a for a, b, _ in joint((2, 3, 2))])
    moves, pay = (table[np.arange(12), chosen][:, None] for table in listed(model))
    for horizon, value in (None, linear_programme(moves, pay)), (5, induction(moves, pay, 5)[0]):
        policy = bd.FactoredPolicy.from_function(TANGLED, choose, horizon)
        assert bd.evaluate(model, policy) == pytest.approx(value)
    with pytest.raises(bd.InputError, match="'v' is missing"):
        bd.FactoredPolicy.from_function(TANGLED, lambda states: {"u": 0})


def test_a_periodic_chain_converges():
    model = one_factor(np.stack([np.roll(HERE, 1, 1)] * 2, 1), [[1, 0], [0, 0], [0, 0]])
    assert bd.plan(model).value == pytest.approx(1 / 3)
    assert bd.diameter(model) == pytest.approx(2)


def test_a_transient_state_pays_nothing_in_the_long_run():
    model = one_factor([[[0.999, 0.001, 0]] * 2, HERE[1:], HERE[1:]], [[1, 1], [0.2, 0], [0, 0.5]])
    assert bd.plan(model).value == pytest.approx(0.5)
    assert bd.diameter(model) == math.inf


def test_a_model_that_mixes_very_slowly_is_solved():
    switch, advantage = 1e-8, 5e-9
    model = bd.problems.jao(4 / switch, advantage=advantage)
    assert bd.plan(model).value == pytest.approx((switch + advantage) / (2 * switch + advantage))


def test_a_costly_way_to_a_better_state_is_found():
    model = one_factor([HERE[:2], HERE[[2, 2]], HERE[[2, 2]]], [[0.99, 0], [-100, -100], [1, 1]])
    assert bd.plan(model).value == pytest.approx(1)


def test_a_gain_that_depends_on_the_start_is_the_starts():
    moves, pay = [HERE[1:], HERE[[1, 1]], HERE[[2, 2]]], [[0, 0], [0.3, 0.1], [0.9, 0.9]]
    solution = bd.plan(one_factor(moves, pay, start=1))
    assert solution.value == pytest.approx(0.3)
    assert np.isnan(solution.bias).tolist() == [True, False, True]
    assert bd.plan(one_factor(moves, pay)).values == pytest.approx([0.9, 0.3, 0.9])


def test_the_unit_and_origin_of_reward_change_nothing():
    model = random_model(TANGLED, 2)
    moved = FactoredMDP(TANGLED, model.transitions, {k: 1 + r * 1e-6 for k, r in model.rewards.items()})
    assert (bd.plan(moved).value - 3) * 1e6 == pytest.approx(bd.plan(model).value)


@pytest.mark.parametrize("seed", range(4))
def test_the_diameter_is_the_longest_of_every_targets_hitting_times(seed):
    model = random_model(TANGLED, seed, concentration=0.5)
    moves, longest = listed(model)[0], 0
    for target in range(12):
        slopes = (np.eye(12)[:, None] - moves).reshape(-1, 12)
        others = np.repeat(np.arange(12) != target, moves.shape[1])
        bounds = [(0, 0 if state == target else None) for state in range(12)]
        times = linprog(-np.ones(12), slopes[others], np.ones(others.sum()), bounds=bounds).x
        longest = max(longest, times.max())
    assert bd.diameter(model) == pytest.approx(longest, rel=1e-4)


def test_the_product_of_cycles_has_a_small_span_and_no_diameter():
    model = bd.problems.cycles()
    assert bd.plan(model).value == pytest.approx(1)
    assert bd.diameter(model) == math.inf
    assert bd.bias_span(model) == pytest.approx(2)
    assert bd.factored_span(model) == pytest.approx(2)
    assert 100 < bd.diameter(bd.problems.cycles(stay=0.005)) < math.inf


@pytest.mark.parametrize(("copies", "pairs"), [(1, 1), (2, 1), (1, 6)])
def test_the_lower_bound_family_has_its_closed_forms(copies, pairs):
    model, switch = bd.problems.jao(40, copies=copies, pairs=pairs, advantage=0.02), 0.1
    assert bd.plan(model).value == pytest.approx(copies * (switch + 0.02) / (2 * switch + 0.02))
    if pairs == 1:
        assert bd.bias_span(model) == pytest.approx(copies / (2 * switch + 0.02))
    if copies == 1:
        # With six pairs, the longest way leaves a pair, takes three moves in the tree, and enters a pair.
        assert bd.diameter(model) == pytest.approx(10 if pairs == 1 else 23)


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_is_valid_and_near_the_approximate_programmes(seed, monkeypatch):
    model = random_model(TANGLED, seed)
    moves, pay = listed(model)
    states = np.array(joint((2, 3, 2)))
    best = linear_programme(moves, pay, 1.0 * (states[:, [0, 1, 1, 2]] == [1, 1, 2, 1]))
    assert best - 1e-7 <= (by_case := upper_bound(model, Objective())) <= 1.02 * best
    assert induction(moves, pay, 9)[0] <= upper_bound(model, Objective(9)) < 9 * best + 2
    monkeypatch.setattr(bound, "MAX_SHARES", 1)
    assert by_case - 1e-7 <= upper_bound(model, Objective()) <= 1.05 * best


def test_a_simulated_gain_waits_for_the_system_to_forget_its_start(monkeypatch):
    wearing_out = one_factor([[[0.999, 0.001, 0]], HERE[[2]], HERE[[1]]], [[1], [0], [0.5]])
    policy = bd.plan(wearing_out).policy
    estimate = stationary.simulate(wearing_out, policy)
    assert estimate == pytest.approx(0.25, abs=4 * estimate.standard_error + 0.005)
    periodic = one_factor(np.roll(np.eye(7), 1, 1)[:, None], np.eye(7, 1))
    assert stationary.simulate(periodic, bd.plan(periodic).policy) == pytest.approx(1 / 7, abs=1e-3)
    monkeypatch.setattr(stationary.simulation, "MAX_STRETCHES", 2)
    with pytest.raises(bd.InputError, match="settles too slowly"):
        stationary.simulate(wearing_out, policy)


def test_too_many_states_are_refused_before_any_table_is_built():
    with pytest.raises(bd.InputError, match="1e17 cells"):
        bd.plan(bd.problems.named("sysadmin10"), method="exact")
