"""A checked table for each class of a structure."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.display import Described, Listing, Part, by_class, shape
from bayes_damdp.model.functions.child import ChildModel
from bayes_damdp.model.labels import Label, by_name
from bayes_damdp.model.layout import ByClass, Layout
from bayes_damdp.model.table_class import TableClass
from bayes_damdp.model.variables import Kind, Variable

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

    from bayes_damdp.model.functions.tabulating import Averaged

type Entry = ArrayLike | Distribution | Callable[..., object]
type Given = Mapping[Label, Entry] | Mapping[str, Entry]


class LaidOut(Protocol):
    """What tables need of a `Network`."""

    layout: Layout
    context_variables: tuple[Variable, ...]
    points: int

    def _outline(self) -> Listing: ...

    def context_vector(self, context: Mapping[Label, Label] | None) -> np.ndarray: ...

    def regridded(self, points: int) -> Self: ...


@runtime_checkable
class AnyDistribution(Protocol):
    """A NumPyro distribution, told apart without importing JAX into a model made of arrays."""

    def log_prob(self, value: Array) -> Array: ...


class Tables[S: LaidOut](Described):
    """A structure with its tables: what a `DAMDP` and a `FactoredMDP` have in common.

    Attributes
    ----------
    functions
        The models of the classes that are more than their tables. Those are on the structure's grid, and in
        the ``context``.
    context
        The `Network.context_vector` that `at` fixed. If it is None, the tables are in the typical context.
    context_distributions
        What `run` draws each context variable from.
    """

    drawn = False
    """Whether a prior or posterior drew it. Its rewards are then not held to ``reward_range``."""
    context: np.ndarray | None = None
    context_distributions: "Sequence[Distribution]" = ()

    def __init__(
        self,
        structure: S,
        transitions: Given | None = None,
        rewards: Given | None = None,
        reward_noise: float = 0.0,
        context: Mapping[Any, object] | None = None,
    ) -> None:
        self._structure, layout = structure, structure.layout
        self.reward_noise = float(arrays.numbers(reward_noise, "reward_noise", ()))
        if self.reward_noise < 0:
            raise InputError(f"reward_noise must not be negative, but is {reward_noise}")
        given = by_signature(layout, "transition", transitions) | by_signature(layout, "reward", rewards)
        stated = {one: entry for one, entry in given.items() if is_function(layout[one], entry)}
        self.functions: ByClass[ChildModel | Averaged] = ByClass(layout, {})
        if stated or structure.context_variables or context:
            from bayes_damdp.model.functions.given import KnownChild, context_distribution

            self.functions = ByClass(
                layout, {one: KnownChild(f, self.reward_noise) for one, f in stated.items()}
            )
            variables = {one.name: one for one in structure.context_variables}
            drawn = by_name(context or {}, variables, "context variable", "context", every=False)
            self.context_distributions = [context_distribution(variables[n], drawn.get(n)) for n in variables]
        self._lay_out(given)

    @property
    def structure(self) -> S:
        """What is known of the problem without its tables."""
        return self._structure

    def _lay_out(self, given: Mapping[Any, Any]) -> None:
        """Check the tables that are given by signature, with those of the ``functions`` in their place."""
        layout, given = self.structure.layout, dict(given)
        for name, child in self.functions.items():
            from bayes_damdp.model.functions.tabulating import table_at

            table = layout[name]
            given[table.signature] = np.reshape(table_at(child, table, self.context), table.shape)
        drawn = {one: entry for one, entry in given.items() if _is_distribution(entry)}
        self.distributions: ByClass[Distribution] = ByClass(layout, drawn)
        self.vector = np.concatenate([_checked(table, given).ravel() for table in layout.classes.values()])
        self.vector.setflags(write=False)
        self.transitions, self.rewards = (
            ByClass(
                layout, {s: layout.table(self.vector, s) for s, c in layout.classes.items() if c.kind == kind}
            )
            for kind in ("transition", "reward")
        )

    def at(self, context: Mapping[Label, Label] | None = None, points: int | None = None) -> Self:
        """Return the model with its tables in one context, or on another grid.

        Parameters
        ----------
        context
            A number or a label for each context variable.
        points
            How many points of each `Interval` the tables have.

        Returns
        -------
        DAMDP or FactoredMDP

        Examples
        --------
        >>> graph = nx.DiGraph()
        >>> graph.add_node("stall", states=1, actions=["shut", "open"])
        >>> s = bd.Structure(graph, share="none", reward_range=(-9, 9), context={"sun": bd.Interval(0, 12)})
        >>> takings = {"stall": lambda at: (at["action"] == "open") * (at["sun"] - 4)}
        >>> bd.DAMDP(s, rewards=takings, initial={"stall": [1]}).at({"sun": 7}).rewards["stall"]
        array([[0., 3.]])
        """
        model, structure = copy(self), self.structure
        if points and structure.points not in (0, points):
            if not self.refinable:
                raise InputError("the model has a table over an Interval, not a function, so it has one grid")
            model._structure = structure.regridded(points)
        if context is not None:
            model.context = structure.context_vector(context)
        elif model.structure is structure:
            return self
        return model.with_functions({})

    def with_functions(self, functions: "Mapping[str, ChildModel | Averaged]") -> Self:
        """Return the model with other functions, and so other tables, for some classes by signature."""
        model, tables = copy(self), (self.transitions, self.rewards, self.distributions)
        model.functions = ByClass(self.structure.layout, {**ByClass.portable(self.functions), **functions})
        model._lay_out({one: entry for part in tables for one, entry in ByClass.portable(part).items()})
        return model

    @property
    def refinable(self) -> bool:
        """Whether every class that has an `Interval` is a function, which gives its table on any grid."""
        tables = self.structure.layout.classes.values()
        return all(c.name in self.functions for c in tables if any(axis.real for axis in c.axes))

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


def by_signature(layout: Layout, kind: Kind, given: Given | None) -> dict[str, Entry]:
    """Return by signature the tables that were given by class or by member."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"the {kind} tables must be a mapping from class or member to table")
    tables: dict[str, Entry] = {}
    for name, values in ByClass.portable(given or {}).items():
        table = layout.find(name, kind)
        other = tables.setdefault(table.signature, values)
        if other is not values and not np.array_equal(other, values):
            raise InputError(
                f"class {table.name!r}, which {name!r} belongs to, was given two different {kind} tables: "
                "its members share one"
            )
    return tables


def is_function(table: TableClass, entry: object) -> bool:
    """Return whether a class was given something else than its table, or its table of distributions."""
    if _is_distribution(entry):
        return table.kind == "transition" or (table.real and not entry.batch_shape)  # type: ignore[attr-defined]
    return callable(entry) or (table.kind == "transition" and table.axes[-1].real and np.isscalar(entry))


def _is_distribution(entry: object) -> bool:
    return not isinstance(entry, np.ndarray) and isinstance(entry, AnyDistribution)  # the first test is quick


def _checked(table: TableClass, given: Mapping[str, Entry]) -> np.ndarray:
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
