"""What a user's function of a child's inputs is given."""

from collections.abc import Iterator, Mapping

import jax
import jax.numpy as jnp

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


class Positions:
    """Labels that are not numbers, as their positions. They can also be compared with a label."""

    def __init__(self, positions: Array, labels: Space, name: str) -> None:
        self._positions, self._name = jnp.asarray(positions), name
        self._known = {text(label): at for at, label in enumerate(labels)}
        self.shape, self.ndim, self.dtype = positions.shape, positions.ndim, self._positions.dtype

    def __jax_array__(self) -> jax.Array:
        return self._positions

    def __eq__(self, other: object) -> jax.Array:  # type: ignore[override]
        if not isinstance(other, str | tuple):
            return jnp.asarray(self._positions == other)
        if text(other) not in self._known:
            raise unknown("label", other, self._known, f"at[{self._name!r}]")
        return self._positions == self._known[text(other)]

    def __ne__(self, other: object) -> jax.Array:  # type: ignore[override]
        return ~(self == other)


class At(Mapping[str, "Array | Positions | Label"]):
    """A child's inputs by name. It notes the names that are looked up."""

    def __init__(self, table: TableClass, inputs: Inputs, read: set[str]) -> None:
        self._table, self._read = table, read
        self._given: dict[str, Array | Positions | Label] = {"class": table.name}
        self._given |= {name: jnp.asarray(array) for name, array in inputs.items() if name != ROW}
        for axis in (*table.parent_axes, *table.context):
            if any(isinstance(label, str | tuple) for label in declared(axis.labels)):
                self._given[axis.name] = Positions(inputs[axis.name], axis.labels, axis.name)
        for axis, name in zip(table.parent_axes, table.real_names, strict=False):
            self._given.setdefault(name, self._given[axis.name])
        if len(table.members) == 1:
            self._given["node"] = table.members[0]

    def __getitem__(self, name: str) -> "Array | Positions | Label":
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
