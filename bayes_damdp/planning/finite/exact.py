"""Exact planning (the paper's Algorithm 1) and exact policy evaluation, as programs over a model vector."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Structure
from bayes_damdp.model.stages import Scope, factor
from bayes_damdp.planning.backup import backup, policy_backup, stochastic_backup
from bayes_damdp.planning.finite.rules import Rules, StochasticRules, carried
from bayes_damdp.planning.finite.search import Search
from bayes_damdp.planning.recorded.algebra import Algebra, Table, TooLarge
from bayes_damdp.planning.recorded.kernels import Contract, Contraction
from bayes_damdp.planning.recorded.program import Program
from bayes_damdp.planning.recorded.schedule import Schedule

MAX_CELLS = 400_000_000
"""The largest table that exact planning builds by default. With its neighbours it takes about 8 GB."""
TABLES_AT_ONCE = 4
LOOP_CELLS = 2_000_000
"""The largest table for which a learning loop, with milliseconds an episode, plans exactly."""
MAX_WORK = 10_000_000_000
"""The cells that take some seconds to compute, past which exact answers must be asked for."""


class TooWide(InputError):
    """Exact planning or evaluation would need a larger table than allowed."""


def planner(
    structure: Structure, max_cells: int = MAX_CELLS, contraction: Contraction = Contract
) -> tuple[Program, Rules]:
    """Return the program from ``model`` to the optimal value and choices, and the policy's form."""
    # Arguments in one form, so that the cache sees equal calls as equal.
    return _planner(structure, max_cells, contraction)


@lru_cache(maxsize=16)
def _planner(structure: Structure, max_cells: int, contraction: Contraction) -> tuple[Program, Rules]:
    algebra = Algebra(structure.wiring.sizes, max_cells, contraction)
    schedule = Schedule(algebra)
    value: list[Table] = []
    scopes: dict[int, Scope] = {}
    offsets: dict[int, int] = {}
    for layer, stage in reversed(list(enumerate(structure.stages, -1))):
        with _naming(layer, max_cells, schedule):
            value, rules = backup(algebra, stage, value)
            scopes |= {action: rule.scope for action, rule in rules.items()}
            offsets.update(zip(rules, schedule.close_stage(value, list(rules.values())), strict=True))
    actions = [structure.wiring.decisions[at].action for at in range(len(structure.nodes))]
    return Program(schedule), Rules(structure, [scopes[a] for a in actions], [offsets[a] for a in actions])


def fitting_planner(structure: Structure, max_cells: int) -> tuple[Program, Rules] | None:
    """Return `planner`, or None where it needs a larger table. All the usual limits share one analysis."""
    found = _unless_too_wide(structure, max(max_cells, MAX_CELLS))
    return found if found and found[0].largest <= max_cells else None


@lru_cache(maxsize=16)
def _unless_too_wide(structure: Structure, max_cells: int) -> tuple[Program, Rules] | None:
    try:
        return planner(structure, max_cells)
    except TooWide:
        return None


@lru_cache(maxsize=16)
def evaluator(structure: Structure, rules: Rules, count: int = 1) -> Program:
    """Return the program from ``model`` and a policy's vector, named ``rules.input``, to its value.

    With a ``count`` of policies, the input has a column for each and is flattened, and so is the value.
    """
    wiring, rewired = structure.wiring, not structure.same_wiring(rules.structure)
    if rewired and not structure.same_variables(rules.structure):
        raise InputError(
            "the policy was made for other nodes, layers, spaces or legal actions than the problem's"
        )
    if isinstance(rules, Search):
        raise TooWide("a bounded policy looks at whole layers, so its value can only be simulated")
    # Which policy is followed is one more variable, the fastest, so that they all read a table together.
    algebra, which = Algebra([*wiring.sizes, count], MAX_CELLS), len(wiring.sizes)
    schedule = Schedule(algebra)
    value: list[Table] = []
    stochastic = isinstance(rules, StochasticRules)
    for layer, stage in reversed(list(enumerate(structure.stages, -1))):
        tables = {}
        for decision in stage.decisions:
            at = wiring.owners[decision.action]
            scope = (*((wiring.state[at], decision.action) if stochastic else rules.scopes[at]), which)
            entries = rules.offsets[at] * count + np.arange(rules.sizes[at] * count, dtype=np.int32)
            if rewired and not stochastic:
                read, rows = carried(rules, at, wiring)
                scope, entries = (*read, which), entries.reshape(-1, count)[rows]
            shape = [algebra.sizes[variable] for variable in scope]
            tables[decision.action] = algebra.read(rules.input, factor(scope, entries.reshape(shape)))
        with _naming(layer, MAX_CELLS, schedule):
            value = (stochastic_backup if stochastic else policy_backup)(algebra, stage, tables, value)
            schedule.close_stage(value)
    return Program(schedule)


@contextmanager
def _naming(layer: int, max_cells: int, schedule: Schedule) -> Iterator[None]:
    try:
        yield
    except TooLarge as error:
        size = f"{error.args[0]:,}" if error.args[0] < 10**15 else f"1e{math.log10(error.args[0]):.0f}"
        raise TooWide(
            f"layer {max(layer, 0)} is too wide to solve exactly: it needs a table of at least {size} cells, "
            f"and max_cells is {max_cells:,}"
        ) from None
    # Many tables just under the limit take as much memory as one far over it.
    if schedule.widest > TABLES_AT_ONCE * max(max_cells, MAX_CELLS):
        raise TooWide(
            f"layer {max(layer, 0)} is too wide to solve exactly: its tables have {schedule.widest:,} cells "
            f"together, which is over {TABLES_AT_ONCE} times max_cells"
        )
