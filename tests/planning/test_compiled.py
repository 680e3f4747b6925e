import jax
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.planning import compiled_plan, first_plan, random_policy
from bayes_damdp.planning.stationary.exact import bellman
from tests.factored.listed import TANGLED, joint, linear_programme, listed, random_model
from tests.reference import brute_force, random_mdp


def test_a_graphs_action_values_are_greatest_at_the_best_actions():
    graph, mdp = random_mdp(4, 6)
    wiring = mdp.structure.wiring
    actions = np.array(joint(wiring.action_counts))
    states = np.zeros(len(wiring.nodes), int)

    @jax.jit
    def planned(vector):
        plan = compiled_plan(mdp.structure, vector)
        return plan, [plan.action_values(states, actions, layer) for layer in (0, len(wiring.layers) - 1)]

    plan, (first, last) = planned(mdp.vector)
    assert plan.value == pytest.approx(brute_force(graph, mdp), rel=1e-5)
    roots, leaves = wiring.layers[0], wiring.layers[-1]
    chosen = (actions[:, roots] == plan.policy.choose(0, states)).all(1)
    np.testing.assert_allclose(first[chosen], first.max(), rtol=1e-6)
    legal = np.all([wiring.nodes[at].legal[0, actions[:, at]] for at in leaves], 0)
    paid = mdp.vector[mdp.structure.reward_offsets + actions][:, leaves].sum(1)
    np.testing.assert_allclose(last, np.where(legal, paid, -np.inf), rtol=1e-5)
    drawn = random_policy(mdp.structure, jax.random.key(0))
    assert brute_force(graph, mdp, drawn) <= plan.value + 1e-5


@pytest.mark.parametrize(("cells", "tolerance"), [(10**6, 1e-4), (0, 0.08)])
def test_a_factored_plan_has_the_gain_and_action_values_of_the_flat_model(cells, tolerance, monkeypatch):
    monkeypatch.setattr(bellman, "LOOP_CELLS", cells)
    model, states, actions = random_model(TANGLED, 0), np.array(joint((2, 3, 2, 1))), np.array(joint((3, 2)))

    @jax.jit
    def planned(vector):
        plan = compiled_plan(TANGLED, vector)
        return plan, plan.value, plan.action_values(states[:, None], actions)

    (plan, value, values), (moves, pay) = planned(model.vector), listed(model)
    assert jax.tree.structure(plan) == jax.tree.structure(first_plan(TANGLED))
    assert bool(plan.policy.approximation) == (not cells)
    assert value == pytest.approx(linear_programme(moves, pay), abs=tolerance)
    assert np.ptp(pay + moves @ bd.plan(model).bias.ravel() - values) < 2 * tolerance
