"""Which prior each class gets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.priors.categorical import Categorical
from bayes_damdp.priors.dirichlet import Dirichlet
from bayes_damdp.priors.known import Known
from bayes_damdp.priors.normal import NormalInverseGamma
from bayes_damdp.priors.protocol import Prior
from bayes_damdp.structure import TableClass

BUILT_IN: dict[str, Any] = {
    prior.__name__: prior for prior in (Categorical, Dirichlet, Known, NormalInverseGamma)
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

    transition: Prior = field(default_factory=Dirichlet)
    reward: Prior = field(default_factory=NormalInverseGamma)
    by_class: Mapping[str, Prior] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, prior in [("transition", self.transition), ("reward", self.reward), *self.by_class.items()]:
            if isinstance(prior, type) or not isinstance(prior, Prior):
                raise InputError(
                    f"the prior for {name!r} must be one such as bd.priors.Dirichlet(), not {prior!r}"
                )

    def groups(self, classes: Iterable[TableClass]) -> list[tuple[Prior, list[TableClass]]]:
        """Return each prior with the classes of one block that it covers."""
        groups: dict[tuple[object, ...], tuple[Prior, list[TableClass]]] = {}
        tables = {table.key: table for table in classes}
        for key in self.by_class.keys() - tables.keys():
            raise unknown("class", key, tables, "by_class")
        for key, table in sorted(
            tables.items(), key=lambda item: (not item[1].measured, item[1].kind, item[1].outcomes)
        ):
            prior = self.by_class.get(key, getattr(self, table.kind))
            alike = () if getattr(prior, "pooled", False) else (table.kind, table.outcomes)
            groups.setdefault((id(prior), *alike), (prior, []))[1].append(table)
        return list(groups.values())

    def to_json(self) -> dict[str, Any]:
        """Return the priors as plain values. Of a prior that is not built in, only the name is kept."""
        chosen = [self.transition, self.reward, *self.by_class.values()]
        distinct = {id(prior): prior for prior in chosen}
        numbers = {identity: number for number, identity in enumerate(distinct)}
        return {
            "priors": [_prior_to_json(prior) for prior in distinct.values()],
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


def _prior_to_json(prior: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return (
            {k: plain(v) for k, v in value.items()}
            if isinstance(value, Mapping)
            else np.asarray(value).tolist()
        )

    name = type(prior).__name__
    return {"type": name, **plain(prior._asdict())} if BUILT_IN.get(name) is type(prior) else {"custom": name}


def _prior_from_json(stored: Mapping[str, Any]) -> Prior:
    if "custom" in stored:
        raise InputError(
            f"the prior {stored['custom']} is code, which is never stored: pass it again as priors="
        )
    return BUILT_IN[stored["type"]](**{name: value for name, value in stored.items() if name != "type"})
