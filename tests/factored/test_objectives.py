"""Discounts, gains that differ by state, and rules that are valued by simulation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.planning.stationary import simulate
from bayes_damdp.planning.stationary.exact import chain
from bayes_damdp.planning.stationary.solve import step_regrets
from tests.factored.listed import TANGLED, crews, gains, induction, listed, one_factor, random_model

HERE = np.eye(3)
TRAP = [HERE[[1, 2]], HERE[[0, 2]], HERE[[2, 2]]], [[0.5, 1], [0.7, 1], [0.1, 0.1]]


def test_rusts_bus_engine_is_replaced_only_by_a_patient_owner():
    """Group 4 of Rust (1987, table IX), without the shocks to costs."""
    miles, steps = np.arange(90), [0.3919, 0.5953, 0.0128]
    driven = sum(chance * np.eye(90)[np.minimum(miles + step, 89)] for step, chance in enumerate(steps))
    moves = np.stack([driven, driven[0 * miles]], 1)
    model = one_factor(moves, np.stack([-0.002293 * miles, np.full(90, -10.075)], 1))
    patient, hasty = (bd.plan(model, discount=one).policy.table().a.to_numpy() for one in (0.9999, 0.99))
    assert patient.tolist() == (miles >= 74).tolist()
    assert not hasty.any()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([0.5, 0.95]))
def test_chains_with_traps_agree_with_the_multichain_programme_and_with_induction(seed, discount):
    rng = np.random.default_rng(seed)
    moves, pay = np.eye(6)[rng.integers(6, size=(6, 2, 2))].mean(2), rng.random((6, 2))
    moves[4:] = np.eye(6)[4:, None]
    model = one_factor(moves, pay)
    solution, discounted = bd.plan(model), bd.plan(model, discount=discount)
    assert solution.value == pytest.approx(gains(moves, pay)[0])
    assert bd.evaluate(model, solution.policy) == pytest.approx(solution.value)
    assert discounted.values == pytest.approx(induction(moves, pay, 600, discount))
    assert bd.evaluate(model, discounted.policy) == pytest.approx(discounted.values[0])


@pytest.mark.parametrize("eliminating", [True, False])
def test_an_avoidable_trap_is_planned_round(eliminating, monkeypatch):
    monkeypatch.setattr(chain, "MAX_STATES", 3 * eliminating)
    solution = bd.plan(one_factor(*TRAP))
    assert solution.values == pytest.approx([0.6, 0.6, 0.1])
    assert solution.policy.table().a.tolist()[:2] == [0, 0]
    assert bd.plan(one_factor(*TRAP), discount=0.1).policy.act(0, {"s": 0}) == {"a": 1}


def test_each_step_in_a_trap_is_regretted():
    regrets, gain = step_regrets(one_factor(*TRAP))
    assert gain == pytest.approx(0.6)
    np.testing.assert_allclose([*regrets[:2, 0], *regrets[2]], [0, 0, 0.5, 0.5], atol=1e-9)


def test_a_discounted_value_is_simulated_and_can_be_asked_of_any_policy():
    model = random_model(TANGLED, 0)
    policy = bd.plan(model).policy
    moves, pay = (table[np.arange(12), policy.choices[0]] for table in listed(model))
    value = np.linalg.solve(np.eye(12) - 0.9 * moves, pay)[0]
    assert bd.evaluate(model, policy, discount=0.9) == pytest.approx(value)
    estimate = simulate(model, policy, objective=policy.objective._replace(discount=0.9))
    assert abs(estimate - value) < 4 * estimate.standard_error


@pytest.mark.parametrize("discount", [0, 1.5, float("nan"), "high"])
def test_a_bad_discount_is_refused(discount):
    with pytest.raises(bd.InputError, match="discount"):
        bd.plan(one_factor(*TRAP), discount=discount)


def test_a_graph_takes_no_discount():
    with pytest.raises(bd.InputError, match="only a factored MDP"):
        bd.plan(bd.problems.river_swim(2, 2), discount=0.9)


def test_a_rule_is_simulated_where_the_states_are_too_many_to_list():
    def worth(machines):
        def rule(up):
            return {f"fix {at}": 0 if up[at] else {0: 0.5, 1: 0.5} for at in range(machines)}

        structure = crews(machines, lambda at: [at])
        # Every machine has the same tables, and ignores its neighbour.
        moves = np.broadcast_to(np.array([[[1, 0], [0.1, 0.9]], [[0.3, 0.7], [0, 1]]])[:, None], (2,) * 4)
        pay = dict.fromkeys(structure.rewards, ((0.2, 0), (1, 0.8)))
        model = bd.FactoredMDP(structure, dict.fromkeys(structure.states, moves), pay)
        return bd.evaluate(model, bd.FactoredPolicy.from_function(structure, rule, horizon=4))

    estimate = worth(22)
    assert "simulated" in repr(estimate)
    assert estimate == pytest.approx(11 * worth(2), abs=4 * estimate.standard_error)
