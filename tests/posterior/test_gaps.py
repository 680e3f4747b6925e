"""Missing states against the likelihood with those states summed out."""

import itertools
from functools import partial

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, softmax

import bayes_damdp as bd
from bayes_damdp.priors import Dirichlet, Known, Normal

GRID = np.linspace(0.001, 0.999, 500)
PASSED = np.array([[0.9, 0.1], [0.2, 0.8]])


def pair(actions=1, length=2):
    graph = nx.path_graph(length, nx.DiGraph)
    graph.add_nodes_from(graph, states=2, actions=actions)
    return bd.Structure(graph, share="spaces", reward_range=(0, 1))


def hidden_by_its_child(episodes):
    rng = np.random.default_rng(0)
    first = 1 * (rng.random(episodes) < 0.53)
    second = 1 * (rng.random(episodes) < PASSED[first, 1])
    return first, second, (second == 1) & (rng.random(episodes) < 0.75)


def log_of(first, second, hidden, action=0, reward=0.0):
    one = pd.DataFrame(
        {"node": 0, "state": np.where(hidden, np.nan, first), "action": action, "reward": reward}
    )
    return pd.concat([one, one.assign(node=1, state=second, action=0, reward=np.nan)]).reset_index(
        names="episode"
    )


def assert_posterior(row, log_likelihood):
    weights = softmax(log_likelihood)
    sd = (weights @ (GRID - weights @ GRID) ** 2) ** 0.5
    assert row["mean"] == pytest.approx(weights @ GRID, abs=0.5 * sd)
    assert row["sd"] == pytest.approx(sd, rel=0.2)


PRIORS = bd.Priors(Dirichlet(1), Known(0 * PASSED[:, :1]), {"P@1": Known(PASSED[:, None])})


def test_a_state_is_inferred_from_its_child(tmp_path):
    first, second, hidden = hidden_by_its_child(600)
    joint = np.stack([1 - GRID, GRID], 1)[..., None] * PASSED
    exact = np.log(np.where(hidden, joint.sum(1)[:, second], joint[:, first, second])).sum(1)
    posterior = bd.fit(pair(), log := log_of(first, second, hidden), PRIORS)
    posterior.save(tmp_path / "posterior.nc")
    longer = posterior.on(pair(length=3))
    in_parts = (
        bd.fit(pair(), log[log["episode"] < 500], PRIORS)
        .on(pair(length=3))
        .update(log[log["episode"] >= 500].dropna(subset="state"))
    )
    longer.save(tmp_path / "longer.nc")
    for same in posterior, longer, *map(bd.load_posterior, tmp_path.iterdir()):
        assert_posterior(same.table(0).iloc[1], exact)
    assert first[~hidden].mean() < 0.4 < in_parts.table(0)["mean"][1] < posterior.table(0)["mean"][1]
    assert posterior.table(0)["count"].sum() == (~hidden).sum()
    assert_posterior((agents := bd.Posterior.of(posterior.belief())).table(0).iloc[1], exact)
    np.testing.assert_array_equal(agents.statistics.count, posterior.statistics.count)
    assert "missing states" in posterior.whole.fit_approximation


@pytest.mark.parametrize("witness", ["action", "reward"])
def test_an_action_or_a_reward_that_gives_the_state_away_does(witness):
    first, second, hidden = hidden_by_its_child(300)
    told = {"action": first} if witness == "action" else {"reward": first + 0.01 * np.cos(np.arange(300))}
    log = log_of(first, second, hidden, **told)
    posterior = bd.fit(pair(2), log, bd.Priors(Dirichlet(1), Normal(0.01)))
    assert_posterior(posterior.table(0).iloc[1], stats.binom.logpmf(first.sum(), 300, GRID))


