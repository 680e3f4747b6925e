"""An upper bound from the approximate linear programme (Guestrin, Koller, Parr and Venkataraman, 2003).

Whatever the policy, the shares of time that the tables spend in their rows obey linear constraints:
tables agree on how often each variable has each value, and a value occurs as often as it is moved to. The
most that such shares can earn is therefore a bound. This is the dual of the programme with one table of
values per variable, relaxed to local marginals so that it is about as large as the model.

It is tighter if the tables agree separately in each *case*: each value of the largest action variable or,
where that would make the programme too large, each of a few groups of its values.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayes_damdp.model import FactoredMDP, FactoredStructure, Parent
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.penalties import floored
from bayes_damdp.planning.stationary.objective import Objective

MAX_SHARES = 40_000
"""Cases are told apart while the programme has about this many unknowns, which takes a second or two."""
MAX_ROWS = 20_000
"""The largest tables are left out until the others have this many rows, which only loosens the bound."""
BREAKING_PRICE = 1e6
"""In units of the largest reward. HiGHS rounds tiny probabilities, after which the flows may not balance."""
UNPAID = -1
"""The cell of a share that earns nothing: a 0 after the model's last."""

type Term = tuple[int, np.ndarray]
"""The first of some consecutive shares, and their coefficients in some constraints."""


def upper_bound(model: FactoredMDP, objective: Objective) -> float:
    """Return a number that no policy's value exceeds."""
    structure, shares, (horizon, discount) = model.structure, Shares(), objective
    always, cases = shares.add(np.full(1, UNPAID)), _cases(structure)
    shares.require([(always, np.ones((1, 1)))], 1)
    first = shares.split(always, len(cases))
    flows = [_case(shares, model, discount, values, first + at) for at, values in enumerate(cases)]
    for variable in flows[0]:
        # Nothing moves to the start, and a horizon's last move leads to a state that is not counted.
        ends = np.eye(size := structure.state_shape[variable])[1:] / objective.steps
        last = shares.split(always, size), ends * discount ** (horizon or np.inf)
        terms = [*(term for flow in flows for term in flow[variable]), last]
        shares.require(terms, ends[:, structure.start[variable]], elastic=True)
    least = np.inf
    for vector, raised in floored(structure, model.vector):
        bound, used = shares.most(np.append(vector, 0))
        least = min(least, bound)
        if not np.append(raised, False)[used].any():
            break
    return float((least + centred(structure, model.vector, best=True).shift) * objective.weight)


class Shares:
    """A linear programme whose unknowns all lie between 0 and 1, and each earn a cell of the model."""

    def __init__(self) -> None:
        self._cells: list[int] = []
        self._totals: list[float] = []
        self._elastic: list[int] = []
        self._entries: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add(self, cells: np.ndarray) -> int:
        """Add a share for each of the cells, and return the number of the first."""
        self._cells += cells.tolist()
        return len(self._cells) - len(cells)

    def split(self, whole: int, cells: np.ndarray | int) -> int:
        """`add` shares that sum to the share ``whole``. Constraints on them can then leave out the first.

        A number of ``cells`` stands for so many that earn nothing.
        """
        cells = np.full(cells, UNPAID) if isinstance(cells, int) else cells
        first = self.add(cells)
        self.require([(first, np.ones((1, len(cells)))), (whole, -np.ones((1, 1)))])
        return first

    def require(self, terms: Sequence[Term], totals: ArrayLike = 0, *, elastic: bool = False) -> None:
        """Add the constraints that the terms sum to ``totals``; ``elastic`` ones can be broken at a price."""
        count = len(terms[0][1])
        for first, block in terms:
            rows, columns = np.nonzero(block)
            self._entries.append((block[rows, columns], len(self._totals) + rows, first + columns))
        self._elastic += range(len(self._totals), len(self._totals) + count * elastic)
        self._totals += np.broadcast_to(totals, count).tolist()

    def most(self, model: np.ndarray) -> tuple[float, np.ndarray]:
        """Return a bound on the total reward, and the cells that the best shares earn."""
        values, rows, columns = map(np.concatenate, zip(*self._entries, strict=True))
        # Each row gets a largest coefficient of 1, so that a variable that rarely moves is like any other.
        scales = np.full(len(self._totals), np.finfo(float).tiny)
        np.maximum.at(scales, rows, np.abs(values))
        shape, totals = (len(scales), len(self._cells)), self._totals / scales
        matrix = scipy.sparse.csr_array((values / scales[rows], (rows, columns)), shape)
        unit = np.abs(model[self._cells]).max() or 1
        rewards, slack = (
            model[self._cells] / unit,
            scipy.sparse.eye_array(len(scales), format="csc")[:, self._elastic],
        )
        result = scipy.optimize.linprog(
            np.concatenate([-rewards, np.full(2 * len(self._elastic), BREAKING_PRICE)]),
            A_eq=scipy.sparse.hstack([matrix, slack, -slack]),
            b_eq=totals,
            method="highs-ipm",
        )
        if not result.success:
            raise RuntimeError(f"HiGHS failed on a programme that is feasible and bounded: {result.message}")
        # Any prices give a bound, since no share exceeds 1: the solver's tolerance cannot spoil it.
        prices = -result.eqlin.marginals
        bound = unit * (prices @ totals + np.maximum(rewards - matrix.T @ prices, 0).sum())
        return bound, np.array(self._cells)[result.x[: len(rewards)] > 0]


