"""From a child's distribution to its table."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from numpyro.distributions import Distribution, Normal, StudentT, TransformedDistribution

from bayes_damdp.errors import InputError
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.functions.child import ChildModel
from bayes_damdp.model.functions.distributions import ends, is_categorical, moments, unexpanded
from bayes_damdp.model.intervals import Grid
from bayes_damdp.model.layout import TableClass

SAMPLES = 2048
"""How many draws stand in for a real state's distribution, if NumPyro has no cdf for it."""
_WITHIN_A_STEP = (0.25, 0.75)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Averaged:
    """The mixture of some `ChildModel` draws, which lie along a leading axis of every array.

    Its table of mean rewards is lowered by ``caution`` times their standard deviation over the draws.
    """

    draws: ChildModel
    caution: float = field(default=0.0, metadata={"static": True})


@partial(jax.jit, static_argnums=1)
def table_at(child: ChildModel | Averaged, table: TableClass, context: Array | None) -> jax.Array:
    """Return a class's whole table in a context, flat."""
    if not isinstance(child, Averaged):
        return tabulate(table, child.distribution(table, table.grid(context)), table.possible.size).ravel()
    if table.kind == "reward":
        each = tables_at(child.draws, table, context)
        return each.mean(0) - child.caution * each.std(0)
    count = len(jax.tree.leaves(child)[0])

    def add(total: jax.Array, one: ChildModel) -> tuple[jax.Array, None]:
        return total + table_at(one, table, context), None

    return jax.lax.scan(add, jnp.zeros(table.size), child.draws)[0] / count


@partial(jax.jit, static_argnums=1)
def tables_at(draws: ChildModel, table: TableClass, context: Array | None) -> jax.Array:
    """Return `table_at` for each of the draws along a leading axis."""
    return jax.lax.map(lambda one: table_at(one, table, context), draws)


def tabulate(table: TableClass, distribution: Distribution, rows: int) -> jax.Array:
    """Return some rows of a class's table, given the child's distribution in each.

    A reward gives its mean. The distribution of a real state is of its number. That of any other is over the
    positions of its labels or, if continuous, of the reading that it is binned from. Mass beyond the ends is
    kept at the ends.
    """
    if table.kind == "reward":
        return jnp.broadcast_to(moments(distribution)[0], (rows,)).astype(float)
    states = table.declared_shape[-1]
    if isinstance(grid := table.axes[-1].labels, Grid) and not is_categorical(distribution):
        return jnp.broadcast_to(_of_grid(grid, distribution, rows), (rows, states))
    read = not distribution.support.is_discrete
    chances = _of_bins(table, distribution, rows) if read else _of_positions(table, distribution)
    return jnp.pad(jnp.broadcast_to(chances, (rows, states)), ((0, 0), (0, table.outcomes - states)))


def recorded(table: TableClass, distribution: Distribution, drawn: Array) -> tuple[jax.Array, jax.Array]:
    """Return children drawn from a distribution as a record holds them: by position, and by number or NaN.

    This is the rule that `tabulate` follows for probabilities. A reward has no position, and gets 0.
    """
    drawn, axis = jnp.asarray(drawn, float), table.axes[-1]
    if table.kind == "reward":
        return jnp.zeros(drawn.shape, jnp.int32), drawn
    if is_categorical(distribution) or (distribution.support.is_discrete and not axis.real):
        positions = drawn.clip(0, table.declared_shape[-1] - 1).astype(jnp.int32)
        return positions, jnp.where(axis.real, jnp.asarray(axis.values, float)[positions], jnp.nan)
    numbers = drawn.clip(*axis.values[[0, -1]]) if axis.real else drawn
    return jnp.searchsorted(np.asarray(table.bins), numbers, side="right").astype(jnp.int32), numbers


