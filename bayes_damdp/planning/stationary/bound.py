"""An upper bound from the approximate linear programme (Guestrin, Koller, Parr and Venkataraman, 2003).

Whatever the policy, the shares of time that the tables spend in their contexts obey linear constraints:
tables agree on how often each variable has each value, and a value occurs as often as it is moved to. The
most that such shares can earn is therefore a bound. This is the dual of the programme with one table of
values per variable, relaxed to local marginals so that it is about as large as the model.

It is tighter if the tables agree separately in each *case*: each value of the largest action variable or,
where that would make the programme too large, each of a few groups of its values.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import scipy

from bayes_damdp.planning.origin import centred
from bayes_damdp.structure import FactoredMDP, FactoredStructure

MAX_SHARES = 40_000
"""Cases are told apart while the programme has about this many unknowns, which takes a second or two."""

type Term = tuple[int, np.ndarray]
"""The first of some consecutive shares, and their coefficients in some constraints."""


def upper_bound(model: FactoredMDP, horizon: int | None) -> float:
    """Return a number that no policy's gain, or expected total over ``horizon`` steps, exceeds."""
    structure, (vector, centre) = model.structure, centred(model.structure, model.vector, best=True)
    shares, cases = Shares(), _cases(structure)
    always = shares.add(np.zeros(1))
    shares.require([(always, np.ones((1, 1)))], 1)
    first = shares.split(always, np.zeros(len(cases)))
    flows = [_case(shares, structure, vector, values, first + at) for at, values in enumerate(cases)]
    for variable, size in enumerate(structure.state_shape):
        # Over a horizon, nothing moves to the start, and the last move leads to a state that is not counted.
        ends = np.eye(size)[1:] / (horizon or np.inf)
        terms = [term for flow in flows for term in flow[variable]]
        last = shares.split(always, np.zeros(size))
        shares.require([*terms, (last, ends)], ends[:, structure.start[variable]])
    return float((shares.most() + centre) * (horizon or 1))


class Shares:
    """A linear programme whose unknowns all lie between 0 and 1."""

    def __init__(self) -> None:
        self._rewards: list[float] = []
        self._totals: list[float] = []
        self._entries: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add(self, rewards: np.ndarray) -> int:
        """Add a share for each of the rewards, and return the number of the first."""
        self._rewards += rewards.tolist()
        return len(self._rewards) - len(rewards)

    def split(self, whole: int, rewards: np.ndarray) -> int:
        """`add` shares that sum to the share ``whole``. Constraints on them can then leave out the first."""
        first = self.add(rewards)
        self.require([(first, np.ones((1, len(rewards)))), (whole, -np.ones((1, 1)))])
        return first

    def require(self, terms: Sequence[Term], totals: Any = 0) -> None:
        """Add the constraints that the terms sum to ``totals``."""
        for first, block in terms:
            rows, columns = np.nonzero(block)
            self._entries.append((block[rows, columns], len(self._totals) + rows, first + columns))
        self._totals += np.broadcast_to(totals, len(terms[0][1])).tolist()

    def most(self) -> float:
        """Return a bound on the total reward."""
        values, rows, columns = map(np.concatenate, zip(*self._entries, strict=True))
        matrix, unit = scipy.sparse.csr_array((values, (rows, columns))), np.abs(self._rewards).max() or 1
        rewards = np.array(self._rewards) / unit
        result = scipy.optimize.linprog(-rewards, A_eq=matrix, b_eq=self._totals, method="highs-ipm")
        if not result.success:
            raise RuntimeError(f"HiGHS failed on a programme that is feasible and bounded: {result.message}")
        # Any prices give a bound, since no share exceeds 1: the solver's tolerance cannot spoil it.
        prices = -result.eqlin.marginals
        return unit * (prices @ self._totals + np.maximum(rewards - matrix.T @ prices, 0).sum())


def _cases(structure: FactoredStructure) -> list[list[np.ndarray]]:
    """Return the values that each variable can have in each case."""
    values = [np.arange(size) for size in structure.sizes]
    at = len(structure.states) + int(np.argmax(structure.action_shape))
    contexts = sum(table.possible.size * len(table.members) for table in structure.classes.values())
    groups = np.array_split(values[at], np.clip(MAX_SHARES // contexts, 1, len(values[at])))
    return [[*values[:at], group, *values[at + 1 :]] for group in groups]


def _case(
    shares: Shares, structure: FactoredStructure, model: np.ndarray, values: list[np.ndarray], whole: int
) -> list[list[Term]]:
    """Add a case whose share is ``whole``. Return how much more often each value occurs than follows."""
    marginals, flows = [shares.split(whole, np.zeros(len(own))) for own in values], []
    for table, (offset, *axes) in enumerate(zip(*structure.addresses, strict=True)):
        shifts: dict[int, Any] = defaultdict(int)
        for variable, base, stride in zip(*axes, strict=True):
            if stride:
                shifts[variable] += stride * structure.codes[base + values[variable]]
        # Values that a signal does not tell apart are one value to this table.
        distinct = {variable: np.unique(own, return_inverse=True) for variable, own in shifts.items()}
        grid = np.asarray(reduce(np.add.outer, (own for own, _ in distinct.values()), offset))
        cells, child = grid.ravel(), table - len(structure.rewards)
        contexts = shares.split(whole, model[cells] * (child < 0))
        for (variable, (own, group)), axis in zip(distinct.items(), np.indices(grid.shape), strict=True):
            rest = np.arange(1, len(own))[:, None]
            shares.require(
                [(contexts, 1.0 * (axis.ravel() == rest)), (marginals[variable], -1.0 * (group == rest))]
            )
        if child >= 0:
            following = model[cells + values[child][1:, None]]
            flows.append([(marginals[child], np.eye(len(values[child]))[1:]), (contexts, -following)])
    return flows
