import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import bayes_damdp as bd
from bayes_damdp import wind
from bayes_damdp.cli import wind as cli
from bayes_damdp.wind import vanes
from bayes_damdp.wind.records import read_readings
from bayes_damdp.wind.winds import signed

ROWS = 400
OWN = {
    "turbine": "Unit",
    "time": "Zeit",
    "pow": "P avg",
    "ws": "V avg",
    "heading": "Nacelle",
    "yaw": "Offset",
}
PLACES = pd.DataFrame({"turbine": ["A", "B", "C"], "x_m": [0, 400, 800], "y_m": 0})


@pytest.fixture(scope="module")
def v80(cases):
    return wind.load_farm(PLACES, turbine_type=cases / "turbine_V80.yaml")


@pytest.fixture(scope="module")
def export(v80):
    random = np.random.default_rng(0)
    winds = np.column_stack([random.uniform(250, 290, ROWS), random.uniform(3.5, 19, ROWS), [0.06] * ROWS])
    yaws = np.outer(np.arange(ROWS) % 4 == 0, [20, 0, 0])
    speeds, powers = v80.flow(winds, yaws)
    signals = {"pow": powers / 1000, "ws": speeds, "heading": winds[:, :1] - yaws, "yaw": yaws}
    times = pd.date_range("2024-02-01", periods=ROWS, freq="10min")
    return pd.DataFrame(
        {"turbine": [*"ABC"] * ROWS, "time": times.repeat(3)} | {k: v.ravel() for k, v in signals.items()}
    )


def assert_same(one, other):
    for ours, theirs in zip(one[:3], other[:3], strict=True):
        np.testing.assert_allclose(ours, theirs)
    assert one.counts == other.counts


def test_a_row_per_turbine_reads_as_a_row_per_time(v80, export, tmp_path):
    wide = export.assign(wd=export["heading"] + export["yaw"]).pivot(index="time", columns="turbine")
    wide.columns = [f"{name}_{'ABC'.index(turbine):03d}" for name, turbine in wide.columns]
    expected = wind.read_records(v80, wide.drop(columns=wide.filter(like="heading")).reset_index())
    assert_same(wind.read_records(v80, export), expected)

    own, files = export.sample(frac=1, random_state=0).rename(columns=OWN), []
    for (name, part), form in zip(
        own.groupby("Unit"), ["%d/%m/%Y %H:%M", "%d.%m.%y %H:%M", None], strict=True
    ):
        files.append(tmp_path / f"{name}.csv")
        part.to_csv(files[-1], sep=";", decimal=",", date_format=form)
    assert_same(wind.read_records(v80, files, columns=OWN), expected)
    own.set_index(["Unit", "Zeit"]).to_parquet(tmp_path / "all.parquet")
    assert_same(wind.read_records(v80, tmp_path / "all.parquet", columns=OWN), expected)


def test_numbers_for_times_give_the_order_and_names_match_as_people_type_them(v80, export):
    serial = export.assign(time=(export["time"] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1))
    expected = wind.read_records(v80, export)
    assert_same(wind.read_records(v80, serial[::-1].replace({"A": "a"})), expected)
    wide = pd.DataFrame(
        {"time": [2, 1], "wd": [10, 20], "ws": 8, "pow_000": 690, "pow_001": 690, "pow_002": 690}
    )
    assert wind.read_records(v80, wide).winds[:, 0].tolist() == [20, 10]
    for files in [wide, export], [wide.drop(columns="time")] * 2:
        with pytest.raises(bd.InputError, match="time with dates"):
            wind.read_records(v80, files)


def test_every_reading_is_counted_once(v80, export):
    data = export.assign(downtime=np.where(export.index == 5, 60, 0), ws_sd=0.1 * export["ws"])
    data = pd.concat([data.drop(index=[8, 11]), data[:4], data[:1].assign(time=pd.NaT)])
    records = wind.read_records(v80, data)
    expected = {"repeats an earlier time": 4, "has no time": 1, "missing or out of range": 2, "flagged": 1}
    assert records.counts.items() >= expected.items()
    assert sum(records.counts.values()) == 3 * ROWS + 5
    np.testing.assert_allclose(records.winds[:, 2], 0.1)


@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        (lambda data: data, {"power": "pow"}, "unknown column 'power'"),
        (lambda data: data, {"pow": "Watts"}, "no column 'Watts'"),
        (lambda data: data.rename(columns=OWN), {}, "--column NAME=HEADING"),
        (lambda data: data.replace({"C": "D"}), {}, "row 2: unknown turbine 'D'"),
        (lambda data: data.assign(time="noon"), {}, "time with dates"),
        (lambda data: data.rename(columns={"yaw": "yaw_offset"}), {}, "means yaw"),
        (lambda data: data, {"heading": None}, "needs a column wd"),
    ],
)
def test_a_bad_export_is_refused(v80, export, change, columns, message):
    with pytest.raises(bd.InputError, match=message):
        wind.read_records(v80, change(export), columns=columns)


