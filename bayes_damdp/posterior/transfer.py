"""Priors and statistics carried from one layout to another."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Layout, Network, Record, TableClass
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.growth import Ancestry
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Block, Declaration, Prior, Priors, Statistics
from bayes_damdp.priors import rows as row_log
from bayes_damdp.priors.block import family
from bayes_damdp.priors.documents import is_code, prior_to_text
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.protocol import traits_of
from bayes_damdp.priors.rows import Folded
from bayes_damdp.priors.statistics import pool

if TYPE_CHECKING:
    import xarray as xr

type Variables = dict[str, tuple[list[Hashable], Array]]


class NotSufficient(InputError):
    """The statistics that were kept do not hold what another prior needs."""


class OwnStatistics(NamedTuple):
    """What a `Folding` prior kept of some classes. It serves any prior with the same ``meaning``.

    Code cannot be compared, so a prior that is code must also be the very one, ``counted_by``. A file
    cannot say which that was.
    """

    signatures: list[str]
    meaning: str
    arrays: Folded
    counted_by: Declaration | None = None


class Experience(NamedTuple):
    """All that a posterior has counted, and the ``layout`` and reward ``values`` that it is laid out by."""

    layout: Layout
    values: np.ndarray
    statistics: Statistics
    own: list[OwnStatistics]
    clock: float
    behind: int = 0
    """How many of the observations ``own`` has not seen. A run stores it as it was at the start."""

    @classmethod
    def of(cls, belief: Belief, priors: Priors) -> "Experience":
        """Return what a host's belief under these priors has counted."""
        own = [
            OwnStatistics(
                [table.signature for table in block.classes],
                _meaning(priors, block, prior),
                arrays,
                priors.of(block.classes[0]),
            )
            for block, prior, arrays in zip(
                belief.prior_layout.blocks, belief.priors, belief.folded, strict=True
            )
            if arrays
        ]
        clock = 0.0 if belief.clock is None else float(belief.clock)
        return cls(belief.prior_layout.layout, belief.prior_layout.values, belief.statistics, own, clock)


def with_own_statistics(dataset: "xr.Dataset", experience: Experience) -> "xr.Dataset":
    """Return a posterior's dataset with the statistics that its priors keep for themselves, if any do."""
    if not experience.own:
        return dataset
    variables = _own_variables(experience, "")
    parts = [[own.signatures, own.meaning, list(own.arrays)] for own in experience.own]
    return dataset.assign(variables).assign_attrs(
        own_statistics=json.dumps(parts),
        clock=experience.clock,
        own_observations=int(experience.statistics.count.sum()),
    )


def own_statistics(dataset: "xr.Dataset", prefix: str = "") -> tuple[list[OwnStatistics], float, int]:
    """Undo `with_own_statistics`: return the last three fields of an `Experience`."""
    own = [
        OwnStatistics(
            signatures, meaning, {name: dataset[f"{prefix}own{number}_{name}"].to_numpy() for name in names}
        )
        for number, (signatures, meaning, names) in enumerate(
            json.loads(dataset.attrs.get("own_statistics", "[]"))
        )
    ]
    total = int(dataset["count"].sum())
    return (
        own,
        float(dataset.attrs.get("clock", 0)),
        total - int(dataset.attrs.get("own_observations", total)),
    )


def with_completed(dataset: "xr.Dataset", completed: list[Experience]) -> "xr.Dataset":
    """Return a posterior's dataset with what each of its completed logs counted, if it has any."""
    variables: Variables = {}
    for name, *parts in zip(Statistics._fields, *(one.statistics for one in completed), strict=True):
        variables |= (
            {f"completed_{name}": (["completed", *dataset[name].dims], np.stack(parts))} if parts else {}
        )
    for number, one in enumerate(completed):
        variables |= _own_variables(one, f"completed{number}_")
    return dataset.assign(variables)


def completed_in(dataset: "xr.Dataset", seen: Experience) -> Iterator[Experience]:
    """Undo `with_completed`, given the dataset's own experience."""
    for number in range(dataset.sizes.get("completed", 0)):
        statistics = Statistics(
            *(dataset[f"completed_{name}"].to_numpy()[number] for name in Statistics._fields)
        )
        yield seen._replace(statistics=statistics, own=own_statistics(dataset, f"completed{number}_")[0])