def _of_positions(table: TableClass, distribution: Distribution) -> jax.Array:
    states = table.declared_shape[-1]
    if is_categorical(distribution):
        if (chances := unexpanded(distribution).probs).shape[-1] != states:
            raise InputError(
                f"class {table.name!r} has {states} next states, but its distribution has {chances.shape[-1]}"
            )
        return chances
    # Positions outside the support are evaluated inside it, so that their gradients are finite.
    (low, high), positions = ends(distribution.support), jnp.arange(states - 1.0)[:, None]
    inside = jnp.clip(positions, low, high)
    below = jnp.where(inside == positions, jnp.exp(distribution.log_prob(inside)), 0).T
    return jnp.concatenate([below, jnp.maximum(1 - below.sum(-1, keepdims=True), 0)], -1)


def _of_bins(table: TableClass, distribution: Distribution, rows: int) -> jax.Array:
    if table.bins is None:
        raise InputError(
            f"{type(distribution).__name__} is a distribution of readings, but the nodes of class "
            f"{table.name!r} do not all have the same 'bins': give them bins, or use a discrete distribution"
        )
    try:
        return _differences(below(distribution, np.broadcast_to(table.bins, (rows, len(table.bins))).T).T)
    except NotImplementedError:
        raise InputError(
            f"NumPyro's {type(distribution).__name__} has no cdf for the bins of class {table.name!r}"
        ) from None


def _of_grid(grid: Grid, distribution: Distribution, rows: int) -> jax.Array:
    """Share each number between the two points around it, so that values are interpolated linearly.

    The chance of a point or a lower one is then the average of the cdf over the step above it.
    """
    points, step = jnp.array(grid)[:, None], grid.step
    if type(normal := unexpanded(distribution)) is Normal:
        # Sharing adds a variance of a sixth of the step squared, which a Normal can give up beforehand.
        scale = jnp.sqrt(jnp.maximum(normal.scale**2 - step**2 / 6, (1e-4 * step) ** 2))
        z = jnp.abs(points - normal.loc) / scale
        rounded = jnp.diff(scale * (norm.pdf(z) - z * norm.sf(z)), axis=0)
        return _differences((jnp.clip((points[1:] - normal.loc) / step, 0, 1) + rounded / step).T)
    starts = jnp.broadcast_to(points[:-1], (len(grid) - 1, rows))
    try:
        chances = [below(distribution, starts + part * step) for part in _WITHIN_A_STEP]
        return _differences(jnp.stack(chances).mean(0).T)
    except NotImplementedError:

        def add(total: jax.Array, key: jax.Array) -> tuple[jax.Array, None]:
            exact = jnp.broadcast_to(
                jnp.clip((distribution.sample(key) - grid[0]) / step, 0, len(grid) - 1), rows
            )
            lower, row = jnp.minimum(exact.astype(int), len(grid) - 2), jnp.arange(rows)
            return total.at[row, lower].add(1 + lower - exact).at[row, lower + 1].add(exact - lower), None

        keys = jax.random.split(jax.random.key(0), SAMPLES)
        total = jax.lax.scan(add, jnp.zeros((rows, len(grid))), keys)[0]
        return total / total.sum(1, keepdims=True)


def below(distribution: Distribution, values: Array) -> jax.Array:
    """Return the cdf, also outside the support."""
    distribution, (low, high) = unexpanded(distribution), ends(distribution.support)
    inside, beyond = (low < values) & (values < high), values >= high
    allowed = jax.lax.stop_gradient(distribution.support.feasible_like(jnp.zeros(values.shape)))
    values, sign = jnp.where(inside, values, allowed), 1
    if type(distribution) is StudentT:  # the gradient of NumPyro's is not finite near the centre
        z = (values - distribution.loc) / distribution.scale
        df, fixed = jax.lax.stop_gradient((distribution.df, z))
        chance = StudentT(df).cdf(fixed) + jnp.exp(StudentT(df).log_prob(fixed)) * (z - fixed)
        return jnp.where(inside, chance, beyond)
    if type(distribution) is not TransformedDistribution:
        return jnp.where(inside, distribution.cdf(values), beyond)
    for transform in reversed(distribution.transforms):  # NumPyro's own fails where the base was broadcast
        values, sign = transform.inv(values), sign * transform.sign
    chance = below(distribution.base_dist, values)
    return jnp.where(inside, jnp.where(sign > 0, chance, 1 - chance), beyond)


def _differences(cumulative: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.diff(cumulative, prepend=0.0, append=1.0), 0)
