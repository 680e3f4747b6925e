"""Real states and actions from end to end, against the Riccati equation."""

import json

import jax
import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import bayes_damdp as bd
from bayes_damdp.model import from_text
from bayes_damdp.model.functions.given import Polynomial
from bayes_damdp.model.functions.tabulating import below, tabulate
from bayes_damdp.priors.grid import log_likelihood
from models.inventory import truth

STATES, ACTIONS, LENGTH = bd.Interval(-4, 4), bd.Interval(-3, 3), 3
MOVE = Polynomial({"parent_state": 0.9, "parent_action": 0.5}, 0.2)
PAY = Polynomial({"state*state": -1, "action*action": -0.1}, 0.05)


def chain(**attributes):
    graph = nx.path_graph(LENGTH, nx.DiGraph)
    graph.add_nodes_from(graph, **{"states": STATES, "actions": ACTIONS} | attributes)
    return bd.Structure(graph, share="spaces", reward_range=(-17, 0))


CHAIN = chain()
TRUTH = bd.DAMDP(CHAIN, {1: MOVE}, {0: PAY}, {0: dist.Normal(0, 0.5)})


def riccati(length):
    """Return the first step's gain, the cost per squared state, and the cost of the noise."""
    gain = square = noise = 0
    for _ in range(length):
        noise, gain = noise + square * 0.2**2, 0.45 * square / (0.1 + 0.25 * square)
        square = 1 + 0.81 * square - 0.45 * square * gain
    return gain, square, noise


@pytest.fixture(scope="module")
def log():
    rng, parts = np.random.default_rng(0), []
    state = rng.normal(0, 0.5, 500)
    for node in range(LENGTH):
        action = rng.uniform(-3, 3, 500)
        reward = rng.normal(-(state**2) - 0.1 * action**2, 0.05)
        parts.append(
            pd.DataFrame(
                {"episode": range(500), "node": node, "state": state, "action": action, "reward": reward}
            )
        )
        state = rng.normal(0.9 * state + 0.5 * action, 0.2).clip(-4, 4)
    return pd.concat(parts)


def test_the_plan_is_riccatis_to_within_its_grid_error():
    (gain, square, noise), solution = riccati(LENGTH), bd.plan(TRUTH)
    assert not solution.exact
    assert abs(solution.value + 0.25 * square + noise) < solution.grid_error < 0.002
    for state in -1.234, 0.01, 0.777:
        assert solution.policy.act(0, {0: state})[0] == pytest.approx(-gain * state, abs=0.025)
    assert solution.policy.act(0, {0: 4.5}) == {0: -3}


def test_a_factored_mdp_has_riccatis_gain():
    scopes = {"x": ["x", "u"]}, {"cost": ["x", "u"]}
    structure = bd.FactoredStructure(
        {"x": STATES}, {"u": ACTIONS}, *scopes, share="none", reward_range=(-17, 0), initial={"x": 1.1}
    )
    assert from_text(json.dumps(structure.to_json())) == structure
    tables = {"x": Polynomial({"x": 0.9, "u": 0.5}, 0.2)}, {"cost": Polynomial({"x*x": -1, "u*u": -0.1})}
    (gain, square, _), solution = riccati(100), bd.plan(bd.FactoredMDP(structure, *tables))
    assert solution.value == pytest.approx(-square * 0.2**2, abs=2 * solution.grid_error)
    assert solution.policy.act(0, {"x": 0.777})["u"] == pytest.approx(-gain * 0.777, abs=0.025)


def test_the_defaults_learn_from_the_numbers_and_not_from_the_grid(log):
    posterior = bd.fit(CHAIN, log)
    policy = bd.plan(posterior.mean()).policy
    assert bd.evaluate(TRUTH, policy) > 1.01 * bd.plan(TRUTH).value
    coarse = bd.fit(CHAIN.regridded(3), log).mean().at(points=CHAIN.points)
    np.testing.assert_allclose(coarse.vector, posterior.mean().vector, atol=1e-4)


def test_a_state_at_an_end_counts_as_there_or_beyond():
    seen, entries = np.array([-4, 0.3, 4]), np.zeros(3, int)
    found = log_likelihood(CHAIN.find(0), dist.Normal(1, 3), entries, seen, unread=False, censored=True)
    np.testing.assert_allclose(
        found, [norm.logcdf(-4, 1, 3), norm.logpdf(0.3, 1, 3), norm.logsf(4, 1, 3)], 1e-5
    )


def test_the_inventorys_table_is_that_of_its_demand():
    model, stock = truth(), np.linspace(-15, 15, 33)
    left = model.transitions["stock"][16, 16]  # none in stock, and 10 ordered
    assert left @ stock == pytest.approx(10 - 4, abs=0.005)
    assert left[stock > 11].sum() == 0


def test_a_run_plays_real_numbers_and_a_learner_acts_as_it_did():
    result = bd.run(TRUTH, {"a": bd.PSGRL()}, episodes=60, seeds=1, keep_episodes=True)
    assert result["regret"].values[..., 40:].mean() < 0.1  # doing nothing loses 0.33
    played, learner = bd.runs.log_of(result, "a"), bd.Learner(CHAIN)
    moves = played.state.shift(-1) - 0.9 * played.state - 0.5 * played.action
    assert moves[played.node < LENGTH - 1].std() == pytest.approx(0.2, rel=0.2)
    for row in played[: 3 * LENGTH].itertuples():
        assert learner.ask({row.node: row.state})[row.node] == pytest.approx(row.action, abs=0.02)
        learner.tell({row.node: row.reward}, {row.node: row.action})


@pytest.mark.parametrize(
    "child", [dist.Normal(0.33, 0.4), dist.Normal(0.33, 1e-6), dist.Gamma(4, 4), dist.Delta(0.33)]
)
def test_a_table_keeps_the_mean_of_a_real_state(child):
    table = CHAIN.find(0)
    chances = tabulate(table, child, 1)[0]
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    assert chances @ table.axes[-1].values == pytest.approx(float(child.mean), abs=2e-3)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(-4, 4), min_size=LENGTH, max_size=LENGTH))
def test_interpolating_the_grid_itself_gives_the_numbers_back(numbers):
    grids = CHAIN.grids[0]
    _, found = grids.average(grids.around(np.zeros(LENGTH, int), np.array(numbers)))
    np.testing.assert_allclose(found, numbers, atol=grids.step[0] / 60)


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: bd.Interval(1, 1), "low < high"),
        (lambda: bd.Interval(0, np.inf), "infinite"),
        (lambda: chain(bins=[0]), "takes no bins"),
        (lambda: chain(terminal={0: 1}), "terminal"),
        (lambda: chain(states=2, legal=[[1], [1]]), "no legal mask"),
        (lambda: bd.Learner(CHAIN, agent=bd.Random()).ask({0: 40}), "node 0 is 40, which is far outside"),
        (lambda: CHAIN.model(TRUTH.vector).at(points=5), "one grid"),
        (lambda: bd.DAMDP(CHAIN, {1: PAY}, {0: PAY}, {0: 0.0}), r"asks for at\['state'\]"),
    ],
)
def test_what_an_interval_cannot_do_is_refused(declare, message):
    with pytest.raises(bd.InputError, match=message):
        declare()


def test_the_mass_beyond_an_end_has_a_gradient_at_a_student_ts_centre():
    def chance(loc, df):
        return below(dist.StudentT(df, loc, 0.5), np.ones(1))[0]

    value, (slope, _) = jax.jit(jax.value_and_grad(chance, (0, 1)))(1.0, 4.0)
    np.testing.assert_allclose([value, slope], [0.5, -0.75], rtol=1e-5)
