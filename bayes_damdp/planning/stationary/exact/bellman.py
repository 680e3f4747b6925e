"""The backup of a repeated stage, for value functions that list every state."""

import math
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure
from bayes_damdp.model.stages import Factor, Scope, factor
from bayes_damdp.planning.backup import expect, summing_order
from bayes_damdp.planning.recorded.algebra import Algebra, Table, TooLarge
from bayes_damdp.planning.recorded.program import Program
from bayes_damdp.planning.stationary.dynamics import split
from bayes_damdp.planning.stationary.exact.dense import DenseBackup

MAX_CELLS = 50_000_000
"""The largest table that a backup builds by default."""
AUTO_CELLS = 30_000_000
"""The most cells in one backup for which ``method="auto"`` is exact."""
LOOP_CELLS = 4_000_000
"""The most for which a learning loop lists the states of each model that it draws: about 13 machines."""
INNER_CELLS = 200
"""Rows are repeated over this many of the fastest cells, which makes every inner loop a plain vector one."""
REPEATED_CELLS = 1_000_000
"""A table is repeated only while it stays within this."""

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
        count, moves = len(structure.states), structure.stage.transitions
        moves = {child: move for child, move in moves.items() if child in move.scope}
        sizes = (*structure.state_shape, *structure.sizes)
        order = summing_order(
            Algebra(sizes), tuple(moves), {c: Table(m.scope, -1) for c, m in moves.items()}
        )[0]
        # What the sum meets first varies fastest, so its inner loops run over long stretches of memory.
        met = [variable for child in order for variable in moves[child].scope[:0:-1]]
        met = list(dict.fromkeys([*met, *range(count, len(sizes))]))
        # Each next state is followed by its target, so one takes the other's place without moving a cell.
        number = {child: 2 * child for child in range(count)}
        number |= {variable: 2 * count + at for at, variable in enumerate(reversed(met))}
        algebra = Algebra(
            [*np.repeat(sizes[:count], 2).tolist(), *(sizes[v] for v in met[::-1]), 1], max_cells
        )

        def read(name: str, scope: Scope) -> Table:
            return algebra.read(name, Factor(scope, np.arange(algebra.cells(scope), dtype=np.int32)))

        table, inner = read("value", tuple(2 * child for child in moves)), [v for v in met if sizes[v] > 1]
        while math.prod(sizes[variable] for variable in inner) > INNER_CELLS:
            inner.pop()
        self._moves, open_targets = {}, []
        for child in order:
            scope, cells = moves[child]
            repeated = [v for v in inner if number[v] in table.scope and v not in scope]
            while repeated and len(cells) * math.prod(sizes[v] for v in repeated) > REPEATED_CELLS:
                repeated.pop()
            cells = np.broadcast_to(cells, (*(sizes[v] for v in repeated), len(cells)))
            variables = [*repeated, *scope]
            widened = factor([number[v] for v in variables], cells.reshape([sizes[v] for v in variables]))
            self._moves[child], move = widened.values, read(f"move{child}", widened.scope)
            expected = expect(algebra, table, {2 * child: move})
            if targets != "none":
                stays_open = targets == "joint" and child != order[-1]
                open_targets += [2 * child + 1] * stays_open
                spare = read(f"spare{child}", move.scope[1:])
                expected = algebra.add([expected, _aimed(algebra, table, 2 * child, spare, stays_open)])
            table = expected
        table = reduce(algebra.max, open_targets, table)
        self._program = Program.of(algebra, [table])
        self.work = self._program.work + math.prod(self.shape)
        self._result = [sizes[variable] if number[variable] in table.scope else 1 for variable in met[::-1]]
        self._axes = np.argsort(met[::-1])
        dense = DenseBackup(structure)
        self._dense = dense if targets == "none" and 2 * dense.work < self.work else None
        self.work = dense.work if self._dense else self.work

    def rewards(self, model: jax.Array) -> jax.Array:
        """Return the mean reward of each joint state and action."""
        present = list(enumerate(self.structure.sizes, len(self.structure.states)))
        terms = (
            model[cells].reshape([size if variable in scope else 1 for variable, size in present])
            for scope, cells in self.structure.stage.rewards
        )
        return self._listed(sum(terms))

    def legal(self, values: jax.Array) -> jax.Array:
        """Return values by joint state and action, with minus infinity where the action is not allowed."""
        structure = self.structure
        if not structure.constraints:
            return values
        states = split(jnp.arange(self.shape[0]), structure.state_shape)
        actions = split(jnp.arange(self.shape[1]), structure.action_shape)
        return jnp.where(structure.allowed(states[:, None], actions), values, -jnp.inf)

    def moves(self, model: jax.Array) -> dict[str, jax.Array]:
        """Return what `expect` reads of a model, gathered once for all the backups of a plan."""
        if self._dense:
            return self._dense.moves(model)
        tables = {f"move{at}": jnp.take(model, cells, mode="clip") for at, cells in self._moves.items()}
        for at in self._moves if self.targets != "none" else ():
            tables[f"spare{at}"] = 1 - tables[f"move{at}"].reshape(self.structure.sizes[at], -1).sum(0)
        return tables

    def expect(self, moves: Mapping[str, jax.Array], value: jax.Array) -> jax.Array:
        """Return the expected next value, by joint state and action."""
        if self._dense:
            return self._dense.expect(moves, value).reshape(self.shape)
        return self._listed(
            self._program(**moves, value=value)[1].reshape(self._result).transpose(self._axes)
        )

    def _listed(self, table: ArrayLike) -> jax.Array:
        return jnp.broadcast_to(table, self.structure.sizes).reshape(self.shape)


_cached = lru_cache(maxsize=32)(Bellman)


def bellman(structure: FactoredStructure, targets: Targets = "none", max_cells: int = MAX_CELLS) -> Bellman:
    """Return a structure's backup, or refuse before any table is built. Equal calls share compiled code."""
    try:
        return _cached(structure, targets, max_cells)
    except TooLarge as error:
        raise TooManyStates(
            f"listing the states of this factored MDP needs a table of at least "
            f"1e{math.log10(error.args[0]):.0f} cells, and the limit is {max_cells:,}"
        ) from None


def fits(structure: FactoredStructure, max_cells: int, targets: Targets = "none") -> bool:
    """Return whether one backup computes at most ``max_cells`` cells in all."""
    try:
        return bellman(structure, targets, max(max_cells, MAX_CELLS)).work <= max_cells
    except TooManyStates:
        return False


def _aimed(algebra: Algebra, table: Table, child: int, spare: Table, stays_open: bool) -> Table:
    """Return the spare probability times the table at a child's target: a variable, or else the best."""
    if stays_open:
        table = table._replace(scope=tuple(child + 1 if v == child else v for v in table.scope))
    else:
        table = algebra.max(table, child)
    # Summing over a variable with one value makes a contraction a plain product.
    unit = len(algebra.sizes) - 1
    left, right = (part._replace(scope=(*part.scope, unit)) for part in (table, spare))
    return algebra.contract(left, right, unit)
