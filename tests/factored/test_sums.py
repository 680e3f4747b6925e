"""A signal that sums several variables, against the same model written out over each of them."""

import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd
from bayes_damdp.model import Steps

VALUES = np.array([1, 0, 2])
SUMS = np.add.outer(VALUES, VALUES)


def declared(**signals):
    scope = list(signals) or ["a", "b"]
    transitions = {"a": ["a", "u"], "b": ["b"], "c": [*scope, "u"]}
    rewards = {"r": [*scope, "c"]}
    states = {"a": 3, "b": 3, "c": 2}
    return bd.FactoredStructure(
        states, {"u": 2}, transitions, rewards, signals=signals, share="none", reward_range=(0, 1)
    )


SUMMED = declared(both=(["a", "b"], VALUES))


@pytest.mark.parametrize("seed", range(3))
def test_it_plans_as_the_model_written_out(seed):
    rng = np.random.default_rng(seed)
    moves = {name: rng.dirichlet(np.ones(n), rows) for name, n, rows in [("a", 3, (3, 2)), ("b", 3, 3)]}
    last, pays = rng.dirichlet(np.ones(2), (5, 2)), rng.random((5, 2))
    summed = bd.FactoredMDP(SUMMED, moves | {"c": last}, {"r": pays})
    written = bd.FactoredMDP(declared(), moves | {"c": last[SUMS]}, {"r": pays[SUMS]})
    assert bd.plan(summed, horizon=5).value == pytest.approx(bd.plan(written, horizon=5).value)
    states, actions = rng.integers([3, 3, 2], size=(50, 3)), rng.integers(2, size=(50, 1))
    found = (model.structure.locate(states, actions) for model in (summed, written))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(summed.vector[ours], written.vector[theirs])


def test_a_log_is_counted_by_the_sum_and_stored(tmp_path):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.integers([3, 3, 2, 2], size=(300, 4)), columns=list("abcu"))
    total = SUMS[log.a, log.b]
    log["r"] = total / 4
    bd.fit(SUMMED, log).save(tmp_path / "posterior.nc")
    table = bd.load_posterior(tmp_path / "posterior.nc").table("r")
    assert table.groupby("both")["count"].sum().tolist() == np.bincount(total).tolist()
    np.testing.assert_allclose(table["mean"], table["both"] / 4, atol=0.02)
    assert not bd.recommend(bd.fit(SUMMED, log), draws=40).improves
    blank = Steps(np.array([0, -1, 0]), np.array([0]), np.array([0.5]), np.zeros(3, int))
    assert (SUMMED.observe(blank).cell >= 0).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a", "a"], "distinct state"),
        (["c", "u"], "distinct state"),
        (["a", "c"], "equally many"),
        (["a", "z"], "'z'"),
    ],
)
def test_a_bad_sum_is_refused(names, message):
    with pytest.raises(bd.InputError, match=message):
        declared(both=(names, VALUES))
