"""Compiled code that is shared by all calls that lower to one program.

`jax.jit` tells static arguments apart by equality, and keeps an executable for each for ever. Structures
that differ only in names are unequal, since results carry the names, and yet their programs are the same.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, wraps
from weakref import WeakValueDictionary

import jax
import numpy as np
from jax.extend.core import Jaxpr, subjaxprs
from jax.tree_util import PyTreeDef

from bayes_damdp.keys import to_numpy
from bayes_damdp.model.labels import digest

MAX_TRACES = 48
"""How many traced calls are remembered. An executable is freed with the last that uses it."""

# XLA stops at 256-bit vectors by default; the widest that the CPU has nearly halve the cost of drawing.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
_COMPILERS = threading.Semaphore(2)
"""How many programs may compile at once. More would mostly take memory, since each uses every core."""


class _Executable:
    """A program that is compiled once, however many threads want it at the same time."""

    def __init__(self, lowered: jax.stages.Lowered) -> None:
        self._stage: jax.stages.Lowered | jax.stages.Compiled = lowered
        self._lock = threading.Lock()

    def compiled(self) -> jax.stages.Compiled:
        with self._lock:
            if isinstance(self._stage, jax.stages.Lowered):
                with _COMPILERS:
                    self._stage = _compile(self._stage)
            return self._stage


_executables: WeakValueDictionary[str, _Executable] = WeakValueDictionary()
_tracing = threading.RLock()


def unfused[Tree](arrays: Tree) -> Tree:
    """Keep XLA from computing some arrays again for each of their uses. NumPy's are returned as they are."""
    compiled = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(arrays))
    return jax.lax.optimization_barrier(arrays) if compiled else arrays


def call_on_host(
    function: Callable[..., object], results: Sequence[jax.ShapeDtypeStruct], *arguments: object
) -> list[jax.Array]:
    """Call NumPy code from compiled code, with pytrees of arrays. It gives an array for each of ``results``.

    Numbers cross as bytes, since XLA may call back on a thread of its own, where 64-bit mode is off.
    """
    leaves, tree = jax.tree.flatten(jax.tree.map(jax.numpy.asarray, arguments))
    given = [(leaf.dtype, leaf.shape) for leaf in leaves]

    def call(*raw: jax.Array) -> list[np.ndarray]:
        arrays = (
            np.asarray(one).view(kind).reshape(shape) for one, (kind, shape) in zip(raw, given, strict=True)
        )
        found = zip(jax.tree.leaves(function(*jax.tree.unflatten(tree, arrays))), results, strict=True)
        return [np.asarray(one, like.dtype).ravel().view(np.uint8) for one, like in found]

    sizes = [jax.ShapeDtypeStruct((like.size * like.dtype.itemsize,), np.uint8) for like in results]
    raw = jax.pure_callback(
        call, sizes, *(leaf.ravel().view(np.uint8) for leaf in leaves), vmap_method="sequential"
    )
    return [one.view(like.dtype).reshape(like.shape) for one, like in zip(raw, results, strict=True)]


def shared_jit[*Arguments, Result](
    function: Callable[[*Arguments], Result],
) -> Callable[[*Arguments], Result]:
    """Compile a function of pytrees as `jax.jit` does. It cannot be called from other compiled code."""

    @wraps(function)
    def call(*arguments: *Arguments) -> Result:
        leaves, tree = jax.tree.flatten(arguments)
        types = tuple(map(jax.typeof, leaves))
        with _tracing:  # which needs the interpreter anyway, so a second thread had better find it done
            executable, result = _traced(function, tree, types, jax.config.jax_enable_x64)
        return result.unflatten(executable.compiled()(*leaves))

    return call


@lru_cache(maxsize=MAX_TRACES)
def _traced(
    function: Callable[..., object], tree: PyTreeDef, types: tuple[object, ...], double: bool
) -> tuple[_Executable, PyTreeDef]:
    results = []

    def on_leaves(*leaves: jax.Array) -> list[jax.Array]:
        outputs, result = jax.tree.flatten(function(*tree.unflatten(leaves)))
        results.append(result)
        return outputs

    on_leaves.__name__ = function.__name__
    # The text must list every argument, or programs that read different ones would look the same.
    traced = jax.jit(on_leaves, keep_unused=True).trace(*types)
    lowered = traced.lower()
    text = lowered.as_text()
    if "callback" in text:  # the text does not say which Python function is called
        return _Executable(lowered), results[0]
    program = digest(text, double, *map(to_numpy, _constants(traced.jaxpr)))
    return _executables.setdefault(program, _Executable(lowered)), results[0]


def _compile(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    return lowered.compile(compiler_options=_OPTIONS)


def _constants(jaxpr: Jaxpr) -> Iterator[jax.Array]:
    """Yield the arrays that a program closes over. JAX leaves the large ones out of its text."""
    yield from jaxpr.consts
    for inner in subjaxprs(jaxpr):
        yield from _constants(inner)
