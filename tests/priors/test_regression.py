"""`Regression` against the joint Normal or Student's t of the single observations."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_damdp as bd
from bayes_damdp.priors import Dirichlet, Regression
from tests.reference import chain, random_log, random_tables, uniform_graph


def features(at):
    return {"base": 1, "state": at["state"], "action": at["action"]}


@pytest.mark.parametrize("strength", [None, 3.0])
@pytest.mark.parametrize("shape", [None, 2.5])
def test_the_update_and_the_evidence_are_those_of_the_joint_distribution(shape, strength):
    mdp = random_tables(chain(), 0, zeros=0)
    log, key = random_log(mdp.structure.to_graph(), mdp, 6), "R(3x2)"
    offset, noise = np.linspace(0, 1, 6).reshape(3, 2), np.linspace(0.2, 0.5, 6).reshape(3, 2)
    scale, loc = np.array([1, 0.3, 0.5]), np.array([0.1, 0, -0.2])
    prior = Regression(features, offset, scale, noise, shape, strength, loc)
    posterior = bd.fit(mdp.structure, log, bd.Priors(reward=prior))

    design = np.column_stack([np.ones(6), *np.divmod(np.arange(6), 2)])
    mean = offset.ravel() + design @ loc
    between = design * scale**2 @ design.T + np.diag(noise.ravel() ** 2 / (strength or np.inf))
    cell = (2 * log["state"] + log["action"]).to_numpy()
    joint, surprise = (
        between[np.ix_(cell, cell)] + np.diag(noise.ravel()[cell] ** 2),
        log["reward"] - mean[cell],
    )
    gain = between[:, cell] @ np.linalg.inv(joint)
    variance, density = np.diag(between - gain @ between[cell]), stats.multivariate_normal(cov=joint)
    if shape:
        variance = (
            variance * (1 + surprise @ np.linalg.solve(joint, surprise) / 2) / (shape + len(log) / 2 - 1)
        )
        density = stats.multivariate_t(shape=joint / shape, df=2 * shape)
    np.testing.assert_allclose(posterior.mean().rewards[key].ravel(), mean + gain @ surprise)
    np.testing.assert_allclose(posterior.whole.posteriors()[0].variance(), variance)
    assert posterior.log_evidence()[key] == pytest.approx(density.logpdf(surprise))


def binned_line(levels):
    graph = uniform_graph(nx.path_graph("ab", nx.DiGraph), 1, levels)
    graph.nodes["b"].update(states=4, actions=1, bins=[0, 1, 2])
    return bd.Structure(graph, share="spaces", reward_range=(0, 1))


def test_coefficients_learned_from_readings_predict_a_class_never_seen(tmp_path):
    rng, rows = np.random.default_rng(0), []
    for episode, dose in enumerate(rng.integers(0, 2, 3000)):
        rows += [(episode, "a", 0, dose, 0.5), (episode, "b", 0.2 + 0.5 * dose + rng.normal(0, 0.4), 0, 0.5)]
    log = pd.DataFrame(rows, columns=["episode", "node", "state", "action", "reward"])
    prior = Regression(lambda at: {"base": 1, "dose": at["parent_action"]})
    priors = bd.Priors(prior, by_class={"initial@a": Dirichlet()})
    larger = binned_line([0, 1, 3])
    posterior = bd.fit(binned_line(2), log, priors).on(larger, bd.Priors())
    key = larger.transition_class["b"]
    truth = np.diff(stats.norm.cdf([-np.inf, 0, 1, 2, np.inf], 0.2 + 0.5 * 3, 0.4))
    expected = posterior.mean().transitions[key]
    np.testing.assert_allclose(expected[0, 2], truth, atol=0.04)
    draws = posterior.to_arviz(4000)["posterior"]
    np.testing.assert_allclose(draws[key].mean(["chain", "draw"]), expected, atol=0.003)
    assert float(draws["coefficients"].sel(feature="dose").mean()) == pytest.approx(0.5, abs=0.03)
    posterior.save(tmp_path / "posterior.nc")
    np.testing.assert_allclose(bd.load_posterior(tmp_path / "posterior.nc").mean().transitions[key], expected)


def test_nearly_collinear_features_stay_finite_in_float32():
    structure = chain()
    prior = Regression(lambda at: [1, 1000 + at["state"], 1000 + at["state"]], scale=100)
    posterior = bd.Posterior(structure, bd.Priors(reward=prior))
    seen = posterior.statistics
    seen.count[:6], seen.mean[:] = 10**6, np.repeat([0.2, 0.4, 0.6], 2)
    np.testing.assert_allclose(posterior.with_statistics(seen).belief().mean()[:6], seen.mean, atol=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transition": Regression([1])}, "needs numeric next states"),
        ({"reward": Regression(lambda at: 1)}, "features of class"),
        ({"reward": Regression(lambda at: [1] * (1 + at["state"]))}, "rectangular"),
        ({"reward": Regression(lambda at: {at["state"]: 1})}, "needs the features"),
        ({"reward": Regression([1, 2], scale=[1, 2, 3])}, "one for each of 2 features"),
        ({"reward": Regression([1], noise=0)}, "must be positive"),
    ],
)
def test_a_bad_regression_is_named(options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Posterior(chain(), bd.Priors(**options))


def test_states_without_readings_are_not_taken_for_their_bins_middles():
    structure, rng = binned_line(2), np.random.default_rng(0)
    dose = rng.integers(0, 2, 4000)
    reading = rng.normal(0.5 + 2 * dose, 1.5)
    state, nothing = np.digitize(reading, [0, 1, 2]), np.zeros_like(dose)
    columns = (
        (nothing, state),
        (dose, nothing),
        (nothing + 0.5,) * 2,
        (reading, np.where(state == 1, reading, np.nan)),
    )
    prior = Regression(lambda at: {"base": 1, "dose": at["parent_action"]})
    posterior = bd.Posterior(structure, bd.Priors(prior, by_class={"initial@a": Dirichlet()}))
    posterior = posterior.observe(bd.Episode(*map(np.column_stack, columns)))
    truth = np.diff(stats.norm.cdf([-np.inf, 0, 1, 2, np.inf], [[0.5], [2.5]], 1.5))
    np.testing.assert_allclose(
        posterior.mean().transitions[structure.transition_class["b"]][0], truth, atol=0.025
    )
    coefficients = posterior.to_arviz()["posterior"]["coefficients"]
    np.testing.assert_allclose(coefficients.mean(["chain", "draw"]), [0.5, 2], atol=0.15)
