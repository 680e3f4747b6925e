"""The default priors, against quadrature, closed forms and what made the data."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro import handlers
from scipy import special, stats

import bayes_damdp as bd
from bayes_damdp.model import Observations
from bayes_damdp.priors.models.likelihood import RESOLUTION
from bayes_damdp.priors.pooled.rewards import COIN_STRENGTHS
from experiments.benchmarks import cases

KEY = "reward_arm"


def fitted(rewards, reward_range=(0, 1), untried=0, priors=None):
    """Fit a bandit to a list of each arm's rewards."""
    structure = cases.arms(dist.Normal(np.zeros((1, len(rewards) + untried))), reward_range).structure
    action = np.repeat(np.arange(len(rewards)), list(map(len, rewards)))
    log = pd.DataFrame({"state": 0, "action": action, "reward": np.concatenate(rewards)})
    return bd.fit(structure, log, priors)


def drawn(posterior, draws=2000):
    return posterior.to_arviz(draws)["posterior"].to_dataset().squeeze("chain")


def test_an_agents_prior_gives_more_evidence_to_quiet_rewards_than_to_loud_ones():
    noise, priors = np.random.default_rng(0).standard_normal((3, 40)), bd.Priors().exploring()
    quiet, loud = (fitted(0.5 + sd * noise, priors=priors).log_evidence()[KEY] for sd in (0.01, 0.1))
    assert quiet - loud == pytest.approx(117 * np.log(10), abs=8)  # each reward but an arm's first


def test_clicks_have_the_beta_binomial_posterior():
    counts, clicks = np.array([200, 150, 300, 40, 500, 5]), np.array([9, 22, 13, 1, 61, 0])
    posterior = fitted([np.arange(n) < k for n, k in zip(counts, clicks, strict=True)])
    level, strength = np.sin(np.linspace(0, np.pi / 2, 4002)[1:-1, None, None]) ** 2, COIN_STRENGTHS[:, None]
    a, b = strength * level, strength * (1 - level)
    joint = (special.betaln(a + clicks, b + counts - clicks) - special.betaln(a, b)).sum(-1)
    weights, means = special.softmax(joint)[..., None], (a + clicks) / (strength + counts)
    mean = (weights * means).sum((0, 1))
    sd = np.sqrt(
        (weights * (means * (1 - means) / (strength + counts + 1) + (means - mean) ** 2)).sum((0, 1))
    )
    assert (np.abs(posterior.mean().rewards[KEY][0] - mean) < 0.15 * sd).all()
    np.testing.assert_allclose(drawn(posterior, 20_000)[KEY].std("draw")[0], sd, rtol=0.1)
    evidence = special.logsumexp(joint) - np.log(2 * joint.size) - counts.sum() * np.log(RESOLUTION)
    assert evidence - 0.5 < posterior.log_evidence()[KEY] <= evidence


@settings(max_examples=30)
@given(st.integers(0, 999), st.floats(-3, 3), st.floats(0.01, 5))
def test_any_two_values_are_a_coin_and_three_are_not(seed, low, gap):
    rng = np.random.default_rng(seed)
    rewards = [low + gap * (np.arange(20) < k) for k in rng.permutation(9)[:4]]
    draws = drawn(fitted(rewards, (-2, 2)), 50)
    assert draws["reward_coin"].all()
    assert (draws[KEY] >= low - 1e-6).all() & (draws[KEY] <= low + gap + 1e-6).all()
    rewards[0][-1] = low + 0.37 * gap
    assert not drawn(fitted(rewards, (-2, 2)), 50)["reward_coin"].any()


def test_constants_are_known_from_two_visits_and_an_untried_one_is_like_them():
    draws = drawn(fitted([[0.31] * 2, [0.35] * 3, [0.3], [0.33] * 2, [0.36]], untried=1))[KEY][:, 0]
    np.testing.assert_allclose(draws[:, :5], np.tile([0.31, 0.35, 0.3, 0.33, 0.36], (2000, 1)), rtol=1e-12)
    assert 0.22 < draws[:, 5].quantile(0.05) < 0.3 < 0.36 < draws[:, 5].quantile(0.95) < 0.44


