"""An upper bound from the approximate linear programme (Guestrin, Koller, Parr and Venkataraman, 2003).

For any h, the gain is at most the largest residual ``R + E[h(next)] - h`` over all states and actions.
With h a sum of one table per variable, the best such bound is a linear programme with a constraint per
state and action. Eliminating variables would cost time exponential in the network's width, so violated
constraints are found by local search. That may miss some, so the bound that is returned comes from a
relaxation of the search, over local marginals, which never falls short of the true maximum.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from bayes_damdp.planning.stationary.basis import Basis, basis
from bayes_damdp.planning.stationary.dynamics import split
from bayes_damdp.structure import FactoredMDP

MAX_ROUNDS = 60
SEARCHES = 256
TIGHTENINGS = 4
"""How often the relaxation is solved. Its maximisers become constraints for the next time."""
LARGEST_WEIGHT = 1e4
"""In units of the range of a step's reward. It keeps the first rounds' programmes bounded."""


def upper_bound(model: FactoredMDP, horizon: int | None, seed: int) -> float:
    """Return a number that no policy's gain, or expected total over ``horizon`` steps, exceeds."""
    structure, features = model.structure, basis(model.structure)
    low, high = (
        sum(pick(model.rewards[k]) for k in structure.reward_class.values()) for pick in (np.min, np.max)
    )
    if low == high or not len(features.variables):
        return float(high * (horizon or 1))
    residual = Residual(features, model.vector, high - low)
    programme, bounds = Programme(residual, horizon, model.structure.start), []
    programme.search(np.random.default_rng(seed))
    for _ in range(TIGHTENINGS):
        relaxed = [residual.relax(programme.weights, action) for action in range(features.actions)]
        gains, slopes, rewards = map(np.array, zip(*relaxed, strict=True))
        # Summed along a path, the residuals telescope: the total is at most H g + h(start) - min h.
        tables = zip(residual.tables(programme.weights), model.structure.start, strict=True)
        head_start = sum(table[at] - table.min() for table, at in tables) if horizon else 0
        bounds.append(((horizon or 1) * gains.max() + head_start) * (high - low))
        if not programme.add(slopes, rewards):
            break
    return float(min(*bounds, (horizon or 1) * high))


