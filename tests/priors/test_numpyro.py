"""A user's NumPyro model against closed forms, and what happens when its fit fails."""

import itertools

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_damdp as bd
from bayes_damdp.agents.host import after_pause, pause_times
from bayes_damdp.posterior.checks import reward_support
from bayes_damdp.priors import Block, Chains, NotConverged, NumPyro, Statistics
from bayes_damdp.priors.models.fitting import by_mcmc
from bayes_damdp.priors.models.likelihood import reward_log_likelihood
from bayes_damdp.priors.support import Support
from models.flow_failure import flow_priors
from tests.reference import chain, random_log, random_tables

FLOW = bd.problems.named("chain")


def flow_log(episodes):
    return random_log(FLOW.structure.to_graph(), FLOW.model, episodes)


def exact_failure(log):
    """Along a chain, each edge that carries flow is one Bernoulli trial."""
    sent, received = (log.pivot(index="episode", columns="node", values=name) for name in ("action", "state"))
    order = list(FLOW.structure.nodes)
    tried, arrived = sent[order[:-1]].to_numpy() > 0, received[order[1:]].to_numpy() > 0
    return stats.beta(1 + (tried & ~arrived).sum(), 1 + arrived.sum())


@pytest.mark.parametrize(("method", "tolerance"), [("nuts", 0.1), ("svi", 0.15)])
def test_one_failure_probability_has_its_beta_posterior(method, tolerance):
    log = flow_log(150)
    posterior, exact = (
        bd.fit(FLOW.structure, log, flow_priors(FLOW.structure, method=method)),
        exact_failure(log),
    )
    tree = posterior.to_arviz()
    row = az.summary(tree, var_names=["failure"], round_to="none").loc["failure"]
    assert row["mean"] == pytest.approx(exact.mean(), abs=tolerance * exact.std())
    assert row["sd"] == pytest.approx(exact.std(), rel=tolerance)
    assert row["r_hat"] < 1.02
    assert tree["sample_stats"]["diverging"].shape == (4, 1000)
    np.testing.assert_allclose(
        tree["posterior"]["failure"], posterior.whole.priors[0].chains.draws["failure"], 1e-6
    )
    assert ("approximation" in tree["posterior"].attrs) == (method == "svi")
    assert float(tree["prior"]["failure"].std()) == pytest.approx(12**-0.5, rel=0.05)


def test_refits_follow_a_growing_schedule_and_compile_nothing():
    agent = bd.PSGRL(flow_priors(FLOW.structure))
    state, posterior = agent.init(FLOW.structure), bd.fit(FLOW.structure, flow_log(5), agent.priors)
    assert pause_times(agent, state, 40) == {1, 2, 3, 4, 6, 9, 14, 21, 32}
    assert not pause_times(bd.PSGRL(), bd.PSGRL().init(FLOW.structure), 40)
    posterior.mean()
    compiled, later = by_mcmc._cache_size(), agent.update(state, jax.device_put(posterior.episodes))
    refitted = after_pause(agent, later, 6, jax.random.key(1))
    assert by_mcmc._cache_size() == compiled
    assert [jax.typeof(x) for x in jax.tree.leaves(refitted)] == [
        jax.typeof(x) for x in jax.tree.leaves(state)
    ]
    np.testing.assert_allclose(refitted.belief.mean(), posterior.belief().mean(), atol=0.05)


def test_a_fit_that_has_not_converged_is_never_used():
    def two_modes(classes):
        roots = numpyro.sample("roots", dist.Normal().expand((3, 2)).to_event(2))
        return dict.fromkeys(classes, dist.Normal(0.05 * roots**2, 0.1))

    mdp, priors = random_tables(chain(), 0), bd.Priors(reward=NumPyro(two_modes, draws=100, warmup=100))
    posterior = bd.fit(
        mdp.structure, random_log(mdp.structure.to_graph(), mdp, 100).assign(reward=0.5), priors
    )
    for use in posterior.mean, posterior.to_arviz, posterior.belief, lambda: posterior.sample(0):
        with pytest.raises(NotConverged, match="'roots' has R-hat"):
            use()
    assert az.rhat(posterior.to_arviz(check=False), var_names=["roots"])["roots"].max() > 1.2


def test_each_check_of_the_chains_can_fail():
    rng, calm = np.random.default_rng(0), np.zeros((4, 1000), bool)
    noise = rng.normal(size=calm.shape)
    assert Chains({"x": noise, "constant": np.ones(calm.shape)}, calm).fault() is None
    assert "diverged" in Chains({"x": noise}, noise > 2).fault()
    assert "R-hat" in Chains({"x": np.arange(4.0)[:, None] + calm}, calm).fault()
    assert "effective" in Chains({"x": np.sin(np.arange(1000) * np.pi / 50) + 0.1 * noise}, calm).fault()
    assert "not finite" in Chains({"x": noise * np.nan}, calm).fault()


@pytest.mark.parametrize(
    ("family", "values"),
    [
        (dist.Normal, ()),
        (dist.Poisson, ()),
        (dist.Bernoulli, ()),
        (dist.Exponential, ()),
        (dist.Laplace, (0, 1)),
    ],
)
def test_statistics_give_the_likelihood_ratio_of_the_single_rewards(family, values):
    paid = np.array([0.0, 1, 1, 0, 1])
    seen = Statistics(np.array(5), paid.mean(), 5 * paid.var(), np.array([2, 3]))
    pair = [family(p, *([p] * (family is dist.Normal)), validate_args=False) for p in (0.3, 0.8)]
    ours = np.diff([reward_log_likelihood(one, seen, values) for one in pair])
    np.testing.assert_allclose(ours, np.diff([one.log_prob(paid).sum() for one in pair]), rtol=1e-4)


