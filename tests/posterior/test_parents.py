import itertools

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpyro.infer import Predictive
from scipy.special import gammaln, logsumexp, softmax

import bayes_damdp as bd
from bayes_damdp.data import to_log
from bayes_damdp.model import Observations
from bayes_damdp.posterior.parents import gibbs, union
from bayes_damdp.posterior.parents.compiled import _log_gamma
from experiments.benchmarks.unknown_graph import (
    is_edge,
    layers,
    random_episodes,
    random_truth,
    unsure,
)
from tests.reference import random_graph, random_log, random_tables

PLAIN = bd.Priors(bd.priors.Dirichlet(0.5), bd.priors.Normal(noise=0.1))
SHARES = ["none", "spaces"]


def by_enumeration(structure, build, record, priors=PLAIN):
    """Each edge's probability, the evidence, and every graph with its weight, from ordinary fits."""
    candidates = structure.candidates
    options = [
        [
            ([(parent, child) for parent in chosen], -size * np.log(len(parents) + 1))
            for size in range(candidates.room[child] + 1)
            for chosen in itertools.combinations(parents, size)
        ]
        for child, parents in candidates.parents.items()
    ]
    graphs = [
        ([e for edges, _ in one for e in edges], sum(w for _, w in one))
        for one in itertools.product(*options)
    ]
    prior = np.array([weight for _, weight in graphs])
    fits = [bd.Posterior(build(edges), priors).observe(record) for edges, _ in graphs]
    joint = prior - logsumexp(prior) + [fit.log_evidence().sum() for fit in fits]
    has = np.array([[edge in edges for edge in candidates.edges] for edges, _ in graphs])
    return softmax(joint) @ has, logsumexp(joint), list(zip(softmax(joint), fits, strict=True))


def stating(graph, share):
    def build(edges):
        whole = graph.copy()
        whole.add_edges_from(edges)
        return bd.Structure(whole, share=share, reward_range=(0, 1))

    return build


@pytest.fixture(scope="module", params=SHARES)
def small(request):
    """Node 4 is certain to follow node 2, and so could share a table with nodes 2 and 3."""
    graph = layers(2, 3)
    graph.remove_node(5)
    graph.add_edge(2, 4)
    candidates = [(0, 2), (1, 2), (0, 3), (1, 3)]
    structure = bd.Structure(graph, share=request.param, reward_range=(0, 1), candidates=candidates)
    build = stating(graph, request.param)
    seen = random_episodes(random_tables(build([(0, 2), (0, 3), (1, 3)]), 1), 12, 0)
    return bd.Posterior(structure, PLAIN).observe(seen), by_enumeration(structure, build, seen)


def test_edge_probabilities_and_the_mean_model_equal_enumeration(small):
    posterior, (expected, evidence, fits) = small
    exact, found = posterior.declared.share == "none", posterior.edge_probabilities()
    assert ((expected > 0.05) & (expected < 0.95)).sum() >= 2
    np.testing.assert_allclose(found, expected, atol=1e-9 if exact else 0.01)
    assert (found.attrs["standard_error"] == 0) == exact
    mean = sum(weight * posterior.structure.restate(fit.mean()) for weight, fit in fits)
    np.testing.assert_allclose(posterior.mean().vector, mean, atol=1e-6 if exact else 0.03)
    np.testing.assert_allclose(posterior.draw_vectors(4000, 0).mean(0), mean, atol=0.04)
    if exact:
        assert posterior.log_evidence().sum() == pytest.approx(evidence)


def test_draws_are_graphs_with_their_tables(small):
    posterior, (expected, _, fits) = small
    models = [posterior.sample(seed) for seed in range(120)]
    found = posterior.edge_probabilities()
    np.testing.assert_allclose(
        np.mean([is_edge(one.structure, found) for one in models], 0), expected, atol=0.15
    )
    assert {one.structure for one in models} <= {fit.structure for _, fit in fits}
    policy = bd.plan(posterior.mean()).policy
    if posterior.declared.share == "none":  # a value is then linear in each table
        averaged = sum(weight * bd.evaluate(fit.mean(), policy) for weight, fit in fits)
        assert bd.evaluate(posterior, policy, draws=2000).mean() == pytest.approx(averaged, abs=0.02)
    edges = posterior.to_arviz(2000)["posterior"]["edge"]
    np.testing.assert_allclose(edges.mean(["chain", "draw"]), expected, atol=0.06)
    assert edges["candidate"][0] == "0 → 2"


