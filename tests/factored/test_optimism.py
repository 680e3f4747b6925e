from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.agents.factored import DORL, FactoredRmax, FactoredSCAL
from bayes_damdp.agents.factored.confidence import optimistic_model
from bayes_damdp.agents.factored.optimistic import truncate
from bayes_damdp.agents.host import approximation_of
from bayes_damdp.agents.tally import Tally
from bayes_damdp.planning.stationary.exact.bellman import bellman
from bayes_damdp.planning.stationary.exact.gain import solve_gain
from bayes_damdp.planning.stationary.exact.listed import AllStates
from bayes_damdp.priors import Statistics
from tests.factored.listed import TANGLED, contexts, joint, linear_programme, listed, one_factor, random_model

PAID = TANGLED.layout.rewards
optimistic = jax.jit(optimistic_model)


def observed(model, rng):
    """Return a tally of up to a few hundred draws from each context, and none from some."""
    counts = []
    for key, table in TANGLED.classes.items():
        visits = rng.choice([0, 3, 30, 300], table.possible.shape, p=[0.05, 0.15, 0.3, 0.5])
        counts.append(
            (visits if table.kind == "reward" else rng.multinomial(visits, model.transitions[key])).ravel()
        )
    count = np.concatenate(counts)
    mean = rng.binomial(count[:PAID], model.vector[:PAID]) / np.maximum(count[:PAID], 1)
    return Tally(TANGLED, Statistics(count, mean, 0 * mean, np.zeros((PAID, 0))))


def extended_gain(vector, targets):
    return solve_gain(AllStates(bellman(TANGLED, targets), np.asarray(vector, float))).gains[0]


def test_the_extended_gain_is_at_least_the_true_one_whenever_the_truth_is_in_the_set():
    widths, inside = DORL(transition_constant=0.25, reward_constant=0.1).widths(), 0
    for seed in range(80):
        model = random_model(TANGLED, seed)
        vector = np.asarray(optimistic(observed(model, np.random.default_rng(seed)), widths, 100))
        if (vector[:PAID] >= model.vector[:PAID]).all() and (vector[PAID:] <= model.vector[PAID:]).all():
            inside += 1
            true = linear_programme(*listed(model))
            assert true <= extended_gain(vector, "joint") <= extended_gain(vector, "nested") + 1e-6
    assert 20 < inside < 80


@pytest.mark.parametrize("seed", range(3))
def test_the_backup_is_that_of_the_extended_mdp_written_out(seed):
    tally = observed(random_model(TANGLED, seed), np.random.default_rng(seed))
    vector = np.asarray(optimistic(tally, DORL().widths(), 100), float)
    tables = {key: TANGLED.layout.table(vector, key) for key in TANGLED.classes}
    states, moves, pay = joint(TANGLED.state_shape), [], []
    for state, action, targets in product(states, joint(TANGLED.action_shape), states):
        at = contexts(TANGLED, state, action)
        rows = [tables[key][at[name]].copy() for name, key in TANGLED.transition_class.items()]
        for row, target in zip(rows, targets, strict=True):
            row[target] += 1 - row.sum()
        moves.append([np.prod(chances) for chances in product(*rows)])
        pay.append(sum(tables[key][at[name]] for name, key in TANGLED.reward_class.items()))
    expected = linear_programme(np.reshape(moves, (12, -1, 12)), np.reshape(pay, (12, -1)))
    assert extended_gain(vector, "joint") == pytest.approx(expected, rel=1e-7)


def test_the_widths_are_the_documented_ones():
    count, rows = np.zeros(TANGLED.layout.size, int), TANGLED.layout.offsets["P@c"]
    count[0], count[rows : rows + 2] = 400, (100, 300)
    tally = Tally(TANGLED, Statistics(count, np.full(PAID, 0.25), np.zeros(PAID), np.zeros((PAID, 0))))
    vector = optimistic(tally, DORL(transition_constant=0.5, reward_constant=2).widths(), 1000)
    slack = 0.5 * np.log(6 * 4 * 18 * 1000 / 0.05) / 400
    np.testing.assert_allclose(
        vector[rows : rows + 3],
        [0.25 - (slack / 4) ** 0.5 - slack, 0.75 - (slack * 0.75) ** 0.5 - slack, 0],
        1e-5,
    )
    np.testing.assert_allclose(
        vector[:2], [0.25 + (2 * np.log(6 * 3 * 6 * 1000 / 0.05) / 400) ** 0.5, 1], 1e-5
    )


