import io
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_damdp as bd
from bayes_damdp.data import LogCounts, parse_log, to_log
from bayes_damdp.data.ids import read_ids
from bayes_damdp.data.long import COLUMNS
from bayes_damdp.files.tables import read_table, write_table

CLEAN = """episode,node,state,action,reward
2024-01-01,Zürich,NA,no,0.5
2024-01-01,007,1,=go,1.25
2024-01-01,tank,7.5,0,2
2024-01-02,Zürich,on,on,-0.5
2024-01-02,007,0,=go,0
2024-01-02,tank,low,1,1
"""


def declared():
    graph = nx.DiGraph([("Zürich", "tank"), ("007", "tank")])
    graph.add_node("Zürich", states=["NA", "on"], actions=["no", "on"], legal=[[1, 0], [1, 1]])
    graph.add_node("007", states=2, actions=["=go"])
    graph.add_node("tank", states=["low", "high"], actions=2, bins=[5])
    return bd.Structure(graph, share="none", reward_range=(-1, 2))


STRUCTURE = declared()
EXPECTED = [[1, 0, 1], [0, 1, 0]], [[0, 0, 0], [0, 1, 1]], [[1.25, 0.5, 2], [0, -0.5, 1]]


def read_log(structure, log):
    return parse_log(structure, log).rows.dense()


def saved(folder, text, encoding="utf-8"):
    (folder / "log.csv").write_bytes(text.encode(encoding))
    return folder / "log.csv"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8"),
        (CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n"), "cp1252"),
        ("The log\n\n" + CLEAN.upper().replace(",", " \t ").replace("\n", "\n\n"), "utf-16"),
        (CLEAN.replace(",1,", ",1.0,").replace("\n", ",note\n"), "utf-8-sig"),
        (CLEAN + CLEAN.splitlines()[1], "utf-8"),
    ],
)
def test_a_log_as_people_save_it(text, encoding, tmp_path):
    episodes = read_log(STRUCTURE, saved(tmp_path, text, encoding))
    np.testing.assert_equal(episodes[:3], EXPECTED)
    np.testing.assert_equal(episodes.readings[:, 2], [7.5, np.nan])


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
def test_an_exported_log_comes_back(suffix, tmp_path):
    episodes = read_log(STRUCTURE, saved(tmp_path, CLEAN.replace("007,0", "007,")))
    write_table(to_log(STRUCTURE, episodes), tmp_path / f"out.{suffix}")
    np.testing.assert_equal(read_log(STRUCTURE, tmp_path / f"out.{suffix}"), episodes)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("02,tank", "02,tnak", "line 7: unknown node 'tnak'; the nearest is 'tank'"),
        ("02,007", "02,7", "line 6: unknown node '7'"),
        ("low", "lwo", "line 7: node 'tank': unknown state 'lwo'; the nearest is 'low'"),
        ("NA,no", "NA,on", "line 2: node 'Zürich': action 'on' is illegal in state 'NA', which allows no"),
        ("1.25", "-inf", "line 3: the reward '-inf' is not a finite"),
        ("1.25", "9.9e37", r"line 3: the reward is 9.9e\+37, and the limit"),
        ("7.5", "-1e200", r"line 4: the reading is -1e\+200, and the limit"),
        ("7.5", "1e999", "line 4: the state '1e999' is not a finite"),
        ("02,007", "01,007", "line 6: node '007' has two rows .* the other is line 3"),
        ("2024-01-02,007", ",007", "line 6: this row has no episode"),
    ],
)
def test_a_fault_is_named_with_its_line(old, new, message, tmp_path):
    with pytest.raises(bd.InputError, match=f"log.csv, {message}"):
        read_log(STRUCTURE, saved(tmp_path, CLEAN.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("1.25", "NA", (6, 0, 5, 1, 6, 0)),
        ("007,1,", "007,,", (5, 1, 5, 1, 4, 2)),
        ("on,on", "on,", (6, 0, 5, 1, 5, 1)),
        ("2024-01-01,007,1,=go,1.25", "", (5, 0, 5, 0, 4, 1)),
    ],
)
def test_a_gap_drops_only_what_needs_it(old, new, counts, tmp_path):
    assert parse_log(STRUCTURE, saved(tmp_path, CLEAN.replace(old, new))).counts == LogCounts(2, *counts)


