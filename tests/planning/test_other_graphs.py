import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.planning.stationary.exact.bellman import bellman
from tests.reference import context, random_graph, random_tables


def by_histories(graph, model, policy):
    """The policy's value, by recursion over whole histories."""
    structure = model.structure

    def value(layer, states, actions, waiting):
        if waiting:
            name, *rest = waiting
            row = model.transitions[name][context(graph, structure, name, states, actions)]
            return sum(p * value(layer, states | {name: s}, actions, rest) for s, p in enumerate(row) if p)
        taken = policy.act(layer, states, actions)
        earned = sum(model.rewards[name][states[name], action] for name, action in taken.items())
        if layer + 1 == len(structure.layers):
            return earned
        return earned + value(layer + 1, states, actions | taken, structure.layers[layer + 1])

    return value(0, {}, {}, structure.layers[0])


@given(st.integers(0, 10_000))
@settings(max_examples=30, deadline=None)
def test_a_policy_is_valued_on_a_graph_with_other_edges(seed):
    graph, rng = random_graph(seed), np.random.default_rng(seed)
    other = graph.copy()
    other.remove_edges_from([edge for edge in graph.edges if rng.random() < 0.5])
    models = [
        random_tables(bd.Structure(one, share="none", reward_range=(0, 1)), seed) for one in (graph, other)
    ]
    for wired, truth, planned in zip((graph, other), models, models[::-1], strict=True):
        policy = bd.plan(planned).policy
        assert bd.evaluate(truth, policy) == pytest.approx(by_histories(wired, truth, policy), abs=1e-6)


def test_scopes_over_every_state_are_backed_up_by_a_matrix_product():
    sparse = bd.problems.sysadmin(bd.problems.ring(8))
    machines = list(sparse.structure.states)
    full = sparse.structure.with_edges([(u, v) for u in machines for v in machines], apart=machines)
    assert bellman(full).work < 2**8 * 9 * 2**8 / 4
    value = np.random.default_rng(0).random(2**8)
    found = (
        bellman(one).expect(bellman(one).moves(jnp.asarray(one.restate(sparse))), jnp.asarray(value))
        for one in (sparse.structure, full)
    )
    np.testing.assert_allclose(*found, rtol=1e-5)
