"""The rewards that a user's likelihood allows."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from numpyro.distributions import constraints

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model.functions.distributions import ends
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw, as_draw, reward_distributions
from bayes_damdp.priors.limits import BRIEF
from bayes_damdp.priors.protocol import Prior
from bayes_damdp.priors.statistics import Statistics

ROUNDING = 1e-4
"""How far float32 may have moved a statistic, as a share of it."""


class Support(NamedTuple):
    """For each reward cell, the ``low`` and the ``high`` end of its rewards, and whether they are ``whole``.

    Examples
    --------
    >>> coin = Support(np.array([0.0]), np.array([1.0]), np.array([True]))
    >>> coin.excludes(np.zeros(4, int), np.array([-1, 0, 0.5, 1])).tolist()
    [True, False, True, False]
    """

    low: np.ndarray
    high: np.ndarray
    whole: np.ndarray

    @classmethod
    def unbounded(cls, cells: int) -> "Support":
        return cls(np.full(cells, -np.inf), np.full(cells, np.inf), np.zeros(cells, bool))

    @classmethod
    def of(cls, prior: Prior, block: Block) -> "Support":
        """Return the support of the distributions that a bound prior draws, over its block's reward cells.

        An end that differs between draws is a parameter, and rules nothing out beforehand.
        """
        one, other = (cls._drawn(prior, block, seed) for seed in range(2))
        low = np.where(one.low == other.low, one.low, -np.inf)
        high = np.where(one.high == other.high, one.high, np.inf)
        # Where the expectation is at an end, as with Bernoulli(0), nothing else can be paid.
        mean = np.asarray(prior.mean())[: len(low)]
        return cls(np.where(mean == high, high, low), np.where(mean == low, low, high), one.whole)

    @classmethod
    def _drawn(cls, prior: Prior, block: Block, seed: int) -> "Support":
        drawn = reward_distributions(block, jax.device_get(_sample(prior, as_key(seed))))
        tables = [table for table in block.classes if table.kind == "reward"]
        parts = [cls.unbounded(0)]
        for table in tables:
            support = (
                drawn[table.signature].support
                if table.signature in drawn and not table.real
                else constraints.real
            )
            facts = *(np.asarray(end, float) for end in ends(support)), support.is_discrete
            parts.append(cls(*(np.broadcast_to(fact, table.shape).ravel() for fact in facts)))
        kept = block.kept[block.kept < sum(table.size for table in tables)]
        return cls(*(np.concatenate(part)[kept] for part in zip(*parts, strict=True)))

    def excludes(self, cell: np.ndarray, reward: np.ndarray) -> np.ndarray:
        """Return whether each reward is impossible. Cells that are not reward cells exclude nothing."""
        paid = (cell >= 0) & (cell < len(self.low))
        low, high, whole = (part[np.where(paid, cell, 0)] for part in self)
        return paid & ((reward < low) | (reward > high) | (whole & (reward % 1 > 0)))

    def describe(self, cell: int) -> str:
        """Return what one cell allows, as text."""
        low, high, whole = (part[cell] for part in self)
        if low == high:
            return f"only {low:g}"
        return f"{'whole ' if whole else ''}numbers from {low:g} to {high:g}"

    def check(self, seen: Statistics, block: Block) -> None:
        """Refuse a block's statistics if no rewards in the support have that count, mean and spread."""
        count, mean, squares = (np.asarray(part[: len(self.low)], float) for part in seen[:3])
        variance, slack = squares / np.maximum(count, 1), ROUNDING * (1 + np.abs(mean))
        above, below, fraction = mean - self.low + slack, self.high - mean + slack, mean % 1
        total, least = count * mean, fraction * (1 - fraction) - slack
        with np.errstate(invalid="ignore"):
            impossible = (above < 0) | (below < 0) | (variance > above * below)
        impossible |= self.whole & ((np.abs(total - total.round()) > count * slack) | (variance < least))
        for cell in np.flatnonzero(impossible & (count > 0)).tolist():
            raise InputError(
                f"the rewards in {block.describe(cell)} have mean {mean[cell]:.4g} and standard deviation "
                f"{variance[cell] ** 0.5:.4g}, but the prior's likelihood allows {self.describe(cell)}"
            )


@partial(jax.jit, compiler_options=BRIEF)
def _sample(prior: Prior, key: jax.Array) -> Draw:
    return as_draw(prior.sample(key))
