"""Reading a run's result: an xarray DataTree that holds the regret, the concentration and the posteriors."""

import json
import os
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_damdp.data import to_log
from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files import netcdf
from bayes_damdp.model import Episode, Network, Steps, Tables, from_text
from bayes_damdp.posterior import Posterior, storage
from bayes_damdp.posterior.history import History
from bayes_damdp.posterior.posterior import from_dataset
from bayes_damdp.priors import Priors
from bayes_damdp.runs.assembly import agent_group


def cells_of(result: xr.DataTree) -> list[tuple[dict[str, Any], xr.DataTree]]:
    """Return the labels and the plain result of each cell of a grid that did not fail.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.

    Returns
    -------
    list of (dict, xarray.DataTree)
        A result without a grid is its own one cell, with no labels.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> [labels for labels, cell in bd.runs.cells_of(result)]
    [{}]
    """
    axes = _axes(result)
    if not axes:
        return [({}, cell_of(result))]
    points = enumerate(product(*(result.indexes[axis].tolist() for axis in axes)))
    labels = [
        dict(zip(axes, point, strict=True)) for number, point in points if str(number) in result["cells"]
    ]
    return [(cell, cell_of(result, **cell)) for cell in labels]


def cell_of(result: xr.DataTree, /, **labels: Any) -> xr.DataTree:
    """Return one cell of a grid as a plain result, without the agents that failed in it.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    **labels
        One for each of the grid's axes, as in ``cell_of(result, problem="diamond9")``.

    Returns
    -------
    xarray.DataTree
        It is as `run` gives it.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> bd.runs.cell_of(result)["regret"].dims
    ('agent', 'seed', 'episode')
    """
    axes = _axes(result)
    if set(labels) != set(axes):
        raise InputError(f"give one label for each of the result's axes: {', '.join(axes) or 'it has none'}")
    _check_labels(result, **labels)
    failures = [failure for failure in json.loads(result.attrs["failures"]) if failure["cell"] == labels]
    if not axes and not failures:
        return result
    failed = {failure["agent"] for failure in failures}
    if not (agents := [name for name in result.indexes["agent"] if name not in failed]):
        raise InputError(f"the cell {labels} failed: {failures[0]['error']}")
    own: Any = result
    if axes:
        position = [result.indexes[axis].get_loc(labels[axis]) for axis in axes]
        own = result[f"cells/{np.ravel_multi_index(position, [result.sizes[axis] for axis in axes])}"]

    def select(node: Any) -> xr.Dataset:
        dataset = node.to_dataset().sel(labels, drop=True)
        return dataset.sel(agent=agents) if failed else dataset

    root = select(result).assign_attrs(own.attrs, grid="[]", failures="[]")
    if "regret" in root:
        root["regret"] = root["regret"].assign_attrs(regret_kind=root.attrs["regret_kind"])
    inner = {node.relative_to(own): node.to_dataset(inherit=False) for node in own.descendants}
    measured = select(result["concentration"]).dropna("class", how="all", subset=["visits"])
    return xr.DataTree.from_dict(inner | {"/": root, "concentration": measured})


def posterior_of(
    result: xr.DataTree, agent: str, seed: int = 0, episode: int | None = None, priors: Priors | None = None
) -> Posterior:
    """Return an agent's posterior from a result. It has the single observations if the run kept them.

    Parameters
    ----------
    result
        What `run` or `load_result` returned, or `cell_of` a grid.
    agent, seed
        Whose posterior.
    episode
        After how many episodes or steps: one of the concentration's recorded ones. By default, all.
    priors
        Other priors for the same observations. They are needed where the agent's were not built in, since
        code is never stored.

    Returns
    -------
    Posterior
        What the agent knew then.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.PSGRL()}, episodes=5, seeds=2)
    >>> int(bd.posterior_of(result, "a", seed=1, episode=2).statistics.count.sum())
    12
    """
    _check_plain(result)
    _check_labels(result, agent=agent, seed=seed)
    if (node := _group(result, "posteriors", agent)) is None:
        raise InputError(f"agent {agent!r} keeps no posterior")
    dataset, unit = _for_seed(node, seed), result.attrs["time"]
    recorded = dataset[f"recorded_{unit}"].values.tolist()
    episode = recorded[-1] if episode is None else episode
    if episode not in recorded:
        raise InputError(f"the posterior was not kept after {unit} {episode}, only after {recorded}")
    dataset, kept = dataset.sel({f"recorded_{unit}": episode}), _episodes(result, agent, seed, episode)
    # A flat agent's structure is not the one that the episodes were played on.
    if kept is not None and from_text(dataset.attrs["structure"]).same_variables(structure_of(result)):
        return from_dataset(storage.with_history(dataset, History(kept)), priors).keeping(kept)
    return from_dataset(dataset, priors)


