import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from bayes_damdp.keys import as_key
from bayes_damdp.priors import Dirichlet
from bayes_damdp.priors.tables.gamma import log_gamma

DRAWS = 400_000


def log_gamma_cdf(shape):
    def cdf(logarithm):
        tiny = np.exp(shape * np.minimum(logarithm, -30) - special.gammaln(shape + 1))
        return np.where(logarithm < -30, tiny, special.gammainc(shape, np.exp(logarithm)))

    return cdf


@pytest.mark.parametrize("shape", [1e-3, 1e-2, 0.1, 0.5, 0.999, 1, 1.5, 4, 30, 1e3, 1e5, 1e6])
def test_draws_follow_the_gamma_distribution(shape):
    draws = np.asarray(log_gamma(as_key(1), jnp.full(DRAWS, shape, float)), float)
    assert stats.kstest(draws, log_gamma_cdf(shape)).pvalue > 1e-3
    assert abs(stats.spearmanr(draws[1:], draws[:-1]).statistic) < 4 / np.sqrt(DRAWS)


@pytest.mark.parametrize("size", [1, 130, 2101])
def test_each_cell_keeps_its_own_shape_through_the_retries(size):
    shapes = np.resize([1.0, 50.0, 0.02], size)
    keys = jax.random.split(as_key(2), DRAWS // size // 4)
    draws = np.asarray(jax.lax.map(lambda key: log_gamma(key, jnp.asarray(shapes)), keys), float)
    uniforms = log_gamma_cdf(shapes)(draws)
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 1e-3
    assert 1e-9 < uniforms.min() <= uniforms.max() < 1 - 1e-9


@pytest.mark.parametrize("concentration", [1e-30, 1e-3, 1, 1e6])
def test_dirichlet_rows_are_finite_with_no_mass_outside_the_support(concentration):
    prior = Dirichlet([jnp.tile(jnp.array([1, 0, 2, 1.0]) * concentration, (DRAWS // 4, 1))])
    rows = np.asarray(prior.sample(as_key(3))).reshape(-1, 4)
    assert (rows[:, 1] == 0).all()
    np.testing.assert_allclose(rows.sum(1), 1, rtol=1e-6)
    np.testing.assert_allclose(rows.mean(0, float), [0.25, 0, 0.5, 0.25], atol=0.007)
    if concentration >= 1:
        assert stats.kstest(rows[:, 0], stats.beta(concentration, 3 * concentration).cdf).pvalue > 1e-3
