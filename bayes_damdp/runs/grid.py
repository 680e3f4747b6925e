"""A grid over a document's settings, each axis given by the path to one of them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from bayes_damdp.errors import InputError, unknown

MAX_CELLS = 10_000

# What a result already uses as the name of a dimension, a variable or a group.
TAKEN = {
    *("agent", "seed", "episode", "step", "node", "class", "kind", "cell", "cells", "truth", "vector"),
    *("regret", "reward", "seconds", "concentration", "posteriors", "episodes", "visits", "measure"),
    *("count", "mean", "squares", "histogram", "states", "actions", "rewards", "readings"),
}


class GridAxis(NamedTuple):
    """One axis: the keys that lead to its setting, its values, and their labels in the result."""

    path: tuple[str, ...]
    values: Sequence[Any]
    labels: Sequence[Any]


def axis(path: str, values: Sequence[Any], document: Mapping[str, Any]) -> GridAxis:
    """Return the axis over a dotted path, such as ``priors.paper.transition.concentration``."""
    section, *keys = path.split(".")
    if section not in ("problem", "agents", "priors", "truth"):
        raise unknown("section", section, ["problem", "agents", "priors", "truth"])
    if section in ("agents", "priors") and (not keys or keys[0] not in (document[section] or ())):
        raise unknown(f"name in {section}", keys[0] if keys else "", document[section] or ())
    if not values or "/" in path:
        raise InputError("an axis needs a list of values, and a path without '/'")
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
    labels = list(values) if numeric else [v if isinstance(v, str) else json.dumps(v) for v in values]
    if len(set(labels)) < len(labels):
        raise InputError("a value is repeated")
    return GridAxis((section, *keys), values, labels)


def points(axes: Sequence[GridAxis], document: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield each cell's labels and its document, with the last axis varying fastest."""
    if (count := math.prod(len(one.values) for one in axes)) > MAX_CELLS:
        raise InputError(f"the grid has {count:,} cells, and the limit is {MAX_CELLS:,}")
    names = _names([one.path for one in axes])
    for position in product(*(range(len(one.values)) for one in axes)):
        cell: Any = document
        for one, at in sorted(zip(axes, position, strict=True), key=lambda pair: len(pair[0].path)):
            cell = _with(cell, one.path, one.values[at])
        yield {name: one.labels[at] for name, one, at in zip(names, axes, position, strict=True)}, cell


def _names(paths: Sequence[tuple[str, ...]]) -> list[str]:
    """Name each dimension by as few of its path's last keys as set it apart."""

    def name(path: tuple[str, ...]) -> str:
        for length in range(1, len(path) + 1):
            alone = sum(other[-length:] == path[-length:] for other in paths) == 1
            if (short := "_".join(path[-length:])) not in TAKEN and alone:
                return short
        return "_".join(("grid", *path))

    return list(map(name, paths))


def _with(document: Any, path: Sequence[str], value: Any) -> Any:
    """Return a copy with one setting replaced, leaving alone whatever a YAML alias shares with it."""
    if not path:
        return value
    entries: Any = {"type": document} if isinstance(document, str) else document or {}
    if not isinstance(entries, Mapping):
        raise InputError(f"the grid cannot set {path[0]!r} inside {document!r}")
    if path == ("problem",):  # the settings stay
        value = entries["problem"] | (value if isinstance(value, Mapping) else {"name": value})
    return {**entries, path[0]: _with(entries.get(path[0]), path[1:], value)}
