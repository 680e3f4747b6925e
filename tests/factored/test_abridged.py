import jax
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.planning import evaluate_in
from bayes_damdp.planning.stationary.abridged import abridged_gains
from bayes_damdp.planning.stationary.approximate.value import Inputs
from tests.factored.listed import one_factor


def test_short_paths_find_each_draws_gain_within_their_stated_error():
    model = bd.problems.named("ring5")
    layout, policy = model.structure.layout, bd.plan(model).policy
    vectors, rng = np.tile(model.vector, (100, 1)), np.random.default_rng(0)
    rows = vectors[:, layout.rewards :].reshape(100, -1, 2)
    rows[...] = rng.gamma(300 * rows + 0.1)
    rows /= rows.sum(-1, keepdims=True)
    exact = evaluate_in(model.structure, vectors, policy)
    gains = abridged_gains(model.structure, policy, vectors, jax.random.key(0))
    errors = (gains - exact) / gains[0].standard_error
    assert gains[0].standard_error < exact.std() / 3
    assert abs(errors.mean()) < 0.4
    assert 0.7 < errors.std() < 1.3


def test_short_paths_do_not_miss_a_reward_that_comes_late():
    clock = one_factor(np.eye(130)[np.minimum(np.arange(130) + 1, 129), None], np.eye(130)[:, -1:])
    policy = bd.FactoredPolicy.from_function(clock.structure, lambda _: {"a": 0})
    gains = abridged_gains(clock.structure, policy, np.tile(clock.vector, (9, 1)), jax.random.key(0))
    assert gains == pytest.approx([1] * 9, abs=0.01)


@pytest.mark.parametrize("changed", [0, 2, 4, 9])
def test_inputs_that_few_actions_change_are_weighted_as_if_written_out(changed):
    rng = np.random.default_rng(changed)
    values, weights, which = rng.random((40, 3)), rng.normal(size=(4, 20)), np.tile(np.arange(20)[:, None], 5)
    for column in which.T:
        column[rng.permutation(20)[:changed]] = rng.integers(40, size=changed)
    found = jax.jit(lambda values, weights: Inputs(values, which).weighted(weights))(values, weights)
    np.testing.assert_allclose(
        np.broadcast_to(found, (4, 5, 3)), np.tensordot(weights, values[which], 1), atol=1e-5
    )
