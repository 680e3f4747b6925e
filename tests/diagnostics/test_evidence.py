import networkx as nx
import numpy as np
import pytest
from scipy.stats import dirichlet_multinomial, multinomial

import bayes_damdp as bd
from bayes_damdp.diagnostics import edges, rank_structures, sharing
from tests.diagnostics.logs import chain_episodes, odd_node_trial
from tests.reference import chain, random_log, random_tables, uniform_graph


def structure(graph, share="spaces"):
    return bd.Structure(uniform_graph(graph), share=share, reward_range=(0, 1))


def test_the_odd_node_among_twenty_is_named_and_no_other():
    twenty = chain(21, 3, 3)
    named = [odd_node_trial(twenty, seed, {1 + seed % 20}) == {1 + seed % 20} for seed in range(60)]
    alarms = [bool(odd_node_trial(twenty, seed, set())) for seed in range(60)]
    assert np.mean(named) >= 0.95
    assert np.mean(alarms) <= 0.05


def test_odd_nodes_do_not_make_their_peers_look_odd():
    assert odd_node_trial(chain(6, 3, 3), 0, {2, 4}, episodes=20_000) == {2, 4}


@pytest.mark.parametrize("reward", [bd.priors.NormalInverseGamma(), bd.priors.Categorical([1, 0], [3, 1])])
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


def test_a_chance_run_of_equal_rewards_does_not_set_a_node_apart():
    bandits, zeros = chain(3, 1, 1), np.zeros((1000, 3), int)
    rewards = (np.random.default_rng(0).random((1000, 3)) < 0.97) * 1.0
    rewards[:, 0] = np.where(np.arange(1000) < 60, 1, np.nan)  # this happens one time in six
    narrow = bd.Priors(reward=bd.priors.NormalInverseGamma(loc=1.0, scale=0.1))
    posterior = bd.Posterior(bandits, narrow).observe(bd.Episode(zeros, zeros, rewards))
    assert not sharing(posterior)["odd"].any()
    rewards[:200, 0] = np.arange(200) % 2
    table = sharing(bd.Posterior(bandits, narrow).observe(bd.Episode(zeros, zeros, rewards)))
    assert list(table.index[table["odd"]]) == [("R(1x1)", 0)]


@pytest.fixture(scope="module")
def crossed():
    """A log in which c depends on a, and d on b; and a graph that wires c to b instead."""
    graph = nx.DiGraph([("a", "c"), ("b", "d")])
    true = structure(graph)
    log = random_log(graph, random_tables(true, 1), 400)
    return true, structure(nx.DiGraph({"a": [], "b": ["c", "d"]})), log


def test_the_missing_edge_is_added_and_the_spurious_one_dropped(crossed):
    true, wrong, log = crossed
    table = edges(bd.fit(wrong, log))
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
    assert edges(bd.fit(true, log)).loc[("drop", "a", "c"), "log_bayes_factor"] == pytest.approx(expected)


def test_the_true_structure_ranks_first_on_the_same_observations(crossed):
    true, wrong, log = crossed
    empty, unshared = structure(nx.empty_graph("abcd", nx.DiGraph)), structure(true.to_graph(), "none")
    candidates = {"wrong": wrong, "empty": empty, "true": true, "unshared": unshared}
    table = rank_structures(candidates, log)
    assert table.index[0] == "true"
    assert table.loc["empty", "log_evidence"] == pytest.approx(bd.fit(empty, log).log_evidence().sum())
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