@pytest.mark.parametrize("lonely", [0, 220_000], ids=["dense", "sparse"])
def test_rows_in_any_order_give_what_whole_episodes_give(lonely):
    structure, rng = bd.problems.named("diamond9").structure, np.random.default_rng(0)
    states = rng.integers(-1, 3, (50, 9))
    actions = rng.integers(-1, 1 + ((states > 0) & (np.arange(9) < 8)))
    actions[(states == 0) | ((states > 0) & (np.arange(9) == 8))] = 0  # the only legal one is never missing
    episodes = bd.Episode(states, actions, rng.choice([1, 2, np.nan], states.shape))
    blanks = pd.DataFrame({"episode": 50 + np.arange(lonely), "node": 1})
    parsed = parse_log(
        structure, pd.concat([to_log(structure, episodes), blanks]).sample(frac=1, random_state=0)
    )
    assert parsed.rows.sparse == bool(lonely)

    def listed(cell, value, *_):
        return sorted(zip(cell[cell >= 0], np.nan_to_num(value[cell >= 0]), strict=True))

    assert listed(*structure.observe(parsed.rows)) == listed(*structure.observe(episodes))


@pytest.mark.parametrize("kind", [float, str, object])
def test_one_column_holds_readings_and_numeric_labels(kind):
    states = pd.Series([1, 1, 5.0], dtype=object).astype(kind)
    log = pd.DataFrame({"episode": [0, 0, 1], "node": ["007", "tank", "tank"], "state": states})
    episodes = read_log(STRUCTURE, log.assign(action=None, reward=None))
    np.testing.assert_equal(episodes.states, [[1, -1, 0], [-1, -1, 1]])
    np.testing.assert_equal(episodes.readings[:, ::2], [[np.nan, 1], [np.nan, 5]])


def test_a_sparse_log_takes_memory_for_its_rows_alone():
    structure = bd.problems.finite_mdp([[[1]]], [[0]], 1000, 0, reward_range=(0, 1)).structure
    log = pd.DataFrame({"episode": range(50_000), "state": 0, "action": 0, "reward": 0.5})
    tracemalloc.start()
    counts = parse_log(structure, log.assign(node=log["episode"] % 500 * 2)).counts
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (counts.rewards_used, counts.transitions_used) == (50_000, 100)
    assert peak < 400 * len(log)


CELLS = st.sampled_from(
    [0, 1, 1.0, 7.5, np.inf, None, True, "", "tank", "007", "low", "=go", "1,5", (1,), [1], {}]
)


@settings(max_examples=150)
@given(st.lists(st.tuples(CELLS, st.sampled_from(["tank", "007"]) | CELLS, CELLS, CELLS, CELLS), max_size=3))
def test_any_frame_gives_episodes_or_an_input_error(rows):
    try:
        episodes = read_log(STRUCTURE, pd.DataFrame(rows, columns=COLUMNS))
    except bd.InputError:
        return
    assert episodes.states.shape[1] == 3
    assert not np.isinf(episodes.rewards).any()


def test_a_blank_that_can_have_one_value_loses_nothing(tmp_path):
    blanked = CLEAN.replace("=go", "").replace("NA,no", "NA,")
    np.testing.assert_equal(read_log(STRUCTURE, saved(tmp_path, blanked))[:3], EXPECTED)
    assert read_log(STRUCTURE, saved(tmp_path, CLEAN.replace("on,on", "on,"))).actions[1, 1] == -1


def one_node(name, **attributes):
    graph = nx.DiGraph()
    graph.add_node(name, **attributes)
    return bd.Structure(graph, share="none", reward_range=(0, 1))


def visits(episodes, node, states, actions, rewards=0):
    return pd.DataFrame(dict(zip(COLUMNS, (episodes, node, states, actions, rewards), strict=True)))


def test_float32_cells_mean_the_decimals_that_they_show():
    structure = one_node("a", states=["low", "high"], actions=[0.1, 0.2], bins=[0.7])
    episodes = read_log(structure, visits([0, 1], "a", np.float32([0.7, 0.6]), np.float32([0.2, 0.1])))
    assert episodes.states.tolist() == episodes.actions.tolist() == [[1], [0]]


