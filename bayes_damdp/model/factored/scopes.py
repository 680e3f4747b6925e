"""A factored MDP's names, signals and scopes, checked."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.classes import MAX_AXES, MAX_TABLE_CELLS
from bayes_damdp.model.labels import Label, counted, from_json, text
from bayes_damdp.model.variables import Conditional, Parent, Variable


def check_names(**groups: Mapping[Label, object]) -> None:
    for what, group in groups.items():
        if not isinstance(group, Mapping) or not (group or what == "signals"):
            hint = ". If there is nothing to choose, give one action with one label" * (what == "actions")
            raise InputError(f"{what} must be a mapping by name with at least one entry, not {group!r}{hint}")
    names = [name for group in groups.values() for name in group]
    for spelt in map(text, names), names:  # True and 1 are written apart, but are one key of a dict
        name, repeats = Counter(spelt).most_common(1)[0]
        if repeats > 1:
            raise InputError(f"{name!r} names more than one variable, signal or reward term")


def read_signal(name: Label, signal: object, variables: Mapping[str, Parent]) -> Parent:
    where = f"signal {name!r}"
    if isinstance(signal, str) or not isinstance(signal, Sequence) or len(signal) != 2:
        raise InputError(f"{where} must be a variable's name and a value for each of its labels")
    named = from_json(signal[0])
    listed = named if isinstance(named, tuple) and len(named) > 1 and text(named) not in variables else ()
    names = [text(one) for one in listed or [named]]
    for absent in (one for one in names if one not in variables):
        raise unknown("variable", absent, variables, where)
    sources = tuple(variables[one].variables[0] for one in names)
    for source in (source for source in sources if source.interval):
        raise InputError(f"{where} cannot summarise {text(source.name)!r}, which has an Interval")
    count = len(sources[0].labels)
    if listed:
        _check_summed(sources, where)
    code = arrays.numbers(signal[1], f"the values of {where}", (count,))
    if ((code < 0) | (code >= max(count, 2)) | (code % 1 != 0)).any():
        raise InputError(f"the values of {where} must be whole numbers from 0 to {max(count - 1, 1)}")
    total = reduce(np.add.outer, [code.astype(np.int32)] * len(sources))
    return Parent(text(name), sources, counted(int(total.max()) + 1), total)


def _check_summed(sources: Sequence[Variable], where: str) -> None:
    if len(set(sources)) < len(sources) or any(one.role != "state" for one in sources):
        raise InputError(f"{where} can sum only over distinct state variables")
    if len({len(one.labels) for one in sources}) > 1:
        raise InputError(f"the variables of {where} must have equally many labels")
    if len(sources) >= MAX_AXES or len(sources[0].labels) ** len(sources) > MAX_TABLE_CELLS:
        raise InputError(f"the variables of {where} have over {MAX_TABLE_CELLS:,} joint values: use fewer")


def summand(parent: Parent) -> np.ndarray:
    """Return what each label of one of its variables adds to a parent's position."""
    others = len(parent.variables) - 1
    along = parent.code.reshape(len(parent.code), -1)[:, 0]
    return along - along[0] // (others + 1) * others


def read_scope(name: Label, scope: object, parents: Mapping[str, Parent]) -> tuple[Label, ...]:
    where = f"the scope of {name!r}"
    if isinstance(scope, str) or not isinstance(scope, Sequence):
        raise InputError(f"{where} must be a list of names, not {scope!r}")
    if len(scope) >= MAX_AXES:
        raise InputError(f"{where} has {len(scope)} names, and the limit is {MAX_AXES - 1}")
    scope = tuple(map(from_json, scope))
    for parent, repeats in Counter(map(text, scope)).items():
        if parent not in parents:
            raise unknown("variable or signal", parent, parents, where)
        if repeats > 1:
            raise InputError(f"{where} names {parent!r} twice")
    return scope


def check_size(conditionals: Sequence[Conditional]) -> None:
    """Refuse tables that are too large, as declared or as a planner lays them over the variables."""
    entries = 0
    for child, parents, _, _ in conditionals:
        read = math.prod(len(variable.labels) for variable in {v for one in parents for v in one.variables})
        entries += max(read, math.prod(len(parent.labels) for parent in parents)) * (len(child.labels) or 1)
        if entries > MAX_TABLE_CELLS:
            raise InputError(
                f"with that of {child.name!r}, the tables span more than {MAX_TABLE_CELLS:,} entries: "
                "use smaller scopes"
            )
