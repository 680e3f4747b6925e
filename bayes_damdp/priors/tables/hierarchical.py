"""A table per node, shrunk towards its class's."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.errors import InputError
from bayes_damdp.keys import fast, generator
from bayes_damdp.model import Axis, Observations, arrays
from bayes_damdp.priors.block import Block, family
from bayes_damdp.priors.chains import Chains, retry_until_converged
from bayes_damdp.priors.draw import Draw, Labelled
from bayes_damdp.priors.limits import check_size
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, Array, dirichlet_log_density, namespaces
from bayes_damdp.priors.protocol import Prior, Traits, traits_of
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.base import bound_base
from bayes_damdp.priors.tables.centred import Centred
from bayes_damdp.priors.tables.dirichlet import Dirichlet, dirichlet_rows, observe_transitions
from bayes_damdp.priors.tables.gamma import log_gamma
from bayes_damdp.priors.tables.normal import NormalInverseGamma
from bayes_damdp.priors.tables.pooling import Pooling, approximate_pooling

BASES = Dirichlet, NormalInverseGamma
STRENGTHS = 10 ** (np.arange(-1, 13) / 3)
LOOP_APPROXIMATION = "Hierarchical transitions are drawn from a closed-form approximation of their posterior"


class Hierarchical(NamedTuple):
    """Each node has its own table, shrunk towards its class's by an amount that is learned.

    The class's table has the prior ``base``, and is worth ``strength`` observations to each node. A node's
    row is ``Dirichlet(strength * the class's row)``; its mean reward is ``Normal(the class's, variance /
    strength)``, with the noise of its class. Each class has one unknown ``strength``. Under
    ``share="none"``, tables with the same axes form a class. A class of one node just gets ``base``.

    For rewards the posterior is exact. For transitions a `Posterior` runs MCMC and checks it, while
    learning loops draw from a closed-form approximation.

    Parameters
    ----------
    base
        A `Dirichlet`, a `NormalInverseGamma` or a `Centred`. The default is ``Dirichlet()`` or
        ``NormalInverseGamma()``.
    strengths
        The values that ``strength`` can take, all equally likely. The default has three a decade, from
        0.46 (unrelated nodes) to 10,000 (identical ones).
    """

    base: Dirichlet | NormalInverseGamma | Centred | None = None
    strengths: Sequence[float] | float | None = None

    @property
    def traits(self) -> Traits:
        base = Traits() if self.base is None else traits_of(self.base)
        return Traits(base.kind, "nodes", suits=base.suits)

    def bind(self, block: Block) -> Prior:
        first, nodes = block.classes[0], len(block.classes)
        possible = reduce(np.logical_or, (table.possible for table in block.classes))
        shared = replace(first, signature=family(first), name="", possible=possible)
        names = "Dirichlet, NormalInverseGamma or a Centred with unknown noise"
        base = bound_base(self.base, Block([shared]), BASES, "Hierarchical", names)
        where = "the strengths of a Hierarchical prior"
        strengths = np.unique(arrays.numbers(STRENGTHS if self.strengths is None else self.strengths, where))
        if not len(strengths) or strengths[0] <= 0:
            raise InputError(f"{where} must be positive numbers")
        if nodes == 1:
            return base
        what = f"the Hierarchical prior for class {shared.name!r}"
        check_size(len(strengths) * block.size, what, "give it fewer strengths, or share the table")
        even = np.full(len(strengths), -np.log(len(strengths)))
        if isinstance(base, NormalInverseGamma):
            empty = np.zeros((nodes, first.size))
            tiled = jax.tree.map(lambda cells: np.tile(cells, (len(strengths), 1)), base)
            return ShrunkRewards(strengths, even, first.axes, base, tiled, empty, empty)
        (rows,) = cast(Dirichlet, base).concentration
        tiled = np.tile(rows, (len(strengths), 1, 1))
        return ShrunkRows(strengths, even, first.axes, rows, tiled, np.zeros((nodes, *rows.shape)))


@dataclass(frozen=True, eq=False)
class _Shrunk:
    """The strengths on their grid, with their log probabilities."""

    strengths: Array
    log_weights: Array
    axes: tuple[Axis, ...] = field(metadata={"static": True})

    def _declare_strength(self) -> jax.Array:
        return jnp.asarray(self.strengths)[numpyro.sample("level", dist.Categorical(logits=self.log_weights))]

    def _parameters(self, strength: Array, table: Array) -> dict[str, Array | Labelled]:
        shape = [len(axis.labels) for axis in self.axes]
        return {"strength": strength, "class_table": Labelled(table.reshape(shape), self.axes)}

    def _averaged(self, values: Array) -> Array:
        """Return the expectation, as cells, of values with axes (strength, node, ...)."""
        xp, _ = namespaces(self)
        return (xp.exp(self.log_weights)[:, None] * values.reshape(len(values), -1)).sum(0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ShrunkRows(_Shrunk):
    """`Hierarchical` bound to transitions.

    Attributes
    ----------
    concentration
        The prior of the class's rows.
    pooled_rows
        For each strength, the concentration of a Dirichlet with about the posterior of the class's rows.
        Once there are ``chains``, only its means are kept, and those are exact.
    counts
        What each node observed.
    """

    concentration: Array
    pooled_rows: Array
    counts: Array
    chains: Chains | None = None

    @property
    def traits(self) -> Traits:
        return Traits(loop_approximation=LOOP_APPROXIMATION)

    def model(self, observations: Observations) -> jax.Array:
        strength, shared = self._declare_strength(), dirichlet_rows("class_table", self.concentration)
        weights = jnp.broadcast_to(jnp.maximum(strength * shared, SMALLEST_PROBABILITY), self.counts.shape)
        rows = numpyro.sample(
            "probabilities", dist.Dirichlet(weights.reshape(-1, shared.shape[1])).to_event(1)
        )
        observe_transitions([rows], observations)
        return rows.ravel()

    def update(self, statistics: Statistics) -> Self:
        counts = statistics.count.reshape(self.counts.shape).astype(self.counts.dtype)
        if self.chains is not None:
            return replace(self, counts=counts)
        log_weights, rows = approximate_pooling(self.concentration, self.strengths, counts)
        return replace(self, log_weights=log_weights, pooled_rows=rows, counts=counts)

    def refit(self, statistics: Statistics, key: jax.Array) -> Self:
        pooling = Pooling(
            *jax.device_get((self.concentration, self.strengths, statistics.count.reshape(self.counts.shape)))
        )
        rng = generator(key)
        chains = retry_until_converged(lambda effort: pooling.run(rng, effort))
        level = chains.draws["strength level"].ravel()
        rows = chains.draws["class_table"].reshape(-1, *self.concentration.shape)
        sums = np.zeros(self.pooled_rows.shape)
        np.add.at(sums, level, rows)
        with np.errstate(divide="ignore"):
            log_weights = np.log(np.bincount(level, minlength=len(sums)) / len(level))
        sums[np.isinf(log_weights)] = self.concentration
        return replace(self, log_weights=log_weights, pooled_rows=sums, chains=chains)

    def sample(self, key: jax.Array) -> Draw:
        for_level, for_class, for_nodes = jax.random.split(key, 3)
        level: Array
        shared: Array
        if self.chains is None:
            level = jax.random.categorical(for_level, self.log_weights)
            shared = jax.nn.softmax(log_gamma(for_class, self.pooled_rows[level]))
        else:
            picked = self.chains.pick(for_level)
            level, shared = picked["strength level"], picked["class_table"]
        rows = jax.nn.softmax(log_gamma(for_nodes, self.strengths[level] * shared + self.counts))
        return Draw(rows.ravel(), None, self._parameters(self.strengths[level], shared))

    def mean(self) -> Array:
        shared = self.pooled_rows / self.pooled_rows.sum(-1, keepdims=True)
        rows = (self.strengths[:, None, None] * shared)[:, None] + self.counts
        return self._averaged(rows / rows.sum(-1, keepdims=True))

    def log_prior(self, draw: Draw) -> np.ndarray:
        """Return the density of the top level alone, which is what power-scaling should vary."""
        shared = draw.parameters["class_table"].values.reshape(-1, *self.concentration.shape)
        return dirichlet_log_density(self.concentration, shared)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ShrunkRewards(_Shrunk):
    """`Hierarchical` bound to rewards.

    Attributes
    ----------
    base, given
        The prior of the class's means and noise, and their posterior given each strength.
    counts, averages
        What each node observed.
    """

    base: NormalInverseGamma
    given: NormalInverseGamma
    counts: Array
    averages: Array

    def model(self, observations: Observations) -> jax.Array:
        strength, base = self._declare_strength(), self.base
        noise = jnp.sqrt(numpyro.sample("variance", dist.InverseGamma(base.shape, base.scale**2).to_event(1)))
        shared = numpyro.sample("class_table", dist.Normal(base.loc, noise / base.strength**0.5).to_event(1))
        nodes = dist.Normal(shared, noise / strength**0.5).expand(self.counts.shape)
        mean = numpyro.sample("mean", nodes.to_event(2)).ravel()
        rewards = dist.Normal(mean[observations.cell], noise[observations.cell % len(noise)])
        numpyro.sample("observed", rewards, obs=observations.value)
        return mean

    def update(self, statistics: Statistics) -> Self:
        return self._updated(statistics)[0]

    def _updated(self, statistics: Statistics) -> tuple[Self, Array]:
        """Return the posterior, and the terms of the log evidence that the strengths change."""
        xp, special = namespaces(self, statistics)
        counts, averages, squares = (part.reshape(self.counts.shape) for part in statistics[:3])
        # A node's average tells the class what fewer observations of the class's own mean would.
        discount = self._discount(counts)
        worth = (counts * discount).sum(1)
        average = (counts * discount * averages).sum(1) / xp.where(worth > 0, worth, 1)
        between = (counts * discount * (averages - average[:, None]) ** 2).sum(1)
        given = self.base.update(Statistics(worth, average, squares.sum(0) + between, None))
        given = given._replace(shape=xp.broadcast_to(self.base.shape + counts.sum(0) / 2, worth.shape))
        terms = (
            xp.log(discount).sum(1) / 2 - xp.log(given.strength) / 2 - 2 * given.shape * xp.log(given.scale)
        )
        joint = terms.sum(1) + self.log_weights
        evidence = special.logsumexp(joint)
        log_weights = special.log_softmax(joint)
        return replace(self, log_weights=log_weights, given=given, counts=counts, averages=averages), evidence

    def _discount(self, counts: Array) -> Array:
        return self.strengths[:, None, None] / (self.strengths[:, None, None] + counts)

    def sample(self, key: jax.Array) -> Draw:
        for_level, for_class, for_nodes = jax.random.split(key, 3)
        level = jax.random.categorical(for_level, self.log_weights)
        shared = jax.tree.map(lambda cells: cells[level], self.given).sample(for_class)
        total = self.strengths[level] + self.counts
        mean = shared.loc + self.counts / total * (self.averages - shared.loc)
        mean = (mean + shared.scale / total**0.5 * jax.random.normal(fast(for_nodes), mean.shape)).ravel()
        rewards = dist.Normal(mean, jnp.tile(shared.scale, len(total)), validate_args=False)
        return Draw(mean, rewards, self._parameters(self.strengths[level], shared.loc))

    def _means(self) -> Array:
        return self.averages + self._discount(self.counts) * (self.given.loc[:, None] - self.averages)

    def mean(self) -> Array:
        return self._averaged(self._means())

    def variance(self) -> Array:
        discount, own = self._discount(self.counts), self.given.strength / self.strengths[:, None]
        within = self.given.variance()[:, None] * discount * (discount + own[:, None])
        return self._averaged(within + (self._means() - self.mean().reshape(self.counts.shape)) ** 2)

    def log_evidence(self, statistics: Statistics) -> float:
        (posterior, evidence), base, (_, special) = self._updated(statistics), self.base, namespaces()
        shapes = special.gammaln(posterior.given.shape[0]) - special.gammaln(base.shape)
        constant = shapes + 2 * base.shape * np.log(base.scale) + np.log(base.strength) / 2
        return float(evidence + constant.sum() - statistics.count.sum() / 2 * np.log(2 * np.pi))

    def log_prior(self, draw: Draw) -> np.ndarray:
        """Return the density of the top level alone, which is what power-scaling should vary."""
        shared = draw.parameters["class_table"].values.reshape(len(draw.cells), -1)
        noise = draw.rewards.scale[:, : shared.shape[1]]
        return self.base.log_prior(Draw(shared, dist.Normal(shared, noise, validate_args=False)))
