from dataclasses import replace
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from floris.optimization.yaw_optimization.yaw_optimizer_sr import YawOptimizationSR
from scipy import special, stats
from typer.testing import CliRunner

import bayes_damdp as bd
from bayes_damdp import wind
from bayes_damdp.cli import app
from bayes_damdp.cli import wind as cli
from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.explorer import RISK, SAFETY_DRAWS, explore
from bayes_damdp.wind.features import prior_scales
from bayes_damdp.wind.peers import serial_refine
from bayes_damdp.wind.residuals import TYPICAL_NOISE
from bayes_damdp.wind.search import SEARCH_WORK, climb
from bayes_damdp.wind.serial import Bands
from bayes_damdp.wind.table import choose
from experiments.benchmarks.wind import site_of

WEST = wind.Wind(270, 8)


def true_gain(site, condition, yaws):
    zero, steered = site.flow(condition, [0 * yaws, yaws]).powers.sum(1)
    return steered / zero - 1


@pytest.fixture(scope="module")
def vane(row3):
    return wind.learn(row3, WEST, site=site_of(row3, "vane_cw"), episodes=40, noise=0.02)


def test_the_posterior_is_that_of_the_dense_gaussian_model(row3):
    random = np.random.default_rng(0)
    winds, yaws = wind.grid([266, 270, 275], [7, 9]), random.uniform(-25, 25, (6, 3))
    powers = site_of(row3, "vane_cw").flow(winds, yaws).powers * random.normal(1, 0.03, (6, 3))
    powers[2, 1] = np.nan  # which leaves the wake at the third turbine unknown
    prior = wind.SitePosterior(row3, direction_sd=2)
    posterior = prior.update(winds[:2], yaws[:2], powers[:2], speed_sd=0.03)
    posterior = posterior.update(winds[2:], yaws[2:], powers[2:], speed_sd=0.03)

    log_speeds, weights, features = prior.predict(winds, yaws)
    seen, noises = ~np.isin(np.arange(18), [7, 8]), np.geomspace(0.001, 0.3, 100)
    residuals = (np.log(row3.by_type(PowerCurve.speed, powers)) - weights @ log_speeds).ravel()[seen]
    shape = np.eye(18)
    for row, speeds in enumerate(log_speeds):
        shared = np.cov(speeds.T, aweights=weights, ddof=0) + 0.03**2
        shape[3 * row : 3 * row + 3, 3 * row : 3 * row + 3] += shared / TYPICAL_NOISE**2
    design, shape = features.reshape(18, -1)[seen], shape[seen][:, seen]
    cases = [(scales**2, noise) for scales in prior_scales(row3) for noise in noises]
    covariances = [design * own @ design.T + noise**2 * shape for own, noise in cases]
    fits = [stats.multivariate_normal(cov=one).logpdf(residuals) for one in covariances]
    chances = special.softmax(
        fits + stats.loggamma.logpdf([2 * np.log(TYPICAL_NOISE / noise) for _, noise in cases], 1)
    )
    gains = [np.linalg.solve(one, design * own).T for (own, _), one in zip(cases, covariances, strict=True)]
    means = np.array(gains) @ residuals
    np.testing.assert_allclose(posterior.mean(), chances @ means, atol=1e-6)
    assert (posterior.count, prior.count) == (16, 0)

    probe = design[4]
    within = [
        (probe - probe @ gain @ design) * own @ probe for (own, _), gain in zip(cases, gains, strict=True)
    ]
    variance = chances @ (within + (means @ probe - chances @ means @ probe) ** 2)
    assert (posterior.sample(random, 8000) @ probe).var() == pytest.approx(variance, rel=0.15)


def test_a_biased_vane_is_learned_and_carries_to_another_wind(row3, vane):
    assert true_gain(vane.site, WEST, vane.table.model_yaws[0]) < -0.05
    other = wind.Wind(91, 9)
    for condition, table in [(WEST, vane.table), (other, wind.recommend(vane.table.posterior, other))]:
        best = true_gain(vane.site, condition, serial_refine(vane.site, np.array([condition]))[0])
        assert true_gain(vane.site, condition, table.yaws[0]) >= 0.95 * best
    found = vane.table.summary().iloc[0]
    truth = 100 * true_gain(vane.site, WEST, vane.table.yaws[0])
    assert abs(found["gain_percent"] - truth) < found["high"] - found["low"] < 5


