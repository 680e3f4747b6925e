"""The cells that one prior covers."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.structure import TableClass, arrays


class Block:
    """Some classes' cells as one vector: class after class, each table in row-major order.

    Attributes
    ----------
    classes
        The classes covered.
    kept
        Which of their cells the vector holds. A learning loop leaves out contexts that cannot occur.
    size
        The vector's length.
    """

    def __init__(self, classes: Sequence[TableClass], kept: np.ndarray | None = None) -> None:
        self.classes = tuple(classes)
        self._edges = np.cumsum([0, *(table.size for table in classes)])
        self.kept = np.arange(self._edges[-1]) if kept is None else kept
        self.size = len(self.kept)

    @property
    def outcomes(self) -> int:
        """Cells per context. It is the same for all the classes unless the prior is ``pooled``."""
        return self.classes[0].outcomes

    def rows(self, vector: Any) -> list[Any]:
        """Cut a vector into matrices with a row per context: one for each run of equally wide classes."""
        widths = [table.outcomes for table in self.classes]
        runs = [at for at, width in enumerate(widths) if at == 0 or width != widths[at - 1]]
        cuts = pairwise([*np.searchsorted(self.kept, self._edges[runs]), self.size])
        return [
            vector[start:stop].reshape(-1, widths[at])
            for at, (start, stop) in zip(runs, cuts, strict=True)
            if stop > start
        ]

    def require(self, kind: str, prior: object) -> None:
        """Refuse classes of another kind than ``"transition"`` or ``"reward"``."""
        for table in self.classes:
            if table.kind != kind:
                raise InputError(
                    f"class {table.key!r} holds {table.kind}s, but {type(prior).__name__} is for {kind}s"
                )

    def spread(
        self, value: Any, name: str, *, positive: bool = False, last: tuple[int, ...] = ()
    ) -> np.ndarray:
        """Return a prior's parameter per cell, with ``last`` further axes.

        ``value`` is a number, an array whose shape is the end of each table's, or a mapping from class
        key to either.
        """
        parts = []
        for table in self.classes:
            where, shape = f"the {name} of class {table.key!r}", (*table.shape, *last)
            array = arrays.numbers(self.entry(value, table, name), where)
            if array.ndim > len(shape) or array.shape != shape[len(shape) - array.ndim :]:
                raise InputError(f"{where} must have shape {shape}, or its last axes, not {array.shape}")
            if positive and (array <= 0).any():
                raise InputError(f"{where} must be positive")
            parts.append(np.broadcast_to(array, shape).reshape(-1, *last))
        return np.concatenate(parts)[self.kept]

    @staticmethod
    def entry(value: Any, table: TableClass, name: str) -> Any:
        """Return one class's part of a parameter that may be given by class key."""
        if not isinstance(value, Mapping):
            return value
        if table.key not in value:
            raise InputError(f"the prior has no {name} for class {table.key!r}")
        return value[table.key]

    def join(self, tables: Mapping[str, Any]) -> Any:
        """Return the vector of JAX tables given by class key."""
        return jnp.concatenate([jnp.reshape(tables[table.key], table.size) for table in self.classes])[
            self.kept
        ]

    def split(self, vector: Any) -> dict[str, np.ndarray]:
        """Return tables by class key from an array led by the cells; 0 in cells that are not kept."""
        vector = np.asarray(vector)
        whole = np.zeros((self._edges[-1], *vector.shape[1:]), vector.dtype)
        whole[self.kept] = vector
        parts = zip(self.classes, np.split(whole, self._edges[1:-1]), strict=True)
        return {table.key: part.reshape(*table.shape, *vector.shape[1:]) for table, part in parts}

    def reward_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the low and the high bound on each cell's mean reward."""
        bounds = np.repeat([table.reward_range for table in self.classes], np.diff(self._edges), axis=0)
        return bounds[self.kept, 0], bounds[self.kept, 1]

    def describe(self, cell: int) -> str:
        """Return a cell's class and labels as text."""
        at = np.searchsorted(self._edges, self.kept[cell], side="right") - 1
        table = self.classes[at]
        return f"class {table.key!r} at {table.describe(self.kept[cell] - self._edges[at])}"


def concatenate(parts: Sequence[Any]) -> Any:
    """Join vectors, in NumPy if they all are."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    # XLA would fuse the work on both sides into one loop that branches per cell and does not vectorise.
    return jax.lax.optimization_barrier(jnp.concatenate(jax.lax.optimization_barrier(list(parts))))
