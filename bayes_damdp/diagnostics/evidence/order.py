"""Evidence that nodes are paid differently, from the order of their rewards alone.

A prior's likelihood can be wrong about the noise: one outlier, or a chance run of equal rewards, then sets a
node far apart. But if nodes share a table, then in each cell any of its rewards is as likely at one visit as
at another, whatever the noise. So a node's number of rewards above a threshold is hypergeometric. The factor
here weighs an even chance of every possible number against that, and has expectation 1 under any shared
table.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, logsumexp

from bayes_damdp.model import Observations

QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])


class Thresholds:
    """Some quantiles of the rewards in each observed cell, and how many rewards pass each."""

    def __init__(self, seen: Observations) -> None:
        cell, value = (part[seen.cell >= 0] for part in seen)
        cells, counts = np.unique(cell, return_counts=True)
        positions = np.cumsum(counts) - counts + (QUANTILES[:, None] * counts).astype(int)
        self._cells, self._thresholds = cells, value[np.lexsort([value, cell])][positions]
        _, self._count, self._passed = self._tally(seen)

    def log_factor(self, part: Observations) -> float:
        """Return the log Bayes factor for some of the observations being paid otherwise than the rest."""
        at, own, own_passed = self._tally(part)
        count, passed = self._count[at], self._passed[:, at]
        possible = np.minimum(own, passed) - np.maximum(own + passed - count, 0) + 1
        chance = _log_choose(passed, own_passed) + _log_choose(count - passed, own - own_passed)
        factors = _log_choose(count, own) - chance - np.log(possible)
        # Each cell differs with probability 1/2, so that those which do not cannot hide one that does.
        return float((np.logaddexp(0, logsumexp(factors, 0, 1 / len(factors))) - np.log(2)).sum())

    def _tally(self, seen: Observations) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return where the cells seen are, their counts, and the counts above and from each threshold."""
        cell, value = (part[seen.cell >= 0] for part in seen)
        cells, row, count = np.unique(cell, return_inverse=True, return_counts=True)
        at = self._cells.searchsorted(cells)
        passed = [
            np.bincount(row, passes(value, thresholds[at][row]), len(at))
            for thresholds in self._thresholds
            for passes in (np.greater, np.greater_equal)
        ]
        return at, count, np.array(passed)


def log_factor_apart(groups: Sequence[Observations]) -> float:
    """Return the log Bayes factor for each group of a class's observations having a table of its own."""
    if len(groups) < 2:
        return 0.0
    first, second = groups[: len(groups) // 2], groups[len(groups) // 2 :]
    between = Thresholds(_joined(groups)).log_factor(_joined(first))
    return between + log_factor_apart(first) + log_factor_apart(second)


def _joined(groups: Sequence[Observations]) -> Observations:
    return Observations(*(np.concatenate(parts, axis=None) for parts in zip(*groups, strict=True)))


def _log_choose(count: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return gammaln(count + 1) - gammaln(chosen + 1) - gammaln(count - chosen + 1)
