"""Pytrees as flat arrays that are named by their paths."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import is_key, to_numpy

if TYPE_CHECKING:
    import xarray as xr

type Leaves = dict[str, np.ndarray]


def leaves_of(tree: object) -> Leaves:
    return {
        jax.tree_util.keystr(path): to_numpy(leaf).ravel() for path, leaf in jax.tree.leaves_with_path(tree)
    }


def has(leaves: Leaves, part: str) -> bool:
    return any(path.startswith(part) for path in leaves)


def filled[Tree](like: Tree, leaves: Leaves, where: str = "") -> Tree:
    """Return a pytree of the form of ``like`` from the leaves whose paths begin with ``where``."""

    def stored(path: jax.tree_util.KeyPath, leaf: Any) -> object:
        name, fresh = where + jax.tree_util.keystr(path), to_numpy(leaf)
        # A prior's log of rows, which says how far it is filled, may be longer by now.
        is_log = fresh.ndim and name.rpartition("[")[0] + "['filled']" in leaves
        if name not in leaves or not (is_log or leaves[name].size == fresh.size):
            raise InputError("the stored state has another form than this agent's: are the priors the same?")
        shape = (-1, *fresh.shape[1:]) if is_log else fresh.shape
        array: Any = leaves[name].astype(fresh.dtype).reshape(shape)
        if is_key(leaf):
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        return array.item() if isinstance(leaf, int) else array

    return jax.tree.map_with_path(stored, like)


def to_dataset(trees: Sequence[Leaves]) -> "xr.Dataset":
    """Return a variable for each path, with the trees' leaves end to end, and the ``sizes`` of those."""
    import xarray as xr

    paths = list(dict.fromkeys(path for leaves in trees for path in leaves))
    sizes = [[leaves[path].size if path in leaves else -1 for path in paths] for leaves in trees]
    variables = {
        f"leaf{at}": (
            f"entry{at}",
            np.concatenate([one[path] for one in trees if path in one]),
            {"leaf": path},
        )
        for at, path in enumerate(paths)
    }
    return xr.Dataset(variables | {"sizes": (("tree", "path"), np.array(sizes, int))})


def from_dataset(dataset: "xr.Dataset") -> list[Leaves]:
    """Undo `to_dataset`."""
    sizes = dataset["sizes"].values
    trees: list[Leaves] = [{} for _ in sizes]
    for at, column in enumerate(sizes.T):
        variable = dataset[f"leaf{at}"]
        parts = np.split(variable.values, column.clip(0).cumsum()[:-1])
        for tree in np.flatnonzero(column >= 0):
            trees[tree][variable.attrs["leaf"]] = parts[tree]
    return trees
