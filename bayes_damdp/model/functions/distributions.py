"""NumPyro distributions of any family as arrays that can be stacked and indexed."""

import inspect
from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro.distributions import Distribution, constraints

from bayes_damdp.model.arrays import Array

MOMENT_DRAWS = 2048
"""A mean or a variance that NumPyro has no formula for is taken from this many draws."""


class Stacked(Distribution):
    """A batch of distributions of any family, each with its own copy of the parameters.

    ``position`` has the batch's shape, and so begins that of every array in ``inner``. It says which of the
    elements of that copy is meant, flat.
    """

    arg_constraints: ClassVar[dict[str, constraints.Constraint]] = {}
    pytree_data_fields = ("inner", "position")

    def __init__(self, inner: Distribution, position: Array) -> None:
        self.inner, self.position = inner, position
        super().__init__(position.shape, validate_args=False)

    def _each(self, function: Callable[..., Array | float], *arrays: Array) -> jax.Array:
        def one(inner: Distribution, position: Array, *own: Array) -> Array:
            return jnp.broadcast_to(function(inner, *own), inner.batch_shape).ravel()[position]

        for _ in self.batch_shape:
            one = jax.vmap(one)
        return jnp.asarray(one(self.inner, self.position, *arrays))

    def _along(self, function: Callable[..., Array], array: Array) -> jax.Array:
        """Apply `_each` to an array that has further leading axes."""
        flat = array.reshape(-1, *self.batch_shape)
        return jax.vmap(lambda own: self._each(function, own))(flat).reshape(array.shape)

    def sample(self, key: jax.Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return self._along(
            lambda inner, own: inner.sample(own), jax.random.split(key, self.shape(sample_shape))
        )

    def log_prob(self, value: Array, intermediates: object = None) -> jax.Array:
        return self._along(log_density, jnp.broadcast_arrays(jnp.asarray(value), self.position)[0])

    @property
    def mean(self) -> jax.Array:
        return self._each(lambda inner: moments(inner)[0])

    @property
    def variance(self) -> jax.Array:
        return self._each(lambda inner: moments(inner)[1])

    @property
    def support(self) -> constraints.Constraint:
        low, high = (self._each(lambda inner, end=end: ends(inner.support)[end]) for end in (0, 1))
        whole = self.inner.support.is_discrete
        return (constraints.integer_interval if whole else constraints.interval)(low, high)


def unexpanded(distribution: Distribution) -> Distribution:
    return distribution.base_dist if isinstance(distribution, dist.ExpandedDistribution) else distribution


def is_categorical(distribution: Distribution) -> bool:
    return isinstance(unexpanded(distribution), dist.CategoricalProbs | dist.CategoricalLogits)


def is_plain(distribution: Distribution) -> bool:
    """Return whether a distribution can be rebuilt from its arrays, and has formulas for its moments."""
    family = type(unexpanded(distribution))
    arguments = inspect.signature(family.__init__).parameters.keys() - {"self", "validate_args", "is_sparse"}
    rebuilt = arguments == set(unexpanded(distribution).arg_constraints) and not is_categorical(distribution)
    return rebuilt and Distribution.mean is not family.mean and Distribution.variance is not family.variance


def broadcast(distribution: Distribution, shape: tuple[int, ...]) -> Distribution:
    """Return a distribution whose every parameter is led by ``shape``, so that it can be indexed."""
    distribution = unexpanded(distribution)
    if not is_plain(distribution):
        copies = jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, (*shape, *jnp.shape(leaf))), distribution)
        positions = jnp.arange(jnp.empty(distribution.batch_shape).size).reshape(distribution.batch_shape)
        return Stacked(copies, jnp.broadcast_to(positions, shape))
    arrays = {}
    for name, value in parameters_of(distribution).items():
        event = jnp.shape(value)[jnp.ndim(value) - (distribution.arg_constraints[name].event_dim or 0) :]
        arrays[name] = jnp.broadcast_to(value, (*shape, *event))
    return type(distribution)(**arrays, validate_args=False)


def parameters_of(distribution: Distribution) -> dict[str, Array]:
    """Return a distribution's own parameters by name."""
    return {name: getattr(distribution, name) for name in distribution.arg_constraints}


def map_parameters(function: Callable[[Array], Array], distribution: Distribution) -> Distribution:
    """Return what `broadcast` gave, with ``function`` applied to the leading axes of each parameter."""
    if isinstance(distribution, Stacked):
        return Stacked(*jax.tree.map(function, (distribution.inner, distribution.position)))
    mapped = {name: function(value) for name, value in parameters_of(distribution).items()}
    return type(distribution)(**mapped, validate_args=False)


def exact_mean(distribution: Distribution) -> Array | None:
    """Return a distribution's mean, or None if there is no formula."""
    try:
        return moments(distribution)[0] if is_categorical(distribution) else distribution.mean
    except NotImplementedError:
        return None


def moments(distribution: Distribution) -> tuple[Array, Array]:
    """Return the mean and the variance: by formula, or else from fixed draws."""
    if is_categorical(distribution):
        values = jnp.arange((chances := unexpanded(distribution).probs).shape[-1])
        mean = (chances * values).sum(-1)
        return mean, (chances * (values - mean[..., None]) ** 2).sum(-1)
    try:
        return distribution.mean, distribution.variance
    except NotImplementedError:
        drawn, mean = distribution.sample(jax.random.key(0), (MOMENT_DRAWS,)), exact_mean(distribution)
        return drawn.mean(0) if mean is None else mean, drawn.var(0)


def ends(support: constraints.Constraint) -> tuple[Array | float, Array | float]:
    """Return the least and the greatest value of a support."""
    if isinstance(support, type(constraints.boolean)):
        return 0.0, 1.0
    bounds = vars(support)
    return bounds.get("lower_bound", -jnp.inf), bounds.get("upper_bound", jnp.inf)


def log_density(distribution: Distribution, value: Array) -> jax.Array:
    """Return ``log_prob``, which by itself may ignore a support whose ends are parameters."""
    low, high = ends(distribution.support)
    inside = (low <= value) & (value <= high)
    if is_categorical(distribution):
        value = jnp.asarray(value).astype(int)
    return jnp.where(inside, distribution.log_prob(value), -jnp.inf)
