"""The checks where a model is a function, on graphs and factored MDPs, with an Interval and with a context.

All four have a labelled action, and one real input ``x`` that is either the state or the context.
"""

from dataclasses import dataclass
from functools import cache

import arviz as az
import jax
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import invgamma, multivariate_t, norm

import bayes_damdp as bd
from bayes_damdp.diagnostics import calibration, predictive_checks, rank_structures, sharing
from bayes_damdp.diagnostics.reports import report_on_fit
from bayes_damdp.diagnostics.sections.predictive import predictive_checks as section
from bayes_damdp.priors.models.functions import OfInputs
from bayes_damdp.priors.models.program import ModelProgram
from bayes_damdp.priors.smooth.conjugate import BasisRegression

UNIT, ROWS = bd.Interval(0, 1), 240


@pytest.fixture(autouse=True)
def little_effort(monkeypatch):
    """One number of draws throughout, so that each function compiles once."""
    monkeypatch.setattr("bayes_damdp.advice.functions.MOST_CONTEXTS", 24)
    monkeypatch.setattr("bayes_damdp.planning.real.refining.MAX_POINTS", 9)
    for module in "functions", "predictive":
        monkeypatch.setattr(f"bayes_damdp.diagnostics.sections.{module}.model_draws", lambda *_: 200)


@cache
def structure_of(unit, real):
    states, context = (UNIT, None) if real == "state" else (1, {"x": UNIT})
    arguments = {"reward_range": (-2, 2), "context": context, "points": 9 if real == "state" else None}
    if unit == "step":
        name = "x" if real == "state" else "state"
        scopes = {name: [name, "action"]}, {"reward": [name, "action"]}
        return bd.FactoredStructure({name: states}, {"action": 2}, *scopes, share="none", **arguments)
    graph = nx.DiGraph()
    graph.add_nodes_from("ab", states=states, actions=2)
    return bd.Structure(graph, share="spaces", **arguments)


def paid(x, action):
    """Action 1 is the better above 0.5, and taking it there gains 0.25 on tossing a coin."""
    return np.sin(3 * x) + action * (2 * x - 1)


