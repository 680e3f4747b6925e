"""Stored objects: netCDF files that say what they hold and in which version of the format."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from io import BytesIO

import numpy as np
import xarray as xr

from bayes_damdp.errors import InputError, located
from bayes_damdp.files import seal
from bayes_damdp.files.atomic import write_bytes
from bayes_damdp.files.text import damaged, existing
from bayes_damdp.model.labels import digest

FORMAT_VERSION = 4
MAX_BYTES = 2**34
"""The most that a file may hold, packed or unpacked."""


def header(content: str) -> dict[str, str | int]:
    """Return the root attributes of a stored ``"result"``, ``"posterior"`` or other content."""
    return {
        "content": content,
        "format_version": FORMAT_VERSION,
        "bayes_damdp_version": version("bayes-damdp"),
    }


def save(tree: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a tree whole or not at all."""
    encoding = {
        node.path: {
            name: {"compression": "gzip", "compression_opts": 1, "fletcher32": True}
            for name, array in node.to_dataset(inherit=False).variables.items()
            if _is_numeric(array)
        }
        for node in tree.subtree
    }
    tree = tree.copy()
    tree.attrs = tree.attrs | {"digest": _checksum(tree)}
    # HDF5 can crash the process when the disk fills under it, so it writes to memory.
    write_bytes(path, seal.sealed(tree.to_netcdf(engine="h5netcdf", encoding=encoding)))


def load(path: str | os.PathLike[str], content: str | None = None) -> xr.DataTree:
    """Read a file that `save` wrote, which must hold ``content`` if that is given."""
    import h5py

    # Given the path, HDF5 would want a lock on it, and would remember a file that it failed to parse.
    stored = existing(path, MAX_BYTES).read_bytes()
    changed = InputError(f"{path} is damaged: its content differs from what was saved")
    if seal.has_seal(stored) and not seal.is_intact(stored):  # some damage sends HDF5 into an endless loop
        raise changed
    with damaged(path, "a netCDF file"):
        with h5py.File(BytesIO(stored)) as raw:  # where this fails, h5netcdf would also print a traceback
            dict(raw["/"].attrs)
            sizes = list[int]()
            raw.visititems(lambda _, part: sizes.append(getattr(part, "nbytes", 0)))
            _check_size(sum(sizes), path)  # xarray reads coordinates as it opens a file
        with xr.open_datatree(BytesIO(stored), engine="h5netcdf") as unread:
            _check_header(unread, path, content)
            _check_size(unread.nbytes, path)
            tree = unread.load()
    if tree.attrs.pop("digest", None) not in (None, _checksum(tree)):
        raise changed
    return tree


@contextmanager
def decoding(path: str | os.PathLike[str]) -> Iterator[None]:
    """Blame a loaded file for a part that is missing or malformed."""
    try:
        with located(path):
            yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({type(error).__name__}: {error})") from error


def _check_header(tree: xr.DataTree, path: str | os.PathLike[str], content: str | None) -> None:
    if "format_version" not in tree.attrs or "content" not in tree.attrs:
        raise InputError(f"{path} was not written by bayes-damdp")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {tree.attrs['format_version']}, and this bayes-damdp reads up to "
            f"{FORMAT_VERSION}: upgrade it"
        )
    if content not in (None, tree.attrs["content"]):
        raise InputError(f"{path} holds a {tree.attrs['content']}, not a {content}")


def _check_size(size: int, path: str | os.PathLike[str]) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes")


def _checksum(tree: xr.DataTree) -> str:
    """Hash a tree's text and arrays, for a file without a seal: one of version 1, or one since rewritten."""
    parts: list[tuple[str, str, str | int]] = []
    for node in tree.subtree:
        texts = (pair for pair in node.attrs.items() if isinstance(pair[1], str) and pair[0] != "digest")
        parts += [(node.path, f"@{name}", str(value)) for name, value in texts]
        for name, array in node.to_dataset(inherit=False).variables.items():
            if array.dtype.kind in "OUT" and array.size:
                parts.append((node.path, str(name), "\n".join(map(str, array.values.ravel()))))
            elif _is_numeric(array):
                parts.append((node.path, str(name), zlib.crc32(np.ascontiguousarray(array.values).data)))
    return digest(sorted(parts))


def _is_numeric(array: xr.Variable) -> bool:
    return bool(array.ndim and array.size and array.dtype.kind in "fiu")
