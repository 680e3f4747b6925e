"""A posterior as an xarray dataset: its statistics as arrays, its declarations as JSON text."""

import json
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayes_damdp.data import LogCounts
from bayes_damdp.data.hashed import Hashed, Values
from bayes_damdp.data.overlap import Ids
from bayes_damdp.model import Episode, Layout, Network, Rows, Steps, Structure, TableClass, from_text
from bayes_damdp.posterior.history import History, LogOrder
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Priors, Statistics

if TYPE_CHECKING:
    import xarray as xr

DIMENSIONS = Statistics(("cell",), ("measured_cell",), ("measured_cell",), ("reward_cell", "reward_value"))
IDS = "id_hash", "id_series", "id_unit", "id_time"
HASHED_IDS, HASHED_VALUES = ("hashed_id", "hashed_series"), ("hashed_episode", "hashed_name", "hashed_value")


class Stored(NamedTuple):
    """What a dataset holds besides its priors. ``layout`` and ``values`` are those of its statistics."""

    structure: Network
    elsewhere: list[TableClass]
    layout: Layout
    values: np.ndarray
    statistics: Statistics
    history: History
    union: Network | None
    """The structure that the statistics are on, if there are candidate edges."""


def to_dataset(
    prior_layout: PriorLayout, priors: Priors, statistics: Statistics, leading: tuple[str, ...] = ()
) -> "xr.Dataset":
    """Return the dataset of one posterior, or of many whose statistics have ``leading`` dimensions."""
    import xarray as xr

    variables = zip(Statistics._fields, DIMENSIONS, statistics, strict=True)
    declared, here = prior_layout.declared, prior_layout.structure.layout.classes
    classes = prior_layout.layout.classes
    declarations: dict[str, object] = {
        "structure": declared.to_json(),
        "per_node": [signature for signature in declared.layout.classes if signature not in here],
        "priors": priors.to_json(classes.values()),
        "other_classes": [table.to_json() for signature, table in classes.items() if signature not in here],
    }
    if declared.candidates:
        declarations["union"] = prior_layout.structure.to_json()
    return xr.Dataset(
        {name: ((*leading, *dimensions), np.asarray(values)) for name, dimensions, values in variables},
        coords={"reward_value": prior_layout.values},
        attrs={name: json.dumps(value) for name, value in declarations.items()},
    )


def with_history(dataset: "xr.Dataset", history: History) -> "xr.Dataset":
    """Return the dataset with whatever a history holds."""
    seen, (hashed, values) = history.seen, history.hashed
    variables: dict[str, Any] = {}
    if isinstance(seen, Rows):
        variables = {"row_episode": ("logged", seen.episode), "row_node": ("logged", seen.node)}
        seen = seen.seen
    for name, array in () if seen is None else seen._asdict().items():
        if array is not None:
            variables[name] = ("logged", f"{name}_column")[: array.ndim], array
    if history.ids is not None:
        variables |= {
            name: ("id", one) for name, one in zip(IDS, history.ids, strict=True) if one is not None
        }
    if len(hashed.hashes):
        variables |= {name: ("hashed", one) for name, one in zip(HASHED_IDS, hashed, strict=False)}
        variables |= {name: ("known_value", one) for name, one in zip(HASHED_VALUES, values, strict=True)}
    counts = {"log_counts": json.dumps(asdict(history.counts))} if history.counts else {}
    flags = {"log_order": json.dumps(history.order)} | ({"episodes_hidden": 1} if history.hidden else {})
    return dataset.assign(variables).assign_attrs(counts | flags)


def read_priors(dataset: "xr.Dataset") -> Priors:
    return Priors.from_json(json.loads(dataset.attrs["priors"]))


def read(dataset: "xr.Dataset") -> Stored:
    """Undo `to_dataset` and `with_history`."""
    structure = from_text(dataset.attrs["structure"])
    elsewhere = [TableClass.from_json(table) for table in json.loads(dataset.attrs["other_classes"])]
    per_node = json.loads(dataset.attrs["per_node"])
    union = from_text(dataset.attrs["union"]) if "union" in dataset.attrs else None
    counted = union or (structure.unshare(per_node) if per_node else structure)
    return Stored(
        structure,
        elsewhere,
        Layout([*counted.classes.values(), *elsewhere]),
        dataset["reward_value"].to_numpy(),
        Statistics(*(dataset[name].to_numpy() for name in Statistics._fields)),
        _history(dataset, structure),
        union,
    )


def _history(dataset: "xr.Dataset", structure: Network) -> History:
    def read(*names: str) -> list[np.ndarray]:
        return [dataset[name].to_numpy() for name in names if name in dataset]

    kind = Episode if isinstance(structure, Structure) else Steps
    seen: Any = kind(*logged) if (logged := read(*kind._fields)) else None
    if isinstance(structure, Structure) and (places := read("row_episode", "row_node")):
        seen = Rows(structure, places[0], places[1], seen)
    ids = Ids(*named) if (named := read(*IDS)) else None
    hashed = Hashed(Ids(*read(*HASHED_IDS)), Values(*read(*HASHED_VALUES)))
    if "marks" in dataset:  # formats 1 and 2
        hashes, contents = dataset["marks"].to_numpy()
        if series := read("mark_series"):
            hashed = Hashed(Ids(hashes, *series), Values.of_whole(contents))
        else:
            ids, hashed = _from_version_1(0 if seen is None else len(seen.states), hashes, contents)
    counts = LogCounts(**json.loads(dataset.attrs["log_counts"])) if "log_counts" in dataset.attrs else None
    order = LogOrder(*json.loads(dataset.attrs.get("log_order", "[]")))
    return History(seen, ids, counts, hashed, "episodes_hidden" in dataset.attrs, order)


def _from_version_1(kept: int, hashes: np.ndarray, contents: np.ndarray) -> tuple[Ids, Hashed]:
    """Version 1 hashed every logged episode. If it kept as many, the ids are theirs, in the same order."""
    # Ids of over 15 digits could share a hash, and then do not tell episodes apart.
    if kept == len(hashes) and (hashes[1:] != hashes[:-1]).all():
        return Ids.of(hashes), Hashed()
    return Ids().plus(np.zeros(kept, np.uint64), -1), Hashed(Ids.of(hashes), Values.of_whole(contents))


def save(dataset: "xr.Dataset", path: str | os.PathLike[str]) -> None:
    import xarray as xr

    from bayes_damdp.files import netcdf

    netcdf.save(xr.DataTree(dataset.assign_attrs(netcdf.header("posterior"))), path)


def load(path: str | os.PathLike[str]) -> "xr.Dataset":
    from bayes_damdp.files import netcdf

    return netcdf.load(path, "posterior").to_dataset()
