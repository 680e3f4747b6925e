"""A posterior as the DataTree that ArviZ reads."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from itertools import chain, count
from typing import TYPE_CHECKING

import numpy as np
from numpyro.distributions import Normal

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.keys import generator
from bayes_damdp.model import MAX_AXES, Axis, Episode, Layout, Steps, arrays
from bayes_damdp.model.labels import Label, Space, counted, declared, text
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.predictive import MAX_VALUES, Models, Visits
from bayes_damdp.priors import Labelled
from bayes_damdp.priors.block import family
from bayes_damdp.priors.protocol import HasDensity

if TYPE_CHECKING:
    import xarray as xr

ALWAYS = ("posterior", "prior", "observed_data")
ON_REQUEST = ("posterior_predictive", "log_likelihood", "log_prior")
RESERVED = ("chain", "draw", "sample", "visit")
"""Dimensions that ArviZ or the export needs for itself."""
MAX_PANELS = 40
"""The most that ArviZ draws by default."""

type Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


def to_arviz(
    posterior: Belief,
    prior: Belief,
    episodes: Episode | Steps | None,
    draws: int,
    seed: int,
    groups: Collection[str],
    times: np.ndarray | None = None,
) -> "xr.DataTree":
    """Return the tree that `Posterior.to_arviz` describes."""
    import xarray as xr

    groups = [groups] if isinstance(groups, str) else groups
    for group in set(groups) - {*ALWAYS, *ON_REQUEST}:
        raise unknown("group", group, [*ALWAYS, *ON_REQUEST])
    rng, names = generator(seed), Dimensions(posterior.structure.layout)
    after, before = (
        Sample(belief, arrays.whole(draws, "draws", 1), rng, names) for belief in (posterior, prior)
    )
    observed = _observed(posterior, names)
    tree = {"posterior": after.dataset(after.variables()), "prior": before.dataset(before.variables())}
    if after.diverging is not None:
        tree["sample_stats"] = after.dataset({"diverging": ((), after.diverging)})
    visits = None
    if episodes is not None and {"posterior_predictive", "log_likelihood"} & set(groups):
        visits = Visits(posterior, episodes, times)
        observed |= {"state_index": (("visit",), visits.state), "reward": (("visit",), visits.reward)}
        names.coordinates["visit"] = np.arange(len(visits.node))
    if "log_prior" in groups:
        tree["log_prior"] = after.dataset({"tables": ((), _untied(after.log_prior()))})
    if "log_likelihood" in groups and visits:
        tree["log_likelihood"] = after.dataset(
            {"visits": (("visit",), _untied(visits.log_likelihood(after.models)))}
        )
    elif "log_likelihood" in groups:
        tree["log_likelihood"] = after.dataset({"total": ((), _untied(after.models.log_likelihood()))})
    if "posterior_predictive" in groups:
        single = visits.replicate(after.models, rng) if visits else {}
        replicated = after.replicate(rng) | {name: (("visit",), values) for name, values in single.items()}
        tree["posterior_predictive"] = after.dataset(replicated)
    tree["observed_data"] = names.dataset(observed)
    if "posterior_predictive" in groups:
        tree |= _paired(tree)
    if visits:
        nodes = np.array(coordinate(visits.names))[visits.node]
        tree["constant_data"] = names.dataset(
            {"episode": (("visit",), visits.episode), "node": (("visit",), nodes)}
        )
    return xr.DataTree.from_dict(tree)


def _paired(tree: dict[str, "xr.Dataset"]) -> dict[str, "xr.Dataset"]:
    """Return the groups that ArviZ pairs by name, with the same data variables in each.

    The others become coordinates, which are read in the same way but which ArviZ passes over.
    """
    paired = {name: tree[name] for name in ("observed_data", "posterior_predictive")}
    shown = [name for name, values in tree["posterior_predictive"].items() if values.notnull().any()]
    shown = [name for name in shown if _varies(name, paired.values())] or shown
    shown = sorted(shown, key=lambda name: "visit" not in paired["observed_data"][name].dims)[:MAX_PANELS]
    if "visits" in tree.get("log_likelihood", ()):
        # `az.loo` takes a single likelihood, and `az.loo_pit` one for each observed variable.
        known = {name: paired["posterior_predictive"][name].notnull() for name in ("reward", "state_index")}
        name = next((name for name, where in known.items() if where.all()), "outcome")
        if name == "outcome":
            paid = known["reward"].all(("chain", "draw"))
            paired = {
                group: data.assign(outcome=data["reward"].where(paid, data["state_index"]))
                for group, data in paired.items()
            }
        likelihood, shown = tree["log_likelihood"], [name]
        paired["log_likelihood"] = likelihood.assign({name: likelihood["visits"]})
    return {
        group: data.set_coords([name for name in data.data_vars if name not in shown])
        for group, data in paired.items()
    }


def _varies(name: Hashable, groups: Iterable["xr.Dataset"]) -> bool:
    """Return whether there is anything to check: a node's only state, for one, would get an empty panel."""
    return bool(np.ptp([[float(data[name].min()), float(data[name].max())] for data in groups]) != 0)


