"""The one model under both front ends: variables, conditionals and the classes that share their tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.candidates import Candidates, Edge
from bayes_damdp.model.classes import Configurations, find_classes
from bayes_damdp.model.display import Described, Listing, Part, by_class, listed, shape
from bayes_damdp.model.intervals import Interval
from bayes_damdp.model.labels import Label, Space, stated, text
from bayes_damdp.model.layout import ByClass
from bayes_damdp.model.naming import own_key
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.model.readings import Columns, GivenContext, Grids, checked_context
from bayes_damdp.model.records import BLOCK, Episode, Observations, Steps, moved, or_unknown, paid, sliced
from bayes_damdp.model.restating import laid_over
from bayes_damdp.model.table_class import Axis, Range, TableClass
from bayes_damdp.model.tables import Tables
from bayes_damdp.model.variables import Conditional, Kind, Variable

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

type Share = Literal["spaces", "none"]


class SparseRecord(Protocol):
    """A record that finds its own observations, as `Rows` does."""

    def observe(self, structure: "Network") -> Observations: ...

    def inputs(self, structure: "Network") -> np.ndarray: ...


class Network(Described, ABC):
    """What is known of a problem: the base of `Structure` and `FactoredStructure`.

    Attributes
    ----------
    unit
        What is played and recorded at a time: an ``"episode"`` or a ``"step"``.
    state_variables, action_variables
        The variables, in the order of a record's columns.
    context_variables
        What is known before an episode or a step, and is not controlled.
    points
        How many points of each `Interval` its tables have; 0 if no state or action is real.
    conditionals
        Each reward given its parents, and then each state given its own.
    layout
        The classes by signature, and where their tables lie in a model vector.
    candidates
        The edges that may be there too. Everything else describes the certain edges alone.
    """

    unit: ClassVar[Literal["episode", "step"]]
    state_variables: tuple[Variable, ...]
    action_variables: tuple[Variable, ...]
    context_variables: tuple[Variable, ...]
    points: int
    candidates = Candidates()

    def __init__(
        self, conditionals: Sequence[Conditional], share: Share, reward_range: Range | Mapping[Label, Range]
    ) -> None:
        if share not in ("spaces", "none"):
            raise unknown("value", share, ["spaces", "none"], "share")
        self.share, self.conditionals = share, tuple(conditionals)
        context = tuple(Axis(text(one.name), one.labels) for one in self.context_variables)
        self.layout = find_classes(conditionals, self.configurations, reward_range, context)
        self.typical_context = np.array([axis.typical for axis in context])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def _contents(self) -> list[Part]:
        context = ", ".join(f"{one.name} ({listed(one.labels)})" for one in self.context_variables)
        classes = by_class(self.layout.classes.values(), shape=shape)
        return [self._outline(), *[f"Context: {context}"] * bool(context), classes]

    @property
    def real(self) -> bool:
        """Whether it has a context or an `Interval`, so that its models are functions and not only tables."""
        return bool(self.points or self.context_variables)

    @property
    def context(self) -> dict[Label, int | Space | Interval]:
        """The context variables as they were declared."""
        return {one.name: stated(one.labels) for one in self.context_variables}

    def context_vector(self, context: GivenContext | None) -> np.ndarray:
        """Return a checked context: each real variable's number, and the position of each other's label."""
        return checked_context(self.context_variables, context)

    def numbers(self, given: Mapping[Label, Label], variables: Sequence[Variable]) -> np.ndarray:
        """Return the number that was given for each real one of some variables, and NaN for the rest."""
        written = {text(name): value for name, value in given.items()}
        return np.array(
            [
                one.number(written[text(one.name)]) if text(one.name) in written else np.nan
                for one in variables
            ]
        )

    @cached_property
    def columns(self) -> Columns:
        """Where a record's ``readings`` hold what, if the structure is `real`."""
        counts = map(len, (self.state_variables, self.action_variables, self.context_variables))
        return Columns.of(len(self.state_variables) * (self.unit == "step"), *counts)

    @cached_property
    def grids(self) -> tuple[Grids, Grids]:
        """The grids of the state variables, and of the action variables."""
        return Grids.of(self.state_variables), Grids.of(self.action_variables)

    @lru_cache(maxsize=16)  # noqa: B019
    def regridded(self, points: int) -> Self:
        """Return the structure with so many points of each `Interval` in its tables."""
        return self if self.points in (0, points) else self._redeclared(points=points)

    @cached_property
    def classes(self) -> ByClass[TableClass]:
        """Each class by its name. Its signature or a member's name finds it too."""
        return ByClass(self.layout, self.layout.classes)

    @cached_property
    def transition_class(self) -> dict[Label, str]:
        """The name of each node's or state variable's class."""
        return {member: self.layout[one].name for member, one in self._signatures["transition"].items()}

    @cached_property
    def reward_class(self) -> dict[Label, str]:
        """The name of each node's or reward term's class."""
        return {member: self.layout[one].name for member, one in self._signatures["reward"].items()}

    @cached_property
    def reward_range(self) -> ByClass[Range]:
        """Each reward class's bounds on a mean reward."""
        return ByClass(self.layout, self._ranges)

    @property
    def _ranges(self) -> dict[str, Range]:
        return {signature: c.reward_range for signature, c in self.layout.classes.items() if c.reward_range}

    @cached_property
    def _signatures(self) -> dict[Kind, dict[Label, str]]:
        kinds: tuple[Kind, ...] = "transition", "reward"
        return {kind: {c.member: c.signature for c in self.conditionals if c.kind == kind} for kind in kinds}

    @cached_property
    def _by_member(self) -> dict[tuple[str, Kind], Conditional]:
        return {(text(one.member), one.kind): one for one in self.conditionals}

    def find(self, name: Label, kind: Kind | None = None) -> TableClass:
        """Return a class, given its name, its signature or a member. A node alone means its transitions."""
        return self.layout.find(name, kind)

    def conditional(self, member: Label, kind: Kind | None = None) -> Conditional:
        """Return the conditional of a node, a state variable or a reward term; of a node, its transition."""
        kinds: tuple[Kind, ...] = (kind,) if kind else ("transition", "reward")
        for one in kinds:
            if (text(member), one) in self._by_member:
                return self._by_member[text(member), one]
        known = [one for one in self.conditionals if one.kind in kinds]
        nouns = " or ".join(dict.fromkeys(one.child.noun for one in reversed(known)))
        raise unknown(nouns, member, dict.fromkeys(text(one.member) for one in known))

    def unshare(self, keys: Collection[Label]) -> Self:
        """Return this structure with a table of their own for each member of some classes.

        Parameters
        ----------
        keys
            The classes, by name, signature or member. A node stands for both of its classes.

        Returns
        -------
        Structure or FactoredStructure

        Examples
        --------
        >>> shared = bd.problems.river_swim(horizon=3).structure
        >>> len(shared.classes), len(shared.unshare(shared.classes).classes)
        (3, 6)
        """
        signatures, ranges = dict[tuple[Kind, Label], str](), self._ranges
        for name in [keys] if isinstance(keys, str) else keys:
            for table in self.layout.matches(name) or [self.find(name)]:
                ranges.pop(table.signature, None)
                for member in table.members:
                    own = signatures[table.kind, member] = own_key(table.signature, member)
                    if table.reward_range:
                        ranges[own] = table.reward_range
        return self._regrouped(signatures, ranges)

    def same_wiring(self, other: "Network") -> bool:
        """Return whether a record or a policy means the same on both, so that they differ only in sharing."""
        return self.wiring_fingerprint == other.wiring_fingerprint and self.context == other.context

    def restate(self, model: "Tables[Any]") -> np.ndarray:
        """Return the vector of a model with the `same_variables` whose classes are the same or coarser.

        A table is NaN where the model gives its member a parent that it lacks here.
        """
        theirs: Network = model.structure
        tables = []
        for table in self.layout.classes.values():
            source, target = (one.conditional(table.members[0], table.kind) for one in (theirs, self))
            own = theirs.layout.table(model.vector, source.signature)
            tables.append(own if self.same_wiring(theirs) else laid_over(own, source, target))
        return np.concatenate(tables, axis=None)

    def same_variables(self, other: "Network") -> bool:
        """Return whether a record means the same on both, so that they differ only in edges and sharing."""
        return self._variables_fingerprint == other._variables_fingerprint

    def given(self, member: Label, scope: Sequence[Label]) -> Conditional:
        """Return a member's transition if it had these parents, named as by `scope`, in this order."""
        declared, found = self.conditional(member), self._given(member, scope)
        if found.signature == declared.signature and found.form != declared.form:
            shared = len(self.layout[declared.signature].members) > 1
            return found._replace(signature=f"{found.signature} {found.form}") if shared else found
        return found

    def table_of(self, conditional: Conditional) -> TableClass:
        """Return the table that a transition from `given` would have to itself."""
        context = self.find(conditional.member, "transition").context
        return find_classes([conditional], self.configurations, (0, 1), context)[conditional.signature]

    def with_edges(self, edges: Iterable[Edge], apart: Iterable[Label] = ()) -> Self:
        """Return the structure that has these edges too, and no candidates.

        Parameters
        ----------
        edges
            Pairs (parent, child).
        apart
            Members whose transitions get a table of their own.

        Returns
        -------
        Structure or FactoredStructure

        Examples
        --------
        >>> bd.problems.river_swim(horizon=3).structure.with_edges([(0, 2)]).scope(2)
        (0, 1)
        """
        added = dict[Label, list[Label]]()
        for parent, child in edges:
            added.setdefault(self.conditional(child, "transition").member, []).append(parent)
        scopes = {child: self.scope(child, parents) for child, parents in added.items()}
        names = {child: self.given(child, scope).signature for child, scope in scopes.items()}
        names = {c: name for c, name in names.items() if name != self._given(c, scopes[c]).signature}
        return self._rewired(scopes, names | {member: own_key("P", member) for member in apart})

    def _checked_limit(self, max_parents: int) -> int:
        """Return the limit on candidates, unless the structure can have none."""
        if self.real:
            raise InputError(
                "candidate edges are weighed by their tables, so cannot go with a context or an Interval"
            )
        return arrays.whole(max_parents, "max_parents", 1)

    def _options(self, **optional: object) -> dict[str, Any]:
        """Return the arguments that both front ends take, and those of some others that were given."""
        optional |= {"context": self.context, "points": self.points, **self.candidates.to_json()}
        return {"share": self.share, "reward_range": self._ranges} | {k: v for k, v in optional.items() if v}

    def observe(self, record: Episode | Steps | SparseRecord) -> Observations:
        """Return an observation for each of `conditionals`, along the last axis of NumPy or JAX arrays.

        One is dropped if anything that it needs is unknown, or if a terminal state fixes it.
        """
        if not isinstance(record, Episode | Steps):
            return record.observe(self)
        size = max(4 * BLOCK // len(self.conditionals), 256)
        if isinstance(record.states, np.ndarray) and record.states.ndim == 2 and len(record.states) > size:
            return self._observe_blocks(record, size)
        xp, (entries, rows, reached) = record.states.__array_namespace__(), self._visited(record)
        readings = self._readings(record)
        cells = xp.concat([paid(entries, record.rewards), moved(rows, reached)], axis=-1)
        if self.context_variables:
            cells = or_unknown(~xp.isnan(readings[..., self.columns.context]).any(-1, keepdims=True), cells)
        return Observations(cells, xp.concat([record.rewards, readings[..., : rows.shape[-1]]], axis=-1))

    def _observe_blocks(self, record: Episode | Steps, size: int) -> Observations:
        """Observe a long record a few rows at a time, which takes a fraction of the time and the memory."""
        shape = len(record.states), len(self.conditionals)
        first = self.observe(sliced(record, slice(1)))
        whole = Observations(*(np.empty(shape, part.dtype) for part in first))
        for start in range(0, shape[0], size):
            rows = slice(start, start + size)
            whole.cell[rows], whole.value[rows] = self.observe(sliced(record, rows))
        return whole

    def inputs(self, record: Episode | Steps | SparseRecord) -> Array:
        """Return each observation's context and then its parents' numbers, along one more axis.

        A parent that is not real has NaN. The axis is empty unless the structure is `real`.
        """
        if not isinstance(record, Episode | Steps):
            return record.inputs(self)
        xp, readings = record.states.__array_namespace__(), self._readings(record)
        return xp.where(self.input_columns >= 0, readings[..., self.input_columns], xp.nan)

    @cached_property
    def input_columns(self) -> np.ndarray:
        """For each of `conditionals`, the columns of ``readings`` that its `inputs` come from, or -1."""
        states, actions, context = self.columns
        first, count = {"state": states.start, "action": actions.start}, len(self.context_variables)
        width = count + (self.points and max(len(one.parents) for one in self.conditionals))
        columns = np.full((len(self.conditionals), width), -1)
        columns[:, :count] = np.arange(context.start, context.stop)
        for row, conditional in enumerate(self.conditionals if self.points else ()):
            for slot, parent in enumerate(conditional.parents, count):
                if (variable := parent.variables[0]).interval and parent.signal is None:
                    columns[row, slot] = first[variable.role] + variable.column
        return columns

    def _readings(self, record: Episode | Steps) -> Array:
        xp, width = (
            record.states.__array_namespace__(),
            self.columns.width if self.real else record.states.shape[-1],
        )
        if record.readings is None:
            return xp.full((*record.states.shape[:-1], width), xp.nan, xp.result_type(record.rewards, 1.0))
        if self.real and record.readings.shape[-1] != width:
            raise InputError(f"the readings need {width} columns: see structure.columns")
        return record.readings

    def check_actions(self, states: Array, actions: Array, where: Callable[[int], str] | None = None) -> None:
        """Refuse actions that are not `allowed`. ``where`` names a row, counted along the leading axes."""
        states, actions = (np.asarray(part).reshape(-1, part.shape[-1]) for part in (states, actions))
        for row in np.flatnonzero(~self.allowed(states, actions))[:1].tolist():
            raise InputError((f"{where(row)}: " if where else "") + self._refusal(states[row], actions[row]))

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the whole declaration, so that equal structures share compiled code."""

    @property
    @abstractmethod
    def wiring_fingerprint(self) -> str:
        """A hash of what `same_wiring` compares."""

    @property
    @abstractmethod
    def _variables_fingerprint(self) -> str:
        """A hash of what `same_variables` compares."""

    @abstractmethod
    def scope(self, member: Label, added: Iterable[Label] = ()) -> tuple[Label, ...]:
        """Return the names of the parents of a member's transition, with any ``added`` in their places."""

    @abstractmethod
    def possible_parents(self, member: Label) -> Iterable[Label]:
        """Return all that could be in a member's `scope`, the nearest first."""

    @abstractmethod
    def _given(self, member: Label, scope: Sequence[Label]) -> Conditional:
        """Return what `given` does, in the member's own class if that has a name."""

    @abstractmethod
    def _rewired(self, scopes: Mapping[Label, Sequence[Label]], classes: Mapping[Label, str]) -> Self:
        """Return the structure with more parents, or other classes, for some transitions."""

    @abstractmethod
    def model(self, vector: Array, distributions: "Mapping[str, Distribution] | None" = None) -> Tables[Any]:
        """Return the model whose vector this is, with distributions for some reward classes."""

    @abstractmethod
    def allowed(self, states: Array, actions: Array) -> Array:
        """Return whether all the actions along the last axis may be taken. What is unknown, -1, passes."""

    @abstractmethod
    def reachable(self, vector: np.ndarray | None = None) -> Reachable:
        """Return what can occur in the model ``vector``, or in any model on the structure if None."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return the declaration as plain values."""

    @abstractmethod
    def configurations(self, members: Sequence[Conditional]) -> Configurations:
        """Return which rows of the members' table can occur."""

    @abstractmethod
    def _redeclared(self, **changes: object) -> Self:
        """Return the structure with some other arguments."""

    @abstractmethod
    def _regrouped(self, signatures: Mapping[tuple[Kind, Label], str], ranges: Mapping[str, Range]) -> Self:
        """Return the structure with other classes for some members."""

    @abstractmethod
    def _visited(self, record: Episode | Steps) -> tuple[Array, Array, Array]:
        """Return the reward entries, the transition rows and the states that they led to; -1 if unknown."""

    @abstractmethod
    def _refusal(self, states: np.ndarray, actions: np.ndarray) -> str:
        """Say why actions are not `allowed`."""

    @abstractmethod
    def _outline(self) -> Listing:
        """List the nodes or the variables."""
