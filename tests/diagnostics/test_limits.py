"""Oversized requests, and graphs whose episodes can end."""

import tracemalloc

import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest

import bayes_damdp as bd
from bayes_damdp.agents import Optimistic
from bayes_damdp.diagnostics import edges, intervals, learned, regret_by_class
from tests.reference import chain

PLAIN = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1))


def peak(function):
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_learned_draws_its_models_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("bayes_damdp.diagnostics.classes.BLOCK_CELLS", 20_000)
    posterior = bd.Posterior(chain(2, 30, 2), PLAIN)
    table, memory = peak(lambda: learned(posterior, draws=1000))
    assert memory < 8 * 1000 * posterior.layout.size / 4
    assert table.loc[posterior.structure.reward_class[0], "prior_sd"] == pytest.approx(1 / 3, rel=0.02)


def vast(classes):
    return dict.fromkeys(classes, dist.Normal(numpyro.sample("x", dist.Normal().expand([10**6])).mean()))


@pytest.mark.parametrize(
    "prior",
    [
        bd.priors.NumPyro(vast),
        bd.priors.Regression(np.ones(20_000)),
        bd.priors.Hierarchical(strengths=np.arange(1, 200_000)),
    ],
)
def test_a_prior_that_would_be_vast_is_refused(prior):
    with pytest.raises(bd.InputError, match="the limit is"):
        bd.Posterior(chain(10, 10, 10), bd.Priors(reward=prior))


def test_too_many_simulated_episodes_are_refused():
    with pytest.raises(bd.InputError, match="simulated visits"):
        regret_by_class(bd.Posterior(chain(), PLAIN), episodes=10**9)


def test_what_a_terminal_state_fixes_is_neither_explored_nor_weighed():
    moves = np.array([[[0.5, 0.5], [0.9, 0.1]], [[0, 1], [0, 1]]])
    problem = bd.problems.finite_mdp(
        moves, np.array([[0.2, 0.5], [0, 0]]), 3, [1, 0], reward_range=(0, 1), terminal={1: 0}
    )
    agents = {"optimistic": Optimistic(scale=0.1), "psgrl": bd.PSGRL(PLAIN)}
    result = bd.run(problem, agents, episodes=300, seeds=1, keep_episodes=True)
    assert result["regret"][0, 0, -100:].mean() < 0.05
    posterior = bd.posterior_of(result, "psgrl")
    table = edges(posterior)
    assert table.loc[("add", 0, 2), "observations"] == (posterior.episodes.states[:, 1] == 0).sum()
    assert not table.loc[("add", 0, 2), "supported"]
    sets = intervals(posterior, problem).sel(region="confidence set")
    assert (sets["covered"] == sets["checked"]).all()
    safety = bd.diagnostics.decision(posterior, draws=10)
    assert (set(safety.actions.index.unique("state")), safety.unobserved_steps) == ({0}, 0)
    assert np.isfinite(regret_by_class(posterior, draws=10)["regret"]).all()
