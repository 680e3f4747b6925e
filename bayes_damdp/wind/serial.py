"""Regression rows whose errors last from one period to the next.

The Haar transform splits the rows into bands of time: differences between neighbours, between pairs, and
so on. Within a band the errors are nearly independent, whatever their spectrum. Each band is then weighted
by its own scatter, so a quick toggle of yaw keeps its worth while a slow drift loses it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from bayes_damdp.priors import Coefficients

ROUNDS = 8
BORROWED = 5
"""The next quicker band's scatter counts as this many residuals, since slow bands have few."""


def haar(batches: Iterable[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
    """Yield an orthonormal transform of rows that arrive in batches, each part with its band.

    Examples
    --------
    >>> [(band, rows.round(6).tolist()) for band, rows in haar([np.array([3.0]), np.array([3.0, 1, 1])])]
    [(0, [0.0, 0.0]), (1, [2.0]), (2, [4.0])]
    """
    unpaired: dict[int, np.ndarray] = {}
    for rows in batches:
        band = 0
        while len(rows):
            rows = np.concatenate([unpaired.pop(band), rows]) if band in unpaired else rows
            if len(rows) % 2:
                unpaired[band], rows = rows[-1:].copy(), rows[:-1]
            if len(rows):
                yield band, (rows[::2] - rows[1::2]) / 2**0.5
            band, rows = band + 1, (rows[::2] + rows[1::2]) / 2**0.5
    yield max(unpaired), np.concatenate(list(unpaired.values()))


class Bands:
    """The sums of products in each band, of batches with axes (period, series, column)."""

    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        products: dict[int, np.ndarray | float] = defaultdict(float)
        periods: dict[int, int] = defaultdict(int)
        for band, rows in haar(batches):
            flat = rows.reshape(-1, rows.shape[-1])
            products[band], periods[band] = products[band] + flat.T @ flat, periods[band] + len(rows)
        self.products = np.array([products[band] for band in sorted(periods)])
        self.shares = np.array([periods[band] for band in sorted(periods)]) / sum(periods.values())

    def whitened(self, start: Coefficients, count: int) -> np.ndarray:
        """Return rows that stand for all ``count`` numbers, with the noise of the quickest band.

        The bands' scatter is found by expectation-maximisation, and never falls as they get slower.
        """
        sizes, before = count * self.shares, start.triangle.T @ start.triangle
        variances = np.full(len(sizes), (self.products[0, -1, -1] + start.rate) / (sizes[0] + 1))
        for _ in range(ROUNDS):
            joint = before / variances[0] + np.tensordot(1 / variances, self.products, 1)
            covariance = np.linalg.inv(joint[:-1, :-1] + np.eye(len(joint) - 1))
            to_residual = np.append(-covariance @ joint[:-1, -1], 1)
            squares = np.tensordot(
                self.products, np.outer(to_residual, to_residual) + np.pad(covariance, (0, 1))
            )
            variances[0] = (squares[0] + start.rate) / (sizes[0] + 1)
            for band in range(1, len(sizes)):
                own = (squares[band] + BORROWED * variances[band - 1]) / (sizes[band] + BORROWED)
                variances[band] = max(own, variances[band - 1])
        values, vectors = np.linalg.eigh(np.tensordot(variances[0] / variances, self.products, 1))
        return (vectors * np.sqrt(values.clip(0))).T
