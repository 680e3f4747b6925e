"""The array operations that planning is made of, each for NumPy or JAX (``xp``).

An operand is a batch of flat tables, of shape (batch, cells), or (1, cells) if the batch shares it. With a
third axis, it has them for each of several models, or once for all. A kernel holds only shapes, so equal
kernels batch together and equal stages share compiled code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from operator import add
from types import ModuleType
from typing import Any

import numpy as np

type Shape = tuple[int, ...]
type Array = Any
"""An array of the module ``xp``. The two kinds have no common type."""

# Over a short axis, elementwise operations on its slices vectorise better than a reduction does.
SHORT_AXIS = 6


@dataclass(frozen=True, slots=True)
class Add:
    """Sum weighted tables, which broadcast against each other in the given shapes."""

    shapes: tuple[Shape, ...]
    weights: tuple[float, ...]

    def __call__(self, xp: ModuleType, *tables: Array) -> Array:
        terms = zip(tables, self.shapes, self.weights, strict=True)
        return reduce(add, (_scaled(_shaped(table, shape), weight) for table, shape, weight in terms))


@dataclass(frozen=True, slots=True)
class Contract:
    """Multiply a table by weights, and sum over one axis that both have."""

    shapes: tuple[Shape, Shape]
    axis: int

    def __call__(self, xp: ModuleType, table: Array, weights: Array) -> Array:
        table, weights = _shaped(table, self.shapes[0]), _shaped(weights, self.shapes[1])
        return sum_of_products(xp, table, weights, (self.axis + 1,))


@dataclass(frozen=True, slots=True)
class Max:
    """Maximise over the middle of three axes."""

    shape: Shape

    def __call__(self, xp: ModuleType, table: Array) -> Array:
        table = _shaped(table, self.shape)
        return reduce(xp.maximum, xp.unstack(table, axis=2)) if self.shape[1] <= SHORT_AXIS else table.max(2)


@dataclass(frozen=True, slots=True)
class Argmax:
    """Find the first maximum along the middle of three axes."""

    shape: Shape

    def __call__(self, xp: ModuleType, table: Array) -> Array:
        return _shaped(table, self.shape).argmax(2).astype("int32")


@dataclass(frozen=True, slots=True)
class Lookup:
    """Replace some of a table's variables by integer tables over others.

    ``kept`` is the table's stride along each axis of ``shape``; ``strides`` are the replaced variables'.
    """

    shape: Shape
    kept: Shape
    index_shapes: tuple[Shape, ...]
    strides: Shape

    def __call__(self, xp: ModuleType, table: Array, *indices: Array) -> Array:
        positions = self.positions(xp, table, indices)
        if table.ndim > 2:
            models = table.shape[2]
            if positions.shape[-1] == 1:  # the same for all, so whole rows are copied
                return xp.take(table.reshape(-1, models), positions[..., 0], axis=0, mode="clip")
            positions = positions * models + xp.arange(models, dtype="int32")
        return xp.take(table.reshape(-1), positions, mode="clip")

    def positions(self, xp: ModuleType, table: Array, indices: tuple[Array, ...]) -> Array:
        terms = zip(indices, self.index_shapes, self.strides, strict=True)
        position = reduce(add, (_shaped(index, shape) * stride for index, shape, stride in terms))
        shape, strides = (len(table), *self.shape), (table.shape[1], *self.kept)
        for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
            if stride and size > 1:
                steps = xp.arange(size, dtype="int32") * stride
                position = position + steps.reshape(-1, *[1] * (position.ndim - axis - 1))
        return position


type Kernel = Add | Contract | Max | Argmax | Lookup
type Contraction = Callable[[tuple[Shape, Shape], int], Contract]


def _shaped(table: Array, shape: Shape) -> Array:
    return table.reshape(len(table), *shape, *table.shape[2:])


def _scaled(table: Array, weight: float) -> Array:
    return table if weight == 1 else table * weight


def sum_of_products(xp: ModuleType, left: Array, right: Array, summed: Shape) -> Array:
    if len(summed) == 1 and left.shape[summed[0]] == right.shape[summed[0]] <= SHORT_AXIS:
        pairs = zip(xp.unstack(left, axis=summed[0]), xp.unstack(right, axis=summed[0]), strict=True)
        return reduce(add, (one * other for one, other in pairs))
    if xp is not np:
        # XLA fuses this, and vectorises it inside a loop, where it emits a naive matrix product.
        return (left * right).sum(summed)
    # With axes of length one, einsum copies its operands before it multiplies them as matrices.
    shape = np.broadcast_shapes(left.shape, right.shape)
    lefts, rights, both = (np.flatnonzero(np.array(s) > 1).tolist() for s in (left.shape, right.shape, shape))
    kept = [axis for axis in both if axis not in summed]
    result = np.einsum(
        left.squeeze(), lefts, right.squeeze(), rights, kept, optimize=left.size + right.size > 20_000
    )
    return result.reshape([size for axis, size in enumerate(shape) if axis not in summed])
