"""What is known about a structure's tables."""

import os
from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.planning.keys import as_key
from bayes_damdp.posterior import checks, storage
from bayes_damdp.posterior.belief import Belief, Scheme
from bayes_damdp.posterior.draws import draw_blocks, generator
from bayes_damdp.posterior.export import to_arviz
from bayes_damdp.posterior.logs import LogCounts, LogSource, parse_log
from bayes_damdp.posterior.trajectories import parse_trajectory
from bayes_damdp.posterior.transfer import NotSufficient, moved
from bayes_damdp.priors import Block, Draw, Priors, Statistics
from bayes_damdp.priors.block import family
from bayes_damdp.priors.draw import as_draw, reward_distributions
from bayes_damdp.structure import Episode, FactoredStructure, Layout, Steps, Structure, TableClass
from bayes_damdp.structure.kinds import AnyStructure, model_from_vector

if TYPE_CHECKING:
    import xarray as xr


class Posterior:
    """Priors and the statistics of everything observed, keyed by class. It never changes.

    Get one from `fit`, `posterior_of` or `Learner.posterior`. ``Posterior(structure, priors)`` is the
    one that has observed nothing.

    Attributes
    ----------
    structure
        The structure that it draws models for. Under a per-node prior such as `Hierarchical`, it has a
        table for each node.
    declared
        The structure as it was given.
    priors
        The priors, as declared.
    layout
        The structure's classes, and those learned on other structures before `on`.
    episodes
        The single observations made on this graph, one episode per row; None if they were not kept.
    log_counts
        How many rows of its logs were used and dropped; None if it read no log.
    """

    episodes: Episode | None = None
    log_counts: LogCounts | None = None

    def __init__(
        self,
        structure: AnyStructure,
        priors: Priors | None = None,
        elsewhere: Iterable[TableClass] = (),
    ) -> None:
        _check_kinds(structure, priors)
        self.declared: Any = structure
        self.priors, self.elsewhere = priors or Priors(), tuple(elsewhere)
        self.structure = self.priors.refine(structure)
        classes = [*self.structure.classes.values(), *self.elsewhere]
        self.layout = Layout(classes) if self.elsewhere else self.structure.layout
        self._counted = Belief.unobserved(self.structure, self.declared, self.layout, self.priors)

    @property
    def statistics(self) -> Statistics:
        """What was observed, per cell of ``layout``."""
        return self._counted.statistics

    @property
    def scheme(self) -> Scheme:
        """How the cells of ``layout`` divide among the priors."""
        return self._counted.scheme

    @cached_property
    def whole(self) -> Belief:
        """The belief over every cell, in float64 on the host.

        Priors that need MCMC run it when this is first used, and raise `NotConverged` if it fails.
        """
        return self._refitted.converged()

    @cached_property
    def _refitted(self) -> Belief:
        needed = any(hasattr(prior, "refit") for prior in self._counted.priors)
        return self._counted.refit(as_key(0)) if needed else self._counted

    def __repr__(self) -> str:
        log = f"; from logs of {self.log_counts}" if self.log_counts else ""
        seen = self.statistics.count.sum()
        return f"Posterior({len(self.structure.classes)} classes, {seen:,} observations{log})"

    def belief(self) -> Belief:
        """Return the form that an agent carries, which draws only contexts that can occur or have."""
        drawn = []
        for key, table in self.layout.classes.items():
            seen = self.statistics.count[self.layout.span(key)].reshape(-1, table.outcomes).any(1)
            drawn.append(np.repeat(table.possible.ravel() | seen, table.outcomes))
        belief = Belief.unobserved(
            self.structure, self.declared, self.layout, self.priors, np.concatenate(drawn)
        )
        belief = replace(belief, statistics=self.statistics)
        return jax.device_put(
            belief.refit(as_key(0), in_loop=True).converged() if self.statistics.count.any() else belief
        )

    def _with(self, **attributes: Any) -> "Posterior":
        posterior = copy(self)
        vars(posterior).update(attributes)
        if "_counted" in attributes:
            for cached in "whole", "_refitted":
                vars(posterior).pop(cached, None)
        return posterior

    def with_statistics(self, statistics: Statistics) -> "Posterior":
        """Return the posterior with these statistics instead, once they are checked against the priors."""
        count, mean, squares, histogram = statistics
        wide = Statistics(
            np.array(count, int), np.array(mean, float), np.array(squares, float), np.array(histogram, int)
        )
        counted = replace(self._counted, statistics=wide)
        checks.check_support(counted)
        return self._with(_counted=counted)

    def keeping(self, episodes: Episode | None) -> "Posterior":
        """Return the posterior with the episodes that its statistics came from attached, not counted."""
        return self._with(episodes=None if episodes is None else _joined(episodes))

    def prior(self) -> "Posterior":
        """Return what was believed before anything was observed."""
        nothing = replace(self._counted, statistics=jax.tree.map(np.zeros_like, self.statistics))
        return self._with(_counted=nothing, episodes=None, log_counts=None)

    def observe(self, episodes: Episode) -> "Posterior":
        """Return the posterior after more episodes, given as arrays of positions that are not checked."""
        episodes = _joined(episodes)
        return self.with_statistics(self._counted.observe(episodes).statistics)._also_keeping(episodes)

    def update(self, log: LogSource) -> "Posterior":
        """Return the posterior after more episodes; see `fit` for the log's form."""
        parse = parse_trajectory if isinstance(self.structure, FactoredStructure) else parse_log
        parsed: Any = parse(self.structure, log)
        with parsed.blaming():
            posterior = self.with_statistics(self._counted.observe(parsed.rows).statistics)
            checks.check_reward_ranges(posterior)
        counts = (self.log_counts or LogCounts()) + parsed.counts
        return posterior._also_keeping(parsed.episodes)._with(log_counts=counts)

    def _also_keeping(self, episodes: Episode | None) -> "Posterior":
        if episodes is None or self.episodes is None:
            return self._with(episodes=episodes)
        return self._with(episodes=_joined(self.episodes, episodes))

    def with_priors(self, priors: Priors) -> "Posterior":
        """Return the posterior that other priors give for the same observations, without reading a log.

        A prior that needs more than the statistics hold, such as counts per node or per reward value, is
        served from the kept `episodes`. Without those it is an error.
        """
        fresh = Posterior(self.declared, priors, self.elsewhere)._with(
            episodes=self.episodes, log_counts=self.log_counts
        )
        return fresh._filled(self.statistics, self.layout, self.scheme.values)

    def _filled(self, statistics: Statistics, layout: Layout, values: np.ndarray) -> "Posterior":
        """Return this unobserved posterior with statistics that were laid out for another."""
        try:
            return self.with_statistics(moved(statistics, layout, values, self.scheme))
        except NotSufficient as error:
            counted = None if self.episodes is None else self._counted.observe(self.episodes).statistics
            if counted is None or counted.count.sum() != statistics.count.sum():
                raise InputError(f"{error}, and not all the episodes were kept: fit the log again") from None
        return self.with_statistics(counted)

    def on(self, structure: AnyStructure, priors: Priors | None = None) -> "Posterior":
        """Return what is known, applied to another structure whose classes have the same keys.

        A class that the posterior has never seen is an error, unless ``priors`` gives it one. Where its
        present prior can predict it (`Regression`, `NumPyro`, or `Hierarchical` for a new node of a known
        class), it keeps that one, unless ``priors.by_class`` names it.
        """
        _check_kinds(structure, priors)
        if structure in (self.declared, self.structure):
            return self
        by_class, families = dict(self.priors.by_class), set(map(family, self.layout.classes.values()))
        for key, table in self.priors.refine(structure).classes.items():
            own = self.priors.of(table)
            predicts = (
                family(table) in families
                if getattr(own, "per_node", False)
                else getattr(own, "shares", False)
            )
            if key in self.layout.classes:
                if table.definition != self.layout[key].definition:
                    raise InputError(f"class {key!r} has other axes or labels than those it was learned with")
            elif priors is None and not predicts:
                raise InputError(
                    f"the posterior has never seen class {key!r} (node {table.members[0]!r}): "
                    "give it a prior with posterior.on(structure, bd.Priors(...))"
                )
            elif (
                priors is not None
                and priors.of(table) is not own
                and (key in priors.by_class or not predicts)
            ):
                by_class[key] = priors.of(table)
        extended = replace(self.priors, by_class=by_class)
        here = extended.refine(structure).classes
        elsewhere = [
            replace(table, members=()) for key, table in self.layout.classes.items() if key not in here
        ]
        fresh = Posterior(structure, extended, elsewhere)._with(log_counts=self.log_counts)
        return fresh._filled(self.statistics, self.layout, self.scheme.values)

    def mean(self) -> Any:
        """Return the model made of each table's expectation."""
        return model_from_vector(self.structure, self.whole.mean())

    def sample(self, key: jax.Array | int) -> Any:
        """Draw a model, with its rewards' noise, using a JAX key or a whole number as the seed."""
        parts, distributions = jax.device_get(_draw(self.whole, as_key(key))), dict[str, Any]()
        for block, draw in zip(self.scheme.blocks, parts, strict=True):
            distributions |= reward_distributions(block, draw)
        here = {name: one for name, one in distributions.items() if name in self.structure.classes}
        model = model_from_vector(self.structure, self.scheme.assemble([draw.cells for draw in parts]), here)
        model.drawn = True
        return model

    def draw_vectors(self, draws: int, seed: int) -> np.ndarray:
        """Draw model vectors, one per row."""
        return self.scheme.assemble(
            [draw.cells.T for draw in draw_blocks(self.whole, draws, generator(seed))]
        ).T

    def log_evidence(self) -> pd.Series:
        """Return the log marginal likelihood of what each class observed, in float64; its sum is the total.

        Classes that share parameters have one entry, named by their keys joined with " + ". `Known`
        rewards have no likelihood, so add 0. It is an error if a prior has no closed form for it.
        """
        parts = []
        for prior, classes in self.priors.groups(self.layout.classes.values()):
            together = getattr(prior, "shares", False) or getattr(prior, "per_node", False)
            parts += [
                (prior, Block(tables)) for tables in ([classes] if together else [[c] for c in classes])
            ]
        blocks, bound = [block for _, block in parts], [prior.bind(block) for prior, block in parts]
        seen, evidence = (
            Scheme(self.structure, self.declared, self.layout, blocks, bound).divide(self.statistics),
            {},
        )
        for (prior, block), one, statistics in zip(parts, bound, seen, strict=True):
            name = " + ".join(table.key for table in block.classes)
            if not hasattr(one, "log_evidence"):
                raise InputError(
                    f"{type(prior).__name__} has no closed-form evidence for class {block.classes[0].key!r}: "
                    "compare models with az.compare instead"
                )
            evidence[name] = one.log_evidence(statistics)
        return pd.Series(evidence, name="log_evidence").rename_axis("class")

    def to_arviz(
        self, draws: int = 1000, *, seed: int = 0, groups: Collection[str] = (), check: bool = True
    ) -> "xr.DataTree":
        """Return draws for ArviZ. Each class is a variable named by its key, with the labels as coordinates.

        Parameters
        ----------
        draws
            Draws per chain. Conjugate priors give one chain of independent draws. Where a prior ran MCMC
            there are four chains, no longer than it ran them, and ``sample_stats`` has their divergences.
        seed
            The seed of the draws.
        groups
            Which to add to ``posterior``, ``prior`` and ``observed_data``:

            - ``"posterior_predictive"``: new counts and average rewards in the observed contexts and,
              if `episodes` were kept, a new state and reward for each visit (a node in an episode).
            - ``"log_likelihood"``: one term per visit, for ``az.loo``. If no episodes were kept, only
              the total, which is enough for ``az.psense_summary``.
            - ``"log_prior"``.
        check
            False gives even chains that did not converge, to find out why.
        """
        belief = self.whole if check else self._refitted
        return to_arviz(belief, self.prior()._counted, self.episodes, draws, seed, groups)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file for `load_posterior`."""
        dataset = storage.to_dataset(self.scheme, self.priors, self.statistics)
        storage.save(storage.with_log(dataset, self.episodes, self.log_counts), path)


def load_posterior(path: str | os.PathLike[str], priors: Priors | None = None) -> Posterior:
    """Read a posterior that `Posterior.save` wrote. Priors that are code must be given again."""
    from bayes_damdp.files import netcdf

    dataset = storage.load(path)
    with netcdf.decoding(path):
        return from_dataset(dataset, priors)


def from_dataset(dataset: "xr.Dataset", priors: Priors | None = None) -> Posterior:
    """Return the posterior in a dataset of `storage.to_dataset`."""
    stored = storage.read(dataset)
    fresh = Posterior(stored.structure, priors or storage.read_priors(dataset), stored.elsewhere)
    fresh = fresh._with(episodes=stored.episodes, log_counts=stored.log_counts)
    return fresh._filled(stored.statistics, stored.layout, stored.values)


def starting_from(structure: AnyStructure, priors: Priors | Posterior | None) -> Posterior:
    """Return the posterior that learning on ``structure`` starts from."""
    return priors.on(structure) if isinstance(priors, Posterior) else Posterior(structure, priors)


def fit(structure: AnyStructure, log: LogSource, priors: Priors | Posterior | None = None) -> Posterior:
    """Return the posterior given logged episodes.

    Parameters
    ----------
    structure
        The graph and its classes.
    log
        A DataFrame or a file with one row per episode and node, in any order, and columns
        ``episode``, ``node``, ``state``, ``action`` and ``reward``. For a `FactoredStructure`, one row
        per step, with a column for each variable and reward term, and optionally ``step``.
    priors
        Priors, or an earlier posterior to continue from. None means the default priors.
    """
    return starting_from(structure, priors).update(log)


def _check_kinds(structure: object, priors: object) -> None:
    if not isinstance(structure, Structure | FactoredStructure):
        raise InputError(f"expected a Structure, such as problem.structure, not {type(structure).__name__}")
    if not isinstance(priors, Priors | None):
        raise InputError(f"expected bd.Priors(transition=..., reward=...), not {type(priors).__name__}")


@jax.jit
def _draw(belief: Belief, key: jax.Array) -> list[Draw]:
    return [as_draw(drawn) for drawn in belief.draw(key)]


def _joined(*batches: Any) -> Any:
    """Return episodes with any leading axes as NumPy arrays with one row each."""

    def rows(batch: Episode, field: str) -> np.ndarray:
        array = getattr(batch, field)
        array = np.full(np.shape(batch.states), np.nan) if array is None else np.asarray(array)
        return array.reshape(-1, array.shape[-1])

    if isinstance(batches[0], Steps):
        return Steps(*(np.concatenate([rows(b, field) for b in batches]) for field in Steps._fields))
    read = any(batch.readings is not None for batch in batches)
    return Episode(
        *(np.concatenate([rows(b, field) for b in batches]) for field in Episode._fields[: 3 + read])
    )
