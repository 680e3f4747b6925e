"""Exact planning on the states that the start can reach."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import breadth_first_order

import bayes_damdp as bd
from bayes_damdp.planning.stationary.exact import reachable
from bayes_damdp.planning.stationary.exact.reachable import reachable_states
from tests.factored.listed import TANGLED, gains, induction, listed, random_model
from tests.factored.test_constraints import SMALL


def sparse_model(structure, seed):
    model = random_model(structure, seed, concentration=0.1)
    kept = {name: table * (table > 0.2) for name, table in model.transitions.items()}
    moves = {name: table / table.sum(-1, keepdims=True) for name, table in kept.items()}
    return bd.FactoredMDP(structure, moves, model.rewards)


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([TANGLED, SMALL]), st.sampled_from([20, 2**23]))
def test_the_search_finds_the_reachable_part_of_the_listed_model(seed, structure, chunk):
    model = sparse_model(structure, seed)
    moves, pay = listed(model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reachable, "CHUNK_ENTRIES", chunk)
        mdp = reachable_states(structure, model.vector)
    assert mdp.shape[0] == len(breadth_first_order((moves * np.isfinite(pay)[..., None]).sum(1), 0)[0])
    found = [mdp.chain(np.eye(mdp.shape[1])[np.full(mdp.shape[0], at)])[0] for at in range(mdp.shape[1])]
    assert induction(np.stack(found, 1), mdp.rewards, 6)[0] == pytest.approx(induction(moves, pay, 6)[0])


@pytest.mark.parametrize("horizon", [None, 5])
def test_a_policy_on_the_reachable_states_is_optimal(horizon, monkeypatch):
    model = sparse_model(SMALL, 0)
    moves, pay = listed(model)
    with monkeypatch.context() as patch:
        patch.setattr("bayes_damdp.planning.stationary.solve.AUTO_CELLS", 0)
        solution = bd.plan(model, horizon=horizon)
    best = induction(moves, pay, horizon)[0] if horizon else gains(moves, pay)[0]
    assert type(solution.policy).__name__ == "ReachablePolicy"
    assert [solution.value, bd.evaluate(model, solution.policy)] == pytest.approx([best, best])


def test_a_token_on_a_hundred_cells_has_a_hundred_states():
    cells = range(100)
    structure = bd.FactoredStructure(
        dict.fromkeys(cells, 2),
        {"go": 2},
        {at: [at, (at - 1) % 100, "go"] for at in cells},
        {"goal": [70]},
        share="spaces",
        reward_range=(0, 1),
        initial={0: 1},
    )
    here, behind, go = np.indices((2, 2, 2))
    model = bd.FactoredMDP(structure, {0: np.eye(2)[np.where(go, behind, here)]}, {"goal": [0, 1]})
    solution = bd.plan(model, horizon=80, method="exact")
    assert solution.value == 10
    assert [solution.policy.act(at, {cell: int(cell == at) for cell in cells})["go"] for at in (69, 70)] == [
        1,
        0,
    ]
    with pytest.raises(bd.InputError, match="cannot follow from the initial one"):
        solution.policy.act(0, dict.fromkeys(cells, 1))
    assert reachable_states(structure, model.vector, limit=199) is None
