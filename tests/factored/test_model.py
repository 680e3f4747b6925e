import json

import networkx as nx
import numpy as np
import pytest

import bayes_damdp as bd
from bayes_damdp.model import FactoredMDP, FactoredStructure
from tests.factored.listed import TANGLED, joint, listed, random_model

DECLARED = {
    "states": {"a": 2, "b": 3},
    "actions": {"u": 2},
    "transitions": {"a": ["a", "u"], "b": ["a"]},
    "rewards": {"r": ["b"]},
    "share": "spaces",
    "reward_range": (0, 1),
}


def test_the_flat_model_is_the_product_of_the_factors():
    model = random_model(TANGLED, 0)
    moves, pay = listed(model)
    np.testing.assert_allclose(model.flat().transitions["P"], moves)
    np.testing.assert_allclose(model.flat().rewards["R"], pay)


def test_a_structure_survives_json():
    grid = bd.problems.sysadmin(nx.grid_2d_graph(2, 2, create_using=nx.DiGraph)).structure
    for structure in TANGLED, grid:
        restored = FactoredStructure.from_json(json.loads(json.dumps(structure.to_json())))
        assert restored == structure
        assert restored.variables == structure.variables


def test_unsharing_keeps_the_model():
    model = bd.problems.named("legs4")
    apart = model.structure.unshare(model.structure.classes)
    assert len(apart.classes) == 4 + 4 + 1
    restated = FactoredMDP.from_vector(apart, apart.restate(model))
    for ours, theirs in zip(listed(restated), listed(model), strict=True):
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transitions": {"a": ["a"]}}, "'b' is missing"),
        ({"transitions": {"a": ["a"], "b": ["c"]}}, "scope of 'b': unknown variable or signal 'c'"),
        ({"transitions": {"a": "a", "b": []}}, "must be a list"),
        ({"rewards": {"r": ["a", "a"]}}, "twice"),
        ({"rewards": {"a": ["a"]}}, "more than one"),
        ({"rewards": {"r": []}}, "is empty"),
        ({"initial": {"b": 7}}, "variable 'b': unknown value 7"),
        ({"actions": {}}, "at least one"),
        ({"signals": {"s": ("u", [0])}}, "shape"),
        ({"signals": {"s": ("w", [0, 1])}}, "unknown variable 'w'"),
        ({"signals": {"s": ("u", [0, 0.5])}}, "whole numbers"),
        ({"classes": {"a": "k", "b": "k"}}, "cannot share"),
        ({"classes": {"a": "k", "r": "k"}}, "cannot share"),
        ({"states": {"a": 100_000, "b": 3}}, "smaller scopes"),
        ({"share": "all"}, "share"),
    ],
)
def test_a_bad_declaration_is_named(change, message):
    with pytest.raises(bd.InputError, match=message):
        FactoredStructure(**DECLARED | change)


def test_bad_tables_are_named():
    model = random_model(FactoredStructure(**DECLARED), 0)
    with pytest.raises(bd.InputError, match="is missing"):
        FactoredMDP(model.structure, {}, model.rewards)


def test_sysadmin_follows_the_competitions_rules():
    moves, pay = listed(bd.problems.sysadmin(nx.DiGraph([(0, 2), (1, 2)]), recover=0.1))
    up = np.array(joint((2, 2, 2)))
    # Machine 0 is down, and is one of machine 2's two parents.
    np.testing.assert_allclose(moves[0b011, 3] @ up, [0.1, 0.95, 0.45 + 0.5 * 2 / 3])
    np.testing.assert_allclose(moves[0b011, 0] @ up, [1, 0.95, 0.45 + 0.5 * 2 / 3])
    np.testing.assert_allclose(pay[0b011], [1.25, 1.25, 1.25, 2])


def test_the_papers_sysadmin_draws_within_its_rules():
    model = bd.problems.named("paper-legs7", seed=3)
    assert [scope[1:-1] for scope in model.structure.transitions.values()] == [
        (),
        *[(0,)] * 3,
        (1,),
        (2,),
        (3,),
    ]
    down = model.transitions["P@4"][..., 0]
    assert (down[..., 4] == 0).all()
    down = np.delete(down, 4, axis=-1)
    assert (down[0] >= 0.5).all()
    assert 0 < down[1, 1].min() < down[1, 1].max() < 0.1
    assert down[1, 0].max() < 0.2


def tanks(**changes):
    declaration = {
        "states": {"level": ["low", "high"]},
        "actions": {"fill": [False, True], "heat": [False, True]},
        "transitions": {"level": ["level", "fill"]},
        "rewards": {"comfort": ["fill", "heat"]},
        "bins": {"level": [5]},
        "legal": {"fill": (["level"], [[True, True], [True, False]])},
        "at_most": [(1, {"fill": [True], "heat": [True]})],
    }
    return bd.FactoredStructure(**declaration | changes, share="none", reward_range=(0, 1))


def test_masks_and_budgets_say_what_is_allowed_and_which_rows_can_occur():
    structure = tanks()
    for level, fill, heat in np.ndindex(2, 2, 2):
        allowed = not (level and fill) and fill + heat <= 1
        assert structure.allowed(np.array([level]), np.array([fill, heat])) == allowed
    assert structure.classes["level"].possible.tolist() == [[True, True], [True, False]]
    assert structure.classes["comfort"].possible.tolist() == [[True, True], [True, False]]
    assert (
        bd.FactoredStructure.from_json(json.loads(json.dumps(structure.to_json())))
        == structure
        != tanks(at_most=[])
    )


def test_a_reading_on_an_edge_belongs_to_the_bin_above():
    structure = tanks()
    assert [structure.positions({"level": one}, structure.states)[0] for one in (4.9, 5, "high")] == [0, 1, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bins": {"level": [1, 2]}}, r"bins of 'level'.*shape \(1,\)"),
        (
            {"legal": {"fill": (["level"], [[True, True], [False, False]])}},
            "no legal action where level = high",
        ),
        ({"legal": {"fill": (["levle"], [[True, True]] * 2)}}, "nearest is 'level'"),
        ({"at_most": [(0, {"heat": [False, True]})]}, "no action is allowed"),
        ({"at_most": [(1, {"heat": True})]}, "a list of the labels of 'heat'"),
    ],
)
def test_bad_bins_masks_and_budgets_are_named(change, message):
    with pytest.raises(bd.InputError, match=message):
        tanks(**change)
