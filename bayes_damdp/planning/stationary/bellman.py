"""The backup of a repeated stage, for value functions that list every state."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.planning.algebra import Algebra, Table, TooLarge
from bayes_damdp.planning.backup import expect, summing_order
from bayes_damdp.planning.program import Program
from bayes_damdp.planning.schedule import Schedule
from bayes_damdp.structure import FactoredStructure
from bayes_damdp.structure.stages import Factor, Scope

MAX_CELLS = 50_000_000
"""The largest table that a backup builds by default."""

type Targets = Literal["none", "joint", "nested"]


class TooManyStates(InputError):
    """Listing a factored MDP's states would need a larger table than allowed."""


class Bellman:
    """Expectations of a value for every joint state and action, one next-state variable at a time.

    With ``targets``, it is the backup of DORL's extended MDP (Xu and Tewari, section 3.1). The model's
    rows may then sum to less than 1, and each factor sends the rest to a value that an added action
    variable chooses. ``"joint"`` maximises over those variables last, as the extended MDP does.
    ``"nested"`` maximises over each as soon as its factor is summed out, which needs no larger tables
    than ``"none"`` and never gives less than ``"joint"``.

    Attributes
    ----------
    shape
        The numbers of joint states and of joint actions.
    work
        The cells computed in one backup.
    """

    def __init__(self, structure: FactoredStructure, targets: Targets, max_cells: int) -> None:
        self.structure, self.targets = structure, targets
        self.shape = math.prod(structure.state_shape), math.prod(structure.action_shape)
        if math.prod(self.shape) > max_cells:
            raise TooLarge(math.prod(self.shape))
        # Each next state is followed by its target, so one takes the other's place without moving a cell.
        count = len(structure.states)
        algebra = Algebra([*np.repeat(structure.state_shape, 2).tolist(), *structure.sizes, 1], max_cells)
        self._present = range(2 * count, 2 * count + len(structure.sizes))

        def renumbered(scope: Scope) -> Scope:
            return tuple(2 * variable if variable < count else variable + count for variable in scope)

        def read(name: str, scope: Scope) -> Table:
            return algebra.read(name, Factor(scope, np.arange(algebra.cells(scope), dtype=np.int32)))

        self._rewards = [Factor(renumbered(scope), cells) for scope, cells in structure.stage.rewards]
        self._moves = {at: move for at, move in structure.stage.transitions.items() if at in move.scope}
        moves = {2 * at: read(f"move{at}", renumbered(move.scope)) for at, move in self._moves.items()}
        table = read("value", tuple(moves))
        if targets == "none":
            table = expect(algebra, table, moves)
        else:
            spare = {child: read(f"spare{child // 2}", move.scope[1:]) for child, move in moves.items()}
            table = _best_expectation(algebra, table, moves, spare, targets == "nested")
        schedule = Schedule(algebra)
        schedule.close_stage([algebra.read(None, Factor((), np.zeros(1, np.int32)))], [table])
        self._program, self._scope = Program(schedule), table.scope
        self.work = schedule.work + math.prod(self.shape)

    def rewards(self, model: jax.Array) -> jax.Array:
        """Return the mean reward of each joint state and action."""
        return self._listed(sum(self._spread(model[cells], scope) for scope, cells in self._rewards))

    def moves(self, model: jax.Array) -> dict[str, jax.Array]:
        """Return what `expect` reads of a model, gathered once for all the backups of a plan."""
        tables = {f"move{at}": model[move.values] for at, move in self._moves.items()}
        for at in self._moves if self.targets != "none" else ():
            tables[f"spare{at}"] = 1 - tables[f"move{at}"].reshape(self.structure.sizes[at], -1).sum(0)
        return tables

    def expect(self, moves: Mapping[str, jax.Array], value: jax.Array) -> jax.Array:
        """Return the expected next value, by joint state and action."""
        return self._listed(self._spread(self._program(**moves, value=value)[1], self._scope))

    def _spread(self, table: jax.Array, scope: Scope) -> jax.Array:
        sizes = zip(self._present, self.structure.sizes, strict=True)
        return table.reshape([size if variable in scope else 1 for variable, size in sizes])

    def _listed(self, table: Any) -> jax.Array:
        return jnp.broadcast_to(table, self.structure.sizes).reshape(self.shape)


@lru_cache(maxsize=32)
def bellman(structure: FactoredStructure, targets: Targets = "none", max_cells: int = MAX_CELLS) -> Bellman:
    """Return a structure's backup, or refuse before any table is built."""
    try:
        return Bellman(structure, targets, max_cells)
    except TooLarge as error:
        raise TooManyStates(
            f"listing the states of this factored MDP needs a table of at least "
            f"1e{math.log10(error.args[0]):.0f} cells, and the limit is {max_cells:,}"
        ) from None


def fits(structure: FactoredStructure, max_cells: int, targets: Targets = "none") -> bool:
    """Return whether one backup computes at most ``max_cells`` cells in all."""
    try:
        return bellman(structure, targets).work <= max_cells
    except TooManyStates:
        return False


def _best_expectation(
    algebra: Algebra, table: Table, moves: Mapping[int, Table], spare: Mapping[int, Table], nested: bool
) -> Table:
    unit, order = len(algebra.sizes) - 1, summing_order(algebra, table.scope, moves)[0]
    open_targets = [] if nested else [child + 1 for child in order[:-1]]
    for child in order:
        if child + 1 in open_targets:
            aimed = table._replace(scope=tuple(child + 1 if v == child else v for v in table.scope))
        else:
            aimed = algebra.max(table, child)
        # Summing over a variable with one value makes a contraction a plain product.
        left, right = (part._replace(scope=(*part.scope, unit)) for part in (aimed, spare[child]))
        table = algebra.add(
            [algebra.contract(table, moves[child], child), algebra.contract(left, right, unit)]
        )
    for target in open_targets:
        table = algebra.max(table, target)
    return table