class Dimensions:
    """Dimension names for axes, and their coordinates.

    Axes with the same name and labels share a dimension; other labels get ``action_2`` and so on.
    """

    def __init__(self, layout: Layout) -> None:
        self._variants: dict[str, dict[Hashable, str]] = {}
        self.coordinates: dict[str, Sequence[Label] | np.ndarray] = {}
        self.classes = {
            table: self.of(map(Axis, table.dimensions, (axis.labels for axis in table.axes)))
            for table in layout.classes.values()
            if table.members
        }

    def of(self, axes: Iterable[Axis]) -> tuple[str, ...]:
        """Return the dimensions of these axes."""
        found: list[str] = []
        for name, labels in axes:
            found.append(self._dimension(name.replace("/", "_"), declared(labels), found))
        return tuple(found)

    def _dimension(self, name: str, labels: Space, used: Collection[str]) -> str:
        known, written = self._variants.setdefault(name, {}), tuple(map(text, labels))
        variant = (written, len(used)) if known.get(written) in used else written
        if variant not in known:
            numbered = chain([name], (f"{name}_{number}" for number in count(2)))
            known[variant] = next(
                one for one in numbered if one not in self.coordinates and one not in RESERVED
            )
            self.coordinates[known[variant]] = coordinate(labels)
        return known[variant]

    def dataset(self, variables: Variables, **leading: np.ndarray) -> "xr.Dataset":
        """Return a dataset with the coordinates that its variables need, and no state for "ended".

        A variable cannot have a dimension's name, so one called ``state`` becomes ``table_state``.
        """
        import xarray as xr

        used = {dimension for dimensions, _ in variables.values() for dimension in dimensions}
        coordinates = leading | {name: labels for name, labels in self.coordinates.items() if name in used}
        cut = {
            f"table_{name}" if name in coordinates else name: (
                dimensions,
                np.asarray(array)[tuple(slice(len(coordinates[d])) for d in dimensions)],
            )
            for name, (dimensions, array) in variables.items()
        }
        return xr.Dataset(cut, coordinates, {"inference_library": "bayes_damdp"})