def _own_variables(experience: Experience, prefix: str) -> Variables:
    arrays = {
        f"{prefix}own{number}_{name}": array
        for number, own in enumerate(experience.own)
        for name, array in own.arrays.items()
    }
    return {name: ([f"{name}_{axis}" for axis in range(one.ndim)], one) for name, one in arrays.items()}


def _meaning(priors: Priors, block: Block, prior: Prior) -> str:
    return "rows" if traits_of(prior).folds == "rows" else prior_to_text(priors.of(block.classes[0]))


def extended(
    present: Priors, layout: Layout, structure: Network, offered: Priors | None, grown: Ancestry
) -> Priors:
    """Return the priors of ``layout``, with the ``offered`` ones for a structure's classes that are new.

    A class that has ``grown`` from another has that one's prior, unless another is offered.
    """
    inherited: dict[Label, Declaration] = {
        new: present.by_class[old] for new, olds in grown.items() for old in olds if old in present.by_class
    }
    present = replace(present, by_class={**present.by_class, **inherited}).for_roots(structure)
    by_class, families = dict(present.by_class), set(map(family, layout.classes.values()))
    for key, table in present.refine(structure).layout.classes.items():
        has_grown = key in grown or family(table) in grown
        if key in layout.classes and not has_grown:
            if table.definition != layout[key].definition:
                raise InputError(
                    f"class {table.name!r} has other axes or labels than those it was learned with"
                )
            continue
        own = present.of(table)
        learns = traits_of(own).learns
        predicts = has_grown or family(table) in families if learns == "nodes" else learns == "classes"
        if offered is None and not (predicts or has_grown):
            raise InputError(
                f"the posterior has never seen class {table.name!r} (node {table.members[0]!r}): "
                "give it a prior with posterior.on(structure, bd.Priors(...))"
            )
        if offered is not None and offered.of(table) is not own and (key in offered.by_class or not predicts):
            by_class[key] = offered.of(table)
    return replace(present, by_class=by_class)


def without_double_counting(grown: Ancestry, priors: Priors, layout: Layout, structure: Network) -> Ancestry:
    """Return the ancestry in which a prior that links its classes meets each observation once."""

    def linking(table: TableClass) -> Declaration | None:
        return prior if traits_of(prior := priors.of(table)).learns == "classes" else None

    here = structure.layout.classes
    met = {
        (key, id(linking(table))) for key, table in here.items() if key in layout.classes and key not in grown
    }
    kept: Ancestry = {}
    for new, olds in grown.items():
        prior = linking(here[new])
        kept[new] = {old: at for old, at in olds.items() if prior is None or (old, id(prior)) not in met}
        met |= {(old, id(prior)) for old in olds}
    return kept


def carried(experience: Experience, fresh: Belief, priors: Priors, grown: Ancestry, trusting: bool) -> Belief:
    """Return an unobserved belief with experience that was laid out for another, or raise `NotSufficient`.

    If ``trusting``, a prior that is code is taken to be the one that a file's statistics were counted by.
    """
    source, target = _routes(experience, fresh.prior_layout.layout, grown)
    belief = replace(fresh, statistics=_moved(experience, source, target, fresh.prior_layout))
    if fresh.clock is None:
        return belief
    folded = [
        empty and _own(experience, source, target, fresh, number, priors, trusting)
        for number, empty in enumerate(fresh.folded)
    ]
    return replace(belief, folded=tuple(folded), clock=np.array(experience.clock))


def caught_up(belief: Belief, later: Record | None, behind: int) -> Belief:
    """Return a belief whose priors' own statistics have seen its last observations too, the ``later``."""
    if not (belief.folds and behind):
        return belief
    after = belief if later is None else belief.observe(later)
    if after.statistics.count.sum() - belief.statistics.count.sum() != behind:
        raise NotSufficient("a prior needs single observations")
    return replace(after, statistics=belief.statistics)


