"""`recommend` on logs whose truths were not drawn from the priors."""

import json

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from experiments.benchmarks import cases
from experiments.benchmarks.defaults import UNPOOLED, judged


def pulls(means, counts, noise=0.1, seed=0):
    action = np.repeat(np.arange(len(counts)), counts)
    reward = np.random.default_rng(seed).normal(np.take(means, action), noise)
    return pd.DataFrame({"state": 0, "action": action, "reward": reward})


def bandit(count, reward_range=(0, 1)):
    return cases.arms(dist.Normal(np.zeros((1, count))), reward_range).structure


@pytest.mark.parametrize("revenue", [False, True])
def test_shuffled_clicks_promise_nothing(revenue):
    found = judged(lambda rng: cases.shuffled_clicks(rng, revenue), 10)
    assert found["holds"].sum() >= 8
    assert found["claims"].sum() <= 1


@pytest.mark.parametrize("episodes", [30, 300])
@pytest.mark.usefixtures("optimised")
def test_a_path_that_was_always_taken_is_not_left(episodes):
    found = judged(lambda rng: cases.walked(episodes, rng), 10)
    assert (found["true"] >= 2.75).all()
    assert found["holds"].sum() >= 8


@pytest.mark.usefixtures("optimised")
def test_a_frozen_lake_is_crossed_more_safely_than_in_the_log():
    found = judged(cases.frozen_lake, 5)
    assert found["true"].median() >= 0.65
    assert found["holds"].sum() >= 3
    assert not found["worse"].any()


def test_sparse_mdps_are_improved_with_honest_intervals():
    found = judged(cases.sparse_mdp, 6)
    assert found["holds"].sum() >= 4
    assert (found["true"] > found["behaviour"]).all()


def test_engines_are_replaced_nearly_on_time_from_a_fleet_with_no_costs_in_its_log(command, tmp_path):
    truth, rng, months = cases.buses(), np.random.default_rng(0), []
    moves, mileage = truth.transitions[truth.structure.transition_class["mileage"]], np.zeros(37, int)
    for step in range(117):
        replace = rng.random(37) < 0.04 * (mileage > 35)
        engine = np.where(replace, "replace", "keep")
        months.append(pd.DataFrame({"bus": range(37), "step": step, "mileage": mileage, "engine": engine}))
        mileage = rng.multinomial(1, moves[mileage, 1 * replace]).argmax(1)
    pd.concat(months).to_csv(tmp_path / "fleet.csv", index=False)
    options = "--out", tmp_path / "out", "--column", "unit=bus", "--no-report", "--json"
    facts = json.loads(command("fit", cases.MODELS / "buses.yaml", tmp_path / "fleet.csv", *options)[1])
    rule = {row["mileage"]: row["engine"] for row in facts["policy"]}
    policy = bd.FactoredPolicy.from_function(truth.structure, lambda at: {"engine": rule[at["mileage"]]})
    assert bd.plan(truth).value == pytest.approx(-0.168, abs=5e-4)
    assert bd.evaluate(truth, policy) == pytest.approx(bd.plan(truth).value, rel=0.02)
    assert (facts["improves"], facts["contradiction"]) == (True, None)


def test_the_command_says_that_the_real_clicks_cannot_tell(command, tmp_path):
    folder = cases.MODELS / "open_bandit"
    columns = [f"--column={pair}" for pair in ("state=position", "action=item_id", "reward=click")]
    status, printed, _ = command(
        "fit", folder / "problem.yaml", folder / "random.csv", "--out", tmp_path, "--no-report", *columns
    )
    assert status == 0
    assert printed.startswith("The log cannot tell")
    chances = pd.read_csv(tmp_path / "policy.csv").groupby("state")["probability"].sum()
    np.testing.assert_allclose(chances, 1)


