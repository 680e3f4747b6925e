"""Logs of many units, and logs that lack columns which they do not need."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd

PUMP = bd.FactoredStructure(
    {"pump": 3}, {"service": 2}, {"pump": ["pump"]}, {"output": ["pump"]}, share="none", reward_range=(0, 1)
)
RNG = np.random.default_rng(0)
WEAR = RNG.integers(3, size=(4, 30))
FLEET = pd.DataFrame(
    {
        "site": np.repeat([7, 8, 9, 10], 30),
        "step": np.tile(range(30), 4),
        "pump": WEAR.ravel(),
        "service": 0,
        "output": RNG.random(120),
        "flow": RNG.random(120),
    }
)
FOLLOWING = np.pad(WEAR[:, 1:], ((0, 0), (0, 1)), constant_values=-1).ravel()
IN_TURNS = FLEET.sort_values(["step", "site"])


def timed(log, seconds_apart=0):
    late = pd.to_timedelta(log["step"] * 3600 + log["site"] * seconds_apart, "s")
    return log.assign(time=pd.Timestamp("2026-01-13") + late).drop(columns="step")


LOGS = {
    "steps": FLEET.sample(frac=1, random_state=0),
    "one after another": FLEET.drop(columns="step"),
    "in turns": IN_TURNS.drop(columns="step"),
    "times": timed(IN_TURNS),
    "moments apart": timed(IN_TURNS, 3),
    "other dates": timed(FLEET).rename(columns={"time": "Zeit"}),
    "index": FLEET.set_index(["site", "step"]),
}


@pytest.mark.parametrize("log", LOGS.values(), ids=LOGS)
def test_units_are_kept_apart_if_named_and_refused_if_not(log):
    steps = bd.fit(PUMP, log, columns={"unit": "site"}).episodes
    np.testing.assert_array_equal(steps.states[:, 0], WEAR.ravel())
    np.testing.assert_array_equal(steps.following[:, 0], FOLLOWING)
    with pytest.raises(bd.InputError, match=r"several units.*\{'unit': 'site'\}"):
        bd.fit(PUMP, log)


def test_units_are_found_under_their_usual_headings():
    for name in "unit", "Episode":
        assert bd.fit(PUMP, FLEET.rename(columns={"site": name})).log_counts.transitions_used == 116
    both = FLEET.assign(unit=FLEET["site"] // 2, episode=FLEET["site"] % 2)
    assert bd.fit(PUMP, both).log_counts.transitions_used == 116


def test_frames_that_pandas_joined_are_noticed():
    parts = [part.drop(columns=["site", "step"]).reset_index(drop=True) for _, part in FLEET.groupby("site")]
    with pytest.raises(bd.InputError, match="column 'index' goes through its values again"):
        bd.fit(PUMP, pd.concat(parts))
    keyed = pd.concat(parts, keys=list("abcd"))
    with pytest.raises(bd.InputError, match="column 'level_0' has one stretch"):
        bd.fit(PUMP, keyed)
    assert bd.fit(PUMP, keyed, columns={"unit": "level_0"}).log_counts.transitions_used == 116


@pytest.mark.parametrize("log", [FLEET[:0], FLEET[:0].drop(columns="step"), FLEET.assign(step=None)])
def test_a_log_without_rows_or_steps_is_refused(log):
    with pytest.raises(bd.InputError, match=r"no row that can be used|this row has no step"):
        bd.fit(PUMP, FLEET, columns={"unit": "site"}).update(log, columns={"unit": "site"})


def test_one_trajectory_may_have_columns_that_resemble_units():
    log = FLEET.drop(columns="step")
    hours = pd.date_range("2026-01-13", periods=120, freq="h")
    for honest, columns in [
        (log, {"unit": None}),
        (log.assign(step=range(120)), None),
        (log.assign(Zeit=hours), None),
        (log.assign(site=np.arange(120) // 8 % 3), None),
    ]:
        assert bd.fit(PUMP, honest, columns=columns).log_counts.transitions_used == 119


def test_known_rewards_need_no_column():
    log = FLEET.drop(columns="output").rename(columns={"site": "unit"})
    counts = bd.fit(PUMP, log, bd.Priors(reward=bd.priors.Known([1, 0.5, 0]))).log_counts
    assert (counts.transitions_used, counts.rewards_used, counts.rewards_dropped) == (116, 0, 0)
    with pytest.raises(bd.InputError, match="no column 'output'"):
        bd.fit(PUMP, log)


def test_a_single_node_needs_no_column_for_its_name_or_its_episodes():
    graph = nx.DiGraph()
    graph.add_node("slot", states=2, actions=2)
    structure = bd.Structure(graph, share="none", reward_range=(0, 1))
    log = pd.DataFrame({"state": [0, 0, 1], "action": 1, "click": [1, 1, 0]})
    assert bd.fit(structure, log, columns={"reward": "click"}).episodes.rewards.tolist() == [[1], [1], [0]]
    known = bd.fit(structure, log, bd.Priors(reward=bd.priors.Known(np.eye(2))))
    assert (known.log_counts.transitions_used, known.log_counts.rewards_dropped) == (3, 0)
    with pytest.raises(bd.InputError, match="no column 'reward'"):
        bd.fit(structure, log)


def test_each_step_keeps_its_unit_and_time_through_later_exports(tmp_path):
    log, priors = (
        timed(FLEET).rename(columns={"site": "unit"}),
        bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(1)),
    )
    bd.fit(PUMP, log[FLEET["step"].between(2, 10)], priors).save(tmp_path / "early.nc")
    posterior = bd.load_posterior(tmp_path / "early.nc").update(
        log[(FLEET["step"] > 9) & (FLEET["step"] != 20)]
    )
    unit, time = posterior._state.history.stamps(PUMP.observe(posterior.rows))
    logged = FLEET.set_index("output").loc[posterior.rows.rewards[:, 0]]
    np.testing.assert_array_equal(unit[:, 0], logged["site"] - 7)
    np.testing.assert_allclose(time[:, 1], logged["step"] - 2)
