"""A program with log-sum-exp in place of each maximum, and its gradient."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.planning.recorded import kernels
from bayes_damdp.planning.recorded.program import Program, fill, gather
from bayes_damdp.planning.recorded.schedule import Pick

# A kernel that computes this many cells in each evaluation repays being compiled.
COMPILED_CELLS = 300_000


class Smooth:
    """The smoothed value of a program of one stage, with its gradient in the input ``shifts``.

    It runs batch by batch. A whole program of this size would take longer to compile than to use, but the
    few kernels that do most of the work are compiled, each once.
    """

    def __init__(self, program: Program) -> None:
        (segment,) = program.segments
        self.routine = segment.routine
        pools = zip(self.routine.pools, segment.rows, strict=True)
        self.reads = [(program.pools[pool][0], program.pools[pool][1][rows[0]]) for (pool, _), rows in pools]
        work: dict[tuple[kernels.Kernel, int], int] = {}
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
def _functions(kernel: Any, compiled: bool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    kernel = kernels.SoftMax(kernel.shape) if isinstance(kernel, kernels.Max) else kernel
    if not compiled:
        return partial(kernel, np), partial(kernel.pull_back, np)
    return jax.jit(partial(kernel, jnp)), jax.jit(partial(kernel.pull_back, jnp))