def test_a_trajectory_is_inferred_as_a_hidden_markov_chain():
    structure = bd.FactoredStructure(
        {"x": 2}, {"a": 1}, {"x": ["x"]}, {"r": ["x"]}, share="none", reward_range=(0, 1)
    )
    rng, rows = np.random.default_rng(0), np.array([[0.7, 0.3], [0.4, 0.6]])
    states = np.array(
        list(itertools.accumulate(rng.random(900), lambda x, u: 1 * (u < rows[x, 1]), initial=0))
    )
    hidden = np.append(states[1:] == 1, False) & (rng.random(901) < 0.7) & (np.arange(901) > 0)
    log = pd.DataFrame({"x": np.where(hidden, np.nan, states), "a": 0, "r": 0.0})
    # The forward algorithm, on a grid of both rows.
    chances = np.stack(np.meshgrid(GRID, GRID[::10], indexing="ij"), -1)
    moves, forward, total = np.stack([1 - chances, chances], -1), np.array([1.0, 0]), 0
    for state, unseen in zip(states[1:], hidden[1:], strict=True):
        forward = (forward[..., None] * moves).sum(-2) * (unseen | (np.arange(2) == state))
        total, forward = total + np.log(forward.sum(-1)), forward / forward.sum(-1, keepdims=True)
    posterior = bd.fit(structure, log, bd.Priors(Dirichlet(1), Known([0, 0])))
    assert_posterior(posterior.table("x").iloc[1], np.logaddexp.reduce(total, 1))


def test_a_real_state_in_a_context_is_inferred_as_in_the_closed_form_for_normals(monkeypatch):
    monkeypatch.setattr("bayes_damdp.priors.smooth.smooth.MAX_FEATURES", 21)  # each sweep factorises them
    graph = nx.path_graph(2, nx.DiGraph)
    graph.add_nodes_from(graph, states=bd.Interval(-5, 5), actions=1)
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1), context={"wind": bd.Interval(-1, 1)})
    rng = np.random.default_rng(0)
    wind = rng.uniform(-1, 1, 600)
    first = rng.normal(0.8 * wind, 1)
    second = rng.normal(0.8 * first - 0.5 * wind, 0.5)
    hidden = (second > 0.2) & (rng.random(600) < 0.6)
    log = log_of(first, second, hidden, reward=np.nan).assign(wind=np.tile(wind, 2))
    posterior = bd.fit(structure, log).at({"wind": 0.5})
    # Anderson (1957): regress the child on the context, and then the parent on both where it was seen.
    child = np.polyval(np.polyfit(wind, second, 1), 0.5)
    both = np.column_stack([np.ones(600), wind, second])
    exact = np.linalg.lstsq(both[~hidden], first[~hidden])[0] @ [1, 0.5, child]
    grid = structure.find(0).axes[-1].values
    drawn = posterior.draw_vectors(400, 0)[:, structure.layout.span(structure.find(0).signature)] @ grid
    assert drawn.mean() == pytest.approx(exact, abs=drawn.std())
    assert 0.04 < drawn.std() < 0.1
    assert posterior.mean().transitions[0] @ grid == pytest.approx(drawn.mean(), abs=0.02)
    assert np.polyval(np.polyfit(wind[~hidden], first[~hidden], 1), 0.5) < exact - 3 * drawn.std()


