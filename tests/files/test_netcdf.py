import fcntl
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayes_damdp as bd
from bayes_damdp.files import atomic, netcdf, seal

WHOLE = (Path(__file__).parent / "stored" / "learner_v1.nc").read_bytes()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (WHOLE[: len(WHOLE) // 2], "damaged"),
        (WHOLE.replace(b"worn", b"warn"), "damaged: its content differs"),
        (xr.DataTree().to_netcdf(), "not written by bayes-damdp"),
        (xr.Dataset(attrs=netcdf.header("result")).to_netcdf(), "holds a result, not a learner"),
        (xr.Dataset(attrs=netcdf.header("learner")).to_netcdf(), "damaged .*structure"),
        (xr.Dataset(attrs={"content": "learner", "format_version": 99}).to_netcdf(), "version 99.*upgrade"),
    ],
    ids=range(7),
)
def test_a_newer_or_damaged_file_gets_a_clear_error(content, message, tmp_path):
    (tmp_path / "file.nc").write_bytes(content)
    with pytest.raises(bd.InputError, match=f"file.nc.*{message}"):
        bd.Learner.load(tmp_path / "file.nc")


def test_any_flipped_bit_is_noticed_before_hdf5_meets_it(tmp_path, monkeypatch):
    tree = xr.DataTree(xr.Dataset({"x": ("i", np.arange(9.0))}, attrs=netcdf.header("result")))
    netcdf.save(tree, path := tmp_path / "f.nc")
    whole = path.read_bytes()
    xr.testing.assert_equal(xr.load_datatree(path), tree)
    monkeypatch.setattr("h5py.File", lambda *_: pytest.fail("parsed"))
    heap = whole.index(b"GCOL")
    for at in [*range(0, len(whole) - seal.LENGTH, 61), *range(heap, heap + 128), len(whole) - 1]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with pytest.raises(bd.InputError, match="damaged"):
            netcdf.load(path)


def test_a_restored_backup_opens_and_so_does_a_locked_file(tmp_path):
    path, errors = tmp_path / "f.nc", []
    for at in (found.start() for found in re.finditer(b"OHDR", WHOLE[:20_000])):
        path.write_bytes(WHOLE[:at] + b"X" + WHOLE[at + 1 :])
        try:
            netcdf.load(path)
        except bd.InputError as error:
            errors.append(error)  # as a notebook does, which keeps whatever the error refers to
    path.write_bytes(WHOLE)
    with path.open("rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert netcdf.load(path).attrs["content"] == "learner"
    assert errors


def test_a_small_file_that_unpacks_to_too_much_is_refused(tmp_path):
    import h5netcdf

    with h5netcdf.File(tmp_path / "f.nc", "w") as file:
        file.attrs.update(netcdf.header("result"))
        file.dimensions["i"] = 10**11
        file.create_variable("i", ("i",), float, chunks=(1000,))
    with pytest.raises(bd.InputError, match="unpacks to more"):
        netcdf.load(tmp_path / "f.nc")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    atomic.write_bytes(tmp_path / "f.nc", b"old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        atomic.write_bytes(tmp_path / "f.nc", b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
