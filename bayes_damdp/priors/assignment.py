"""Which prior each class gets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import TableClass
from bayes_damdp.model.classes import own_key
from bayes_damdp.model.labels import text
from bayes_damdp.priors.block import family
from bayes_damdp.priors.pooled import PooledRewards, PooledRows
from bayes_damdp.priors.protocol import Declaration, traits_of
from bayes_damdp.priors.regressions.regression import Regression
from bayes_damdp.priors.tables.categorical import Categorical
from bayes_damdp.priors.tables.centred import Centred
from bayes_damdp.priors.tables.dirichlet import Dirichlet
from bayes_damdp.priors.tables.hierarchical import Hierarchical
from bayes_damdp.priors.tables.known import Known
from bayes_damdp.priors.tables.normal import Normal, NormalInverseGamma

BUILT_IN: dict[str, Any] = {
    prior.__name__: prior
    for prior in (
        Categorical,
        Centred,
        Dirichlet,
        Hierarchical,
        Known,
        Normal,
        NormalInverseGamma,
        PooledRewards,
        PooledRows,
        Regression,
    )
}


@dataclass(frozen=True, eq=False)
class Priors:
    """A prior for every class.

    Parameters
    ----------
    transition
        For transitions and for the roots' initial states. The default is `PooledRows`.
    reward
        For rewards. The default is `PooledRewards`.
    by_class
        Exceptions, by class key or by the name of any node in the class. Where the prior would suit both
        a node's transitions and its rewards, write ``"P@node"`` or ``"R@node"``.

    Examples
    --------
    The paper's priors for leaky flow:

    >>> priors = Priors(transition=Dirichlet(1.0), reward=Categorical([0, 1, 2]))
    """

    transition: Declaration = field(default_factory=PooledRows)
    reward: Declaration = field(default_factory=PooledRewards)
    by_class: Mapping[Any, Declaration] = field(default_factory=dict)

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

    def keyed(self, structure: Any) -> "Priors":
        """Return the priors with each node's name in ``by_class`` replaced by the key of its class."""
        if self.by_class.keys() <= structure.classes.keys():
            return self
        tables, by_class, names = _by_member(structure.classes.values()), dict[str, Any](), dict[str, Any]()
        for name, prior in self.by_class.items():
            named = [] if name in structure.classes else tables.get(text(name), [])
            suited = [table for table in named if traits_of(prior).kind in (None, table.kind)] or named
            if len(suited) > 1:
                raise InputError(
                    f"by_class: write {own_key('P', name)!r} for the transitions of node {name!r}, "
                    f"or {own_key('R', name)!r} for its rewards"
                )
            key = suited[0].key if suited else text(name)
            if by_class.setdefault(key, prior) is not prior:
                raise InputError(
                    f"by_class: {names[key]!r} and {name!r} share a table, so they cannot have two priors: "
                    "name one of them, or give them classes of their own"
                )
            names[key] = name
        return replace(self, by_class=by_class)

    def of(self, table: TableClass) -> Declaration:
        """Return a class's prior. A per-node prior for a class covers its nodes' own tables."""
        if table.key in self.by_class:
            return self.by_class[table.key]
        if (inherited := self.by_class.get(family(table))) is not None and _per_node(inherited):
            return inherited
        return self.reward if table.kind == "reward" else self.transition

    def refine(self, structure: Any) -> Any:
        """Return the structure with a table per node wherever a prior asks for one."""
        keys = [
            key
            for key, table in structure.classes.items()
            if len(table.members) > 1 and _per_node(self.of(table))
        ]
        return structure.unshare(keys) if keys else structure

    def groups(self, classes: Iterable[TableClass]) -> list[tuple[Declaration, list[TableClass]]]:
        """Return each prior with the classes of one block that it covers."""
        groups: dict[tuple[object, ...], tuple[Declaration, list[TableClass]]] = {}
        tables = {table.key: table for table in classes}
        families = {family(table) for table in tables.values()}
        for key in self.by_class.keys() - tables.keys():
            if not (key in families and _per_node(self.by_class[key])):
                members = (text(member) for table in tables.values() for member in table.members)
                raise unknown("class or node", key, dict.fromkeys([*tables, *members]), "by_class")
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
            covered[id(self.of(table))].append(table)
        return {
            "priors": [_prior_to_json(prior, covered[identity]) for identity, prior in distinct.items()],
            "transition": numbers[id(self.transition)],
            "reward": numbers[id(self.reward)],
            "by_class": {key: numbers[id(prior)] for key, prior in self.by_class.items()},
        }

    def to_json_for(self, structure: Any) -> dict[str, Any]:
        """Return `to_json` for the classes that a structure has under these priors."""
        keyed = self.keyed(structure)
        return keyed.to_json(keyed.refine(structure).classes.values())

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Priors":
        """Undo `to_json`."""
        priors = [_prior_from_json(prior) for prior in stored["priors"]]
        by_class = {key: priors[number] for key, number in stored["by_class"].items()}
        return cls(priors[stored["transition"]], priors[stored["reward"]], by_class)


def _per_node(prior: Declaration) -> bool:
    return traits_of(prior).learns == "nodes"


def _by_member(classes: Iterable[TableClass]) -> dict[str, list[TableClass]]:
    """Return the classes that each ``node``, ``P@node`` and ``R@node`` can mean."""
    tables: dict[str, list[TableClass]] = {}
    for table in classes:
        for member in table.members:
            for name in text(member), own_key("R" if table.kind == "reward" else "P", member):
                tables.setdefault(name, []).append(table)
    return tables


def _prior_to_json(prior: Any, classes: Sequence[TableClass]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(entry) for key, entry in value.items()}
        return np.asarray(value).tolist()

    name = type(prior).__name__
    if BUILT_IN.get(name) is not type(prior):
        return {"custom": name}
    fields = (
        prior.plain(classes) if isinstance(prior, Centred | Hierarchical | Regression) else prior
    )._asdict()
    base = fields.pop("base", None)
    return {"type": name, **plain(fields)} | ({} if base is None else {"base": _prior_to_json(base, ())})


def _prior_from_json(stored: Mapping[str, Any]) -> Declaration:
    if "custom" in stored:
        raise InputError(
            f"the prior {stored['custom']} is code, which is never stored: pass it again as priors="
        )
    fields = {name: value for name, value in stored.items() if name != "type"}
    return BUILT_IN[stored["type"]](
        **fields | ({"base": _prior_from_json(fields["base"])} if "base" in fields else {})
    )
