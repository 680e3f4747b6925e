from itertools import combinations

import arviz as az
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import betaln
from scipy.stats import dirichlet_multinomial, multinomial

import bayes_damdp as bd
from bayes_damdp.diagnostics import edges, rank_structures, sharing
from bayes_damdp.diagnostics.evidence.order import Thresholds
from bayes_damdp.diagnostics.sections import evidence as sections
from bayes_damdp.model import Observations
from bayes_damdp.posterior.parents.evidence import Evidence, log_evidences
from tests.diagnostics.logs import chain_episodes, odd_node_trial
from tests.reference import chain, random_log, random_tables, uniform_graph


def structure(graph, share="spaces"):
    return bd.Structure(uniform_graph(graph), share=share, reward_range=(0, 1))


def test_the_odd_node_among_twenty_is_named_and_no_other():
    twenty = chain(21, 3, 3)
    named = [odd_node_trial(twenty, seed, {1 + seed % 20}) == {1 + seed % 20} for seed in range(20)]
    alarms = [bool(odd_node_trial(twenty, seed, set())) for seed in range(20)]
    assert np.mean(named) >= 0.95
    assert np.mean(alarms) <= 0.05


def test_odd_nodes_do_not_make_their_peers_look_odd():
    assert odd_node_trial(chain(6, 3, 3), 0, {2, 4}, episodes=20_000) == {2, 4}


@pytest.mark.parametrize(
    "reward", [bd.priors.NormalInverseGamma(scale=0.2), bd.priors.Categorical([1, 0], [3, 1])]
)
def test_a_factor_is_the_difference_in_evidence_between_two_structures(reward):
    rng, shared, priors = np.random.default_rng(0), chain(4), bd.Priors(reward=reward)
    seen = chain_episodes([rng.dirichlet(np.ones(3), (3, 2))] * 3, [rng.random((3, 2))] * 4, 60, rng)
    if hasattr(reward, "values"):
        seen = seen._replace(rewards=(seen.rewards > 0.5) * 1.0)
    seen.actions[3, 1] = -1
    posterior = bd.Posterior(shared, priors).observe(seen)
    for kind in "transition", "reward":
        graph = shared.to_graph()
        graph.nodes[2][f"{kind}_class"] = "own"
        apart = bd.Posterior(bd.Structure(graph, share="spaces", reward_range=(0, 1)), priors).observe(seen)
        factor = sharing(posterior).loc[(getattr(shared, f"{kind}_class")[2], 2), "log_bayes_factor"]
        assert factor == pytest.approx(apart.log_evidence().sum() - posterior.log_evidence().sum())


POOLED = bd.Priors(bd.priors.PooledRows(), bd.priors.PooledRewards())
NOISES = {
    "constant": lambda means, rng: means,
    "coin": lambda means, rng: 1.0 * (rng.random(means.shape) < means),
    "few values": lambda means, rng: rng.binomial(2, means**4) / 2,
    "jackpot": lambda means, rng: np.where(rng.random(means.shape) < 0.02, 1, means),
    "Normal": lambda means, rng: rng.normal(means, 0.1),
    "heavy tails": lambda means, rng: means + 0.02 * rng.standard_t(1.5, means.shape),
}


def three_shops(seed, bonus, noise):
    """Rewards of which one action's are ``bonus`` higher at node 2."""
    rng, pay = np.random.default_rng(seed), np.array([[0.3, 0.4], [0.2, 0.45]])
    moves = [np.full((2, 2, 2), 0.5)] * 2
    seen = chain_episodes(moves, [pay, pay, pay + np.array([0, bonus])], 300, rng, noise=0)
    return bd.Posterior(chain(3, 2, 2), POOLED).observe(seen._replace(rewards=noise(seen.rewards, rng)))


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_whatever_the_noise_an_odd_node_is_found_and_none_is_invented(noise):
    graph = chain(3, 2, 2).to_graph()
    graph.nodes[2]["reward_class"] = "own"
    candidates = {"shared": chain(3, 2, 2), "apart": bd.Structure(graph, share="spaces", reward_range=(0, 1))}
    odd, *placebos = (three_shops(seed, 0.4 * (seed == 0), noise) for seed in range(4))
    assert list(sharing(odd).query("odd").index) == [("reward_all", 2)]
    assert rank_structures(candidates, odd)["probability"]["apart"] > 0.99
    assert not any(sharing(placebo)["odd"].any() for placebo in placebos)
    assert all(rank_structures(candidates, placebo)["probability"]["apart"] < 0.95 for placebo in placebos)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 3)), min_size=2, max_size=6), st.integers(1, 5))
