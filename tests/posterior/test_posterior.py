import arviz as az
import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.data import to_log
from bayes_damdp.priors import Categorical, Dirichlet, Known, NormalInverseGamma
from tests.reference import chain, context, random_log, random_mdp, random_tables, uniform_graph


def chain_log(episodes=200, length=3):
    mdp = random_tables(chain(length), 0, zeros=0)
    return mdp, random_log(mdp.structure.to_graph(), mdp, episodes)


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_fit_counts_what_a_plain_loop_counts_whatever_is_missing(seed):
    graph, mdp = random_mdp(seed)
    structure, log = mdp.structure, random_log(graph, mdp, 12).sample(frac=0.9, random_state=0)
    expected = {key: np.zeros(table.shape) for key, table in structure.classes.items()}
    for _, rows in log.groupby("episode"):
        states, actions = (
            dict(zip(rows["node"], rows[column], strict=True)) for column in ("state", "action")
        )
        for name in states:
            expected[structure.reward_class[name]][states[name], actions[name]] += 1
            if set(structure.parents[name]) <= states.keys():
                expected[structure.transition_class[name]][
                    *context(graph, structure, name, states, actions), states[name]
                ] += 1
    posterior = bd.fit(structure, log, bd.Priors(Dirichlet(2.0)))
    for key, counts in expected.items():
        np.testing.assert_array_equal(structure.layout.table(posterior.statistics.count, key), counts)
    for key, table in posterior.keeping(None).mean().transitions.items():  # so that no state is inferred
        np.testing.assert_allclose(table, (expected[key] + 2) / (expected[key] + 2).sum(-1, keepdims=True))


def test_a_missing_action_drops_only_the_transitions_whose_signal_it_could_change():
    graph = uniform_graph(nx.DiGraph([("a", "b")]), 3, 3)
    graph.nodes["a"]["legal"] = [[1, 1, 1], [1, 1, 0], [1, 1, 1]]
    graph.edges["a", "b"].update(signal=[[1, 1, 1], [2, 2, 0], [0, 1, 0]], signals=3)
    structure = bd.Structure(graph, share="none", reward_range=(0, 1))
    states = np.array([[0, 2], [1, 0], [2, 1], [-1, 1]])
    episodes = bd.Episode(states, np.full_like(states, -1), np.ones(states.shape))
    fitted, empty = bd.fit(structure, to_log(structure, episodes)), bd.Posterior(structure)
    compiled = jax.jit(bd.Belief.observe)(empty.belief(), episodes)
    for seen in fitted, empty.observe(episodes), compiled:
        assert np.argwhere(structure.layout.table(seen.statistics.count, "P@b")).tolist() == [[1, 2], [2, 0]]
        assert not seen.statistics.count[: structure.layout.rewards].any()


def test_fitting_in_parts_equals_fitting_at_once():
    mdp, log = chain_log()
    first, rest = log[log["episode"] < 70], log[log["episode"] >= 70]
    whole, early = bd.fit(mdp.structure, log), bd.fit(mdp.structure, first)
    for parts in early.update(rest), bd.fit(mdp.structure, rest, early):
        jax.tree.map(np.testing.assert_allclose, parts.statistics, whole.statistics)
    assert early.statistics.count.sum() == 70 * 6


def test_what_is_learned_on_a_short_chain_plans_on_a_long_one():
    mdp, log = chain_log(1500)
    posterior, truth = bd.fit(mdp.structure, log), random_tables(chain(30), 0, zeros=0)
    assert (
        bd.evaluate(truth, bd.plan(posterior.on(truth.structure).mean()).policy) > 0.99 * bd.plan(truth).value
    )
    with pytest.raises(bd.InputError, match="never seen class 'reward_a_b'"):
        posterior.on(wider())
    there_and_back = posterior.on(wider(), bd.Priors()).on(mdp.structure)
    np.testing.assert_array_equal(there_and_back.mean().vector, posterior.mean().vector)


