"""The default prior for transitions."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.keys import generator
from bayes_damdp.model import Observations, TableClass
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw, by_class, first_of
from bayes_damdp.priors.numerics import Array, namespaces
from bayes_damdp.priors.pooled.exceptions import exception_prior
from bayes_damdp.priors.pooled.groups import Groups
from bayes_damdp.priors.pooled.hierarchy import Fit, Hierarchy
from bayes_damdp.priors.pooled.variational import Counts
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.dirichlet import Dirichlet, observe_transitions

STRENGTHS = 3.0 ** np.arange(-4, 9)
BASE_STRENGTHS = 4.0 ** np.arange(5)
EXPLORING_STRENGTHS = 4.0 ** np.arange(-2, 2)
EXPLORING_FLOOR = 0.01
"""Pseudo-observations that an agent spreads evenly over each row, so that no next state is written off."""


class PooledRows(NamedTuple):
    """Transition rows that learn, class by class, what they resemble and how closely.

    ``row ~ Dirichlet(strength * base)``. Rows that differ only along one axis of the table share a base:
    the same state's other actions, say, or the same action in other states. Where that axis has the next
    state's labels, the base may be over steps up and down the list of labels. Or rows resemble nothing, and
    the base is even. A small strength makes rows sparse, and a large one makes them equal to their base.

    ArviZ shows each class's ``log10_strength``; ``pooled_axis``, counted from 1, or 0 for none; and
    ``pooled_by_step``, the share of rows whose base is over steps.

    Parameters
    ----------
    explore
        Whether to keep rows that were seldom tried uncertain, however alike the others are: a base is then
        worth at most four observations. Agents always set this.
    exceptions
        Whether a few rows may be unlike the rest of their class, so that one which plainly differs from
        hundreds of others is not pooled away. Exploring needs none.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> bd.Priors().transition
    PooledRows(explore=False, exceptions=True)
    """

    explore: bool = False
    exceptions: bool = True

    @property
    def traits(self) -> Traits:
        return Traits(
            "transition", batch=_by_padded_width, exploring=partial(PooledRows, exceptions=self.exceptions)
        )

    def bind(self, block: Block) -> "SharedRows":
        block.require("transition", self)
        strengths = EXPLORING_STRENGTHS if self.explore else STRENGTHS
        weights = 1 / (1 + (np.log(strengths) / 4) ** 2)
        hierarchy = Hierarchy.of(
            Groups.of_rows(block), strengths, weights, BASE_STRENGTHS, EXPLORING_FLOOR * self.explore
        )
        exceptional = exception_prior(hierarchy.groups.owner) * (self.exceptions and not self.explore)
        return SharedRows(block, hierarchy, exceptional, Counts.of(np.zeros((0, 1))), None)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SharedRows:
    """`PooledRows` on a block, with what it has observed. It runs on the host."""

    block: Block = field(metadata={"static": True})
    hierarchy: Hierarchy
    exceptional: np.ndarray
    counts: Counts
    fitted: Fit | None

    @property
    def traits(self) -> Traits:
        return Traits(
            in_loop=self._adaptive, approximation="how much transitions pool is inferred variationally"
        )

    def model(self, observations: Observations) -> jax.Array:
        matrices = _unpadded(self.hierarchy.model(self.exceptional), self._shapes)
        observe_transitions(matrices, observations)
        return jnp.concatenate([rows.ravel() for rows in matrices])

    def update(self, statistics: Statistics) -> "SharedRows":
        counts = Counts.of(_padded(statistics.count, self._shapes))
        return replace(self, counts=counts, fitted=self._fitted_to(counts))

    def sample(self, key: jax.Array) -> Draw:
        return first_of(self.sample_many(generator(key), 1))

    def mean(self) -> Array:
        row, outcome, count = self.counts
        visits = np.bincount(row, count[:, 0], len(self.hierarchy.groups.owner))
        rows, weight = self.hierarchy.concentration(self._fit, visits)
        rows[row[:, None], outcome] += weight[row] * count
        return self._cells(rows)

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        drawn = self.hierarchy.draw(self._fit, self.counts, rng, count)
        parameters = by_class(
            self.block,
            log10_strength=np.log10(drawn.strength),
            pooled_axis=drawn.axis,
            pooled_by_step=drawn.by_step,
        )
        return Draw(self._cells(drawn.rows), None, parameters)

    def restricted(self, wanted: np.ndarray) -> "SharedRows":
        kept, groups = np.concatenate([rows[:, 0] for rows in self.block.rows(wanted)]), self.hierarchy.groups
        by_row = {name: getattr(groups, name)[kept] for name in ("owner", "width", "group", "offset")}
        fit, (row, outcome, observed) = self._fit, (part[kept[self.counts.row]] for part in self.counts)
        return SharedRows(
            Block(self.block.classes, self.block.kept[wanted]),
            self.hierarchy._replace(groups=groups._replace(**by_row)),
            self.exceptional[kept],
            Counts(np.cumsum(kept)[row] - 1, outcome, observed),
            fit if fit.exceptional is None else fit._replace(exceptional=fit.exceptional[:, kept]),
        )

    def log_evidence(self, statistics: Statistics) -> float:
        return float(self.log_evidence_by_class(statistics).sum())

    def log_evidence_by_class(self, statistics: Statistics) -> np.ndarray:
        return np.asarray(self.hierarchy.fit(Counts.of(_padded(statistics.count, self._shapes))).log_evidence)

    def log_prior(self, draw: Draw) -> np.ndarray:
        logged, axis = (draw.parameters[name].values for name in ("log10_strength", "pooled_axis"))
        return self.hierarchy.log_density(0.99 * 10**logged, axis).sum(1)

    def _adaptive(self) -> "AdaptiveRows":
        unobserved = Statistics(np.zeros(self.block.size), None, None, None)
        return AdaptiveRows(self.hierarchy, Dirichlet(list(map(np.empty, self._shapes)))).adapt(unobserved)

    @property
    def _fit(self) -> Fit:
        return self._fitted_to(self.counts) if self.fitted is None else self.fitted

    def _fitted_to(self, counts: Counts) -> Fit:
        return self.hierarchy.with_exceptions(self.hierarchy.fit(counts), counts, self.exceptional)

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        return [rows.shape for rows in self.block.rows(self.block.kept)]

    def _cells(self, padded: Array) -> Array:
        parts = [rows.reshape(*rows.shape[:-2], -1) for rows in _unpadded(padded, self._shapes)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, -1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AdaptiveRows:
    """`PooledRows` in a compiled loop: Dirichlet rows with the concentration last expected of them."""

    hierarchy: Hierarchy
    rows: Dirichlet

    @property
    def traits(self) -> Traits:
        return Traits(
            approximation="how much transitions pool is re-estimated each time the observations double"
        )

    def adapt(self, statistics: Statistics) -> "AdaptiveRows":
        shapes = [rows.shape for rows in self.rows.concentration]
        fit = self.hierarchy.fit(Counts.of(_padded(statistics.count, shapes)))
        return replace(self, rows=Dirichlet(_unpadded(self.hierarchy.concentration(fit)[0], shapes)))

    def model(self, observations: Observations) -> jax.Array:
        return self.rows.model(observations)

    def update(self, statistics: Statistics) -> "AdaptiveRows":
        return replace(self, rows=self.rows.update(statistics))

    def sample(self, key: jax.Array) -> jax.Array:
        return self.rows.sample(key)

    def mean(self) -> jax.Array:
        return self.rows.mean()

    def variance(self) -> jax.Array:
        return self.rows.variance()


def _by_padded_width(table: TableClass) -> int:
    """Rows are padded to the widest in their block, so only those of like width share one."""
    return (max(table.outcomes, 16) - 1).bit_length()


def _padded(cells: Array, shapes: list[tuple[int, ...]]) -> Array:
    """Return a vector of matrices with these shapes as one matrix, with zeros after the shorter rows."""
    xp, width = namespaces(cells)[0], max(shape[1] for shape in shapes)
    parts = xp.split(cells, np.cumsum(np.prod(shapes, 1))[:-1])
    return xp.concatenate(
        [_fitted(part.reshape(shape), width) for part, shape in zip(parts, shapes, strict=True)]
    )


def _unpadded(padded: Array, shapes: list[tuple[int, ...]]) -> list[Array]:
    parts = namespaces(padded)[0].split(padded, np.cumsum([shape[0] for shape in shapes])[:-1], -2)
    return [_fitted(part, shape[1]) for part, shape in zip(parts, shapes, strict=True)]


def _fitted(rows: Array, width: int) -> Array:
    """Cut rows to a width, or fill them to it with zeros."""
    if rows.shape[-1] >= width:
        return rows[..., :width]
    return namespaces(rows)[0].pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, width - rows.shape[-1])])