def test_where_steering_does_not_pay_the_table_loses_nothing(row3):
    site = site_of(row3, "weak_steering")
    table = wind.learn(row3, WEST, site=site, episodes=60, noise=0.02).table
    assert true_gain(site, WEST, table.model_yaws[0]) < -0.02
    assert true_gain(site, WEST, table.yaws[0]) > -0.005


def test_what_the_forest_misjudges_is_tried_before_it_is_advised(cases):
    """Under Jensen wakes the side to steer to depends on turbines beyond a grandparent."""
    farm = wind.load_farm(cases / "layout_row5.csv")
    result = wind.learn(farm, WEST, site=site_of(farm, "jensen"))
    yaws, stated = result.table.yaws[0], result.table.summary()["gain_percent"].item()
    assert (result.log.filter(like="yaw") == yaws).all(axis=1).any()
    assert 100 * true_gain(result.site, WEST, yaws) == pytest.approx(stated, abs=0.2)


def test_without_data_the_model_stands_and_idle_winds_get_zero_yaw(row3):
    table = wind.recommend(
        wind.SitePosterior(row3, 0), [WEST, (0, 8, 0.06), (270, 18, 0.06), (270, 1, 0.06), (0, 26, 0.06)]
    )
    assert table.sources == ("model", *["zero"] * 4)
    assert not table.yaws[1:].any()
    np.testing.assert_allclose(table.yaws[:1], serial_refine(row3, table.winds[:1]), atol=5)
    assert np.isfinite(table.summary().iloc[:, 4:].to_numpy()).all()


@pytest.mark.parametrize(
    ("model", "learned", "chosen"), [(3, 3.5, "model"), (3, 6, "learned"), (0, 1, "zero"), (-3, 2, "learned")]
)
def test_a_table_changes_only_for_a_probable_gain(model, learned, chosen):
    noise = np.random.default_rng(0).normal(size=(2, 1000))
    power = {"zero": np.full(1000, 100), "model": 100 + model + noise[0], "learned": 100 + learned + noise[1]}
    assert choose(power) == chosen


def test_after_a_trial_the_model_gets_no_benefit_of_the_doubt():
    likely = 101 + np.random.default_rng(0).normal(size=1000)
    power = {"zero": np.full(1000, 100), "model": likely, "learned": likely}
    assert (choose(power), choose(power, proven=True)) == ("model", "zero")


def test_a_search_that_cannot_afford_single_turbines_steps_them_together(cases):
    farm, best = wind.load_farm(cases / "layout_grid3x3.csv"), np.repeat([25.0, 5, 0], 3)

    def score(winds, yaws):
        return 1000 - np.abs(yaws - best).sum(1)

    start, runs = np.repeat([15.0, 15, 0], 3), SEARCH_WORK // (11 * 9**2)  # single steps need 12 settings
    assert climb(farm, np.array([WEST]), score, start[None, None], runs, True).tolist() == [best.tolist()]


def test_searches_in_several_winds_keep_apart_and_cross_to_the_other_side_of_a_wake(row3):
    def score(winds, yaws):
        return 100 + np.abs(yaws[:, 0] - 5) - np.abs(yaws[:, 1] - winds[:, 1])

    starts = np.array([[[25.0, 0, 0]], [[0, 0, 0]], [[25, 0, 0]]])
    for leap, side in (True, -25), (False, 25):
        found = climb(row3, wind.grid(270, [5, 10, 20]), score, starts, 1, leap)
        assert found.tolist() == [[side, 5, 0], [0, 0, 0], [side, 20, 0]]


def test_exploration_skips_what_probably_loses(row3):
    site, random = site_of(row3, "weak_steering"), np.random.default_rng(0)
    yaws = random.choice([-25.0, 0, 25], (6, 3))
    posterior = wind.SitePosterior(row3, 0).update(WEST, yaws, site.flow(WEST, yaws).powers)
    draws, worst = posterior.coefficients.sample_many(random, 4000)[0], {}
    for max_loss in (1, 0.002):
        trials = explore(posterior, np.array([WEST] * 40), max_loss, np.random.default_rng(0))
        power = posterior.farm_power(WEST, np.vstack([np.zeros(3), trials.yaws]), draws)
        worst[max_loss] = (power < 0.998 * power[:, :1]).mean(0).max()
        assert trials.skipped.any() == (max_loss < 1)
    assert worst[0.002] < RISK + 3 * 0.5 / SAFETY_DRAWS**0.5 < worst[1]


