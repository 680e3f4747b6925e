import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.planning import plan_many
from bayes_damdp.planning.evaluation import drawn_blocks, evaluator_of, values_in
from bayes_damdp.planning.finite import evaluation
from tests.factored.listed import TANGLED, linear_programme, listed, one_factor, random_model
from tests.planning.test_stochastic import by_enumeration, random_chances
from tests.reference import brute_force, chain, random_mdp, random_tables

PLAIN = bd.Priors(bd.priors.Dirichlet(1.0), bd.priors.NormalInverseGamma())


def evaluate_many(posterior, policies, draws, seed):
    return values_in(evaluator_of(posterior.structure, policies), drawn_blocks(posterior, draws, seed), seed)


@pytest.mark.parametrize("compiled", [False, True])
def test_several_policies_are_valued_in_the_same_models_block_by_block(compiled, monkeypatch):
    graph, mdp = random_mdp(5, 4)
    structure, posterior = mdp.structure, bd.Posterior(mdp.structure, PLAIN)
    monkeypatch.setattr("bayes_damdp.planning.evaluation.BLOCK_CELLS", 2 * structure.layout.size)
    monkeypatch.setattr("bayes_damdp.planning.recorded.program.Program.repays_compiling", lambda *_: compiled)
    chances, best = [random_chances(structure, seed) for seed in (0, 1)], bd.plan(mdp).policy
    first, second = (bd.Policy.from_probabilities(structure, tables) for tables in chances)
    blocks = list(drawn_blocks(posterior, 5, 3))
    assert list(map(len, blocks)) == [2, 2, 1]
    models = [bd.DAMDP.from_vector(structure, vector) for vector in np.concatenate(blocks)]
    expected = [
        [
            by_enumeration(graph, model, chances[0]),
            brute_force(graph, model, best),
            by_enumeration(graph, model, chances[1]),
        ]
        for model in models
    ]
    values = evaluate_many(posterior, [first, best, second], 5, 3)
    np.testing.assert_allclose(np.transpose(values), expected, 1e-12)
    np.testing.assert_allclose(bd.evaluate(posterior, second, draws=5, seed=3), values[2], 1e-12)
    assert len(set(values[0])) == 5


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_policies_of_one_form_are_worth_together_what_each_is_alone(seed):
    structure = (mdp := random_mdp(seed)[1]).structure
    policies = [bd.plan(random_tables(structure, seed + n)).policy for n in range(3)]
    policies += [bd.Policy.from_probabilities(structure, random_chances(structure, n)) for n in range(2)]
    together = evaluation.GraphEvaluator(structure, policies).computed(mdp.vector[None])[:, 0]
    assert together == pytest.approx([bd.evaluate(mdp, policy) for policy in policies], rel=1e-12)


def test_exact_and_simulated_policies_share_their_models():
    graph, mdp = random_mdp(4, 8)
    policies = [bd.plan(mdp, method="bounded", max_cells=1).policy, bd.plan(mdp).policy]
    posterior = bd.Posterior(mdp.structure, PLAIN)
    simulated, exact = evaluate_many(posterior, policies, 3, 0)
    models = [bd.DAMDP.from_vector(mdp.structure, vector) for vector in posterior.draw_vectors(3, 0)]
    assert exact == pytest.approx([brute_force(graph, model, policies[1]) for model in models])
    expected = [brute_force(graph, model, policies[0]) for model in models]
    assert np.asarray(simulated) == pytest.approx(expected, abs=5 * simulated.standard_error)


def test_memory_does_not_grow_with_the_draws(monkeypatch):
    structure = chain(2, states=40, actions=4)
    posterior, policy = bd.Posterior(structure, PLAIN), bd.Policy.local(structure, lambda node, state: 0)
    monkeypatch.setattr("bayes_damdp.planning.evaluation.BLOCK_CELLS", 10 * structure.layout.size)
    bd.evaluate(posterior, policy, draws=20)
    tracemalloc.start()
    bd.evaluate(posterior, policy, draws=500)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 8 * structure.layout.size


