"""A factored MDP's tables laid over its variables: the stage that planners read, and the rows in use."""

from collections.abc import Sequence

import numpy as np

from bayes_damdp.model.classes import Configurations
from bayes_damdp.model.factored.constraints import Constraints
from bayes_damdp.model.layout import Layout
from bayes_damdp.model.stages import ActionChoice, Factor, Stage, factor
from bayes_damdp.model.variables import Conditional, Variable


def build_stage(
    conditionals: Sequence[Conditional], layout: Layout, constraints: Constraints, states: int, actions: int
) -> Stage:
    """Return the stage of so many state and action variables, numbered as `FactoredStructure.stage` says."""

    def laid_out(conditional: Conditional, *child: int) -> Factor:
        variables, rows = _grid(conditional)
        entries = layout.cells([conditional.signature]).reshape(layout[conditional.signature].shape)
        numbers = (one.column + states * (2 if one.role == "action" else 1) for one in variables)
        return factor([*numbers, *child], np.asarray(entries[*rows]))

    penalties = {
        at: factor([*(states + one for one in read), 2 * states + at], np.where(allowed, 0, -np.inf))
        for read, at, allowed in constraints.masks
    }
    return Stage(
        tuple(ActionChoice(2 * states + at, penalties.get(at), {}) for at in range(actions)),
        tuple(map(laid_out, conditionals[:-states])),
        {at: laid_out(one, at) for at, one in enumerate(conditionals[-states:])},
    )


def possible_rows(members: Sequence[Conditional], constraints: Constraints) -> Configurations:
    """Return the rows of a shared table that the constraints leave to some member."""
    possible = np.zeros([len(parent.labels) for parent in members[0].parents], bool)
    for member in members:
        variables, rows = _grid(member)
        if (allowed := constraints.over(variables)) is None:
            possible[...] = True
            break
        possible[*(np.broadcast_to(axis, allowed.shape)[allowed] for axis in rows)] = True
    return Configurations([f"parent{slot}" for slot in range(possible.ndim)], possible)


def _grid(conditional: Conditional) -> tuple[list[Variable], list[np.ndarray]]:
    """Return the variables that a conditional reads, and its row at each of their joint values."""
    read = {one for parent in conditional.parents for one in parent.variables}
    variables = sorted(read, key=lambda one: (one.role == "action", one.column))
    grid = np.indices([len(variable.labels) for variable in variables], sparse=True)
    axes = dict(zip(variables, grid, strict=True))
    return variables, [
        parent.code[*(axes[one] for one in parent.variables)] for parent in conditional.parents
    ]
