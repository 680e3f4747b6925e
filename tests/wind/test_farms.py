import json
import logging
from copy import deepcopy
from dataclasses import replace
from importlib.resources import files
from itertools import product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import yaml
from floris import FlorisModel, logging_manager
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp import wind
from bayes_damdp.wind.curves import PowerCurve
from bayes_damdp.wind.peers import geometric

WEST = wind.Wind(270, 8)


def definition(name):
    return yaml.safe_load((files("floris") / f"turbine_library/{name}.yaml").read_text())


def floris_input(**farm):
    inputs = FlorisModel.get_defaults()
    inputs["farm"] |= {"layout_x": [0, 630, 1260], "layout_y": [0, 0, 0]} | farm
    return inputs


def test_a_mixed_farm_with_a_turbine_offline_flows_as_in_floris():
    types = ["iea_10MW", "nrel_5MW", "nrel_5MW"]
    layout = pd.DataFrame(
        {"x_m": [0, 700, 1400], "y_m": [0, 0, 50], "turbine_type": types, "offline": [0, 1, 0]}
    )
    farm = wind.load_farm(layout)
    inputs = floris_input(
        layout_x=[0, 1400], layout_y=[0, 50], turbine_type=list(map(definition, types[::2]))
    )
    inputs["flow_field"]["reference_wind_height"] = 90
    model = FlorisModel(inputs)
    model.set(
        wind_directions=[268], wind_speeds=[9], turbulence_intensities=[0.08], yaw_angles=[[20.0, -7.0]]
    )
    model.run()
    yaws = np.array([20.0, 0, -7])
    speeds, powers = farm.flow(wind.Wind(268, 9, 0.08), yaws)
    np.testing.assert_allclose(powers[0], np.insert(model.get_turbine_powers()[0], 1, 0), rtol=1e-5)
    from_curves = farm.by_type(PowerCurve.power, speeds * farm.by_type(PowerCurve.yaw_factor, yaws))
    np.testing.assert_allclose(from_curves * farm.online, powers, rtol=1e-3)
    assert list(wind.wake_graph(farm, 268).edges) == [(0, 2)]


@pytest.fixture(scope="module")
def mixed():
    types = ["iea_10MW", "nrel_5MW"] * 3
    return wind.load_farm(pd.DataFrame({"x_m": 500 * np.arange(6), "y_m": 0, "turbine_type": types}))


@settings(max_examples=12, derandomize=True, deadline=None)
@given(seed=st.integers(0, 2**32), switches=st.tuples(*[st.booleans()] * 3))
def test_the_shortcut_is_floris_own_default_model(mixed, seed, switches):
    random, inputs = np.random.default_rng(seed), deepcopy(mixed.settings)
    names = "secondary_steering", "yaw_added_recovery", "transverse_velocities"
    inputs["wake"] |= {f"enable_{name}": not off for name, off in zip(names, switches, strict=True)}
    inputs["flow_field"] |= {"air_density": random.uniform(1, 1.3), "wind_shear": random.uniform(0, 0.3)}
    for part in "velocity", "deflection", "turbulence":
        for group in inputs["wake"][f"wake_{part}_parameters"].values():
            for name in group.keys() & {"alpha", "beta", "ka", "kb", "ad", "bd", "dm", "constant", "ai"}:
                group[name] = (group[name] or 0.01) * random.uniform(0.7, 1.3)
    moved = [one._replace(y=random.uniform(-200, 200)) for one in mixed.turbines]
    farm = replace(mixed, settings=inputs, turbines=tuple(moved))
    winds, yaws = random.uniform([230, 2, 0.03], [310, 26, 0.2], (20, 3)), random.uniform(-40, 40, (20, 6))
    # FLORIS drops a turbine's own vortices where rounding puts the mean of its points downwind of them.
    x = farm.floris(winds).core.grid.x_sorted
    sound = (x.mean((2, 3)) <= x[..., 0, 0]).all(1)
    ours, theirs = (farm.flow(winds[sound], yaws[sound], shortcut=short) for short in (True, False))
    np.testing.assert_allclose(ours.speeds, theirs.speeds, rtol=2e-5)
    np.testing.assert_allclose(ours.powers, theirs.powers, atol=200)


def test_other_models_are_left_to_floris(row3):
    for part, change in [
        ("flow_field", {"wind_veer": 8.0}),
        ("solver", {"turbine_grid_points": 1}),
        ("wake", {"model_strings": row3.settings["wake"]["model_strings"] | {"combination_model": "fls"}}),
    ]:
        farm = replace(row3, settings=row3.settings | {part: row3.settings[part] | change})
        powers = [farm.flow(WEST, [10, 5, 0], shortcut=short).powers for short in (True, False)]
        np.testing.assert_array_equal(*powers)


