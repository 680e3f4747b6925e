"""The one model under both front ends: variables, conditionals and the classes that share their tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model.arrays import Array
from bayes_damdp.model.candidates import Candidates, Edge
from bayes_damdp.model.classes import Configurations, find_classes
from bayes_damdp.model.display import Described, Listing, Part, by_class, shape
from bayes_damdp.model.labels import Label, text
from bayes_damdp.model.layout import ByClass, Range, TableClass
from bayes_damdp.model.naming import own_key
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.model.records import Episode, Observations, Steps, moved, paid
from bayes_damdp.model.restating import laid_over
from bayes_damdp.model.tables import Tables
from bayes_damdp.model.variables import Conditional, Kind, Variable

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

type Share = Literal["spaces", "none"]


class Visits(Protocol):
    """A record that finds its own observations, as `Rows` does."""

    def observe(self, structure: "Network") -> Observations: ...


class Network(Described, ABC):
    """What is known of a problem: the base of `Structure` and `FactoredStructure`.

    Attributes
    ----------
    unit
        What is played and recorded at a time: an ``"episode"`` or a ``"step"``.
    state_variables, action_variables
        The variables, in the order of a record's columns.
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
    candidates = Candidates()

    def __init__(
        self, conditionals: Sequence[Conditional], share: Share, reward_range: Range | Mapping[Label, Range]
    ) -> None:
        if share not in ("spaces", "none"):
            raise unknown("value", share, ["spaces", "none"], "share")
        self.share, self.conditionals = share, tuple(conditionals)
        self.layout = find_classes(conditionals, self._configurations, reward_range)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def _contents(self) -> list[Part]:
        return [self._outline(), by_class(self.layout.classes.values(), shape=shape)]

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
        return self.wiring_fingerprint == other.wiring_fingerprint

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
        return find_classes([conditional], self._configurations, (0, 1))[conditional.signature]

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

    def observe(self, record: Episode | Steps | Visits) -> Observations:
        """Return an observation for each of `conditionals`, along the last axis of NumPy or JAX arrays.

        One is dropped if anything that it needs is unknown, or if a terminal state fixes it.
        """
        if not isinstance(record, Episode | Steps):
            return record.observe(self)
        xp, (entries, rows, reached) = record.states.__array_namespace__(), self._visited(record)
        readings = record.readings
        readings = xp.full(rows.shape, xp.nan, record.rewards.dtype) if readings is None else readings
        return Observations(
            xp.concat([paid(entries, record.rewards), moved(rows, reached)], axis=-1),
            xp.concat([record.rewards, readings], axis=-1),
        )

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
    def _configurations(self, members: Sequence[Conditional]) -> Configurations:
        """Return which rows of the members' table can occur."""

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
