"""`Regression` against the joint Normal of the single observations, integrated over the noise."""

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayes_damdp as bd
from bayes_damdp.priors import Coefficients, Dirichlet, Regression
from tests.reference import chain, random_log, random_tables, uniform_graph


def features(at):
    return {"base": 1, "state": at["state"], "action": at["action"]}


@pytest.mark.parametrize("strength", [None, 3.0])
@pytest.mark.parametrize("shape", [None, 2.5])
def test_the_update_and_the_evidence_are_those_of_the_joint_distribution(shape, strength):
    mdp = random_tables(chain(), 0, zeros=0)
    log, key = random_log(mdp.structure.to_graph(), mdp, 6), "reward_all"
    offset, noise = np.linspace(0, 1, 6).reshape(3, 2), np.linspace(0.2, 0.5, 6).reshape(3, 2)
    scale, loc = np.array([1, 0.3, 0.5]), np.array([0.1, 0, -0.2])
    prior = Regression(features, offset, scale, noise, shape, strength, loc)
    posterior = bd.fit(mdp.structure, log, bd.Priors(reward=prior))

    design = np.column_stack([np.ones(6), *np.divmod(np.arange(6), 2)])
    mean = offset.ravel() + design @ loc
    cell = (2 * log["state"] + log["action"]).to_numpy()
    surprise = (log["reward"] - mean[cell]).to_numpy()

    def moments(log_variance):
        """Return the density of the data, and the cells' first two moments times it, at one noise."""
        variances = np.exp(log_variance) * noise.ravel() ** 2
        between = design * scale**2 @ design.T + np.diag(variances / (strength or np.inf))
        joint = between[np.ix_(cell, cell)] + np.diag(variances[cell])
        gain, density = (
            between[:, cell] @ np.linalg.inv(joint),
            stats.multivariate_normal.pdf(surprise, cov=joint),
        )
        shift, variance = gain @ surprise, np.diag(between - gain @ between[cell])
        return density * np.r_[1, shift, variance + shift**2]

    total = moments(0)
    if shape:
        total = integrate.quad_vec(lambda x: moments(x) * stats.loggamma.pdf(-x, shape), -6, 6, epsabs=0)[0]
    shift, square = total[1:].reshape(2, 6) / total[0]
    np.testing.assert_allclose(posterior.mean().rewards[key].ravel(), mean + shift, rtol=1e-6)
    np.testing.assert_allclose(posterior.whole.posteriors()[0].variance(), square - shift**2, rtol=1e-6)
    assert posterior.log_evidence()[key] == pytest.approx(np.log(total[0]))


@pytest.mark.parametrize("count", [0, 3, 100, 10**7])
def test_the_grid_of_noises_follows_the_posterior_at_any_count(count):
    """Without features that vary, the noise's posterior is an inverse gamma."""
    posterior = Coefficients.prior(2, 2.0, 1.0).update(np.array([[0, 0, 0.05 * count**0.5]]), count)
    exact = stats.invgamma(2 + count / 2, scale=1 + 0.05**2 * count / 2)
    on_host = posterior.sample_many(np.random.default_rng(0), 4000)[1]
    compiled = jax.vmap(jax.device_put(posterior).sample)(jax.random.split(jax.random.key(0), 4000))[1]
    for noises in on_host, compiled:
        assert stats.kstest(np.float64(noises) ** 2, exact.cdf).pvalue > 0.001


def test_precise_rewards_of_one_action_do_not_hide_an_untried_one():
    graph = uniform_graph(nx.empty_graph(20, nx.DiGraph), 1, 3)
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    truth = bd.DAMDP(structure, {}, {"R(1x3)": [[0.5, 0.6, 0.9]]}, {node: [1] for node in graph}, 0.01)
    agent = bd.PSGRL(bd.Priors(reward=Regression(np.eye(3)[None])))
    assert not bd.run(truth, {"psgrl": agent}, episodes=50, seeds=10)["regret"][..., -1].any()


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

    in_a_loop = jax.jit(lambda belief: belief.posteriors())(posterior.belief())
    (approximate,) = (one for one in in_a_loop if hasattr(one, "bins"))
    np.testing.assert_allclose(approximate.mean().reshape(2, 4), truth, atol=0.025)
    drawn = jax.jit(jax.vmap(approximate.sample))(jax.random.split(jax.random.key(0), 1000))
    spread = drawn.parameters["coefficients"].values.std(0)
    np.testing.assert_allclose(spread, coefficients.std(["chain", "draw"]), rtol=0.3)
