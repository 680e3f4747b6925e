import numpy as np
import numpyro.distributions as dist
import pytest

import bayes_damdp as bd
from bayes_damdp.agents import factored
from bayes_damdp.agents.catalogue import AGENTS
from bayes_damdp.model import FactoredMDP
from bayes_damdp.planning import compiled

RING = bd.problems.named("ring7")
STEPS = 30_000


def totals(result):
    return result["regret"].sum("step").mean("seed").to_series()


@pytest.fixture(scope="module")
def result():
    agents = {"psrl": factored.FactoredPSRL(), "random": factored.RandomActions()}
    return bd.run(RING, agents, steps=STEPS, seeds=4, keep_episodes=True)


def test_sharing_makes_psrl_learn_a_ring_of_seven_quickly(result):
    apart = bd.run(
        bd.problems.named("ring7", share="none"), {"psrl": factored.FactoredPSRL()}, steps=STEPS, seeds=4
    )
    assert result["regret"].dims == ("agent", "seed", "step")
    assert totals(result)["psrl"] < min(30, totals(apart)["psrl"] / 5)


def test_the_gaps_add_up_to_the_reward_that_was_lost(result):
    lost = (result["optimal_value"] - result["reward"]).sum("step").mean("seed").to_series()
    assert totals(result)["random"] == pytest.approx(lost["random"], rel=0.03)
    assert abs(totals(result)["psrl"] - lost["psrl"]) < 0.01 * lost["random"]


def test_the_posterior_closes_in_on_the_truth(result):
    last = result["concentration"].sel(agent="psrl", recorded_step=STEPS)
    assert last["visits"].sel(seed=0).values.tolist() == [STEPS, 7 * STEPS, 7 * STEPS]
    learned = bd.posterior_of(result, "psrl").mean().transitions["P(2|2,2,s2)"]
    np.testing.assert_allclose(learned[1, :, 0, 1], [0.7, 0.95], atol=0.02)
    assert last["model_error"].sel({"class": "running"}).max() < 0.01
    assert bd.runs.truth_of(result).vector.tolist() == RING.vector.tolist()


def test_extending_a_run_changes_nothing(result, tmp_path):
    for steps in 777, 3000:
        extended = bd.run(
            RING, {"psrl": factored.FactoredPSRL()}, steps=steps, seeds=1, out=tmp_path, keep_episodes=True
        )
    assert (extended["reward"][0, 0].values == result["reward"][0, 0, :3000].values).all()
    for ours, theirs in zip(
        bd.posterior_of(extended, "psrl").statistics,
        bd.posterior_of(result, "psrl", 0, 3000).statistics,
        strict=True,
    ):
        np.testing.assert_array_equal(ours, theirs)


def test_fitting_a_runs_log_gives_its_posterior(result):
    fitted = bd.fit(RING.structure, bd.runs.log_of(result, "psrl", 1), bd.Priors().exploring())
    np.testing.assert_allclose(
        fitted.mean().vector, bd.posterior_of(result, "psrl", 1).mean().vector, atol=1e-5
    )


def test_a_learner_acts_as_in_a_run_even_if_it_is_saved_and_loaded(result, tmp_path):
    learner = bd.Learner(RING.structure, seed=2)
    for row in bd.runs.log_of(result, "psrl", 2).head(300).to_dict("records"):
        assert learner.ask({machine: row[str(machine)] for machine in range(7)}) == {"reboot": row["reboot"]}
        if row["step"] == 41:
            learner.save(tmp_path / "learner.nc")
            learner = bd.Learner.load(tmp_path / "learner.nc")
        learner.tell({term: row[term] for term in RING.structure.rewards})
    assert learner.posterior.statistics.count.sum() == 8 * 300 + 7 * 299