def _rows(structure: FactoredStructure) -> np.ndarray:
    """Return the rows of each reward term's and state variable's table, or 0 for one that is left out."""

    def width(parent: Parent) -> int:  # a sum is laid out over all its variables
        return parent.code.size if len(parent.variables) > 1 else len(parent.labels)

    rows = np.array([math.prod(map(width, one.parents)) for one in structure.conditionals])
    order = np.argsort(rows, kind="stable")
    rows[order[np.cumsum(rows[order]) > MAX_ROWS]] = 0
    return rows


def _cases(structure: FactoredStructure) -> list[list[np.ndarray]]:
    """Return the values that each variable can have in each case."""
    values = [np.arange(size) for size in structure.sizes]
    at = len(structure.states) + int(np.argmax(structure.action_shape))
    rows = max(_rows(structure).sum(), 1)
    groups = np.array_split(values[at], np.clip(MAX_SHARES // rows, 1, len(values[at])))
    return [[*values[:at], group, *values[at + 1 :]] for group in groups]


def _case(
    shares: Shares, model: FactoredMDP, discount: float, values: list[np.ndarray], whole: int
) -> dict[int, list[Term]]:
    """Add a case with the share ``whole``. Return how much more often each value occurs than follows."""
    structure, flows, kept = model.structure, {}, _rows(model.structure) > 0
    marginals = [shares.split(whole, len(own)) for own in values]
    _constrain(shares, structure, values, marginals, whole)
    for table, (offset, *axes) in enumerate(zip(*structure.addresses, strict=True)):
        if not kept[table]:
            if table < len(structure.rewards):
                cells = structure.layout.cells([structure.conditionals[table].signature])
                shares.split(whole, cells[[model.vector[cells].argmax()]])
            continue
        shifts: dict[int, np.ndarray | int] = defaultdict(int)
        for variable, base, stride in zip(*axes, strict=True):
            if stride:
                shifts[variable] += stride * structure.codes[base + values[variable]]
        # Values that a signal does not tell apart are one value to this table.
        distinct = {variable: np.unique(own, return_inverse=True) for variable, own in shifts.items()}
        grid = np.asarray(reduce(np.add.outer, (own for own, _ in distinct.values()), offset))
        cells, child = grid.ravel(), table - len(structure.rewards)
        groups = {variable: group for variable, (_, group) in distinct.items()}
        rows = _agreeing(shares, cells if child < 0 else len(cells), groups, marginals, whole)
        if child < 0:
            continue
        following, rest = model.vector[cells + values[child][:, None]], np.eye(len(values[child]))[1:]
        if child in distinct and len(distinct[child][0]) == len(following):
            # The chance of leaving is summed from its parts: 1 less that of staying would round it away.
            here = groups[child][:, None] == np.indices(grid.shape)[list(distinct).index(child)].ravel()
            arriving = discount * following * ~here
            flows[child] = [(rows, (here * (arriving.sum(0) + (1 - discount)) - arriving)[1:])]
        else:
            flows[child] = [(marginals[child], rest), (rows, -discount * following[1:])]
    return flows


def _agreeing(
    shares: Shares, cells: np.ndarray | int, groups: dict[int, np.ndarray], marginals: list[int], whole: int
) -> int:
    """Add a table's shares, which agree with its variables'. ``groups`` place each value on its axis."""
    first, shape = shares.split(whole, cells), [group.max() + 1 for group in groups.values()]
    for (variable, group), axis in zip(groups.items(), np.indices(shape), strict=True):
        rest = np.arange(1, group.max() + 1)[:, None]
        shares.require([(first, 1.0 * (axis.ravel() == rest)), (marginals[variable], -1.0 * (group == rest))])
    return first


def _constrain(
    shares: Shares, structure: FactoredStructure, values: list[np.ndarray], marginals: list[int], whole: int
) -> None:
    """Give no share to an illegal action, and keep each budget on average."""
    count = len(structure.states)
    for states, action, allowed in structure.constraints.masks:
        groups = {variable: np.arange(len(values[variable])) for variable in (*states, count + action)}
        barred = ~allowed[..., values[count + action]].reshape(1, -1)
        shares.require([(_agreeing(shares, barred.size, groups, marginals, whole), 1.0 * barred)])
    for limit, counted in structure.constraints.budgets:
        spent = [
            (marginals[count + at], 1.0 * mask[None, values[count + at]]) for at, mask in counted.items()
        ]
        shares.require([*spent, (shares.split(whole, 2), np.array([[-limit, 0.0]]))])
