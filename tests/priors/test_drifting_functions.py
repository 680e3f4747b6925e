"""`Drifting` on real inputs, against a weighted regression that is solved again for every observation."""

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpyro.handlers import seed
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import logsumexp, softmax

import bayes_damdp as bd
from bayes_damdp.priors import Drifting, Regression, Smooth

GRAPH = nx.DiGraph()
GRAPH.add_node("stall", states=1, actions=2)
STALL = bd.Structure(GRAPH, share="none", reward_range=(0, 1), context={"x": bd.Interval(0, 1)})
RATES, NOISE, SCALE, SHAPE = np.array([0, 0.02, 0.2]), 0.2, 0.5, 2
LINE = Regression(lambda at: [1, at["x"]], noise=NOISE, scale=SCALE, shape=SHAPE)
PRIORS = bd.Priors(reward=Drifting(LINE, RATES))


def sales(means):
    """Return a log of 0.1 noise about a function of the episode, the action and the context."""
    rng, episode = np.random.default_rng(0), np.arange(500)
    x = rng.random(500)
    action = 1 * (rng.random(500) < 0.2 + 0.6 * x)
    reward = rng.normal(means(episode, action, x), 0.1)
    return pd.DataFrame({"episode": episode, "state": 0, "action": action, "x": x, "reward": reward})


LOG = sales(lambda episode, action, x: 0.3 + 0.2 * x * (episode > 30))[:60]


def by_hand(rate):
    """Return the log density of the rewards, each given those before, and the posterior after the last."""
    features, reward = np.column_stack([np.ones(len(LOG)), LOG["x"]]), LOG["reward"].to_numpy()
    total, shape, squares = 0, SHAPE, SHAPE * NOISE**2
    for now in range(len(LOG) + 1):
        halvings = rate * np.arange(now + 1) // np.log(2)
        weighted = features[:now].T * 0.5 ** (halvings[-1] - halvings[:-1])
        spread = np.linalg.inv(weighted @ features[:now] + np.eye(2) * (NOISE / SCALE) ** 2)
        mean = spread @ weighted @ reward[:now]
        if now < len(LOG):
            error, wider = reward[now] - features[now] @ mean, 1 + features[now] @ spread @ features[now]
            total += stats.t.logpdf(error, 2 * shape, scale=(wider * squares / shape) ** 0.5)
            shape, squares = shape + 0.5, squares + error**2 / wider / 2
    return total, mean, spread, stats.invgamma(shape, scale=squares / NOISE**2)


EVIDENCE, MEANS, SPREADS, VARIANCES = zip(*map(by_hand, RATES), strict=True)
JOINT = np.log([0.5, 0.25, 0.25]) + EVIDENCE


def test_every_way_to_the_posterior_gives_the_weighted_regression(tmp_path):
    whole = bd.fit(STALL, LOG, PRIORS)
    whole.keeping(None).save(tmp_path / "posterior.nc")
    observe, belief = jax.jit(bd.posterior.Belief.observe), whole.prior().belief()
    at_once = observe(belief, whole.episodes)
    for episode in range(len(LOG)):
        belief = observe(belief, jax.tree.map(lambda part, at=episode: part[at], whole.episodes))
    others = (
        bd.fit(STALL, LOG[:25], PRIORS).update(LOG[25:]),
        bd.load_posterior(tmp_path / "posterior.nc", priors=PRIORS),
        *map(bd.Posterior.of, (at_once, belief)),
    )
    for same in whole, *others:
        assert same.log_evidence().filter(like="reward").sum() == pytest.approx(logsumexp(JOINT), 1e-4)
        assert same.mean().rewards["stall"][0, 0] == pytest.approx(MEANS[JOINT.argmax()] @ [1, 0.5], 1e-4)
    in_loop = jax.vmap(lambda key: belief.draw(key)[0].parameters)(jax.random.split(jax.random.key(0), 2000))
    on_host = whole.to_arviz(2000)["posterior"]
    chances = softmax(JOINT)
    assert (chances > 0.1).sum() > 1
    for drawn in in_loop, on_host:
        rates = np.ravel(drawn["forgetting_rate"].values)
        np.testing.assert_allclose(np.isclose(rates[:, None], RATES).mean(0), chances, atol=0.05)
        slopes, means = np.ravel(drawn["coefficients"].values[..., 1]), np.array(MEANS)[:, 1]
        within = [
            one[1, 1] * NOISE**2 * factor.mean() for one, factor in zip(SPREADS, VARIANCES, strict=True)
        ]
        assert slopes.var() == pytest.approx(chances @ (within + (means - chances @ means) ** 2), 0.15)