def test_an_agents_compiled_draws_follow_the_same_posterior(small):
    posterior, (expected, *_) = small
    belief, structure = posterior.belief(), posterior.structure
    vectors = np.asarray(jax.jit(jax.vmap(belief.sample))(jax.random.split(jax.random.key(0), 3000)))
    varies = [
        np.ptp(structure.layout.table(vectors, child), axis=1 + 2 * parent).reshape(len(vectors), -1).any(1)
        for parent, child in posterior.declared.candidates.edges
    ]
    exact = (
        posterior.declared.share == "none"
    )  # with sharing, each draw is only one sweep from the last graph
    np.testing.assert_allclose(np.mean(varies, 1), expected, atol=0.03 if exact else 0.2)
    np.testing.assert_allclose(vectors.mean(0), posterior.mean().vector, atol=0.03 if exact else 0.15)


def test_with_masks_signals_and_uneven_tables_an_agents_moments_are_the_posteriors():
    graph = random_graph(4)
    structure = bd.Structure(graph, share="none", reward_range=(0, 1), candidates="earlier")
    posterior = bd.fit(structure, random_log(graph, random_tables(structure.with_edges([]), 4), 8), PLAIN)
    met = np.concatenate([one.possible_cells for one in posterior.layout.classes.values()], axis=None)
    mean, variance = jax.jit(lambda one: (one.mean(), one.variance()))(posterior.belief())
    np.testing.assert_allclose(mean[met], posterior.mean().vector[met], atol=1e-5)
    np.testing.assert_allclose(variance[met], posterior.draw_vectors(2000, 0).var(0)[met], atol=0.03)


def test_the_numpyro_model_is_the_prior():
    prior = bd.Posterior(unsure(2, 2, "spaces"), PLAIN)
    (bound,) = (one for one in prior.whole.priors if type(one).__name__ == "UnionTables")
    nothing = Observations(np.zeros(0, int), np.zeros(0))
    drawn = Predictive(bound.model, num_samples=2000)(jax.random.key(0), nothing)["parents of 2"]
    np.testing.assert_allclose(np.bincount(drawn) / 2000, np.array([9, 3, 3, 1]) / 16, atol=0.04)
    np.testing.assert_allclose(prior.edge_probabilities(), 0.25, atol=1e-9)


@given(st.integers(0, 10_000), st.sampled_from(SHARES))
@settings(max_examples=8, deadline=None)
def test_with_masks_signals_and_skipping_edges_it_equals_enumeration(seed, share):
    graph, rng = random_graph(seed, 5), np.random.default_rng(seed)
    certain = bd.Structure(graph, share=share, reward_range=(0, 1))
    missing = [(u, v) for v in graph for u in certain.possible_parents(v) if (u, v) not in graph.edges]
    listed = [missing[at] for at in rng.permutation(len(missing))[:3]]
    structure = bd.Structure(graph, share=share, reward_range=(0, 1), candidates=listed, max_parents=4)
    if structure.candidates:
        posterior = bd.fit(structure, random_log(graph, random_tables(certain, seed), 10, seed), PLAIN)
        expected = by_enumeration(structure, stating(graph, share), posterior.episodes)[0]
        np.testing.assert_allclose(posterior.edge_probabilities(), expected, atol=0.015)


@pytest.mark.parametrize("share", SHARES)
def test_in_a_factored_mdp_it_equals_enumeration(share):
    def build(edges=(), **options):
        scopes = {name: ["u", *sorted(u for u, v in edges if v == name)] for name in "ab"}
        return bd.FactoredStructure(
            dict.fromkeys("ab", 2),
            {"u": 2},
            scopes,
            {"r": ["a"]},
            share=share,
            reward_range=(0, 1),
            **options,
        )

    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers(2, size=(25, 4)), columns=[*"abur"])
    log["b"] = (log["a"].shift(fill_value=0) + (rng.random(25) < 0.2)) % 2
    posterior = bd.fit(structure := build(candidates="all"), log, PLAIN)
    expected = by_enumeration(structure, build, posterior.episodes)[0]
    np.testing.assert_allclose(posterior.edge_probabilities(), expected, atol=0.01)
    assert posterior.edge_probabilities().idxmax() == ("a", "b")
    assert not posterior.sample(0).structure.candidates
    assert bd.recommend(posterior, draws=20).value.shape == (20,)


class Plainly(bd.priors.Dirichlet):
    """A prior that the package knows nothing of but its methods."""

    def bind(self, block):
        return Wrapped(super().bind(block))


