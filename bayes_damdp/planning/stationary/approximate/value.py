"""A learned value function: a sum of small tables, plus a small neural network for what they miss.

Its input is a distribution of the next state. The variables move independently, so that is the chance of each
indicator, and a look-ahead needs no sampling. For the tables, the expectation is exact.
"""

from functools import lru_cache, partial
from itertools import combinations, pairwise, product
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.compilation import unfused
from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure
from bayes_damdp.model.labels import Label
from bayes_damdp.planning.stationary.lookahead import lookahead

if TYPE_CHECKING:
    from optax import GradientTransformation, OptState

MAX_INDICATORS, MAX_PRODUCTS = 2047, 512
WIDTH, FEW_INDICATORS = 64, 16
FEW_CHANGES = 2
"""Past this many changed inputs an action, a matrix product beats adding them one by one."""
RIDGE = 1.0
CHUNKS = 16
OUTPUT_RATE = 0.3
"""The output layer's steps beside the others', in standard deviations of what the network fits."""

type Layers = list[tuple[jax.Array, jax.Array]]

dot = partial(jnp.matmul, precision="highest")


class Inputs(NamedTuple):
    """A matrix of inputs under each of some actions, most of which an action leaves as they usually are.

    ``values`` has a row for each different input and a column per state. ``which`` gives, by input and
    action, its row there. Without it, there is one action and the values are the inputs.
    """

    values: jax.Array
    which: np.ndarray | None = None

    def weighted(self, weights: jax.Array) -> jax.Array:
        """Return the product of the weights with the inputs, by output, action and state."""
        values, which = self
        if which is None:
            return dot(weights, values)[:, None]
        usual = np.sort(which, 1)[:, which.shape[1] // 2]
        differs = which != usual[:, None]
        # For each action, the inputs that it changes, padded with some that it does not.
        rows = np.argsort(~differs, 0, kind="stable")[: differs.sum(0).max()]
        if len(rows) > len(which) / 4:
            written_out = unfused(values[which]).reshape(len(which), -1)
            return dot(weights, written_out).reshape(len(weights), which.shape[1], -1)
        changes = unfused(values[np.take_along_axis(which, rows, 0)] - values[usual[rows]])
        total = dot(weights, values[usual])[:, None]
        if len(rows) > FEW_CHANGES:
            return total + unfused(jnp.einsum("oca,cas->oas", weights[:, rows], changes, precision="highest"))
        return sum((weights[:, own, None] * change for own, change in zip(rows, changes, strict=True)), total)

    def products(self, left: np.ndarray, right: np.ndarray) -> "Inputs":
        """Return the products of some pairs of inputs."""
        if self.which is None:
            return Inputs(self.values[left] * self.values[right])
        pairs, which = np.unique(
            [self.which[left].ravel(), self.which[right].ravel()], axis=1, return_inverse=True
        )
        return Inputs(
            unfused(self.values[pairs[0]] * self.values[pairs[1]]), which.reshape(-1, self.which.shape[1])
        )


class Features:
    """What the tables are linear in: a constant, the indicators, and products of two of those.

    Products are of *linked* variables: one is in the other's scope, or both are in a reward's.

    Attributes
    ----------
    inputs, size
        The numbers of indicators and of features.
    width
        That of the network's first layer. The second has half as many units.
    """

    def __init__(self, structure: FactoredStructure) -> None:
        variables, sizes = lookahead(structure).variables, structure.state_shape
        if len(variables) > MAX_INDICATORS:
            raise InputError(
                f"approximate planning takes at most {MAX_INDICATORS + 1:,} values of state variables, "
                f"not {sum(sizes):,}"
            )
        pairs = list[tuple[int, int]]()
        for left, right in sorted(_links(structure), key=lambda pair: sizes[pair[0]] * sizes[pair[1]]):
            if len(pairs) + (sizes[left] - 1) * (sizes[right] - 1) <= MAX_PRODUCTS:
                pairs += product(np.flatnonzero(variables == left), np.flatnonzero(variables == right))
        self.pairs = np.array(pairs, np.int32).reshape(-1, 2).T
        self.inputs, self.size = len(variables), 1 + len(variables) + len(pairs)
        self.width = WIDTH if self.inputs >= FEW_INDICATORS else WIDTH // 2

    def __call__(self, chances: jax.Array) -> jax.Array:
        products = Inputs(chances).products(*self.pairs).values
        return jnp.concatenate([jnp.ones((1, chances.shape[1])), chances, products])


features = lru_cache(maxsize=16)(Features)


class ValueFunction(NamedTuple):
    """The weights, with an output for each of a few numbers of steps left, the *knots*.

    Methods take ``chances`` with a row per indicator, and a ``blend`` with each knot's share in a row.
    """

    tables: jax.Array
    layers: Layers
    centre: jax.Array

    @classmethod
    def zero(cls, form: Features, knots: int) -> "ValueFunction":
        rng, sizes = np.random.default_rng(0), pairwise([form.inputs, form.width, form.width // 2, knots])
        # Centred indicators vary by about a half, and the output starts at 0.
        weights = (
            gain * rng.normal(size=(after, before)) * np.sqrt(2 / max(before, 1))
            for gain, (before, after) in zip((2, 1, 0), sizes, strict=True)
        )
        layers = [(jnp.asarray(one), jnp.zeros((len(one), 1))) for one in weights]
        return cls(jnp.zeros((knots, form.size)), layers, jnp.zeros((form.inputs, 1)))

    def __call__(self, form: Features, chances: Inputs, blend: jax.Array) -> jax.Array:
        """Return the value by action and state."""
        constant, singles, pairs = jnp.split(self.tables, [1, 1 + form.inputs], axis=1)
        tables = chances.weighted(singles) + chances.products(*form.pairs).weighted(pairs)
        weights, biases = self.layers[0]
        first = chances.weighted(weights) + (biases - weights @ self.centre)[..., None]
        network = self._onward(first.reshape(len(first), -1)).reshape(-1, *first.shape[1:])
        return blended(constant[..., None] + tables + network, blend)

    def network(self, chances: jax.Array) -> jax.Array:
        weights, biases = self.layers[0]
        return self._onward(weights @ (chances - self.centre) + biases)

    def _onward(self, hidden: jax.Array) -> jax.Array:
        """Return the network's outputs, given the sums that enter its first layer."""
        for weights, biases in self.layers[1:]:
            hidden = weights @ jax.nn.relu(hidden) + biases
        return hidden


def blended(outputs: jax.Array, blend: jax.Array) -> jax.Array:
    return sum(map(jnp.multiply, outputs, blend), jnp.zeros(()))


def least_squares(rows: jax.Array, blend: jax.Array, errors: jax.Array) -> jax.Array:
    """Return the change of each knot's tables that best explains the errors near it, given the features.

    Samples are sorted by time, and a chunk's Gram matrix serves each knot at its largest share in the chunk.
    That takes one pass for all the knots, and can only shorten the step.
    """
    order = jnp.argsort(jnp.arange(len(blend)) @ blend).reshape(CHUNKS, -1)

    def add(grams: jax.Array, chunk: jax.Array) -> tuple[jax.Array, None]:
        return grams + blend[:, chunk].max(1)[:, None, None] * dot(rows[:, chunk], rows[:, chunk].T), None

    ridge = jnp.tile(RIDGE * jnp.eye(len(rows)), (len(blend), 1, 1))
    grams = jax.lax.scan(add, ridge, order)[0] if len(blend) > 1 else ridge + dot(rows, rows.T)
    return jax.scipy.linalg.solve(grams, dot(blend * errors, rows.T)[..., None], assume_a="pos")[..., 0]


def adam() -> "GradientTransformation":
    import optax  # slow to import, and only approximate planning needs it

    return optax.scale_by_adam(b2=0.99, eps=1e-20)


def descend(
    value: ValueFunction,
    moments: "OptState",
    batch: tuple[jax.Array, jax.Array, jax.Array],
    rate: jax.Array,
    scale: jax.Array,
) -> "tuple[ValueFunction, OptState]":
    """Take a step of Adam on the network, for some chances, blends and targets of about this ``scale``."""
    chances, blend, targets = batch

    def loss(layers: Layers) -> jax.Array:
        found = blended(value._replace(layers=layers).network(chances), blend)
        return jnp.mean(((found - targets) / scale) ** 2)

    steps, moments = adam().update(jax.grad(loss)(value.layers), moments)
    steps[-1] = jax.tree.map(lambda step: OUTPUT_RATE * scale * step, steps[-1])
    return value._replace(
        layers=jax.tree.map(lambda old, step: old - rate * step, value.layers, steps)
    ), moments


def _links(structure: FactoredStructure) -> list[tuple[int, int]]:
    def states_in(name: Label) -> set[int]:
        parents = structure.conditional(name).parents
        return {one.column for parent in parents for one in parent.variables if one.role == "state"}

    pairs = {pair for term in structure.rewards for pair in combinations(sorted(states_in(term)), 2)}
    for child, name in enumerate(structure.states):
        pairs |= {(min(child, parent), max(child, parent)) for parent in states_in(name) - {child}}
    return sorted(pairs)
