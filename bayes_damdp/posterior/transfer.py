"""Priors and statistics carried from one layout to another."""

from dataclasses import replace

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure, Layout, Structure
from bayes_damdp.model.kinds import AnyStructure
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Priors, Statistics
from bayes_damdp.priors.block import family
from bayes_damdp.priors.protocol import traits_of
from bayes_damdp.priors.statistics import pool


class NotSufficient(InputError):
    """The statistics that were kept do not hold what another prior needs."""


def extended(present: Priors, layout: Layout, structure: AnyStructure, offered: Priors | None) -> Priors:
    """Return the priors of ``layout``, with the ``offered`` ones for a structure's classes that are new."""
    by_class, families = dict(present.by_class), set(map(family, layout.classes.values()))
    for key, table in present.refine(structure).classes.items():
        if key in layout.classes:
            if table.definition != layout[key].definition:
                raise InputError(f"class {key!r} has other axes or labels than those it was learned with")
            continue
        own = present.of(table)
        learns = traits_of(own).learns
        predicts = family(table) in families if learns == "nodes" else learns == "classes"
        if offered is None and not predicts:
            raise InputError(
                f"the posterior has never seen class {key!r} (node {table.members[0]!r}): "
                "give it a prior with posterior.on(structure, bd.Priors(...))"
            )
        if offered is not None and offered.of(table) is not own and (key in offered.by_class or not predicts):
            by_class[key] = offered.of(table)
    return replace(present, by_class=by_class)


def reads_alike(one: AnyStructure, other: AnyStructure) -> bool:
    """Return whether an episode or a step is the same observations on two structures, sharing apart."""
    if isinstance(one, Structure) and isinstance(other, Structure):
        return one.wiring.fingerprint == other.wiring.fingerprint
    if isinstance(one, FactoredStructure) and isinstance(other, FactoredStructure):
        declared, parts = (
            (one.to_json(), other.to_json()),
            ("states", "actions", "transitions", "rewards", "signals"),
        )
        return all(declared[0][part] == declared[1][part] for part in parts)
    return False


def moved(
    statistics: Statistics, layout: Layout, values: np.ndarray, prior_layout: PriorLayout
) -> Statistics:
    """Return statistics on ``layout``, with a histogram over ``values``, laid out for other priors.

    Nodes' own tables are pooled where those have only their class's.
    """
    new = prior_layout.layout
    target, moments = np.full(layout.size, -1), np.full((2, layout.size), np.nan)
    moments[:, : layout.measured] = statistics.mean, statistics.squares
    for key, table in layout.classes.items():
        if (home := key if key in new.classes else family(table)) in new.classes:
            target[layout.span(key)] = new.cells([home])
        elif statistics.count[layout.span(key)].any():
            raise NotSufficient(f"class {key!r} was not counted node by node, as the new prior needs")
    seen = np.flatnonzero(statistics.count)
    pooled = pool(
        Statistics(statistics.count[seen], moments[0, seen], moments[1, seen], None), target[seen], new.size
    )
    histogram, paid = np.zeros((new.rewards, len(prior_layout.values)), int), seen[seen < layout.rewards]
    _, old_columns, new_columns = np.intersect1d(values, prior_layout.values, return_indices=True)
    np.add.at(histogram, np.ix_(target[paid], new_columns), statistics.histogram[np.ix_(paid, old_columns)])
    result = Statistics(
        pooled.count.astype(int), pooled.mean[: new.measured], pooled.squares[: new.measured], histogram
    )
    uncounted = target[paid[statistics.histogram[paid].sum(1) < statistics.count[paid]]]
    for cells, columns in zip(prior_layout.cells, prior_layout.columns, strict=True):
        if len(columns) and len(missing := np.intersect1d(cells, uncounted)):
            key = new.locate(missing[0])[0].key
            raise NotSufficient(
                f"the rewards of class {key!r} were not counted value by value, as the new prior needs"
            )
    return result
