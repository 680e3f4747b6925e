"""The array operations that planning is made of, each for NumPy or JAX (``xp``).

An operand is a batch of flat tables, of shape (batch, cells), or (1, cells) if the batch shares it. A
kernel holds only shapes, so equal kernels batch together and equal stages share compiled code.
"""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

type Shape = tuple[int, ...]
type Array = Any

# Over a short axis, elementwise operations on its slices vectorise better than a reduction does.
SHORT_AXIS = 6


@dataclass(frozen=True, slots=True)
class Add:
    """Sum tables, which broadcast against each other in the given shapes."""

    shapes: tuple[Shape, ...]

    def __call__(self, xp: Any, *tables: Array) -> Array:
        return reduce(add, (t.reshape(-1, *shape) for t, shape in zip(tables, self.shapes, strict=True)))


@dataclass(frozen=True, slots=True)
class Contract:
    """Multiply two tables and sum over one axis that both have."""

    shapes: tuple[Shape, Shape]
    axis: int

    def __call__(self, xp: Any, table: Array, weights: Array) -> Array:
        table, weights = table.reshape(-1, *self.shapes[0]), weights.reshape(-1, *self.shapes[1])
        axis = self.axis + 1
        if table.shape[axis] <= SHORT_AXIS:
            pairs = zip(xp.unstack(table, axis=axis), xp.unstack(weights, axis=axis), strict=True)
            return reduce(add, (left * right for left, right in pairs))
        if xp is not np:
            # XLA fuses this, and vectorises it inside a loop, where it emits a naive matrix product.
            return (table * weights).sum(axis)
        axes = list(range(table.ndim))
        return np.einsum(
            table, axes, weights, axes, axes[:axis] + axes[axis + 1 :], optimize=table.size > 1000
        )


@dataclass(frozen=True, slots=True)
class Max:
    """Maximise over the middle of three axes."""

    shape: Shape

    def __call__(self, xp: Any, table: Array) -> Array:
        table = table.reshape(-1, *self.shape)
        return reduce(xp.maximum, xp.unstack(table, axis=2)) if self.shape[1] <= SHORT_AXIS else table.max(2)


@dataclass(frozen=True, slots=True)
class Argmax:
    """Find the first maximum along the middle of three axes."""

    shape: Shape

    def __call__(self, xp: Any, table: Array) -> Array:
        return table.reshape(-1, *self.shape).argmax(2).astype("int32")


@dataclass(frozen=True, slots=True)
class Lookup:
    """Replace some of a table's variables by integer tables over others.

    ``kept`` is the table's stride along each axis of ``shape``; ``strides`` are the replaced variables'.
    """

    shape: Shape
    kept: Shape
    index_shapes: tuple[Shape, ...]
    strides: Shape

    def __call__(self, xp: Any, table: Array, *indices: Array) -> Array:
        terms = zip(indices, self.index_shapes, self.strides, strict=True)
        position = reduce(add, (index.reshape(-1, *shape) * stride for index, shape, stride in terms))
        shape, strides = (len(table), *self.shape), (table.shape[1], *self.kept)
        for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
            if stride and size > 1:
                steps = xp.arange(size, dtype="int32") * stride
                position = position + steps.reshape(-1, *[1] * (len(shape) - axis - 1))
        return xp.take(table.reshape(-1), position, mode="clip")


type Kernel = Add | Contract | Max | Argmax | Lookup