@pytest.mark.parametrize("limit", ["BATCH_CELLS", "FEW_STATES", "MAX_STATES"])
def test_gains_in_drawn_factored_models_match_a_linear_programme(limit, monkeypatch):
    monkeypatch.setattr(f"bayes_damdp.planning.stationary.exact.chain.{limit}", 0)
    posterior, chances = bd.Posterior(TANGLED, PLAIN), np.random.default_rng(0).dirichlet(np.ones(6), 12)
    best = bd.plan(random_model(TANGLED, 0)).policy
    values = evaluate_many(posterior, [bd.FactoredPolicy.from_probabilities(TANGLED, chances), best], 3, 0)
    for vector, found in zip(posterior.draw_vectors(3, 0), np.transpose(values), strict=True):
        tables = listed(bd.FactoredMDP.from_vector(TANGLED, vector))
        chains = (
            [np.einsum("sa,sa...->s...", own, table)[:, None] for table in tables]
            for own in (chances, np.eye(6)[best.choices[0]])
        )
        assert found == pytest.approx([linear_programme(*one) for one in chains])


def test_a_policys_gain_weighs_the_traps_by_their_chances_however_rare():
    model = one_factor([[[1, 1e-30, 3e-30]], [[0, 1, 0]], [[0, 0, 1]]], [[5], [0.2], [1]])
    policy = bd.FactoredPolicy.from_function(model.structure, lambda states: {"a": 0})
    assert bd.evaluate(model, policy) == pytest.approx(0.25 * 0.2 + 0.75, rel=1e-14)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.booleans())
def test_a_chain_is_valued_from_the_rows_in_use_as_from_whole_tables(seed, ends):
    rng = np.random.default_rng(seed)
    tables = rng.dirichlet(np.ones(5), (5, 4)), rng.random((5, 4))
    mdp = bd.problems.finite_mdp(
        *tables, 4, np.full(5, 0.2), reward_range=(0, 1), terminal={4: 2} if ends else None
    )
    coin = bd.Policy.local(mdp.structure, lambda node, state: {0: 0.3, 1 + node % 2: 0.7})
    policies = [bd.plan(mdp).policy, coin]
    expected = [bd.evaluate(mdp, policy) for policy in policies]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bayes_damdp.planning.finite.chain.LARGE_TABLE", 0)
        both, alone = (evaluation.GraphEvaluator(mdp.structure, some) for some in (policies, [coin]))
    assert alone.selection.layout.size < mdp.structure.layout.size
    assert both.computed(mdp.vector[None])[:, 0] == pytest.approx(expected, rel=1e-12)
    assert alone.computed(mdp.vector[None, alone.selection.entries]) == pytest.approx(expected[1], rel=1e-12)


@pytest.mark.parametrize("seed", range(25))
def test_models_that_are_run_together_are_planned_and_valued_as_each_alone(seed):
    structure = random_mdp(seed)[1].structure
    vectors = bd.Posterior(structure, PLAIN).draw_vectors(9, seed)
    models = [bd.DAMDP.from_vector(structure, vector) for vector in vectors]
    together, alone = plan_many(structure, vectors), list(map(bd.plan, models))
    assert [one.value for one in together] == pytest.approx([one.value for one in alone])
    assert [bd.evaluate(*pair) for pair in zip(models, (one.policy for one in together), strict=True)] == (
        pytest.approx([one.value for one in alone])
    )
    random = bd.Policy.from_probabilities(structure, random_chances(structure, seed))
    policies = [alone[0].policy, alone[1].policy, random]
    np.testing.assert_allclose(
        values_in(evaluator_of(structure, policies), [vectors], 0),
        [[bd.evaluate(model, policy) for model in models] for policy in policies],
        atol=1e-12,
    )
