"""Nothing is replaced or removed unless the same command wrote it and it is as it was written."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import bayes_damdp as bd
from bayes_damdp.diagnostics.page import write_page
from bayes_damdp.files import atomic, folders
from bayes_damdp.files.folders import RECORD, OutputFolder

V1 = Path(__file__).parent / "stored" / "v1"


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def outputs(folder):
    return {name: content.decode() for name, content in contents(folder).items() if RECORD not in name}


def write(folder, command="fit", **files):
    with OutputFolder(folder, command, ["table"], {"log": "monday"}).writing() as draft:
        for name, content in files.items():
            (draft / name).write_text(content)


def test_a_command_replaces_its_own_files_and_removes_those_that_it_no_longer_writes(tmp_path):
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, table="1", figure="1", sketch="1")
    (tmp_path / "sketch").write_text("drawn on")
    write(tmp_path, table="2")
    assert outputs(tmp_path) == {"notes": "mine", "table": "2", "sketch": "drawn on"}
    assert folders.read_record(tmp_path)["table"][:2] == ("fit", {"log": "monday"})


@pytest.mark.parametrize(
    ("earlier", "edited", "reason"),
    [(None, True, "not on record"), ("plan", False, "by plan, not by fit"), ("fit", True, "has changed")],
)
def test_any_other_file_is_refused_before_the_work_begins(tmp_path, earlier, edited, reason):
    if earlier:
        write(tmp_path, earlier, table="1")
    if edited:
        (tmp_path / "table").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(bd.InputError, match=f"table .*{reason}"):
        OutputFolder(tmp_path, "fit", ["table"], {})
    assert contents(tmp_path) == before


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    folder = OutputFolder(tmp_path, "fit", ["table"], {})
    (tmp_path / "table").write_text("mine")
    with pytest.raises(bd.InputError, match="not on record"), folder.writing() as draft:
        (draft / "table").write_text("1")
    assert outputs(tmp_path) == {"table": "mine"}


def test_a_figure_gives_way_to_a_file_of_the_same_name(tmp_path):
    (tmp_path / "figure").write_text("mine")
    with pytest.warns(UserWarning, match="left as it is"):
        write(tmp_path, table="1", figure="1")
    assert outputs(tmp_path) == {"table": "1", "figure": "mine"}


@pytest.mark.parametrize("fatal", range(4))
def test_a_command_that_is_stopped_at_any_point_can_be_repeated(tmp_path, monkeypatch, fatal):
    write(tmp_path, table="1", old="1")
    replace, calls = Path.replace, iter(range(99))
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda *paths: 1 / (next(calls) - fatal) and replace(*paths))
        write(tmp_path, table="2", figure="2")
    write(tmp_path, table="3", figure="3")
    assert outputs(tmp_path) == {"table": "3", "figure": "3"}


@pytest.mark.parametrize("content", ["", "[]", '{"files": {"table": 1}}', '{"nodes": []}'])
def test_a_record_that_cannot_be_read_is_refused_and_kept(tmp_path, content):
    (tmp_path / RECORD).write_text(content)
    with pytest.raises(bd.InputError, match="damaged"):
        write(tmp_path, table="1")
    assert contents(tmp_path) == {RECORD: content.encode()}


@pytest.mark.parametrize("in_folder", [False, True])
def test_writing_keeps_a_files_mode_and_follows_a_link(tmp_path, in_folder):
    out, real = tmp_path / "out", tmp_path / "real"
    out.mkdir()
    (out / "table").symlink_to(real)
    for content in "12":
        write(out, table=content) if in_folder else atomic.write_bytes(out / "table", content.encode())
        if content == "1":
            real.chmod(0o640)
    assert ((out / "table").is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "2", 0o640)


def test_only_an_ordinary_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(bd.InputError, match="not an ordinary file"):
        atomic.write_bytes(tmp_path / "pipe", b"")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("name", ["result.nc", "checkpoints/settings.json", "report.html"])
def test_a_run_and_a_report_keep_to_the_rule(command, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    status, _, message = command("run", "chain", "--agents", "random", "--out", tmp_path)
    assert (status, "not on record" in message) == (2, True)
    if name == "report.html":
        with pytest.raises(bd.InputError, match="not on record"):
            write_page(tmp_path, "Title", "", [])
    assert contents(tmp_path) == {name: b"mine"}


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [("run", ["run", "chain", "--agents", "random"]), ("fit", ["plan", "chain", "--method", "bounded"])],
)
def test_a_folder_of_version_1_is_refused_and_left_as_it_is(command, tmp_path, folder, arguments):
    out = shutil.copytree(V1 / folder, tmp_path / folder)
    status, _, message = command(*arguments, "--out", out)
    assert (status, "0.1 kept no record" in message) == (2, True)
    assert contents(out) == contents(V1 / folder)