@pytest.mark.parametrize("reward_range", [(0, 1), (-1e9, 1)])
def test_level_spread_and_noise_are_those_that_made_the_rewards(reward_range):
    rng = np.random.default_rng(0)
    means = rng.normal(0.6, 0.02, 300)
    draws = drawn(fitted(list(rng.normal(means[:, None], 0.05, (300, 6))), reward_range), 500)
    found = [float(draws[f"reward_{name}"].mean()) for name in ("level", "spread", "noise")]
    assert found == pytest.approx([0.6, 0.02, 0.05], abs=0.005)
    low, high = draws[KEY][:, 0].quantile([0.05, 0.95], "draw")
    assert 0.83 < ((low < means) & (means < high)).mean() < 0.97


def test_a_constant_that_went_through_float32_is_still_that_constant():
    posterior = fitted([[float(np.float32(0.2))] * 50 + [0.2] * 50, [0.7] * 3, [0.4] * 2])
    for one in posterior, posterior.exploring():
        assert not one.sample(0).distributions[KEY].scale.any()


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.usefixtures("optimised")
def test_noisy_rewards_have_the_posterior_of_the_numpyro_model(explore):
    rewards = [[0.2, 0.55], [0.9, 0.62]]
    posterior = fitted(rewards, untried=1, priors=bd.Priors().exploring(explore))
    prior, seen = posterior.prior().whole.priors[0], Observations(np.repeat([0, 1], 2), np.ravel(rewards))

    def weighted(key):
        with handlers.trace() as trace, handlers.seed(rng_seed=key):
            means = prior.model(seen)
        return means, trace["observed"]["fn"].log_prob(seen.value).sum()

    means, likelihood = map(
        np.float64, jax.jit(jax.vmap(weighted))(jax.random.split(jax.random.key(0), 200_000))
    )
    weights, levels = special.softmax(likelihood), [0.1, 0.5, 0.9]
    expected = np.quantile(means, levels, 0, weights=weights, method="inverted_cdf")
    np.testing.assert_allclose(
        drawn(posterior, 10_000)[KEY][:, 0].quantile(levels, "draw"), expected, atol=0.05
    )
    evidence = special.logsumexp(likelihood) - np.log(len(likelihood))
    assert posterior.log_evidence()[KEY] == pytest.approx(evidence, abs=0.3)


def test_one_noisy_arm_among_quiet_ones_keeps_its_own_error():
    rng = np.random.default_rng(0)
    rewards = [*rng.normal([[0.2], [0.4], [0.6]], 0.01, (3, 500)), rng.normal(0.5, 1, 40)]
    assert drawn(fitted(rewards))[KEY][:, 0, 3].std() == pytest.approx(stats.sem(rewards[3]), rel=0.25)


@pytest.mark.parametrize("clicks", [False, True])
def test_one_arm_that_plainly_differs_from_hundreds_is_not_pooled_away(clicks):
    rng, means = np.random.default_rng(0), np.r_[0.1, [0.02] * 299][:, None]
    rewards = rng.random((300, 400)) < means if clicks else rng.normal(means, 0.03, (300, 10))
    posterior = fitted(list(rewards))
    draws, mean = drawn(posterior, 400)[KEY][:, 0], posterior.mean().rewards[KEY][0]
    assert mean[0] == pytest.approx(rewards[0].mean(), abs=0.005)
    assert draws[:, 0].std() == pytest.approx(stats.sem(rewards[0]), rel=0.35)
    np.testing.assert_allclose(draws.mean("draw"), mean, atol=0.003)
    assert mean[1:].std() < 0.5 * rewards[1:].mean(1).std()


def moved(moves, rng, visits):
    """Fit a chain of two nodes to as many transitions from each of ``moves``'s rows as ``visits`` says."""
    states, actions = moves.shape[:2]
    truth = bd.problems.finite_mdp(moves, np.zeros((states, actions)), 2, 0, reward_range=(0, 1))
    posterior = bd.Posterior(truth.structure)
    count = posterior.statistics.count.copy()
    count[posterior.layout.span("P")] = rng.multinomial(visits, moves).ravel()
    return posterior.with_statistics(posterior.statistics._replace(count=count))


def test_rows_learn_that_one_action_steps_and_another_resets():
    here, visits = np.eye(30), np.zeros((30, 2), int)
    steps = sum(
        chance * here[np.minimum(np.arange(30) + step, 29)] for step, chance in enumerate([0.3, 0.6, 0.1])
    )
    moves = np.stack([steps, steps[[0] * 30]], 1)
    visits[:20, 0], visits[10:20, 1] = 50, 10
    posterior = moved(moves, np.random.default_rng(0), visits)
    np.testing.assert_allclose(posterior.mean().transitions["P"], moves, atol=0.1)
    assert drawn(posterior, 50)["pooled_by_step"].sel(transition_class="P").mean() == pytest.approx(0.5)


