"""Running a schedule, inside compiled code or on the host."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import ModuleType

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.compilation import call_on_host, unfused
from bayes_damdp.model.stages import Factor
from bayes_damdp.planning.recorded.algebra import Algebra, Table
from bayes_damdp.planning.recorded.kernels import Array, Contract, Shape
from bayes_damdp.planning.recorded.schedule import Pick, Routine, Schedule, Segment, selector

# Compiling one batch takes about as long as NumPy needs for this many cells; a program, three more.
CELLS_PER_COMPILED_BATCH = 1_000_000
# Calling NumPy for a batch takes about as long as this many cells.
CELLS_PER_STEP = 700
# Over a long axis NumPy's matrix product beats compiled code, by a cell's time in this many multiply-adds.
PRODUCTS_PER_CELL = 16
# NumPy runs as many models at once as fit in these cells, unless they are fewer than this.
CELLS_TOGETHER, FEWEST_TOGETHER = 2**20, 8
MAX_COMPILED_BATCHES = 1000
MAX_HOST_CELLS = 300_000_000
UNFUSED_CELLS = 200


class Program:
    """A function from input vectors to a value and a vector of outputs.

    The value is the last stage's carry: a single number, or one for each of several policies.
    """

    def __init__(self, schedule: Schedule) -> None:
        self.segments = schedule.segments()
        self.work, self.widest, self.output_size = schedule.work, schedule.widest, schedule.output_size
        self.largest = schedule.algebra.largest
        self.batches = sum(len(segment.routine.batches) for segment in self.segments)
        run = [(batch, segment.repeats) for segment in self.segments for batch in segment.routine.batches]
        self.steps = sum(repeats for _, repeats in run)
        self.products = sum(
            repeats * cells * kernel.shapes[0][kernel.axis]
            for (kernel, _, _, cells), repeats in run
            if isinstance(kernel, Contract)
        )
        self.output_is_integer = schedule.output_is_integer
        self.pools = [(pool[0].name, np.stack([read.values for read in pool])) for pool in schedule.pools]
        self._read = sum(values.size for _, values in self.pools)

    @classmethod
    def of(cls, algebra: Algebra, outputs: Sequence[Table]) -> "Program":
        """Return the program of one stage that has these outputs, which are of one size, and the value 0."""
        schedule = Schedule(algebra)
        schedule.close_stage([algebra.read(None, Factor((), np.zeros(1, np.int32)))], outputs)
        return cls(schedule)

    def __call__(self, **inputs: Array) -> tuple[Array, Array]:
        """Run as part of a JAX computation."""
        if self.batches <= MAX_COMPILED_BATCHES:
            return self.run(jnp, inputs)
        # A graph with this many shapes would take longer to compile than NumPy takes to run it.
        real = jnp.result_type(inputs["model"])
        kind = np.int32 if self.output_is_integer else real
        results = jax.ShapeDtypeStruct((), real), jax.ShapeDtypeStruct((self.output_size,), kind)
        value, outputs = call_on_host(partial(self.run, np), results, inputs)
        return value, outputs

    def each(self, models: np.ndarray, **inputs: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Run in each of some models, in float64: with NumPy, unless the work repays compiling."""
        if self.repays_compiling(len(models)):
            with jax.enable_x64(True):
                found = jax.device_get(_each(self, models, inputs))
            yield from zip(*found, strict=True)
        elif (together := self._together(len(models))) == 1:
            yield from (self.run(np, {"model": model, **inputs}) for model in models)
        else:
            shared = {name: vector[:, None] for name, vector in inputs.items()}
            for part in np.array_split(models, -(-len(models) // together)):
                found = self.run(np, {"model": part.T.copy(), **shared})
                by_model = (np.broadcast_to(one.T, (len(part), *one.shape[:-1])).copy() for one in found)
                yield from zip(*by_model, strict=True)

    def _together(self, runs: int) -> int:
        """Return how many models NumPy runs at once, along an inner axis, which repays only if it is long."""
        together = min(runs, CELLS_TOGETHER // max(self.widest, self._read, self.output_size))
        return together if together >= FEWEST_TOGETHER else 1

    def repays_compiling(self, runs: int) -> bool:
        """Return whether so many runs are quicker compiled, or too large for NumPy's temporary tables."""
        calls = self.steps / self._together(runs)
        each = self.work + CELLS_PER_STEP * calls - self.products / PRODUCTS_PER_CELL
        return runs * each > CELLS_PER_COMPILED_BATCH * (self.batches + 3) or self.widest > MAX_HOST_CELLS

    def run(self, xp: ModuleType, inputs: Mapping[str, Array]) -> tuple[Array, Array]:
        """Run with ``jax.numpy``, or with NumPy, where the inputs may have a column for each model."""
        pools = [fill(xp, name, values, inputs) for name, values in self.pools]
        carry: list[Array] = []
        outputs, models = [], _models(inputs)
        for segment in self.segments:
            carry, emitted = _run_segment(xp, segment, pools, carry, models)
            outputs += emitted
        value = carry[0].squeeze(tuple(axis for axis in (0, 1) if carry[0].shape[axis] == 1))
        return value, _join(xp, outputs, models)


@jax.jit(static_argnums=0)
def _each(program: Program, models: jax.Array, inputs: dict[str, jax.Array]) -> tuple[jax.Array, jax.Array]:
    return jax.lax.map(lambda model: program.run(jnp, {"model": model, **inputs}), models)


def fill(xp: ModuleType, name: str | None, values: np.ndarray, inputs: Mapping[str, Array]) -> Array:
    if name is not None:
        found = _rows(xp, inputs[name], selector(values.ravel()))
        return found.reshape(*values.shape, *found.shape[1:])
    constant = xp.asarray(values, inputs["model"].dtype if values.dtype.kind == "f" else "int32")
    return constant[..., None] if _models(inputs) else constant


def _models(inputs: Mapping[str, Array]) -> Shape:
    """Return the axis of models as a shape, which is empty if there is none."""
    return inputs["model"].shape[1:] if "model" in inputs else ()


def _run_segment(
    xp: ModuleType, segment: Segment, pools: Sequence[Array], carry: list[Array], models: Shape
) -> tuple[list[Array], list[Array]]:
    used = [pools[pool] for pool, _ in segment.routine.pools]
    fixed = {
        at: _rows(xp, used[at], selector(rows[0]))
        for at, rows in enumerate(segment.rows)
        if (rows == rows[0]).all()
    }
    varying = {
        at: _rows(xp, used[at], selector(rows.ravel())).reshape(*rows.shape, *used[at].shape[1:])
        for at, rows in enumerate(segment.rows)
        if at not in fixed
    }

    def stage(carry: list[Array], reads: dict[int, Array]) -> tuple[list[Array], Array]:
        reads = fixed | reads
        return _run_routine(xp, segment.routine, [*carry, *(reads[at] for at in range(len(used)))], models)

    if xp is jnp and segment.repeats > 1:
        carry, emitted = jax.lax.scan(stage, carry, varying, length=segment.repeats)
        return carry, [emitted]
    outputs = []
    for repeat in range(segment.repeats):
        carry, emitted = stage(carry, {at: tables[repeat] for at, tables in varying.items()})
        outputs.append(emitted)
    return carry, outputs


def _run_routine(
    xp: ModuleType, routine: Routine, registers: list[Array], models: Shape
) -> tuple[list[Array], Array]:
    picked = partial(gather, xp, registers)
    for kernel, operands, count, cells in routine.batches:
        result = kernel(xp, *map(picked, operands))
        result = unfused(result) if xp is jnp and cells >= UNFUSED_CELLS else result
        result = result.reshape(len(result), -1, *result.shape[-1:] * len(models))
        registers.append(
            result if len(result) == count else xp.broadcast_to(result, (count, *result.shape[1:]))
        )
    return list(map(picked, routine.carry)), _join(xp, list(map(picked, routine.outputs)), models)


def gather(xp: ModuleType, registers: Sequence[Array], pick: Pick) -> Array:
    parts = [_rows(xp, registers[register], rows.selector) for register, rows in pick.parts]
    batch = parts[0] if len(parts) == 1 else xp.concatenate(_for_all(parts) if parts[0].ndim > 2 else parts)
    return batch if pick.order is None else _rows(xp, batch, pick.order.selector)


def _rows(xp: ModuleType, array: Array, rows: slice | np.ndarray) -> Array:
    if isinstance(rows, slice):
        return array if rows.stop - rows.start == len(array) else array[rows]
    return xp.take(array, np.asarray(rows, np.int32), axis=0, mode="clip")


def _for_all(parts: list[np.ndarray]) -> list[np.ndarray]:
    """Return tables that may each be for one model or for all, with equally many models."""
    models = max(part.shape[-1] for part in parts)
    return [part if part.shape[-1] == models else part.repeat(models, -1) for part in parts]


def _join(xp: ModuleType, parts: list[Array], models: Shape) -> Array:
    if not (parts := [part for part in parts if part.size]):
        return xp.zeros((0, *models), "int32")
    if models:
        return np.concatenate(_for_all([part.reshape(-1, part.shape[-1]) for part in parts]))
    return xp.concatenate(unfused([part.reshape(-1) for part in parts]))
