from typing import Any, NamedTuple

import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.diagnostics import calibration, intervals, predictive_checks
from bayes_damdp.diagnostics.reports import _on_posterior
from bayes_damdp.diagnostics.sections import predictive as sections
from tests.diagnostics.logs import chain_episodes
from tests.reference import chain

CHAIN = chain(3)
MOVES, PAYS = CHAIN.transition_class[1], CHAIN.reward_class[1]


class Miscounting(NamedTuple):
    """A prior whose update gives each observation ``weight`` instead of 1."""

    inner: Any
    weight: float

    def bind(self, block):
        return self._replace(inner=self.inner.bind(block))

    def update(self, seen):
        return self.inner.update(
            seen._replace(count=seen.count * self.weight, squares=seen.squares * self.weight)
        )

    def model(self, observations):
        return self.inner.model(observations)

    def sample(self, key):
        return self.inner.sample(key)

    def mean(self):
        return self.inner.mean()


def failed(checked):
    return set(checked["class"].values[checked["failed"].any("quantity")])


@pytest.mark.parametrize(
    "priors",
    [
        bd.Priors(),
        bd.Priors(bd.priors.Dirichlet(1.0), bd.priors.Categorical([1, 0, 0.5], [3, 1, 1])),
        bd.Priors(reward=bd.priors.Known(np.full((3, 2), 0.3))),
    ],
)
def test_correct_priors_are_calibrated(priors):
    checked = calibration(CHAIN, priors)
    assert not failed(checked)
    assert checked["coverage"].mean() == pytest.approx(0.9, abs=0.03)


def test_a_regression_on_readings_is_calibrated():
    graph = CHAIN.to_graph()
    graph.add_nodes_from([1, 2], bins=[0.0, 1.0])
    prior = bd.priors.Regression(lambda at: [1, at["parent_action"]], noise=0.5)
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    assert not failed(calibration(structure, bd.Priors(by_class={MOVES: prior}), replications=100))


def test_correct_priors_are_calibrated_on_what_psgrl_collects():
    assert not failed(calibration(CHAIN, replications=60, collect="psgrl"))


@pytest.mark.parametrize("weight", [2.0, 0.5, 0.0])
@pytest.mark.parametrize(
    ("key", "prior"), [(MOVES, bd.priors.Dirichlet()), (PAYS, bd.priors.NormalInverseGamma())]
)
def test_a_wrong_update_fails_in_its_class_alone(key, prior, weight):
    priors = bd.Priors(
        bd.priors.Dirichlet(), bd.priors.Normal(0.5), by_class={key: Miscounting(prior, weight)}
    )
    assert failed(calibration(CHAIN, priors)) == {key}


class Misdeclared(Miscounting):
    """A prior whose draws and updates agree with each other, but not with its model."""

    def model(self, observations):
        return self.inner._replace(noise=self.weight * self.inner.noise).model(observations)

    def update(self, seen):
        return self.inner.update(seen)


def test_an_update_that_disagrees_with_its_model_fails():
    priors = bd.Priors(bd.priors.Dirichlet(), Misdeclared(bd.priors.Normal(0.1), 3))
    assert failed(calibration(CHAIN, priors, replications=50)) == {PAYS}


@pytest.mark.parametrize(("weight", "wrong"), [(1.0, False), (3.0, True)])
def test_a_factored_mdps_priors_are_calibrated_unless_they_miscount(weight, wrong):
    structure = bd.problems.named("ring3").structure
    key = structure.transition_class[0]
    miscounting = {key: Miscounting(bd.priors.Dirichlet(), weight)}
    priors = (
        bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.5), by_class=miscounting)
        if wrong
        else bd.Priors()
    )
    assert failed(calibration(structure, priors, replications=100)) == ({key} if wrong else set())


def observed(seed, episodes=200, priors=None):
    rng = np.random.default_rng(seed)
    table, rewards = rng.dirichlet(np.ones(3), (3, 2)), rng.random((3, 2))
    seen = chain_episodes([table] * 2, [rewards] * 3, episodes, rng, noise=0.3)
    return (
        bd.Posterior(CHAIN, priors),
        seen,
        bd.DAMDP(CHAIN, {MOVES: table}, {PAYS: rewards}, {0: np.full(3, 1 / 3)}),
    )


def test_predictive_checks_seldom_surprise_a_model_that_is_right():
    p_values = [
        predictive_checks(start.observe(seen), draws=100, seed=seed)["p_value"].sel(source="posterior")
        for seed in range(20)
        for start, seen, _ in [observed(seed)]
    ]
    assert np.isfinite(p_values).sum() == 20 * 11  # a root has one context, so no contrast
    assert (np.array(p_values) < 0.05).mean() < 0.05


