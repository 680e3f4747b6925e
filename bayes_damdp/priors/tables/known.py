"""Tables that need no learning."""

from typing import NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from scipy.special import xlogy

from bayes_damdp.model import Observations, checked_table
from bayes_damdp.priors.block import Block, Parameter, fits
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.dirichlet import observe_transitions


class Known(NamedTuple):
    """A table that is certain: transition probabilities, or mean rewards.

    Observing a transition of probability 0 is an error. Known rewards say nothing about their noise,
    so their model has no likelihood.

    Parameters
    ----------
    table
        The table, or a table per class key.
    """

    table: Parameter

    @property
    def traits(self) -> Traits:
        return Traits(suits=lambda root: fits(self.table, root))

    def bind(self, block: Block) -> "Known":
        tables = {c.signature: checked_table(c, block.entry(self.table, c, "table")) for c in block.classes}
        cells = block.spread(tables, "table")
        return Known(cells.reshape(-1, block.outcomes) if block.classes[0].kind == "transition" else cells)

    @property
    def _bound(self) -> Array:
        """After `bind`: a matrix of transitions' rows, or a vector of rewards."""
        return cast(Array, self.table)

    def model(self, observations: Observations) -> jax.Array:
        table = numpyro.deterministic("table", jnp.asarray(self._bound))
        if table.ndim == 2:
            observe_transitions([table], observations)
        return table.ravel()

    def update(self, statistics: Statistics) -> Self:
        return self

    def sample(self, key: jax.Array) -> Array:
        return self.mean()

    def mean(self) -> Array:
        return self._bound.ravel()

    def variance(self) -> jax.Array:
        return jnp.zeros(self._bound.size)

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        return Draw(np.tile(self.mean(), (count, 1)))

    def log_evidence(self, statistics: Statistics) -> float:
        return float(xlogy(statistics.count, self.mean()).sum()) if self._bound.ndim == 2 else 0.0

    def log_prior(self, draw: Draw) -> np.ndarray:
        return np.zeros(len(draw.cells))
