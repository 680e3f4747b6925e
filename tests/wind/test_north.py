import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import bayes_damdp as bd
from bayes_damdp import wind
from bayes_damdp.wind.north import _lasting
from bayes_damdp.wind.northing import northed
from bayes_damdp.wind.records import read_readings
from bayes_damdp.wind.vanes import aligned
from bayes_damdp.wind.winds import signed
from experiments.benchmarks.wind import operating_data, site_of, true_gains

ROWS = 240
LATER = np.arange(ROWS) >= ROWS // 2


def logged(site, directions=None, steered=True, memory=0.0):
    """Return records whose directions are right but for 2 degrees of error, which may last."""
    random = np.random.default_rng(0)
    errors = lfilter([(1 - memory**2) ** 0.5], [1, -memory], random.standard_normal((4, ROWS)))
    directions = random.uniform(258, 282, ROWS) if directions is None else np.resize(directions, ROWS)
    winds = np.column_stack([directions, random.uniform(7, 9, ROWS), np.full(ROWS, 0.06)])
    yaws = steered * random.choice([-20.0, 0, 20], (ROWS, 3))
    signals = {"pow": site.flow(winds, yaws).powers / 1000 * (1 + 0.03 * errors[1:].T), "yaw": yaws}
    return pd.DataFrame(
        {"time": pd.date_range("2024-01-01", periods=ROWS, freq="10min"), "ws": winds[:, 1]}
        | {"wd": directions + 2 * errors[0]}
        | {f"{name}_{at:03d}": values[:, at] for name, values in signals.items() for at in range(3)}
    )


@pytest.fixture(scope="module")
def site(row3):
    return site_of(row3, "recovery_and_loss")


@pytest.fixture(scope="module")
def data(site):
    return logged(site)


def north_of(farm, data):
    return northed(read_readings(farm, data, 0.06, {}), 2.0).north


@pytest.mark.parametrize(("offset", "jump"), [(0, 0), (-8, 0), (90, 0), (176, 0), (0, 12), (-130, 100)])
def test_offsets_and_jumps_are_found_round_the_circle(row3, data, offset, jump):
    shuffled = data.assign(wd=(data["wd"] + offset + jump * LATER) % 360).sample(frac=1, random_state=0)
    north = north_of(row3, shuffled)
    assert north["offset"].tolist() == pytest.approx([offset, offset + jump][: 1 + bool(jump)], abs=2)
    assert north["rows"].iloc[-1] == pytest.approx(LATER.sum() if jump else ROWS, abs=5)
    assert north["start"][0] == pd.Timestamp("2024-01-01")


def test_neither_lasting_errors_nor_a_stopped_turbine_pass_for_a_jump(row3, site, data):
    stopped = site.with_turbines([site.turbines[0]._replace(online=False), *site.turbines[1:]])
    for records in logged(site, memory=0.95), pd.concat([data[~LATER], logged(stopped)[LATER]]):
        assert north_of(row3, records)["offset"].tolist() == [0]


def test_after_a_jump_the_table_gains_in_the_directions_as_last_logged(row3, site, data):
    fitted = wind.fit(row3, data.assign(wd=data["wd"] + 15 + 12 * LATER), wind.grid([294, 300], 8))
    turns, weights = np.polynomial.hermite_e.hermegauss(9)
    for true, yaws in zip([267, 273], fitted.table.yaws, strict=True):
        winds = wind.grid(true + np.hypot(2, 3) * turns, 8)
        zero, steered = (weights @ site.flow(winds, one).powers.sum(1) for one in (0 * yaws, yaws))
        assert steered > 1.04 * zero
    unharmed = wind.fit(row3, data, wind.grid([267, 273], 8)).table.summary()["gain_percent"]
    np.testing.assert_allclose(fitted.table.summary()["gain_percent"], unharmed, atol=0.5)
    assert "as last seen" in str(fitted)
    assert f"then {fitted.north['offset'][1]:+g} from 2024-01-01" in str(fitted)


def test_data_that_do_not_settle_north_are_refused(row3, site, data):
    for records, message in [
        (logged(site, directions=[0, 10]).assign(wd=270), "at no offset"),
        (data.rename(columns={"pow_000": "pow_001", "pow_001": "pow_000"}), "turbines' order"),
        (logged(site, directions=266, steered=False).assign(wd=274), "both sides of a wake"),
        (data.assign(pow_001=50, pow_002=50), "no row has two turbines"),
    ]:
        with pytest.raises(bd.InputError, match=f"north cannot be.*{message}.*readings are usable"):
            wind.fit(row3, records)


def test_an_earlier_stretch_that_settles_nothing_is_left_out(row3, site, data):
    unwaked = logged(site, directions=[0, 10]).assign(wd=270)
    readings = read_readings(row3, pd.concat([unwaked[~LATER], data[LATER]]), 0.06, {})
    _, records, north, _ = northed(readings, 2.0)
    assert north["offset"].tolist() == pytest.approx([np.nan, 0], abs=2, nan_ok=True)
    assert records.counts["north not settled"] == pytest.approx(3 * LATER.sum(), abs=15)


def with_vanes(data, offsets):
    scatter = np.random.default_rng(1).normal(0, 2, (3, ROWS))
    vanes = {f"wd_{at:03d}": (data["wd"] + own + scatter[at]) % 360 for at, own in enumerate(offsets)}
    return data.drop(columns="wd").assign(**vanes)


