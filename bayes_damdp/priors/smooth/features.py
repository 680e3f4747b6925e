"""A `Regression` whose features are functions of real inputs or of a context."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import Axis, TableClass
from bayes_damdp.model.functions.inputs import At
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Labelled
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.smooth.design import Hyperprior, RegressionRows

type FeatureFunction = Callable[[At], Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array]
type ByClassOrFunction = Callable[[At], ArrayLike] | tuple[float, ...]
"""A function of the inputs, or a number for each class of a block."""


@dataclass(frozen=True)
class UsersFeatures:
    """The `Design` of a `Regression`, whose parameters these are, once checked."""

    block: Block
    function: FeatureFunction
    offset: ByClassOrFunction
    noise: ByClassOrFunction
    names: tuple[object, ...]
    loc: tuple[float, ...]
    scale: tuple[float, ...]
    worth: float | None

    @cached_property
    def shape(self) -> tuple[int, int, int, int]:
        return 1, 1, len(self.names), 1

    @property
    def unit(self) -> float | None:
        return None if callable(self.noise) or len(set(self.noise)) > 1 else self.noise[0]

    @property
    def hyperprior(self) -> Hyperprior:
        return Hyperprior(np.array([self.scale]))

    def features(self, table: TableClass, at: Mapping[str, Array]) -> RegressionRows:
        given, number = (
            At(table, at, set()),
            [one.signature for one in self.block.classes].index(table.signature),
        )
        ones = jnp.ones(np.broadcast_shapes((1,), *map(np.shape, at.values())))
        offset, noise = (
            ones * (of(given) if callable(of) else of[number]) for of in (self.offset, self.noise)
        )
        values = ones[:, None] * _stacked(self.function(given), self.names)
        origin = offset + values @ np.array(self.loc)
        return RegressionRows(ones.astype(int) * 0, values / noise[:, None], origin, noise)

    def observed(self, cell: Array, inputs: Array | None) -> RegressionRows:
        owner, each = (cell[:, None] >= self.block.edges[1:]).sum(1), []
        for table, start in zip(self.block.classes, self.block.edges, strict=False):
            each.append(self.features(table, table.at((cell - start).clip(0, table.size - 1), inputs)))
        return jax.tree.map(lambda *parts: jnp.stack(parts)[owner, np.arange(len(cell))], *each)

    def parameters(self, weights: Array, noise: Array) -> dict[str, object]:
        coefficients = Labelled(np.array(self.loc) + weights[..., 0, 0, :, 0], (Axis("feature", self.names),))
        return {"coefficients": coefficients} | (
            {} if self.worth is None else {"noise_factor": noise[..., 0, 0]}
        )


def feature_names(function: FeatureFunction, block: Block) -> tuple[object, ...]:
    """Return the features' names or numbers, once the function is seen to work on arrays in every class."""
    found = []

    def trace(table: TableClass, at: Mapping[str, Array]) -> None:
        given = function(At(table, at, set()))
        found.append(
            tuple(given) if isinstance(given, Mapping) else tuple(range(_stacked(given, ()).shape[-1]))
        )

    for table in block.classes:
        try:
            jax.eval_shape(lambda at, table=table: trace(table, at), table.grid())
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                "with an Interval or a context, a Regression's features get arrays with an element for each "
                "row: write them with arithmetic and jax.numpy, without `if`, float() or NumPy's functions "
                f"({str(error).splitlines()[0]})"
            ) from error
        if set(found[-1]) != set(found[0]) or not found[0]:
            raise InputError(f"class {table.name!r} needs the same features as the others, and at least one")
    return found[0]


def _stacked(
    given: Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array, names: Sequence[object]
) -> jax.Array:
    """Return features along a last axis."""
    if isinstance(given, Mapping):
        given = [given[name] for name in (names if set(names) == set(given) else given)]  # type: ignore[index]
    if isinstance(given, Sequence):
        return jnp.stack(jnp.broadcast_arrays(*(jnp.asarray(one, float) for one in given)), -1)
    return jnp.asarray(given, float)
