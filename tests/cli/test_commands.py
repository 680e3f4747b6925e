import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_damdp as bd

MODELS = Path(__file__).parents[2] / "models"
CHAIN, HISTORY = MODELS / "supply_chain.yaml", MODELS / "supply_chain_history.csv"
SMALL = """share: none
reward_range: [0, 1]
nodes: [{names: [=a, b], states: [=x, y], actions: [=go, stop], legal: [[1, 0], [1, 1]]}]
edges: [{from: =a, to: b}]
priors: {by_class: {P@b: {type: Dirichlet, support: [1, 0]}}}
"""
TABLES = """tables:
  transitions: {=a: [1, 0], b: [[[1, 0], [1, 0]], [[1, 0], [1, 0]]]}
  rewards: {=a: [[1, 0], [1, 0]], b: [[0.5, 0], [0, 1]]}
"""
LOG = "episode,node,state,action,reward\n1,=a,y,stop,0\n1,b,=x,=go,1\n"


def answer(command, *arguments):
    status, printed, errors = command(*arguments, "--json")
    assert status == 0, errors
    return json.loads(printed)


def test_help_imports_nothing_heavy():
    code = "import sys, bayes_damdp.cli; print({'jax', 'pandas', 'numpy'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_plan_prints_and_writes_a_policy_whose_labels_stay_text(command, tmp_path):
    (tmp_path / "p.yaml").write_text(SMALL + TABLES)
    facts = answer(command, "plan", tmp_path / "p.yaml", "--out", tmp_path)
    assert (facts["value"], facts["upper_bound"], facts["exact"]) == (1.5, 1.5, True)
    assert facts["policy"][-1] == {"node": "b", "state": "y", "given": "", "action": "stop"}
    assert "'=a,'=x,,'=go" in (tmp_path / "policy.csv").read_text()
    assert answer(command, "inspect", tmp_path / "policy.csv")["rows"] == facts["policy"]
    assert "value: 3.42\n" in command("plan", "chain")[1]


def test_a_flow_policy_says_who_is_sent_what(command, tmp_path):
    (tmp_path / "e.csv").write_text("from,to,capacity,failure\nwell,west,2,0\nwell,east,1,0.5\n")
    assert answer(command, "plan", tmp_path / "e.csv")["policy"][2]["sends"] == "2 to west"


def test_fit_takes_the_logs_headings_and_leaves_a_report_that_is_not_its_own(command, tmp_path):
    (tmp_path / "p.yaml").write_text(SMALL)
    (tmp_path / "log.csv").write_text(LOG.replace("node", "Ort"))
    (tmp_path / "report.html").write_text("mine")
    arguments = "fit", tmp_path / "p.yaml", tmp_path / "log.csv", "--out", tmp_path, "--no-report", "--column"
    assert answer(command, *arguments, "node=Ort")["log"]["rows_used"] == 2
    assert (tmp_path / "report.html").read_text() == "mine"
    assert "NAME=HEADING" in command(*arguments, "Ort")[2]
    assert "written by fit" in command("plan", "chain", "--out", tmp_path)[2]


def test_a_bounded_plan_says_that_it_is_one(command):
    facts = answer(command, "plan", "diamond9", "--method", "bounded", "--max-cells", 30)
    assert not facts["exact"]
    assert facts["upper_bound"] >= bd.plan(bd.problems.named("diamond9")).value - 1e-4
    assert (facts["policy"], "no table" in facts["note"]) == (None, True)


def test_the_supply_chain_from_its_files_to_a_gain_that_is_real(command, tmp_path):
    facts = answer(command, "fit", CHAIN, HISTORY, "--out", tmp_path, "--no-report")
    file, posterior = bd.problems.load(CHAIN), bd.load_posterior(tmp_path / "posterior.nc")
    habit = bd.logged_policy(file.structure, HISTORY)
    assert habit.table("warehouse1")["action"].tolist() == ["express", "truck", "truck"]
    value = bd.evaluate(file.problem, bd.recommend(posterior).policy)
    assert facts["improves"]
    assert facts["logged_reward_per_episode"] < facts["value"]["5%"] < value < facts["value"]["95%"]
    assert facts["log"]["rewards_dropped"] == pd.read_csv(HISTORY)["reward"].isna().sum()
    earned = pd.read_csv(HISTORY).groupby("node")["reward"].mean().sum()
    assert facts["logged_reward_per_episode"] == pytest.approx(earned)
    assert facts["gain_over_logged_reward"]["mean"] == pytest.approx(facts["value"]["mean"] - earned, abs=0.1)
    stored = answer(command, "inspect", tmp_path / "posterior.nc")
    assert stored["observations"] == facts["log"]["rewards_used"] + facts["log"]["transitions_used"]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.replace("1,b", "1,bb"), "line 3: unknown node 'bb'; the nearest is 'b'"),
        (LOG.replace("stop", "stpo"), "line 2: node '=a': unknown action 'stpo'; the nearest is 'stop'"),
        (LOG + "1,b,=x,=go,0\n", "line 4: node 'b' has two rows"),
        (LOG.replace("=go", "stop"), "line 3: node 'b': action 'stop' is illegal"),
        (LOG.replace("=x", "y"), "line 3: node 'b': .*rules out"),
        (LOG.replace(",0", ",inf"), "line 2: the reward 'inf'"),
    ],
)
def test_a_bad_log_gives_one_message_and_harms_nothing(log, message, command, tmp_path):
    for name, content in {"p.yaml": SMALL, "log.csv": log}.items():
        (tmp_path / name).write_text(content)
    status, printed, errors = command("fit", tmp_path / "p.yaml", tmp_path / "log.csv", "--out", tmp_path)
    assert (status, printed, errors.count("\n")) == (2, "", 1)
    assert re.match(f"error: .*log.csv, {message}", errors)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "path", [CHAIN, *sorted(MODELS.parent.glob("tests/**/*_v[0-9]*.nc"))], ids=lambda p: p.name
)
def test_inspect_says_what_a_file_holds(path, command):
    content = "problem" if path == CHAIN else path.name.split("_")[0]
    content = f"wind {content}" if path.parent.name == "wind" else content
    assert answer(command, "inspect", path)["content"] == content
    assert f"content: {content}\n" in command("inspect", path)[1]