def test_power_curves_come_from_the_data_and_differ_by_rating(v80, export):
    generic = wind.load_farm(PLACES, rotor_diameter=80)
    derated = export.assign(pow=export["pow"].clip(upper=np.where(export["turbine"] == "C", 1500, 2000)))
    farm = read_readings(generic, derated, 0.06, {}).farm
    assert [turbine.type for turbine in farm.turbines] == ["80 m, 2000 kW"] * 2 + ["80 m, 1500 kW"]
    winds = wind.grid(0, [6, 8, 10, 12, 16])
    ours, theirs = (one.flow(winds, np.zeros(3), shortcut=False).powers[:, 0] for one in (farm, v80))
    np.testing.assert_allclose(ours, theirs, rtol=0.04)
    for model, data, message in [
        (generic, export[export["ws"] < 10], "to rated power"),
        (generic, export.assign(pow=export["pow"] / 1000), "powers are in kW"),
        (generic, export.assign(ws=np.nan), "own wind speed"),
        (wind.load_farm(PLACES), export, "give their type, or --rotor-diameter"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            wind.read_records(model, data)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(latitude=st.floats(-75, 75), longitude=st.sampled_from([-100, 0, 179.99]), bearing=st.floats(0, 6.28))
def test_latitude_and_longitude_give_the_chords_of_the_ellipsoid(latitude, longitude, bearing):
    degrees = np.outer([0, 0.03], [np.cos(bearing), np.sin(bearing)]) + np.array([latitude, longitude])
    farm = wind.load_farm(pd.DataFrame({"Latitude": degrees[:, 0], "Longitude": signed(degrees[:, 1])}))
    north, east = np.radians(degrees.T)
    radius = 6378137 / np.sqrt(1 - 0.00669438 * np.sin(north) ** 2)
    space = radius * [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), 0.99330562 * np.sin(north)]
    chord, (ours,) = np.diff(space)[:, 0], np.diff(farm.positions, axis=0)
    assert np.linalg.norm(ours) == pytest.approx(np.linalg.norm(chord), abs=0.1)
    assert ours[0] == pytest.approx(chord[:2] @ [-np.sin(east.mean()), np.cos(east.mean())], abs=0.1)
    assert ours[1] * np.cos(bearing) >= 0


def test_coordinates_that_are_not_degrees_are_refused():
    with pytest.raises(bd.InputError, match="decimal degrees"):
        wind.load_farm(pd.DataFrame({"latitude": [6151447, 6150891], "longitude": 423974}))


def test_directions_averaged_across_north_are_left_out(v80):
    random = np.random.default_rng(0)
    seconds = (50 * np.sin(np.arange(ROWS) / 25 + 1) ** 3)[:, None] + random.normal(0, 3, (ROWS, 1))
    seconds = seconds + random.normal(0, 3, (ROWS, 600))
    logged = (seconds % 360).mean(1)
    wrong = np.abs(signed(logged - seconds.mean(1)))
    found = vanes.across_north(logged[:, None])[:, 0]
    assert found[wrong > 35].mean() > 0.95
    assert not found[wrong < 1].any()
    data = pd.DataFrame({"wd": logged, "ws": 8, "pow_000": 690, "pow_001": 690, "pow_002": 690})
    assert wind.read_records(v80, data).counts["direction averaged across north"] == 3 * found.sum() > 60


def test_the_command_needs_only_options_for_an_export(export, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    places = {"Name": [*"ABC"], "Latitude": 0, "Longitude": PLACES["x_m"] / 111_319.5}
    pd.DataFrame(places).to_csv("farm.csv")
    turned = export.assign(heading=(export["heading"] + np.tile([176, 176, 3], ROWS)) % 360)
    turned[:600].rename(columns=OWN).to_csv("first.csv")
    turned[600:].rename(columns=OWN).to_parquet("second.parquet")
    line = "fit farm.csv first.csv second.parquet --farm-column turbine=Name --rotor-diameter 80 --speed 8"
    arguments = [*line.split(), "--direction=88", *(f"--column={name}={own}" for name, own in OWN.items())]
    said = CliRunner().invoke(cli.app, arguments, catch_exceptions=False).output
    for words in "A +176; B +176; C +3", "directions of turbine A", "80 m, 2000 kW", "with plain FLORIS":
        assert words in said
    assert pd.read_csv("out/wind/yaw_table.csv")["yaw_000"].item() > 0
    stored = wind.load_posterior("out/wind/posterior.nc")
    assert (stored.flexibility, *stored.farm.rated) == pytest.approx([6, 2e6, 2e6, 2e6], 0.01)
    assert (
        CliRunner().invoke(cli.app, arguments).exit_code == 0
    )  # the same settings may replace their results
