"""What a prior is."""

from typing import Any, Protocol, Self, runtime_checkable

import jax

from bayes_damdp.priors.block import Block
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.structure import Observations


@runtime_checkable
class Prior(Protocol):
    """A belief about the cells of a `Block`. It must be a JAX pytree, as a ``NamedTuple`` is.

    Every array that goes in or out is led by the block's cells. Three attributes are optional:

    ``values``
        The values that a reward can take. ``statistics.histogram`` then counts each.
    ``pooled``
        True to get all the prior's classes in one block. Otherwise a block's classes are of one
        kind, with equally many next states.
    ``variance()``
        Each cell's variance. Without it, concentration is estimated from draws.
    """

    def bind(self, block: Block) -> Self:
        """Return this prior with its parameters checked and laid out on the block. Runs once, on the host."""

    def model(self, observations: Observations) -> jax.Array:
        """Declare the NumPyro model, with its likelihood at the site ``"observed"``; return the cells."""

    def update(self, statistics: Statistics) -> Self:
        """Return the posterior given the statistics of everything observed."""

    def sample(self, key: jax.Array) -> Any:
        """Draw the cells. A reward prior may return the drawn rewards' NumPyro distribution instead."""

    def mean(self) -> jax.Array:
        """Return each cell's expectation."""
