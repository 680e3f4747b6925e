"""What a prior is."""

from typing import Any, Protocol, Self, runtime_checkable

import jax
import numpy as np

from bayes_damdp.model import Observations
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.statistics import Statistics


@runtime_checkable
class Prior(Protocol):
    """A belief about the cells of a `Block`. It must be a JAX pytree, as a ``NamedTuple`` is.

    Every array that goes in or out is led by the block's cells. `update`, `sample` and `mean` are
    compiled; `update` and `mean` also get NumPy arrays on the host. These are optional:

    ``values``
        The values that a reward can take. ``statistics.histogram`` then counts each.
    ``variance()``
        Each cell's variance. Without it, concentration is estimated from draws.
    ``log_evidence(statistics)``
        The log marginal likelihood, in float64 on the host.
    ``log_prior(draw)``
        The log density of each of a host `Draw`'s leading entries, for ArviZ's ``log_prior``.
    ``sample_many(rng, count)``
        A `Draw` with a leading axis, in NumPy. Without it, `sample` is compiled for the purpose.
    ``refit(statistics, key)``
        Inference that is too slow to compile in. It runs on the host before a `Posterior` is used, and
        returns the prior with the outcome in it. `Chains` in the attribute ``chains`` are then checked for
        convergence and reach ArviZ as chains. If the declaration and the prior have a ``growth``,
        learning loops also refit, whenever the number of episodes has grown by that factor; the pytree's
        shapes must not change.
    ``approximation``
        Text that says how the posterior is approximate, for the attributes of ArviZ's groups.
    ``loop_approximation``
        The same for what is approximate only in learning loops, for a result's ``approximations``.
    ``adapt(statistics)``
        The prior with its hyperparameters inferred afresh, as a pytree of the same shapes. It is compiled
        into learning loops, which call it each time the number of observations doubles.
    ``on_host = True``
        Its methods need NumPy arrays. Learning loops then carry the prior that its ``in_loop()`` returns.
    """

    def model(self, observations: Observations) -> jax.Array:
        """Declare the NumPyro model, with its likelihood at the site ``"observed"``; return the cells."""

    def update(self, statistics: Statistics) -> Self:
        """Return the posterior given the statistics of everything observed."""

    def sample(self, key: jax.Array) -> Any:
        """Draw the cells, or the rewards' NumPyro distribution, or a `Draw`."""

    def mean(self) -> jax.Array | np.ndarray:
        """Return each cell's expectation."""


@runtime_checkable
class Declaration(Protocol):
    """A prior as a user gives it, before it knows its classes. Most priors are their own declaration.

    A block's classes are of one kind with equally many next states, unless one of these is True:

    ``pooled``
        All the declaration's classes come in one block.
    ``shares``
        The same, and they share parameters, so it can predict a class that was never observed.
    ``per_node``
        Each node gets its own table, and a block holds those of one class's nodes.
    """

    def bind(self, block: Block) -> Prior:
        """Return the prior with its parameters checked and laid out on the block. Runs on the host."""
