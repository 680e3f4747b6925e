"""Which prior each class gets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.priors.block import family
from bayes_damdp.priors.categorical import Categorical
from bayes_damdp.priors.centred import Centred
from bayes_damdp.priors.dirichlet import Dirichlet
from bayes_damdp.priors.hierarchical import Hierarchical
from bayes_damdp.priors.known import Known
from bayes_damdp.priors.normal import Normal, NormalInverseGamma
from bayes_damdp.priors.protocol import Declaration
from bayes_damdp.priors.regression import Regression
from bayes_damdp.structure import TableClass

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
        Regression,
    )
}


@dataclass(frozen=True, eq=False)
class Priors:
    """A prior for every class.

    Parameters
    ----------
    transition
        For transitions and for the roots' initial states.
    reward
        For rewards. The default is scaled to the structure's ``reward_range``.
    by_class
        Exceptions, by class key.

    Examples
    --------
    The paper's priors for leaky flow:

    >>> priors = Priors(transition=Dirichlet(1.0), reward=Categorical([0, 1, 2]))
    """

    transition: Declaration = field(default_factory=Dirichlet)
    reward: Declaration = field(default_factory=NormalInverseGamma)
    by_class: Mapping[str, Declaration] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, prior in [("transition", self.transition), ("reward", self.reward), *self.by_class.items()]:
            if isinstance(prior, type) or not isinstance(prior, Declaration):
                raise InputError(
                    f"the prior for {name!r} must be one such as bd.priors.Dirichlet(), not {prior!r}"
                )

    def of(self, table: TableClass) -> Declaration:
        """Return a class's prior. A per-node prior for a class covers its nodes' own tables."""
        inherited = self.by_class.get(family(table))
        usual: Any = inherited if getattr(inherited, "per_node", False) else getattr(self, table.kind)
        return self.by_class.get(table.key, usual)

    def refine(self, structure: Any) -> Any:
        """Return the structure with a table per node wherever a prior asks for one."""
        keys = [
            key
            for key, table in structure.classes.items()
            if len(table.members) > 1 and getattr(self.of(table), "per_node", False)
        ]
        return structure.unshare(keys) if keys else structure

    def groups(self, classes: Iterable[TableClass]) -> list[tuple[Declaration, list[TableClass]]]:
        """Return each prior with the classes of one block that it covers."""
        groups: dict[tuple[object, ...], tuple[Declaration, list[TableClass]]] = {}
        tables = {table.key: table for table in classes}
        families = {family(table) for table in tables.values()}
        for key in self.by_class.keys() - tables.keys():
            if not (key in families and getattr(self.by_class[key], "per_node", False)):
                raise unknown("class", key, tables, "by_class")
        for table in sorted(tables.values(), key=lambda c: (not c.measured, c.kind, c.outcomes)):
            prior = self.of(table)
            alike: tuple[object, ...] = table.kind, table.outcomes
            if getattr(prior, "per_node", False):
                alike = family(table), repr(table.definition)
            elif getattr(prior, "pooled", False) or getattr(prior, "shares", False):
                alike = ()
            groups.setdefault((id(prior), *alike), (prior, []))[1].append(table)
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

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Priors":
        """Undo `to_json`."""
        priors = [_prior_from_json(prior) for prior in stored["priors"]]
        by_class = {key: priors[number] for key, number in stored["by_class"].items()}
        return cls(priors[stored["transition"]], priors[stored["reward"]], by_class)


def _prior_to_json(prior: Any, classes: Sequence[TableClass]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: plain(entry) for key, entry in value.items()}
        return np.asarray(value).tolist()

    name = type(prior).__name__
    if BUILT_IN.get(name) is not type(prior):
        return {"custom": name}
    fields = (prior.plain(classes) if hasattr(prior, "plain") else prior)._asdict()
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
