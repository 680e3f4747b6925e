"""A run's result: an xarray DataTree that holds the regret, the concentration and the posteriors."""

import json
import os
from collections.abc import Mapping, Sequence
from urllib.parse import quote

import numpy as np
import xarray as xr

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files import netcdf
from bayes_damdp.posterior import Posterior, storage
from bayes_damdp.posterior.posterior import from_dataset
from bayes_damdp.priors import Priors, Statistics
from bayes_damdp.runs.concentration import Concentration
from bayes_damdp.runs.loop import Trace
from bayes_damdp.runs.trial import Learned, Trial, Truth, recorded_episodes, stack
from bayes_damdp.structure import Structure


def assemble(
    trials: Mapping[str, Sequence[Trial]], truths: Sequence[Truth], seeds: Sequence[int]
) -> xr.DataTree:
    """Return the result of each agent's trials, one per seed."""
    traces = stack([stack([trial.trace for trial in row]) for row in trials.values()])
    episodes, recorded = traces.regret.shape[-1], recorded_episodes(traces.regret.shape[-1])
    variables = {
        name: (("agent", "seed", "episode"), values)
        for name, values in zip(Trace._fields, traces, strict=True)
    }
    root = xr.Dataset(
        variables | {"optimal_value": ("seed", [truth.optimum for truth in truths])},
        coords={"agent": list(trials), "seed": list(seeds), "episode": np.arange(1, episodes + 1)},
        attrs=netcdf.header("result")
        | {"regret_kind": "exact", "structure": json.dumps(truths[0].model.structure.to_json())},
    )
    root["regret"].attrs["regret_kind"] = root.attrs["regret_kind"]
    learned = {name: [trial.learned for trial in row if trial.learned] for name, row in trials.items()}
    groups = {"/": root, "concentration": _concentration(learned, truths, recorded)}
    for name, row in learned.items():
        groups |= _posteriors(name, row, seeds, recorded)
    return xr.DataTree.from_dict(groups)


def _concentration(
    learned: Mapping[str, Sequence[Learned]], truths: Sequence[Truth], recorded: list[int]
) -> xr.Dataset:
    structures = [one.posterior.structure for row in learned.values() for one in row]
    kinds = {
        key: table.kind for structure in dict.fromkeys(structures) for key, table in structure.classes.items()
    }
    columns = {key: column for column, key in enumerate(kinds)}
    values = np.full(
        (len(Concentration._fields), len(learned), len(truths), len(recorded), len(kinds)), np.nan
    )
    for agent, row in enumerate(learned.values()):
        for seed, one in enumerate(row):
            values[:, agent, seed][..., [columns[key] for key in one.posterior.structure.classes]] = (
                one.concentration
            )
    exact = all(truth.reachable.frontiers is not None for truth in truths)
    return xr.Dataset(
        {
            name: (("agent", "seed", "recorded_episode", "class"), part)
            for name, part in zip(Concentration._fields, values, strict=True)
        },
        coords={
            "recorded_episode": recorded,
            "class": np.array(list(kinds), str),
            "kind": ("class", np.array(list(kinds.values()), str)),
        },
        attrs={"cells": "reachable" if exact else "reachable if each node's parents were independent"},
    )


def _posteriors(
    agent: str, row: Sequence[Learned], seeds: Sequence[int], recorded: list[int]
) -> dict[str, xr.Dataset]:
    """Return one group for the agent or, where its tables' shapes vary with the truth, one per seed."""

    def group(posterior: Posterior, statistics: Statistics, *leading: str) -> xr.Dataset:
        dataset = storage.to_dataset(
            posterior.whole.scheme, posterior.priors, statistics, (*leading, "recorded_episode")
        )
        return dataset.assign_coords(recorded_episode=recorded)

    if len({one.posterior.structure for one in row}) == 1:
        return {
            f"posteriors/{_group(agent)}": group(
                row[0].posterior, stack([one.statistics for one in row]), "seed"
            )
        }
    return {
        f"posteriors/{_group(agent)}/seed={seed}": group(one.posterior, one.statistics)
        for seed, one in zip(seeds, row, strict=False)
    }


def _group(agent: str) -> str:
    """Return a group name that no agent's name can make illegal, or equal to a dimension's."""
    return f"agent={quote(agent, safe='')}"


def posterior_of(
    result: xr.DataTree, agent: str, seed: int = 0, episode: int | None = None, priors: Priors | None = None
) -> Posterior:
    """Return an agent's posterior from a result.

    Parameters
    ----------
    result
        What `run` or `load_result` returned.
    agent, seed
        Whose posterior.
    episode
        After how many episodes: one of ``result["concentration"]["recorded_episode"]``. By default, all.
    priors
        Needed only where the agent's priors were not built in, since code is never stored.
    """
    for what, value in ("agent", agent), ("seed", seed):
        if value not in result.indexes[what]:
            raise unknown(what, value, result.indexes[what])
    if "posteriors" not in result.children or _group(agent) not in result["posteriors"].children:
        raise InputError(f"agent {agent!r} keeps no posterior")
    node = result["posteriors"][_group(agent)]
    dataset = node[f"seed={seed}"].to_dataset() if node.children else node.to_dataset().sel(seed=seed)
    recorded = dataset["recorded_episode"].values.tolist()
    if episode is not None and episode not in recorded:
        raise InputError(f"the posterior was not kept after episode {episode}, only after {recorded}")
    return from_dataset(dataset.sel(recorded_episode=recorded[-1] if episode is None else episode), priors)


def structure_of(result: xr.DataTree) -> Structure:
    """Return the structure of the problem that a result was run on."""
    return Structure.from_json(json.loads(result.attrs["structure"]))


def save_result(result: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a result as netCDF, whole or not at all."""
    netcdf.save(result, path)


def load_result(path: str | os.PathLike[str]) -> xr.DataTree:
    """Read a result that `save_result` or the command line wrote."""
    return netcdf.load(path, "result")