def test_every_form_of_floris_input_gives_the_same_farm(tmp_path, row3, cases, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = floris_input()
    inputs["logging"]["file"]["enable"] = True
    (tmp_path / "farm.yaml").write_text(yaml.safe_dump(inputs))
    for source in (
        tmp_path / "farm.yaml",
        inputs,
        FlorisModel(floris_input(turbine_type=[definition("nrel_5MW")])),
    ):
        farm = wind.load_farm(source)
        np.testing.assert_allclose(farm.flow(WEST, [10, 5, 0]).powers, row3.flow(WEST, [10, 5, 0]).powers)
    assert [path.name for path in tmp_path.iterdir()] == ["farm.yaml"]

    (tmp_path / "own").mkdir()
    (tmp_path / "own/V80.yaml").write_text((cases / "turbine_V80.yaml").read_text())
    text = yaml.safe_dump(floris_input(turbine_type=["V80"], turbine_library_path="."))
    for content in (text, text.replace("- V80", "- !include V80.yaml")):
        (tmp_path / "own/farm.yaml").write_text(content)
        assert wind.load_farm("own/farm.yaml").diameters.tolist() == [80] * 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("farm: !!python/object/apply:os.mkdir [ran]", "could not determine a constructor"),
        ("farm: !include farm.yaml", "recursion"),
        ("- 1", "mapping"),
        ("name: x", "'farm' is missing"),
        (yaml.safe_dump(floris_input(turbine_type=["nrel5"])), "nearest is 'nrel_5MW'"),
        (yaml.safe_dump(floris_input(layout_y=[0, 0])), "layout_x with layout_y"),
        (yaml.safe_dump(floris_input()).replace("velocity_model: gauss", "velocity_model: gaus"), "gaus"),
    ],
    ids=range(7),
)
def test_a_bad_floris_file_is_named_and_runs_no_code(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "farm.yaml").write_text(content)
    with pytest.raises(bd.InputError, match=rf"farm\.yaml.*{message}"):
        wind.load_farm("farm.yaml")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"x_m": [4.1, 4.11]}, {}, "must be in metres"),
        ({"y_m": [0, None]}, {}, "row 1: x_m or y_m is missing"),
        ({"rotor_diameter_m": [80, 80]}, {}, "give the turbine's type"),
        ({"turbine": ["a", "a"]}, {}, "another turbine has that name"),
        ({"turbine": ["a", "Totals"]}, {}, "row of totals"),
        ({"yaw_min": [None, 5]}, {}, "turbine 1: yaw limits must include 0"),
        ({"max_yaw": 10}, {}, "'max_yaw' would be ignored.*yaw_max"),
        ({"Minimum yaw (deg)": -5}, {}, "means yaw_min"),
        ({"yaw_limit": 10}, {}, "means yaw_max"),
        ({"HubHeight": 100}, {}, "means hub_height_m"),
        ({"ofline": [0, 1]}, {}, "means offline"),
        ({}, {"turbine_type": definition("nrel_5MW") | {"operation_model": "simple"}}, "no power to yaw"),
        ({}, {"turbine_type": definition("nrel_5MW") | {"operation_model": "simple-derating"}}, "to yaw"),
        ({}, {"yaw_step": 0.1}, "larger yaw_step"),
        ({}, {"yaw_max": [1, 2, 3]}, "one for each of 2"),
        ({}, {"offline": [0, 1]}, "no turbine that is online"),
        ({}, {"offline": [False, True]}, "not by True and False"),
        ({}, {"fixed": [2]}, "unknown turbine 2"),
    ],
)
def test_a_bad_layout_is_refused(columns, options, message):
    with pytest.raises(bd.InputError, match=message):
        wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": [0, 0]} | columns), **options)


def test_unrelated_columns_are_ignored():
    others = dict.fromkeys(["turbine_id", "foundation_type", "z_m", "line", "notes", "old_yaw_max"], 1)
    farm = wind.load_farm(pd.DataFrame({"x_m": [0, 630], "y_m": 0, "yaw_max": 10} | others))
    assert max(farm.turbines[0].yaws) == 10


def test_a_users_turbine_is_never_replaced_by_the_built_in_one(tmp_path, monkeypatch, row3):
    monkeypatch.chdir(tmp_path)
    halved = definition("nrel_5MW")
    halved["power_thrust_table"]["power"] = [power / 2 for power in halved["power_thrust_table"]["power"]]
    (tmp_path / "nrel_5MW.yaml").write_text(yaml.safe_dump(halved))
    inputs, layout = floris_input(turbine_library_path="."), pd.DataFrame({"x_m": [0], "y_m": 0})
    with pytest.raises(ValueError, match="both"):
        FlorisModel(inputs)
    for source in inputs, layout.assign(turbine_type="nrel_5MW"):
        with pytest.raises(bd.InputError, match="rename your own file"):
            wind.load_farm(source)
    assert wind.load_farm(layout, turbine_type="nrel_5MW.yaml").rated == pytest.approx(row3.rated[0] / 2)
    assert wind.load_farm(floris_input()).rated == pytest.approx(row3.rated)
    with pytest.raises(bd.InputError, match="no folder typo"):
        wind.load_farm(floris_input(turbine_library_path="typo"))


