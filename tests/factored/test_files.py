import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd
from bayes_damdp.data import to_log
from bayes_damdp.model import FactoredStructure
from tests.factored.listed import TANGLED, random_model

PUMP = FactoredStructure(
    {"pump": ["worn", "good"]},
    {"service": ["no", "yes"]},
    {"pump": ["pump", "service"]},
    {"output": ["pump"]},
    share="none",
    reward_range=(0, 1),
    initial={"pump": "good"},
)
LOG = "Step,Pump,service,output\n2,worn,yes,0\n1,good,no,1\n3,good,,0.8\n4,good,no,\n9,worn,no,0.1\n"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path / "log.csv"


def test_a_log_is_ordered_by_step_and_broken_at_gaps(log):
    posterior = bd.fit(PUMP, log)
    counts = posterior.layout.table(posterior.statistics.count, "P@pump")
    assert counts.tolist() == [[[0, 0], [0, 1]], [[1, 0], [0, 0]]]
    np.testing.assert_allclose(posterior.layout.table(posterior.statistics.mean, "R@output"), [0.05, 0.9])
    assert (posterior.log_counts.transitions_used, posterior.log_counts.rows_dropped) == (2, 1)
    untimed = bd.fit(PUMP, pd.read_csv(log).drop(columns="Step"))
    assert untimed.log_counts.transitions_used == 3


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1,good", "1,god", "line 3: variable 'pump': unknown value 'god'"),
        ("9,", "4,", "line 6: step 4 has two rows that differ"),
        ("9,", "4.5,", "line 6: the step '4.5' is not a whole number"),
        ("0.8", "much", "line 4"),
        ("output", "yield", "no column 'output'"),
    ],
)
def test_a_bad_log_is_refused_by_line(log, old, new, message):
    log.write_text(LOG.replace(old, new))
    with pytest.raises(bd.InputError, match=message):
        bd.fit(PUMP, log)


def test_a_transition_that_the_prior_rules_out_is_refused_by_line(log):
    with pytest.raises(bd.InputError, match=r"line 3: .*rules out"):
        bd.fit(PUMP, log, bd.Priors(transition=bd.priors.Dirichlet(support=[False, True])))


def test_a_posterior_is_stored_continued_and_exported(log, tmp_path):
    bd.fit(PUMP, log, bd.Priors(bd.priors.Dirichlet())).save(tmp_path / "posterior.nc")
    later = pd.read_csv(log).eval("Step = Step + 10")
    posterior = bd.load_posterior(tmp_path / "posterior.nc").update(later)
    np.testing.assert_allclose(posterior.mean().transitions["P@pump"][1, 0], [2.5 / 3, 0.5 / 3])
    assert posterior.sample(0).structure.initial == {"pump": "good"}
    tree = posterior.to_arviz(200, groups=["log_likelihood", "posterior_predictive"])
    worn = tree["posterior"]["transition_pump"][0, :, 1, 0, 0]
    first = tree["log_likelihood"]["visits"][0, :, 1]
    assert tree["constant_data"]["node"].values[:2].tolist() == ["output", "pump"]
    np.testing.assert_allclose(first, np.log(worn), atol=1e-5)


def test_what_is_learned_moves_to_another_network():
    small, large = (bd.problems.named(name).structure for name in ("ring3", "ring9"))
    log = pd.DataFrame(1, range(50), [*small.states, *small.rewards]).assign(reboot="wait", cost=0)
    stays = (
        bd.fit(small, log, bd.Priors(bd.priors.Dirichlet()))
        .on(large)
        .mean()
        .transitions["P(2|2,2,s2)"][1, 1, 0, 1]
    )
    assert stays == pytest.approx((3 * 49 + 0.5) / (3 * 49 + 1))


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
def test_a_problem_file_is_read_back(tmp_path, suffix):
    grid = bd.problems.sysadmin(nx.grid_2d_graph(2, 2, create_using=nx.DiGraph))
    for model in random_model(TANGLED, 0), bd.problems.named("legs5"), grid:
        bd.problems.save(model, tmp_path / f"problem{suffix}")
        loaded = bd.problems.load(tmp_path / f"problem{suffix}").problem
        assert loaded.structure.start.tolist() == model.structure.start.tolist()
        np.testing.assert_allclose(loaded.flat().vector, model.flat().vector)


