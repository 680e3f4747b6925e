import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayes_damdp as bd
from bayes_damdp import wind
from bayes_damdp.wind.records import northed_records
from experiments.benchmarks.wind import site_of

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
    return northed_records(farm, data, 0.06, 2.0)[2]


@pytest.mark.parametrize(("offset", "jump"), [(0, 0), (-8, 0), (90, 0), (176, 0), (0, 12), (-130, 100)])
def test_offsets_and_jumps_are_found_round_the_circle(row3, data, offset, jump):
    shuffled = data.assign(wd=(data["wd"] + offset + jump * LATER) % 360).sample(frac=1, random_state=0)
    north = north_of(row3, shuffled)
    assert [one.offset for one in north] == pytest.approx([offset, offset + jump][: 1 + bool(jump)], abs=2)
    assert north[-1].rows == pytest.approx(LATER.sum() if jump else ROWS, abs=5)
    assert north[0].start.startswith("2024-01-01")


def test_neither_lasting_errors_nor_a_stopped_turbine_pass_for_a_jump(row3, site, data):
    stopped = site.with_turbines([site.turbines[0]._replace(online=False), *site.turbines[1:]])
    for records in logged(site, memory=0.95), pd.concat([data[~LATER], logged(stopped)[LATER]]):
        assert [one.offset for one in north_of(row3, records)] == [0]


def test_after_a_jump_the_table_gains_in_the_directions_as_last_logged(row3, site, data):
    fitted = wind.fit(row3, data.assign(wd=data["wd"] + 15 + 12 * LATER), wind.grid([294, 300], 8))
    turns, weights = np.polynomial.hermite_e.hermegauss(9)
    for true, yaws in zip([267, 273], fitted.table.yaws, strict=True):
        winds = wind.grid(true + np.hypot(2, 3) * turns, 8)
        zero, steered = (weights @ site.flow(winds, one).powers.sum(1) for one in (0 * yaws, yaws))
        assert steered > 1.04 * zero
    unharmed = wind.fit(row3, data, wind.grid([267, 273], 8)).table.summary()["gain_percent"]
    np.testing.assert_allclose(fitted.table.summary()["gain_percent"], unharmed, atol=0.5)
    assert "as last seen" in fitted.northing
    assert f"{fitted.north[-1].offset:+g} degrees from 2024-01-01" in fitted.northing


def test_data_that_do_not_settle_north_are_refused(row3, site, data):
    for records, message in [
        (logged(site, directions=[0, 10]).assign(wd=270), "at no offset"),
        (data.rename(columns={"pow_000": "pow_001", "pow_001": "pow_000"}), "turbines' order"),
        (logged(site, directions=266, steered=False).assign(wd=274), "both sides of a wake"),
        (data.assign(pow_001=5000, pow_002=5000), "no row has two turbines"),
    ]:
        with pytest.raises(bd.InputError, match=f"north cannot be.*{message}.*readings are usable"):
            wind.fit(row3, records)


def test_an_earlier_stretch_that_settles_nothing_is_left_out(row3, site, data):
    unwaked = logged(site, directions=[0, 10]).assign(wd=270)
    _, records, north = northed_records(row3, pd.concat([unwaked[~LATER], data[LATER]]), 0.06, 2.0)
    assert [one.offset for one in north] == pytest.approx([np.nan, 0], abs=2, nan_ok=True)
    assert records.counts["north not settled"] == pytest.approx(3 * LATER.sum(), abs=15)