def log_of(result: xr.DataTree, agent: str, seed: int = 0) -> pd.DataFrame:
    """Return one trial's episodes as a log for `fit`. The run must have had ``keep_episodes=True``.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    agent, seed
        Whose episodes.

    Returns
    -------
    pandas.DataFrame
        A row for each episode and node or, in a factored MDP, for each step.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> chain = bd.problems.named("chain")
    >>> result = bd.run(chain, {"a": bd.Random()}, episodes=5, seeds=2, keep_episodes=True)
    >>> list(bd.runs.log_of(result, "a"))
    ['episode', 'node', 'state', 'action', 'reward']
    """
    _check_plain(result)
    _check_labels(result, agent=agent, seed=seed)
    if (episodes := _episodes(result, agent, seed)) is None:
        raise InputError("this run did not keep its episodes: run it with keep_episodes=True")
    return to_log(structure_of(result), episodes)


def structure_of(result: xr.DataTree) -> Network:
    """Return the structure of the problem that a result was run on.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.

    Returns
    -------
    Structure or FactoredStructure
        The problem's own, whatever the agents assumed.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> len(bd.runs.structure_of(result).layers)
    3
    """
    _check_plain(result)
    return from_text(result.attrs["structure"])


def truth_of(result: xr.DataTree, seed: int | None = None) -> Tables | None:
    """Return the true tables that a seed was run against.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    seed
        By default, the first.

    Returns
    -------
    DAMDP or FactoredMDP or None
        Its rewards are means. A Python simulator has no tables.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> round(bd.plan(bd.runs.truth_of(result)).value, 2)
    3.42
    """
    _check_plain(result)
    seed = result.indexes["seed"][0] if seed is None else seed
    _check_labels(result, seed=seed)
    if "truth" not in result.children:
        return None
    dataset = _for_seed(result["truth"], seed)
    structure = from_text((result.attrs | dataset.attrs)["structure"])
    return structure.model(dataset["vector"].values)


def save_result(result: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF, whole or not at all.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    path
        The file to write.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> bd.save_result(result, "result.nc")
    """
    netcdf.save(result, path)


def load_result(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a result that `save_result` or the command line wrote.

    Parameters
    ----------
    path
        The netCDF file.

    Returns
    -------
    xarray.DataTree
        It is as `run` gave it.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> result = bd.run(bd.problems.named("chain"), {"a": bd.Random()}, episodes=5, seeds=2)
    >>> bd.save_result(result, "result.nc")
    >>> bd.load_result("result.nc")["regret"].shape
    (1, 2, 5)
    """
    return netcdf.load(path, "result")


def _axes(result: xr.DataTree) -> list[str]:
    axes = json.loads(result.attrs["grid"])
    if lost := [axis for axis in axes if axis not in result.indexes]:
        raise InputError(f"this result has lost its axis {lost[0]!r}: choose a cell with bd.runs.cell_of")
    return axes


def _check_plain(result: xr.DataTree) -> None:
    if axes := _axes(result):
        raise InputError(f"this result is a grid over {', '.join(axes)}: choose a cell with bd.runs.cell_of")


def _check_labels(result: xr.DataTree, /, **labels: Any) -> None:
    for dimension, label in labels.items():
        if label not in result.indexes[dimension]:
            raise unknown(dimension, label, result.indexes[dimension])


def _group(result: xr.DataTree, parent: str, agent: str) -> xr.DataTree | None:
    return result.children[parent].children.get(agent_group(agent)) if parent in result.children else None


def _for_seed(node: Any, seed: int) -> xr.Dataset:
    return node[f"seed={seed}"].to_dataset() if node.children else node.to_dataset().sel(seed=seed)


def _episodes(result: xr.DataTree, agent: str, seed: int, count: int | None = None) -> Episode | Steps | None:
    if (node := _group(result, "episodes", agent)) is None:
        return None
    kind = Steps if result.attrs["time"] == "step" else Episode
    return kind(**{str(name): rows.values[:count] for name, rows in _for_seed(node, seed).items()})