def test_a_prior_is_given_to_a_class_by_naming_one_of_its_nodes():
    structure, flat, coin = chain(3), Dirichlet(50.0), Categorical([0, 1])
    for by_class in {1: flat, "R@0": coin}, {"P@2": flat, 1: coin, "2": coin}:
        keyed = bd.Posterior(structure, bd.Priors(by_class=by_class)).priors.by_class
        assert keyed == {"P(3|3x2)": flat, "R(3x2)": coin}
    for by_class, message in [
        ({1: flat, 2: Dirichlet(2.0)}, "1 and 2 share a table"),
        ({1: Known(np.zeros((3, 2)))}, "write 'P@1' for the transitions of node 1, or 'R@1'"),
        ({11: flat}, "unknown class or node '11'; the nearest is '1'"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            bd.Posterior(structure, bd.Priors(by_class=by_class))


def wider():
    return bd.Structure(
        uniform_graph(nx.path_graph("ab", nx.DiGraph), 4), share="spaces", reward_range=(0, 1)
    )


def test_draws_are_models_with_noise_and_value_draws_cover_the_truth():
    mdp, log = chain_log(1000)
    posterior, solution = bd.fit(mdp.structure, log), bd.plan(mdp)
    drawn = posterior.sample(jax.random.key(0))
    np.testing.assert_allclose(drawn.distributions["R(3x2)"].scale, 0.1, atol=0.03)
    np.testing.assert_array_equal(posterior.sample(3).vector, posterior.sample(3).vector)
    values = bd.evaluate(posterior, solution.policy, draws=400)
    assert values.shape == (400,)
    assert abs(values.mean() - solution.value) < 4 * values.std() < 0.15


def test_arviz_reads_the_export_with_the_users_labels():
    graph = uniform_graph(nx.path_graph("ab", nx.DiGraph), ["low", "high"], [(0, 1), (1, 0)])
    graph.nodes["b"].update(transition_class="flow", actions=[-30, 0, 30])
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    rows = [(e, *row) for e in range(9) for row in (("a", "low", (1, 0), 0.5), ("b", "high", -30, 1.0))]
    tree = bd.fit(
        structure,
        pd.DataFrame(rows, columns=["episode", "node", "state", "action", "reward"]),
        bd.Priors(Dirichlet()),
    ).to_arviz(draws=2000)
    table = az.summary(tree, var_names=["flow"], kind="stats", round_to="none")
    assert table.loc["flow[low, (1, 0), high]", "mean"] == pytest.approx(9.5 / 10, abs=0.01)
    assert float(tree["prior"]["flow"].mean()) == pytest.approx(0.5)
    assert int(tree["observed_data"]["count_flow"].sel(a_state="low", a_action="(1, 0)", b_state="high")) == 9


def test_a_saved_posterior_comes_back_whole(tmp_path):
    mdp, log = chain_log()
    priors = bd.Priors(Dirichlet(0.5), Categorical([-1, 0, 1]), {"initial@0": Known(mdp.initial[0])})
    posterior = bd.fit(mdp.structure, log.assign(reward=log["reward"].round()), priors).on(
        wider(), bd.Priors()
    )
    posterior.save(tmp_path / "posterior.nc")
    loaded = bd.load_posterior(tmp_path / "posterior.nc")
    jax.tree.map(np.testing.assert_array_equal, loaded.statistics, posterior.statistics)
    np.testing.assert_array_equal(
        loaded.on(mdp.structure).sample(0).vector, posterior.on(mdp.structure).sample(0).vector
    )


@pytest.mark.parametrize(
    ("change", "priors", "message"),
    [
        (lambda log: log.drop(columns="action"), None, "no column 'action'"),
        (lambda log: log.replace({"node": {2: 22}}), None, "unknown node '22'"),
        (lambda log: log.replace({"state": {2: 7}}), None, "unknown state"),
        (lambda log: log.assign(reward=np.inf), None, "not a finite number"),
        (lambda log: pd.concat([log, log[:1].assign(reward=9)]), None, "two rows"),
        (lambda log: log.assign(reward=log["reward"] + 5), None, "far outside its reward_range"),
        (lambda log: log, bd.Priors(reward=Categorical([0, 1])), "not one of the prior's values"),
        (lambda log: log, bd.Priors(Dirichlet(support=[1, 1, 0])), "rules out: class .* state=2"),
    ],
)
def test_a_log_that_contradicts_the_declaration_is_refused(change, priors, message):
    mdp, log = chain_log(30)
    with pytest.raises(bd.InputError, match=message):
        bd.fit(mdp.structure, change(log), priors)


def test_a_belief_knows_its_own_priors_though_it_shares_compiled_code():
    (mdp, log), observe = chain_log(5), jax.jit(lambda belief, seen: belief.observe(seen))
    for concentration in 1.0, 7.0:
        priors = bd.Priors(Dirichlet(concentration), NormalInverseGamma())
        fitted, belief = bd.fit(mdp.structure, log, priors), bd.Posterior(mdp.structure, priors).belief()
        posterior = bd.Posterior.of(observe(belief, fitted.episodes))
        assert posterior.priors.transition == priors.transition
        np.testing.assert_allclose(posterior.mean().vector, fitted.mean().vector, rtol=1e-5)
    assert observe._cache_size() == 1


def test_counts_beyond_32_bits_do_not_wrap():
    posterior = bd.Posterior(chain(1, 1, 2), bd.Priors(Dirichlet(), NormalInverseGamma()))
    seen = posterior.statistics
    seen.count[:2], seen.mean[:], seen.squares[:] = 2**32 + 1, [0.2, 0.9], 2**32 * 0.01
    for one in posterior.with_statistics(seen), posterior.with_priors(bd.Priors()):
        np.testing.assert_allclose(one.sample(0).vector[:2], [0.2, 0.9], atol=1e-4)
        np.testing.assert_allclose(one.belief().mean()[:2], [0.2, 0.9], atol=1e-4)
