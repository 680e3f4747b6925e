"""No result depends on the rewards' origin or unit, or on the size of a penalty that is never paid."""

import math
from fractions import Fraction
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.environments.continuing import TrueFactoredMDP
from bayes_damdp.environments.episodic import TrueDAMDP
from bayes_damdp.keys import as_key
from bayes_damdp.planning.finite.bounded import BoundedPlanner
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.planning.finite.simulation import TableSimulator, play
from bayes_damdp.planning.recorded import program
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.solve import best_policy
from bayes_damdp.planning.stationary.approximate.bound import upper_bound
from bayes_damdp.planning.stationary.exact import chain
from bayes_damdp.planning.stationary.objective import Objective
from experiments.benchmarks.graphs import lattice
from tests.factored.listed import TANGLED, induction, listed, one_factor, random_model
from tests.reference import brute_force, random_mdp, random_tables, uniform_graph

seeds = st.integers(0, 10**6)
offsets, scales = st.sampled_from([0, 1e6, -1e6]), st.sampled_from([1, 1e-9, 1e9])
penalties, rarities = st.sampled_from([1e3, 1e6, 1e12, 1e20]), st.sampled_from([1, 1e-4, 1e-8])
GRAPH = uniform_graph(lattice(2, 3), 3, 3)
SMALL = bd.Structure(GRAPH, share="spaces", reward_range=(0, 1))


