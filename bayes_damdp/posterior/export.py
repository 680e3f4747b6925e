"""A posterior as the DataTree that ArviZ reads."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.planning.keys import as_key
from bayes_damdp.posterior.belief import Belief, cells_of
from bayes_damdp.structure import Layout, arrays
from bayes_damdp.structure.labels import Space, text

if TYPE_CHECKING:
    import xarray as xr


def to_arviz(belief: Belief, draws: int, seed: int) -> "xr.DataTree":
    """Return the groups ``posterior``, ``prior`` and ``observed_data``."""
    import xarray as xr

    draws = arrays.whole(draws, "draws", 1)
    layout, statistics = belief.scheme.layout, belief.statistics
    dimensions, coordinates = name_axes(belief.structure.layout)

    def dataset(tables: dict[str, tuple[str, np.ndarray]], leading: dict[str, Any]) -> xr.Dataset:
        variables = {name: ((*leading, *dimensions[key]), table) for name, (key, table) in tables.items()}
        return xr.Dataset(variables, coordinates | leading, {"inference_library": "bayes_damdp"})

    def sampled(belief: Belief, key: jax.Array) -> xr.Dataset:
        tables = {}
        for block, parts in zip(
            belief.scheme.blocks, _draw(belief, jax.random.split(key, draws)), strict=True
        ):
            for pattern, part in zip(("{}", "sd({})"), parts, strict=False):
                for key_, table in block.split(np.asarray(part).T).items():
                    if key_ in dimensions:
                        tables[pattern.format(key_)] = key_, np.moveaxis(table, -1, 0)[None]
        return dataset(tables, {"chain": [0], "draw": np.arange(draws)})

    observed = {f"count({key})": (key, layout.table(statistics.count, key)) for key in dimensions}
    for key in belief.structure.reward_range:
        average = np.where(layout.table(statistics.count, key), layout.table(statistics.mean, key), np.nan)
        observed[f"mean({key})"] = key, average
    unobserved = replace(belief, statistics=jax.tree.map(np.zeros_like, statistics))
    for_posterior, for_prior = jax.random.split(as_key(seed))
    return xr.DataTree.from_dict(
        {
            "posterior": sampled(belief, for_posterior),
            "prior": sampled(unobserved, for_prior),
            "observed_data": dataset(observed, {}),
        }
    )


def name_axes(layout: Layout) -> tuple[dict[str, tuple[str, ...]], dict[str, Any]]:
    """Return each class's dimension names, and their coordinates.

    Axes with the same name and labels share a dimension; other labels get ``action_2`` and so on.
    """
    variants: dict[str, dict[Space, str]] = {}
    dimensions = {}
    for key, table in layout.classes.items():
        for name, labels in table.axes:
            known = variants.setdefault(name, {})
            known.setdefault(labels, f"{name}_{len(known) + 1}" if known else name)
        dimensions[key] = tuple(variants[name][labels] for name, labels in table.axes)
    coordinates = {name: coordinate(labels) for known in variants.values() for labels, name in known.items()}
    return dimensions, coordinates


def coordinate(labels: Space) -> list[Any]:
    """Return labels as netCDF can hold them: numbers as they are, anything else as text."""
    numeric = all(isinstance(label, int | float) and not isinstance(label, bool) for label in labels)
    return list(labels) if numeric else [text(label) for label in labels]


@jax.jit
def _draw(belief: Belief, keys: jax.Array) -> list[tuple[jax.Array, ...]]:
    """Return each block's cells and, where its prior draws one, the rewards' standard deviation."""

    def one(key: jax.Array) -> list[tuple[jax.Array, ...]]:
        parts = belief.draw(key)
        return [(cells_of(p), jnp.sqrt(p.variance)) if hasattr(p, "log_prob") else (p,) for p in parts]

    return jax.lax.map(one, keys)
