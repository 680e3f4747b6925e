"""Logs and problem files with real-valued variables and contexts."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.data import parse_log, to_log
from bayes_damdp.data.records import listed
from bayes_damdp.posterior import storage
from bayes_damdp.posterior.history import History

OPTIONS = {
    "share": "none",
    "reward_range": (0, 1),
    "context": {"heat": bd.Interval(-10, 40), "day": ["work", "rest"]},
    "points": 5,
}
GRAPH = nx.DiGraph([("pump", "tank")])
GRAPH.add_node("pump", states=["worn", "good"], actions=bd.Interval(0, 1))
GRAPH.add_node("tank", states=bd.Interval(0, 10), actions=["keep", "sell"])
TANKS = bd.Structure(GRAPH, **OPTIONS)
STORE = bd.FactoredStructure(
    {"stock": bd.Interval(0, 10), "van": ["in", "out"]},
    {"order": bd.Interval(0, 1)},
    {"stock": ["stock", "order"], "van": ["van"]},
    {"profit": ["stock"]},
    **OPTIONS,
)
CSV = """episode,node,state,action,reward,heat,day
1,pump,good,0.37,0.5,12.5,work
1,tank,3.71,sell,0.25,,
2,pump,worn,1,0.1,-3,rest
2,tank,10.4,keep,0.2,-3,rest
3,pump,worn,0.5,0.1,,rest
"""


def read(tmp_path, content, **options):
    (tmp_path / "log.csv").write_text(content)
    return parse_log(TANKS, tmp_path / "log.csv", **options)


def drawn(structure, rng, count=20):
    context = {"heat": rng.uniform(0, 30, count), "day": rng.choice(["work", "rest"], count)}
    stock, amount = 10 * rng.random(count), rng.random(count)
    if structure is STORE:
        columns = {"step": range(count), "stock": stock, "van": rng.choice(["in", "out"], count)}
        return pd.DataFrame(columns | {"order": amount, "profit": rng.random(count)} | context)
    nodes = (
        {"node": "pump", "state": "good", "action": amount},
        {"node": "tank", "state": stock, "action": "sell"},
    )
    parts = ({"episode": range(count), **node, "reward": rng.random(count), **context} for node in nodes)
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True)


def observed(structure, record):
    """Return each observation's entry, number and inputs, sorted."""
    cell, value = structure.observe(record)[:2]
    table = np.column_stack([cell[cell >= 0], value[cell >= 0], structure.inputs(record)[cell >= 0]])
    return sorted(np.nan_to_num(table, nan=-99).tolist())


@pytest.mark.parametrize("content", [CSV, CSV.replace(",", ";").replace(".", ",")])
def test_numbers_are_kept_and_one_row_gives_an_episodes_context(tmp_path, content):
    log = read(tmp_path, content)
    nan = np.nan
    expected = [[nan, 3.71, 0.37, nan, 12.5, 0], [nan, 10.4, 1, nan, -3, 1], [nan, nan, 0.5, nan, nan, 1]]
    np.testing.assert_equal(log.rows.dense().readings, expected)
    assert log.rows.seen.states.tolist() == [1, 1, 0, 4, 0]
    assert (log.counts.rows_used, log.counts.rows_dropped) == (4, 1)


def test_a_code_for_a_missing_number_may_lie_on_the_grid(tmp_path):
    assert read(tmp_path, CSV.replace("3.71", "0"), missing=[0]).rows.seen.states[1] == -1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3.71", "371", r"line 3: 371 is far outside the interval \[0,10\] of node 'tank'.*missing="),
        ("0.37", "high", "line 2: the action of node 'pump'"),
        ("12.5", "-99", "line 2: -99 is far outside .* context variable 'heat'"),
        ("0.25,,", "0.25,13,", "line 3: one episode has two rows that differ in their heat; .* line 2"),
        ("work", "wrok", "line 2: context variable 'day': unknown value 'wrok'"),
        (",heat,", ",hot,", "no column 'heat'"),
        (
            "3,pump,worn,0.5,0.1,,",
            "2,pump,worn,0.99,0.1,,",
            "line 6: node 'pump' has two rows in episode '2'",
        ),
    ],
)
def test_a_wrong_number_or_context_is_refused_by_line(tmp_path, old, new, message):
    with pytest.raises(bd.InputError, match=message):
        read(tmp_path, CSV.replace(old, new))


def test_a_step_has_its_own_numbers_and_those_that_followed():
    log = drawn(STORE, np.random.default_rng(0), 3)
    steps = parse_log(STORE, log[::-1]).rows
    states, actions, context = (steps.readings[:, part] for part in STORE.columns)
    np.testing.assert_equal(steps.readings[:, 0], [*log["stock"][1:], np.nan])
    np.testing.assert_equal(
        [states[:, 0], actions[:, 0], context[:, 0]], log[["stock", "order", "heat"]].T.values
    )


@settings(max_examples=15)
@given(st.integers(0, 10**6))
@pytest.mark.parametrize("structure", [TANKS, STORE], ids=["graph", "steps"])
def test_exports_with_gaps_complete_one_another_and_the_log_comes_back(structure, seed):
    rng = np.random.default_rng(seed)
    full = drawn(structure, rng)
    whole = parse_log(structure, full).rows
    blank = (rng.random(full.shape) < 0.15) & ~full.columns.isin(["episode", "node", "step"])
    history, counted = History(), 0
    for export in full.mask(blank), full[blank.any(1)] if structure is TANKS else full:
        history, news = history.with_log(structure, parse_log(structure, export, alone=False))
        history = storage._history(storage.with_history(xr.Dataset(), history), structure)
        counted += np.count_nonzero(news.observations.cell >= 0)
    assert observed(structure, history.seen) == observed(structure, whole)
    assert counted == len(observed(structure, whole))
    record = whole.dense() if structure is TANKS else whole
    assert observed(structure, listed(structure, record)) == observed(structure, whole)
    assert observed(structure, parse_log(structure, to_log(structure, record)).rows) == observed(
        structure, whole
    )


@pytest.mark.parametrize("structure", [TANKS, STORE], ids=["graph", "steps"])
def test_a_log_is_known_again_on_another_grid(structure):
    log, finer = drawn(structure, np.random.default_rng(0)), structure.regridded(8)
    history = History().with_log(structure, parse_log(structure, log))[0].without_values(structure)
    with pytest.raises(bd.InputError, match="first of 20"):
        history.with_log(finer, parse_log(finer, log))


@pytest.mark.parametrize("structure", [TANKS, STORE], ids=["graph", "steps"])
@pytest.mark.parametrize("name", ["p.yaml", "p.json"])
def test_a_problem_file_states_intervals_and_contexts(structure, name, tmp_path):
    bd.problems.save(structure, tmp_path / name)
    assert bd.problems.load(tmp_path / name).structure == structure
