"""`Hierarchical` against quadrature, and against the joint distribution of single rewards."""

import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

import bayes_damdp as bd
from bayes_damdp.agents.host import approximation_of
from bayes_damdp.priors import Dirichlet, Hierarchical, NormalInverseGamma
from tests.reference import chain, random_log, random_tables, uniform_graph

STRENGTHS = np.array([0.5, 3, 20, 500])


def test_the_chains_agree_with_quadrature_and_the_loops_shortcut_is_close():
    graph = uniform_graph(nx.DiGraph((0, leaf) for leaf in range(1, 5)), 4, 1)
    graph.nodes[0]["states"] = 1
    structure = bd.Structure(graph, share="spaces", reward_range=(0, 1))
    key, counts = structure.transition_class[1], np.array([[9, 2, 1], [3, 6, 0], [30, 11, 9], [0, 0, 0]])
    prior = Hierarchical(Dirichlet([1, 2, 1, 1], support=[1, 1, 1, 0]), STRENGTHS)
    posterior = bd.Posterior(structure, bd.Priors(by_class={key: prior})).prior()
    for leaf, row in enumerate(counts, 1):
        posterior.layout.table(posterior.statistics.count, f"P@{leaf}")[0, 0, :3] = row
    posterior = posterior.with_statistics(posterior.statistics)

    points = np.reshape(np.meshgrid(*[(np.arange(150) + 1 / 3) / 150] * 2), (2, -1)).T
    rows = np.column_stack([points, 1 - points.sum(1)])[points.sum(1) < 1]
    alpha = STRENGTHS[:, None, None, None] * rows[:, None]
    density = stats.dirichlet_multinomial.logpmf(counts[:3], alpha, counts[:3].sum(1)).sum(-1)
    weight = special.softmax(density + np.log(rows[:, 1]))[..., None, None]
    total = (alpha + counts).sum(-1, keepdims=True)
    mean = (weight * (alpha + counts) / total).sum((0, 1))
    square = (weight * (alpha + counts) * (alpha + counts + 1) / total / (total + 1)).sum((0, 1))

    def of_leaves(vector):
        return np.stack(
            [posterior.layout.table(vector, f"P@{leaf}")[..., 0, 0, :] for leaf in range(1, 5)], -2
        )

    draws = of_leaves(posterior.draw_vectors(8000, 0))
    np.testing.assert_allclose(of_leaves(posterior.mean().vector)[:, :3], mean, atol=0.008)
    np.testing.assert_allclose(draws.std(0)[:, :3], np.sqrt(square - mean**2), rtol=0.07)
    assert not draws[..., 3].any()
    strength = posterior.to_arviz(2000)["posterior"]["strength"].values.ravel()
    np.testing.assert_allclose((strength[:, None] == STRENGTHS).mean(0), weight.sum((1, 2, 3)), atol=0.04)
    np.testing.assert_allclose(of_leaves(np.asarray(posterior.belief().mean()))[:, :3], mean, atol=0.02)


def test_rewards_have_the_posterior_and_evidence_of_their_joint_distribution():
    mdp = random_tables(chain(3, states=1, actions=1), 0)
    log = random_log(mdp.structure.to_graph(), mdp, 4).assign(
        reward=lambda log: log["reward"] + log["node"] / 5
    )
    base = NormalInverseGamma(loc=0.3, strength=2, shape=3, scale=0.4)
    posterior = bd.fit(mdp.structure, log[:-1], bd.Priors(reward=Hierarchical(base, STRENGTHS)))
    node, surprise, evidence, means = log["node"].to_numpy()[:-1], log["reward"].to_numpy()[:-1] - 0.3, [], []
    for strength in STRENGTHS:
        between = 1 / 2 + np.eye(3) / strength
        joint = between[np.ix_(node, node)] + np.eye(len(node))
        evidence.append(stats.multivariate_t(shape=joint * 0.4**2 / 3, df=6).logpdf(surprise))
        means.append(0.3 + between[:, node] @ np.linalg.solve(joint, surprise))
    assert posterior.log_evidence().iloc[0] == pytest.approx(special.logsumexp(evidence) - np.log(4))
    np.testing.assert_allclose(posterior.mean().vector[:3], special.softmax(evidence) @ means)


def test_a_new_node_starts_from_its_class_and_sharing_can_be_restored():
    mdp = random_tables(chain(4), 0, zeros=0)
    log, priors = random_log(mdp.structure.to_graph(), mdp, 200), bd.Priors(reward=Hierarchical())
    shared, posterior = bd.fit(mdp.structure, log), bd.fit(mdp.structure, log, priors)
    new = posterior.on(chain(6)).mean().rewards["R(3x2)@5"]
    np.testing.assert_allclose(new, mdp.rewards["R(3x2)"], atol=0.06)
    np.testing.assert_allclose(
        posterior.keeping(None).with_priors(bd.Priors()).mean().vector, shared.mean().vector
    )
    np.testing.assert_allclose(shared.with_priors(priors).mean().vector, posterior.mean().vector)
    with pytest.raises(bd.InputError, match="not counted node by node"):
        shared.keeping(None).with_priors(priors)


def test_an_agent_says_that_it_approximates_the_posterior_of_transitions_alone():
    rewards, both = (
        bd.PSGRL(bd.Priors(moves, Hierarchical())) for moves in (bd.priors.Dirichlet(), Hierarchical())
    )
    assert not approximation_of(rewards, chain(3), rewards.init(chain(3)))
    assert "Hierarchical transitions" in approximation_of(both, chain(3), both.init(chain(3)))