def test_a_learner_runs_a_live_campaign_in_changing_winds(row3, vane, tmp_path):
    farm = row3.with_turbines(
        [one._replace(name=name) for one, name in zip(row3.turbines, "cab", strict=True)]
    )
    explorer, told = wind.Explorer(wind.SitePosterior(farm, 0)), []
    learner = bd.Learner(explorer.structure, agent=explorer)
    for episode in range(20):
        asked, measured = wind.Wind(270 if episode % 2 else 90, 8), wind.Wind(270 if episode % 2 else 90, 8.3)
        advice = learner.ask(context=asked)
        if episode == 9:
            learner.save(tmp_path / "learner.nc")
            learner = bd.Learner.load(tmp_path / "learner.nc", agent=explorer)
            assert learner.ask() == advice
        stuck = {"a": 0} if episode < 3 else {}
        yaws = [(advice | stuck)[name] for name in "cab"]
        told.append((measured, yaws, vane.site.flow(measured, yaws).powers[0]))
        learner.tell(dict(zip("cab", told[-1][2], strict=True)), stuck, context=measured)
    at_once = explorer.start.update(*zip(*told, strict=True))
    np.testing.assert_allclose(learner.posterior.mean(), at_once.mean(), atol=1e-8)
    found = wind.recommend(learner.posterior, WEST).yaws[0]
    assert true_gain(vane.site, WEST, found) > 0.9 * true_gain(vane.site, WEST, vane.table.yaws[0])

    for call, message in [
        (learner.ask, "episode's context is missing"),
        (lambda: learner.ask(context=[270, 8]), "one value for each of direction, speed, turbulence"),
        (lambda: learner.ask(context=wind.Wind(270, 8, 6)), "'turbulence' is 6"),
        (lambda: (learner.ask(context=wind.Wind(270, 0)), learner.tell(dict.fromkeys("abc", 0))), "above 0"),
        (lambda: (learner.ask(context=WEST), learner.tell(dict.fromkeys("abc", 1500))), "seem to be in kW"),
        (lambda: learner.tell(dict.fromkeys("abc", 1e6), {"a": 30}), "unknown action"),
        (
            lambda: bd.Learner.load(
                tmp_path / "learner.nc", agent=wind.Explorer(wind.SitePosterior(farm, 2))
            ),
            "set up otherwise",
        ),
        (lambda: bd.run(bd.problems.named("chain"), {"it": explorer}, episodes=1), "own structure"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            call()
    assert learner.episode == 20
    assert learner.ask(context=wind.Wind(-90, 8)) == learner.ask(context=WEST)
    assert not any(learner.ask(context=wind.Wind(270, 0)).values())
    learner.tell(dict(zip("cab", told[-1][2], strict=True)), context=told[-1][0])
    assert learner.episode == 21


def test_a_posterior_is_stored_with_its_farm_and_reaches_arviz(vane, tmp_path):
    posterior, yaws = vane.table.posterior, np.array([[20.0, -10, 0]])
    posterior.save(tmp_path / "posterior.nc")
    stored = wind.load_posterior(tmp_path / "posterior.nc")
    powers = [one.farm_power(WEST, yaws, one.mean()[None]) for one in (posterior, stored)]
    np.testing.assert_allclose(*powers, rtol=1e-9)
    assert (stored.count, stored.noise) == (posterior.count, pytest.approx(posterior.noise))
    assert wind.Explorer(stored).fingerprint == wind.Explorer(posterior).fingerprint
    tree = stored.to_arviz()
    assert az.summary(tree, var_names=["noise"], round_to=5)["mean"].item() == pytest.approx(
        0.02 / 3, rel=0.3
    )
    assert tree["posterior"]["speed_bias"].sel(turbine="0").std() < 0.2 * tree["prior"]["speed_bias"].std()


def test_a_stored_posterior_of_format_version_1_predicts_the_same(row3):
    """Its numbers mean something only with the features that they were made with."""
    posterior, yaws = (
        wind.load_posterior(Path(__file__).with_name("posterior_v1.nc")),
        np.array([[-25.0, -20, 0]]),
    )
    predicted = posterior.farm_power(WEST, yaws, posterior.mean()[None]).item()
    assert predicted == pytest.approx(site_of(row3, "vane_cw").flow(WEST, yaws).powers.sum(), rel=0.002)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_errors_that_last_give_nearly_the_posterior_of_generalised_least_squares(memory):
    """A level and a slope are hard to tell from a slow error, and a quick toggle is easier."""
    random, time = np.random.default_rng(0), np.arange(1000)
    design = 10 * np.column_stack([np.ones(1000), np.sin(time / 30), time // 3 % 2])
    covariance = memory ** np.abs(time[:, None] - time)
    errors = np.linalg.cholesky(covariance) @ random.standard_normal((1000, 8))
    rows = np.dstack([np.repeat(design[:, None], 8, 1), design.sum(1)[:, None] + errors])
    prior = bd.priors.Coefficients.prior(3)
    bands = Bands.empty(8, 4)
    for part in np.array_split(rows, 7):
        bands = bands.added(part, 8 * len(part))
    np.testing.assert_allclose(bands.products, Bands.empty(8, 4).added(rows, 8000).products, atol=1e-6)
    posterior = prior.update(bands.whitened(prior), 8000)
    exact = np.diag(np.linalg.inv(8 * design.T @ np.linalg.solve(covariance, design))) ** 0.5
    np.testing.assert_allclose(posterior.sample_many(random, 4000)[0].std(0), exact, rtol=0.35)
    assert (np.abs(posterior.mean() - 1) < 4 * exact).all()


def test_errors_that_are_largest_where_a_weight_is_learned_widen_its_interval():
    random, prior, scores = np.random.default_rng(0), bd.priors.Coefficients.prior(40), []
    for _ in range(10):
        telling = random.random((600, 1, 1)) < 0.2
        design, weights = telling * random.normal(0, 5, (600, 2, 40)), random.normal(size=40)
        numbers = design @ weights[:, None] + np.where(telling, 3, 0.3) * random.normal(size=(600, 2, 1))
        rows = Bands.empty(2, 41).added(np.dstack([design, numbers]), 1200).whitened(prior)
        draws, _ = prior.update(rows, 1200).sample_many(random, 200)
        scores.append((draws.mean(0) - weights) / draws.std(0))
    assert np.std(scores) == pytest.approx(1, abs=0.25)  # one noise for all rows would give 2.2


def test_updates_allow_for_errors_that_last(row3):
    start, random = wind.SitePosterior(row3, 0), np.random.default_rng(0)
    watts = row3.flow(WEST, np.zeros(3)).powers * np.exp(random.normal(0, 0.01, (64, 3)).cumsum(0))
    in_order, shuffled = (start.update(WEST, 0 * rows, rows) for rows in (watts, random.permutation(watts)))
    live, naive = (
        one.farm_power(WEST, np.zeros((1, 3)), one.sample(random, 500)).std() for one in (in_order, shuffled)
    )
    assert live > 2 * naive


def test_the_table_has_floris_own_form(row3, vane):
    theirs = YawOptimizationSR(vane.site.floris(WEST), -25, 25).optimize(print_progress=False)
    ours = vane.table.to_floris()
    pd.testing.assert_series_equal(ours.dtypes, theirs.dtypes)
    np.testing.assert_allclose(ours["yaw_angles_opt"][0], theirs["yaw_angles_opt"][0], atol=5)
    powers = ["farm_power_opt", "farm_power_baseline"]
    np.testing.assert_allclose(ours[powers], theirs[powers], rtol=0.02)


def operating_data(site, rows, yawed):
    """Return ten-minute records of a row that points north, so that directions wrap."""
    random = np.random.default_rng(1)
    winds = np.column_stack(
        [random.normal(0, 5, rows) % 360, random.uniform(7, 9.5, rows), np.full(rows, 0.06)]
    )
    yaws = yawed * random.choice([-20.0, 0, 20], (rows, 3))
    speeds, powers = site.flow(winds, yaws)
    signals = {
        "pow": powers / 1000 * random.normal(1, 0.02, yaws.shape),
        "ws": speeds * random.normal(1, 0.02, yaws.shape),
        "wd": (winds[:, :1] + random.normal(0, 1, yaws.shape)) % 360,
    } | ({"yaw": yaws} if yawed else {})
    columns = {f"{name}_{at:03d}": values[:, at] for name, values in signals.items() for at in range(3)}
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=rows, freq="10min"), **columns}), winds


@pytest.fixture(scope="module")
def north(row3):
    return row3.with_turbines([turbine._replace(x=0, y=-turbine.x) for turbine in row3.turbines])


def test_faults_are_left_out_with_the_turbines_behind_them(north):
    data, winds = operating_data(north, 200, yawed=True)
    data.loc[:9, "pow_000"] = np.nan
    data.loc[10:19, "pow_001"] = -3.0
    data.loc[20:29, "pow_001"] *= 0.5
    data.loc[30:39, ["wd_000", "wd_001", "wd_002"]] = -999
    data.loc[41, "time"] = data.loc[40, "time"]
    data["is_operation_normal_002"] = data.index != 50
    records = wind.read_records(north, data)
    counts = records.counts
    assert (counts["missing or out of range"], counts["stopped"], counts["flagged"]) == (10, 10, 1)
    assert 10 <= counts["curtailed"] <= 12
    assert counts["repeats an earlier time"] == 3
    assert sum(counts.values()) == 600
    first = wind.SitePosterior(north).update(*(part[:20] for part in records[:3]))
    assert first.count == 20
    errors = (records.winds[-100:] - winds[-100:] + 180) % 360 - 180
    assert (np.abs(errors).max(0) < [3, 0.7, 1e-9]).all()


def test_sensors_that_mislead_change_little(north):
    data = operating_data(north, 400, yawed=True)[0].assign(yaw_001=0.0)
    clean, scatter = wind.read_records(north, data), np.random.default_rng(0).normal(0, 3, 400)
    stuck = wind.read_records(north, data.assign(wd_001=data["wd_001"].mask(data.index < 150, 180)))
    assert np.abs((stuck.winds - clean.winds + 180) % 360 - 180).max() <= 2
    np.testing.assert_array_equal(wind.read_records(north, data.assign(yaw_001=scatter)).yaws, clean.yaws)
    only_the_last = wind.read_records(north, data.assign(yaw_000=scatter))
    assert only_the_last.yaw_variation == 0 < clean.yaw_variation

    capped = data["pow_000"].mask(data.index < 260, data["pow_000"].clip(upper=700))
    assert wind.read_records(north, data.assign(pow_000=capped)).counts["curtailed"] > 240
    flags = np.where(data.index < 30, "No", "yes")
    assert wind.read_records(north, data.assign(is_operation_normal_002=flags)).counts["flagged"] == 30


@pytest.mark.parametrize(("levels", "scatter"), [((-7, 7), 0), ((0, 3), 0), ((-7, 7), 3), ((0, 7), 1.5)])
def test_a_small_toggle_is_kept(north, levels, scatter):
    yaws = np.resize(levels, 300) + np.random.default_rng(0).normal(0, scatter, 300)
    data = operating_data(north, 300, yawed=False)[0].filter(regex="pow|wd").assign(ws=8, yaw_000=yaws)
    np.testing.assert_array_equal(wind.read_records(north, data).yaws[:, 0], yaws.round())


def test_headings_in_north_winds_are_told_from_a_steering_table(north):
    data, winds = operating_data(north, 200, yawed=False)
    signed = (winds[:, 0] + 180) % 360 - 180
    for headings in winds[:, 0], signed, signed - 10 * (data.index % 2):
        with pytest.raises(bd.InputError, match="not nacelle headings"):
            wind.read_records(north, data.assign(yaw_000=headings))
    table = 15 * np.sign(signed) * (np.abs(signed) < 10)
    assert wind.read_records(north, data.assign(yaw_000=table, pow_ref=1, wd_ref=0)).yaws.max() == 15


def test_records_are_put_in_order_of_time(north):
    data = operating_data(north, 20, yawed=True)[0]
    shuffled = wind.read_records(north, data.sample(frac=1, random_state=0))
    np.testing.assert_array_equal(shuffled.powers, wind.read_records(north, data).powers)


def test_fit_finds_the_vane_and_allows_for_drift(north):
    site, condition = site_of(north, "vane_cw"), wind.Wind(0, 8)
    fitted = wind.fit(north, operating_data(site, 300, yawed=True)[0], condition)
    assert not fitted.warning
    best = true_gain(site, condition, serial_refine(site, np.array([condition]))[0])
    assert true_gain(site, condition, fitted.table.yaws[0]) > 0.9 * best
    steady = wind.recommend(fitted.table.posterior, condition)
    assert fitted.table.summary()["gain_percent"][0] < 0.8 * steady.summary()["gain_percent"][0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.drop(columns="pow_001"), "no column 'pow_001'"),
        (lambda data: data.assign(pow_003=1), "only 3 turbines"),
        (lambda data: data.filter(regex="pow|ws"), "needs a column wd"),
        (lambda data: data.assign(**data.filter(like="pow") * 1000), "must be in kW"),
        (lambda data: data.assign(yaw_000=270), "not nacelle headings"),
        (lambda data: data.assign(is_operation_normal_000="fault"), "'fault' must be true or false"),
        (lambda data: data.assign(yaw_0=20), "means yaw_000"),
        (lambda data: data.assign(yaw_offset_001=20), "means yaw_001"),
        (lambda data: data.assign(yaw_003=20), "only 3 turbines"),
        (lambda data: data.assign(turbulence_intensity=0.1), "means ti"),
        (lambda data: data.rename(columns={"time": "Timestamp"}), "means time"),
        (lambda data: data.assign(ti=6), "not percent"),
        (lambda data: data.assign(pow_000=0), "no power can be used"),
        (lambda data: data[:0], "no rows"),
    ],
)
def test_bad_operating_data_are_refused(north, change, message):
    with pytest.raises(bd.InputError, match=message):
        wind.read_records(north, change(operating_data(north, 4, yawed=False)[0]))