def trapped(structure, seed, penalty, offset=0, scale=1):
    """A graph where a node's last state, and one action in its first, are fined. Action 0 is always safe."""
    mdp = random_tables(structure, seed, zeros=0)
    moves, pay = {key: table.copy() for key, table in mdp.transitions.items()}, mdp.rewards["R(3x3)"].copy()
    for table in moves.values():
        table[(slice(None), slice(2)) * (table.ndim // 2)][..., 2] = 0
        table /= table.sum(-1, keepdims=True)
    pay[2] -= penalty
    pay[0, 1] = -penalty
    return bd.DAMDP(structure, moves, {"R(3x3)": scale * (pay + offset)})


@pytest.mark.parametrize("compiled", [False, True])
@settings(max_examples=15)
@given(seeds, penalties, offsets, scales)
def test_exact_plans_and_values_on_a_graph(compiled, seed, penalty, offset, scale):
    plain, moved = trapped(SMALL, seed, 1e3), trapped(SMALL, seed, penalty, offset, scale)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(program.Program, "repays_compiling", lambda *_: compiled)
        solution = bd.plan(moved)
        values = np.array([solution.value, bd.evaluate(moved, solution.policy)])
    expected = brute_force(GRAPH, plain, solution.policy)
    assert values / scale - 6 * offset == pytest.approx([expected] * 2, abs=1e-8)
    assert expected == pytest.approx(bd.plan(plain).value, abs=1e-8)


@jax.jit
def regret_of_planning(world, vector):
    return world.regret(best_policy(world.structure, vector), None, None)


@pytest.mark.parametrize("double", [False, True])
@settings(max_examples=15)
@given(seeds, penalties, offsets, scales)
def test_a_loops_plan_and_its_regret(double, seed, penalty, offset, scale):
    plain, believed = trapped(SMALL, seed, 1e3), trapped(SMALL, seed + 1, 1e3)
    expected = bd.plan(plain).value - brute_force(GRAPH, plain, bd.plan(believed).policy)
    with jax.enable_x64(double):
        world = TrueDAMDP.of(trapped(SMALL, seed, penalty, offset, scale))[0]
        # A belief in float32 has already lost what a large offset would round away.
        regret = regret_of_planning(world, trapped(SMALL, seed + 1, penalty, offset * double, scale).vector)
    assert float(regret) / scale == pytest.approx(expected, abs=1e-8 if double else 1e-5)


def test_regret_keeps_its_digits_beside_a_rare_jackpot():
    moves = [[[1 - 1e-7, 1e-7], [1, 0]], [[1, 0], [1, 0]]]
    mdp = bd.problems.finite_mdp(moves, [[0.25, 0.5], [1e7, 1e7]], 2, 0, reward_range=(0, 1e7))
    safe = bd.Policy.local(mdp.structure, lambda node, state: 1)
    assert float(TrueDAMDP.of(mdp)[0].regret(safe, None, None)) == pytest.approx(0.75, abs=1e-5)


def test_a_plan_on_the_host_inside_compiled_code_is_in_float64_when_that_is(monkeypatch):
    monkeypatch.setattr(program, "MAX_COMPILED_BATCHES", 0)
    mdp = trapped(SMALL, 0, 1e9, offset=1e9)

    @jax.jit
    def plans(vector, busy):
        """Other work beside the plans makes XLA call back from its own threads."""
        vectors = [vector.at[-1].add(0 * jnp.cos(busy + n).sum()) for n in range(4)]
        return [best_policy(SMALL, own).choices for own in vectors], busy @ busy

    with jax.enable_x64(True):
        choices = np.array([plans(mdp.vector, jnp.ones((600, 600)))[0] for _ in range(5)])
    assert (choices == bd.plan(mdp).policy.choices).all()


def test_a_bounded_plan_ignores_offsets_and_penalties():
    structure = bd.Structure(uniform_graph(lattice(3, 4), 3, 3), share="spaces", reward_range=(0, 1))
    optimum, found = bd.plan(trapped(structure, 0, 1e3)).value, []
    for penalty, offset, scale in (100, 0, 1), (1e9, 0, 1), (1e6, 1e6, 1e-6), (1e12, -1e6, 1):
        solution = bd.plan(trapped(structure, 0, penalty, offset, scale), method="bounded", max_cells=81)
        found.append(np.array([solution.value, solution.upper_bound]) / scale - 12 * offset)
    assert not solution.exact
    assert 0.99 * optimum < found[0][0] < found[0][1] < 1.03 * optimum
    np.testing.assert_allclose(found, [found[0]] * 4, atol=0.01)


def fraction_gain(moves, pay):
    """The gain of a chain on three states, from the Markov chain tree theorem in rational numbers."""
    p = [[Fraction(chance) for chance in row] for row in moves]
    shares = [
        p[j][i] * p[k][i] + p[j][k] * p[k][i] + p[k][j] * p[j][i]
        for i, j, k in [(0, 1, 2), (1, 2, 0), (2, 0, 1)]
    ]
    return float(sum(share * Fraction(paid) for share, paid in zip(shares, pay, strict=True)) / sum(shares))


def fined(seed, penalty, rarity, offset=0, scale=1):
    """Three states that mix at the rate ``rarity``; action 2 is fined, or leads to a fourth state that is."""
    rng, moves = np.random.default_rng(seed), np.zeros((4, 3, 4))
    moves[..., :3], pay = rng.dirichlet(np.ones(3), (4, 3)), rng.random((4, 3))
    moves[:3] = rarity * moves[:3] + (1 - rarity) * np.eye(4)[:3, None]
    moves[1:3, 2] = (moves[1:3, 2] + np.eye(4)[3]) / 2
    pay[0, 2] = pay[3] = -penalty
    return one_factor(moves, scale * (pay + offset))


@pytest.mark.parametrize("eliminated", [False, True])
@settings(max_examples=30)
@given(seeds, penalties, rarities, offsets, scales)
def test_exact_gains_and_regrets(eliminated, seed, penalty, rarity, offset, scale):
    moves, pay = listed(fined(seed, 1, rarity))
    best = max(fraction_gain(moves[range(3), own], pay[range(3), own]) for own in product(range(2), repeat=3))
    # To a state that is otherwise left once in so many steps, a way out is worth that much more.
    model = fined(seed, penalty / rarity, rarity, offset, scale)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chain, "FEW_STATES", 4 * eliminated)
        solution = bd.plan(model)
        values = np.array([solution.value, solution.upper_bound, bd.evaluate(model, solution.policy)])
    assert values / scale - offset == pytest.approx([best] * 3, abs=1e-8 + 1e-14 / rarity)
    gaps, plain = (
        np.asarray(TrueFactoredMDP.of(one)[0].gaps[:3, :2])
        for one in (model, fined(seed, 1e3 / rarity, rarity))
    )
    np.testing.assert_allclose(gaps / scale, plain, atol=1e-5)
    total = bd.plan(model, horizon=50).value / scale - 50 * offset
    assert total == pytest.approx(induction(*listed(fined(seed, 1e3, rarity)), 50)[0], abs=1e-6)


@pytest.mark.parametrize("prize", [1e12, -1e12])
def test_a_huge_reward_that_is_rarely_paid_counts_exactly(prize, monkeypatch):
    monkeypatch.setattr(chain, "MAX_STATES", 0)
    model = one_factor([[[1 - 1e-12, 1e-12], [1, 0]], [[1, 0], [1, 0]]], [[1.5, 0.4], [prize, prize]])
    assert bd.plan(model).value == pytest.approx(1.5 + prize * 1e-12, abs=1e-9)


def test_the_bias_span_ignores_an_action_that_is_never_taken():
    moves = [[[0.9, 0.1], [0, 1]], [[0.3, 0.7], [0.3, 0.7]]]
    assert bd.bias_span(one_factor(moves, 1e6 + np.array([[0, -1e15], [1, 0]]))) == pytest.approx(1 / 0.4)


@settings(max_examples=25)
@given(seeds, st.sampled_from([1e-6, 1e-8, 1e-9, 1e-12]), st.booleans(), st.sampled_from([None, 100, 10_000]))
def test_the_linear_programme_bounds_models_with_rare_moves(seed, rarity, sticky, horizon):
    model, rng, moves = random_model(TANGLED, seed), np.random.default_rng(seed), {}
    for name, key in TANGLED.transition_class.items():
        table, scope = model.transitions[key], TANGLED.transitions[name]
        own = sticky and name in scope
        usual = (
            np.indices(table.shape[:-1])[scope.index(name)]
            if own
            else rng.integers(table.shape[-1], size=table.shape[:-1])
        )
        moves[key] = rarity * table + (1 - rarity) * np.eye(table.shape[-1])[usual]
    model = bd.FactoredMDP(TANGLED, moves, model.rewards)
    policy = (
        bd.plan(model, horizon=horizon).policy
        if horizon
        else bd.FactoredPolicy.from_probabilities(TANGLED, np.full((12, 6), 1 / 6))
    )
    assert bd.evaluate(model, policy) - 1e-6 <= upper_bound(model, Objective(horizon)) <= 3 * (horizon or 1)


def machines(penalty, offset=0):
    """Three machines in a ring. Rushing a worn one may wreck it, and so is fined in the end."""
    names = range(3)
    structure = bd.FactoredStructure(
        dict.fromkeys(names, ("good", "worn", "wrecked")),
        {f"do {at}": ["run", "rush", "fix", "scrap"] for at in names},
        {at: [at, (at - 1) % 3, f"do {at}"] for at in names},
        {f"pay {at}": [at, f"do {at}"] for at in names},
        share="spaces",
        reward_range=(0, 1),
    )
    worn = np.array([[0.1, 0.3, 0, 0], [1, 1, 0.1, 0], [1, 1, 1, 1]])[:, None] * np.array([0.6, 1, 1])[
        :, None
    ] ** [1, 1, 0, 0]
    moves = np.stack([1 - worn, worn, 0 * worn], -1)
    moves[1, :, 1] = [0, 0.9, 0.1]
    pay = np.array([[1, 1.2, 0, -penalty], [0.5, 1.1, -0.6, -penalty], [-penalty] * 4])
    return bd.FactoredMDP(structure, {0: moves}, {"pay 0": pay + offset})


@pytest.mark.parametrize("horizon", [None, 10])
@pytest.mark.usefixtures("optimised")
def test_a_fitted_policy_and_its_bound_ignore_offsets_and_penalties(horizon):
    found, optimum = [], bd.plan(machines(100), horizon=horizon).value
    for penalty, offset in (100, 0), (1e12, 1e6):
        solution = bd.plan(machines(penalty, offset), horizon=horizon, method="bounded")
        shift = 3 * offset * (horizon or 1)
        found.append(
            [
                bd.evaluate(machines(100), solution.policy),
                solution.value - shift,
                solution.upper_bound - shift,
            ]
        )
    assert 0.99 * optimum < found[0][0] <= optimum + 1e-9 < found[0][2] + 1e-6 < 1.2 * optimum
    assert found[1] == pytest.approx(found[0], abs=1e-4)


def test_a_fitted_policy_shuns_a_penalty_too_rare_to_simulate():
    model = one_factor([[[1, 0], [1 - 1e-8, 1e-8]], [[1, 0], [1, 0]]], [[0.5, 1], [-1e10, -1e10]])
    assert bd.evaluate(model, bd.plan(model, method="bounded").policy) == 0.5


@pytest.mark.parametrize(
    ("draws", "gap"), [([0.4, 0.6], 0.5), ([1, 1.2], 0.3), ([2, 2.2], math.inf), ([1 + 1e-12] * 2, 0)]
)
def test_a_simulated_value_above_its_bound_is_no_proof_of_optimality(draws, gap):
    assert bd.Solution.simulated(None, Estimate.of(np.array(draws)), 1, 0).gap == pytest.approx(gap)


def test_one_structure_is_planned_and_played_in_either_precision():
    graph, mdp = random_mdp(4, 8)
    split, simulator = BoundedPlanner(mdp.structure, 1), TableSimulator.of(mdp)

    @jax.jit
    def played(simulator, vector):
        policies = (
            best_policy(mdp.structure, vector),
            SearchPolicy(split.one_pass(model=vector)[1], split.search),
        )
        return policies[0], [play(simulator, policy, as_key(0)).states for policy in policies]

    for double in False, True:
        with jax.enable_x64(double):
            policy, states = played(simulator, mdp.vector)
        assert brute_force(graph, mdp, policy) == pytest.approx(brute_force(graph, mdp))
        assert states[0][0] == states[1][0]
