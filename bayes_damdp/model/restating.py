"""A conditional's table, laid over other parents."""

import numpy as np

from bayes_damdp.model.labels import text
from bayes_damdp.model.variables import Conditional, Variable


def laid_over(table: np.ndarray, source: Conditional, target: Conditional) -> np.ndarray:
    """Return the table of ``source`` with the axes of ``target``, constant along parents that it lacks.

    It is NaN if the target's parents do not determine the source's.
    """
    shape = [len(parent.labels) for parent in target.parents]
    axes = list(zip(target.parents, np.indices(shape, sparse=True), strict=True))
    whole = (*shape, *table.shape[len(source.parents) :])
    plain = {_identity(one.variables[0]): at for one, at in axes if one.signal is None}
    rows = []
    for parent in source.parents:
        same = [at for one, at in axes if one.name == parent.name and np.array_equal(one.code, parent.code)]
        read = [plain.get(_identity(variable)) for variable in parent.variables]
        if not same and any(at is None for at in read):
            return np.full(whole, np.nan)
        rows.append(same[0] if same else parent.code[*read])
    return np.broadcast_to(table[*rows], whole)


def _identity(variable: Variable) -> tuple[str, str]:
    return text(variable.name), variable.role
