"""The distribution of a ground expression for every configuration of the fluents that it reads."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model.arrays import ROW_TOLERANCE
from bayes_damdp.problems.rddl.expressions import ASSOCIATIVE, Expression, compute

type Numbers = np.ndarray | float
type Outcomes = list[tuple[Numbers, Numbers]]
"""Values, each with its probability. Both broadcast against the table's axes."""
type Ranges = Mapping[str, Sequence[float]]
"""The numbers that each fluent's labels stand for."""

MAX_ROWS = 2**20
MAX_WORK = 2**30
"""Entries of all the arrays that one operation on random values makes."""


def check_size(scope: Sequence[str], ranges: Ranges) -> int:
    """Return the number of rows of a table over some fluents, unless they are too many."""
    if (rows := math.prod(len(ranges[name]) for name in scope)) > MAX_ROWS:
        size = f"{rows:,}" if rows < 10**12 else f"about 1e{math.log10(rows):.0f}"
        raise InputError(
            f"it depends on {len(scope)} fluents, so its table would have {size} rows, and the limit is "
            f"{MAX_ROWS:,}"
        )
    return rows


def means(expression: Expression, scope: Sequence[str], ranges: Ranges) -> np.ndarray:
    """Return the mean, with an axis for each fluent in ``scope``."""
    table = np.zeros([len(ranges[name]) for name in scope]) + _mean(_on_grid(expression, scope, ranges))
    if not np.isfinite(table).all():
        raise InputError("it is not a finite number for some values of the fluents that it reads")
    return table


def probabilities(expression: Expression, own: Sequence[float], ranges: Ranges) -> np.ndarray:
    """Return the distribution over the values ``own``, after an axis for each fluent that it reads."""
    table = np.zeros([*(len(ranges[name]) for name in expression.scope), len(own)])
    for value, chance in _on_grid(expression, expression.scope, ranges):
        if np.any(outside := ~np.isin(value, own) & (chance != 0)):
            wrong = np.broadcast_to(value, outside.shape)[outside][0]
            raise InputError(f"it can become {wrong:g}, which is outside its range of {own[0]} to {own[-1]}")
        table += np.where(np.equal.outer(value, own), np.expand_dims(chance, -1), 0)
    if not ((table >= -ROW_TOLERANCE).all() and (abs(table.sum(-1) - 1) <= ROW_TOLERANCE).all()):
        raise InputError("its probabilities do not all lie from 0 to 1 and sum to 1")
    return table.clip(0)


def _on_grid(expression: Expression, scope: Sequence[str], ranges: Ranges) -> Outcomes:
    check_size(scope, ranges)
    axes = np.ix_(*(np.array(ranges[name], float) for name in scope))
    with np.errstate(all="ignore"):
        return _outcomes(expression, dict(zip(scope, axes, strict=True)))


def _outcomes(expression: Expression, grid: Mapping[str, np.ndarray]) -> Outcomes:
    """Evaluate exactly: each draw occurs once, so an operator's arguments are independent."""
    if expression.value is not None:
        return [(expression.value, 1.0)]
    if expression.op == "fluent":
        return [(grid[expression.reads[0]], 1.0)]
    args = [_outcomes(arg, grid) for arg in expression.args]
    if expression.op == "draw":
        return [(float(value), _mean(chance)) for value, chance in enumerate(args)]
    if expression.op == "pick":
        return _picked(args[0], args[1:])
    if expression.op in ASSOCIATIVE:
        return reduce(partial(_applied, expression.op), args)
    return _applied(expression.op, *args)


def _applied(op: str, *args: Outcomes) -> Outcomes:
    return _merged(
        (compute(op, *(value for value, _ in one)), math.prod(chance for _, chance in one))
        for one in product(*args)
    )


def _picked(position: Outcomes, branches: Sequence[Outcomes]) -> Outcomes:
    mixed: Outcomes = []
    for at, branch in enumerate(branches):
        taken = _mean([(np.equal(value, at), chance) for value, chance in position])
        mixed += [(value, np.where(taken != 0, taken * chance, 0)) for value, chance in branch]
    certain = all(len(one) == 1 for one in (position, *branches))
    return [(_mean(mixed), 1.0)] if certain else _merged(mixed)


def _merged(outcomes: Iterable[tuple[Numbers, Numbers]]) -> Outcomes:
    """Join equal values, so that a sum of n coins has n + 1 outcomes. A certain value stays one array."""
    first, *others = outcomes
    if not others:
        return [first]
    chances, work = defaultdict[float, Numbers](float), 0
    for value, chance in (first, *others):
        distinct = np.unique(value)
        if (work := work + len(distinct) * np.broadcast(value, chance).size) > MAX_WORK:
            raise InputError("it has too many random outcomes to tabulate")
        for one in distinct.tolist():
            same = np.isnan(value) if math.isnan(one) else np.equal(value, one)
            chances[one] = chances[one] + np.where(same, chance, 0)
    return list(chances.items())


def _mean(outcomes: Outcomes) -> Numbers:
    """What has no chance counts for nothing, even if it is no number."""
    return sum((np.where(chance != 0, value * chance, 0) for value, chance in outcomes), 0.0)