@settings(max_examples=25)
def test_the_factor_by_order_averages_one_over_the_ways_to_deal_the_rewards(paid, share):
    seen = Observations(*np.array(paid).T)
    dealt = map(list, combinations(range(len(paid)), min(share, len(paid))))
    factors = [Thresholds(seen).log_factor(Observations(seen.cell[at], seen.value[at])) for at in dealt]
    assert np.exp(factors).mean() == pytest.approx(1)


@pytest.mark.parametrize("explore", [False, True])
@pytest.mark.parametrize("noise", ["constant", "coin", "Normal"])
def test_pooled_rewards_have_one_likelihood_by_visit_and_in_total(noise, explore, monkeypatch):
    monkeypatch.setattr("bayes_damdp.posterior.predictive.BLOCK_VALUES", 450 * 40)
    priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.PooledRewards(explore))
    posterior, groups = (
        three_shops(0, 0, NOISES[noise]).with_priors(priors),
        ["log_likelihood", "posterior_predictive"],
    )
    visits, total = (one.to_arviz(40, groups=groups) for one in (posterior, posterior.keeping(None)))
    np.testing.assert_allclose(
        visits["log_likelihood"]["visits"].sum("visit"), total["log_likelihood"]["total"], 1e-6
    )
    for name in "reward", "mean_reward_all":
        replicated, observed = (
            visits[group][name].mean() for group in ("posterior_predictive", "observed_data")
        )
        assert abs(replicated - observed) < 0.02


def test_a_factored_log_shows_an_odd_variable_and_wrong_parents():
    rng, scopes = np.random.default_rng(0), {"a": ["a", "u"], "b": ["b", "u"], "c": ["c", "u"]}
    declared = bd.FactoredStructure(
        dict.fromkeys("abc", 2), {"u": 2}, scopes, {"r": ["a"]}, share="spaces", reward_range=(0, 1)
    )
    a, b, c, rows = 0, 0, 0, []
    for u, flips in zip(rng.integers(2, size=500), rng.random((500, 3)) < 0.1, strict=True):
        rows.append((a, b, c, u, a))
        a, b, c = np.array([a ^ u, b ^ u, a ^ u]) ^ flips  # c follows a, and not itself
    posterior = bd.fit(declared, log := pd.DataFrame(rows, columns=[*"abcur"]))
    assert [name for _, name in sharing(posterior).query("odd").index] == ["c"]
    assert ("add", "a", "c") in edges(posterior).query("supported").index
    assert set(edges(posterior).query("supported").index.get_level_values("child")) == {"c"}
    with pytest.raises(bd.InputError, match="must be new"):
        edges(posterior, [("u", "a")])
    true = bd.FactoredStructure(  # with the variables in another order
        dict.fromkeys("cba", 2),
        {"u": 2},
        scopes | {"c": ["a", "u"]},
        {"r": ["a"]},
        share="spaces",
        reward_range=(0, 1),
    )
    candidates = {"declared": declared, "apart": declared.unshare(declared.classes), "true": true}
    table = rank_structures(candidates, posterior)
    assert table["probability"]["true"] > 0.99
    assert table["log_evidence"]["true"] == pytest.approx(bd.fit(true, log).log_evidence().sum())


def test_a_chance_run_of_equal_rewards_does_not_set_a_node_apart():
    bandits, zeros = chain(3, 1, 1), np.zeros((1000, 3), int)
    rewards = (np.random.default_rng(0).random((1000, 3)) < 0.97) * 1.0
    rewards[:, 0] = np.where(np.arange(1000) < 60, 1, np.nan)  # this happens one time in six
    narrow = bd.Priors(reward=bd.priors.NormalInverseGamma(loc=1.0, scale=0.1))
    posterior = bd.Posterior(bandits, narrow).observe(bd.Episode(zeros, zeros, rewards))
    assert not sharing(posterior)["odd"].any()
    rewards[:200, 0] = np.arange(200) % 2
    table = sharing(bd.Posterior(bandits, narrow).observe(bd.Episode(zeros, zeros, rewards)))
    assert list(table.index[table["odd"]]) == [("reward_all", 0)]


@pytest.fixture(scope="module")
def crossed():
    """A log in which c depends on a, and d on b; and a graph that wires c to b instead."""
    graph = nx.DiGraph([("a", "c"), ("b", "d")])
    true = structure(graph)
    log = random_log(graph, random_tables(true, 1), 400)
    return true, structure(nx.DiGraph({"a": [], "b": ["c", "d"]})), log


def test_the_missing_edge_is_added_and_the_spurious_one_dropped(crossed):
    true, wrong, log = crossed
    assert list(edges(bd.fit(wrong, log)).query("supported").index)[:1] == [("add", "a", "c")]
    table = edges(bd.fit(wrong, log, bd.Priors(bd.priors.Dirichlet())))
    assert set(table.index[table["supported"]]) == {("add", "a", "c"), ("drop", "b", "c")}
    assert not edges(bd.fit(true, log))["supported"].any()