def test_a_prior_that_the_logged_return_contradicts_claims_no_gain():
    truth, log, _ = cases.shuffled_clicks(np.random.default_rng(0))
    advice = bd.recommend(bd.fit(truth.structure, log, UNPOOLED))
    assert (advice.contradiction, advice.improves, advice.keeps) == ("logged", False, True)
    assert not advice.gain.any()
    assert "contradicts the posterior" in advice.sentences()[0]


def test_a_prior_that_only_held_out_episodes_contradict_claims_no_gain():
    """The prior is sure of a difference that is not there, and right about the average."""
    sure = bd.Priors(reward=bd.priors.Normal(0.1, loc=[0.2, 0.8], scale=0.001))
    advice = bd.recommend(bd.fit(bandit(2), pulls([0.5, 0.5], [100, 100]), sure))
    assert (advice.contradiction, advice.improves) == ("held out", False)
    assert advice.held_out.estimate == pytest.approx(0.5, abs=0.05)
    assert advice.held_out.standard_error == pytest.approx(0.1 / 50**0.5, rel=0.3)


def test_an_action_never_tried_is_not_taken_on_a_prior_that_learns_each_alone():
    truth, log, _ = cases.walked(300, np.random.default_rng(0))
    posterior = bd.fit(truth.structure, log, UNPOOLED)
    assert bd.evaluate(truth, bd.plan(posterior.mean()).policy) < 0.1
    assert bd.evaluate(truth, bd.recommend(posterior).policy) > 2.75


def test_without_a_log_a_sure_arm_beats_a_hopeful_one():
    posterior = bd.fit(bandit(3), pulls([0.3, 0.4], [50, 50])).exploring().keeping(None)
    assert bd.plan(posterior.mean()).policy.act(0, {"arm": 0}) == {"arm": 2}
    advice = bd.recommend(posterior)
    assert (advice.policy.act(0, {"arm": 0}), advice.gain, advice.improves) == ({"arm": 1}, None, False)


def test_a_log_whose_nodes_acted_together_must_be_beaten_as_it_was():
    """One pump of two is enough, and the log always ran exactly one: its frequencies alone would do worse."""
    graph = nx.DiGraph([("left", "tank"), ("right", "tank")])
    graph.add_nodes_from(["left", "right"], states=1, actions=2)
    graph.add_node("tank", states=2, actions=1)
    left = np.random.default_rng(0).integers(2, size=400)
    columns = {"left": (0, left, -0.3 * left), "right": (0, 1 - left, -0.3 * (1 - left)), "tank": (1, 0, 1.0)}
    log = pd.concat(
        pd.DataFrame(
            {"episode": range(400), "node": node, "state": state, "action": action, "reward": reward}
        )
        for node, (state, action, reward) in columns.items()
    )
    filling = np.zeros((1, 2, 1, 2, 2))
    filling[..., 1], filling[0, 0, 0, 0] = 1, [1, 0]
    priors = bd.Priors(by_class={"P@tank": bd.priors.Known(filling), "R@tank": bd.priors.Known([[0], [1]])})
    advice = bd.recommend(bd.fit(bd.Structure(graph, share="none", reward_range=(-1, 1)), log, priors))
    assert advice.behaviour.mean() == pytest.approx(0.45, abs=0.03)
    assert advice.logged == pytest.approx(0.7)
    assert (advice.improves, advice.contradiction) == (False, None)
    assert advice.value.mean() == pytest.approx(0.7, abs=0.01)


def test_a_return_that_ends_early_includes_its_payoff():
    moves = np.zeros((3, 2, 3))
    moves[:, 0], moves[:, 1] = [0.5, 0.25, 0.25], [0.5, 0.05, 0.45]
    truth = bd.problems.finite_mdp(moves, np.zeros((3, 2)), 8, 0, reward_range=(0, 1), terminal={1: 0, 2: 1})
    _, log, usual = cases.played(truth, np.array([[0.5, 0.5], [1, 0], [1, 0]]), 500, np.random.default_rng(0))
    advice = bd.recommend(bd.fit(truth.structure, log))
    assert advice.logged == pytest.approx((log["state"] == 2).sum() / 500)
    assert advice.gain.mean() == pytest.approx(bd.plan(truth).value - usual, abs=0.06)


