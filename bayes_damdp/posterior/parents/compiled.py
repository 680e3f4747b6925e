"""The prior over parents as a learning loop carries it: each draw is a graph and its tables, in one shape."""

from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as barrier

from bayes_damdp.keys import as_key, fast
from bayes_damdp.model import Network, Observations
from bayes_damdp.posterior.parents.families import Families
from bayes_damdp.posterior.parents.gibbs import WARM_UP
from bayes_damdp.posterior.parents.lattice import Lattice
from bayes_damdp.priors import Block, Statistics, Traits
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.rows import ObservedRows
from bayes_damdp.priors.tables.gamma import log_gamma


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CompiledParents:
    """Dirichlet tables with unknown parents.

    Without sharing, each draw is exact. With it, a draw is one Gibbs sweep on from ``graph``, which is
    sampled afresh each time the observations double.

    Attributes
    ----------
    counts
        What was observed of each entry of the block.
    graph
        The number of each child's family.
    """

    lattice: Lattice = field(metadata={"static": True})
    approximation: str = field(metadata={"static": True})
    counts: Array | None
    graph: Array

    @classmethod
    def of(cls, families: Families, union: Network, block: Block, approximation: str) -> "CompiledParents":
        lattice = Lattice(families, union, block)
        return cls(lattice, approximation, None, np.zeros(len(block.classes), np.int32))

    @property
    def traits(self) -> Traits:
        return Traits(approximation=self.approximation)

    def model(self, observations: Observations | ObservedRows) -> jax.Array:
        raise NotImplementedError("the NumPyro model is that of the posterior, which Posterior.of gives")

    def update(self, statistics: Statistics) -> "CompiledParents":
        return replace(self, counts=statistics.count)

    def adapt(self, statistics: Statistics) -> "CompiledParents":
        if not self.lattice.coupled:
            return self
        return replace(self, graph=_warmed_up(self.lattice, statistics.count))

    def sample(self, key: jax.Array) -> jax.Array:
        lattice, counts, (for_graph, for_tables) = self.lattice, self._family_counts, jax.random.split(key)
        if lattice.coupled:
            graph = _sweep(lattice, counts, self.graph, for_graph)
        else:
            graph = _choose(for_graph, _apart(lattice, counts))
        concentration = lattice.concentration + lattice.pooled(counts, graph)
        return lattice.repeated(jax.nn.softmax(log_gamma(for_tables, concentration), 0), graph)

    def mean(self) -> jax.Array:
        return self._moments()[0]

    def variance(self) -> jax.Array:
        mean, square = self._moments()
        return jnp.maximum(square - mean**2, 0)

    def _moments(self) -> tuple[jax.Array, jax.Array]:
        """Return each entry's first two moments, given that any children it shares with follow ``graph``."""
        lattice, counts = self.lattice, self._family_counts

        def of_child(child: jax.Array) -> tuple[jax.Array, jax.Array]:
            before = _others(lattice, counts, pooled, self.graph, child)[1]
            chances = jax.nn.softmax(_scores(lattice, child, before, counts[child]))
            totals = (after := before + counts[child]).sum(0)
            weights = jnp.append(chances, 0)[jnp.asarray(lattice.family)[child]] * after / totals
            return weights, weights * (after + 1) / (totals + 1)

        pooled = lattice.pooled(counts, self.graph)
        mean, square = jax.lax.map(of_child, jnp.arange(len(counts)))
        return lattice.summed(mean), lattice.summed(square)

    @property
    def _family_counts(self) -> jax.Array:
        counts = np.zeros(len(self.lattice.kept)) if self.counts is None else self.counts
        return self.lattice.marginals(counts)


@partial(jax.jit, static_argnums=0)
def _warmed_up(lattice: Lattice, observed: jax.Array) -> jax.Array:
    """Return a graph after some sweeps from a draw without sharing. The observations seed it."""
    counts, marks = lattice.marginals(observed), jnp.arange(len(observed), dtype=jnp.uint32)
    keys = jax.random.split(jax.random.fold_in(as_key(0), marks @ observed.astype(jnp.uint32)), 1 + WARM_UP)
    start = _choose(keys[0], _apart(lattice, counts))
    return jax.lax.scan(lambda graph, key: (_sweep(lattice, counts, graph, key), None), start, keys[1:])[0]


def _apart(lattice: Lattice, counts: jax.Array) -> jax.Array:
    """Return the log joint probability of each child's families, if no table is shared."""
    rows = barrier(_log_beta(barrier(lattice.own_concentration + counts)))
    return lattice.log_prior_apart + jax.vmap(lattice.by_family)(jnp.arange(len(counts)), rows)


def _sweep(lattice: Lattice, counts: jax.Array, graph: Array, key: jax.Array) -> jax.Array:
    """Return the graph after a collapsed Gibbs step for each child."""

    def step(pooled: jax.Array, drawn: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        child, noise = drawn
        pooled, before = _others(lattice, counts, pooled, graph, child)
        family = (_scores(lattice, child, before, counts[child]) + noise).argmax().astype(jnp.int32)
        return lattice.moved(pooled, counts, child, family, 1), family

    noise = jax.random.gumbel(fast(key), lattice.log_prior.shape)
    return jax.lax.scan(step, lattice.pooled(counts, graph), (jnp.arange(len(graph)), noise))[1]


def _others(
    lattice: Lattice, counts: jax.Array, pooled: jax.Array, graph: Array, child: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the pooled counts without a child's, and the concentration that they give each of its rows."""
    pooled = lattice.moved(pooled, counts, child, jnp.asarray(graph)[child], -1)
    return pooled, (lattice.concentration + pooled)[:, jnp.asarray(lattice.table_row)[child]]


def _scores(lattice: Lattice, child: jax.Array, before: jax.Array, counts: jax.Array) -> jax.Array:
    # Fused with the gathers that made them, the logarithms would not be vectorised.
    before, after = barrier((before, before + counts))
    rows = barrier(_log_beta(after) - _log_beta(before))
    return jnp.asarray(lattice.log_prior)[child] + lattice.by_family(child, rows)


def _choose(key: jax.Array, scores: jax.Array) -> jax.Array:
    return jax.random.categorical(fast(key), scores).astype(jnp.int32)


def _log_beta(concentration: jax.Array) -> jax.Array:
    """Return `numerics.log_beta` for rows along the axis before the last, several times faster."""
    outcomes = jnp.unstack(concentration, axis=-2)
    each = (_log_gamma(jnp.where(one > 0, one, 1)) for one in outcomes)
    return reduce(add, each) - _log_gamma(reduce(add, outcomes))


def _log_gamma(x: Array) -> jax.Array:
    """Return log Γ(x) to within 1e-6, by Stirling's series at x + 4."""
    step = 1 / (y := x + 4)
    shifted = x * step * (1 - step) * (1 - 2 * step) * (1 - 3 * step)
    return (x - 0.5) * jnp.log(y) - y + np.log(2 * np.pi) / 2 + step / 12 - step**3 / 360 - jnp.log(shifted)
