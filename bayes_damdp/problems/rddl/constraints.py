"""RDDL's constraints as the bounds of whole numbers, masks of legal actions, and budgets."""

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.factored.constraints import Legal
from bayes_damdp.model.labels import Label
from bayes_damdp.problems.rddl import expressions as ex
from bayes_damdp.problems.rddl import tables
from bayes_damdp.problems.rddl.expressions import Expression

type Budget = tuple[int, dict[str, list[bool]]]


def bounds(name: str, conditions: Iterable[Expression]) -> range:
    """Return the values that conditions such as ``stock >= 0`` leave to a whole-number fluent."""
    lows, highs = [], []
    for one in conditions:
        if one.op in ("<", "<=") and one.reads == (name,):
            left, right = one.args
            if left.value is not None and right.op == "fluent":
                lows.append(math.floor(left.value) + 1 if one.op == "<" else math.ceil(left.value))
            if right.value is not None and left.op == "fluent":
                highs.append(math.ceil(right.value) - 1 if one.op == "<" else math.floor(right.value))
    if not (lows and highs):
        raise InputError(
            "it is a whole number, so it needs both bounds in state-invariants or action-preconditions"
        )
    if min(highs) - max(lows) >= tables.MAX_ROWS:
        raise InputError(
            f"it has {min(highs) - max(lows) + 1:,} values, and the limit is {tables.MAX_ROWS:,}"
        )
    return range(max(lows), min(highs) + 1)


def legal_masks(conditions: Sequence[Expression], actions: Collection[str], ranges: tables.Ranges) -> Legal:
    """Return the states that the conditions on each single action read, and the mask over those and it."""
    by_action, masks = dict[str, list[Expression]](), dict[Label, tuple[list[str], np.ndarray]]()
    for condition in conditions:
        if len(own := [name for name in condition.scope if name in actions]) == 1:
            by_action.setdefault(own[0], []).append(condition)
    for action, own_conditions in by_action.items():
        condition = ex.combine("^", own_conditions)
        states = [name for name in condition.scope if name != action]
        if not (mask := tables.means(condition, [*states, action], ranges) > 0).all():
            masks[action] = states, mask
    return masks


def budgets(
    conditions: Sequence[Expression], actions: Collection[str], truths: Collection[str]
) -> list[Budget]:
    """Return the conditions on several actions as budgets. ``truths`` are the Boolean actions."""
    found = []
    for condition in conditions:
        if sum(name in actions for name in condition.scope) < 2:
            continue
        most, counted = _count(condition)
        fluents = [part.args[0] if part.op == "~" else part for part in counted]
        plain = all(one.op == "fluent" and one.reads[0] in truths for one in fluents)
        if not plain or len(fluents) != len(condition.scope):
            raise InputError(
                f"one joins {', '.join(condition.scope):.200}. A constraint on several actions must say that "
                "at most so many of them are true, whatever the state"
            )
        if most < len(counted):
            found.append((most, {part.reads[0]: [part.op != "~"] for part in counted}))
    return found


def _count(condition: Expression) -> tuple[int, Sequence[Expression]]:
    """Return how many of which expressions may be true; no expressions if the condition says otherwise."""
    if condition.op in ("<", "<=") and (limit := condition.args[1].value) is not None:
        most, total = math.ceil(limit) - 1 if condition.op == "<" else math.floor(limit), condition.args[0]
        return most, total.args if total.op == "+" else ()
    if condition.op == "~" and condition.args[0].op == "^":
        return len(condition.args[0].args) - 1, condition.args[0].args
    if condition.op == "|":
        return len(condition.args) - 1, [ex.apply("~", arg) for arg in condition.args]
    return 0, ()