def test_what_cannot_be_done_is_said(command, tmp_path):
    (tmp_path / "p.yaml").write_text(SMALL)
    (tmp_path / "result.nc").write_text("a run")
    (tmp_path / "posterior.nc").write_text("a fit")
    for arguments, message in [
        (("plan", tmp_path / "p.yaml"), "no 'tables'"),
        (("plan", "chain", "--out", tmp_path / "p.yaml"), "not a folder"),
        (("plan", "missing.yaml"), "no such file"),
        (("fit", CHAIN, HISTORY, "--out", tmp_path), "not on record"),
        (("run", "chain", "--out", tmp_path), "not on record"),
        (("inspect", tmp_path), "is a folder"),
        (("inspect", tmp_path / "result.nc"), "damaged"),
    ]:
        status, _, errors = command(*arguments)
        assert (status, message in errors) == (2, True)


def test_the_logged_reward_has_the_standard_error_of_whole_episodes():
    log = pd.read_csv(HISTORY).fillna({"reward": 0})
    earned = bd.recommend(bd.fit(bd.problems.load(CHAIN).structure, log), draws=10).logged
    totals = log.groupby("episode")["reward"].sum()
    assert (earned, earned.standard_error) == pytest.approx((totals.mean(), totals.sem()))


STALL = """share: none
reward_range: [-9, 9]
context: {sun: {interval: [0, 12]}, day: [work, rest]}
nodes: [{name: stall, states: 1, actions: [shut, open]}]
tables:
  initial: {stall: [1]}
  rewards: {stall: {type: Polynomial, mean: {action=open*sun: 1, action=open*day=work: -4}, sd: 0.1}}
  context: {sun: {type: Normal, loc: 6, scale: 1}, day: [0.75, 0.25]}
"""


def test_plan_and_fit_give_the_policy_in_a_context(command, tmp_path):
    (path := tmp_path / "p.yaml").write_text(STALL)
    assert answer(command, "plan", path, "--context", "sun=7", "--context", "day=work")["value"] == 3
    assert "add --context day=VALUE" in command("plan", path, "--context", "sun=7")[2]
    assert "'sun'" in command("plan", path, "--context", "sun=hot", "--context", "day=work")[2]
    sun, action = np.linspace(0, 12, 60), np.tile(["shut", "open"], 30)
    log = {"state": 0, "action": action, "reward": (action == "open") * (sun - 4), "sun": sun, "day": "work"}
    pd.DataFrame(log).to_csv(tmp_path / "log.csv")
    fit = "fit", path, tmp_path / "log.csv", "--out", tmp_path, "--no-report", "--draws", 20
    for hours, best in (1, "shut"), (9, "open"):
        policy = answer(command, *fit, "--context", f"sun={hours}", "--context", "day=work")["policy"]
        assert policy[0]["action"] == best
    assert "--context" in answer(command, *fit)["note"]
    assert not (tmp_path / "policy.csv").exists()


def test_fit_finds_the_edges_that_a_file_leaves_open(command, tmp_path):
    nodes = "[{names: [a, b], states: 2, actions: 1}, {name: c, states: 2, actions: 1, layer: 1}]"
    (tmp_path / "p.yaml").write_text(
        f"share: none\nreward_range: [0, 1]\nnodes: {nodes}\ncandidates: previous"
    )
    states = np.random.default_rng(0).integers(2, size=(60, 2))[:, [0, 1, 1]].ravel()
    log = {
        "episode": np.arange(180) // 3,
        "node": [*"abc"] * 60,
        "state": states,
        "action": 0,
        "reward": states,
    }
    pd.DataFrame(log).to_csv(tmp_path / "log.csv")
    facts = answer(
        command, "fit", tmp_path / "p.yaml", tmp_path / "log.csv", "--out", tmp_path, "--no-report"
    )
    edges = pd.read_csv(tmp_path / "edges.csv")
    assert edges["parent"].tolist() == [edge["parent"] for edge in facts["edges"]] == ["b", "a"]
    assert edges["probability"].round().tolist() == [1, 0]
    assert answer(command, "inspect", tmp_path / "posterior.nc")["observations"] == 360
