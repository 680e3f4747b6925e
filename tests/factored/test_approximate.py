"""Fitted value iteration: its look-ahead against the listed model, and its policies against the optimum."""

import jax
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.planning.stationary.approximate import bound, fitted
from bayes_damdp.planning.stationary.approximate.greedy import maximiser
from bayes_damdp.planning.stationary.approximate.value import features
from bayes_damdp.planning.stationary.lookahead import lookahead
from bayes_damdp.planning.stationary.objective import Objective
from tests.factored.listed import TANGLED, crews, joint, listed, one_factor, random_model

IDLE = bd.FactoredStructure(
    {"a": 2, "fixed": 1},
    {"u": 2, "unused": 2},
    {"a": ["fixed", "u"], "fixed": ["unused"]},
    {"r": ["a"]},
    share="none",
    reward_range=(0, 1),
)
WIDE = bd.FactoredStructure(
    {"a": 3, "b": 2},
    {"u": 6, "v": 6, "w": 4},
    {"a": ["a", "u", "v"], "b": ["a", "w"]},
    {"r": ["b", "v", "w"]},
    share="none",
    reward_range=(0, 1),
)


@pytest.mark.parametrize("structure", [TANGLED, IDLE, WIDE])
def test_looking_ahead_finds_the_best_joint_action(structure):
    model, form, states = (
        random_model(structure, 0),
        features(structure),
        np.array(joint(structure.state_shape)).T,
    )
    weights = np.random.default_rng(0).normal(size=form.size)
    # Where joint actions are too many to try, the search is exact only for a future without products.
    weights[1 + form.inputs :] *= structure is not WIDE

    def future(chances):
        _, singles, pairs = np.split(weights[None], [1, 1 + form.inputs], 1)
        return (chances.weighted(singles) + chances.products(*form.pairs).weighted(pairs))[0] + weights[0]

    @jax.jit
    def best(vector, states):
        return weights @ form(lookahead(structure).indicators(states)), *maximiser(structure)(
            vector, future, states
        )

    (values, actions, most), (moves, pay) = best(model.vector, states), listed(model)
    expected = pay + moves @ values
    np.testing.assert_allclose(most, expected.max(1), atol=1e-5)
    assert actions.T.tolist() == np.array(joint(structure.action_shape))[expected.argmax(1)].tolist()


def test_a_model_is_refused_where_actions_are_tied_too_widely():
    with pytest.raises(bd.InputError, match="1,024 joint actions"):
        maximiser(crews(30, lambda at: {at, 7 * at % 30, (11 * at + 5) % 30, (13 * at + 17) % 30}))


@pytest.mark.parametrize(("name", "horizon"), [("sysadmin1", 40), ("ring5", None)])
def test_the_approximate_policy_is_within_a_percent_of_the_optimum(name, horizon):
    model = bd.problems.named(name)
    solution, optimum = (
        bd.plan(model, horizon=horizon, method="bounded"),
        bd.plan(model, horizon=horizon).value,
    )
    true = bd.evaluate(model, solution.policy)
    assert not solution.exact
    assert 0.99 * optimum <= true <= optimum + 1e-8 <= solution.upper_bound
    assert abs(solution.value - true) < 4 * solution.standard_error


def test_the_network_learns_what_no_table_of_pairs_can():
    """An odd number of three coins pays. One is chosen and two are tossed, a step before they are used."""
    structure = bd.FactoredStructure(
        dict.fromkeys(["a", "b", "c", "next b", "next c"], 2),
        {"choice": 2},
        {"a": ["choice"], "b": ["next b"], "c": ["next c"], "next b": [], "next c": []},
        {"odd": ["a", "b", "c"]},
        share="spaces",
        reward_range=(0, 1),
    )
    moves, odd = {"a": np.eye(2), "next b": [0.5, 0.5]}, np.indices((2, 2, 2)).sum(0) % 2
    model = bd.FactoredMDP(structure, moves, {"odd": odd})
    # No coin and no pair says anything of the total, so tables alone would be right half the time.
    assert bd.evaluate(model, bd.plan(model, horizon=6, method="bounded").policy) > 0.95 * 5


def test_a_failed_fit_gives_way_to_the_best_constant_action(monkeypatch):
    def unfitted(structure, objective, vector, key):
        return fitted.FittedValueState.first(structure, objective)

    monkeypatch.setattr(fitted, "fit", unfitted)
    model = one_factor(np.eye(2)[[[0, 0, 1], [0, 0, 1]]], [[0.2, 0.3, 0], [0, 0, 1]])
    solution = bd.plan(model, horizon=4, method="bounded")
    assert solution.value == pytest.approx(3)
    assert solution.policy.act(0, {"s": 0}) == {"a": 2}


@pytest.mark.parametrize("rows", [0, 10, 30])
def test_the_bound_holds_without_its_largest_tables(rows, monkeypatch):
    model = random_model(TANGLED, 0)
    whole = bound.upper_bound(model, Objective(9))
    monkeypatch.setattr(bound, "MAX_ROWS", rows)
    most = 9 * sum(table.max() for table in model.rewards.values())
    assert whole < bound.upper_bound(model, Objective(9)) <= most + 1e-9
