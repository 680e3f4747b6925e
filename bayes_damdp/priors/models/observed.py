"""The observations of several classes as one NumPyro distribution."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from bayes_damdp.model import Observations, TableClass
from bayes_damdp.model.functions.tabulating import recorded
from bayes_damdp.priors import grid
from bayes_damdp.priors.models.chunks import Sites, inputs_at
from bayes_damdp.priors.models.program import ModelProgram
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.rows import ObservedRows, times


class ClassRows(NamedTuple):
    """One class's observations: their ``places`` among all, their child, and which have a number."""

    table: TableClass
    places: np.ndarray
    child: dist.Distribution
    read: np.ndarray


class Observed(dist.Distribution):
    """The distribution of what was ``seen``: each reward, each reading, and each other state's position."""

    arg_constraints: ClassVar[dict[str, dist.constraints.Constraint]] = {}
    support = dist.constraints.real

    def __init__(self, parts: Sequence[ClassRows], seen: np.ndarray) -> None:
        self.parts, self.seen = parts, seen
        super().__init__(seen.shape, validate_args=False)

    @classmethod
    def of(cls, program: ModelProgram, sites: Sites, rows: Observations | ObservedRows) -> "Observed":
        """Return the distribution of a block's observations, given the latent variables."""
        cell, seen = np.asarray(rows.cell), np.array(rows.value, float)
        time = np.zeros(len(cell)) if times(rows) is None else np.asarray(times(rows))
        places, entries = {}, {}
        for table, start in zip(program.block.classes, program.block.edges, strict=False):
            if len(own := np.flatnonzero((cell >= start) & (cell < start + table.size))):
                places[table], entries[table] = own, cell[own] - start
        numbers = rows.inputs if isinstance(rows, ObservedRows) else None
        asked = {
            table: inputs_at(table, entries[table], time[own], None if numbers is None else numbers[own])
            for table, own in places.items()
        }
        parts = []
        for table, child in program.children(sites, asked).items():
            if isinstance(child, dist.Distribution):
                read = grid.has_density(table, child) & ~np.isnan(seen[own := places[table]])
                seen[own] = np.where(read, seen[own], entries[table] % table.outcomes)
                parts.append(ClassRows(table, own, child, read))
        return cls(parts, seen)

    def log_prob(self, value: Array, intermediates: object = None) -> jax.Array:
        terms = jnp.zeros(self.batch_shape)
        for table, places, child, read in self.parts:
            entry, number = (
                jnp.where(read, 0, value[places]).astype(int),
                jnp.where(read, value[places], jnp.nan),
            )
            censored = bool(grid.at_an_end(table, self.seen[places]).any())
            terms = terms.at[places].set(
                grid.log_likelihood(table, child, entry, number, unread=not read.all(), censored=censored)
            )
        return terms

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        drawn = jnp.broadcast_to(self.seen, self.shape(sample_shape))
        for number, (table, places, child, read) in enumerate(self.parts):
            own = child.expand(places.shape).sample(jax.random.fold_in(key, number), sample_shape)
            positions, numbers = recorded(table, child, own)
            drawn = drawn.at[..., places].set(jnp.where(read, numbers, positions))
        return drawn
