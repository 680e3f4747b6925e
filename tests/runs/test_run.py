import subprocess
import sys
from typing import NamedTuple

import jax
import numpy as np
import pytest
import xarray as xr

import bayes_damdp as bd
from bayes_damdp.files import atomic
from tests.reference import chain, random_tables

MDP = random_tables(chain(), 1)
PRIORS = bd.Priors(bd.priors.Dirichlet(), bd.priors.NormalInverseGamma())
AGENTS = {"psgrl": bd.PSGRL(PRIORS), "mean": bd.PosteriorMean(PRIORS), "random": bd.Random()}


@pytest.fixture(scope="module")
def result():
    return bd.run(MDP, AGENTS, episodes=1500, seeds=4)


def test_a_trial_depends_on_its_own_agent_and_seed_alone(result):
    alone = bd.run(MDP, {"agent": bd.PSGRL(PRIORS)}, episodes=1234, seeds=[2])
    for name in "regret", "reward":
        np.testing.assert_array_equal(alone[name].squeeze(), result[name].sel(agent="psgrl", seed=2)[:1234])
    assert not np.array_equal(result["regret"][0, 0], result["regret"][0, 1])


def test_regret_is_what_the_rewards_fall_short_by(result):
    gap = result["optimal_value"] - result["reward"] - result["regret"]
    assert (abs(gap.mean(["seed", "episode"])) < 4 * gap.std(["seed", "episode"]) / np.sqrt(6000)).all()
    table = bd.summary(result)
    assert table.loc["psgrl", "high"] < 0.1 * table.loc["random", "low"]


@pytest.mark.parametrize(("factor", "shift"), [(1024, 0), (1e-4, 0), (37, -500)])
def test_the_unit_of_reward_changes_no_decision(factor, shift):
    rewards = {key: table * factor + shift for key, table in MDP.rewards.items()}
    rescaled = bd.DAMDP(
        chain(reward_range=(shift, factor + shift)), MDP.transitions, rewards, reward_noise=0.1 * factor
    )
    agents = {"named": bd.PSGRL(PRIORS), "default": bd.PSGRL()}
    regret, plain = (bd.run(one, agents, episodes=200, seeds=4)["regret"] for one in (rescaled, MDP))
    np.testing.assert_allclose(regret / factor, plain, atol=1e-5)


def test_concentration_is_that_of_the_recovered_posterior(result):
    key, measured = (
        MDP.structure.find("P(3|3x2)").name,
        result["concentration"].to_dataset().sel(agent="psgrl", seed=1, recorded_episode=20),
    )
    posterior = bd.posterior_of(result, "psgrl", seed=1, episode=20)
    possible = MDP.initial[0] + np.einsum("s,san->n", MDP.initial[0], MDP.transitions[key]) > 0
    error = (posterior.mean().transitions[key] - MDP.transitions[key])[possible]
    draws = posterior.to_arviz(4000)["posterior"][key].values[0][:, possible]
    own = measured.sel({"class": key})
    assert own["visits"] == 40
    assert own["model_error"] == pytest.approx(np.sqrt(np.mean(error**2)), rel=1e-4)
    assert own["posterior_sd"] == pytest.approx(np.sqrt(draws.var(0).mean()), rel=0.03)
    with pytest.raises(bd.InputError, match="keeps no posterior"):
        bd.posterior_of(result, "random")


def test_an_agent_continues_from_a_posterior(result):
    warm = bd.run(MDP, {"warm/start": bd.PSGRL(bd.posterior_of(result, "psgrl"))}, episodes=100, seeds=2)
    assert warm["regret"].mean() < 0.2 * result["regret"][0, :, :100].mean()
    assert bd.posterior_of(warm, "warm/start").statistics.count.sum() == 1600 * 6


def test_priors_that_differ_in_numbers_compile_once_and_stay_their_own(result, compilations):
    strengths = bd.run(
        MDP,
        {str(c): bd.PSGRL(bd.Priors(bd.priors.Dirichlet(c), PRIORS.reward)) for c in (0.1, 3.0)},
        episodes=5,
        seeds=1,
    )
    assert not compilations
    assert [bd.posterior_of(strengths, name).priors.transition.concentration for name in ("0.1", "3.0")] == [
        0.1,
        3.0,
    ]


class Stubborn:
    def init(self, structure):
        return bd.Policy.local(structure, lambda node, state: 0)

    def policy(self, state, key):
        return state

    def update(self, state, episode):
        return state