def test_truncation_gives_the_largest_table_within_the_budgets():
    value, budgets = np.random.default_rng(0).random((3, 4, 2)), np.array([0.1, 0.3, 0.05])
    states = np.array(joint(value.shape))
    largest = (value.ravel() + (states[:, None] != states) @ budgets).min(1)
    np.testing.assert_allclose(truncate(jnp.asarray(value), budgets).ravel(), largest, 1e-5)
    assert np.ptp(truncate(jnp.asarray(value), np.array(0.2))) == pytest.approx(0.2)


def test_in_a_state_that_was_cut_the_mixture_is_worth_the_cap():
    # Both actions swap the states and the second pays 1, so the true span is 1/2.
    structure, agent = one_factor([[[0, 1]] * 2, [[1, 0]] * 2], [[0, 0], [0, 1]]).structure, FactoredSCAL(0.2)
    count = np.array([1, 1, 1, 1, 0, 1, 0, 1, 1, 0, 1, 0]) * 10**8
    tally = Tally(structure, Statistics(count, np.array([0, 0, 0, 1.0]), np.zeros(4), np.zeros((4, 0))))
    state = agent.replan(jax.device_put(agent.init(structure)._replace(tally=tally)), None, jnp.int32(10**6))
    assert np.ptp(state.plan.bias) == pytest.approx(0.2, abs=0.01)
    keys = jax.random.split(jax.random.key(0), 4000)
    paying = jax.vmap(lambda key: agent.policy(state, key).choose(0, jnp.array([1]), key))(keys).mean()
    assert paying == pytest.approx(2 * 0.2, abs=0.03)


@pytest.mark.parametrize("agent", [DORL(), FactoredSCAL(1.0), FactoredRmax()])
def test_loud_noise_leaves_no_seed_stuck(agent):
    arms = one_factor([[[1], [1]]], [[0.3, 0.7]])
    noisy = bd.FactoredMDP(arms.structure, arms.transitions, arms.rewards, reward_noise=2)
    regret = bd.run(noisy, {"agent": agent}, steps=8000, seeds=20)["regret"]
    assert regret[..., -4000:].mean("step").max() < 0.2


@pytest.mark.parametrize("agent", [FactoredSCAL(5.0, reward_constant=1e-30), FactoredRmax()])
def test_a_range_that_is_widened_for_a_penalty_changes_no_plan(agent):
    # The first state pays 0.3 for staying, or nothing for moving to the second, which pays 0.4 for staying.
    structure = bd.FactoredStructure(
        {"x": 2}, {"a": 2}, {"x": ["x", "a"]}, {"r": ["x", "a"]}, share="none", reward_range=(-1e9, 1)
    )
    count = np.array([1, 1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 1]) * 10**8
    tally = Tally(structure, Statistics(count, np.array([0.3, 0, 0, 0.4]), np.zeros(4), np.zeros((4, 0))))
    state = agent.replan(jax.device_put(agent.init(structure)._replace(tally=tally)), None, jnp.int32(10**6))
    assert state.plan.policy.choices.tolist() == [[1, 1]]


def test_a_few_equal_rewards_do_not_rule_out_a_coin():
    structure = one_factor([[[1], [1]]], [[0, 1]]).structure
    empty = Tally.empty(structure)
    tails = Tally(structure, empty.statistics._replace(count=np.array([4, 4000, 4, 4000])))
    np.testing.assert_allclose(optimistic(tails, DORL().widths(), 4004)[:2], [1, 0], atol=0.02)


def test_it_says_when_it_plans_the_relaxation():
    small, large = (bd.problems.named(name).structure for name in ("ring3", "ring10"))
    assert not approximation_of(DORL(), small, DORL().init(small))
    assert "relaxation" in approximation_of(DORL(), large, DORL().init(large))