def log_of(unit, real, reward=paid, noise=lambda x: 0.1):
    rng, copies = np.random.default_rng(0), 2 if unit == "episode" else 1
    x = rng.random(ROWS) if real == "state" else rng.random(ROWS // copies).repeat(copies)
    log = pd.DataFrame({"x": x, "state": 0, "action": rng.integers(2, size=ROWS)})
    log["reward"] = rng.normal(reward(log.x, log.action), noise(x))
    if unit == "episode":
        log = log.assign(episode=np.arange(ROWS) // 2, node=["a", "b"] * (ROWS // 2))
        return log.assign(state=x).drop(columns="x") if real == "state" else log
    return log.drop(columns="state") if real == "state" else log


STALLS = structure_of("episode", "context")
PAYS = STALLS.reward_class["a"]
LINE = bd.priors.Regression(lambda at: [1, at["x"], at["action"], at["action"] * at["x"]], noise=0.1, scale=2)


def fitted(prior=None, **truth):
    return bd.fit(STALLS, log_of("episode", "context", **truth), bd.Priors(reward=prior) if prior else None)


@pytest.mark.parametrize("real", ["state", "context"])
@pytest.mark.parametrize("unit", ["episode", "step"])
def test_a_log_goes_through_storage_advice_arviz_and_the_report(unit, real, tmp_path, monkeypatch):
    monkeypatch.setattr("bayes_damdp.diagnostics.page._png", lambda figure: b"")
    log, nodes = log_of(unit, real), 2 if unit == "episode" else 1
    bd.fit(structure_of(unit, real), log).save(tmp_path / "posterior.nc")
    posterior = bd.load_posterior(tmp_path / "posterior.nc")
    advice = bd.recommend(posterior)
    assert advice.improves
    assert abs(advice.gain.mean() - 0.25 * nodes) < 3 * advice.gain.std() < 0.25 * nodes
    assert abs(advice.held_out.estimate - advice.value.mean()) < 0.1 * nodes
    tree = posterior.to_arviz(200, groups=["posterior_predictive", "log_likelihood"])
    replicated, seen = (
        tree[group]["reward"].dropna("visit") for group in ("posterior_predictive", "observed_data")
    )
    assert float((replicated - seen).std()) == pytest.approx(0.1 * 2**0.5, rel=0.15)
    assert np.isfinite(az.loo(tree).elpd)
    page = report_on_fit(posterior, tmp_path / "report", "", advice, None).read_text()
    assert "As a check, a policy chosen on half of the log" in page
    assert "The inputs explain" in page
    assert "Bend is the size" in page
    assert "misses an effect" not in page


def failures(posterior):
    p_value = predictive_checks(posterior, draws=200)["p_value"].loc["posterior", PAYS]
    return set(p_value["statistic"].values[p_value < 0.01])


def test_predictive_checks_pass_a_right_model_and_name_what_a_wrong_one_misses():
    assert not failures(fitted())
    assert not failures(fitted(LINE, reward=lambda x, action: action * x))
    assert "bend" in failures(fitted(LINE))
    assert "bend" in failures(fitted(bd.priors.NormalInverseGamma()))  # it ignores the context
    assert "drift" in failures(fitted(reward=lambda x, action: paid(x, action) + (x.index > ROWS / 2)))
    uneven = fitted(noise=lambda x: 0.02 + 0.5 * x**2)
    assert failures(uneven) == {"fan"}
    assert "The noise is uneven" in section(uneven).finding


def test_the_held_out_half_contradicts_a_model_that_invents_a_gain():
    # Action 1 was taken where x is high, and the model credits it with what x did.
    log = log_of("episode", "context")
    log["action"] = (np.random.default_rng(1).random(ROWS) < 0.1 + 0.8 * (log.x > 0.5)).astype(int)
    log["reward"] = np.random.default_rng(2).normal(2 * log.x - 0.2 * log.action, 0.1)
    blind = bd.priors.Regression(lambda at: [1, at["action"]], noise=0.5, scale=2)
    advice = bd.recommend(bd.fit(STALLS, log, bd.Priors(reward=blind)))
    assert np.quantile(advice.gain, 0.05) > 0
    assert (advice.contradiction, advice.improves) == ("held out", False)


def test_the_optimism_is_what_choosing_among_idle_actions_seems_to_gain():
    found = []
    for seed in range(6):
        log = log_of("episode", "context")
        log["reward"] = np.random.default_rng(seed).normal(np.sin(9 * log.x), 0.5)
        advice = bd.recommend(bd.fit(STALLS, log), seed=seed)
        found.append((advice.gain.mean(), advice.optimism, advice.improves))
    gain, optimism, claims = np.mean(found, 0)
    assert abs(gain) < optimism / 2
    assert not claims


def test_smooths_evidence_is_that_of_a_mixture_of_student_ts():
    log = log_of("episode", "context")[:12]
    posterior = bd.fit(STALLS, log)
    design = bd.priors.Smooth().bind(bd.priors.Block([STALLS.classes[PAYS]])).design
    at = {"state": log.state.to_numpy(), "action": log.action.to_numpy(), "x": log.x.to_numpy()}
    values, hyperprior, terms = design.features(STALLS.classes[PAYS], at).values, design.hyperprior, []
    for noise in hyperprior.noises:
        for sds in hyperprior.sds:
            scales = 2**2 * ((values * sds**2) @ values.T + noise**2 * np.eye(len(log)))
            groups = (np.flatnonzero(log.action == action) for action in (0, 1))
            terms.append(
                sum(
                    multivariate_t.logpdf(log.reward[at], shape=scales[np.ix_(at, at)], df=4) for at in groups
                )
            )
    assert posterior.log_evidence()[PAYS] == pytest.approx(logsumexp(terms + hyperprior.log_chances))


def test_evidence_prefers_the_right_form_and_finds_a_node_that_differs():
    straight = {"reward": lambda x, action: action * x}
    assert fitted(LINE, **straight).log_evidence()[PAYS] > fitted(**straight).log_evidence()[PAYS]
    assert fitted(LINE).log_evidence()[PAYS] < fitted().log_evidence()[PAYS] - 20
    candidates = {"shared": STALLS, "apart": STALLS.unshare([PAYS])}
    for tilt, best in (0, "shared"), (0.8, "apart"):
        posterior = fitted(
            reward=lambda x, action, tilt=tilt: paid(x, action) + tilt * (x.index % 2) * (x - 0.5)
        )
        assert sharing(posterior)["odd"].any() == bool(tilt)
        assert rank_structures(candidates, posterior).index[0] == best


def test_each_action_has_its_own_noise():
    action = log_of("episode", "context").action
    drawn = fitted(noise=lambda x: np.where(action, 0.5, 0.1)).to_arviz(200)["posterior"][f"sd_{PAYS}"]
    np.testing.assert_allclose(drawn.mean(["chain", "draw"]).squeeze(), [0.1, 0.5], rtol=0.25)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Blind(BasisRegression):
    """`Smooth` with an update that loses the inputs."""

    def fold(self, own, rows):
        return super().fold(own, rows._replace(inputs=1 - rows.inputs**3))


class BlindSmooth(bd.priors.Smooth):
    def bind(self, block):
        right = super().bind(block)
        return Blind(right.design, right.own)


@pytest.mark.parametrize(("prior", "wrong"), [(bd.priors.Smooth(), False), (BlindSmooth(), True)])
def test_smooth_is_calibrated_unless_its_update_misreads_the_inputs(prior, wrong):
    checked = calibration(STALLS, bd.Priors(bd.priors.Dirichlet(), prior), replications=20)
    assert (
        checked["failed"].any("quantity").to_series().loc[lambda failed: failed].index.tolist()
        == [PAYS] * wrong
    )


def test_an_action_without_a_click_so_far_may_yet_be_the_better():
    x, clicks = np.random.default_rng(0).random(60), np.isin(np.arange(60), [0, 20])
    log = pd.DataFrame({"node": "a", "state": 0, "action": [0, 1] * 30, "x": x, "reward": 1.0 * clicks})
    table = bd.fit(STALLS, log.reset_index(names="episode")).table("a", "reward")
    assert table["mean"][1] < 0.02
    assert table["95%"][1] > table["mean"][0]


def test_a_fixed_context_is_saved_and_carried_over(tmp_path):
    x = np.linspace(0, 1, 40)
    log = pd.DataFrame({"episode": range(40), "node": "a", "state": 0, "action": 0, "x": x, "reward": x})
    posterior = bd.fit(STALLS, log).at({"x": 0.9})
    posterior.save(tmp_path / "posterior.nc")
    graph = STALLS.to_graph()
    graph.nodes["a"]["actions"] = 3
    more = bd.Structure(graph, share="none", reward_range=(0, 1), context=STALLS.context)
    for same in bd.load_posterior(tmp_path / "posterior.nc"), posterior.on(more, bd.Priors()):
        assert same.mean().rewards["a"][0, 0] == pytest.approx(0.9, abs=0.01)


def test_a_drifting_table_says_that_it_ignores_the_context():
    posterior = bd.Posterior(STALLS, bd.Priors(reward=bd.priors.Drifting(bd.priors.Normal(1))))
    assert "ignore the context" in posterior.whole.fit_approximation


def test_smooths_prior_density_is_a_mixture_of_normal_inverse_gammas():
    prior = bd.priors.Smooth().bind(bd.priors.Block([STALLS.classes[PAYS]]))
    draw, hyperprior = prior.sample_many(np.random.default_rng(0), 2), prior.design.hyperprior
    weights, noise = draw.conditional.weights[0, 0, ..., 0], draw.conditional.noise[0, 0]
    typical = hyperprior.noises[:, None, None]
    sds = (noise / typical)[..., None] * hyperprior.sds[:, None]
    terms = norm.logpdf(weights, 0, sds).sum(-1) + invgamma.logpdf(noise**2, 2, scale=2 * typical**2)
    expected = logsumexp(terms.sum(-1).ravel() + hyperprior.log_chances)
    assert prior.log_prior(draw)[0] == pytest.approx(expected)


def test_a_model_is_tabulated_again_only_in_a_context_that_it_reads():
    def program(name):
        def function(at):
            return dist.Normal(numpyro.sample("slope", dist.Normal()) * at[name])

        return ModelProgram(OfInputs(function), bd.priors.Block([STALLS.classes[PAYS]]), (), 1, 4).vetted()

    assert [program(name).contextual for name in ("x", "action")] == [True, False]


def test_two_contexts_with_many_labels_interact():
    graph = nx.DiGraph()
    graph.add_node("a", states=1, actions=2)
    structure = bd.Structure(graph, share="none", reward_range=(0, 1), context={"month": 12, "day": 7})
    month, day = np.indices((12, 7, 4))[:2].reshape(2, -1)
    paid = np.random.default_rng(0).normal((month + day) % 2, 0.05)
    log = pd.DataFrame({"state": 0, "action": 0, "month": month, "day": day, "reward": paid})
    table = bd.fit(structure, log).at({"month": 3, "day": 4}).table("a", "reward")
    assert table["mean"][0] == pytest.approx(1, abs=0.1)