@pytest.mark.parametrize(
    "offsets",
    [
        [[0], [173], [-60]],
        [[20, 50], [20], [24]],
        [[100], [-80, -110], [100, -90]],
        [[5, 25], [-30, -10], [90, 110]],
    ],
)
def test_each_vane_has_its_own_offset_and_jumps(row3, data, offsets):
    records = with_vanes(data, [np.where(LATER, own[-1], own[0]) for own in offsets])
    farm, _, north, words = northed(read_readings(row3, records, 0.06, {}), 2.0)
    lasting = north[north["rows"] > 10].groupby("vane")["offset"].agg(list)
    assert lasting.tolist() == [pytest.approx(own, abs=3) for own in offsets]
    named = int(words.split("turbine ")[1][0])
    np.testing.assert_allclose(farm.positions, row3.turned(offsets[named][-1]).positions, atol=35)


def test_wakes_from_turbines_that_the_farm_lacks_are_refused_and_the_vanes_named(row3):
    first, second, third = row3.turbines
    others = [third._replace(x=second.x, y=y) for y in (-400, 400)] + [third._replace(x=300, y=-500)]
    winds = wind.grid(np.arange(0, 360, 1.5), 8)
    powers = row3.with_turbines([first, second, *others]).flow(winds, np.zeros(5)).powers / 1000
    data = pd.DataFrame({"wd": winds[:, 0], "ws": 8, "pow_000": powers[:, 0], "pow_001": powers[:, 1]})
    with pytest.raises(bd.InputError, match=r"(not where the layout|no offset).*vanes disagree.*[+-]17\d"):
        wind.fit(row3.with_turbines([first, second]), with_vanes(data, [0, 173]))


@pytest.mark.parametrize(("rows", "jump"), [(8, 12), (16, -12), (8, 90)])
def test_a_jump_in_the_last_rows_is_refused(row3, site, rows, jump):
    data = operating_data(site, np.random.default_rng(0), 480)
    assert north_of(row3, data)["offset"].tolist() == [0]
    with pytest.raises(bd.InputError, match="jump"):
        north_of(row3, data.assign(wd=data["wd"] + jump * (data.index >= 480 - rows)))


def test_a_table_keeps_to_the_yaws_that_each_turbine_has_tried(row3, site):
    data = logged(site, steered=False)
    winds = np.column_stack([data["wd"], data["ws"], np.full(ROWS, 0.06)])
    yaws = np.outer(data.index % 2, [14, 0, 0])
    data[["pow_000", "pow_001", "pow_002"]] = site.flow(winds, yaws).powers / [1100, 1100, 1000]
    fitted = wind.fit(row3, data.assign(yaw_000=yaws[:, 0]), wind.grid([266, 274], 8))
    assert sorted(fitted.table.yaws.tolist()) == [[0, 0, 0], [15, 0, 0]]
    assert fitted.held_out.rows == ROWS // 5
    assert fitted.held_out.fitted < 0.5 * fitted.held_out.floris
    assert wind.recommend(fitted.table.posterior, fitted.table.winds).yaws[:, 1].any()


@pytest.mark.parametrize(("rows", "jump"), [(5, 12), (20, -12), (5, 180)])
def test_a_vane_that_has_just_left_the_others_is_not_steered_by(row3, data, rows, jump):
    late = jump * (np.arange(ROWS) >= ROWS - rows)
    for vane in range(3):
        records = with_vanes(data, [20 + late * (at == vane) for at in range(3)])
        _, _, north, words = northed(read_readings(row3, records, 0.06, {}), 2.0)
        last = north.groupby("vane")["offset"].agg(lambda offsets: offsets.iloc[-1])
        assert last.tolist() == pytest.approx(np.where(np.arange(3) == vane, np.nan, 20), abs=2, nan_ok=True)
        assert f"turbine {vane}" not in words


def test_a_late_jump_is_refused_without_wakes_where_no_other_vane_can_stand_in(row3, data):
    late = np.arange(ROWS) >= ROWS - 8
    rated = data.assign(**data.filter(like="pow").mask(pd.Series(late), 5000, axis=0))
    farm_vane = with_vanes(rated, [0, 0, 0]).assign(wd=data["wd"] + 12 * late)
    for records in farm_vane, with_vanes(rated, [12 * late, 0]), with_vanes(rated, [0, 12 * late]):
        with pytest.raises(bd.InputError, match="left the others in the last rows"):
            north_of(row3, records)


def test_a_small_late_step_is_no_jump_but_a_lasting_one_is():
    blocks = np.arange(1000)
    for start, step, count in (920, 6, 1), (920, 12, 2), (500, 6, 2):
        assert len(_lasting(step * (blocks >= start), blocks)) == count


def test_a_trial_steers_only_in_the_winds_where_the_site_gains(row3):
    """Along the row, the model gains 9% and this site can only lose."""
    site = site_of(row3, "weak_steering")
    data = operating_data(site, np.random.default_rng(22).spawn(5)[-1], 1440)  # a lucky trial for steering
    table = wind.fit(row3, data, wind.grid([270, 275], 8)).table
    assert table.sources[0] == "zero"
    assert true_gains(site, table.winds[1:, 0], table.yaws[1:]) > 2


@settings(max_examples=10, derandomize=True, deadline=None)
@given(offsets=st.lists(st.integers(-180, 180), min_size=3, max_size=5), jump=st.integers(15, 345))
def test_vanes_are_lined_up_whatever_their_offsets_and_one_late_jump(offsets, jump):
    random = np.random.default_rng(0)
    logged = random.uniform(0, 360, (150, 1)) + offsets + random.normal(0, 1, (150, len(offsets)))
    logged[-6:, 0] += jump
    reference, relative = aligned(np.column_stack([logged % 360, np.full(150, np.nan)]))
    assert np.isnan(relative[-1]).tolist() == [True, *[False] * len(offsets)]
    assert np.abs(signed(relative[-1, 1:-1] + offsets[reference] - offsets[1:])).max() <= 1