def test_labels_that_python_or_a_spreadsheet_would_merge():
    graph = nx.DiGraph()
    graph.add_node("a", states=2, actions=1)
    graph.add_node("b", states=[False, True], actions=1)
    structure = bd.Structure(graph, share="none", reward_range=(0, 1))
    log = visits([0, 0, 1, 1], list("abab"), [1, True, 0, False], 0)
    assert read_log(structure, log).states.tolist() == [[1, 1], [0, 0]]
    with pytest.raises(bd.InputError, match="differ from 'x' only in outer spaces"):
        read_log(one_node("a", states=["x", "x "], actions=1), visits([0], "a", "x ", 0))


def test_tuples_as_pandas_writes_them(tmp_path):
    structure = one_node(("ward", 1), states=1, actions=[("a",), ("a", "b")])
    visits([0, 1], [("ward", 1)] * 2, None, [("a", "b"), ("a",)]).to_csv(tmp_path / "log.csv")
    assert read_log(structure, tmp_path / "log.csv").actions.tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("ids", "order"),
    [
        ([10, 9, 100], [1, 0, 2]),
        (pd.to_datetime(["2024-03-01", "2024-01-01", "2024-02-01"]), [1, 2, 0]),
        (pd.to_datetime(["2024-03-01", "2024-01-01", "2024-02-01"], utc=True), [1, 2, 0]),
        (["2024-01-01 10:00", "2024-01-01", "2024-01-01T09:00:00"], [1, 2, 0]),
        (["02.03.2024", "13.01.2024", "1.2.2024 10:00"], [1, 2, 0]),
        (["03/02/2024", "01/13/2024", "02/01/2024"], [1, 2, 0]),
        (["02/03/24", "13/01/24", "01/02/24"], [1, 2, 0]),
        (["01/03/2024", "01/01/2024", "01/02/2024"], [1, 2, 0]),
        (["11/01/2024", "12/01/2024", "01/02/2024"], [0, 1, 2]),
        (["2 Mar 2024", "Jan 13, 2024", "01-Feb-24"], [1, 2, 0]),
        (["1001-3", "1001-1", "1001-2"], [0, 1, 2]),
        (["March", "April", "May"], [0, 1, 2]),
        (["3", "1", "last"], [0, 1, 2]),
        (["03/01/2024", "01/02/2024", "02/01/2024"], [0, 1, 2]),
    ],
)
def test_episodes_are_in_time_order_where_their_ids_tell_it(ids, order):
    episodes = read_log(one_node("a", states=3, actions=1), visits(ids, "a", [0, 1, 2], 0))
    assert episodes.states[:, 0].tolist() == order


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 9) | st.integers(-(2**62), 2**62), min_size=1, max_size=9))
def test_whole_ids_mean_the_same_as_integers_and_as_any_text(ids):
    def read(cells):
        return read_ids(read_table(pd.DataFrame({"id": cells})), "id")

    for cells in list(map(str, ids)), [f" {one}.0" for one in ids]:
        np.testing.assert_equal(read(cells), read(ids))
    if max(map(abs, ids)) < 2**53:
        assert read(ids)[0].tolist() == [sorted(set(ids)).index(one) for one in ids]


def test_an_id_with_a_leading_zero_is_another():
    episodes = read_log(one_node("a", states=3, actions=1), visits(["7", "007", "0"], "a", [0, 1, 2], 0))
    assert episodes.states[:, 0].tolist() == [2, 0, 1]


def test_an_id_with_a_no_break_space_is_its_twin(tmp_path):
    log = CLEAN.replace("2024-01-0", "day ").replace("day 2,007", "day\N{NO-BREAK SPACE}2,007")
    np.testing.assert_equal(read_log(STRUCTURE, saved(tmp_path, log))[:3], EXPECTED)


@pytest.mark.parametrize("heading", ["{1}_{0}", "{0} {1}", "{0} ({1})", "{1} of {0}"])
def test_a_table_with_columns_for_each_node_is_told_how_to_reshape(heading):
    log = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
    table = log.pivot(index="episode", columns="node")
    table = table.set_axis([heading.format(node, what) for what, node in table], axis=1).reset_index()
    with pytest.raises(bd.InputError, match="columns for each node") as error:
        bd.fit(STRUCTURE, table)
    if heading == "{1}_{0}":
        reshaped = eval(str(error.value).partition("reshape it by ")[2], {"pd": pd, "table": table})
        np.testing.assert_equal(read_log(STRUCTURE, reshaped)[:3], EXPECTED)
    with pytest.raises(bd.InputError, match=r"command line\)$"):
        bd.fit(STRUCTURE, log.drop(columns="node"))


