"""ArviZ's own functions on the exported groups."""

from pathlib import Path

import arviz as az
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import bayes_damdp as bd
from bayes_damdp.keys import generator
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.predictive import Visits
from bayes_damdp.priors import Categorical, Centred, Dirichlet, Known, Normal, NormalInverseGamma, Regression
from tests.reference import chain, random_log, random_tables

TRUTH = random_tables(chain(), 0, zeros=0)
LOG = random_log(TRUTH.structure.to_graph(), TRUTH, 60)
POSTERIOR = bd.fit(TRUTH.structure, LOG, bd.Priors(Dirichlet(2.0), Normal(0.1)))
EVERYTHING = ["posterior_predictive", "log_likelihood", "log_prior"]
P, R = TRUTH.structure.transition_class[1], TRUTH.structure.reward_class[1]


def test_loo_matches_leaving_each_row_out_in_closed_form():
    tree = POSTERIOR.to_arviz(4000, groups=["log_likelihood"])
    states, actions, rewards, _ = POSTERIOR.episodes
    counts = {key: tree["observed_data"][f"count_{key}"].values for key in (P, R, "initial_0")}
    exact = []
    for at, node in zip(
        tree["constant_data"]["episode"].values, tree["constant_data"]["node"].values, strict=True
    ):
        cell = states[at, node], actions[at, node]
        row = counts[P][states[at, node - 1], actions[at, node - 1]] if node else counts["initial_0"]
        others = rewards[(states == cell[0]) & (actions == cell[1])].sum() - rewards[at, node]
        precision = 9 + 100 * (counts[R][cell] - 1)
        reward = stats.norm((4.5 + 100 * others) / precision, np.sqrt(0.01 + 1 / precision))
        exact.append(np.log((row[cell[0]] + 1) / (row.sum() + 5)) + reward.logpdf(rewards[at, node]))
    np.testing.assert_allclose(az.loo(tree, pointwise=True).elpd_i, exact, atol=0.12)


def test_compare_and_psense_find_a_prior_that_is_wrong():
    wrong = POSTERIOR.with_priors(bd.Priors(Dirichlet(2.0), Centred(1 - TRUTH.rewards[R], 20, noise=0.1)))
    trees = {name: one.to_arviz(groups=EVERYTHING) for name, one in (("wrong", wrong), ("vague", POSTERIOR))}
    assert az.compare(trees).index[0] == "vague"
    sensitivity = {name: az.psense_summary(tree, var_names=[R])["prior"] for name, tree in trees.items()}
    assert sensitivity["vague"].max() < 0.05 < sensitivity["wrong"].max()


@pytest.mark.parametrize(
    "reward", [Normal(0.1), Categorical([-1, 0, 1]), Regression([1.0]), Known(TRUTH.rewards[R])]
)
def test_without_episodes_the_likelihood_is_their_total(reward):
    posterior = bd.fit(TRUTH.structure, LOG.assign(reward=LOG["reward"].round()), bd.Priors(reward=reward))
    kept, bare = (one.to_arviz(200, groups=EVERYTHING) for one in (posterior, posterior.keeping(None)))
    np.testing.assert_allclose(
        bare["log_likelihood"]["total"], kept["log_likelihood"]["visits"].sum("visit"), 1e-6
    )
    assert np.isfinite(az.psense_summary(bare, var_names=[P])["likelihood"]).all()


def test_replicates_have_the_posterior_predictive_moments():
    tree = POSTERIOR.to_arviz(2000, groups=["posterior_predictive"])
    replicated, observed = tree["posterior_predictive"].to_dataset().squeeze("chain"), tree["observed_data"]
    visits, expected = observed[f"count_{P}"].sum("state"), POSTERIOR.mean()
    assert (replicated[f"count_{P}"].sum("state") == visits).all()
    np.testing.assert_allclose(
        replicated[f"count_{P}"].mean("draw") / visits, expected.transitions[P], atol=0.02
    )
    variance = tree["posterior"][R].var("draw")[0] + 0.01 / observed[f"count_{R}"]
    np.testing.assert_allclose(replicated[f"mean_{R}"].var("draw"), variance, rtol=0.15)
    states, actions = POSTERIOR.episodes[:2]
    np.testing.assert_allclose(
        replicated["reward"].mean("draw"), expected.rewards[R][states, actions].ravel(), atol=0.015
    )
    following = replicated["state_index"].mean("draw").values.reshape(60, 3)[:, 1:]
    np.testing.assert_allclose(
        following, expected.transitions[P][states, actions][:, :2] @ [0, 1, 2], atol=0.08
    )