def test_a_turbines_data_file_comes_from_the_users_library(tmp_path):
    name = "iea_15MW_multi_dim_Tp_Hs.csv"
    data = pd.read_csv(files("floris") / "turbine_library" / name)
    data.assign(power=data["power"] / 2).to_csv(tmp_path / name, index=False)
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(definition("iea_15MW_multi_dim_cp_ct")))
    inputs = floris_input(layout_x=[0], layout_y=[0], turbine_type=["own"], turbine_library_path=tmp_path)
    inputs["flow_field"] |= {"multidim_conditions": {"Tp": 2, "Hs": 1}}
    farm, model = wind.load_farm(inputs), FlorisModel(inputs)
    model.set(wind_directions=[270], wind_speeds=[8], turbulence_intensities=[0.06])
    model.run()
    np.testing.assert_allclose(farm.flow(WEST, [0]).powers, model.get_turbine_powers())


def test_floris_keeps_its_log_settings(row3, monkeypatch):
    logger, handler = logging.getLogger("floris"), logging.NullHandler()
    monkeypatch.setattr(logger, "handlers", [handler])
    monkeypatch.setattr(logger, "level", logging.INFO)
    monkeypatch.setattr(logging_manager, "CONSOLE_LEVEL", "DEBUG")
    row3.flow(WEST, [0, 0, 0], shortcut=False)
    row3.floris(WEST)
    geometric(row3, np.array([WEST]))
    assert (logger.handlers, logger.level, logging_manager.CONSOLE_LEVEL) == (
        [handler],
        logging.INFO,
        "DEBUG",
    )


def test_a_floris_model_with_a_disabled_turbine_is_refused():
    model = FlorisModel(floris_input())
    model.set(wind_speeds=[8], wind_directions=[270], turbulence_intensities=[0.06])
    model.set(disable_turbines=[[False, True, False]])
    with pytest.raises(bd.InputError, match="list them as offline"):
        wind.load_farm(model)


def test_the_wake_graph_is_a_forest_that_points_downwind(row3):
    places = np.random.default_rng(0).uniform(0, 4000, (25, 2))
    farm = row3.with_turbines([row3.turbines[0]._replace(x=x, y=y) for x, y in places])
    for direction in range(0, 360, 25):
        graph = wind.wake_graph(farm, direction)
        towards = -np.sin(np.radians(direction)), -np.cos(np.radians(direction))
        assert nx.is_branching(graph)
        assert graph.edges
        assert all((places[child] - places[parent]) @ towards > 0 for parent, child in graph.edges)
    assert dict(wind.wake_graph(row3, 90).edges) == {(2, 1): {"kind": "5D+0D"}, (1, 0): {"kind": "5D+0D"}}
    assert not wind.wake_graph(row3, 0).edges


def test_the_damdp_of_a_short_row_is_floris_itself(cases):
    farm = wind.load_farm(
        cases / "layout_row3.csv", yaw_min=[-12, -25, 0], yaw_max=[22, 7, 5], yaw_step=[10, 5, 5]
    )
    assert farm.turbines[0].yaws == (0, 10, -10, 20)
    settings = np.array(list(product(*(turbine.yaws for turbine in farm.turbines))))
    powers = farm.flow(WEST, settings).powers.sum(1)
    steering = wind.Steering(farm, WEST)
    assert bd.plan(steering.damdp()).value == pytest.approx(powers.max() / 1e6, rel=1e-3)
    assert steering.plan().tolist() == settings[powers.argmax()].tolist()


@pytest.mark.parametrize("number", [1, 5, 6, 8])
def test_the_plan_alone_has_98_percent_of_serial_refines_gain(cases, number):
    case = json.loads((cases / "reference_powers.json").read_text())[number]
    turbine = cases / "turbine_V80.yaml" if case["turbine"] == "V80" else None
    farm = wind.load_farm(cases / f"layout_{case['layout']}.csv", turbine_type=turbine)
    condition = wind.Wind(case["direction"], 8)
    yaws = wind.Steering(farm, condition).plan()
    zero, steered = farm.flow(condition, [0 * yaws, yaws]).powers.sum(1) / 1000
    assert zero == pytest.approx(case["greedy_kw"], rel=3e-6)  # float32 sums differ by processor
    assert steered - zero >= 0.98 * (case["serial_refine_kw"] - zero)


def test_the_papers_farm_gains_17_percent_by_yawing_two_of_each_row():
    farm = wind.paper_farm(2)
    steered, zero = (
        bd.evaluate(farm, bd.Policy.local(farm.structure, lambda node, _, yaw=yaw: yaw * (node < 4)))
        for yaw in (30, 0)
    )
    assert steered == pytest.approx(bd.plan(farm).value)
    assert steered / zero == pytest.approx(1.17, abs=0.005)
    assert [
        len(layer) for layer in bd.runs.catalogue.find_problem("wind9", None).make().structure.layers
    ] == [3] * 3
