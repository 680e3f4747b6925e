"""Which prior each class gets."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import ByClass, Network, TableClass, own_key
from bayes_damdp.model.labels import Label, text
from bayes_damdp.priors.block import family
from bayes_damdp.priors.documents import prior_from_json, prior_to_json
from bayes_damdp.priors.pooled import PooledRewards, PooledRows
from bayes_damdp.priors.protocol import Declaration, traits_of
from bayes_damdp.priors.smooth.smooth import Smooth, is_function

_SMOOTH = Smooth()


@dataclass(frozen=True, eq=False)
class Priors:
    """A prior for every class.

    Parameters
    ----------
    transition
        For transitions and, unless it needs parents, the roots' initial states. The default is `PooledRows`.
    reward
        For rewards. The default is `PooledRewards`.
        Both give way to `Smooth` in a class with an `Interval` or a context.
    by_class
        Exceptions, by the name of a class or of any node in the class. Where the prior would suit both
        a node's transitions and its rewards, write ``"P@node"`` or ``"R@node"``.

    Examples
    --------
    The paper's priors for leaky flow:

    >>> import bayes_damdp as bd
    >>> priors = bd.Priors(transition=bd.priors.Dirichlet(1.0), reward=bd.priors.Categorical([0, 1, 2]))
    """

    transition: Declaration = field(default_factory=PooledRows)
    reward: Declaration = field(default_factory=PooledRewards)
    by_class: Mapping[Label, Declaration] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, prior in [("transition", self.transition), ("reward", self.reward), *self.by_class.items()]:
            if isinstance(prior, type) or not isinstance(prior, Declaration):
                raise InputError(
                    f"the prior for {name!r} must be one such as bd.priors.Dirichlet(), not {prior!r}"
                )

    def exploring(self, explore: bool = True) -> "Priors":
        """Return the priors with ``explore`` set in the pooled ones, as it is in an agent's hands."""
        made: dict[type, Declaration] = {}

        def held(prior: Declaration) -> Declaration:
            make = traits_of(prior).exploring
            return prior if make is None else made.setdefault(type(prior), make(explore))

        by_class = {key: held(prior) for key, prior in self.by_class.items()}
        return Priors(held(self.transition), held(self.reward), by_class)

    def keyed(self, structure: Network) -> "Priors":
        """Return the priors with ``by_class`` keyed by the classes' signatures, and then `for_roots`."""
        by_class, names = dict[Label, Declaration](), dict[Label, Label]()
        for name, prior in ByClass.portable(self.by_class).items():
            named = structure.layout.matches(name)
            suited = [table for table in named if traits_of(prior).kind in (None, table.kind)] or named
            if len(suited) > 1:
                raise InputError(
                    f"by_class: write {own_key('P', name)!r} for the transitions of node {name!r}, "
                    f"or {own_key('R', name)!r} for its rewards"
                )
            key = suited[0].signature if suited else text(name)
            if by_class.setdefault(key, prior) is not prior:
                raise InputError(
                    f"by_class: {names[key]!r} and {name!r} share a table, so they cannot have two priors: "
                    "name one of them, or give them classes of their own"
                )
            names[key] = name
        keyed = self if by_class.keys() == self.by_class.keys() else replace(self, by_class=by_class)
        return keyed.for_roots(structure)

    def for_roots(self, structure: Network) -> "Priors":
        """Return the priors with the default one for the roots, if ``transition`` needs parents."""
        suits, tables = traits_of(self.transition).suits, structure.layout.classes.values()
        roots = [one for one in tables if one.kind == "transition" and len(one.axes) == 1]
        pooled = PooledRows()
        left: dict[Label, Declaration] = {
            one.signature: _smooth_if_real(pooled, one)
            for one in roots
            if suits and one.signature not in self.by_class and not suits(one)
        }
        return replace(self, by_class={**self.by_class, **left}) if left else self

    def only_for(self, classes: Collection[TableClass]) -> "Priors":
        """Return the priors without the exceptions for other classes than these."""
        known = {name for table in classes for name in (table.signature, family(table))}
        return replace(self, by_class={key: prior for key, prior in self.by_class.items() if key in known})

    def of(self, table: TableClass) -> Declaration:
        """Return a class's prior. A per-node prior for a class covers its nodes' own tables."""
        if table.signature in self.by_class:
            return self.by_class[table.signature]
        if (inherited := self.by_class.get(family(table))) is not None and _per_node(inherited):
            return inherited
        prior = self.reward if table.kind == "reward" else self.transition
        return _smooth_if_real(prior, table) if isinstance(prior, PooledRows | PooledRewards) else prior

    def refine(self, structure: Network) -> Network:
        """Return the structure with a table per node wherever a prior asks for one."""
        keys = [
            key
            for key, table in structure.layout.classes.items()
            if len(table.members) > 1 and _per_node(self.of(table))
        ]
        return structure.unshare(keys) if keys else structure

    def groups(self, classes: Iterable[TableClass]) -> list[tuple[Declaration, list[TableClass]]]:
        """Return each prior with the classes of one block that it covers."""
        groups: dict[tuple[object, ...], tuple[Declaration, list[TableClass]]] = {}
        tables = {table.signature: table for table in classes}
        families = {family(table) for table in tables.values()}
        for key in self.by_class.keys() - tables.keys():
            if not (key in families and _per_node(self.by_class[key])):
                names = [one.name if text(key).isidentifier() else one.signature for one in tables.values()]
                names += [text(member) for table in tables.values() for member in table.members]
                raise unknown("class or node", key, dict.fromkeys(names), "by_class")
        for table in sorted(tables.values(), key=lambda c: (not c.measured, c.kind, c.outcomes)):
            traits = traits_of(prior := self.of(table))
            alike = () if traits.learns == "classes" else traits.batch(table)
            if traits.learns == "nodes":
                alike = family(table), repr(table.definition)
            groups.setdefault((id(prior), alike), (prior, []))[1].append(table)
        return list(groups.values())

    def to_json(self, classes: Iterable[TableClass] = ()) -> dict[str, Any]:
        """Return the priors as plain values, with any functions of labels worked out on ``classes``.

        Of a prior that is code, only the name is kept.
        """
        chosen = [self.transition, self.reward, *self.by_class.values()]
        distinct = {id(prior): prior for prior in chosen}
        numbers = {identity: number for number, identity in enumerate(distinct)}
        covered: dict[int, list[TableClass]] = {identity: [] for identity in distinct}
        for table in classes:
            covered.get(id(self.of(table)), []).append(table)
        return {
            "priors": [prior_to_json(prior, covered[identity]) for identity, prior in distinct.items()],
            "transition": numbers[id(self.transition)],
            "reward": numbers[id(self.reward)],
            "by_class": {key: numbers[id(prior)] for key, prior in self.by_class.items()},
        }

    def to_json_for(self, structure: Network) -> dict[str, Any]:
        """Return `to_json` for the classes that a structure has under these priors."""
        keyed = self.keyed(structure)
        return keyed.to_json(keyed.refine(structure).layout.classes.values())

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Priors":
        """Undo `to_json`."""
        priors = [prior_from_json(prior) for prior in stored["priors"]]
        by_class = {key: priors[number] for key, number in stored["by_class"].items()}
        return cls(priors[stored["transition"]], priors[stored["reward"]], by_class)


def _smooth_if_real(pooled: Declaration, table: TableClass) -> Declaration:
    return _SMOOTH if is_function(table) else pooled


def _per_node(prior: Declaration) -> bool:
    return traits_of(prior).learns == "nodes"
