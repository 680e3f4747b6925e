"""What a user's function of a child's inputs is given."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.labels import Label, Space, declared, text
from bayes_damdp.model.layout import TableClass

type Inputs = Mapping[str, Array]
"""Arrays with an element for each of some rows: those of `TableClass.at` and, for a prior, time and `ROW`."""

ROW = "[row]"
"""Each row's position in its table."""


class MissingInput(InputError):
    """A function asked for an input that its class does not have."""


def _comparable(positions: Array, labels: Space, name: str) -> Array:
    """Return labels' positions as an array that can also be compared with a label.

    JAX takes nothing but its own arrays and NumPy's as an index, so this is of a subclass and no wrapper.
    """
    texts, plain = tuple(map(text, labels)), jnp.asarray(positions)
    if not isinstance(plain, jax.core.Tracer):
        return np.asarray(plain).view(_comparable_type(np.ndarray, texts, name))
    own = plain + 0
    tracer_type: type = type(own)
    own.__class__ = _comparable_type(tracer_type, texts, name)
    return own


# JAX remembers a type by its address, and would mistake a new one for one that had been freed there.
@cache
def _comparable_type(base: type, texts: tuple[str, ...], name: str) -> type:
    known = {label: at for at, label in enumerate(texts)}

    def equal(self: Array, other: Any) -> jax.Array:
        if isinstance(other, str | tuple) and text(other) not in known:
            raise unknown("label", other, known, f"at[{name!r}]")
        return jnp.equal(self, known[text(other)] if isinstance(other, str | tuple) else other)

    methods = {"__slots__": (), "__eq__": equal, "__ne__": lambda self, other: ~equal(self, other)}
    return type("Positions", (base,), methods)


class At(Mapping[str, Array | Label]):
    """A child's inputs by name. It notes the names that are looked up."""

    def __init__(self, table: TableClass, inputs: Inputs, read: set[str]) -> None:
        self._table, self._read = table, read
        self._given: dict[str, Array | Label] = {"class": table.name}
        self._given |= {name: jnp.asarray(array) for name, array in inputs.items() if name != ROW}
        for axis in (*table.parent_axes, *table.context):
            if any(isinstance(label, str | tuple) for label in declared(axis.labels)):
                self._given[axis.name] = _comparable(inputs[axis.name], axis.labels, axis.name)
        for axis, name in zip(table.parent_axes, table.real_names, strict=False):
            self._given.setdefault(name, self._given[axis.name])
        if len(table.members) == 1:
            self._given["node"] = table.members[0]

    def __getitem__(self, name: str) -> Array | Label:
        if name not in self._given:
            shared = ". Nodes that share a table cannot be told apart: unshare it" * (name == "node")
            raise MissingInput(
                f"the function asks for at[{name!r}], but class {self._table.name!r} has only "
                f"{', '.join(map(repr, self._given))}{shared}"
            )
        self._read.add(name)
        return self._given[name]

    def __contains__(self, name: object) -> bool:
        return name in self._given

    def get(self, name: str, default: object = None) -> object:
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)
