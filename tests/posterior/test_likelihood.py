"""The likelihood and the predictions of a user's prior are those of its model, whatever its draws say."""

from typing import NamedTuple

import jax
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats

import bayes_damdp as bd
from bayes_damdp.priors import Dirichlet, Draw, Known

GRAPH = nx.DiGraph()
GRAPH.add_node("dial", states=2, actions=1)
DIAL = bd.Structure(GRAPH, share="none", reward_range=(0, 1))
LOG = pd.DataFrame({"state": [0, 1, 1, 1], "action": 0, "reward": [0.2, 0.9, 0.4, 3.0]})
GROUPS = ["log_likelihood", "posterior_predictive"]


class Level(NamedTuple):
    """Normal means, whose model has heavy tails."""

    loc: np.ndarray = 0.5

    def bind(self, block):
        return type(self)(block.spread(self.loc, "loc"))

    def model(self, observations):
        mean = numpyro.sample("mean", dist.Normal(self.loc, 0.1).to_event(1))
        numpyro.sample("observed", dist.Laplace(mean[observations.cell], 0.3), obs=observations.value)
        return mean

    def update(self, statistics):
        return self

    def sample(self, key):
        return self.loc + 0.1 * jax.random.normal(key, self.loc.shape)

    def mean(self):
        return self.loc


class ClaimsNormal(Level):
    def sample(self, key):
        return dist.Normal(super().sample(key), 0.01)


class Shifted(ClaimsNormal):
    """Its entries are no site of its model."""

    def model(self, observations):
        mean = self.loc + 0.1 * numpyro.sample("shift", dist.Normal().expand([2]).to_event(1))
        numpyro.sample("observed", dist.Laplace(mean[observations.cell], 0.3), obs=observations.value)
        return mean


class Named(Shifted):
    def sample(self, key):
        shift = jax.random.normal(key, (2,))
        return Draw(self.loc + 0.1 * shift, parameters={"shift": shift})


class Misread(NamedTuple):
    """A state that is read wrongly one time in five."""

    rows: Dirichlet = Dirichlet(1)

    def bind(self, block):
        return Misread(self.rows.bind(block))

    def model(self, observations):
        chances = numpyro.sample("chances", dist.Dirichlet(self.rows.concentration[0][0]))
        numpyro.sample("observed", dist.Categorical(0.2 + 0.6 * chances), obs=observations.cell)
        return chances

    def update(self, statistics):
        return self

    def sample(self, key):
        return jax.nn.softmax(5 * jax.random.normal(key, (2,)))

    def mean(self):
        return self.rows.mean()


@pytest.mark.parametrize("prior", [Level(), ClaimsNormal(), Named()])
def test_rewards_have_the_likelihood_of_the_model(prior):
    tree = bd.fit(DIAL, LOG, bd.Priors(Known([0.5, 0.5]), prior)).to_arviz(500, groups=GROUPS)
    means = tree["posterior"]["reward_dial"].values[0][:, LOG["state"], 0]
    expected = stats.laplace.logpdf(LOG["reward"], means, 0.3) + np.log(0.5)
    np.testing.assert_allclose(tree["log_likelihood"]["visits"][0], expected, atol=1e-4)
    errors = tree["posterior_predictive"]["reward"].values[0] - means
    assert np.abs(errors).mean() == pytest.approx(0.3, rel=0.1)


def test_a_likelihood_that_contradicts_the_model_and_cannot_be_mended_is_refused():
    posterior = bd.fit(DIAL, LOG, bd.Priors(Known([0.5, 0.5]), Shifted()))
    assert len(posterior.table("dial", "reward", draws=500)) == 2
    with pytest.raises(bd.InputError, match="has a Laplace likelihood"):
        posterior.to_arviz(500, groups=GROUPS)


def test_states_have_the_likelihood_of_the_model():
    tree = bd.fit(DIAL, LOG, bd.Priors(Misread(), Known([[0], [0]]))).to_arviz(500, groups=GROUPS)
    chances = tree["posterior"]["initial_dial"].values[0][:, LOG["state"]]
    np.testing.assert_allclose(tree["log_likelihood"]["visits"][0], np.log(0.2 + 0.6 * chances), atol=1e-4)
    agrees = tree["posterior_predictive"]["state_index"].values[0] == LOG["state"].to_numpy()
    assert agrees[chances > 0.99].mean() == pytest.approx(0.8, abs=0.05)


def test_an_attribute_that_was_once_read_is_refused_with_the_trait_to_give():
    class Refitting(Level):
        growth = 2

    with pytest.raises(bd.InputError, match=r"Traits\(growth=\.\.\.\)"):
        bd.Posterior(DIAL, bd.Priors(reward=Refitting()))