def test_an_edges_factor_is_a_ratio_of_dirichlet_multinomials(crossed):
    true, _, log = crossed
    wide, counts = log.pivot(index="episode", columns="node"), np.zeros((3, 2, 3), int)
    np.add.at(counts, (wide["state"]["a"], wide["action"]["a"], wide["state"]["c"]), 1)

    def evidence(row):  # of one order of the observations
        orders = multinomial.logpmf(row, row.sum(), np.full(3, 1 / 3)) + row.sum() * np.log(3)
        return dirichlet_multinomial.logpmf(row, np.full(3, 1 / 3), row.sum()) - orders

    expected = evidence(counts.sum((0, 1))) - sum(map(evidence, counts.reshape(-1, 3)))
    assert edges(bd.fit(true, log, bd.Priors(bd.priors.Dirichlet()))).loc[
        ("drop", "a", "c"), "log_bayes_factor"
    ] == pytest.approx(expected)


def test_the_true_structure_ranks_first_on_the_same_observations(crossed):
    true, wrong, log = crossed
    empty, unshared = structure(nx.empty_graph("abcd", nx.DiGraph)), structure(true.to_graph(), "none")
    candidates = {"wrong": wrong, "empty": empty, "true": true, "unshared": unshared}
    table = rank_structures(candidates, log)
    assert table.index[0] == "true"
    priors = bd.Priors(reward=bd.priors.NormalInverseGamma(scale=0.2))
    own = rank_structures(candidates, log, priors).loc["empty", "log_evidence"]
    assert own == pytest.approx(bd.fit(empty, log, priors).log_evidence().sum())
    gappy = log[(log["node"] != "a") | (log["episode"] >= 300)]
    expected = rank_structures(candidates, log[log["episode"] >= 300])["log_evidence"]
    np.testing.assert_allclose(rank_structures(candidates, gappy)["log_evidence"], expected)


def test_bad_input_is_named(crossed):
    true, _, log = crossed
    with pytest.raises(bd.InputError, match="keep_episodes"):
        sharing(bd.Posterior(true).with_statistics(bd.fit(true, log).statistics))
    with pytest.raises(bd.InputError, match="later layer"):
        edges(bd.fit(true, log), [("c", "a")])
    with pytest.raises(bd.InputError, match="'chain' has other nodes"):
        rank_structures({"true": true, "chain": chain()}, log)
    with pytest.raises(bd.InputError, match="expected a Posterior"):
        sharing(true)


@pytest.mark.parametrize("prior", [bd.priors.Dirichlet(7.0), bd.priors.Dirichlet([3, 1, 0.2])])
def test_an_edges_factor_is_the_difference_in_evidence_under_the_posteriors_prior(crossed, prior):
    (true, _, log), priors = crossed, bd.Priors(prior)

    def evidence(*into_c):
        graph = nx.DiGraph({"a": [], "b": ["d"], "c": []})
        graph.add_edges_from((parent, "c") for parent in into_c)
        return bd.fit(structure(graph, "none"), log, priors).log_evidence().sum()

    factors = edges(bd.fit(true, log, priors))["log_bayes_factor"]
    assert factors["add", "b", "c"] == pytest.approx(evidence("a", "b") - evidence("a"))
    assert factors["drop", "a", "c"] == pytest.approx(evidence() - evidence("a"))


def test_a_prior_that_cannot_weigh_a_change_gives_way_and_says_so(crossed):
    true, _, log = crossed
    table = edges(bd.fit(true, log, bd.Priors(by_class={"P@c": bd.priors.Dirichlet(np.ones((3, 2, 3)))})))
    assert table["own_prior"].groupby("change").all().to_dict() == {"add": True, "drop": False}


def test_candidates_inherit_each_nodes_prior(crossed):
    true, _, log = crossed
    key, reward = true.transition_class["c"], bd.priors.Normal(0.3)
    posterior = bd.fit(true, log, bd.Priors(reward=reward, by_class={key: bd.priors.Dirichlet({key: 9.0})}))
    apart = structure(true.to_graph(), "none")
    expected = bd.fit(
        apart, log, bd.Priors(reward=reward, by_class=dict.fromkeys("cd", bd.priors.Dirichlet(9.0)))
    )
    table = rank_structures({"true": true, "apart": apart}, posterior)["log_evidence"]
    assert table["true"] == pytest.approx(posterior.log_evidence().sum())
    assert table["apart"] == pytest.approx(expected.log_evidence().sum())