def _routes(experience: Experience, new: Layout, grown: Ancestry) -> tuple[np.ndarray, np.ndarray]:
    """Return the observed entries, and where each goes. Nodes' own tables are pooled if they must be."""
    layout, count = experience.layout, experience.statistics.count
    routes = [(old, new.offsets[key] + at) for key, olds in grown.items() for old, at in olds.items()]
    ancestors = {old for old, _ in routes}
    for key, table in layout.classes.items():
        if (home := key if key in new.classes else family(table)) in new.classes and home not in grown:
            routes.append((key, new.cells([home])))
        elif key not in ancestors and count[layout.span(key)].any():
            raise NotSufficient(f"class {table.name!r} was not counted node by node, as the new prior needs")
    none = np.zeros(0, int)
    source = np.concatenate([none, *(layout.cells([key]) for key, _ in routes)])
    return source[count[source] > 0], np.concatenate([none, *(at for _, at in routes)])[count[source] > 0]


def _moved(experience: Experience, source: np.ndarray, target: np.ndarray, to: PriorLayout) -> Statistics:
    (layout, values, seen, *_), new = experience, to.layout
    moments = np.full((2, layout.size), np.nan)
    moments[:, : layout.measured] = seen.mean, seen.squares
    pooled = pool(
        Statistics(seen.count[source], moments[0, source], moments[1, source], None), target, new.size
    )
    paid, goes = source[source < layout.rewards], target[source < layout.rewards]
    histogram = np.zeros((new.rewards, len(to.values)), int)
    _, old_columns, new_columns = np.intersect1d(values, to.values, return_indices=True)
    np.add.at(histogram, np.ix_(goes, new_columns), seen.histogram[np.ix_(paid, old_columns)])
    uncounted = goes[seen.histogram[paid].sum(1) < seen.count[paid]]
    for cells, columns in zip(to.cells, to.columns, strict=True):
        if len(columns) and len(missing := np.intersect1d(cells, uncounted)):
            raise NotSufficient(
                f"the rewards of class {new.locate(missing[0])[0].name!r} were not counted value by value, "
                "as the new prior needs"
            )
    return Statistics(
        pooled.count.astype(int), pooled.mean[: new.measured], pooled.squares[: new.measured], histogram
    )


def _own(
    experience: Experience,
    source: np.ndarray,
    target: np.ndarray,
    fresh: Belief,
    number: int,
    priors: Priors,
    trusting: bool,
) -> Folded:
    """Return the statistics that one block's prior keeps for itself."""
    block, prior, own = fresh.prior_layout.blocks[number], fresh.priors[number], dict(fresh.folded[number])
    goes, local = np.full(experience.layout.size, -1), np.full(fresh.prior_layout.layout.size, -1)
    local[fresh.prior_layout.cells[number]] = np.arange(block.size)
    source, target = source[local[target] >= 0], local[target][local[target] >= 0]
    goes[source], folds = target, traits_of(prior).folds
    meaning, declaration, covered = _meaning(priors, block, prior), priors.of(block.classes[0]), 0
    comparable = folds == "rows" or not is_code(declaration, block.classes)
    for signatures, said, arrays, counted_by in experience.own:
        same = trusting if counted_by is None else counted_by is declaration
        if said != meaning or not (comparable or same):
            continue
        if folds is None and signatures == [table.signature for table in block.classes]:
            return arrays
        if (at := goes[experience.layout.cells(signatures)]).max() < 0:
            continue
        if folds == "rows":
            rows = row_log.logged(arrays)
            own = row_log.appended(own, rows._replace(cell=at[rows.cell]))
        elif folds == "entries" and len(np.unique(target)) == len(target):
            own = {name: part.copy() for name, part in own.items()}
            for name, part in own.items():
                part[at[at >= 0]] = arrays[name][at >= 0]
        else:
            continue
        covered += int(np.count_nonzero(at >= 0))
    if covered < len(source):
        name = type(declaration).__name__
        raise NotSufficient(f"the {name} prior of class {block.classes[0].name!r} needs single observations")
    return own
