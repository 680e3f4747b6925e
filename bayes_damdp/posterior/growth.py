"""Recognising a structure as an earlier one with more labels, such as a new action."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayes_damdp.model import Conditional, Episode, Layout, Network, Record, Rows, Steps, Structure, Variable
from bayes_damdp.model.labels import Space, digest, text

type Ancestry = dict[str, dict[str, np.ndarray]]
"""By a class's signature: the earlier classes that it extends, and where in its table their entries lie."""


def ancestry(old: Network, new: Network, known: Layout) -> Ancestry:
    """Return the classes, but for those ``known``, whose members had the same parents with fewer labels."""
    earlier, found = {(text(one.member), one.kind): one for one in old.conditionals}, dict[str, dict]()
    for now in new.conditionals:
        table, before = new.layout[now.signature], earlier.get((text(now.member), now.kind))
        same = now.signature in known.classes and known[now.signature].definition == table.definition
        if same or before is None or before.signature in found.get(now.signature, ()):
            continue
        ancestor, order = old.layout[before.signature], _order(before, now)
        if order is None or ancestor.size >= table.size or digest(ancestor.bins) != digest(table.bins):
            continue
        order += [len(order)] * (table.kind == "transition")
        places = [
            _positions(axis.labels, table.axes[at].labels)
            for axis, at in zip(ancestor.axes, order, strict=True)
        ]
        if all(one is not None for one in places):
            entries = np.arange(table.size).reshape(table.shape).transpose(order)[np.ix_(*places)]
            found.setdefault(now.signature, {})[before.signature] = entries.ravel()
    return found


def relabelled(record: Record, old: Network, new: Network) -> Record | None:
    """Return a record on a structure that only adds labels to its own; None on any other."""
    states, actions = (
        _places(old.state_variables, new.state_variables),
        _places(old.action_variables, new.action_variables),
    )
    if states is None or actions is None or len(old.conditionals) != len(new.conditionals):
        return None
    if not all(map(_reads_alike, old.conditionals, new.conditionals)):
        return None
    seen = record.seen if isinstance(record, Rows) else record

    def moved(places: np.ndarray, values: np.ndarray) -> np.ndarray:
        return places[record.node if isinstance(record, Rows) else np.arange(len(places)), values]

    seen = seen._replace(states=moved(states, seen.states), actions=moved(actions, seen.actions))
    if isinstance(seen, Steps):
        return seen._replace(following=moved(states, seen.following))
    if isinstance(record, Rows) and isinstance(new, Structure) and isinstance(seen, Episode):
        return replace(record, structure=new, seen=seen)
    return seen


def _order(before: Conditional, now: Conditional) -> list[int] | None:
    """Return where each of a conditional's parents is among those that it has now, if they are the same."""
    names, earlier = [parent.name for parent in now.parents], [parent.name for parent in before.parents]
    return (
        [names.index(name) for name in earlier]
        if sorted(set(names)) == sorted(earlier) == sorted(names)
        else None
    )


def _positions(labels: Space, among: Space) -> np.ndarray | None:
    known = {text(label): at for at, label in enumerate(among)}
    return (
        np.array([known[text(one)] for one in labels]) if all(text(one) in known for one in labels) else None
    )


def _places(old: Sequence[Variable], new: Sequence[Variable]) -> np.ndarray | None:
    """Return by variable the new position of each old one; in the last column, -1 stays -1."""
    if [text(one.name) for one in old] != [text(one.name) for one in new]:
        return None
    places = np.full((len(old), max(len(one.labels) for one in old) + 1), -1, np.int32)
    for row, before, now in zip(places, old, new, strict=True):
        if (found := _positions(before.labels, now.labels)) is None or digest(before.bins) != digest(
            now.bins
        ):
            return None
        row[: len(found)] = found
    return places


def _reads_alike(before: Conditional, now: Conditional) -> bool:
    """Return whether the parents are the same, and each signal is the same for the labels that it had."""
    if text(before.member) != text(now.member) or (order := _order(before, now)) is None:
        return False
    for parent, later in zip(before.parents, (now.parents[at] for at in order), strict=True):
        places = [
            _positions(a.labels, b.labels) for a, b in zip(parent.variables, later.variables, strict=False)
        ]
        labels = _positions(parent.labels, later.labels)
        if labels is None or any(one is None for one in places) or len(places) != later.code.ndim:
            return False
        if not np.array_equal(labels[parent.code], later.code[np.ix_(*places)]):
            return False
    return True
