"""A posterior as an xarray dataset: its statistics as arrays, its declarations as JSON text."""

import json
import os
from typing import TYPE_CHECKING

import numpy as np

from bayes_damdp.posterior.belief import Belief, Scheme
from bayes_damdp.priors import Priors, Statistics
from bayes_damdp.structure import Layout, Structure, TableClass

if TYPE_CHECKING:
    import xarray as xr

DIMENSIONS = Statistics(("cell",), ("measured_cell",), ("measured_cell",), ("reward_cell", "reward_value"))


def to_dataset(
    scheme: Scheme, priors: Priors, statistics: Statistics, leading: tuple[str, ...] = ()
) -> "xr.Dataset":
    """Return the dataset of one posterior, or of many whose statistics have ``leading`` dimensions."""
    import xarray as xr

    variables = zip(Statistics._fields, DIMENSIONS, statistics, strict=True)
    elsewhere = [table for key, table in scheme.layout.classes.items() if key not in scheme.structure.classes]
    return xr.Dataset(
        {name: ((*leading, *dimensions), np.asarray(values)) for name, dimensions, values in variables},
        coords={"reward_value": scheme.values},
        attrs={
            "structure": json.dumps(scheme.structure.to_json()),
            "priors": json.dumps(priors.to_json()),
            "other_classes": json.dumps([table.to_json() for table in elsewhere]),
        },
    )


def declarations(dataset: "xr.Dataset", priors: Priors | None) -> tuple[Structure, Priors, list[TableClass]]:
    """Return a dataset's structure, its priors unless others are given, and its other classes."""
    return (
        Structure.from_json(json.loads(dataset.attrs["structure"])),
        priors or Priors.from_json(json.loads(dataset.attrs["priors"])),
        [TableClass.from_json(table) for table in json.loads(dataset.attrs["other_classes"])],
    )


def statistics(dataset: "xr.Dataset") -> Statistics:
    return Statistics(*(dataset[name].to_numpy() for name in Statistics._fields))


def moved(statistics: Statistics, layout: Layout, values: np.ndarray, scheme: Scheme) -> Statistics:
    """Return statistics on ``layout``, with a histogram over ``values``, laid out for another scheme."""
    result = Statistics.empty(scheme.layout, len(scheme.values))
    _, old_columns, new_columns = np.intersect1d(values, scheme.values, return_indices=True)
    for key, table in layout.classes.items():
        old, new = layout.span(key), scheme.layout.span(key)
        result.count[new] = statistics.count[old]
        if scheme.layout[key].measured:
            for moment, known in ((result.mean, statistics.mean), (result.squares, statistics.squares)):
                moment[new] = known[old] if table.measured else np.where(result.count[new], np.nan, 0)
        if table.kind == "reward":
            result.histogram[new, new_columns] = statistics.histogram[old, old_columns]
    return result


def save(belief: Belief, priors: Priors, path: str | os.PathLike[str]) -> None:
    import xarray as xr

    from bayes_damdp.files import netcdf

    dataset = to_dataset(belief.scheme, priors, belief.statistics)
    netcdf.save(xr.DataTree(dataset.assign_attrs(netcdf.header("posterior"))), path)


def load(path: str | os.PathLike[str]) -> "xr.Dataset":
    from bayes_damdp.files import netcdf

    return netcdf.load(path, "posterior").to_dataset()
