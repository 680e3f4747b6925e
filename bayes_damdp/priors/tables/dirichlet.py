"""The conjugate prior for transitions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.errors import InputError
from bayes_damdp.model import Observations, arrays
from bayes_damdp.priors.block import Block, concatenate
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.numerics import Array, dirichlet_log_density, host_dirichlet, log_beta
from bayes_damdp.priors.protocol import Traits, together
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.gamma import log_gamma


class Dirichlet(NamedTuple):
    """Each transition row is Dirichlet, independently of the others.

    Parameters
    ----------
    concentration
        Pseudo-observations of each next state: a number, an array, or either by class key. The
        default is one per row, spread evenly.
    support
        Which next states are possible, as a Boolean array or one per class key. The others get
        probability exactly 0, and observing one is an error.
    """

    concentration: Any = None
    support: Any = None

    @property
    def traits(self) -> Traits:
        # Rows of every length are drawn together, which keeps compilation short.
        return Traits("transition", "entry", together)

    def bind(self, block: Block) -> "Dirichlet":
        """Return the prior whose concentration is a matrix of rows for each number of next states."""
        block.require("transition", self)
        support = block.support()
        if self.support is not None:
            given = block.spread(self.support, "support")
            support &= arrays.mask(given, f"the support of class {block.classes[0].name!r}")
        masks = block.rows(support)
        empty = np.concatenate([np.repeat(~mask.any(1), mask.shape[1]) for mask in masks])
        possible = np.concatenate([table.possible_cells.ravel() for table in block.classes])[block.kept]
        for cell in np.flatnonzero(empty & possible).tolist():
            raise InputError(f"the support allows no next state in the row of {block.describe(cell)}")
        masks = [mask | ~mask.any(1, keepdims=True) for mask in masks]
        if self.concentration is None:
            return Dirichlet([mask / mask.sum(1, keepdims=True) for mask in masks])
        weights = block.rows(block.spread(self.concentration, "concentration", positive=True))
        return Dirichlet([mask * rows for mask, rows in zip(masks, weights, strict=True)])

    def model(self, observations: Observations) -> jax.Array:
        names = ["probabilities", *(f"probabilities_{n}" for n in range(2, len(self.concentration) + 1))]
        matrices = list(map(dirichlet_rows, names, self.concentration))
        observe_transitions(matrices, observations)
        return _join(matrices)

    def update(self, statistics: Statistics) -> "Dirichlet":
        pairs = zip(self.concentration, _cut(statistics.count, self.concentration), strict=True)
        return Dirichlet([rows + counts * (rows > 0) for rows, counts in pairs])

    def sample(self, key: jax.Array) -> jax.Array:
        logarithms = _cut(log_gamma(key, _join(self.concentration)), self.concentration)
        return _join([jax.nn.softmax(rows) for rows in logarithms])

    def mean(self) -> jax.Array:
        return _join([rows / rows.sum(1, keepdims=True) for rows in self.concentration])

    def variance(self) -> jax.Array:
        totals = [rows.sum(1, keepdims=True) for rows in self.concentration]
        return _join([a / t * (1 - a / t) / (t + 1) for a, t in zip(self.concentration, totals, strict=True)])

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        return Draw(
            np.hstack([host_dirichlet(rng, rows, count).reshape(count, -1) for rows in self.concentration])
        )

    def log_evidence(self, statistics: Statistics) -> float:
        pairs = zip(self.concentration, self.update(statistics).concentration, strict=True)
        return float(sum((log_beta(after) - log_beta(before)).sum() for before, after in pairs))

    def log_prior(self, draw: Draw) -> np.ndarray:
        drawn = _cut(draw.cells, self.concentration)
        return np.sum(list(map(dirichlet_log_density, self.concentration, drawn)), 0)


def dirichlet_rows(name: str, concentration: Array) -> jax.Array:
    """Declare Dirichlet rows. NumPyro's has no zero concentration, so masked rows are normalised Gammas."""
    support = np.asarray(concentration) > 0
    if support.all():
        return numpyro.sample(name, dist.Dirichlet(jnp.asarray(concentration)).to_event(1))
    weights = numpyro.sample(f"{name}_weights", dist.Gamma(jnp.asarray(concentration)[support]).to_event(1))
    rows = jnp.zeros(support.shape).at[np.nonzero(support)].set(weights)
    return numpyro.deterministic(name, rows / rows.sum(1, keepdims=True))


def observe_transitions(matrices: Sequence[Array], observations: Observations) -> None:
    """Declare the likelihood of next states, given the rows of probabilities as `Block.rows` cuts them."""
    widths = np.concatenate([np.full(len(rows), rows.shape[1]) for rows in matrices])
    padded = jnp.concatenate(
        [jnp.pad(rows, ((0, 0), (0, widths.max() - rows.shape[1]))) for rows in matrices]
    )
    starts = jnp.asarray(np.cumsum(widths) - widths)
    context = jnp.searchsorted(starts, observations.cell, side="right") - 1
    numpyro.sample("observed", dist.Categorical(padded[context]), obs=observations.cell - starts[context])


def _cut(vector: Array, matrices: Sequence[Array]) -> list[Array]:
    ends = np.cumsum([rows.size for rows in matrices])
    return [
        vector[..., end - rows.size : end].reshape(*vector.shape[:-1], *rows.shape)
        for rows, end in zip(matrices, ends, strict=True)
    ]


def _join(matrices: Sequence[Any]) -> Any:
    return concatenate([rows.ravel() for rows in matrices])
