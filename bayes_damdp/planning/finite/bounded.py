"""Planning where exact tables are too large: a policy, and a certified upper bound on the optimum."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Structure
from bayes_damdp.model.addresses import Addresses
from bayes_damdp.planning.backup import action_values, maximise
from bayes_damdp.planning.finite.gradient import SmoothedProgram
from bayes_damdp.planning.finite.search import Search, SearchPolicy, Term
from bayes_damdp.planning.finite.tighten import tighten
from bayes_damdp.planning.recorded.algebra import Algebra, Read, Table
from bayes_damdp.planning.recorded.program import Program
from bayes_damdp.planning.recorded.schedule import Schedule
from bayes_damdp.planning.relaxation import Relaxation

# The most cells in one bounded plan, which keeps them all while it fits its shifts: about 6 GB, or
# twice that where a huge penalty calls for float64.
MAX_WORK = 600_000_000
# Defaults climb from the smallest table size in steps of this factor, as far as their budgets of cells allow.
SMALLEST, STEP = 800, 9
FAST_PER_NODE, THOROUGH_PER_NODE, THOROUGH_IN_ALL = 30_000, 250_000, 150_000_000


class Backup(NamedTuple):
    """A stage's split backup: the value before it, its action values, those to act by, shifts and order."""

    value: list[Table]
    terms: list[Table]
    scores: list[Table]
    shifts: list[Table]
    order: list[int]


class BoundedPlanner:
    """The backups of a structure with no table over ``max_cells``, unless one node alone needs it."""

    def __init__(self, structure: Structure, max_cells: int) -> None:
        self.max_cells = max_cells
        self.algebra = algebra = Algebra(structure.wiring.sizes)
        owners, stages = structure.wiring.owners, structure.stages
        self.backups: list[Backup] = []
        value: list[Table] = []
        for number, stage in reversed(list(enumerate(stages))):
            relaxation = Relaxation(
                algebra, max_cells, owners, stage, stages[number - 1].transitions if number else {}
            )
            terms = action_values(algebra, stage, value)
            value, totals = maximise(algebra, stage.decisions, terms, relaxation)
            value = relaxation.narrow(algebra.merge(value))
            deciding = [decision for decision, _ in totals if algebra.sizes[decision.action] > 1]
            chosen = {variable for decision in deciding for variable in (decision.action, *decision.signals)}
            scores = [term for term in terms if not chosen.isdisjoint(term.scope)]
            penalties = [algebra.read(None, decision.penalty) for decision in deciding if decision.penalty]
            order = [owners[decision.action] for decision in deciding]
            self.backups.append(
                Backup(value, terms + penalties, scores + penalties, relaxation.shifts, order)
            )
        self.work = sum(operation.size for operation in algebra.operations)
        self._structure = structure

    @property
    def has_shifts(self) -> bool:
        """Whether any table was split. If none was, the bound is the optimum."""
        return any(backup.shifts for backup in self.backups)

    @cached_property
    def _one_pass(self) -> tuple[Program, list[list[int]]]:
        if self.work > MAX_WORK:
            raise InputError(
                f"with max_cells={self.max_cells:,} a bounded plan holds {self.work:,} cells at once, "
                f"and the limit is {MAX_WORK:,}: lower max_cells"
            )
        return self._program(self.algebra, [backup.scores for backup in self.backups])

    @property
    def one_pass(self) -> Program:
        """The program from ``model`` to a bound and a policy's scores, with the shifts as they start."""
        return self._one_pass[0]

    @cached_property
    def search(self) -> Search:
        """The form of this planner's policies."""
        pairs = zip(self.backups, self._one_pass[1], strict=True)
        layers = [[Term(t.scope, at) for t, at in zip(b.scores, own, strict=True)] for b, own in pairs]
        return Search(self._structure, layers[-2::-1], [backup.order for backup in self.backups[-2::-1]])

    def action_values(self, layer: int) -> tuple[Program, Addresses]:
        """Return the program from ``model`` to a layer's tables of action values, and how to read them."""
        at = len(self.backups) - 2 - layer
        terms = self.backups[at].terms
        program, offsets = self._program(
            self.algebra, [terms * (own == at) for own in range(len(self.backups))]
        )
        return program, self._structure.wiring.table_addresses([term.scope for term in terms], offsets[at])

    def start(self, model: np.ndarray) -> tuple[float, SearchPolicy]:
        """Return a float64 bound and a policy, from one pass."""
        return self._finished(self.one_pass, model=model)

    def tightened(self, model: np.ndarray, gap: float) -> tuple[float, SearchPolicy]:
        """Return the same after fitting the shifts, given the ``gap`` that `start` left."""
        start, smooth, finish = self.tightening
        shifts, layout = start.run(np, {"model": model})[1], self._structure.layout
        shifts = tighten(smooth, model, layout.rewards, shifts, gap / len(self._structure.nodes))
        return self._finished(finish, model=model, shifts=shifts)

    def _finished(self, program: Program, **inputs: np.ndarray) -> tuple[float, SearchPolicy]:
        search = self.search  # refuses what is too large to act on, before any table is computed
        bound, scores = program.run(np, inputs)
        return float(bound), SearchPolicy.of(scores, search)

    @cached_property
    def tightening(self) -> tuple[Program, SmoothedProgram, Program]:
        """The programs that start the shifts, smooth the bound given them, and finish like `one_pass`."""
        start, offsets = self._program(self.algebra, [backup.shifts for backup in self.backups])
        free = Algebra(self.algebra.sizes)
        free.operations, free.operands = list(self.algebra.operations), list(self.algebra.operands)
        for backup, own in zip(self.backups, offsets, strict=True):
            for shift, offset in zip(backup.shifts, own, strict=True):
                cells = offset + np.arange(free.cells(shift.scope), dtype=np.int32)
                free.operations[shift.source], free.operands[shift.source] = Read("shifts", cells), ()
        # Given the shifts the layers hardly depend on each other, so as one stage they batch together.
        together = Schedule(free)
        together.close_stage(self.backups[-1].value)
        return (
            start,
            SmoothedProgram(Program(together)),
            self._program(free, [backup.scores for backup in self.backups])[0],
        )

    def _program(self, algebra: Algebra, outputs: Sequence[list[Table]]) -> tuple[Program, list[list[int]]]:
        schedule = Schedule(algebra)
        offsets = [schedule.close_stage(b.value, kept) for b, kept in zip(self.backups, outputs, strict=True)]
        return Program(schedule), offsets


bounded_planner = lru_cache(maxsize=4)(BoundedPlanner)


def fast_planner(structure: Structure) -> BoundedPlanner:
    """Return the planner for a learning loop."""
    return _largest_within(structure, FAST_PER_NODE * len(structure.nodes))


def thorough_planner(structure: Structure) -> BoundedPlanner:
    """Return the planner that `plan` uses by default."""
    return _largest_within(structure, min(THOROUGH_PER_NODE * len(structure.nodes), THOROUGH_IN_ALL))


@lru_cache(maxsize=4)
def _largest_within(structure: Structure, budget: int) -> BoundedPlanner:
    best = bounded_planner(structure, SMALLEST)
    while best.has_shifts and best.work * STEP / 2 <= budget:
        larger = bounded_planner(structure, best.max_cells * STEP)
        if larger.work > budget:
            break
        best = larger
    return best