def test_one_day_written_in_two_ways_is_one_episode(tmp_path):
    mixed = CLEAN.replace("2024-01-02,007", "02.01.2024 00:00,007")
    np.testing.assert_equal(read_log(STRUCTURE, saved(tmp_path, mixed))[:3], EXPECTED)


def test_columns_are_found_under_the_headings_given(tmp_path):
    log = saved(tmp_path, CLEAN.replace("episode,node,state", "Datum,State,Zustand"))
    columns = {"episode": "datum", "node": "State", "state": "Zustand"}
    np.testing.assert_equal(bd.fit(STRUCTURE, log, columns=columns).episodes[:3], EXPECTED)
    for wrong, message in [
        (columns | {"nodes": "State"}, "unknown column 'nodes'; the nearest is 'node'"),
        (columns | {"reading": "Wert"}, "no column 'Wert'.*--column NAME=HEADING"),
        ({"episode": "Datum", "node": "State"}, "'node' and 'state' would both be read from"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            bd.fit(STRUCTURE, log, columns=wrong)


def test_a_repeated_row_is_no_loss_and_a_log_of_nothing_is_refused(tmp_path):
    counts = parse_log(STRUCTURE, saved(tmp_path, CLEAN + CLEAN.splitlines()[1])).counts
    assert counts == LogCounts(2, 6, 0, 6, 0, 6, 0, rows_repeated=1)
    with pytest.raises(bd.InputError, match=r"log\.csv has no row that can be used"):
        bd.fit(STRUCTURE, saved(tmp_path, CLEAN.splitlines()[0]))


def test_ids_that_keep_a_child_from_its_parent_are_refused():
    log = to_log(STRUCTURE, bd.Episode(*np.zeros((3, 100, 3), int)))
    one_parent_apart = log["episode"] + 1000 * (log["node"] == "Zürich")
    for ids, parent in (log.index, "007"), (one_parent_apart, "Zürich"):
        with pytest.raises(bd.InputError, match=f"'tank' is never in one episode with its parent '{parent}'"):
            parse_log(STRUCTURE, log.assign(episode=ids))
    assert parse_log(STRUCTURE, log[log["node"] == "tank"]).counts.rewards_used == 100
    assert parse_log(STRUCTURE, log[:9].assign(episode=range(9))).counts.rewards_used == 9


def test_labels_are_not_binned_as_if_they_were_readings():
    structure = one_node("tank", states=3, actions=3, bins=[10, 20])
    log = visits([0, 1, 2], "tank", [0, 2, 1], 0)
    with pytest.raises(bd.InputError, match=r"row .: node 'tank' has bins.*add a column 'reading'"):
        read_log(structure, log)
    assert read_log(structure, log.assign(reading=np.nan)).states[:, 0].tolist() == [0, 2, 1]
    assert read_log(structure, log.assign(state=[1, 25, 12])).states[:, 0].tolist() == [0, 2, 1]
    agreeing = one_node("tank", states=3, actions=3, bins=[0.5, 1.5])
    assert read_log(agreeing, log).states[:, 0].tolist() == [0, 2, 1]

    policy = bd.Policy.local(structure, lambda node, state: state)
    assert policy.act(0, {"tank": 2}) == {"tank": 2}
    with pytest.raises(bd.InputError, match="unknown state 25"):
        policy.act(0, {"tank": 25})


def test_a_column_that_could_hold_only_one_value_may_be_left_out():
    graph = nx.DiGraph()
    graph.add_node("patient", states=1, actions=["no", "yes"])
    trial = bd.Structure(graph, share="none", reward_range=(0, 1))
    weather = bd.FactoredStructure(
        {"sky": ["no", "yes"]},
        {"wait": 1},
        {"sky": ["sky", "wait"]},
        {"reward": ["sky"]},
        share="none",
        reward_range=(0, 1),
    )
    for structure, needed, only in (trial, "action", "state"), (weather, "sky", "wait"):
        log = pd.DataFrame({needed: ["no", "yes", "yes"], "reward": [0, 1, 0.5]})
        short, whole = (bd.fit(structure, one).statistics for one in (log, log.assign(**{only: 0})))
        np.testing.assert_array_equal(short.count, whole.count)
        with pytest.raises(bd.InputError, match=f"no column '{needed}'"):
            bd.fit(structure, log.drop(columns=needed))