def test_the_model_has_that_posterior():
    name, model = STALL.find("stall", "reward").name, bd.fit(STALL, LOG, PRIORS).numpyro_model
    gaps = []
    for level, variance, weights in [(0, 0.3, [0.3, 0.1]), (1, 0.4, [0.2, 0.3]), (2, 0.2, [0.4, 0.1])]:
        sites = {
            "forgetting": [level],
            "hyperparameters": [0],
            "variance": [[variance]],
            "weights": np.reshape(weights, (1, 1, 2, 1)),
        }
        given = {f"{name}.{site}": np.array(value) for site, value in sites.items()}
        density, _ = log_density(seed(model, 0), (), {}, given)
        normal = stats.multivariate_normal(MEANS[level], variance * NOISE**2 * SPREADS[level])
        gaps.append(density - JOINT[level] - VARIANCES[level].logpdf(variance) - normal.logpdf(weights))
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-2)


def test_the_default_follows_a_change_and_gives_the_context_its_due():
    """The second action is tried where the context pays, and stops being the better after 350 episodes."""
    log = sales(lambda episode, action, x: 0.2 + 0.5 * x + action * np.where(episode < 350, 0.15, -0.15))
    posterior = bd.fit(STALL, log, bd.Priors(reward=Drifting()))
    np.testing.assert_allclose(posterior.at({"x": 0.6}).mean().rewards["stall"][0], [0.5, 0.35], atol=0.05)


def test_the_default_is_smooth_where_nothing_changes():
    log = sales(lambda episode, action, x: 0.3 + 0.2 * action * np.sin(3 * x))
    plain, never, learned = (
        bd.fit(STALL, log, bd.Priors(reward=prior)) for prior in (Smooth(), Drifting(rates=0), Drifting())
    )
    assert never.log_evidence().sum() == pytest.approx(plain.log_evidence().sum())
    np.testing.assert_allclose(*(one.table("stall", "reward")["sd"] for one in (learned, plain)), 0.2)


def test_an_agent_that_forgets_recovers_from_a_switch():
    def problem(sign):
        rewards = {"stall": lambda at: 0.5 + sign * 0.4 * at["action"] * (at["x"] - 0.5)}
        return bd.DAMDP(STALL, rewards=rewards, initial={"stall": [1]}, reward_noise=0.05)

    lines = Regression(lambda at: [1, at["action"], at["action"] * at["x"]], noise=0.05, scale=1)
    agents = {"drifting": bd.PSGRL(bd.Priors(reward=Drifting(lines)))}
    changing = bd.problems.Changing([problem(1), problem(-1)], [0, 300])
    regret = bd.run(changing, agents, episodes=600, seeds=2)["regret"]
    # With no forgetting, the older half outweighs the newer to the end, and about 0.1 is lost an episode.
    assert regret[..., 400:].mean() < 0.02


@pytest.mark.parametrize("wrap", [lambda prior: prior, Drifting])
def test_other_features_do_not_inherit_the_statistics(wrap, tmp_path):
    mirrored = LINE._replace(features=lambda at: [1, 1 - at["x"]])
    first, second = (bd.Priors(reward=wrap(one)) for one in (LINE, mirrored))
    posterior, right = (bd.fit(STALL, LOG, priors) for priors in (first, second))
    posterior.save(tmp_path / "posterior.nc")
    for changed in posterior.with_priors(second), bd.load_posterior(tmp_path / "posterior.nc", priors=second):
        np.testing.assert_allclose(*(one.at({"x": 0.9}).mean().vector for one in (changed, right)))
    with pytest.raises(bd.InputError, match="fit the log again"):
        bd.Posterior.of(posterior.belief()).with_priors(second)