def test_arviz_plots_it_unaided():
    tree = POSTERIOR.to_arviz(200)
    assert set(tree.children) == {"posterior", "prior", "observed_data"}
    for plot in az.plot_forest, az.plot_prior_posterior:
        assert plot(tree, var_names=["initial_0"]).viz["figure"].item().axes


def test_an_unknown_group_or_too_many_draws_is_refused():
    with pytest.raises(bd.InputError, match="nearest is 'log_likelihood'"):
        POSTERIOR.to_arviz(groups=["loglik"])
    with pytest.raises(bd.InputError, match="fewer draws"):
        POSTERIOR.to_arviz(10**8)


def test_a_file_of_format_version_1_still_loads():
    stored = bd.load_posterior(Path(__file__).with_name("posterior_v1.nc"))
    assert stored.log_counts.rows_used == 6
    assert stored.episodes.rewards.tolist() == [[1, 0], [1, 1], [0, 1]]
    np.testing.assert_allclose(stored.mean().transitions["P(2|2x1)"], [[[0.25, 0.75]], [[2 / 3, 1 / 3]]])
    np.testing.assert_allclose(stored.mean().rewards["R(2x1)"], [[4 / 5], [2 / 5]])


@pytest.mark.parametrize("reward", [NormalInverseGamma(), Normal(0.3), Categorical([-1, 0, 1])])
def test_prior_times_likelihood_over_evidence_is_the_posterior_density(reward):
    posterior = bd.fit(
        TRUTH.structure, LOG.assign(reward=LOG["reward"].round()), bd.Priors(Dirichlet(2.0), reward)
    )
    tree = posterior.keeping(None).to_arviz(50, groups=EVERYTHING)
    drawn = draw_blocks(posterior.whole, 50, generator(0))
    density = sum(
        part.log_prior(draw) for part, draw in zip(posterior.whole.posteriors(), drawn, strict=True)
    )
    joint = tree["log_prior"]["tables"] + tree["log_likelihood"]["total"]
    np.testing.assert_allclose(joint[0] - posterior.log_evidence().sum(), density, atol=1e-6)


def test_flat_priors_and_certain_rows_do_not_stop_arviz():
    priors = bd.Priors(Dirichlet(1.0), Known(TRUTH.rewards[R]), {"initial@0": Known(TRUTH.initial[0])})
    tree = POSTERIOR.with_priors(priors).to_arviz(groups=EVERYTHING)
    loo, roots = az.loo(tree, pointwise=True), slice(None, None, 3)
    np.testing.assert_allclose(
        loo.elpd_i[roots], np.log(TRUTH.initial[0])[POSTERIOR.episodes.states[:, 0]], 1e-6
    )
    assert (loo.pareto_k[roots] < 0.5).all()
    assert az.psense_summary(tree, var_names=[P])["prior"].max() < 1e-3


def test_arviz_checks_the_default_priors_with_its_default_arguments():
    tree = POSTERIOR.with_priors(bd.Priors()).to_arviz(400, groups=EVERYTHING)
    assert stats.kstest(az.loo_pit(tree)["reward"], "uniform").pvalue > 0.01
    assert az.loo_metrics(tree).mean == pytest.approx(TRUTH.reward_noise, rel=0.2)
    assert az.loo(tree).elpd == az.loo(tree, var_name="visits").elpd
    assert tree["observed_data"][f"count_{R}"].sum() == len(LOG)
    assert np.isfinite(az.summary(tree)["mean"].astype(float)).all()
    for plot in az.plot_ppc_dist, az.plot_loo_pit:
        assert [axes.get_title() for axes in plot(tree).viz["figure"].item().axes] == ["reward"]


