"""Planning on ever finer grids, until the value stops moving."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol, runtime_checkable

import numpy as np

from bayes_damdp.model import FactoredStructure, Network, Structure, Tables
from bayes_damdp.model.labels import Label
from bayes_damdp.planning.finite.exact import fitting_planner
from bayes_damdp.planning.problem import Uncertain
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.stationary.exact import bellman

TOLERANCE = 1e-3
"""The change, as a share of the value or of the rewards' spread if that is less, at which refining stops."""
MAX_ENTRIES, MAX_POINTS, MAX_CELLS = 5_000_000, 513, 20_000_000
"""The largest model, grid and planner's table that refining goes to."""


def in_context[Model: Tables](model: Model, context: Mapping[Label, Label] | None) -> Model:
    """Return a model's tables in a context, which one that depends on it must be given."""
    if context is None and model.context is None and model.functions:
        model.structure.context_vector(None)
    return model.at(context)


@runtime_checkable
class Contextual(Protocol):
    """A posterior, which can give its draws in any context."""

    def at(self, context: Mapping[Label, Label] | None) -> Uncertain: ...


def posterior_in_context(posterior: Uncertain, context: Mapping[Label, Label] | None) -> Uncertain:
    """Do as `in_context` for a posterior."""
    wanted = context is not None or posterior.structure.context_variables
    return posterior.at(context) if wanted and isinstance(posterior, Contextual) else posterior


def refined[Model: Tables](model: Model, solve: Callable[[Model], Solution]) -> Solution:
    """Return the solution on the finest grid that was tried, with its ``grid_error``.

    Each grid halves the step of the last. The error is how far that moved the value.
    """
    points, spread = model.structure.points, np.ptp(model.vector[: model.structure.layout.rewards])
    found, error, settled = solve(model), np.nan, 0
    if not model.refinable:
        return replace(found, exact=False, grid_error=error)
    # Twice, since one grid may by chance add nothing that the best policy can use.
    while settled < 2 and _within_reach(model.structure, points := 2 * points - 1):
        last, found = found, solve(model.at(points=points))
        error = abs(found.value - last.value)
        settled += error <= TOLERANCE * min(abs(found.value), spread)
    if np.isnan(error) and model.structure.points > 2:
        error = abs(found.value - solve(model.at(points=(model.structure.points + 1) // 2)).value)
    return replace(found, exact=False, upper_bound=found.upper_bound + np.nan_to_num(error), grid_error=error)


def _within_reach(structure: Network, points: int) -> bool:
    growth = points / structure.points
    tables = structure.layout.classes.values()
    entries = sum(one.size * growth ** sum(axis.real for axis in one.axes) for one in tables)
    if points > MAX_POINTS or entries > MAX_ENTRIES:
        return False
    match structure.regridded(points):
        case Structure() as graph:
            return fitting_planner(graph, MAX_CELLS) is not None
        case FactoredStructure() as factored:
            return bellman.fits(factored, MAX_CELLS)
    return False
