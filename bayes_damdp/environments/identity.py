"""What an agent or a simulator is made of, so that checkpoints are not resumed with another.

It hashes instructions rather than source text, which a notebook may not keep, and which leaves out the
constants and closures that the code reads.
"""

import dataclasses
import inspect
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np

from bayes_damdp.keys import to_numpy
from bayes_damdp.model import Network
from bayes_damdp.model.labels import digest

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = np.ndarray | jax.Array | np.generic | str | bytes | int | float | complex | None


@runtime_checkable
class Fingerprinted(Protocol):
    """A simulator or an agent that says which one it is, to a run's folder or a stored learner."""

    @property
    def fingerprint(self) -> str: ...


def settings_of(value: Any, depth: int = 6) -> list[Any]:
    """Return the names, numbers, text and code that an agent is made of, down to its priors' own."""
    if isinstance(value, _PLAIN):
        return [_plain(value)]
    if isinstance(value, Network):
        return [value.fingerprint]
    if isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, Mapping):
        parts = list(value.items())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        parts = [getattr(value, part.name) for part in dataclasses.fields(value)]
    elif "init" in dir(value):
        parts = [item for item in getattr(value, "__dict__", {}).items() if not item[0].startswith("_")]
    else:
        parts = []
    inner = [leaf for part in parts for leaf in settings_of(part, depth - 1)] if depth else []
    return [getattr(value, "__qualname__", type(value).__qualname__), *code_of(value), *inner]


def has_own_code(agent: object) -> bool:
    """Return whether an agent or one of its priors runs code that is not this package's."""
    return any(isinstance(part, bytes) for part in settings_of(agent))


def content_of(whole: object) -> str:
    """Return a hash of all that a copy of an object would hold, and of the code of what it holds."""
    hashes: dict[int, tuple[object, str]] = {}  # keeping each object keeps its id from being reused

    def hashed(value: Any) -> str:
        if isinstance(value, _PLAIN):
            return digest(getattr(value, "shape", None), _plain(value))
        if id(value) not in hashes:
            hashes[id(value)] = value, "itself"
            hashes[id(value)] = value, digest(*parts(value))
        return hashes[id(value)][1]

    def parts(value: Any) -> list[Any]:
        if isinstance(value, Network):
            return [value.fingerprint]
        if isinstance(value, type | FunctionType | ModuleType):
            return [value.__name__, *code_of(value)]
        if isinstance(value, set | frozenset):
            return sorted(map(hashed, value))
        if type(value) in (list, tuple, dict):
            return list(map(hashed, value.items() if isinstance(value, dict) else value))
        with suppress(TypeError):  # a lock or a connection shows only its type
            recipe = value.__reduce_ex__(4)  # what `copy` and `pickle` go by
            return [hashed(list(part) if isinstance(part, Iterator) else part) for part in recipe]
        return [hashed(type(value)), hashed(getattr(value, "__dict__", None))]

    return hashed(whole)


def code_of(value: Any) -> list[Any]:
    """Return the instructions of a function, a class or an object's methods, unless they are this package's.

    With a user's own code come the constants and the functions that it names.
    """
    kinds = (value if isinstance(value, type) else type(value)).__mro__
    members = {name: member for kind in reversed(kinds) for name, member in vars(kind).items()}
    waiting = [value, *(member for kind in kinds for member in vars(kind).values())]
    parts: list[Any] = []
    done: set[FunctionType] = set()
    for one in waiting:
        if isinstance(one, tuple) and one is not value:
            waiting += one
        elif isinstance(one, staticmethod | classmethod | property | jax.stages.Wrapped):
            waiting.append(one.fget if isinstance(one, property) else getattr(one, "__wrapped__", None))
        elif inspect.isfunction(one) and one not in done and not _is_ours(one):
            done.add(one)
            parts += _instructions(one.__code__)
            if not one.__code__.co_filename.startswith(_INSTALLED):
                named = _named_by(one, members)
                parts += [_plain(constant) for constant in _constants(named)]
                waiting += named
    return parts


def _is_ours(function: FunctionType) -> bool:
    return (function.__module__ or "").startswith("bayes_damdp.")


def _named_by(function: FunctionType, members: Mapping[str, Any]) -> list[Any]:
    """Return a function's defaults, and what it names in its class, its module and the scopes round it."""
    named = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for name in _names(function.__code__):
        named += [scope[name] for scope in (members, function.__globals__) if name in scope]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has no value yet
            named.append(cell.cell_contents)
    return named


def _constants(values: Any) -> Iterator[Any]:
    """Leave out lists, mappings and other objects, which code may well use to record what it does."""
    for value in values:
        if isinstance(value, tuple):
            yield from _constants(value)
        elif isinstance(value, _PLAIN):
            yield value


def _plain(value: Any) -> Any:
    if not isinstance(value, np.ndarray | jax.Array):
        return value
    array = to_numpy(value)
    return content_of(array.tolist()) if array.dtype.hasobject else array


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]


def _instructions(code: CodeType) -> list[Any]:
    """Leave out line numbers, so that a comment or a move changes nothing."""
    parts: list[Any] = [code.co_code, code.co_names]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            parts += _instructions(constant)
        else:  # a set's order changes between processes
            parts.append(sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant)
    return parts
