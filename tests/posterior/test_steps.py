import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd
from bayes_damdp.advice.logged import logged

PUMP = bd.FactoredStructure(
    {"pump": 3}, {"service": 2}, {"pump": ["pump"]}, {"output": ["pump"]}, share="none", reward_range=(0, 1)
)
RNG = np.random.default_rng(0)
LOG = pd.DataFrame({"pump": RNG.integers(3, size=120), "service": 0, "output": RNG.random(120)})
HOURS = pd.Series(pd.date_range("2026-01-11", periods=120, freq="h"))
DAYS = pd.date_range("2026-01-01", periods=120)
HOLES = RNG.random(120) < 0.5


def counted(log, **options):
    posterior = bd.fit(PUMP, log, **options)
    return posterior.layout.table(posterior.statistics.count, "P@pump").tolist()


def expected(missing=HOLES & False):
    counts = np.zeros((3, 3), int)
    for step in range(119):
        counts[LOG["pump"][step], LOG["pump"][step + 1]] += not missing[step : step + 2].any()
    return counts.tolist()


def test_a_log_of_many_blocks_is_counted_as_pandas_counts_it():
    rng, steps = np.random.default_rng(1), 150_000
    pump = pd.Series(rng.integers(3, size=steps)).where(rng.random(steps) > 0.1)
    log = pd.DataFrame({"step": range(steps), "pump": pump, "service": 0, "output": rng.random(steps)})
    statistics = (posterior := bd.fit(PUMP, log.sample(frac=1, random_state=0))).statistics
    moves = posterior.layout.table(statistics.count, "P@pump")
    np.testing.assert_array_equal(moves, pd.crosstab(pump, pump.shift(-1)))
    paid = log.groupby("pump")["output"]
    np.testing.assert_allclose(statistics.mean[:3], paid.mean())
    np.testing.assert_allclose(statistics.squares[:3], paid.var(ddof=0) * paid.count())


@pytest.mark.parametrize(
    "clock",
    [
        {"step": range(120)},
        {"step": HOURS},
        {"time": range(0, 1200, 10)},
        {"time": np.arange(120) / 10},
        {"Time": HOURS + pd.to_timedelta(RNG.integers(60, size=120), "s")},
        {"time": pd.date_range("2026-01-01", periods=120, freq="D", tz="Europe/Berlin")},
        {"time": pd.date_range("2016-01-01", periods=120, freq="MS").strftime("%b %Y")},
        {"time": HOURS.dt.strftime("%d/%m/%Y %H:%M")},
        {"time": HOURS.dt.strftime("%m/%d/%y %I:%M %p")},
        {"date": HOURS.dt.strftime("%d.%m.%Y"), "time": HOURS.dt.strftime("%H:%M")},
        {"time": HOURS.dt.strftime("%Y%m%d%H%M").astype(int)},
        {"step": HOURS.dt.strftime("%Y%m%d%H").astype(float)},
        {"time": HOURS.dt.strftime("%Y%m%dT%H%M%S")},
        {"step": DAYS.strftime("%Y%m%d").astype(int)},
        {"time": DAYS.strftime("%d%m%Y").astype(int)},
        {"time": DAYS.strftime("%y%m%d").astype(int)},
        {"time": pd.date_range("2016-01-01", periods=120, freq="MS").strftime("%Y%m")},
        {"step": range(20260101, 20260221)},
        {"time": range(1_901_010_100, 1_901_010_220)},
    ],
)
def test_rows_are_put_in_order_and_no_transition_crosses_a_hole(clock, tmp_path):
    log = LOG.assign(**clock)[~HOLES]
    log = pd.concat([log, log[:3]])[::-1]
    log.to_csv(tmp_path / "log.csv", index=False)
    assert counted(log) == counted(tmp_path / "log.csv") == expected(HOLES)


def test_an_index_of_dates_is_the_time():
    assert counted(LOG.set_index(HOURS)[~HOLES][::-1]) == expected(HOLES)


