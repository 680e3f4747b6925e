"""What is known about a structure's tables."""

import os
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.planning.keys import as_key
from bayes_damdp.posterior import checks, storage
from bayes_damdp.posterior.belief import Belief, cells_of
from bayes_damdp.posterior.export import to_arviz
from bayes_damdp.posterior.logs import read_log
from bayes_damdp.priors import Priors, Statistics
from bayes_damdp.structure import DAMDP, Layout, Structure, TableClass

if TYPE_CHECKING:
    import xarray as xr


class Posterior:
    """Priors and the statistics of everything observed, keyed by class. It never changes.

    Get one from `fit`, `posterior_of` or `Learner.posterior`. ``Posterior(structure, priors)`` is the
    one that has observed nothing.

    Attributes
    ----------
    structure
        The structure that it draws models for.
    priors
        The priors, as declared.
    layout
        The structure's classes, and those learned on other structures before `on`.
    whole
        The belief over every cell, in float64 on the host.
    """

    def __init__(
        self,
        structure: Structure,
        priors: Priors | None = None,
        elsewhere: Iterable[TableClass] = (),
    ) -> None:
        if not isinstance(structure, Structure):
            raise InputError(
                f"expected a Structure, such as problem.structure, not {type(structure).__name__}"
            )
        if not isinstance(priors, Priors | None):
            raise InputError(f"expected bd.Priors(transition=..., reward=...), not {type(priors).__name__}")
        self.structure, self.priors = structure, priors or Priors()
        self.elsewhere = tuple(elsewhere)
        self.layout = (
            Layout([*structure.classes.values(), *self.elsewhere]) if self.elsewhere else structure.layout
        )
        self.whole = Belief.unobserved(structure, self.layout, self.priors)

    @property
    def statistics(self) -> Statistics:
        """What was observed, per cell of ``layout``."""
        return self.whole.statistics

    def __repr__(self) -> str:
        return (
            f"Posterior({len(self.structure.classes)} classes, {self.statistics.count.sum():,} observations)"
        )

    def belief(self) -> Belief:
        """Return the form that an agent carries, which draws only contexts that can occur or have."""
        drawn = []
        for key, table in self.layout.classes.items():
            seen = self.statistics.count[self.layout.span(key)].reshape(-1, table.outcomes).any(1)
            drawn.append(np.repeat(table.possible.ravel() | seen, table.outcomes))
        belief = Belief.unobserved(self.structure, self.layout, self.priors, np.concatenate(drawn))
        return jax.device_put(replace(belief, statistics=self.statistics))

    def with_statistics(self, statistics: Statistics) -> "Posterior":
        """Return the posterior with these statistics instead, once they are checked against the priors."""
        count, mean, squares, histogram = statistics
        wide = Statistics(
            np.array(count, int), np.array(mean, float), np.array(squares, float), np.array(histogram, int)
        )
        posterior = copy(self)
        posterior.whole = replace(self.whole, statistics=wide)
        checks.check(posterior.whole)
        return posterior

    def update(self, log: pd.DataFrame) -> "Posterior":
        """Return the posterior after more episodes; see `fit` for the log's form."""
        return self.with_statistics(self.whole.observe(read_log(self.structure, log)).statistics)

    def on(self, structure: Structure, priors: Priors | None = None) -> "Posterior":
        """Return what is known, applied to another structure whose classes have the same keys.

        A class that the posterior has never seen is an error, unless ``priors`` gives it one.
        """
        by_class = dict(self.priors.by_class)
        for key, table in structure.classes.items():
            if key in self.layout.classes:
                if table.definition != self.layout[key].definition:
                    raise InputError(f"class {key!r} has other axes or labels than those it was learned with")
            elif priors is None:
                raise InputError(
                    f"the posterior has never seen class {key!r} (node {table.members[0]!r}): "
                    "give it a prior with posterior.on(structure, bd.Priors(...))"
                )
            elif key in priors.by_class or priors is not self.priors:
                by_class[key] = priors.by_class.get(key, getattr(priors, table.kind))
        others = (table for key, table in self.layout.classes.items() if key not in structure.classes)
        elsewhere = [replace(table, members=()) for table in others]
        fresh = Posterior(structure, replace(self.priors, by_class=by_class), elsewhere)
        return fresh.with_statistics(
            storage.moved(self.statistics, self.layout, self.whole.scheme.values, fresh.whole.scheme)
        )

    def mean(self) -> DAMDP:
        """Return the model made of each table's expectation."""
        return DAMDP.from_vector(self.structure, self.whole.mean())

    def sample(self, key: jax.Array | int) -> DAMDP:
        """Draw a model, with its rewards' noise, using a JAX key or a whole number as the seed."""
        parts, distributions = _draw(self.whole, as_key(key)), {}
        for block, drawn in zip(self.whole.scheme.blocks, parts, strict=True):
            if hasattr(drawn, "log_prob"):
                fields = {name: block.split(getattr(drawn, name)) for name in drawn.arg_constraints}
                for name in (table.key for table in block.classes if table.members):
                    distributions[name] = type(drawn)(
                        **{f: fields[f][name] for f in fields}, validate_args=False
                    )
        vector = self.whole.scheme.assemble([np.asarray(cells_of(drawn)) for drawn in parts])
        return DAMDP.from_vector(self.structure, vector, distributions)

    def draw_vectors(self, draws: int, seed: int) -> jax.Array:
        """Draw model vectors, one per row."""
        return _draw_vectors(self.whole, jax.random.split(as_key(seed), draws))

    def to_arviz(self, draws: int = 1000, *, seed: int = 0) -> "xr.DataTree":
        """Return independent draws for ArviZ.

        The groups are ``posterior``, ``prior`` and ``observed_data``. Each class is a variable named
        by its key, with the labels as coordinates.
        """
        return to_arviz(self.whole, draws, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file for `load_posterior`."""
        storage.save(self.whole, self.priors, path)


def load_posterior(path: str | os.PathLike[str], priors: Priors | None = None) -> Posterior:
    """Read a posterior that `Posterior.save` wrote. Priors that are not built in must be given again."""
    return from_dataset(storage.load(path), priors)


def from_dataset(dataset: "xr.Dataset", priors: Priors | None = None) -> Posterior:
    """Return the posterior in a dataset of `storage.to_dataset`."""
    structure, stored_priors, elsewhere = storage.declarations(dataset, priors)
    fresh = Posterior(structure, stored_priors, elsewhere)
    return fresh.with_statistics(
        storage.moved(
            storage.statistics(dataset), fresh.layout, dataset["reward_value"].values, fresh.whole.scheme
        )
    )


def starting_from(structure: Structure, priors: Priors | Posterior | None) -> Posterior:
    """Return the posterior that learning on ``structure`` starts from."""
    return priors.on(structure) if isinstance(priors, Posterior) else Posterior(structure, priors)


def fit(structure: Structure, log: pd.DataFrame, priors: Priors | Posterior | None = None) -> Posterior:
    """Return the posterior given logged episodes.

    Parameters
    ----------
    structure
        The graph and its classes.
    log
        One row per episode and node, in any order, with columns ``episode``, ``node``, ``state``,
        ``action`` and ``reward``.
    priors
        Priors, or an earlier posterior to continue from. None means the default priors.
    """
    return starting_from(structure, priors).update(log)


_draw: Any = jax.jit(Belief.draw)


@jax.jit
def _draw_vectors(belief: Belief, keys: jax.Array) -> jax.Array:
    return jax.lax.map(belief.sample, keys)
