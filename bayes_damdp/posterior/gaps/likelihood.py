"""What a drawn model says of candidates for the missing values."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from numpyro.distributions import Distribution

from bayes_damdp.keys import as_key
from bayes_damdp.model import ChildModel, TableClass
from bayes_damdp.model.functions.distributions import log_density, map_parameters
from bayes_damdp.model.functions.inputs import Inputs
from bayes_damdp.posterior import pointwise
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.gaps.factors import Factor, FactorGraph, Values
from bayes_damdp.priors.draw import reward_distributions
from bayes_damdp.priors.numerics import Array, choose

IMPOSSIBLE = -70.0
"""The least log probability, so that a start that the model rules out is left."""
FEW, MANY = 1024, 8192
"""Compiled code gets one of these numbers of candidates at a time, so that it is seldom compiled."""

_log_density = jax.jit(log_density)


class DrawnFactors:
    """One draw of a belief: its ``vector`` of tables, its rewards' distributions and its functions.

    Its methods take a factor, and the `Values` at its sites with axes (variable, row, candidate).
    """

    def __init__(self, graph: FactorGraph, belief: Belief, rng: np.random.Generator) -> None:
        drawn, self._graph, self._rng = draw_blocks(belief, 1, rng), graph, rng
        self.vector = np.asarray(belief.prior_layout.assemble([draw.cells[0] for draw in drawn]), float)
        self._rewards, self._functions = dict[str, Distribution](), dict[str, ChildModel]()
        for block, draw in zip(belief.prior_layout.blocks, drawn, strict=True):
            self._rewards |= reward_distributions(block, draw)
            if draw.conditional is not None:
                self._functions |= {table.signature: draw.conditional for table in block.classes}

    def log_likelihood(self, factor: Factor, table: TableClass, values: Values) -> np.ndarray:
        """Return the log likelihood of a factor's child, up to a constant in each row."""
        entries = factor.entries(values.positions)
        seen = (
            values.numbers[-1]
            if factor.rewards is None
            else np.repeat(factor.rewards[:, None], entries.shape[1], 1)
        )
        density = np.zeros(entries.shape)
        if (function := self._functions.get(table.signature)) is not None:
            of_function = partial(pointwise.log_likelihood, function, table)
            density = _in_chunks(of_function, entries, seen, self._inputs(factor, table, values))
        elif table.signature in self._rewards:
            density = _in_chunks(partial(self._of_rewards, table), entries, seen)
        if table.kind == "transition":
            by_table = function is None or (
                table.fixed is not None and table.fixed.flat[entries // table.outcomes]
            )
            return np.where(by_table, floored_log(self._table(table)[entries]), _relative(density))
        if table.payoffs is not None:
            payoffs = table.payoffs.ravel()[entries]
            density = np.where(np.isnan(payoffs), density, np.where(np.isclose(payoffs, seen), 0, -np.inf))
        allowed = table.possible if table.fixed is None else table.possible | table.fixed
        return _relative(density) + floored_log(allowed.ravel()[entries])

    def children(self, factor: Factor, table: TableClass, values: Values) -> np.ndarray:
        """Draw the number of a real state given its parents, for each candidate."""
        entries = factor.entries(values.positions)
        if (function := self._functions.get(table.signature)) is None:
            rows = self._table(table).reshape(-1, table.outcomes)[entries[:, 0] // table.outcomes]
            return table.axes[-1].values[choose(self._rng, rows, entries.shape[1]).T]

        def draw(entry: np.ndarray, at: Inputs) -> Array:
            key = as_key(self._rng.integers(2**31))
            return pointwise.replicate(function, table, entry, at, key)[1]

        return _in_chunks(draw, entries, self._inputs(factor, table, values))

    def _table(self, table: TableClass) -> np.ndarray:
        return self.vector[self._graph.structure.layout.span(table.signature)]

    def _inputs(self, factor: Factor, table: TableClass, values: Values) -> Inputs:
        entries = factor.entries(values.positions)
        rows = np.broadcast_to(factor.rows[:, None], entries.shape)
        numbers = np.concatenate([self._graph.context[rows], factor.numbers(values.numbers)], -1)
        return table.at(entries, numbers) | {"time": self._graph.times[rows]}

    def _of_rewards(self, table: TableClass, entry: np.ndarray, paid: np.ndarray) -> Array:
        at, rewards = np.unravel_index(entry, table.shape), self._rewards[table.signature]
        return _log_density(map_parameters(lambda part: np.asarray(part)[0][at], rewards), paid)


def floored_log(chances: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(chances, np.exp(IMPOSSIBLE)))


def _relative(density: np.ndarray) -> np.ndarray:
    """Return log densities against each row's greatest, since a density has no scale."""
    density = np.fmax(density, -1e30)
    return np.maximum(density - density.max(1, keepdims=True), IMPOSSIBLE)


def _in_chunks(
    function: Callable[..., Array], entries: np.ndarray, *others: np.ndarray | Inputs
) -> np.ndarray:
    """Return what a function of flat arrays gives, in one draw, for arrays of the shape of ``entries``."""
    size = FEW if entries.size < MANY else MANY
    count = -(-entries.size // size)
    chunks = jax.tree.map(lambda array: np.resize(array, (count, size)), (entries, *others))
    found = [function(*jax.tree.map(lambda array, at=at: array[at], chunks)) for at in range(count)]
    return np.concatenate(found, None, dtype=float)[: entries.size].reshape(entries.shape)