def test_evidences_of_different_things_are_not_ranked(crossed):
    true, _, log = crossed
    priors = {"known": bd.Priors(reward=bd.priors.Known(np.zeros((3, 2)))), "learned": bd.Priors()}
    with pytest.raises(bd.InputError, match="Known under only some"):
        rank_structures(dict.fromkeys(priors, true), log, priors)
    wide = bd.Structure(true.to_graph(), share="spaces", reward_range=(0, 9))
    with pytest.raises(bd.InputError, match="different reward ranges"):
        rank_structures({"true": true, "wide": wide}, log.round())


def test_arviz_prefers_a_coin_to_a_narrow_normal_for_rare_clicks():
    zeros = np.zeros((200, 1), int)
    clicks = bd.Episode(zeros, zeros, 1.0 * (np.arange(200) % 50 == 0)[:, None])
    priors = {"normal": bd.priors.Normal(0.14), "coin": bd.priors.Categorical([0, 1])}
    posteriors = {
        name: bd.Posterior(chain(1, 1, 1), bd.Priors(reward=one)).observe(clicks)
        for name, one in priors.items()
    }
    loos = {
        name: az.loo(one.to_arviz(groups="log_likelihood"), pointwise=True)
        for name, one in posteriors.items()
    }
    assert az.compare(loos).index[0] == "coin"
    exact = 4 * np.log(4 / 201) + 196 * np.log(196 / 201)
    assert loos["coin"].elpd == pytest.approx(exact - 200 * np.log(1e-6), abs=0.5)


def skipping(effect):
    """A chain whose last state copies, with probability ``effect``, the action two layers before."""
    rng = np.random.default_rng(0)
    states, actions = rng.integers(2, size=(2, 300, 3))
    states[:, 2] = np.where(rng.random(300) < effect, actions[:, 0], states[:, 2])
    return bd.Posterior(chain(3, 2, 2)).observe(bd.Episode(states, actions, rng.random((300, 3))))


def test_the_report_tries_edges_that_skip_a_layer_and_counts_those_that_it_did_not_try(monkeypatch):
    assert "favours adding 0 → 2." in sections.edges(skipping(0.8)).finding
    assert "no added edge, of 1 tried." in sections.edges(skipping(0)).finding
    monkeypatch.setattr(sections, "EDGE_WORK", sections.CALL_WORK)
    assert sections.edges(skipping(0.8)).finding.startswith("1 possible edge went untried")


def test_an_edge_that_would_make_a_vast_table_is_not_tried():
    zeros = np.zeros((5, 3), int)
    table = edges(bd.Posterior(chain(3, 100, 10)).observe(bd.Episode(zeros, zeros, 1.0 * zeros)))
    assert np.isnan(table.loc[("add", 0, 2), "log_bayes_factor"])
    assert table.loc[("add", 0, 2), "observations"] == 0


def test_the_evidence_prefers_a_coin_to_a_narrow_normal_for_rare_clicks():
    zeros, arm = np.zeros((200, 1), int), chain(1, 1, 1)
    clicks = bd.Posterior(arm).observe(bd.Episode(zeros, zeros, 1.0 * (np.arange(200) % 50 == 0)[:, None]))
    priors = {
        "normal": bd.Priors(reward=bd.priors.Normal(0.14)),
        "coin": bd.Priors(reward=bd.priors.Categorical([0, 1])),
    }
    table = rank_structures(dict.fromkeys(priors, arm), clicks, priors)
    assert table.index[0] == "coin"
    assert table["log_evidence"]["coin"] == pytest.approx(betaln(5, 197) - 200 * np.log(1e-6))


def test_of_many_edges_only_those_that_pass_a_screen_get_the_slow_prior(monkeypatch):
    monkeypatch.setattr("bayes_damdp.diagnostics.evidence.parents.SHORTLIST", 2)
    states = np.random.default_rng(0).integers(2, size=(200, 6))
    states[:, 5] = states[:, 1]
    seen = bd.Episode(states, 0 * states, 0.0 * states)
    table = bd.diagnostics.edges(bd.Posterior(bd.problems.river_swim(2, horizon=6).structure).observe(seen))
    added = table.loc["add"]
    assert added.index[added["supported"]].tolist() == [(1, 5)]
    assert (len(added), added["own_prior"].sum(), added["own_prior"].iloc[0]) == (10, 2, True)


def test_tables_weighed_together_have_the_evidence_that_each_has_alone():
    rng, table = np.random.default_rng(0), bd.problems.river_swim(4, horizon=2).structure.find
    cases = []
    for number in range(12):
        one = table(1, ("reward", "transition")[number % 2])
        evidence, cells = Evidence(bd.Priors().of(one), one), rng.integers(one.size, size=5 * number**2)
        cases.append((evidence, evidence.count(Observations(cells, rng.normal(cells / 10, 0.1)))))
    assert log_evidences(cases) == pytest.approx([evidence(seen) for evidence, seen in cases], abs=0.02)
