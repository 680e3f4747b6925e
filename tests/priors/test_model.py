"""`Model` against quadrature and enumeration, and through the rest of the package."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, softmax

import bayes_damdp as bd
from bayes_damdp.priors import Dirichlet, Model, Normal
from bayes_damdp.priors.models.fitting import by_mcmc
from bayes_damdp.priors.models.functions import Sharing

SHOP = bd.FactoredStructure(
    {"stock": [0, 1, 2]},
    {"price": ["low", "high"]},
    {"stock": ["stock", "price"]},
    {"takings": ["stock", "price"]},
    share="none",
    reward_range=(-2, 4),
)
GRID = np.linspace(-4, 4, 4001)


def takings(at):
    effect = numpyro.sample("effect", dist.Normal())
    return dist.StudentT(3, effect * at["parent0"] - (at["parent1"] == "high"), 0.5)


HEAVY = bd.Priors(Dirichlet(), Model(takings, draws=500, warmup=200, growth=4))


def shop_log(steps, seed=0):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"stock": rng.integers(3, size=steps), "price": rng.choice(["low", "high"], steps)})
    return log.assign(takings=0.7 * log["stock"] - (log["price"] == "high") + 0.5 * rng.standard_t(3, steps))


def assert_moments(draws, log_weights):
    weights = softmax(log_weights + stats.norm.logpdf(GRID))
    sd = (weights @ (GRID - weights @ GRID) ** 2) ** 0.5
    assert np.mean(draws) == pytest.approx(weights @ GRID, abs=0.15 * sd)
    assert np.std(draws) == pytest.approx(sd, rel=0.12)


def student(log):
    means = GRID[:, None] * log["stock"].to_numpy() - (log["price"] == "high").to_numpy()
    return stats.t.logpdf(log["takings"].to_numpy(), 3, means, 0.5)


def test_student_rewards_agree_with_quadrature_and_a_longer_log_compiles_nothing():
    compiled = None
    for steps, groups in (20, ["log_likelihood", "posterior_predictive"]), (700, ["log_likelihood"]):
        log = shop_log(steps)
        tree = bd.fit(SHOP, log, HEAVY).to_arviz(groups=groups)
        assert_moments(tree["posterior"]["effect"].values, student(log).sum(1))
        assert by_mcmc._cache_size() == (compiled := compiled or by_mcmc._cache_size())


def test_the_rows_outlive_the_episodes(tmp_path):
    log = shop_log(20)
    posterior, other = bd.fit(SHOP, log, HEAVY), bd.fit(SHOP, log)
    learner = bd.Learner(SHOP, posterior)
    learner.posterior.save(tmp_path / "posterior.nc")
    learner.save(tmp_path / "learner.nc")
    stored = bd.load_posterior(tmp_path / "posterior.nc", HEAVY)
    resumed = bd.Learner.load(tmp_path / "learner.nc", agent=bd.PSGRL(posterior)).posterior
    assert stored.episodes is None
    for same in stored, resumed, other.with_priors(HEAVY):
        np.testing.assert_allclose(same.mean().vector, posterior.mean().vector, atol=0.03)
    with pytest.raises(bd.InputError, match="needs single observations"):
        other.keeping(None).with_priors(HEAVY)
    with pytest.raises(bd.InputError, match="needs the single observations"):
        posterior.with_statistics(posterior.statistics).mean()


def test_a_run_and_a_recommendation_learn_from_the_rows():
    means = 0.7 * np.arange(3)[:, None] - [0, 1]
    truth = bd.FactoredMDP(
        SHOP, {"stock": np.full((3, 2, 3), 1 / 3)}, {"takings": dist.StudentT(3, means, 0.5)}
    )
    result = bd.run(
        truth, {"psgrl": bd.PSGRL(bd.fit(SHOP, earlier := shop_log(40), HEAVY))}, steps=70, seeds=2
    )
    learned = bd.posterior_of(result, "psgrl", 1, priors=HEAVY)
    assert_moments(
        learned.to_arviz()["posterior"]["effect"].values,
        student(pd.concat([earlier, bd.runs.log_of(result, "psgrl", 1).dropna()])).sum(1),
    )
    assert bd.recommend(bd.fit(SHOP, shop_log(200), HEAVY)).gain.mean() > 0.3


def line():
    graph = nx.path_graph(2, nx.DiGraph)
    graph.add_nodes_from(graph, states=2, actions=2)
    return bd.Structure(graph, share="spaces", reward_range=(0, 1))


def line_log(episodes):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"episode": np.arange(2 * episodes) // 2, "node": np.arange(2 * episodes) % 2})
    return log.assign(**{name: rng.integers(2, size=len(log)) for name in ("state", "action", "reward")})


def test_a_discrete_latent_a_factor_and_the_time_agree_with_enumeration_and_leave_the_root_alone():
    def wear(at):
        rate, sign = numpyro.sample("rate", dist.Normal()), 2 * numpyro.sample("up", dist.Bernoulli(0.5)) - 1
        numpyro.factor("hunch", -((rate - 1) ** 2))
        return dist.Bernoulli(logits=rate * at["time"] / 10 + 0.3 * sign * at["parent_action"])

    log = line_log(12)
    posterior = bd.fit(line(), log, bd.Priors(Model(wear, draws=500, warmup=200), Normal(1)))
    assert isinstance(posterior.priors.of(line().find(0)), bd.priors.PooledRows)
    pushed, state = log["action"].to_numpy()[::2], log["state"].to_numpy()[1::2]
    logits = GRID[:, None, None] * np.arange(12) / 10 + 0.3 * np.array([[-1], [1]]) * pushed
    joint = stats.bernoulli.logpmf(state, expit(logits)).sum(-1) - (GRID[:, None] - 1) ** 2
    tree = posterior.to_arviz(groups=["log_likelihood"])
    drawn, terms = tree["posterior"], tree["log_likelihood"]["visits"][0, 0, 1::2]
    then = float(drawn["rate"][0, 0]) * np.arange(12) / 10 + 0.3 * (2 * int(drawn["up"][0, 0]) - 1) * pushed
    paid = stats.norm.logpdf(
        log["reward"][1::2], drawn[line().reward_class[1]].values[0, 0, state, log["action"][1::2]]
    )
    np.testing.assert_allclose(terms, stats.bernoulli.logpmf(state, expit(then)) + paid, 1e-4)
    assert_moments(drawn["rate"].values, np.logaddexp(*joint.T))
    weights = softmax(joint + stats.norm.logpdf(GRID)[:, None])
    assert float(drawn["up"].mean()) == pytest.approx(weights[:, 1].sum(), abs=0.04)
    assert posterior.mean().transitions[1][0, 0, 1] == pytest.approx(
        weights.sum(1) @ expit(1.2 * GRID), abs=0.01
    )


def test_the_numpyro_model_has_the_joint_density_and_draws_new_observations():
    log = shop_log(20)
    model, rows = bd.fit(SHOP, log, HEAVY).numpyro_model, np.tile([0.2, 0.3, 0.5], (6, 1))
    paid, moved = (SHOP.find(name).name for name in ("takings", "stock"))
    density, _ = log_density(model, (), {}, {f"{paid}.effect": GRID[2300], f"{moved}.probabilities": rows})
    of_moves = 6 * stats.dirichlet.logpdf(rows[0], [1 / 3] * 3) + np.log(rows[0, log["stock"][1:]]).sum()
    assert density == pytest.approx(student(log)[2300].sum() + stats.norm.logpdf(GRID[2300]) + of_moves, 1e-5)
    drawn = Predictive(model, {f"{paid}.effect": jnp.full(400, 3.0)})(jax.random.key(0), observed=False)
    expected = 3 * log["stock"] - (log["price"] == "high")
    np.testing.assert_allclose(np.median(drawn[f"{paid}.observed"], 0), expected, atol=0.15)
    np.testing.assert_allclose(drawn[paid][0], 3 * np.arange(3)[:, None] - [0, 1])


def level():
    return numpyro.sample("level", dist.Normal())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda at: level(), "must return a NumPyro distribution"),
        (lambda at: dist.Normal(level() * at["stat"]), "has only 'class'"),
        (lambda at: dist.Normal(level() * (at["parent1"] == "hihg")), "nearest is 'high'"),
        (lambda at: dist.Normal(level() * jnp.ones((2, 2))), "one number for each"),
        (lambda at: dist.Normal(numpyro.sample("own", dist.Normal(at["parent0"]))), "depends on the arrays"),
    ],
)
def test_a_bad_function_is_named(function, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Posterior(SHOP, bd.Priors(reward=Model(function)))


def test_classes_share_a_parameter_that_has_a_constraint():
    def model():
        with Sharing():
            for _ in range(2):
                numpyro.sample("noise", dist.HalfNormal())

    energy = numpyro.infer.util.potential_energy(model, (), {}, {"noise": 1.0})
    assert energy == pytest.approx(-dist.HalfNormal().log_prob(np.e) - 1)
