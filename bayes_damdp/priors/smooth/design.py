"""A child as a linear function of features of its inputs, and the prior of the weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.special import log_softmax

from bayes_damdp.model import TableClass
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.numerics import Array, namespaces
from bayes_damdp.priors.rows import Folded


class RegressionRows(NamedTuple):
    """Rows of a regression: a child is ``origin + unit * (values @ weights[group] + noise)``."""

    group: Array
    values: Array
    origin: Array
    unit: Array


class Hyperprior(NamedTuple):
    """What a class's weights' ``sds`` may be, and with what ``chances``; and what its typical noise may be.

    The ``noises`` are evenly spaced in their logarithm, which is Normal between the first and the last.
    """

    sds: np.ndarray
    chances: np.ndarray = np.ones(1)
    noises: np.ndarray = np.ones(1)
    log_median: float = 0.0
    log_sd: float = 1.0

    @property
    def log_chances(self) -> np.ndarray:
        """The log probability of each pair of a noise and sds, flat in that order."""
        of_noises = log_softmax(-(((np.log(self.noises) - self.log_median) / self.log_sd) ** 2) / 2)
        return np.add.outer(of_noises, np.log(self.chances)).ravel()

    @property
    def noise_by_pair(self) -> np.ndarray:
        return np.repeat(self.noises, len(self.sds))

    def by_pair(self, by_noise: Callable[[Array], Array], xp: ModuleType) -> Array:
        """Return a function of the sds, whose last axis is the noise, with the pairs as its last axis."""
        each = np.stack(list(map(by_noise, self.sds))) if xp is np else jax.lax.map(by_noise, self.sds)
        return xp.moveaxis(each, 0, -1).reshape(*each.shape[1:-1], -1)

    def at(self, pair: Array) -> Folded:
        """Return the ``noise`` of some pairs, and the sds as ``scales`` of it."""
        (xp, _), (row, column) = namespaces(pair), divmod(pair, len(self.sds))
        noise = xp.asarray(self.noises)[row]
        return {"scales": xp.asarray(self.sds)[column] / noise[..., None], "noise": noise}


class Design(Protocol):
    """The features of a block's children, and the prior of their weights. It is hashable.

    Attributes
    ----------
    shape
        The numbers of classes with hyperparameters of their own, of groups in each, of features and of
        targets. A state that is not a number has a target for each label: 1 if it followed, and otherwise 0.
        Where there are several groups, the first feature is 1.
    worth
        Half the number of observations that the prior's noise is worth; None if it is known.
    unit
        That of all the `RegressionRows`; None if it varies.
    """

    @property
    def block(self) -> Block: ...
    @property
    def shape(self) -> tuple[int, int, int, int]: ...
    @property
    def worth(self) -> float | None: ...
    @property
    def unit(self) -> float | None: ...
    @property
    def hyperprior(self) -> Hyperprior: ...

    def features(self, table: TableClass, at: Mapping[str, Array]) -> RegressionRows:
        """Return the features at some inputs of one class."""

    def observed(self, cell: Array, inputs: Array | None) -> RegressionRows:
        """Return the features of observations at entries of the block."""

    def parameters(self, weights: Array, noise: Array) -> dict[str, object]:
        """Return what ArviZ is to show of a draw, or of draws along a leading axis."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearChild:
    """A `ChildModel`: weights by class, group, feature and target, and a noise by class and group."""

    design: Design = field(metadata={"static": True})
    weights: Array
    noise: Array

    def distribution(self, table: TableClass, at: Mapping[str, Array]) -> dist.Distribution:
        return self.given(self.design.features(table, at))

    def given(self, features: RegressionRows) -> dist.Distribution:
        (group, values, origin, unit), (*_, size, targets) = features, self.design.shape
        weights = jnp.reshape(self.weights, (-1, size, targets))
        own = weights[0] if len(weights) == 1 else weights[group]
        level = origin[:, None] + unit[:, None] * (values[..., None] * own).sum(-2)
        if targets == 1:
            return dist.Normal(level[:, 0], unit * jnp.ravel(self.noise)[group], validate_args=False)
        chances = jnp.maximum(level, 1e-4)
        return dist.CategoricalProbs(chances / chances.sum(-1, keepdims=True), validate_args=False)