class Residual:
    """The Bellman residual as a linear function of the weights of the one-variable indicators."""

    def __init__(self, features: Basis, model: np.ndarray, unit: float) -> None:
        self.basis, self.structure, self.model = features, features.structure, model.copy()
        self.model[: self.structure.layout.rewards] /= unit
        self.sizes, self.terms = self.structure.state_shape, len(self.structure.rewards)
        # How far each value of each variable moves each table's cell, from where all are at their first.
        self._first = self._cells(np.zeros((1, len(self.sizes)), int), np.zeros(1, int))[0]
        self._steps = []
        for variable, size in enumerate(self.sizes):
            states = np.outer(np.arange(size), np.arange(len(self.sizes)) == variable)
            self._steps.append(self._cells(states, np.zeros(size, int)) - self._first)
        self._scopes = [np.flatnonzero(row) for row in np.array([s.any(0) for s in self._steps]).T]

    def tables(self, weights: np.ndarray) -> list[np.ndarray]:
        """Return h as a table per variable."""
        return [np.append(0, weights[self.basis.variables == at]) for at in range(len(self.sizes))]

    def constraints(self, states: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual's coefficients and its constant at each state and joint action."""
        cells, variables, values = self._cells(states, actions), self.basis.variables, self.basis.values
        chances = self.model[cells[:, self.terms + variables] + values]
        return chances - (states[:, variables] == values), self.model[cells[:, : self.terms]].sum(1)

    def climb(self, weights: np.ndarray, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the states after changing one variable at a time until none raises the residual."""
        tables, states, cells = self.tables(weights), states.copy(), self._cells(states, actions)
        worth = self._worth(tables)
        for _ in range(len(self.sizes)):
            before = states.copy()
            for variable, steps in enumerate(self._steps):
                used = np.flatnonzero(steps.any(0))
                tried = (cells[:, used] - steps[states[:, variable]][:, used])[:, None] + steps[:, used]
                best = (_read(worth, used, tried).sum(-1) - tables[variable]).argmax(1)
                states[:, variable], cells[:, used] = best, tried[np.arange(len(best)), best]
            if (states == before).all():
                break
        return states

    def relax(self, weights: np.ndarray, action: int) -> tuple[float, np.ndarray, float]:
        """Maximise one action's residual over marginals of the tables that agree on each variable.

        Returns a bound on the maximum, and the constraint at the marginals found.
        """
        tables, starts = self.tables(weights), np.cumsum([0, *self.sizes])
        worth, places = self._worth(tables), []
        objective, columns, rows = [-np.concatenate(tables)], int(starts[-1]), len(self.sizes)
        entries = [(np.repeat(np.arange(rows), self.sizes), np.arange(columns), np.ones(columns))]
        certain = list(range(rows))
        for table, scope in enumerate(self._scopes):
            shape = [self.sizes[variable] for variable in scope]
            grid = np.indices(shape).reshape(len(scope), int(np.prod(shape)))
            cells = self._first[table] + self.basis.shifts[action, table] + np.zeros(grid.shape[1], int)
            cells += sum(self._steps[v][values, table] for v, values in zip(scope, grid, strict=True))
            local = _read(worth, np.array([table]), cells[:, None])[:, 0]
            objective.append(local)
            places.append((cells, columns + np.arange(len(local))))
            if not len(scope):
                entries.append((np.array([rows]), np.array([columns]), np.ones(1)))
                certain.append(rows)
                rows += 1
            for variable, values, size in zip(scope, grid, shape, strict=True):
                entries.append((rows + values, columns + np.arange(len(local)), np.ones(len(local))))
                entries.append((rows + np.arange(size), starts[variable] + np.arange(size), -np.ones(size)))
                rows += size
            columns += len(local)
        row, column, value = map(np.concatenate, zip(*entries, strict=True))
        matrix, totals = sparse.csr_array((value, (row, column))), np.isin(np.arange(rows), certain) * 1.0
        costs = np.concatenate(objective)
        result = _solved(linprog(-costs, A_eq=matrix, b_eq=totals))
        # Any prices give a bound, since no marginal exceeds 1: the solver's tolerance cannot spoil it.
        prices = -result.eqlin.marginals
        bound = prices @ totals + np.maximum(costs - matrix.T @ prices, 0).sum()

        def expected(table: int, outcome: int = 0) -> float:
            return self.model[places[table][0] + outcome] @ result.x[places[table][1]]

        indicators = zip(self.basis.variables, self.basis.values, strict=True)
        slopes = [expected(self.terms + v, value) - result.x[starts[v] + value] for v, value in indicators]
        return bound, np.array(slopes), sum(map(expected, range(self.terms)))

    def _cells(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.concatenate(self.structure.locate(states, split(actions, self.structure.action_shape)), 1)

    def _worth(self, tables: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return each reward cell, then each row's expectation of h; and each table's offset into them."""
        layout, parts, starts, end = self.structure.layout, [self.model], [0] * self.terms, len(self.model)
        for key, table in zip(self.structure.transition_class.values(), tables, strict=True):
            parts.append(np.repeat(layout.table(self.model, key).reshape(-1, len(table)) @ table, len(table)))
            starts.append(end - layout.offsets[key])
            end += len(parts[-1])
        return np.concatenate(parts), np.array(starts)


def _read(worth: tuple[np.ndarray, np.ndarray], tables: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return worth[0][worth[1][tables] + cells]


class Programme:
    """The constraints found so far. The unknowns are the weights, g, and the least of each of h's tables."""

    def __init__(self, residual: Residual, horizon: int | None, start: np.ndarray) -> None:
        variables, count = residual.basis.variables, len(residual.sizes)
        self.residual, self.start, size = residual, start, len(variables)
        ends, at_start = 1 / horizon if horizon else 0, start[variables] == residual.basis.values
        self.costs = np.concatenate([ends * at_start, [1], np.full(count, -ends)])
        self.bounds = [(-LARGEST_WEIGHT, LARGEST_WEIGHT)] * size + [(None, None)] + [(None, 0)] * count
        self.matrix = np.hstack([-np.eye(size, size + 1), variables[:, None] == np.arange(count)])
        self.limits, self.weights, self.gain = np.zeros(size), np.zeros(size), -np.inf

    def add(self, slopes: np.ndarray, rewards: np.ndarray) -> bool:
        """Solve again with those of these constraints that are violated; return whether any was."""
        violated, size = slopes @ self.weights + rewards > self.gain + 1e-6, len(self.weights)
        if violated.any():
            rest = np.tile(-np.eye(1, len(self.costs) - size), (violated.sum(), 1))
            self.matrix = np.vstack([self.matrix, np.hstack([slopes[violated], rest])])
            self.limits = np.append(self.limits, -rewards[violated])
            solution = _solved(linprog(self.costs, self.matrix, self.limits, bounds=self.bounds)).x
            self.weights, self.gain = solution[:size], solution[size]
        return bool(violated.any())

    def search(self, generator: np.random.Generator) -> None:
        """Add constraints until local search from many states finds none that is violated."""
        residual, count = self.residual, self.residual.basis.actions
        actions = np.tile(np.arange(count), max(2, SEARCHES // count))
        for round_ in range(MAX_ROUNDS):
            states = generator.integers(residual.sizes, size=(len(actions), len(residual.sizes)))
            states[:count] = self.start if round_ % 2 else 0
            states = residual.climb(self.weights, states, actions) if round_ else states
            pairs = np.unique(np.column_stack([states, actions]), axis=0)
            if not self.add(*residual.constraints(pairs[:, :-1], pairs[:, -1])):
                return


def _solved(result: Any) -> Any:
    if not result.success:
        raise RuntimeError(f"HiGHS failed on a programme that is feasible and bounded: {result.message}")
    return result
