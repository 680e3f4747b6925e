"""What every prior must do: agree with its own NumPyro model, and work in `fit`, `run` and `Learner`."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from scipy.special import logsumexp, softmax

import bayes_damdp as bd
from bayes_damdp import priors
from bayes_damdp.model import Observations
from bayes_damdp.priors.documents import BUILT_IN
from bayes_damdp.priors.models.likelihood import RESOLUTION
from bayes_damdp.priors.pooled.rewards import SharedRewards
from bayes_damdp.priors.regressions.regressed import LinearStates
from bayes_damdp.priors.tables.categorical import ListedRewards
from tests.reference import random_log, uniform_graph

ROWS = np.array([[[0.7, 0.3], [0.4, 0.6]], [[0.5, 0.5], [0.1, 0.9]]])
MEANS = np.array([[0.1, 0.3], [0.9, 0.5]])


def tilted(classes):
    tilt = numpyro.sample("tilt", dist.Normal(0, 0.5))
    rows = jax.nn.softmax(np.log(ROWS) + tilt * jnp.arange(2))
    return {
        key: rows if table.kind == "transition" else dist.Normal(MEANS + tilt, 0.5)
        for key, table in classes.items()
    }


MODEL = priors.NumPyro(tilted, draws=500, warmup=200, growth=4)
PAIRS = {
    "conjugate": (priors.Dirichlet(), priors.NormalInverseGamma()),
    "known": (priors.Known(ROWS), priors.Normal(0.5)),
    "centred": (priors.Centred(ROWS, 3), priors.Centred(MEANS, 3)),
    "listed": (priors.Centred(ROWS, 2, doubt=0), priors.Categorical([0, 1])),
    "regression": (
        priors.Regression(lambda at: [1, at["parent_action"]], noise=1, scale=1),
        priors.Regression(lambda at: [1, at["state"]], strength=2, scale=0.5, noise=0.5),
    ),
    "hierarchical": (priors.Hierarchical(), priors.Hierarchical()),
    "pooled": (priors.PooledRows(), priors.PooledRewards()),
    "numpyro": (MODEL, MODEL),
}


def world(names):
    """Return a truth on a chain with a root, then two nodes for each name, which has its own classes."""
    graph = uniform_graph(nx.path_graph(2 * len(names) + 1, nx.DiGraph), 2, 2)
    for node in graph:
        name = names[max(node - 1, 0) // 2]
        graph.nodes[node].update(
            bins=[0.5], reward_class=f"R {name}", transition_class=f"P {name}" if node else None
        )
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    rewards = {f"R {name}": dist.Bernoulli(MEANS) for name in names}
    return bd.DAMDP(structure, {f"P {name}": ROWS for name in names}, rewards, {0: [0.5, 0.5]})


def logged(truth, episodes):
    log = random_log(truth.structure.to_graph(), truth, episodes)
    return log.assign(reward=(np.random.default_rng(0).random(len(log)) < log["reward"]) * 1.0)


def for_all_classes(name):
    return bd.Priors(*PAIRS[name], by_class={"initial@0": priors.Known([0.5, 0.5])})


def test_every_built_in_prior_is_held_to_the_contract():
    """`Smooth` needs real numbers, and is held to it below. `Drifting` needs times, and has its own file."""
    held = {type(prior) for pair in PAIRS.values() for prior in pair} | {priors.Smooth, priors.Drifting}
    assert held == {*BUILT_IN.values(), priors.NumPyro}


@pytest.mark.usefixtures("optimised")
def test_a_smooth_fit_is_the_numpyro_model_weighted_by_its_likelihood():
    graph = nx.DiGraph()
    graph.add_node("dial", states=1, actions=bd.Interval(0, 1))
    structure = bd.Structure(graph, share="none", reward_range=(0, 1), points=5)
    log = pd.DataFrame({"state": 0, "action": [0.1, 0.1, 0.8], "reward": [0.1, 0.5, 0.8]})
    posterior = bd.fit(structure, log, bd.Priors(priors.Known([1])))
    model = posterior.numpyro_model

    def weighted(key):
        trace = handlers.trace(handlers.seed(model, key)).get_trace()
        site = trace["reward_dial.observed"]
        return trace["reward_dial"]["value"][0], site["fn"].log_prob(site["value"]).sum()

    drawn, likelihood = map(
        np.float64, jax.jit(jax.vmap(weighted))(jax.random.split(jax.random.key(0), 200_000))
    )
    weight, fitted = softmax(likelihood), posterior.draw_vectors(4000, 0)[:, :5]
    sd = np.sqrt(weight @ (drawn - weight @ drawn) ** 2)
    assert weight @ weight < 1 / 500
    assert (np.abs(fitted.mean(0) - weight @ drawn) < 0.15 * sd).all()
    np.testing.assert_allclose(fitted.std(0), sd, rtol=0.15)


@pytest.mark.parametrize("name", PAIRS)
def test_a_fit_is_the_priors_own_model_weighted_by_its_likelihood(name):
    truth = world([name])
    posterior = bd.fit(truth.structure, logged(truth, 2), for_all_classes(name))
    seen = jax.tree.map(np.ravel, posterior.structure.observe(posterior.episodes))
    groups = ["posterior_predictive", "log_likelihood", "log_prior"]
    prior_layout, tree = posterior.prior_layout, posterior.to_arviz(2000, groups=groups)
    assert np.isfinite(tree["log_prior"]["tables"] + tree["log_likelihood"]["visits"]).all()
    tables = [
        tree["posterior"][one.name].stack(sample=["chain", "draw"])
        for one in posterior.layout.classes.values()
    ]
    draws = np.concatenate([table.values.reshape(-1, table.shape[-1]) for table in tables]).T
    parts = zip(
        prior_layout.cells,
        posterior.prior().whole.priors,
        prior_layout.divide(posterior.statistics),
        strict=True,
    )
    # The checks' likelihood must be the models' too. The known root is passed over below.
    fit, slack = 2 * np.log(0.5) * (name != "known"), 0.01
    for cells, prior, statistics in parts:
        if isinstance(prior, priors.Known) and name != "known":
            continue
        own = np.isin(seen.cell, cells)
        observations = Observations((seen.cell[own, None] == cells).argmax(1), seen.value[own])

        def weighted(key, prior=prior, observations=observations):
            with handlers.trace() as trace, handlers.seed(rng_seed=key):
                drawn = prior.model(observations)
            likelihood = trace["observed"]["fn"].log_prob(trace["observed"]["value"]).sum()
            # A value that repeats has a mass under a coin, beside which a density is nothing.
            flips = trace["coin"]["value"].all() if isinstance(prior, SharedRewards) else True
            return drawn, jax.numpy.where(flips, likelihood, -np.inf)

        drawn, likelihood = map(
            np.float64, jax.jit(jax.vmap(weighted))(jax.random.split(jax.random.key(0), 20_000))
        )
        weight = softmax(likelihood)
        mean, error = weight @ drawn, np.sqrt(weight @ weight + 1 / 500)
        sd = np.sqrt(weight @ (drawn - mean) ** 2)
        assert error < 0.1
        assert (np.abs(posterior.mean().vector[cells] - mean) <= 4 * error * sd + 1e-6).all()
        assert (np.abs(draws[:, cells].mean(0) - mean) <= 4 * error * sd + 1e-6).all()
        np.testing.assert_allclose(draws[:, cells].std(0), sd, rtol=0.15, atol=1e-6)
        # The checks are of states, so take a reading's likelihood over its whole bin.
        checked = (
            np.log(drawn[:, observations.cell]).sum(1) if isinstance(prior, LinearStates) else likelihood
        )
        checked = np.where(weight > 0, checked, 0)
        fit += (average := weight @ checked)
        slack += 4 * error * np.sqrt(weight @ (checked - average) ** 2)
        if isinstance(prior, SharedRewards | ListedRewards):  # a mass is spread over the resolution
            fit -= own.sum() * np.log(RESOLUTION)
        if hasattr(prior, "log_evidence"):
            expected = logsumexp(likelihood) - np.log(len(likelihood))
            if isinstance(prior, SharedRewards):  # its evidence is a density, even of coin flips
                expected -= own.sum() * np.log(RESOLUTION)
            assert prior.log_evidence(statistics) == pytest.approx(expected, abs=0.2)
    assert tree["log_likelihood"]["visits"].sum("visit").mean() == pytest.approx(fit, abs=slack)


@pytest.mark.parametrize("name", PAIRS)
def test_a_posterior_is_the_same_fitted_in_parts_swapped_to_or_stored(name, tmp_path):
    truth, chosen = world([name]), for_all_classes(name)
    log = logged(truth, 10)
    whole = bd.fit(truth.structure, log, chosen)
    parts = bd.fit(truth.structure, log[log["episode"] < 4], chosen).update(log[log["episode"] >= 4])
    whole.save(tmp_path / "posterior.nc")
    stored = bd.load_posterior(tmp_path / "posterior.nc", chosen if name == "numpyro" else None)
    for other in parts, bd.fit(truth.structure, log).with_priors(chosen), stored:
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12), other.statistics, whole.statistics
        )
        jax.tree.map(np.testing.assert_array_equal, other.episodes, whole.episodes)
        jax.tree.map(
            np.testing.assert_allclose, *(jax.tree.leaves(one.prior().whole.priors) for one in (other, whole))
        )
        assert other.log_counts == whole.log_counts


def test_all_priors_learn_side_by_side_by_class_in_a_run():
    truth = world(list(PAIRS))
    by_class = {
        f"{kind} {name}": prior
        for name, pair in PAIRS.items()
        for kind, prior in zip("PR", pair, strict=True)
    }
    chosen = bd.Priors(by_class=by_class)
    result = bd.run(truth, {"psgrl": bd.PSGRL(chosen)}, episodes=300, seeds=1)
    regret = result["regret"].values.ravel()
    assert regret[-50:].mean() < 0.3 * regret[:5].mean()
    spread = result["concentration"]["posterior_sd"].squeeze().drop_sel({"class": "P known"})
    assert (spread[-1] < 0.7 * spread[0]).all()
    learned = bd.posterior_of(result, "psgrl", priors=chosen)
    assert learned.declared == truth.structure


def test_ten_strengths_compile_one_loop(compilations):
    truth = world(["centred"])
    agents = {
        f"{n}": bd.PSGRL(bd.Priors(priors.Centred(truth, n), priors.Centred(truth, n)))
        for n in 3 ** np.arange(10)
    }
    regret = bd.run(truth, agents, episodes=50, seeds=1)["regret"].sum(["seed", "episode"])
    assert sum("while" in program.as_text() for program in compilations) == 1
    assert regret[-1] < 0.1 * regret[0]
