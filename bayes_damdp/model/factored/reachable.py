"""What can occur in a factored MDP."""

from collections.abc import Sequence

import numpy as np

from bayes_damdp.model.layout import Layout
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.model.variables import Conditional


def in_steps(
    start: np.ndarray, layout: Layout, conditionals: Sequence[Conditional], support: np.ndarray
) -> Reachable:
    """Return what can occur in a factored MDP, following the values of each state variable on its own."""
    moving = [one for one in conditionals if one.kind == "transition"]
    values = [np.arange(len(one.child.labels)) == first for one, first in zip(moving, start, strict=True)]

    def rows(conditional: Conditional) -> np.ndarray:
        found = np.array(True)
        for parent in conditional.parents:
            met = (values[v.column] if v.role == "state" else range(len(v.labels)) for v in parent.variables)
            sent = parent.code[np.ix_(*met)].ravel()
            found = np.logical_and.outer(found, np.bincount(sent, minlength=len(parent.labels)) > 0)
        return found & layout[conditional.signature].possible

    known = 0
    while known < (known := sum(int(seen.sum()) for seen in values)):
        for one, seen in zip(moving, values, strict=True):
            seen |= layout.table(support, one.signature)[rows(one)].any(0)
    cells = np.zeros_like(support)
    for one in conditionals:
        layout.table(cells, one.signature)[rows(one)] = True
    return Reachable(cells, len(moving) == 1)
