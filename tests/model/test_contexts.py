"""Contexts from end to end, on one stall whose takings and weather are known functions."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import bayes_damdp as bd
from bayes_damdp.model.functions.inputs import At

CONTEXT = {"sun": bd.Interval(0, 10), "day": ["work", "rest"]}
BRIGHT, DULL = {"sun": 9, "day": "rest"}, {"sun": 1.5, "day": "work"}
GRAPH = nx.DiGraph()
GRAPH.add_node("stall", states=["quiet", "busy"], actions=["soup", "ices"])
STALL = bd.Structure(GRAPH, share="none", reward_range=(-2, 3), context=CONTEXT)


def takings(busy, ices, sun, rest):
    return busy + ices * (0.3 * sun - 1.5 + 0.5 * rest)


def features(at):
    ices = 1.0 * (at["action"] == "ices")
    return {
        "busy": at["state"] == "busy",
        "ices": ices,
        "sun": ices * at["sun"],
        "rest": ices * (at["day"] == "rest"),
    }


def true_takings(at):
    return takings(at["state"] == "busy", at["action"] == "ices", at["sun"], at["day"] == "rest")


TRUTH = bd.DAMDP(
    STALL,
    rewards={"stall": true_takings},
    initial={"stall": lambda at: dist.BernoulliLogits(0.4 * (at["sun"] - 5))},
    reward_noise=0.2,
    context={"day": [0.7, 0.3]},
)


@pytest.fixture(scope="module")
def log():
    rng, size = np.random.default_rng(0), 3000
    sun, rest, ices = rng.uniform(0, 10, size), rng.random(size) < 0.3, rng.random(size) < 0.5
    busy = rng.random(size) < expit(0.4 * (sun - 5))
    columns = {"state": np.where(busy, "busy", "quiet"), "action": np.where(ices, "ices", "soup"), "sun": sun}
    reward = takings(busy, ices, sun, rest) + rng.normal(0, 0.2, size)
    frame = pd.DataFrame(columns | {"day": np.where(rest, "rest", "work"), "reward": reward})
    return frame.assign(episode=range(size), node="stall")


@pytest.fixture(scope="module")
def posterior(log):
    return bd.fit(STALL, log)


def test_a_known_model_is_planned_in_the_context_given():
    assert bd.plan(TRUTH, context=BRIGHT).value == pytest.approx(expit(1.6) + 1.7, abs=1e-5)
    assert bd.plan(TRUTH, context=DULL).value == pytest.approx(expit(-1.4), abs=1e-5)
    assert bd.evaluate(TRUTH, bd.plan(TRUTH, context=BRIGHT).policy, context=DULL) == pytest.approx(
        expit(-1.4) - 1.05, abs=1e-5
    )


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (None, "give context="),
        ({"sun": 3}, "'day' is missing"),
        ({"sun": 3, "day": "wrk"}, "nearest is 'work'"),
        ({"sun": 99, "day": "work"}, "far outside its interval"),
        ({"sun": "high", "day": "work"}, "must be a number"),
    ],
)
def test_a_bad_context_is_named(context, message):
    with pytest.raises(bd.InputError, match=message):
        bd.plan(TRUTH, context=context)


@pytest.mark.parametrize("context", [BRIGHT, DULL])
def test_the_defaults_learn_rewards_and_states_from_the_context(posterior, context):
    learned, truth = posterior.mean().at(context), TRUTH.at(context)
    np.testing.assert_allclose(learned.vector, truth.vector, atol=0.07)
    np.testing.assert_allclose(posterior.at(context).mean().vector, learned.vector, atol=1e-5)
    values = bd.evaluate(posterior, bd.plan(learned).policy, context=context, draws=200)
    assert abs(values.mean() - bd.plan(truth).value) < 3 * values.std() < 0.15


def test_a_posterior_is_the_same_in_two_parts_and_from_a_file(posterior, log, tmp_path):
    bd.fit(STALL, log[:1000]).save(tmp_path / "first.nc")
    both = bd.load_posterior(tmp_path / "first.nc").update(log[1000:])
    np.testing.assert_allclose(both.at(BRIGHT).mean().vector, posterior.at(BRIGHT).mean().vector, atol=1e-5)


def test_a_regression_on_the_context_is_the_ridge_solution(log):
    prior = bd.priors.Regression(features, noise=0.2, scale=2, shape=None)
    fitted = bd.fit(STALL, some := log[:20], bd.Priors(reward=prior))
    design = pd.DataFrame(features(some)).to_numpy(float)
    covariance = np.linalg.inv(design.T @ design / 0.2**2 + np.eye(4) / 2**2)
    row, at = np.array([1, 1, 9, 1]), fitted.at(BRIGHT)
    assert at.mean().rewards["stall"][1, 1] == pytest.approx(
        row @ covariance @ design.T @ some.reward / 0.2**2, abs=1e-4
    )
    assert at.table("stall", "reward", draws=4000).sd.iloc[-1] == pytest.approx(
        (row @ covariance @ row) ** 0.5, rel=0.05
    )


def test_features_that_cannot_take_arrays_are_refused():
    prior = bd.priors.Regression(lambda at: [1 if at["sun"] > 5 else 0])
    with pytest.raises(bd.InputError, match=r"jax\.numpy"):
        bd.Posterior(STALL, bd.Priors(reward=prior))


def test_a_model_reads_the_context(log):
    def busy(at):
        return dist.BernoulliLogits(numpyro.sample("slope", dist.Normal()) * (at["sun"] - 5))

    prior = bd.priors.Model(busy, draws=300, warmup=150)
    fitted = bd.fit(STALL, log, bd.Priors(prior))
    assert fitted.mean().at(BRIGHT).initial["stall"][1] == pytest.approx(expit(1.6), abs=0.02)
    assert fitted.at(DULL).mean().initial["stall"][1] == pytest.approx(expit(-1.4), abs=0.02)


def test_a_run_learns_and_a_learner_acts_as_it_did(tmp_path):
    result = bd.run(TRUTH, {"a": bd.PSGRL()}, episodes=300, seeds=1, keep_episodes=True)
    assert result["regret"].values[..., 200:].mean() < 0.03  # ignoring the context loses 0.32
    played, learner = bd.runs.log_of(result, "a"), bd.Learner(STALL)
    assert (played.day == "rest").mean() == pytest.approx(0.3, abs=0.08)
    for row in played[:30].itertuples():
        assert learner.ask({"stall": row.state}, context={"sun": row.sun, "day": row.day}) == {
            "stall": row.action
        }
        if row.Index == 20:
            learner.save(tmp_path / "learner.nc")
            learner = bd.Learner.load(tmp_path / "learner.nc")
        learner.tell({"stall": row.reward})
    with pytest.raises(bd.InputError, match="context is missing"):
        learner.ask({"stall": "busy"})


def test_a_factored_mdp_has_a_context_at_each_step():
    scopes = {"queue": ["queue", "sell"]}, {"takings": ["queue", "sell"]}
    structure = bd.FactoredStructure(
        {"queue": 2}, {"sell": ["soup", "ices"]}, *scopes, share="none", reward_range=(-2, 3), context=CONTEXT
    )

    def paid(at):
        return takings(at["queue"], at["sell"] == "ices", at["sun"], at["day"] == "rest")

    truth = bd.FactoredMDP(
        structure, {"queue": jnp.full((2, 2, 2), 0.5)}, {"takings": paid}, reward_noise=0.2
    )
    linear = bd.priors.Regression(
        lambda at: features({**at, "state": "busy", "action": at["sell"]}) | {"busy": at["queue"]},
        noise=0.2,
        scale=2,
        shape=None,
    )
    priors = bd.Priors(bd.priors.Known(np.full((2, 2, 2), 0.5)), linear)
    result = bd.run(truth, {"a": bd.PSGRL(priors)}, steps=400, seeds=1, keep_episodes=True)
    assert result["regret"].values[..., 300:].mean() < 0.05
    fitted = bd.fit(structure, played := bd.runs.log_of(result, "a"), priors)
    assert [
        bd.plan(fitted.mean(), context=c).policy.act(0, {"queue": 1})["sell"] for c in (BRIGHT, DULL)
    ] == ["ices", "soup"]
    learner = bd.Learner(structure, priors)
    for row in played[:10].itertuples():
        assert learner.ask({"queue": row.queue}, context={"sun": row.sun, "day": row.day}) == {
            "sell": row.sell
        }
        learner.tell({"takings": row.takings})


def test_a_recommendation_holds_the_true_value_over_the_logs_contexts(log):
    advice = bd.recommend(bd.fit(STALL, log[:100]), draws=100)
    extra = takings(0, 1, log.sun, log.day == "rest")
    low, high = np.quantile(advice.value, [0.01, 0.99])
    assert low < 0.5 + extra.clip(0).mean() < high
    assert advice.improves
    actions = [advice.policy.act(0, {"stall": "busy"}, context=context) for context in (BRIGHT, DULL)]
    assert actions == [{"stall": "ices"}, {"stall": "soup"}]


def test_lucky_contexts_do_not_pass_for_a_gain():
    rng = np.random.default_rng(0)
    sun, actions = 10 * rng.beta(0.5, 3, 4000), rng.choice(["soup", "ices"], 4000)
    idle = pd.DataFrame({"sun": sun, "day": "work", "state": "busy", "action": actions})
    idle["reward"] = rng.normal(0.3 * sun, 0.05)  # the action does nothing
    priors = bd.Priors(
        bd.priors.Known([0, 1]),
        bd.priors.Regression(lambda at: features(at) | {"warmth": at["sun"]}, noise=0.05, scale=2),
    )
    advice = bd.recommend(bd.fit(STALL, idle, priors), draws=100)
    assert not advice.improves
    assert np.abs(advice.gain).max() < advice.logged.standard_error  # most of which is the contexts' luck
    assert "The most promising policy is worth" in str(advice)


def test_the_likelihood_is_at_each_observations_own_context(posterior, log):
    drawn = posterior.to_arviz(20, groups=["log_likelihood"])["log_likelihood"]
    noise = log.reward - takings(log.state == "busy", log.action == "ices", log.sun, log.day == "rest")
    true = norm.logpdf(noise, 0, 0.2) + np.log(
        expit(0.4 * (log.sun - 5) * np.where(log.state == "busy", 1, -1))
    )
    assert drawn.to_dataset().to_dataarray().mean().item() == pytest.approx(true.mean(), abs=0.02)


@pytest.mark.parametrize(
    "wrap", [lambda f: f, jax.jit, lambda f: lambda days: jax.vmap(f)(days[None])[0]], ids=range(3)
)
def test_labels_index_and_multiply_as_positions_and_compare_as_labels(wrap):
    graph = nx.DiGraph()
    graph.add_node("stall", states=1, actions=1)
    structure = bd.Structure(graph, share="none", reward_range=(0, 1), context={"day": ["work", "rest"]})
    table = structure.classes[structure.reward_class["stall"]]
    types = []

    def function(days):
        at = At(table, {"state": 0 * days, "action": 0 * days, "day": days}, set())
        day, levels = at["day"], jnp.array([[10, 20]])
        types.append(type(day))
        return (
            levels[0][day] + levels[0, day] + 2 * day + (day == "rest") + 100 * (day != "rest") * (day == 0)
        )

    assert wrap(function)(jnp.array([0, 1])).tolist() == [120, 43]
    # JAX remembers types by address, so a call must not make a type that is freed later.
    assert wrap(function)(jnp.array([1])).tolist() == [43]
    assert types[0] is types[1]
