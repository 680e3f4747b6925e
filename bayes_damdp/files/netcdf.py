"""Stored objects: netCDF files that say what they hold and in which version of the format."""

import os
from importlib.metadata import version
from typing import Any

import xarray as xr

from bayes_damdp.errors import InputError
from bayes_damdp.files.atomic import write_bytes

FORMAT_VERSION = 1


def header(content: str) -> dict[str, Any]:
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
            for name, array in node.data_vars.items()
            if array.size > 1 and array.dtype.kind in "fiu"
        }
        for node in tree.subtree
    }
    # HDF5 can crash the process when the disk fills under it, so it writes to memory.
    write_bytes(path, tree.to_netcdf(engine="h5netcdf", encoding=encoding))


def load(path: str | os.PathLike[str], content: str | None = None) -> xr.DataTree:
    """Read a file that `save` wrote, which must hold ``content`` if that is given."""
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"{path}: no such file")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise InputError(f"{path} is damaged or is not a netCDF file ({error})") from error
    if "format_version" not in tree.attrs or "content" not in tree.attrs:
        raise InputError(f"{path} was not written by bayes-damdp")
    if tree.attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {tree.attrs['format_version']}, and this bayes-damdp reads up to "
            f"{FORMAT_VERSION}: upgrade it"
        )
    if content not in (None, tree.attrs["content"]):
        raise InputError(f"{path} holds a {tree.attrs['content']}, not a {content}")
    return tree
