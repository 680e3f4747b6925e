"""`Drifting` against weighted counts, and on tables that do and do not change."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import logsumexp, softmax

import bayes_damdp as bd
from bayes_damdp.priors import Categorical, Dirichlet, Drifting, Known, Normal, NormalInverseGamma
from tests.reference import chain

ARMS, RATES = chain(1, 1, 2), np.array([0, 0.02, 0.2])
COIN = bd.FactoredStructure({"x": 2}, {"a": 1}, {"x": ["a"]}, {"r": ["x"]}, share="none", reward_range=(0, 1))


def pulls(rewards):
    return pd.DataFrame({"episode": range(len(rewards)), "state": 0, "action": 1, "reward": rewards})


def by_hand(flips):
    """Return each rate's log joint probability, and its Beta(1, 1) posterior after the last flip."""
    joint = np.log([0.5, 0.25, 0.25])
    for now in range(len(flips) + 1):
        weights = np.exp(-RATES[:, None] * (now - np.arange(now)))
        beta = 1 + weights @ flips[:now], 1 + weights @ (1 - flips[:now])
        if now < len(flips):
            joint += stats.bernoulli.logpmf(flips[now], beta[0] / sum(beta))
    return joint, stats.beta(*beta)


FLIPS = 1 * (np.random.default_rng(0).random(60) < np.repeat([0.2, 0.7], 30))


def test_rewards_are_weighted_counts_averaged_over_the_rates_by_their_predictions(tmp_path):
    priors, (joint, beta) = bd.Priors(Dirichlet(), Drifting(Categorical([0, 1]), RATES)), by_hand(FLIPS)
    whole = bd.fit(ARMS, pulls(FLIPS), priors)
    whole.keeping(None).save(tmp_path / "posterior.nc")
    in_parts = bd.fit(ARMS, pulls(FLIPS)[:25], priors).update(pulls(FLIPS)[25:])
    in_loop = bd.Posterior.of(jax.jit(bd.posterior.Belief.observe)(whole.prior().belief(), whole.episodes))
    for same in whole, in_parts, in_loop, bd.load_posterior(tmp_path / "posterior.nc"):
        assert same.mean().rewards[0][0, 1] == pytest.approx(softmax(joint) @ beta.mean(), 1e-5)
    drawn = whole.to_arviz(4000)["posterior"]["forgetting_rate"].values.ravel()
    np.testing.assert_allclose(np.isclose(drawn[:, None], RATES).mean(0), softmax(joint), atol=0.03)


def test_transitions_have_that_evidence_and_the_model_has_that_posterior():
    log, (joint, beta) = pd.DataFrame({"x": [0, *FLIPS], "a": 0}), by_hand(FLIPS)
    posterior = bd.fit(COIN, log, bd.Priors(Drifting(Dirichlet(1), RATES), Known([0, 1])))
    assert posterior.log_evidence().sum() == pytest.approx(logsumexp(joint))
    name = COIN.find("x").name
    for level, chance in [(0, 0.4), (1, 0.5), (2, 0.9)]:
        sites = {
            f"{name}.forgetting": np.array([level]),
            f"{name}.probabilities": np.array([[1 - chance, chance]]),
        }
        density, _ = log_density(posterior.numpyro_model, (), {}, sites)
        assert density == pytest.approx(joint[level] + beta.logpdf(chance)[level], 1e-4)


def test_transitions_and_rewards_that_both_drift_are_stored_apart(tmp_path):
    log = pd.DataFrame({"x": FLIPS, "a": 0, "r": FLIPS[::-1]})
    posterior = bd.fit(COIN, log, bd.Priors(Drifting(rates=RATES), Drifting(rates=RATES))).keeping(None)
    posterior.save(tmp_path / "posterior.nc")
    np.testing.assert_allclose(
        bd.load_posterior(tmp_path / "posterior.nc").mean().vector, posterior.mean().vector
    )


