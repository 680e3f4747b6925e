import json

import pandas as pd
import pytest

import bayes_damdp as bd
from bayes_damdp.advice.words import between


def test_plan_prints_the_gain_or_the_value_of_a_horizon(command):
    forever = json.loads(command("plan", "cycles", "--json")[1])
    assert forever["value"] == pytest.approx(1)
    assert {"state 0": 1, "state 1": 3, "action 0": -1, "action 1": 1} in forever["policy"]
    assert json.loads(command("plan", "cycles", "--horizon", 3, "--json")[1])["value"] == pytest.approx(4)
    status, _, error = command("plan", "chain", "--horizon", 3)
    assert (status, "only a factored MDP" in error) == (2, True)


def test_a_problem_file_is_run_and_its_log_fitted(command, tmp_path):
    problem, log, out = tmp_path / "ring.yaml", tmp_path / "log.csv", tmp_path / "fit"
    bd.problems.save(bd.problems.named("ring4"), problem)
    arguments = (
        "--agents",
        "random",
        "--steps",
        3000,
        "--seeds",
        2,
        "--keep-episodes",
        "--out",
        tmp_path / "run",
    )
    status, printed, _ = command("run", problem, *arguments)
    assert (status, "3,000 steps" in printed) == (0, True)
    bd.runs.log_of(bd.load_result(tmp_path / "run" / "result.nc"), "random").to_csv(log, index=False)
    facts = json.loads(command("fit", problem, log, "--out", out, "--draws", 50, "--json")[1])
    optimum = bd.plan(bd.problems.load(problem).problem)
    assert facts["logged_reward_per_step"] < facts["value"]["5%"]
    assert facts["value"]["mean"] == pytest.approx(optimum.value, abs=0.05)
    assert pd.read_csv(out / "policy.csv")["reboot"].iloc[-1] == "wait"
    assert facts["gain_over_logged_reward"]["5%"] > 0
    page = (out / "report.html").read_text()
    assert f"is worth {between(facts['value']['5%'], facts['value']['95%'])} a step" in page
    assert "Not computed" not in page
    assert "FactoredStructure" in command("inspect", out / "posterior.nc")[1]
