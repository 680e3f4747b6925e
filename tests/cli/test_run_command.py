import pytest

import bayes_damdp as bd


def test_run_prints_a_table_and_never_overwrites_another_run(command, tmp_path):
    options = "--agents", "psgrl,random", "--episodes", "30", "--seeds", "2", "--out", tmp_path
    status, printed, _ = command("run", "chain", *options)
    assert status == 0
    assert f"{bd.summary(bd.load_result(tmp_path / 'result.nc')).loc['psgrl', 'regret']:.3g}" in printed
    assert {"report.html", "regret.png"} <= {path.name for path in tmp_path.iterdir()}
    stored = (tmp_path / "result.nc").read_bytes()
    status, _, message = command("run", "diamond9", *options)
    assert (status, (tmp_path / "result.nc").read_bytes()) == (2, stored)
    assert "other settings" in message


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["dimond16"], "nearest is 'diamond16'"),
        (["diamond10"], "square"),
        (["chain", "--agents", "psgr"], "'psgrl'"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(command, tmp_path, arguments, expected):
    status, _, message = command("run", *arguments, "--out", tmp_path / "out")
    assert (status, message.count("\n")) == (2, 1)
    assert expected in message
    assert not (tmp_path / "out").exists()
