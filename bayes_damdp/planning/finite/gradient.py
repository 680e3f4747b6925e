"""A program with log-sum-exp in place of each maximum, and its gradient in reverse mode.

`jax.grad` of the whole program gives the same numbers, but compiling it takes longer than all its uses: on a
lattice 12 wide and 5 deep with ``max_cells=7200``, 40 gradients take 5.6 s that way and 0.4 s this way.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial, reduce
from operator import add
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.planning.recorded import kernels
from bayes_damdp.planning.recorded.kernels import SHORT_AXIS, Array, Kernel, Shape
from bayes_damdp.planning.recorded.program import Program, fill, gather
from bayes_damdp.planning.recorded.schedule import Pick

# A kernel that computes this many cells in each evaluation repays being compiled.
COMPILED_CELLS = 300_000


class SmoothedProgram:
    """The smoothed value of a program of one stage, with its gradient in the input ``shifts``.

    It runs batch by batch. The few kernels that do most of the work are compiled, each once.
    """

    def __init__(self, program: Program) -> None:
        (segment,) = program.segments
        self.routine = segment.routine
        pools = zip(self.routine.pools, segment.rows, strict=True)
        self.reads = [(program.pools[pool][0], program.pools[pool][1][rows[0]]) for (pool, _), rows in pools]
        work: dict[tuple[Kernel, int], int] = {}
        for kernel, _, tables, cells in self.routine.batches:
            work[kernel, tables] = work.get((kernel, tables), 0) + cells
        self.steps = [
            _functions(kernel, work[kernel, tables] > COMPILED_CELLS)
            for kernel, _, tables, _ in self.routine.batches
        ]
        self.active = [name == "shifts" for name, _ in self.reads]
        for batch in self.routine.batches:
            self.active.append(
                any(self.active[register] for pick in batch.operands for register, _ in pick.parts)
            )

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> tuple[float, np.ndarray]:
        registers = [fill(np, name, values, inputs) for name, values in self.reads]
        for (forward, _), (_, picks, tables, _) in zip(self.steps, self.routine.batches, strict=True):
            result = np.asarray(forward(*(gather(np, registers, pick) for pick in picks)))
            result = result.reshape(len(result), -1)
            registers.append(result if len(result) == tables else np.repeat(result, tables, 0))
        (last,) = self.routine.carry
        value, gradients = gather(np, registers, last), dict[int, np.ndarray]()
        self._scatter(gradients, registers, last, np.ones_like(value))
        for (_, backward), batch in zip(self.steps[::-1], self.routine.batches[::-1], strict=True):
            result = registers.pop()
            if len(registers) in gradients:
                operands = [gather(np, registers, pick) for pick in batch.operands]
                if isinstance(batch.kernel, kernels.Lookup):
                    operands[0] = np.broadcast_to(operands[0], (batch.tables, operands[0].shape[1]))
                parts = backward(gradients.pop(len(registers)), result, *operands)
                for pick, part in zip(batch.operands, parts, strict=False):
                    self._scatter(gradients, registers, pick, np.asarray(part).reshape(batch.tables, -1))
        total = np.zeros_like(inputs["shifts"])
        for register, gradient in gradients.items():
            total[self.reads[register][1]] = gradient
        return value.item(), total

    def _scatter(
        self, gradients: dict[int, np.ndarray], registers: list[np.ndarray], pick: Pick, part: np.ndarray
    ) -> None:
        """Undo `gather`: add each row of ``part`` to the gradient of the table that it was picked from."""
        if sum(len(rows) for _, rows in pick.parts) < len(part):
            part = part.sum(0, keepdims=True)
        if pick.order is not None:
            part = part[np.argsort(pick.order)]
        for register, rows in pick.parts:
            own, part = part[: len(rows)], part[len(rows) :]
            if not self.active[register]:
                continue
            if rows == tuple(range(len(registers[register]))):
                gradients[register] = gradients[register] + own if register in gradients else own
                continue
            total = gradients.get(register)
            if total is None or total.base is not None or not total.flags.writeable:
                total = gradients[register] = (
                    np.zeros_like(registers[register]) if total is None else total.copy()
                )
            if len(set(rows)) == len(rows):
                total[list(rows)] += own
            else:
                np.add.at(total, list(rows), own)


@lru_cache(maxsize=4096)
def _functions(kernel: Kernel, compiled: bool) -> list[Callable[..., Array]]:
    both: list[Callable[..., Array]] = [
        partial(way, jnp if compiled else np, kernel) for way in (_smoothed, _pulled_back)
    ]
    return list(map(jax.jit, both)) if compiled else both


def _smoothed(xp: ModuleType, kernel: Kernel, *operands: Array) -> Array:
    result = kernel(xp, *operands)
    if not isinstance(kernel, kernels.Max):
        return result
    return result + xp.log(_sum(xp, _exp(xp, operands[0].reshape(-1, *kernel.shape) - result[:, :, None]), 2))


def _pulled_back(
    xp: ModuleType, kernel: Kernel, gradient: Array, result: Array, table: Array, *others: Array
) -> list[Array]:
    """Given the gradient in a kernel's result, return that in each leading operand that is a value table."""
    match kernel:
        case kernels.Add(shapes, weights):
            gradient = gradient.reshape(-1, *np.broadcast_shapes(*shapes))
            parts = [reduce(partial(_sum, xp), _absent(shape)[::-1], gradient) for shape in shapes]
            return [
                part if weight == 1 else part * weight for part, weight in zip(parts, weights, strict=True)
            ]
        case kernels.Contract(shapes, axis):
            whole = np.broadcast_shapes(*shapes)
            gradient = gradient.reshape(-1, *whole[:axis], 1, *whole[axis + 1 :])
            return [
                kernels.sum_of_products(xp, gradient, others[0].reshape(-1, *shapes[1]), _absent(shapes[0]))
            ]
        case kernels.Max(shape):
            outer = -1, shape[0], 1, shape[2]
            return [gradient.reshape(outer) * _exp(xp, table.reshape(-1, *shape) - result.reshape(outer))]
    assert isinstance(kernel, kernels.Lookup)
    positions = kernel.positions(xp, table, others)
    positions, gradient = xp.broadcast_arrays(positions, gradient.reshape(-1, *kernel.shape))
    length = {} if xp is np else {"length": table.size}
    sums = xp.bincount(positions.ravel(), gradient.ravel(), table.size, **length)
    return [sums.astype(table.dtype).reshape(table.shape)]


def _exp(xp: ModuleType, exponent: Array) -> Array:
    """Return the exponential, kept clear of subnormal numbers, which are slow."""
    return xp.exp(xp.maximum(exponent, -30))


def _absent(shape: Shape) -> Shape:
    return tuple(axis for axis, size in enumerate(shape, 1) if size == 1)


def _sum(xp: ModuleType, table: Array, axis: int) -> Array:
    return reduce(add, xp.unstack(table, axis=axis)) if table.shape[axis] <= SHORT_AXIS else table.sum(axis)
