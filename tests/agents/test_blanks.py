"""A learner that is not told every state, against the likelihood with those states summed out."""

import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.priors import Dirichlet, Known
from tests.posterior.test_gaps import (
    GRID,
    PASSED,
    PRIORS,
    assert_posterior,
    hidden_by_its_child,
    log_of,
    pair,
)


@pytest.mark.parametrize("logged", [0, 100])
def test_a_learners_posterior_infers_what_neither_it_nor_its_log_was_told(logged, tmp_path):
    first, second, hidden = hidden_by_its_child(250)
    joint = np.stack([1 - GRID, GRID], 1)[..., None] * PASSED
    exact = np.log(np.where(hidden, joint.sum(1)[:, second], joint[:, first, second])).sum(1)
    log = log_of(first[:logged], second[:logged], hidden[:logged])
    learner = bd.Learner(pair(), bd.fit(pair(), log, PRIORS) if logged else PRIORS)
    for episode in range(logged, 250):
        learner.ask({0: None if hidden[episode] else first[episode]})
        learner.tell({0: 0.0})
        learner.ask({1: second[episode]})
        learner.tell({1: None})
    learner.save(tmp_path / "learner.nc")
    for same in learner, bd.Learner.load(tmp_path / "learner.nc"):
        assert_posterior((table := same.posterior.table(0)).iloc[1], exact)
        assert table["count"].sum() == (~hidden).sum()


def test_an_agent_acts_on_the_likeliest_state_and_a_trajectory_is_filled_in(tmp_path):
    variables = {"x": 2}, {"a": 2}, {"x": ["x"]}, {"r": ["x", "a"]}
    structure = bd.FactoredStructure(*variables, share="none", reward_range=(0, 1))
    learner = bd.Learner(structure, bd.Priors(Dirichlet(1), bd.priors.Normal(0.01, np.eye(2), 0.01)))
    for step in range(60):  # it alternates, and the reward for matching it gives it away
        action = learner.ask({"x": None if step > 20 and step % 3 == 0 else step % 2})["a"]
        assert step < 20 or action == step % 2
        learner.tell({"r": 1.0 * (action == step % 2)})
    learner.save(tmp_path / "learner.nc")
    for same in learner, bd.Learner.load(tmp_path / "learner.nc"):
        np.testing.assert_allclose(
            same.posterior.mean().transitions["x"], [[1 / 32, 31 / 32], [30 / 31, 1 / 31]]
        )


def test_a_blank_is_refused_where_the_agent_cannot_do_without_the_state():
    with pytest.raises(bd.InputError, match="node 0 is blank"):
        bd.Learner(pair(), agent=bd.Random()).ask({0: None})
    graph = pair(actions=2).to_graph()
    graph.nodes[0]["terminal"] = {1: 0.0}
    ending = bd.Structure(graph, share="none", reward_range=(0, 1))
    with pytest.raises(bd.InputError, match="must be known"):
        bd.Learner(ending, bd.Priors(Dirichlet(), Known(np.zeros((2, 2))))).ask({0: None})