def test_a_site_must_match_its_farm(row3):
    with pytest.raises(bd.InputError, match="the site must have"):
        wind.learn(row3, WEST, site=replace(row3, turbines=row3.turbines[:2]))


def test_the_commands_keep_to_the_limits_and_say_what_the_data_lack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layout = {
        "turbine": ["$a", "b", "c", "d"],
        "x_m": 0,
        "y_m": [0, -630, -1260, -1890],
        "yaw_max": [12, 25, 25, 25],
    }
    pd.DataFrame(layout).to_csv("farm.csv", index=False)

    def run(line):
        return CliRunner().invoke(cli.app, line.split(), catch_exceptions=False).output

    learn = (
        "learn farm.csv --direction 358:2:4 --speed 8 --direction-sd 2 --yaw-min -10 --fixed b --offline 3"
    )
    run(f"{learn} --episodes 12")
    table, log = (pd.read_csv(f"out/wind/{name}.csv") for name in ("yaw_table", "log"))
    assert list(table) == [
        "wind_direction",
        "wind_speed",
        "turbulence_intensity",
        *(f"yaw_00{n}" for n in range(4)),
    ]
    assert table["wind_direction"].tolist() == [358, 2]
    assert log["yaw_000"].any()
    for yaws in (table, log):
        assert yaws["yaw_000"].isin([-10, -5, 0, 5, 10]).all()
        assert not yaws[["yaw_001", "yaw_003"]].any(axis=None)
    page = (tmp_path / "out/wind/report.html").read_text()
    assert all(words in page for words in ("Serial-Refine", "geometric yaw", "Exploring cost"))
    for other in "learn farm.csv --direction 0 --speed 8", f"{learn} --episodes 3":
        with pytest.raises(bd.InputError, match="other settings"):
            run(other)
    with pytest.raises(bd.InputError, match="--speed: cannot read '6:9'"):
        run("learn farm.csv --direction 0 --speed 6:9")

    farm = wind.load_farm("farm.csv", offline="d")
    data = operating_data(farm.with_turbines(farm.turbines[:3]), 60, yawed=False)[0].filter(regex="pow|ws|wd")
    data = data.assign(**(data.filter(like="wd") + 40) % 360)
    data.loc[:3, "pow_002"] = 0
    data.to_csv("data.csv", index=False)
    said = run("fit farm.csv data.csv --offline d --yaw-step 12 --out fitted")
    assert "176 of 180 turbine readings are usable. Left out: 4 stopped." in said
    assert all(words in said for words in ("$a +40; b +40", "any gain is the model's own"))
    assert "not measured" in (tmp_path / "fitted/report.html").read_text()
    assert pd.read_csv("fitted/yaw_table.csv")["wind_direction"].median() == pytest.approx(40, abs=5)
    assert "4 turbines" in CliRunner().invoke(app, ["inspect", "fitted/posterior.nc"]).output
    log[:5].to_csv("data.csv", index=False)
    with pytest.raises(bd.InputError, match="other settings or files"):
        run("fit farm.csv data.csv --offline d --yaw-step 12 --out fitted")
