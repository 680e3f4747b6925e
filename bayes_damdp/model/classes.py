"""Which conditionals share a table (the graph paper's equivalence classes, section 3)."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.model.layout import ByClass, Layout
from bayes_damdp.model.naming import short_names
from bayes_damdp.model.table_class import Axis, Range, TableClass
from bayes_damdp.model.variables import Conditional

MAX_TABLE_CELLS = 100_000_000
MAX_AXES = 64
"""The most that a NumPy array can have."""


class Configurations(NamedTuple):
    """What a front end knows of a class's rows: its parents' axis names, and the rest as in `TableClass`."""

    axes: Sequence[str]
    possible: np.ndarray
    fixed: np.ndarray | None = None
    payoffs: np.ndarray | None = None


def find_classes(
    conditionals: Iterable[Conditional],
    configurations: Callable[[Sequence[Conditional]], Configurations],
    reward_range: Range | Mapping[Label, Range],
    context: tuple[Axis, ...],
) -> Layout:
    """Group the conditionals by signature, check that each group can share one table, and lay them out."""
    groups = defaultdict[str, list[Conditional]](list)
    for conditional in conditionals:
        members = groups[conditional.signature]
        members.append(conditional)
        if conditional.form != members[0].form:
            raise _unlike(members[0], conditional)
    _check_size([members[0] for members in groups.values()])
    pair = None if isinstance(reward_range, Mapping) else _pair(reward_range, "reward_range")
    names = short_names(groups)
    layout = Layout(
        _table(members, names[signature], configurations(members), pair, context)
        for signature, members in groups.items()
    )
    if isinstance(reward_range, Mapping):
        _set_ranges(layout, reward_range)
    return layout


def _unlike(one: Conditional, other: Conditional) -> InputError:
    if one.kind != other.kind:
        return InputError(
            f"class {one.signature!r} names both a transition and a reward, which cannot share a table: "
            "rename one"
        )
    return InputError(
        f"class {one.signature!r}: {one.child.noun}s {one.member!r} and {other.member!r} cannot share a "
        f"table, since one needs {one.form} and the other {other.form}"
    )


def _check_size(tables: Sequence[Conditional]) -> None:
    sizes = [one.size for one in tables]
    if sum(sizes) > MAX_TABLE_CELLS:
        raise InputError(
            f"the tables need more than {MAX_TABLE_CELLS:,} entries; the largest is that of "
            f"{tables[sizes.index(max(sizes))].child}, with about 1e{math.log10(max(sizes)):.0f}. Let it see "
            "its parents through a 'signal', or use fewer parents, states or actions"
        )


def _table(
    members: Sequence[Conditional],
    name: str,
    rows: Configurations,
    pair: Range | None,
    context: tuple[Axis, ...],
) -> TableClass:
    child, parents, _, signature = members[0]
    axes = [Axis(axis, parent.labels) for axis, parent in zip(rows.axes, parents, strict=True)]
    real_names, bins = [parent.name for parent in parents], child.bins
    if child.role == "state":
        axes.append(Axis("state", child.labels))
        real_names.append(f"{child.name}_state" if child.noun == "node" else f"next_{child.name}")
        pair = None
    if bins is not None and not all(np.array_equal(one.child.bins, bins) for one in members):  # type: ignore[arg-type]
        bins = None
    names = tuple([one.child.name for one in members])
    return TableClass(
        signature,
        members[0].kind,
        tuple(axes),
        names,
        rows.possible,
        pair,
        bins,
        rows.fixed,
        rows.payoffs,
        name,
        tuple(real_names) if len(members) == 1 else (),
        context,
    )


def _pair(value: object, where: str) -> Range:
    low, high = arrays.numbers(value, where, (2,)).tolist()
    if low >= high:
        raise InputError(f"{where} must be (low, high) with low < high, not {value!r}")
    return low, high


def _set_ranges(layout: Layout, given: Mapping[Label, Range]) -> None:
    """Give the new reward classes their ranges. Only now can they be found by name."""
    for name, value in ByClass.portable(given).items():
        table = layout.find(name, "reward", "reward_range")
        pair = _pair(value, f"the reward_range of class {table.name!r}")
        if table.reward_range not in (None, pair):
            raise InputError(f"reward_range has two pairs for class {table.name!r}, whose members share one")
        table.reward_range = pair
    for table in layout.classes.values():
        if table.kind == "reward" and table.reward_range is None:
            raise InputError(f"reward_range has no pair for class {table.name!r}")