def test_the_prior_check_finds_a_prior_at_odds_with_the_data():
    sure = bd.Priors(reward=bd.priors.NormalInverseGamma(loc=1.0, strength=100.0, shape=50.0, scale=0.1))
    start, seen, _ = observed(0, priors=sure)
    checks = predictive_checks(start.observe(seen))
    assert checks["p_value"].loc["prior", PAYS, ["level", "noise"]].max() < 0.01
    assert checks["p_value"].loc["prior", MOVES].min() > 0.01
    cells = [seen.rewards[(seen.states == s) & (seen.actions == a)] for s in range(3) for a in range(2)]
    means, variances = np.array([(cell.mean(), cell.var(ddof=1)) for cell in cells]).T
    expected = means.mean(), np.sqrt(variances.mean()), means.std()
    np.testing.assert_allclose(checks["observed"].loc[PAYS][:3], expected)


def test_the_posterior_check_finds_rewards_that_drift():
    start, seen, _ = observed(0)
    drifting = seen._replace(rewards=seen.rewards + np.linspace(-0.2, 0.2, 200)[:, None])
    p_value = predictive_checks(start.observe(drifting))["p_value"].sel(source="posterior", statistic="drift")
    assert p_value.loc[PAYS] < 0.01 < p_value.loc[MOVES]


def test_noise_that_the_prior_overstates_is_called_so_and_is_not_drift():
    start, seen, _ = observed(0)
    posterior = start.observe(seen._replace(rewards=np.full_like(seen.rewards, 0.5)))
    assert predictive_checks(posterior)["p_value"].loc[:, PAYS, "drift"].min() > 0.5
    finding = sections.predictive_checks(posterior).finding
    assert finding.startswith("None of")
    chosen = posterior.with_priors(bd.Priors(reward=bd.priors.NormalInverseGamma(scale=0.3)))
    finding = sections.predictive_checks(chosen).finding
    assert "overstates the noise of the rewards of 0, 1 and 2" in finding
    assert "understates" not in finding


def test_intervals_cover_truths_from_the_prior_and_confidence_sets_cover_more():
    priors = bd.Priors(bd.priors.Dirichlet(1.0))
    trials = [
        intervals(start.observe(seen), truth)
        for seed in range(60)
        for start, seen, truth in [observed(seed, 50, priors)]
    ]
    total = sum(trial.sel({"class": MOVES}) for trial in trials)
    sets, cells = (total["covered"] / total["checked"]).values
    assert sets == 1
    assert cells == pytest.approx(0.9, abs=0.03)


def test_the_radii_are_the_papers_and_the_normals():
    start, seen, truth = observed(0, 3000)
    posterior = start.observe(seen)
    visits = CHAIN.layout.table(posterior.statistics.count, PAYS)
    sets, cells = intervals(posterior, draws=2000)["radius"].sel({"class": PAYS}).values
    assert sets == pytest.approx(np.sqrt(np.log(6 * 3 * 3 * 3001 / 0.1) / visits).mean())
    assert cells == pytest.approx((1.645 * 0.3 / np.sqrt(visits)).mean(), rel=0.05)
    other = bd.DAMDP(CHAIN, truth.transitions, {PAYS: truth.rewards[PAYS] + 0.5})
    assert not intervals(posterior, other)["covered"].sel({"class": PAYS}).any()


@pytest.mark.parametrize("episodes", [5, 200])
def test_confidence_sets_all_hold_whatever_the_noise(episodes):
    (_, _, truth), rng = observed(0), np.random.default_rng(0)
    start, tables = (
        bd.Posterior(CHAIN, bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1))),
        truth.transitions,
    )
    missed = 0
    for noise in np.geomspace(0.1, 30, 30):
        seen = chain_episodes([tables[MOVES]] * 2, [truth.rewards[PAYS]] * 3, episodes, rng, noise)
        sets = intervals(start.observe(seen), truth, draws=2).sel(region="confidence set")
        missed += bool((sets["covered"] < sets["checked"]).any())
    assert missed <= 3


def test_a_report_calibrates_a_prior_that_its_user_wrote():
    wrong = bd.Posterior(CHAIN, bd.Priors(Miscounting(bd.priors.Dirichlet(), 0.0), bd.priors.Normal(1)))
    parts = {part.name: part for part in _on_posterior(wrong, None, None, None, None)}
    assert parts["calibration"].build().finding.startswith("The update is wrong for")