CALLS = itertools.count()


def level():
    return numpyro.sample("level", dist.Normal())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda classes: level(), "tables by class key"),
        (lambda classes: {"R(3x3)": level()}, r"nearest is 'R\(3x2\)'"),
        (lambda classes: dict.fromkeys(classes, level() * jnp.ones(5)), r"must have shape \(3, 2\)"),
        (lambda classes: dict.fromkeys(classes, 0.5), "samples nothing"),
        (lambda classes: dict.fromkeys(classes, numpyro.sample("on", dist.Poisson(0.5))), "discrete"),
        (lambda classes: dict.fromkeys(classes, level() + numpyro.param("shift", 0.0)), "'shift'.*param"),
        (lambda classes: dict.fromkeys(classes, level() + next(CALLS)), "each time"),
        (lambda classes: dict.fromkeys(classes, level() + numpyro.prng_key()), "prng_key"),
        (lambda classes: dict.fromkeys(classes, numpyro.handlers.scale(level, 9)()), "scaled"),
        (lambda classes: dict.fromkeys(classes, numpyro.handlers.mask(level, False)()), "masked"),
        (lambda classes: numpyro.plate("cells", 6, subsample_size=2), "subsamples"),
        (lambda classes: dict.fromkeys(classes, dist.Normal(0, level())), "invalid scale in [45]"),
    ],
)
def test_a_bad_model_is_named(function, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Posterior(chain(), bd.Priors(reward=NumPyro(function)))


def test_probabilities_that_are_valid_only_on_average_are_refused():
    def drifting(classes):
        p = 0.5 + 0.3 * level()
        return dict.fromkeys(classes, jnp.stack([p, 1 - p]))

    with pytest.raises(bd.InputError, match="invalid probabilities"):
        bd.Posterior(chain(1, 2, 1), bd.Priors(NumPyro(drifting)))


def test_a_function_is_compiled_again_when_a_variable_that_it_reads_changes():
    centres = np.zeros(2)

    def around(classes):
        return dict.fromkeys(classes, dist.Normal(centres.copy() + 0.01 * level(), 0.1))

    for centres[:] in [0.2, 0.4], [0.9, 0.1]:
        posterior = bd.Posterior(chain(1, 1, 2), bd.Priors(reward=NumPyro(around)))
        np.testing.assert_allclose(posterior.mean().rewards["R(1x2)"][0], centres, atol=0.01)


def paid(rewards, function):
    """Return the posterior of two arms, of which the second paid ``rewards``."""
    first = np.zeros((len(rewards), 1), int)
    seen = bd.Episode(first, first + 1, np.array(rewards, float)[:, None])
    return bd.Posterior(chain(1, 1, 2), bd.Priors(reward=NumPyro(function))).observe(seen)


def test_a_model_without_any_likelihood_does_not_pass_its_prior_off_as_a_posterior():
    with pytest.raises(bd.InputError, match="only mean rewards"):
        paid([0.3, 0.4], lambda classes: dict.fromkeys(classes, level())).mean()


@pytest.mark.parametrize(
    ("family", "allowed", "impossible"),
    [
        (dist.Bernoulli, [0, 1], [-1, 0.5, 2]),
        (lambda p: dist.Bernoulli(p * np.array([1, 0])), [0], [1]),
        (lambda p: dist.Binomial(np.array([9, 3]), p), [0, 3], [4, 1.5]),
        (dist.Poisson, [0, 700], [-1, 0.25]),
        (lambda p: dist.Poisson(p * np.array([1, 0])), [0], [1]),
        (dist.Exponential, [0, 0.1, 700], [-0.1]),
    ],
)
def test_a_reward_outside_the_support_is_refused(family, allowed, impossible):
    def model(classes):
        return dict.fromkeys(classes, family(numpyro.sample("p", dist.Uniform(0.1, 0.9))))

    rewards = np.array([*allowed, *impossible])
    excluded = reward_support(paid(allowed, model).prior().whole).excludes(
        np.ones(len(rewards), int), rewards
    )
    assert rewards[excluded].tolist() == impossible
    for reward in impossible:
        with pytest.raises(bd.InputError, match="likelihood allows"):
            paid([reward], model).mean()


@given(st.lists(st.integers(-3, 4), min_size=1, max_size=50), st.booleans(), st.sampled_from([4, np.inf]))
def test_float32_statistics_of_possible_rewards_are_never_refused(rewards, whole, high):
    seen = np.float32([[len(rewards)], [np.mean(rewards)], [len(rewards) * np.var(rewards)]])
    block, ends = Block([chain(1, 1, 1).classes["R(1x1)"]]), np.array([[-3], [high], [min(rewards) + 0.01]])
    Support(ends[0], ends[1], np.array([whole])).check(Statistics(*seen, None), block)
    if len(set(rewards)) == 1:
        with pytest.raises(bd.InputError, match="likelihood allows"):
            Support(ends[2], ends[1] + 1, np.array([whole])).check(Statistics(*seen, None), block)


def test_a_support_that_ends_at_a_parameter_is_part_of_the_likelihood():
    seen = Statistics(np.array(2), None, None, np.array([1, 1]))
    found = [reward_log_likelihood(dist.Uniform(0, end, validate_args=False), seen, (1, 3)) for end in (2, 4)]
    np.testing.assert_allclose(found, [-np.inf, 2 * np.log(1 / 4)], 1e-6)