@settings(max_examples=8)
@given(st.sampled_from([0, -1e3, 1e6]), st.sampled_from([1e-4, 1, 1e5]), st.sampled_from([1, 1e6]))
def test_the_advice_follows_a_change_of_units_and_hardly_minds_a_wide_range(shift, scale, widening):
    log = pulls([0.3, 0.5, 0.45], [40, 30, 3])
    plain = bd.recommend(bd.fit(bandit(3), log))
    structure = bandit(3, (shift - scale * (widening - 1), shift + scale))
    moved = bd.recommend(bd.fit(structure, log.assign(reward=shift + scale * log["reward"])))
    assert moved.policy.act(0, {"arm": 0}) == plain.policy.act(0, {"arm": 0}) == {"arm": 1}
    quantiles = [np.quantile(gain, [0.05, 0.95]) for gain in (moved.gain / scale, plain.gain)]
    np.testing.assert_allclose(*quantiles, atol=0.01)


def test_what_is_not_a_posterior_is_refused():
    with pytest.raises(bd.InputError, match="expected a Posterior"):
        bd.recommend(bd.problems.river_swim())


def test_a_few_lucky_clicks_in_the_held_out_half_get_their_own_standard_error():
    folder, columns = (
        cases.MODELS / "open_bandit",
        {"state": "position", "action": "item_id", "reward": "click"},
    )
    structure = bd.problems.load(folder / "problem.yaml").structure
    advice = bd.recommend(bd.fit(structure, folder / "random.csv", columns=columns))
    estimate, error, _ = advice.held_out
    assert estimate > 5 * advice.logged  # from 4 clicks, so a Poisson count's error is half of it
    assert error == pytest.approx(estimate / 2, rel=0.25)
    assert not any("half" in sentence for sentence in advice.sentences())


def test_it_says_what_to_change_in_the_users_names():
    graph = nx.DiGraph()
    graph.add_node("<pump>", states=["good", "worn"], actions=["run", "mend"])
    rows = [("good", "run", 1.0)] * 50 + [("good", "mend", 0.0)] * 10
    rows += [("worn", "run", 0.0)] * 30 + [("worn", "mend", 0.5)] * 10
    log = pd.DataFrame(rows, columns=["state", "action", "reward"])
    advice = bd.recommend(bd.fit(bd.Structure(graph, share="none", reward_range=(0, 1)), log))
    assert advice.sentences()[1] == (
        "It would change 40% of the logged decisions, "
        "most often at <pump> in state worn: mend instead of run."
    )
    assert "&lt;pump&gt;" in advice._repr_html_()


def test_in_states_never_logged_the_behaviour_keeps_to_legal_actions():
    scopes, legal = ({"pump": ["pump", "fix"]}, {"output": ["pump"]}), {"fix": (["pump"], [[0, 1], [1, 0]])}
    structure = bd.FactoredStructure(
        {"pump": 2}, {"fix": 2}, *scopes, share="none", reward_range=(0, 1), legal=legal
    )
    log = pd.DataFrame({"pump": 0, "fix": 1, "output": np.linspace(0, 1, 20)})
    for policy in bd.logged_policy(structure, log), bd.recommend(bd.fit(structure, log), draws=20).policy:
        assert policy.table()["fix"].tolist() == [1, 0]


