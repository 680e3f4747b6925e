"""A Normal-inverse-gamma regression of children on features of their real inputs, as a prior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.keys import as_key, fast
from bayes_damdp.model import Observations, TableClass
from bayes_damdp.model.functions.tabulating import table_at
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.numerics import LEAST_CHANCE, Array
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.rows import Folded, ObservedRows
from bayes_damdp.priors.smooth import roots
from bayes_damdp.priors.statistics import Statistics

VARIANCE_DRAWS = 32


class RegressionRows(NamedTuple):
    """Rows of a regression: a child is ``origin + unit * (values @ weights[group] + noise)``."""

    group: Array
    values: Array
    origin: Array
    unit: Array


class Design(Protocol):
    """The features of a block's children, and the prior of their weights. It is hashable.

    Attributes
    ----------
    shape
        The numbers of classes with a noise of their own, of groups in each, of features and of targets. A
        state that is not a number has a target for each label: 1 if it followed, and otherwise 0.
    worth
        Half the number of observations that the prior's noise is worth; None if it is known.
    """

    @property
    def block(self) -> Block: ...
    @property
    def shape(self) -> tuple[int, int, int, int]: ...
    @property
    def worth(self) -> float | None: ...
    @property
    def approximation(self) -> str: ...

    def features(self, table: TableClass, at: Mapping[str, Array]) -> RegressionRows:
        """Return the features at some inputs of one class."""

    def observed(self, cell: Array, inputs: Array | None) -> RegressionRows:
        """Return the features of observations at entries of the block."""

    def tuned(self, own: Folded, before: Array | None) -> Folded:
        """Return the statistics with the prior's ``scales`` and ``noise``. A loop gives the last count."""

    def parameters(self, weights: Array, noise: Array) -> dict[str, object]:
        """Return what ArviZ is to show of a draw."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearChild:
    """A `ChildModel`: weights by class, group, feature and target, and a noise for each class."""

    design: Design = field(metadata={"static": True})
    weights: Array
    noise: Array

    def distribution(self, table: TableClass, at: Mapping[str, Array]) -> dist.Distribution:
        return self.given(self.design.features(table, at))

    def given(self, features: RegressionRows) -> dist.Distribution:
        (group, values, origin, unit), (_, groups, size, targets) = features, self.design.shape
        weights = jnp.reshape(self.weights, (-1, size, targets))
        own = weights[0] if len(weights) == 1 else weights[group]
        level = origin[:, None] + unit[:, None] * (values[..., None] * own).sum(-2)
        if targets == 1:
            return dist.Normal(
                level[:, 0], unit * jnp.asarray(self.noise)[group // groups], validate_args=False
            )
        chances = jnp.maximum(level, 1e-4)
        return dist.CategoricalProbs(chances / chances.sum(-1, keepdims=True), validate_args=False)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class BasisRegression:
    """`Smooth`, or a `Regression` on real inputs, bound to a block.

    Attributes
    ----------
    own
        Its statistics: the ``roots`` and the ``count`` of the data, and the prior's ``scales`` and ``noise``.
    context
        The context that its tables are in.
    factor
        The posterior's roots, which `update` finds.
    """

    design: Design = field(metadata={"static": True})
    own: Folded
    context: Array | None = None
    factor: Array | None = None

    @classmethod
    def of(cls, design: Design) -> "BasisRegression":
        classes, groups, size, targets = design.shape
        nothing: Folded = {
            "roots": np.zeros((classes, groups, *[size + targets] * 2)),
            "count": np.zeros(classes),
        }
        return cls(design, design.tuned(nothing, None))

    @property
    def traits(self) -> Traits:
        return Traits(approximation=self.design.approximation)

    def model(self, observations: Observations | ObservedRows) -> jax.Array:
        design, noise, scales = self.design, self.own["noise"], self.own["scales"]
        if design.worth is not None:
            prior = dist.InverseGamma(design.worth, design.worth * noise**2)
            noise = jnp.sqrt(numpyro.sample("variance", prior.to_event(1)))
        sds = jnp.broadcast_to((noise[:, None] * scales)[:, None, :, None], design.shape)
        child = LinearChild(design, numpyro.sample("weights", dist.Normal(0, sds).to_event(4)), noise)
        inputs = observations.inputs if isinstance(observations, ObservedRows) else None
        seen = observations.value if design.shape[-1] == 1 else observations.cell % design.block.outcomes
        numpyro.sample("observed", child.given(design.observed(observations.cell, inputs)), obs=seen)
        return self._cells(child)

    def empty(self) -> Folded:
        return self.of(self.design).own

    def fold(self, own: Folded, rows: ObservedRows) -> Folded:
        before, seen = own["count"], (rows.cell, rows.value, cast(Array, rows.inputs))
        if not isinstance(rows.cell, np.ndarray):
            return self.design.tuned(self._added(own, *seen), before)
        kept = np.flatnonzero(rows.cell >= 0)
        for start in range(0, len(kept), roots.HOST_ROWS):
            own = self._added(own, *(part[kept[start : start + roots.HOST_ROWS]] for part in seen))
        return self.design.tuned(own, None) if len(kept) else own

    def _added(self, own: Folded, cell: Array, value: Array, inputs: Array) -> Folded:
        xp, (classes, groups, _, targets) = cell.__array_namespace__(), self.design.shape
        group, values, origin, unit = map(xp.asarray, self.design.observed(cell.clip(0), inputs))
        seen = (
            value[:, None]
            if targets == 1
            else (cell % self.design.block.outcomes)[:, None] == np.arange(targets)
        )
        rows = xp.concat([values, (seen - origin[:, None]) / unit[:, None]], axis=1)
        group = xp.where((cell >= 0) & xp.isfinite(rows).all(1), group, -1)
        count = own["count"] + (group[:, None] // groups == np.arange(classes)).sum(0)
        return own | {"roots": roots.extended(own["roots"], group, rows), "count": count}

    def given(self, own: Folded, time: Array) -> Self:
        return replace(self, own=own)

    def at(self, context: Array) -> Self:
        return replace(self, context=context)

    def update(self, statistics: Statistics) -> Self:
        return replace(self, factor=self._factor())

    def _factor(self) -> Array:
        return (
            roots.regularised(self.own["roots"], self.own["scales"]) if self.factor is None else self.factor
        )

    def _variance_posterior(self, worth: float) -> tuple[Array, Array]:
        _, _, size, targets = self.design.shape
        rate = worth * self.own["noise"] ** 2 + roots.residual(self._factor(), size) / 2
        return worth + targets * self.own["count"] / 2, rate

    def sample(self, key: jax.Array) -> Draw:
        design, noise, (for_noise, for_weights) = self.design, self.own["noise"], jax.random.split(fast(key))
        if design.worth is not None:
            concentration, rate = self._variance_posterior(design.worth)
            noise = jnp.sqrt(rate / jax.random.gamma(for_noise, concentration))
        shift = noise[:, None, None, None] * jax.random.normal(for_weights, design.shape)
        child = LinearChild(design, roots.weights(self._factor(), design.shape[2], shift), noise)
        paid = [table for table in design.block.classes if table.kind == "reward"]
        normals = {table: child.distribution(table, table.grid(self.context)) for table in paid}
        rewards = {
            table.signature: dist.Normal(
                *(jnp.reshape(a, table.shape) for a in (one.loc, one.scale)), validate_args=False
            )
            for table, one in normals.items()
        }
        return Draw(self._cells(child), rewards or None, design.parameters(child.weights, noise), child)

    def expected(self) -> LinearChild:
        """Return the model with the expected weights and the expected variance."""
        noise = self.own["noise"]
        if self.design.worth is not None:
            concentration, rate = self._variance_posterior(self.design.worth)
            noise = (rate / (concentration - 1).clip(0.5)) ** 0.5
        return LinearChild(self.design, roots.weights(self._factor(), self.design.shape[2]), noise)

    def mean(self) -> Array:
        cells = self._cells(self.expected())
        return np.asarray(cells, float) if isinstance(self.own["roots"], np.ndarray) else cells

    def variance(self) -> Array:
        keys = jax.random.split(as_key(0), VARIANCE_DRAWS)
        return jax.lax.map(lambda key: self.sample(key).cells, keys).var(0, ddof=1)

    def _cells(self, child: LinearChild) -> jax.Array:
        tables = self.design.block.classes
        cells = jnp.concatenate([table_at(child, table, self.context) for table in tables])
        return cells if tables[0].kind == "reward" else jnp.maximum(cells, LEAST_CHANCE)