def test_an_edge_is_weighed_with_its_missing_parents_summed_out():
    graph = nx.DiGraph()
    graph.add_nodes_from([(0, {"layer": 0}), (1, {"layer": 1})], states=2, actions=1)
    unsure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="previous")
    # By the parent, with the hidden ones last, and then by the child.
    counts = np.array([[20, 2], [9, 5], [0, 24]])
    first, second = np.divmod(np.repeat(np.arange(6), counts.ravel()), 2)
    posterior = bd.fit(unsure, log_of(first, second, first == 2, reward=np.nan), bd.Priors(Dirichlet(1)))
    worn = np.arange(25)
    whole = counts[:2] + np.stack([0 * worn, 24 - worn, 0 * worn, worn], 1).reshape(-1, 2, 2)
    ways = stats.binom.logpmf(worn, 24, 0.5) + betaln(*(whole.sum(2).T + 1))
    linked = ways + betaln(*(whole.T + 1)).sum(0) + np.log(1 / 2)
    apart = ways + betaln(*(whole.sum(1).T + 1))
    weights = softmax([linked, apart])
    found = posterior.edge_probabilities()
    assert found.item() == pytest.approx(weights[0].sum(), abs=3 * found.attrs["standard_error"])
    assert found.attrs["standard_error"] < 0.07
    expected = weights.sum(0) @ ((whole[:, 1].sum(1) + 1) / 62)
    assert posterior.table(0)["mean"][1] == pytest.approx(expected, abs=0.03)


def test_states_that_are_hardly_ever_seen_are_refused(monkeypatch):
    monkeypatch.setattr("bayes_damdp.posterior.gaps.chains.MOST_SWEEPS", 80)
    first, second, _ = hidden_by_its_child(3000)
    posterior = bd.fit(
        pair(), log_of(first, second, np.arange(3000) > 3, reward=np.nan), bd.Priors(Dirichlet(1), Normal(1))
    )
    for use in posterior.mean, posterior.belief:
        with pytest.raises(bd.priors.NotConverged, match=r"missing states did not converge.*R-hat"):
            use()
    assert posterior.to_arviz(10, check=False)["posterior"].sizes["draw"] == 10


def test_an_agents_posterior_counts_what_was_seen_though_it_began_with_a_completed_log():
    first, second, hidden = hidden_by_its_child(60)
    log = log_of(first, second, hidden, reward=np.cos(np.arange(60)) ** 2)
    posterior = bd.fit(pair(), log, bd.Priors(Dirichlet(1), Normal(0.3)))
    later = bd.Episode(np.array([[0, 1], [1, 1]]), np.zeros((2, 2), int), np.array([[0.1, 0.7], [0.4, 0.2]]))
    agents = bd.Posterior.of(jax.device_get(posterior.belief()).observe(later))
    jax.tree.map(
        partial(np.testing.assert_allclose, rtol=1e-4), agents.statistics, posterior.observe(later).statistics
    )


def test_the_completed_logs_of_a_prior_with_its_own_statistics_are_stored(tmp_path):
    first, second, hidden = hidden_by_its_child(40)
    priors = bd.Priors(bd.priors.Drifting(rates=0), Known(0 * PASSED[:, :1]))
    longer = bd.fit(pair(), log_of(first, second, hidden), priors).on(pair(length=3))
    longer.save(tmp_path / "longer.nc")
    np.testing.assert_allclose(bd.load_posterior(tmp_path / "longer.nc").mean().vector, longer.mean().vector)
    assert not np.allclose(longer.mean().vector, longer.whole.completions[0].mean())


def test_states_that_nothing_depends_on_are_left_alone():
    first, second, hidden = hidden_by_its_child(50)
    log = log_of(first, np.where(hidden, np.nan, second), hidden=np.zeros(50, bool))
    assert bd.fit(pair(), log, PRIORS).whole.fit_approximation == ""


def test_a_recommendation_gives_no_held_out_figure_that_the_blanks_have_biased():
    first, second, hidden = hidden_by_its_child(600)
    action = np.arange(600) % 2
    log = log_of(first, second, hidden, action, 1.0 * action * first).fillna({"reward": 0})
    priors = bd.Priors(Dirichlet(), Normal(0.1))
    advice = bd.recommend(bd.fit(pair(actions=2), log, priors), draws=100)
    assert advice.improves
    best = first.mean() + second.mean()  # both nodes share the table that pays
    assert np.mean(advice.value) == pytest.approx(best, abs=0.07)
    assert advice.held_out.estimate < best - 0.1
    assert "no less than expected" in str(advice)
    assert "was expected" not in str(advice)
