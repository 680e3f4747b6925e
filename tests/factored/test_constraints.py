"""Legal actions and budgets, in every planner and policy."""

import jax
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.planning import compiled_plan
from bayes_damdp.planning.stationary import actions
from bayes_damdp.planning.stationary.approximate.bound import upper_bound
from bayes_damdp.planning.stationary.objective import Objective
from tests.factored.listed import allowed, crews, gains, induction, joint, listed, random_model

ONLY_IF_DOWN = [[True, True], [True, False]]


def rationed(machines, limit):
    """Return a ring where few machines can be fixed at once, and the first only if the second is down."""
    budgets = [(limit, {f"fix {at}": [1] for at in range(machines)}), (1, {"fix 1": [0], "fix 2": [1]})]
    return crews(machines, lambda at: [at], legal={"fix 0": ([1], ONLY_IF_DOWN)}, at_most=budgets)


SMALL = rationed(4, 2)
JOINT = np.array(joint((2,) * 4))


@pytest.mark.parametrize("seed", range(4))
def test_exact_plans_and_bounds_agree_with_the_listed_legal_actions(seed):
    model = random_model(SMALL, seed)
    moves, pay = listed(model)
    best = {
        Objective(): gains(moves, pay)[0],
        Objective(5): induction(moves, pay, 5)[0],
        Objective(5, 0.7): induction(moves, pay, 5, 0.7)[0],
        Objective(None, 0.7): induction(moves, pay, 100, 0.7)[0],
    }
    for (horizon, discount), value in best.items():
        solution = bd.plan(model, horizon=horizon, discount=discount)
        assert solution.value == pytest.approx(value, rel=1e-7)
        assert bd.evaluate(model, solution.policy) == pytest.approx(value, rel=1e-7)
        assert np.isfinite(pay[np.arange(16), solution.policy.joint_table()]).all()
        assert value - 1e-7 <= upper_bound(model, Objective(horizon, discount)) < 1.25 * value


def test_the_compiled_plan_gives_illegal_actions_no_value():
    model = random_model(SMALL, 0)
    moves, pay = listed(model)

    @jax.jit
    def planned(vector):
        plan = compiled_plan(SMALL, vector)
        return plan.value, plan.action_values(JOINT[:, None], JOINT)

    gain, values = planned(model.vector)
    assert gain == pytest.approx(gains(moves, pay)[0], rel=1e-4)
    assert (np.isfinite(values) == np.isfinite(pay)).all()


@pytest.mark.parametrize("listing", [True, False])
def test_the_best_action_within_the_budgets_is_found_with_or_without_listing(listing):
    scopes, rng = [(0, 1), (1, 2), (3,)], np.random.default_rng(0)
    tables = actions.listed_actions(SMALL) if listing else actions.EliminatedActions(SMALL, scopes)
    values = rng.normal(size=(sum(tables.sizes), 16)).astype(np.float32)
    totals = np.where([[allowed(SMALL, (*s,), (*a,)) for s in JOINT] for a in JOINT], 0, -np.inf)
    for at, part in enumerate(np.split(values, np.cumsum(tables.sizes)[:-1])):
        scope = list(tables.scopes[at])
        totals += (JOINT[:, None, scope] == tables.actions(at)[:, scope]).all(-1) @ part

    chosen = jax.jit(lambda values: tables.argmax(tables.legal(values, JOINT)))(values)
    assert chosen.tolist() == JOINT[totals.argmax(0)].tolist()


def test_a_budget_over_more_joint_actions_than_can_be_listed_is_spent_on_the_best():
    names, worth = [f"sell {at}" for at in range(8)], np.random.default_rng(0).permutation(8)
    structure = bd.FactoredStructure(
        {"open": 2},
        dict.fromkeys(names, 2),
        {"open": ["open"]},
        {f"pay {at}": [name] for at, name in enumerate(names)},
        share="none",
        reward_range=(0, 8),
        legal={names[worth.argmax()]: (["open"], ONLY_IF_DOWN)},
        at_most=[(4, {name: [1] for name in names})],
    )
    rewards = {f"pay {at}": [0, one] for at, one in enumerate(worth)}
    solution = bd.plan(
        bd.FactoredMDP(structure, {"open": [[0, 1], [1, 0]]}, rewards), horizon=2, method="bounded"
    )
    assert solution.value == pytest.approx(sum(range(4, 8)) + sum(range(3, 7)))
    assert sorted(worth[np.flatnonzero([*solution.policy.act(1, {"open": 1}).values()])]) == [*range(3, 7)]


def test_a_rule_that_breaks_a_constraint_is_refused():
    with pytest.raises(bd.InputError, match="'fix 0': action 1 is illegal where 1 = 1"):
        bd.FactoredPolicy.from_function(SMALL, lambda _: {f"fix {at}": int(at == 0) for at in range(4)})
    with pytest.raises(bd.InputError, match="at most 2"):
        bd.FactoredPolicy.from_function(SMALL, lambda _: {f"fix {at}": int(at > 0) for at in range(4)})
    free = bd.plan(random_model(crews(4, lambda at: [at]), 0), horizon=1).policy
    with pytest.raises(bd.InputError, match="other legal actions or budgets"):
        bd.evaluate(random_model(SMALL, 0), free)