@jax.tree_util.register_static
class Wrapped:
    def __init__(self, prior):
        self.model, self.sample, self.mean, self.log_evidence = (
            prior.model,
            prior.sample,
            prior.mean,
            prior.log_evidence,
        )
        self.update = lambda statistics: Wrapped(prior.update(statistics))


def test_any_prior_with_evidence_will_do_but_not_for_an_agent():
    structure, seen = unsure(2, 2, "none"), random_episodes(random_truth(2, 2, "none", 0), 15, 0)
    own, plain = (
        bd.Posterior(structure, bd.Priors(one([2, 1, 0.5]))).observe(seen)
        for one in (Plainly, bd.priors.Dirichlet)
    )
    np.testing.assert_allclose(own.edge_probabilities(), plain.edge_probabilities())
    np.testing.assert_allclose(own.mean().vector, plain.mean().vector)
    with pytest.raises(bd.InputError, match="needs a Dirichlet prior"):
        own.belief()
    with pytest.raises(bd.InputError, match="closed-form evidence"):
        bd.Posterior(structure, bd.Priors(bd.priors.Hierarchical()))


@pytest.fixture(scope="module")
def logged():
    truth = random_truth(3, 3, "none", 0)
    return truth, to_log(truth.structure, random_episodes(truth, 600, 0))


def test_a_long_log_finds_the_graph_and_the_posterior_is_kept_whole(logged, tmp_path):
    (truth, log), structure = logged, unsure(3, 3, "none")
    posterior = bd.fit(structure, log[log["episode"] < 30]).update(log[log["episode"] >= 30])
    found = posterior.edge_probabilities()
    pd.testing.assert_series_equal(found, bd.fit(structure, log).edge_probabilities())
    np.testing.assert_allclose(found, is_edge(truth.structure, found), atol=0.001)
    assert posterior.structure.same_wiring(truth.structure)
    posterior.save(tmp_path / "posterior.nc")
    loaded = bd.load_posterior(tmp_path / "posterior.nc")
    pd.testing.assert_series_equal(loaded.edge_probabilities(), found)
    np.testing.assert_allclose(loaded.mean().vector, posterior.mean().vector)
    advice = bd.recommend(posterior, draws=50)
    assert advice.improves
    assert bd.evaluate(truth, advice.policy) > 0.98 * bd.plan(truth).value
    given = posterior.on(truth.structure)
    np.testing.assert_allclose(given.mean().vector, bd.fit(truth.structure, log).mean().vector)


def test_episodes_that_lack_one_candidate_still_tell_of_the_others(logged):
    (_, log), structure = logged, unsure(3, 3, "none")
    log = log[log["episode"] < 40]
    gappy = bd.fit(structure, log[(log["node"] != 0) | (log["episode"] >= 20)]).edge_probabilities()
    late, whole = (bd.fit(structure, one).edge_probabilities() for one in (log[log["episode"] >= 20], log))
    reads_it = gappy.index.get_level_values("child") < 6
    np.testing.assert_allclose(gappy[~reads_it], whole[~reads_it])
    assert (gappy - whole).abs().sum() < (late - whole)[reads_it].abs().sum() / 2


def test_what_is_too_large_or_unconverged_is_refused(logged, monkeypatch):
    graph = layers(4, 2)
    nx.set_node_attributes(graph, 100, "states")
    with pytest.raises(bd.InputError, match=r"too large to list.*lower max_parents"):
        bd.Posterior(bd.Structure(graph, share="none", reward_range=(0, 1), candidates="previous"))
    with pytest.raises(bd.InputError, match="no candidates"):
        bd.Posterior(logged[0].structure).edge_probabilities()
    monkeypatch.setattr(union, "UNION_ENTRIES", {0.05: 200})
    with pytest.raises(bd.InputError, match="all the plausible parents"):
        bd.Posterior(unsure(3, 3, "none")).belief()
    monkeypatch.setattr(gibbs, "MOST_SWEEPS", 2)
    monkeypatch.setattr(gibbs, "FEWEST_SWEEPS", 2)
    with pytest.raises(bd.priors.NotConverged, match="share='none'"):
        bd.fit(unsure(3, 3, "spaces"), logged[1][logged[1]["episode"] < 25]).edge_probabilities()


def test_the_quick_log_gamma_is_accurate():
    x = np.geomspace(1e-4, 1e7, 200)
    np.testing.assert_allclose(_log_gamma(x.astype(np.float32)), gammaln(x), rtol=2e-6, atol=4e-6)