class Guess(NamedTuple):
    """A user's reward prior, with no closed-form variance."""

    centre: float
    width: float = 1.0

    def bind(self, block):
        return Guess(np.full(block.size, self.centre), np.ones(block.size))

    def model(self, observations):
        raise NotImplementedError

    def update(self, statistics):
        total = 1 + statistics.count
        return Guess((self.centre + statistics.count * statistics.mean) / total, total**-0.5)

    def sample(self, key):
        return self.centre + self.width * jax.random.normal(key, self.centre.shape)

    def mean(self):
        return self.centre


def test_users_own_agents_and_priors_run():
    priors = bd.Priors(PRIORS.transition, Guess(0.5))
    result = bd.run(MDP, {"stubborn": Stubborn(), "guess": bd.PSGRL(priors)}, episodes=5, seeds=1)
    loss = bd.plan(MDP).value - bd.evaluate(MDP, Stubborn().init(MDP.structure))
    np.testing.assert_allclose(result["regret"].sel(agent="stubborn"), loss, rtol=1e-5)
    assert result["concentration"]["posterior_sd"].sel(
        {"agent": "guess", "class": MDP.structure.find("R(3x2)").name}
    )[0, 0] == pytest.approx(1, abs=0.1)
    with pytest.raises(bd.InputError, match="pass it again"):
        bd.posterior_of(result, "guess")
    assert bd.posterior_of(result, "guess", priors=priors).statistics.count.sum() == 30


def test_a_run_refuses_rewards_far_outside_their_range():
    rewards = {key: table + 100 for key, table in MDP.rewards.items()}
    wrong = bd.DAMDP(MDP.structure, MDP.transitions, rewards, reward_noise=0.1)
    with pytest.raises(bd.InputError, match="far outside its reward_range"):
        bd.run(wrong, {"psgrl": bd.PSGRL()}, episodes=20, seeds=1)


def test_a_truth_from_the_priors_tail_is_not_taken_for_a_wrong_range():
    priors = bd.Priors(PRIORS.transition, bd.priors.NormalInverseGamma(loc=5.0))
    result = bd.run(
        bd.problems.from_prior(MDP.structure, priors), {"psgrl": bd.PSGRL(priors)}, episodes=20, seeds=1
    )
    assert bd.posterior_of(result, "psgrl").mean().rewards["R(3x2)"].min() > 3


def test_a_result_is_stored_whole_and_a_failed_write_harms_nothing(result, tmp_path, monkeypatch):
    path = tmp_path / "result.nc"
    bd.save_result(result, path)
    monkeypatch.setattr(atomic.os, "fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        bd.save_result(result.isel(episode=slice(5)), path)
    assert list(tmp_path.iterdir()) == [path]
    xr.testing.assert_identical(bd.load_result(path), result)
    assert xr.load_datatree(path).attrs["format_version"] == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agents": {"a": bd.PSGRL}}, "must be an agent"),
        ({"agents": {1: bd.PSGRL()}}, "must be text"),
        ({"agents": [bd.PSGRL()]}, "must map names"),
        ({"episodes": 0}, "episodes"),
        ({"seeds": [1, 1]}, "distinct"),
        ({"problem": MDP.structure}, "expected a DAMDP"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(bd.InputError, match=message):
        bd.run(**{"problem": MDP, "agents": AGENTS} | options)


def test_importing_is_light_and_changes_no_setting():
    script = """
import sys, bayes_damdp as bd, bayes_damdp.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
bd.run, bd.Learner, bd.problems
assert not {"arviz", "matplotlib", "floris", "h5netcdf"} & set(sys.modules)
import matplotlib
style = repr(matplotlib.rcParams)
bd.plot
assert all(jax.config.values[name] == value for name, value in before.items())
assert style == repr(matplotlib.rcParams)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_result_of_format_version_1_still_loads(request):
    stored = bd.load_result(request.config.rootpath / "tests/files/stored/result_v1.nc")
    assert bd.summary(stored).loc["psgrl", "regret"] == pytest.approx(1.503, abs=1e-3)
    np.testing.assert_allclose(bd.runs.truth_of(stored).vector, MDP.vector)
    fitted = bd.fit(bd.runs.structure_of(stored), bd.runs.log_of(stored, "psgrl", seed=1), PRIORS)
    np.testing.assert_allclose(bd.posterior_of(stored, "psgrl", 1).mean().vector, fitted.mean().vector, 1e-5)
