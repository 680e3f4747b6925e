"""Each closed form against NUTS on the prior's own NumPyro model."""

import jax
import networkx as nx
import numpy as np
import numpyro
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS

import bayes_damdp as bd
from bayes_damdp.keys import as_key
from bayes_damdp.model import Layout, Observations
from bayes_damdp.priors import Block, Categorical, Dirichlet, Known, NormalInverseGamma, Statistics
from bayes_damdp.priors.draw import as_draw
from bayes_damdp.priors.statistics import accumulate
from tests.reference import chain, uniform_graph


def transition_classes():
    graph = uniform_graph(nx.path_graph(2, nx.DiGraph), 2, 1)
    graph.nodes[1]["states"] = 3
    return [
        c
        for c in bd.Structure(graph, share="spaces", reward_range=(0, 1)).classes.values()
        if c.kind == "transition"
    ]


TRANSITIONS = transition_classes()
REWARDS = [chain(2, states=2, actions=2).classes["R(2x2)"]]
rng = np.random.default_rng(0)
CASES = {
    "dirichlet": (Dirichlet(0.8), TRANSITIONS, rng.choice([0, 1, 2, 6, 7], 30), np.full(30, np.nan)),
    "masked": (
        Dirichlet(1.5, support=[True, False, True]),
        TRANSITIONS[:1],
        rng.choice([0, 2, 2, 3], 20),
        np.full(20, np.nan),
    ),
    "normal": (NormalInverseGamma(shape=3, strength=2), REWARDS, rng.choice(3, 25), rng.normal(1.2, 0.4, 25)),
    "categorical": (
        Categorical([0, 0.5, 2], [1, 2, 0.7]),
        REWARDS,
        rng.choice(3, 25),
        rng.choice([0, 0.5, 2], 25),
    ),
}


@pytest.mark.parametrize(("prior", "classes", "cell", "value"), CASES.values(), ids=CASES)
def test_the_update_and_the_sampler_agree_with_nuts(prior, classes, cell, value):
    bound, observations = prior.bind(Block(classes)), Observations(cell, value)
    values = np.asarray(getattr(bound, "values", ()))
    seen = pd.DataFrame({"cell": cell, "value": value}).groupby("cell")["value"]
    table = pd.DataFrame(
        {"count": seen.size(), "mean": seen.mean(), "squares": seen.var(ddof=0) * seen.size()}
    )
    table = table.reindex(range(sum(c.size for c in classes)), fill_value=0)
    histogram = (cell[:, None] == table.index.to_numpy()).T.astype(int) @ (value[:, None] == values)
    posterior = bound.update(Statistics(*table.to_numpy().T, histogram))
    mcmc = MCMC(
        NUTS(lambda: numpyro.deterministic("cells", bound.model(observations))),
        num_warmup=500,
        num_samples=6000,
        progress_bar=False,
    )

    @jax.jit  # or else NumPyro's start compiles its operations one by one
    def sampled(key):
        mcmc.run(key)
        return mcmc.get_samples()["cells"]

    chain = np.asarray(sampled(jax.random.key(0)))
    ours = np.asarray(
        jax.lax.map(
            lambda key: as_draw(jax.device_put(posterior).sample(key)).cells,
            jax.random.split(as_key(0), 40_000),
        )
    )
    free, sd = chain.std(0) > 0, np.sqrt(posterior.variance())
    assert np.array_equal(free, sd > 0)
    error = sd[free] / np.sqrt(effective_sample_size(chain[None, :, free]))
    assert (np.abs(chain.mean(0) - posterior.mean())[free] < 4.5 * error).all()
    np.testing.assert_allclose(chain.std(0), sd, rtol=0.08)
    assert (np.abs(ours.mean(0, float) - posterior.mean()) <= 4.5 * sd / 200).all()
    np.testing.assert_allclose(ours.std(0), sd, rtol=0.03)


def test_a_known_table_has_the_likelihood_of_its_rows():
    bound = Known([0.25, 0.75]).bind(Block(TRANSITIONS[1:]))
    observations = Observations(np.array([0, 1, 1]), np.full(3, np.nan))
    density, _ = numpyro.infer.util.log_density(bound.model, (observations,), {}, {})
    assert density == pytest.approx(np.log(0.25 * 0.75**2))
    assert bound.sample(as_key(0)).tolist() == [0.25, 0.75]


def test_a_vague_normal_prior_draws_finite_rewards():
    bound = jax.device_put(NormalInverseGamma(shape=1e-3).bind(Block(REWARDS)))
    assert np.isfinite(jax.vmap(lambda key: bound.sample(key).mean)(jax.random.split(as_key(0), 2000))).all()


@given(st.integers(0, 10**6), st.sampled_from([np.asarray, jax.numpy.asarray]))
def test_counting_in_parts_matches_pandas_far_from_zero(seed, array):
    rng = np.random.default_rng(seed)
    cell, value = rng.integers(-1, 4, 60), rng.normal(1e4, 1, 60).astype(np.float32).astype(float)
    statistics = jax.tree.map(array, Statistics.empty(Layout(REWARDS), 0))
    for part in np.split(np.arange(60), 3):
        statistics = accumulate(statistics, Observations(array(cell[part]), array(value[part])), np.zeros(0))
    expected = pd.Series(value).groupby(cell).agg(["count", "mean", "var"]).loc[0:]
    assert statistics.count.tolist() == expected["count"].tolist()
    np.testing.assert_allclose(statistics.mean, expected["mean"], rtol=1e-6)
    np.testing.assert_allclose(statistics.squares / (statistics.count - 1), expected["var"], rtol=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transition": Dirichlet(0)}, "concentration of class .* must be positive"),
        ({"transition": Dirichlet([1, 1])}, "must have shape"),
        ({"transition": Dirichlet(support=False)}, "allows no next state"),
        ({"transition": NormalInverseGamma()}, "holds transitions, but NormalInverseGamma is for rewards"),
        ({"reward": Categorical([1, 1])}, "distinct"),
        ({"reward": Categorical}, "must be one such as"),
        ({"by_class": {"P(3|3x2)": Known(np.ones((3, 2, 3)))}}, "sums to 3"),
        ({"by_class": {"P(3|3x3)": Dirichlet()}}, r"nearest is 'P\(3\|3x2\)'"),
    ],
)
def test_a_bad_prior_is_named(options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Posterior(chain(), bd.Priors(**options))