@pytest.mark.parametrize("top", [1, 5, 100])
def test_the_default_finds_a_change_that_is_small_beside_the_range(top):
    structure = bd.Structure(ARMS.to_graph(), share="none", reward_range=(0, top))
    noise, priors = np.random.default_rng(0).normal(0, 0.1, 600), bd.Priors(Dirichlet(), Drifting())
    still, switched = (
        bd.fit(structure, pulls(np.repeat([0.3, later], [450, 150]) + noise), priors)
        .table(0, "reward")
        .loc[1]
        for later in (0.3, 0.7)
    )
    assert switched["5%"] < 0.7 < switched["95%"] < switched["5%"] + 0.2
    assert still["sd"] == pytest.approx(0.1 / still["count"] ** 0.5, rel=0.3)


def test_an_action_that_always_pays_the_same_hides_no_change_in_another():
    log = pulls(np.repeat([0.3, 0.7], [400, 100]) + np.random.default_rng(0).normal(0, 0.1, 500))
    log.loc[::2, ["action", "reward"]] = 0, 0.5
    posterior = bd.fit(ARMS, log, bd.Priors(Dirichlet(), Drifting()))
    assert posterior.mean().rewards[0][0] == pytest.approx([0.5, 0.7], abs=0.06)


@pytest.mark.parametrize("base", [Normal(0.1), NormalInverseGamma()])
def test_it_forgets_only_what_has_changed(base):
    noise, priors = np.random.default_rng(0).normal(0, 0.1, 600), bd.Priors(Dirichlet(), Drifting(base))
    still, plain = (bd.fit(ARMS, pulls(0.3 + noise), one) for one in (priors, bd.Priors(Dirichlet(), base)))
    np.testing.assert_allclose(still.table(0, "reward")["sd"][1], plain.table(0, "reward")["sd"][1], 0.15)
    never = bd.fit(ARMS, pulls(0.3 + noise), bd.Priors(Dirichlet(), Drifting(base, 0)))
    assert never.log_evidence().sum() == pytest.approx(plain.log_evidence().sum())
    switched = bd.fit(ARMS, pulls(np.repeat([0.3, 0.8], [450, 150]) + noise), priors)
    assert switched.mean().rewards[0][0, 1] == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize(
    ("prior", "message"),
    [(Drifting(bd.priors.PooledRewards()), "must be a Dirichlet"), (Drifting(rates=-1), "from 0")],
)
def test_bad_arguments_are_named(prior, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Posterior(ARMS, bd.Priors(reward=prior))


DAYS = pd.date_range("2025-01-01", periods=60)
DRIFTING = bd.Priors(Dirichlet(), Drifting(Categorical([0, 1]), RATES))


@pytest.mark.parametrize("ids", [np.arange(60), DAYS, DAYS.strftime("%d/%m/%Y")])
def test_an_older_log_is_not_taken_for_the_present(ids, tmp_path):
    log = pulls(FLIPS).assign(episode=ids)
    bd.fit(ARMS, log[40:], DRIFTING).save(tmp_path / "newer.nc")
    for older in log[:40], log[:45], log:
        with pytest.raises(bd.InputError, match="oldest first"):
            bd.load_posterior(tmp_path / "newer.nc").update(older)
    still = bd.fit(ARMS, log[40:]).update(log[:40])
    assert still.log_counts.episodes == 60
    with pytest.raises(bd.InputError, match="oldest first"):
        still.with_priors(DRIFTING)
    one_late = bd.fit(ARMS, log[:40].drop(38), DRIFTING).update(log[35:])
    assert one_late.log_counts.episodes == 60


def test_ids_that_start_again_are_later():
    again = bd.fit(ARMS, pulls(FLIPS[:40]), DRIFTING).update(pulls(FLIPS[40:]))
    assert again.mean().vector == pytest.approx(bd.fit(ARMS, pulls(FLIPS), DRIFTING).mean().vector)


def test_units_share_a_calendar_but_not_their_steps():
    priors = bd.Priors(Drifting(Dirichlet(1), RATES), Known([0, 1]))
    log = pd.DataFrame({"unit": np.repeat(["old", "new"], [40, 20]), "x": FLIPS, "a": 0})
    counted = log.assign(step=log.groupby("unit").cumcount())
    assert bd.fit(COIN, counted[:40], priors).update(counted[40:]).log_counts.transitions_used == 58
    dated = log.assign(time=DAYS)
    with pytest.raises(bd.InputError, match="oldest first"):
        bd.fit(COIN, dated[40:], priors).update(dated[:40])
