"""A factored MDP's scopes, checked and grouped into classes."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.model import arrays
from bayes_damdp.model.classes import own_key, reward_ranges
from bayes_damdp.model.labels import Label, Space, counted, from_json, spell, text
from bayes_damdp.model.layout import Axis, TableClass
from bayes_damdp.model.nodes import MAX_AXES, MAX_TABLE_CELLS


class Parent(NamedTuple):
    """One axis of a table: a variable's number, and the position on the axis for each of its values."""

    variable: int
    code: np.ndarray
    labels: Space
    spelling: str


class Need(NamedTuple):
    """The table that a state variable needs or, with no ``states``, a reward term."""

    parents: Sequence[Parent]
    states: Space | None

    @property
    def spelling(self) -> str:
        given = ",".join(parent.spelling for parent in self.parents)
        return f"P({spell(self.states)}|{given})" if self.states else f"R({given})"

    @property
    def cells(self) -> int:
        """The table's size or, where signals make that smaller, its size over the variables themselves."""
        sizes = {parent.variable: len(parent.code) for parent in self.parents}
        declared = math.prod(len(parent.labels) for parent in self.parents)
        return max(math.prod(sizes.values()), declared) * len(self.states or [0])

    def key(self, name: Label, share: str) -> str:
        return self.spelling if share == "spaces" else own_key(self.spelling[0], name)


def check_names(**groups: Mapping[Label, Any]) -> None:
    for what, group in groups.items():
        if not isinstance(group, Mapping) or not (group or what == "signals"):
            raise InputError(f"{what} must be a mapping by name with at least one entry, not {group!r}")
    names = [name for group in groups.values() for name in group]
    for spelt in map(text, names), names:  # True and 1 are written apart, but are one key of a dict
        name, repeats = Counter(spelt).most_common(1)[0]
        if repeats > 1:
            raise InputError(f"{name!r} names more than one variable, signal or reward term")


def read_signal(name: Label, signal: Any, variables: Mapping[str, Parent]) -> Parent:
    where = f"signal {name!r}"
    if isinstance(signal, str) or not isinstance(signal, Sequence) or len(signal) != 2:
        raise InputError(f"{where} must be a variable's name and a value for each of its labels")
    if (variable := text(from_json(signal[0]))) not in variables:
        raise unknown("variable", variable, variables, where)
    source = variables[variable]
    code = arrays.numbers(signal[1], f"the values of {where}", source.code.shape)
    if ((code < 0) | (code >= max(len(code), 2)) | (code % 1 != 0)).any():
        raise InputError(f"the values of {where} must be whole numbers from 0 to {max(len(code) - 1, 1)}")
    size = int(code.max()) + 1
    return Parent(source.variable, code.astype(np.int32), counted(size), f"s{size}")


def read_scope(name: Label, scope: Any, parents: Mapping[str, Parent]) -> tuple[Label, ...]:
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


def find_classes(
    needs: Mapping[Label, Need], keys: Mapping[Label, str], reward_range: Any
) -> list[TableClass]:
    """Group the state variables and reward terms by key, and check that each group can share one table."""
    groups, tables, cells = defaultdict[str, list[Label]](list), [], 0
    for name, need in needs.items():
        members = groups[keys[name]]
        members.append(name)
        if (theirs := needs[members[0]].spelling) != need.spelling:
            raise InputError(
                f"class {keys[name]!r}: {members[0]!r} and {name!r} cannot share a table, since one needs "
                f"{theirs} and the other {need.spelling}"
            )
        if (cells := cells + need.cells) > MAX_TABLE_CELLS:
            raise InputError(
                f"with that of {name!r}, the tables span more than {MAX_TABLE_CELLS:,} cells: "
                "use smaller scopes"
            )
    ranges = reward_ranges(
        reward_range, [key for key, members in groups.items() if not needs[members[0]].states]
    )
    for key, members in groups.items():
        parents, states = needs[members[0]]
        axes = tuple(Axis(f"parent{slot}", parent.labels) for slot, parent in enumerate(parents))
        possible = np.ones([len(axis.labels) for axis in axes], bool)
        if states:
            tables.append(
                TableClass(key, "transition", (*axes, Axis("state", states)), tuple(members), possible)
            )
        else:
            tables.append(TableClass(key, "reward", axes, tuple(members), possible, ranges[key]))
    return tables
