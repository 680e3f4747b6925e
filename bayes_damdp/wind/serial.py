"""Regression rows whose errors last from one period to the next.

The Haar transform splits the rows into bands of time: differences between neighbours, between pairs, and
so on. Within a band the errors are nearly independent, whatever their spectrum. Each band is then weighted
by its own scatter, so a quick toggle of yaw keeps its worth while a slow drift loses it.

Errors are also larger where a wake's edge passes, which no band knows. So time is dealt into two halves, and
the noise is raised until it explains how far they disagree about the coefficients (a sandwich estimate).
"""

from typing import NamedTuple

import numpy as np

from bayes_damdp.priors import Coefficients

BANDS = 9
"""The slowest holds sums of 256 periods: nearly two days of ten-minute data."""

DEALT = 6
"""The halves take turns of two to the power of this many periods: about ten hours."""

FEWEST_CORRELATED = 30
"""Fewer periods than this are too few to tell how long their errors last."""

ROUNDS = 8
BORROWED = 5
"""What is expected of a variance counts as this many residuals, since some have few of their own."""


class Bands(NamedTuple):
    """The sufficient statistics of periods that each have a row for every series, such as a turbine.

    Attributes
    ----------
    products
        The sums of products of the columns, for each band and half.
    waiting
        For each band, the rows that have no partner yet, or zeros. The bits of ``periods`` say which.
    periods, numbers
        How many periods were added, and how many of their rows were not left out as zeros.
    """

    products: np.ndarray
    waiting: np.ndarray
    periods: int
    numbers: int

    @classmethod
    def empty(cls, series: int, columns: int) -> "Bands":
        """Return the statistics of no period."""
        return cls(np.zeros((BANDS, 2, columns, columns)), np.zeros((BANDS - 1, series, columns)), 0, 0)

    def added(self, rows: np.ndarray, numbers: int) -> "Bands":
        """Return the statistics after more periods, with axes (period, series, column)."""
        products, waiting, periods = self.products.copy(), self.waiting.copy(), self.periods + len(rows)
        for band in range(BANDS - 1):
            if self.periods >> band & 1:
                rows = np.concatenate([waiting[band, None], rows])
            waiting[band] = rows[-1] if len(rows) % 2 else 0
            first, second = rows[:-1:2], rows[1::2]
            products[band] += _by_half(first - second, self.periods, band + 1) / 2
            rows = (first + second) / 2**0.5
        products[-1] += _by_half(rows, self.periods, BANDS - 1)
        return Bands(products, waiting, periods, self.numbers + numbers)

    def whitened(self, start: Coefficients) -> np.ndarray:
        """Return rows that stand for all the periods, with the noise of the quickest band."""
        sizes = np.array([self.periods >> min(band + 1, BANDS - 1) for band in range(BANDS)])
        slowest = np.flatnonzero(sizes).max(initial=0)
        halves, sizes = self.products[: slowest + 1].copy(), sizes[: slowest + 1]
        halves[-1, 0] += _products(self.waiting)
        sizes[-1] += self.periods - sizes.sum()
        if self.periods < FEWEST_CORRELATED:
            return _rows(halves.sum((0, 1)))
        variances, regression = _variances(halves.sum(1), self.numbers * sizes / self.periods, start)
        first, second = np.tensordot(1 / variances, halves, 1)
        weighted = first + second
        # More squared residuals raise the noise, and leave the least-squares weights as they are.
        weighted[-1, -1] += (_dispersion(first, second, regression) - 1) * self.numbers
        return _rows(variances[0] * weighted)


class _Regression(NamedTuple):
    """The weights' covariance, and the vector that turns a row into its residual at their mean."""

    covariance: np.ndarray
    to_residual: np.ndarray


def _products(rows: np.ndarray) -> np.ndarray:
    flat = rows.reshape(-1, rows.shape[-1])
    return flat.T @ flat


def _rows(products: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(products)
    return (vectors * np.sqrt(values.clip(0))).T


def _by_half(rows: np.ndarray, earlier: int, level: int) -> np.ndarray:
    """Return each half's products, of rows of ``2**level`` periods each that follow ``earlier`` periods."""
    halves = ((earlier >> level) + np.arange(len(rows))) >> max(DEALT - level, 0) & 1
    return np.array([_products(rows[halves == half]) for half in (0, 1)])


def _variances(
    products: np.ndarray, sizes: np.ndarray, start: Coefficients
) -> tuple[np.ndarray, _Regression]:
    """Return each band's variance, by expectation-maximisation. It never falls as they get slower."""
    before = start.triangle.T @ start.triangle
    variances = np.full(len(sizes), (products[0, -1, -1] + start.rate) / (sizes[0] + 1))
    for _ in range(ROUNDS):
        joint = before / variances[0] + np.tensordot(1 / variances, products, 1)
        covariance = np.linalg.inv(joint[:-1, :-1] + np.eye(len(joint) - 1))
        to_residual = np.append(-covariance @ joint[:-1, -1], 1)
        squares = np.tensordot(products, np.outer(to_residual, to_residual) + np.pad(covariance, (0, 1)))
        variances[0] = (squares[0] + start.rate) / (sizes[0] + 1)
        for band in range(1, len(sizes)):
            own = (squares[band] + BORROWED * variances[band - 1]) / (sizes[band] + BORROWED)
            variances[band] = max(own, variances[band - 1])
    return variances, _Regression(covariance, to_residual)


def _dispersion(first: np.ndarray, second: np.ndarray, regression: _Regression) -> float:
    """Return how many times as much two halves' scores differ as independent errors would make them."""
    covariance, apart = regression.covariance, first - second
    scores, leverage = apart[:-1] @ regression.to_residual, covariance @ apart[:-1, :-1]
    expected = np.vdot(covariance, (first + second)[:-1, :-1]) - np.vdot(leverage, leverage.T)
    return max((scores @ covariance @ scores + BORROWED) / (expected + BORROWED), 1)
