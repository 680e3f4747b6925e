"""Planning in known models on a graph."""

import numpy as np

from bayes_damdp.model import DAMDP, Structure
from bayes_damdp.planning.finite.bounded import BoundedPlanner, bounded_planner, thorough_planner
from bayes_damdp.planning.finite.evaluation import simulated_value
from bayes_damdp.planning.finite.exact import LOOP_CELLS, MAX_CELLS, MAX_WORK, fitting_planner, planner
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.solution import Solution


def plan_each(
    structure: Structure, vectors: np.ndarray, method: str, max_cells: int | None, seed: int
) -> list[Solution[Policy]]:
    """Plan in each of some model vectors: see `bayes_damdp.plan`."""
    if method == "bounded" and max_cells is None:
        max_cells = thorough_planner(structure).max_cells
    found = (planner if method == "exact" else fitting_planner)(structure, max_cells or MAX_CELLS)
    if method == "auto" and max_cells is None and found and found[0].work > MAX_WORK:
        found = fitting_planner(structure, LOOP_CELLS)
    if found is None:
        split = thorough_planner(structure) if max_cells is None else bounded_planner(structure, max_cells)
        return [_bounded(DAMDP.from_vector(structure, vector), split, seed) for vector in vectors]
    (program, rules), (moved, shifts) = found, centred(structure, vectors)
    return [
        Solution(Policy(choices, rules), float(value + shift), float(value + shift), True, 0.0)
        for (value, choices), shift in zip(program.each(moved), shifts, strict=True)
    ]


def _bounded(model: DAMDP, split: BoundedPlanner, seed: int) -> Solution[Policy]:
    vector, shift = centred(model.structure, model.vector)
    bound, policy = split.start(vector)
    trial = simulated_value(model, policy, seed, stream=1, effort=0.2)
    if split.has_shifts and (gap := bound + shift - trial + trial.standard_error) > 0:
        tighter, other = split.tightened(vector, gap)
        # Fitting lowers the bound but need not improve the policy. Fresh episodes value the winner fairly.
        better = simulated_value(model, other, seed, stream=1, effort=0.2) > trial
        bound, policy = min(bound, tighter), other if better else policy
    return Solution[Policy].simulated(policy, simulated_value(model, policy, seed), bound + shift, shift)
