"""Priors as documents state them: ``{type: Dirichlet, concentration: 1}``."""

import inspect
from collections.abc import Mapping
from typing import Any

import pydantic

from bayes_damdp.errors import InputError, located, unknown
from bayes_damdp.files.schema import Schema
from bayes_damdp.files.text import folded
from bayes_damdp.model import Network, arrays
from bayes_damdp.model.labels import Names
from bayes_damdp.priors import Declaration, Priors
from bayes_damdp.priors.documents import BUILT_IN


class PriorsBlock(Schema):
    """The ``priors`` of a document. Classes that are given one prior through an alias share it."""

    transition: object = None
    reward: object = None
    by_class: dict[str, object] = pydantic.Field(default_factory=dict)

    def build(self) -> Priors:
        """Return the priors that the block states."""
        built: dict[int, Declaration] = {}

        def prior(name: str, stated: object) -> Declaration:
            if id(stated) not in built:
                with located(f"the prior for {name!r}"):
                    built[id(stated)] = _prior(stated)
            return built[id(stated)]

        defaults = {"transition": self.transition, "reward": self.reward}
        return Priors(
            **{kind: prior(kind, stated) for kind, stated in defaults.items() if stated is not None},
            by_class={key: prior(key, stated) for key, stated in self.by_class.items()},
        )


def state_priors(priors: Priors, structure: Network) -> dict[str, Any]:
    """Undo `PriorsBlock.build`, with any functions of labels worked out on the structure's classes."""
    stored = priors.to_json_for(structure)
    stated = [_stated(prior) for prior in stored["priors"]]
    names = {signature: table.name for signature, table in structure.layout.classes.items()}
    by_class = {names.get(key, key): stated[number] for key, number in stored["by_class"].items()}
    block = {kind: stated[stored[kind]] for kind in ("transition", "reward")}
    return block | ({"by_class": by_class} if by_class else {})


def parameters_of(kind: Any) -> dict[str, Any]:
    """Return the default of each parameter, by name."""
    listed = inspect.signature(kind if issubclass(kind, tuple) else kind.__init__).parameters.values()
    return {
        one.name: one.default
        for one in listed
        if one.kind is one.POSITIONAL_OR_KEYWORD and one.name not in ("self", "validate_args")
    }


def resolved(stated: object, what: str, kinds: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Return which of some classes a ``type`` names, and the arguments that are given for it."""
    stated = {"type": stated} if isinstance(stated, str) else stated
    given = {folded(key): v for key, v in stated.items()} if isinstance(stated, Mapping) else {}
    if "type" not in given:
        raise InputError(f"it needs a 'type', one of {', '.join(kinds)}")
    name = str(given.pop("type"))
    if (at := Names(kinds).find(name)) is None:
        raise unknown(what, name, kinds)
    kind = list(kinds.values())[at]
    parameters = parameters_of(kind)
    for key in given.keys() - parameters.keys():
        raise unknown("parameter", key, parameters)
    for key, default in parameters.items():
        if default is inspect.Parameter.empty and given.get(key) is None:
            raise InputError(f"{name} needs {key!r}")
    return kind, {key: value for key, value in given.items() if value is not None}


def _prior(stated: object) -> Declaration:
    def argument(name: str, value: object) -> object:
        if name == "base":
            return _prior(value)
        if name == "names" and isinstance(value, list):
            return list(map(str, value))
        if not isinstance(value, Mapping):
            numbers = arrays.numbers(value, f"its {name}")
            return value if isinstance(value, int) else numbers.tolist()
        return {key: argument(name, v) for key, v in value.items()}

    kind, given = resolved(stated, "prior", BUILT_IN)
    return kind(**{name: argument(name, value) for name, value in given.items()})


def _stated(stored: Mapping[str, Any]) -> dict[str, Any]:
    if "custom" in stored:
        raise InputError(f"the prior {stored['custom']} is code, which a file cannot state")
    given = {name: value for name, value in stored.items() if value is not None}
    return given | ({"base": _stated(given["base"])} if "base" in given else {})