def test_a_learner_takes_other_actions_and_gaps_and_survives_bad_input():
    learner, up = bd.Learner(RING.structure), RING.structure.initial
    paid = dict.fromkeys(RING.structure.rewards, 1) | {"cost": None}
    with pytest.raises(bd.InputError, match="before tell"):
        learner.tell(paid)
    learner.ask(up)
    for rewards, actions, message in [
        ({}, None, "'running 0' is missing"),
        (paid, {"reboot": 9}, "unknown value 9"),
        (dict.fromkeys(paid, 1000), None, "reward_range"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            learner.tell(rewards, actions)
    learner.tell(paid, {"reboot": 3})
    learner.ask(up | {0: 0})
    learner.tell(paid, {"reboot": "wait"})
    learner.discard()
    learner.ask(up)
    learner.tell(paid)
    posterior = learner.posterior
    assert posterior.layout.table(posterior.statistics.count, "P(2|2,2,s2)")[1, 1].tolist() == [
        [1, 5],
        [0, 1],
    ]
    assert posterior.statistics.count.sum() == 3 * 7 + 7


def test_the_optimists_learn_and_the_flat_agents_are_slower():
    agents = {name: AGENTS["step"][name]() for name in ("dorl", "ucrl2", "flat-psrl", "random")}
    agents |= {"rmax": factored.FactoredRmax(20), "theory": factored.DORL.theory()}
    result = bd.run(bd.problems.named("ring4"), agents, steps=20_000, seeds=3)
    regret, late = totals(result), result["regret"][..., -2000:].mean(["seed", "step"]).to_series()
    assert (late[["dorl", "rmax", "flat-psrl"]] < 0.02 * late["random"]).all()
    assert regret["dorl"] < min(regret["flat-psrl"], regret["theory"], regret["ucrl2"])
    assert regret["ucrl2"] < regret["random"] / 2
    assert bd.posterior_of(result, "flat-psrl").mean().transitions["P"].shape == (16, 5, 16)


def test_a_bound_on_the_span_gives_sublinear_regret_where_the_diameter_is_infinite():
    agents = {
        "scal": factored.FactoredSCAL.theory(2),
        "flat": factored.FlatSCAL(2),
        "ucrl2": factored.UCRL2(),
    }
    result = bd.run(bd.problems.cycles(), agents, steps=200_000, seeds=1)
    regret = result["regret"].sel(seed=0).cumsum("step")
    exponent = np.log10(regret.sel(step=200_000) / regret.sel(step=20_000)).to_series()
    assert max(exponent["scal"], exponent["flat"]) < 0.65 < 0.9 < exponent["ucrl2"]


def test_regret_on_the_lower_bound_family_grows_as_the_root_of_the_span():
    problems = [bd.problems.jao(diameter, STEPS) for diameter in (16, 64, 256)]
    spans = np.array([bd.bias_span(problem) for problem in problems])
    regret = np.array(
        [totals(bd.run(p, {"dorl": factored.DORL()}, steps=STEPS, seeds=12))["dorl"] for p in problems]
    )
    assert np.polyfit(np.log(spans), np.log(regret), 1)[0] == pytest.approx(0.5, abs=0.1)
    assert (regret > 0.015 * np.sqrt(4 * STEPS * 2 * spans)).all()


def test_rewards_are_drawn_with_their_noise():
    rewards = RING.rewards | {"running": dist.Bernoulli(np.array([0.2, 0.7]))}
    noisy = FactoredMDP(RING.structure, RING.transitions, rewards, reward_noise=0.5)
    result = bd.run(
        noisy, {"random": factored.RandomActions()}, steps=8000, seeds=2, keep_episodes=True, batch=2
    )
    log = bd.runs.log_of(result, "random").dropna()
    assert set(log["running 3"]) == {0, 1}
    np.testing.assert_allclose(log.groupby("3")["running 3"].mean(), [0.2, 0.7], atol=0.04)
    assert log["cost"][log["reboot"] != "wait"].std() == pytest.approx(0.5, rel=0.05)


def test_agents_and_lengths_of_the_other_kind_are_refused():
    with pytest.raises(bd.InputError, match=r"use bd\.FlatPSRL"):
        bd.run(RING, {"psrl": bd.PSRL()}, steps=10)
    with pytest.raises(bd.InputError, match="DORL needs a FactoredStructure"):
        bd.run(bd.problems.named("chain"), {"dorl": bd.DORL()}, episodes=10)
    with pytest.raises(bd.InputError, match="steps, not of episodes"):
        bd.run(RING, {"dorl": factored.DORL()}, episodes=10)
    with pytest.raises(bd.InputError, match="span must be positive"):
        bd.run(RING, {"scal": factored.FactoredSCAL(0)}, steps=10)


def test_psrl_also_learns_by_fitted_value_iteration(monkeypatch):
    for module in compiled, bd.agents.psgrl:
        monkeypatch.setattr(module, "plans_exactly", lambda structure: False)
    fitted = bd.run(RING, {"psrl": factored.FactoredPSRL()}, steps=3000, seeds=1)
    assert fitted["regret"][..., 1000:].mean() < 0.02 * fitted["optimal_value"].item()
    assert "fitted value iteration" in fitted.attrs["approximations"]


def test_a_prior_that_is_refitted_on_the_host_acts_alike_in_a_run_and_a_learner():
    problem, priors = bd.problems.named("ring3"), bd.Priors(bd.priors.Hierarchical(), bd.priors.Normal(0.1))
    result = bd.run(problem, {"psrl": factored.FactoredPSRL(priors)}, steps=60, seeds=1, keep_episodes=True)
    learner = bd.Learner(problem.structure, priors)
    for row in bd.runs.log_of(result, "psrl").head(60).to_dict("records"):
        assert learner.ask({machine: row[str(machine)] for machine in range(3)}) == {"reboot": row["reboot"]}
        learner.tell({term: row[term] for term in problem.structure.rewards})
    assert len(learner.posterior.mean().transitions) == 3
