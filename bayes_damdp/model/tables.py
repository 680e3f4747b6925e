"""A checked table for each class of a structure."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.display import Described, Listing, Part, by_class, shape
from bayes_damdp.model.labels import Label
from bayes_damdp.model.layout import ByClass, Layout, TableClass
from bayes_damdp.model.variables import Kind

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

type Given = Mapping[Label, ArrayLike | Distribution] | Mapping[str, ArrayLike | Distribution]


class LaidOut(Protocol):
    """What tables need of a `Network`."""

    layout: Layout

    def _outline(self) -> Listing: ...


@runtime_checkable
class HasDensity(Protocol):
    """A NumPyro distribution, told apart without importing JAX into a model made of arrays."""

    def log_prob(self, value: Array) -> Array: ...


class Tables[S: LaidOut](Described):
    """A structure with its tables: what a `DAMDP` and a `FactoredMDP` have in common."""

    drawn = False
    """Whether a prior or posterior drew it. Its rewards are then not held to ``reward_range``."""

    def __init__(
        self,
        structure: S,
        transitions: Given | None = None,
        rewards: Given | None = None,
        reward_noise: float = 0.0,
    ) -> None:
        self.structure, layout = structure, structure.layout
        self.reward_noise = float(arrays.numbers(reward_noise, "reward_noise", ()))
        if self.reward_noise < 0:
            raise InputError(f"reward_noise must not be negative, but is {reward_noise}")
        moves, pay = by_signature(layout, "transition", transitions), by_signature(layout, "reward", rewards)
        drawn = {one: entry for one, entry in pay.items() if _is_distribution(entry)}
        self.distributions: ByClass[Distribution] = ByClass(layout, drawn)
        given = moves | pay
        self.vector = np.concatenate([_checked(table, given).ravel() for table in layout.classes.values()])
        self.vector.setflags(write=False)
        self.transitions, self.rewards = (
            ByClass(layout, {one: layout.table(self.vector, one) for one in layout.classes if one in kind})
            for kind in (moves, pay)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.structure!r})"

    def _contents(self) -> list[Part]:
        def means(table: TableClass) -> str:
            if table.kind != "reward":
                return ""
            paid = self.rewards[table.signature][tuple(map(slice, table.declared_shape))]
            return f"{paid.min():.4g} to {paid.max():.4g}"

        tables = by_class(self.structure.layout.classes.values(), shape=shape, mean_rewards=means)
        return [self.structure._outline(), tables]

    @property
    def model(self) -> Self:
        """The model itself, so that it is a problem like any other."""
        return self

    @classmethod
    def from_vector(
        cls, structure: S, vector: ArrayLike, distributions: "Mapping[str, Distribution] | None" = None
    ) -> Self:
        """Build the model whose `vector` this is, with distributions for some reward classes."""
        layout, vector = structure.layout, np.asarray(vector)
        tables: dict[Kind, dict[str, ArrayLike]] = {"transition": {}, "reward": {}}
        for signature, table in layout.classes.items():
            tables[table.kind][signature] = layout.table(vector, signature)
        rewards = tables["reward"] | by_signature(layout, "reward", distributions)
        return cls(structure, tables["transition"], rewards)


def by_signature(layout: Layout, kind: Kind, given: Given | None) -> "dict[str, ArrayLike | Distribution]":
    """Return by signature the tables that were given by class or by member."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"the {kind} tables must be a mapping from class or member to table")
    tables: dict[str, ArrayLike | Distribution] = {}
    for name, values in ByClass.portable(given or {}).items():
        table = layout.find(name, kind)
        other = tables.setdefault(table.signature, values)
        if other is not values and not np.array_equal(other, values):
            raise InputError(
                f"class {table.name!r}, which {name!r} belongs to, was given two different {kind} tables: "
                "its members share one"
            )
    return tables


def _is_distribution(entry: object) -> bool:
    return not isinstance(entry, np.ndarray) and isinstance(
        entry, HasDensity
    )  # the first test is the quick one


def _checked(table: TableClass, given: "Mapping[str, ArrayLike | Distribution]") -> np.ndarray:
    if table.signature not in given:
        member = table.members[0]
        if table.kind == "transition" and len(table.axes) == 1:
            raise InputError(f"root {member!r} has no initial distribution")
        raise InputError(f"the {table.kind} table of class {table.name!r} (node {member!r}) is missing")
    values = given[table.signature]
    if table.kind == "reward" and _is_distribution(values):
        try:
            values = values.mean  # type: ignore[union-attr]
        except NotImplementedError:
            raise InputError(
                f"the reward distribution of class {table.name!r} has no mean to plan with"
            ) from None
    return checked_table(table, values)


def checked_table(table: TableClass, values: object) -> np.ndarray:
    """Return ``values`` as a valid table for the class."""
    where = f"the {table.kind} table of class {table.name!r}"
    where += f" (node {table.members[0]!r})" if table.members else ""
    if table.shape != table.declared_shape:
        values = padded(arrays.numbers(values, where), table, where)
    if table.kind == "reward":
        values = arrays.numbers(values, where, table.shape)
    else:
        values = arrays.probabilities(values, where, table.shape, table.possible)
    return table.completed(values)


def padded(values: np.ndarray, table: TableClass, where: str) -> np.ndarray:
    """Return a table of the class's declared or full shape in the full one, with 0 in what is fixed."""
    if values.shape not in (table.declared_shape, table.shape):
        raise InputError(f"{where} must have shape {table.declared_shape}, not {values.shape}")
    values = np.pad(values, [(0, full - size) for full, size in zip(table.shape, values.shape, strict=True)])
    if table.fixed is not None:
        values[table.fixed] = 0
    if table.kind == "transition":
        values[..., ~table.support] = 0
    return values