def test_where_rewards_are_known_or_missing_arviz_checks_the_states():
    known = POSTERIOR.with_priors(bd.Priors(Dirichlet(2.0), Known(TRUTH.rewards[R])))
    assert list(az.loo_pit(known.to_arviz(200, groups=EVERYTHING))) == ["state_index"]
    drawn = az.plot_ppc_dist(known.to_arviz(50, groups=["posterior_predictive"]), num_samples=2)
    assert set(drawn.viz["plot"].data_vars) == {f"count_{P}", "count_initial_0", "state_index"}


def test_in_a_factored_mdp_arviz_checks_every_reward_and_every_move():
    scopes = {"pump": ["pump", "fix"]}, {"output": ["pump"]}
    structure = bd.FactoredStructure({"pump": 2}, {"fix": 2}, *scopes, share="none", reward_range=(0, 1))
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(2, size=(60, 2)), columns=["pump", "fix"])
    posterior = bd.fit(structure, log.assign(output=rng.normal(0.2 + 0.5 * log["pump"], 0.1)))
    ranks = az.loo_pit(posterior.to_arviz(400, groups=EVERYTHING))["outcome"]
    assert len(ranks) == 60 + 59
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    drawn = az.plot_ppc_dist(posterior.to_arviz(50, groups=["posterior_predictive"]), num_samples=2)
    assert "reward" in drawn.viz["plot"].data_vars


def test_variables_and_dimensions_have_the_users_names(tmp_path):
    scopes = {"pump": ["pump", "draw"]}, {"m3/h": ["pump"]}
    structure = bd.FactoredStructure({"pump": 2}, {"draw": 3}, *scopes, share="none", reward_range=(0, 1))
    tree = bd.Posterior(structure).to_arviz(5)
    assert tree["posterior"]["transition_pump"].dims[2:] == ("pump", "draw_2", "next_pump")
    assert tree["posterior"]["sd_reward_m3_h"].dims[2:] == ("pump",)
    assert tree["posterior"]["transition_class"].values.tolist() == ["transition_pump"]
    assert set(tree["observed_data"].data_vars) == {
        "count_transition_pump",
        "count_reward_m3_h",
        "mean_reward_m3_h",
    }
    tree.to_netcdf(tmp_path / "draws.nc")


def test_many_classes_stay_within_the_panels_that_arviz_draws():
    structure, zeros = chain(30, share="none"), np.zeros((3, 30), int)
    posterior = bd.Posterior(structure, POSTERIOR.priors).observe(bd.Episode(zeros, zeros, 1.0 * zeros))
    shown = posterior.to_arviz(2, groups=["posterior_predictive"])["posterior_predictive"].data_vars
    assert len(shown) == az.rcParams["plot.max_subplots"]
    assert {"reward", "state_index"} <= set(shown)


def test_a_users_plates_name_their_dimensions():
    def by_shop(at):
        with numpyro.plate("shop", 3):
            level = numpyro.sample("level", dist.Normal())
        return dist.Normal(level[at["state"]], 0.1)

    priors = bd.Priors(Dirichlet(), bd.priors.Model(by_shop, draws=4))
    assert bd.Posterior(TRUTH.structure, priors).to_arviz(4, check=False)["prior"]["level"].dims[2:] == (
        "shop",
    )


def test_an_observation_that_no_draw_allows_is_an_error_and_not_a_nan(monkeypatch):
    monkeypatch.setattr(Visits, "log_likelihood", lambda self, models: np.array([[0, -np.inf]] * 2))
    with pytest.raises(bd.InputError, match="no probability at all"):
        POSTERIOR.to_arviz(2, groups=["log_likelihood"])


def test_predictive_checks_have_no_panel_for_an_only_state():
    graph = nx.DiGraph()
    graph.add_node("patient", states=1, actions=2)
    log = pd.DataFrame({"state": 0, "action": [0, 1] * 3, "reward": np.arange(6) / 6})
    posterior = bd.fit(bd.Structure(graph, share="none", reward_range=(0, 1)), log)
    shown = set(posterior.to_arviz(10, groups=["posterior_predictive"])["observed_data"].data_vars)
    assert "reward" in shown
    assert not shown & {"state_index", "count_initial_patient"}
