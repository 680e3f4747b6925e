import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.planning import stationary
from bayes_damdp.planning.finite import evaluation
from tests.factored.listed import (
    TANGLED,
    induction,
    joint,
    linear_programme,
    listed,
    one_factor,
    random_model,
)
from tests.reference import chain, context, random_mdp


def random_chances(structure, seed):
    rng = np.random.default_rng(seed)
    weights = [rng.random(node.legal.shape) * node.legal for node in structure.nodes.values()]
    return [table / table.sum(1, keepdims=True) for table in weights]


def by_enumeration(graph, mdp, tables):
    """The sum, over every episode, of its probability times its reward."""
    structure, total = mdp.structure, 0
    for cells in itertools.product(*(np.argwhere(table) for table in tables)):
        states, actions = (dict(zip(structure.nodes, part, strict=True)) for part in np.transpose(cells))
        chance, reward = 1, 0
        for name, table in zip(structure.nodes, tables, strict=True):
            row = mdp.transitions[structure.transition_class[name]][
                context(graph, structure, name, states, actions)
            ]
            chance *= row[states[name]] * table[states[name], actions[name]]
            reward += mdp.rewards[structure.reward_class[name]][states[name], actions[name]]
        total += chance * reward
    return total


@settings(max_examples=80)
@given(st.integers(0, 10**6))
def test_the_value_on_a_graph_matches_enumeration(seed):
    graph, mdp = random_mdp(seed, 5)
    tables = random_chances(mdp.structure, seed)
    value = bd.evaluate(mdp, bd.Policy.from_probabilities(mdp.structure, tables))
    assert value == pytest.approx(by_enumeration(graph, mdp, tables), rel=1e-12)


def test_simulation_and_a_certain_posterior_agree_with_the_exact_value():
    mdp = random_mdp(4, 8)[1]
    policy = bd.Policy.from_probabilities(mdp.structure, random_chances(mdp.structure, 0))
    exact, simulated = bd.evaluate(mdp, policy), evaluation.simulated_value(mdp, policy, 0)
    assert abs(simulated - exact) < 4 * simulated.standard_error
    certain = bd.Priors(bd.priors.Known(mdp.transitions), bd.priors.Known(mdp.rewards))
    np.testing.assert_allclose(
        bd.evaluate(bd.Posterior(mdp.structure, certain), policy, draws=2), exact, 1e-6
    )


def test_a_function_may_mix_labels_and_probabilities():
    structure = chain(2, ["dry", "wet"], ["rest", "wait", "pump"])
    policy = bd.Policy.local(
        structure, lambda _, state: "rest" if state == "dry" else {"pump": 0.8, "rest": 0.2}
    )
    assert jax.tree.map(np.asarray, policy).table(1).to_dict("list") == {
        "state of 1": ["dry", "wet", "wet"],
        "action": ["rest", "rest", "pump"],
        "probability": [1, 0.2, 0.8],
    }
    rng = np.random.default_rng(0)
    taken = [policy.act(1, {1: "wet"}, seed=rng)[1] for _ in range(1000)]
    assert (taken.count("wait"), taken.count("pump")) == (0, pytest.approx(800, abs=50))
    assert len({policy.act(0, {0: "wet"}, seed=3)[0] for _ in range(50)}) == 1


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({0: 0.5}, "sums to 0.5"),
        ({}, "sums to 0"),
        ({0: 2, 1: -1}, "negative"),
        ({9: 1}, "unknown action"),
        ({0: 0.5, 1: 0.5}, "illegal"),
    ],
)
def test_bad_probabilities_are_refused(choice, message):
    structure = bd.problems.finite_mdp(
        [[[1], [1]]], [[0, 0]], 1, 0, reward_range=(0, 1), legal=[[1, 0]]
    ).structure
    with pytest.raises(bd.InputError, match=message):
        bd.Policy.local(structure, lambda node, state: choice)


@pytest.mark.parametrize("horizon", [None, 5])
def test_the_value_in_a_factored_mdp_is_that_of_the_averaged_chain(horizon):
    def choose(states):
        return {
            "u": {states["b"]: 0.7, (states["b"] + 1) % 3: 0.3},
            "v": {"left": 0.1, "right": 0.9} if states["c"] else "left",
        }

    model, policy = random_model(TANGLED, 0), bd.FactoredPolicy.from_function(TANGLED, choose, horizon)
    chances = np.array(
        [
            np.outer(np.roll([0.7, 0.3, 0], b), [0.1, 0.9] if c else [1, 0]).ravel()
            for _, b, c in joint((2, 3, 2))
        ]
    )
    moves, pay = (np.einsum("sa,sa...->s...", chances, table)[:, None] for table in listed(model))
    expected = induction(moves, pay, horizon)[0] if horizon else linear_programme(moves, pay)
    assert bd.evaluate(model, policy) == pytest.approx(expected)
    simulated = stationary.simulate(model, policy)
    assert abs(simulated - expected) < 4 * simulated.standard_error
    assert policy.table().probability.tolist() == pytest.approx(chances[chances > 0].tolist())
    rng = np.random.default_rng(0)
    taken = [policy.act(0, TANGLED.initial, seed=rng)["u"] for _ in range(300)]
    assert np.bincount(taken).tolist() == pytest.approx([210, 90], abs=30)


def test_a_rare_action_decides_the_gain():
    model = one_factor([np.eye(2), np.eye(2)[::-1]], [[0, 0], [1, 1]])
    policy = bd.FactoredPolicy.from_probabilities(model.structure, [[1 - 3e-6, 3e-6], [1 - 1e-6, 1e-6]])
    assert bd.evaluate(model, policy) == pytest.approx(0.75)


@pytest.mark.parametrize(("choice", "value"), [(1, 0.75), ({0: 0.5, 1: 0.5}, 0.4375)])
def test_no_action_is_asked_for_or_listed_in_a_terminal_state(choice, value):
    moves = [[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]]
    mdp = bd.problems.finite_mdp(moves, np.zeros((2, 2)), 3, 0, reward_range=(0, 1), terminal={1: 1})
    policy = bd.Policy.local(mdp.structure, lambda node, state: {0: choice}[state])
    assert bd.evaluate(mdp, policy) == pytest.approx(value)
    assert set(policy.table(1)["state of 1"]) == {0}