def test_a_mistake_in_a_problem_file_is_refused_by_line(tmp_path):
    lines = ["share: none", "reward_range: [0, 1]", "states: {a: 2}", "actions: {u: 2}", "rewards: {r: [a]}"]
    (tmp_path / "p.yaml").write_text("\n".join([*lines, "transitions:", "  a: [a, w]"]))
    with pytest.raises(bd.InputError, match=r"line 7: .*unknown variable or signal 'w'"):
        bd.problems.load(tmp_path / "p.yaml")


def test_a_policy_is_evaluated_in_each_drawn_model(log):
    posterior = bd.fit(PUMP, log)
    policy = bd.plan(posterior.mean()).policy
    actions = (policy.table()["service"] == "yes").to_numpy(int)
    expected = []
    for vector in posterior.draw_vectors(20, 0):
        good = PUMP.layout.table(vector, "P@pump")[[0, 1], actions, 1]
        share = good[0] / (good[0] + 1 - good[1])
        expected.append(PUMP.layout.table(vector, "R@output") @ [1 - share, share])
    np.testing.assert_allclose(bd.evaluate(posterior, policy, draws=20), expected, 1e-5)


TANKS = """share: none
reward_range: [0, 1]
states: {level: [low, high], pump: 2}
actions: {fill: [false, true], fix: [false, true]}
transitions: {level: [level, fill], pump: [pump, fix]}
rewards: {output: [level]}
bins: {level: [5]}
legal: {fill: {states: [level], mask: [[1, 1], [1, 0]]}}
at_most:
  - {limit: 1, of: {fill: true, fix: [true]}}
"""
TANK_LOG = pd.DataFrame(
    {"level": [2.5, 7, "low", 9], "pump": 0, "fill": [True, None, None, False], "fix": False, "output": 0.5}
)


@pytest.fixture
def tanks(tmp_path):
    (tmp_path / "p.yaml").write_text(TANKS)
    return bd.problems.load(tmp_path / "p.yaml").structure


def test_a_problem_file_states_bins_masks_and_budgets(tanks, tmp_path):
    assert tanks.at_most == ((1, {"fill": (True,), "fix": (True,)}),)
    assert (tanks.bins["level"].tolist(), tanks.legal["fill"][1].tolist()) == ([5], [[1, 1], [1, 0]])
    bd.problems.save(tanks, tmp_path / "again.yaml")
    assert bd.problems.load(tmp_path / "again.yaml").structure == tanks
    (tmp_path / "p.yaml").write_text(TANKS.replace("range: [0, 1]", "range:"))
    with pytest.raises(bd.InputError, match="reward_range"):
        bd.problems.load(tmp_path / "p.yaml")
    for old, new, line in ("[5]", "[5, 6]", 7), ("[1, 0]]", "[0]]", 8), ("fix: [true]", "fax: [true]", 9):
        (tmp_path / "p.yaml").write_text(TANKS.replace(old, new))
        with pytest.raises(bd.InputError, match=f"line {line}: "):
            bd.problems.load(tmp_path / "p.yaml")


def test_a_log_has_readings_and_only_allowed_actions(tanks):
    posterior = bd.fit(tanks, TANK_LOG, bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1)))
    steps = posterior.episodes
    assert (steps.states[:, 0].tolist(), steps.actions[:, 0].tolist()) == ([0, 1, 0, 1], [1, 0, -1, 0])
    np.testing.assert_equal(steps.readings[:, 0], [7, np.nan, 9, np.nan])
    np.testing.assert_equal(
        posterior.prior().update(to_log(tanks, steps)).episodes.readings[:4], steps.readings
    )
    parts = (
        posterior.prior().update(TANK_LOG[:2].assign(step=[7, 8])).update(TANK_LOG.assign(step=range(7, 11)))
    )
    np.testing.assert_equal(parts.episodes, steps)
    for wrong, message in (
        ({"fill": True}, "row 1: .*illegal where level = high"),
        ({"fix": True}, "row 0: at most 1"),
    ):
        with pytest.raises(bd.InputError, match=message):
            bd.fit(tanks, TANK_LOG.assign(**wrong))