@pytest.mark.parametrize(("strength", "axis"), [(27, 2), (1, 0)])
def test_rows_learn_how_closely_they_follow_their_states_other_actions(strength, axis):
    rng = np.random.default_rng(0)
    bases = rng.dirichlet(np.ones(12), 12) if axis else np.full((12, 12), 1 / 12)
    moves = np.array([rng.dirichlet(strength * base, 8) for base in bases])
    draws = drawn(moved(moves, rng, np.full((12, 8), 30)), 300)
    assert draws["log10_strength"].sel(transition_class="P").median() == np.log10(strength)
    assert not axis or (draws["pooled_axis"].sel(transition_class="P") == axis).all()
    low, high = draws["P"].quantile([0.05, 0.95], "draw")
    assert 0.84 < ((low <= moves) & (moves <= high)).mean() < 0.96


def test_one_row_that_plainly_differs_from_hundreds_is_not_pooled_away():
    moves = np.tile([0.9, 0.08, 0.02], (3, 200, 1))
    moves[0, 0] = 0.75, 0.08, 0.17
    posterior = moved(moves, np.random.default_rng(0), np.full((3, 200), 200))
    own = posterior.statistics.count[posterior.layout.span("P")][:3] / 200
    np.testing.assert_allclose(posterior.mean().transitions["P"][0, 0], own, atol=0.01)
    np.testing.assert_allclose(drawn(posterior, 200)["P"][:, 0, 0].mean("draw"), own, atol=0.015)


def test_a_state_that_every_row_leads_to_keeps_its_mass():
    rng = np.random.default_rng(0)
    moves = 0.9 * np.repeat(rng.dirichlet(np.full(200, 0.4), 200)[:, None], 4, 1) + 0.1 * np.eye(200)[0]
    learned = moved(moves, rng, np.full((200, 4), 15)).mean().transitions["P"]
    assert learned[..., 0].mean() == pytest.approx(moves[..., 0].mean(), abs=0.01)


@pytest.mark.parametrize("explore", [False, True])
def test_truths_drawn_from_the_priors_rank_uniformly(explore):
    structure = bd.problems.river_swim(4, 3).structure
    ranks = bd.diagnostics.calibration(structure, bd.Priors().exploring(explore), replications=300)
    assert not ranks["failed"].any()


def test_the_compiled_sampler_has_the_moments_that_the_host_gives():
    rng = np.random.default_rng(0)
    rewards = [[0.2] * 5, [0.4], [0.1] * 11 + [1], rng.normal(0.5, 0.05, 8), rng.normal(0.5, 0.4, 9)]
    posterior = fitted(rewards, untried=1).exploring()
    belief, mean, sd = posterior.belief(), posterior.whole.mean(), np.sqrt(posterior.whole.variance())
    draws = np.asarray(jax.jit(jax.vmap(belief.sample))(jax.random.split(jax.random.key(0), 40_000)))
    assert (np.abs(draws.mean(0) - mean) <= 0.03 * sd + 1e-6).all()
    np.testing.assert_allclose(draws.std(0)[:6], sd[:6], rtol=0.08)


def test_no_seed_gives_up_on_a_jackpot():
    regret = bd.run(cases.jackpot(), {"psgrl": bd.PSGRL()}, episodes=2000, seeds=50)["regret"]
    assert regret[..., -100:].mean("episode").max() < 0.05


@pytest.mark.parametrize(
    ("name", "most"), [("quiet arms", 0.3), ("noisy arms", 135), ("coins", 55), ("corridor", 150)]
)
def test_the_default_agent_learns(name, most):
    problem, episodes = cases.learning()[name]
    result = bd.run(problem, {"psgrl": bd.PSGRL()}, episodes=episodes, seeds=8 if name == "corridor" else 40)
    assert result["regret"].sum("episode").mean() <= most


def test_an_agent_reports_the_priors_that_it_acts_on_and_fit_does_not_explore():
    posterior = fitted([[0.1, 0.11], [0.12, 0.1]], untried=1)
    held = bd.Learner(posterior.structure, posterior).posterior
    assert posterior.mean().rewards[KEY][0, 2] == pytest.approx(0.11, abs=0.02)
    assert held.mean().rewards[KEY][0, 2] >= 0.5
    assert held.priors.reward == bd.priors.PooledRewards(explore=True)
