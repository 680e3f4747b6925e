import jax
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.planning.stationary.exact.replanning import ListedPlan


@pytest.mark.parametrize("penalty", [100, 1e9])
def test_a_range_that_holds_a_penalty_does_not_spoil_a_learners_plan(penalty):
    scope = ["s", "a"]
    structure = bd.FactoredStructure(
        {"s": 4}, {"a": 3}, {"s": scope}, {"r": scope}, share="none", reward_range=(-penalty, 1)
    )
    # Two unpaid steps lead to the best reward, and the last state is fined.
    moves = np.eye(4)[[[0, 1, 3], [0, 2, 3], [0, 2, 3], [0, 0, 0]]]
    pay = [[0.5, 0, 1], [0.5, 0, 1], [0.5, 0.9, 1], [-penalty] * 3]
    vector = bd.FactoredMDP(structure, {"s": moves}, {"r": pay}).vector
    plan = jax.jit(ListedPlan.replan)(ListedPlan.first(structure), vector, None, 10_000)
    assert plan.policy.choices[0, :3].tolist() == [1, 1, 1]