def test_dates_under_another_heading_must_bear_out_the_order_of_the_rows():
    log = LOG.assign(Zeit=HOURS.astype(str), note="x")
    assert counted(log) == counted(log.assign(Zeit=HOURS.dt.date)) == expected()
    patchy = log.assign(Zeit=log["Zeit"].mask(log.index % 9 == 0))
    assert counted(patchy) == expected()
    for disordered in log[::-1], log[~HOLES], patchy[::-1]:
        with pytest.raises(bd.InputError, match="column 'Zeit' do not increase evenly"):
            counted(disordered)
    with pytest.raises(bd.InputError, match="do not increase evenly"):
        counted(log[::-1], columns={"date": "Zeit"})
    assert counted(log[~HOLES][::-1], columns={"time": "Zeit"}) == expected(HOLES)
    assert counted(log.assign(Zeit=HOURS[::-1].to_numpy()), columns={"time": None}) == expected()


def test_compact_dates_are_held_to_the_same_checks():
    dates = DAYS.strftime("%Y%m%d").astype(int)
    with pytest.raises(bd.InputError, match="row 58: the time '20260230' is not a date"):
        counted(LOG.assign(time=dates.where(dates != 20260228, 20260230)))
    with pytest.raises(bd.InputError, match="column 'day' do not increase evenly"):
        counted(LOG.assign(day=dates)[~HOLES])


def test_steps_that_are_never_consecutive_are_times_only_if_you_say_so():
    log = LOG.assign(step=range(0, 1200, 10))
    with pytest.raises(bd.InputError, match=r"closest are 10 apart.*\{'time': 'step'\}"):
        counted(log)
    assert counted(log, columns={"time": "step"}) == expected()


def test_day_and_month_are_told_apart_by_the_spacing_or_not_at_all():
    log = LOG.assign(time=(HOURS - pd.Timedelta(days=9)).dt.strftime("%d/%m/%Y %H:%M"))
    assert counted(log[::-1]) == expected()
    assert counted(log[~HOLES]) == expected(HOLES)
    with pytest.raises(bd.InputError, match="could be 02 January 2026 or 01 February 2026"):
        counted(LOG[:3].assign(time=["01/02/2026", "02/01/2026", "05/01/2026"]))


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("2026-01-11 06:20", "row 7: the time '2026-01-11 06:20' is only 0.33 of the usual gap"),
        ("2026-01-11 06:00", "row 7: time .* has two rows that differ"),
        ("2026-31-11 07:00", "row 7: the time '2026-31-11 07:00' is not a date"),
        ("", "row 7: this row has no time"),
    ],
)
def test_a_time_that_does_not_fit_is_refused_by_line(written, message):
    with pytest.raises(bd.InputError, match=f"{message}.*'time': None"):
        counted(LOG.assign(time=HOURS.astype(str).mask(HOURS.index == 7, written)))


def test_a_row_of_units_and_a_log_without_transitions_are_named():
    with pytest.raises(bd.InputError, match="row 0: the time 'UTC' is not a date"):
        counted(LOG.assign(time=HOURS.astype(str).mask(HOURS.index == 0, "UTC")))
    with pytest.raises(bd.InputError, match="no transition that can be used"):
        counted(LOG.assign(pump=LOG["pump"].mask(LOG.index % 2 == 0)))


def test_what_was_done_and_earned():
    log = pd.DataFrame({"pump": [0, 0, 0, 1, 1], "service": [0, 1, 0, 1, 1], "output": [0, 1, 1, 0, 0.5]})
    assert bd.logged_policy(PUMP, log).table()["service"].tolist() == [0, 1, 1]

    def earned(log):
        return logged(PUMP, bd.fit(PUMP, log).rows).earned(np.full(3, np.nan))

    assert earned(log) == pytest.approx(0.5)
    batches = LOG["output"].to_numpy().reshape(12, 10).mean(1)
    drift = (batches[6:].mean() - batches[:6].mean()) / 2
    assert earned(LOG).standard_error == pytest.approx(np.hypot(batches.std(ddof=1) / 12**0.5, drift))