@pytest.mark.parametrize(("discount", "action", "value"), [(0.1, 0, 0.3 / 0.9), (0.9, 1, 0.9 / 0.1)])
def test_a_discount_decides_whether_to_wait_for_the_larger_reward(discount, action, value):
    """Action 0 pays 0.3 now. Action 1 pays nothing, but leads to the state that pays 1 more."""
    scopes = {"pump": ["pump", "fix"]}, {"output": ["pump", "fix"]}
    structure = bd.FactoredStructure({"pump": 2}, {"fix": 2}, *scopes, share="none", reward_range=(0, 2))
    fix = np.random.default_rng(0).integers(2, size=600)
    log = pd.DataFrame({"pump": np.r_[0, fix[:-1]], "fix": fix})
    posterior = bd.fit(structure, log.assign(output=log["pump"] + 0.3 * (1 - fix)))
    advice = bd.recommend(posterior, discount=discount, draws=50)
    assert (advice.policy.act(0, {"pump": 0}), advice.improves, advice.logged) == (
        {"fix": action},
        True,
        None,
    )
    assert advice.value.mean() == pytest.approx(value, rel=0.03)
    assert advice.held_out.estimate == pytest.approx(value)


def test_with_no_choice_of_action_there_is_nothing_to_try():
    graph = nx.DiGraph()
    graph.add_node("gauge", states=2, actions=1)
    log = pd.DataFrame({"state": [0, 1] * 10, "action": 0, "reward": np.linspace(0, 1, 20)})
    advice = bd.recommend(bd.fit(bd.Structure(graph, share="none", reward_range=(0, 1)), log))
    assert advice.sentences()[0] == "There is no choice of action, so there is nothing to improve."
    assert not advice.improves


def test_the_logged_behaviour_is_that_of_the_hidden_states_too():
    graph = nx.DiGraph([(0, 1)])
    graph.add_node(0, states=2, actions=2)
    graph.add_node(1, states=2, actions=1)
    rng, count = np.random.default_rng(0), 2000
    worn, fixed = rng.random((2, count)) < [[0.53], [0.3]]
    fails = rng.random(count) < np.where(worn & ~fixed, 0.8, 0.1)
    seen = np.where(fails & (rng.random(count) < 0.75), np.nan, worn)
    part = pd.DataFrame({"node": 0, "state": seen, "action": 1 * fixed, "reward": 0.0})
    product = pd.DataFrame({"node": 1, "state": 1 * fails, "action": 0, "reward": 1.0 - fails})
    log = pd.concat([part, product]).reset_index(names="episode")
    priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1))
    advice = bd.recommend(bd.fit(bd.Structure(graph, share="none", reward_range=(0, 1)), log, priors))
    assert advice.behaviour.mean() == pytest.approx(1 - fails.mean(), abs=0.015)
    assert advice.improves


@pytest.mark.parametrize("lasts", [1, 20])
def test_turning_to_the_wind_pays_only_if_the_wind_lasts(lasts):
    scopes = {"facing": ["turn"]}, {"power": ["facing"]}
    structure = bd.FactoredStructure(
        {"facing": 2}, {"turn": 2}, *scopes, share="none", reward_range=(0, 1), context={"wind": [0, 1]}
    )
    rng = np.random.default_rng(1)
    turns, wind = rng.integers(2, size=601), rng.integers(2, size=600 // lasts).repeat(lasts)
    log = pd.DataFrame({"facing": turns[:-1], "turn": turns[1:], "wind": wind})
    advice = bd.recommend(bd.fit(structure, log.assign(power=rng.normal(log.facing == wind, 0.1))), draws=100)
    assert advice.value.mean() == pytest.approx(np.mean(wind[1:] == wind[:-1]), abs=0.03)
    assert advice.improves == (lasts > 1)


def test_a_model_of_a_trend_is_not_contradicted_by_what_the_log_earned_before():
    def rising(at):
        return dist.Normal(numpyro.sample("rise", dist.Normal()) * at["action"] * at["time"] / 100, 0.1)

    log = pd.DataFrame({"state": 0, "action": [0, 1] * 50})
    log["reward"] = np.random.default_rng(0).normal(log.action * log.index / 100, 0.1)
    priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Model(rising))
    advice = bd.recommend(bd.fit(bandit(2), log, priors), draws=100)
    assert advice.improves
    assert advice.gain.mean() == pytest.approx(0.5, abs=0.05)