class Sample:
    """Draws of a belief as ArviZ has them: in as many chains as its priors ran, or in one."""

    def __init__(self, belief: Belief, draws: int, rng: np.random.Generator, names: Dimensions) -> None:
        self.belief, self.names = belief, names
        ran = [chains.diverging for chains in belief.chains.values()]
        self.chains = len(ran[0]) if ran else 1
        self.draws = min([draws, *(diverging.shape[1] for diverging in ran)])
        self.diverging = np.any([d[:, : self.draws].T.ravel() for d in ran], 0) if ran else None
        if self.chains * self.draws * (size := belief.prior_layout.layout.size) > MAX_VALUES:
            raise InputError(
                f"{self.chains * self.draws:,} draws of {size:,} cells are more than "
                f"{MAX_VALUES:,} numbers: ask for fewer draws"
            )
        for table in (table for table in names.classes if len(table.axes) + 2 > MAX_AXES):
            raise InputError(f"with chains and draws, class {table.name!r} has more than {MAX_AXES} axes")
        self.models = Models(belief, draw_blocks(belief, self.chains * self.draws, rng, in_order=True))

    def dataset(self, variables: Variables) -> "xr.Dataset":
        """Return the dataset of variables whose arrays are led by one axis of all the draws."""
        shaped: Variables = {
            name: (
                ("chain", "draw", *dims),
                array.reshape(self.draws, self.chains, *array.shape[1:]).swapaxes(0, 1),
            )
            for name, (dims, array) in variables.items()
        }
        dataset = self.names.dataset(shaped, chain=np.arange(self.chains), draw=np.arange(self.draws))
        remark = self.belief.fit_approximation
        return dataset.assign_attrs({"approximation": remark} if remark else {})

    def variables(self) -> Variables:
        """Return the priors' own parameters, then the tables and the rewards' standard deviations."""
        variables = self._parameters()
        for table, dimensions in self.names.classes.items():
            variables[table.name] = dimensions, table.completed(self.models.tables[table.signature])
            if (rewards := self.models.rewards.get(table.signature)) is not None:
                sd = np.asarray(rewards.scale if isinstance(rewards, Normal) else rewards.variance**0.5)
                variables[f"sd_{table.name}"] = dimensions, sd if table.fixed is None else sd * ~table.fixed
        return variables

    def _parameters(self) -> Variables:
        """Return each under its own name or, where several priors have one so named, with its class's."""
        blocks = zip(self.belief.prior_layout.blocks, self.models.drawn, strict=True)
        found = [(block, k, v) for block, draw in blocks for k, v in (draw.parameters or {}).items()]
        tables = [table.name for table in self.names.classes]
        uses = Counter([*(name for _, name, _ in found), *tables, *self.names.coordinates])
        variables: Variables = {}
        for block, given, values in found:
            shared = self.belief.prior_layout.declared.layout.classes.get(family(block.classes[0]))
            choices = [given] * (uses[given] == 1) + [
                f"{given}_{one.name}" for one in (shared, block.classes[0]) if one
            ]
            name = next((one for one in choices if one not in variables), choices[-1])
            if isinstance(values, Labelled):
                variables[name] = self.names.of(values.axes), np.asarray(values.values)
            else:
                axes = [Axis(f"{name}_dim_{at}", counted(size)) for at, size in enumerate(values.shape[1:])]
                variables[name] = self.names.of(axes), values
        return variables

    def log_prior(self) -> np.ndarray:
        """Return each draw's log density under the priors."""
        total = np.zeros(self.models.count)
        for prior, draw in zip(self.belief.priors, self.models.drawn, strict=True):
            if not isinstance(prior, HasDensity):
                raise InputError(f"the group log_prior needs a method log_prior on {type(prior).__name__}")
            total += prior.log_prior(draw)
        return total

    def replicate(self, rng: np.random.Generator) -> Variables:
        """Return replicates of the statistics in ``observed_data``."""
        variables: Variables = {}
        for table, dimensions in self.names.classes.items():
            if (values := self.models.replicate(table, rng)) is not None:
                variables[f"{'mean' if table.kind == 'reward' else 'count'}_{table.name}"] = (
                    dimensions,
                    values,
                )
        return variables


def _untied(densities: np.ndarray) -> np.ndarray:
    """Spread by 1e-8 the log densities that are the same in every draw, as a flat prior's or a known row's.

    ArviZ's Pareto smoothing raises an error on equal weights, though those are the easiest case.
    """
    if np.isneginf(densities).all(0).any():
        raise InputError(
            "every draw gives some observation no probability at all, so the priors do not fit the log: "
            "try posterior.with_priors(bd.Priors())"
        )
    spread = np.linspace(-0.5e-8, 0.5e-8, len(densities))
    tied = np.ptp(densities, 0) < 1e-8
    if tied.any():
        densities += np.multiply.outer(spread, tied)
    return densities


def _observed(belief: Belief, names: Dimensions) -> Variables:
    layout, variables = belief.prior_layout.layout, {}
    for table, dimensions in names.classes.items():
        seen = layout.table(belief.statistics.count, table.signature)
        variables[f"count_{table.name}"] = dimensions, seen
        if table.kind == "reward":
            means = layout.table(belief.statistics.mean, table.signature)
            variables[f"mean_{table.name}"] = dimensions, np.where(seen, means, np.nan)
    return variables


def coordinate(labels: Space) -> list[Label]:
    """Return labels as netCDF can hold them: numbers as they are, anything else as text."""
    numeric = all(isinstance(label, int | float) and not isinstance(label, bool) for label in labels)
    return list(labels) if numeric else [text(label) for label in labels]
