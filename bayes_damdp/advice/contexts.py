"""A sample of a log's contexts, weighed so that it stands for them all."""

from itertools import chain

import numpy as np
from scipy.spatial.distance import cdist

from bayes_damdp.data.records import Records
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network, Rows
from bayes_damdp.model.labels import Label

CONTEXTS_PER_FEATURE, DEGREE = 8, 3
MOST_STEPS = 10_000


class ContextSample:
    """At most ``size`` of the contexts of a log's episodes or steps.

    With equal weights, lucky contexts would pass for a gain over the whole log. These have the weights of
    survey sampling's regression estimator. What each episode returned tells such luck, whatever its shape.
    """

    def __init__(self, structure: Network, rows: Records, size: int, rng: np.random.Generator) -> None:
        self._variables, (seen, self._returns) = structure.context_variables, _contexts(structure, rows)
        if not len(seen):
            raise InputError("no episode or step of the log has its context: use posterior.at(context)")
        self._chosen = rng.permutation(len(seen))[:size]
        self.contexts = [self._labelled(row) for row in seen[self._chosen]]
        self._seen, design = seen, self._design(seen)
        inverse = np.linalg.pinv(design[self._chosen])
        self.weights, self._fitted = design.mean(0) @ inverse, design[self._chosen] @ inverse

    def sampling_error(self, values: np.ndarray) -> float:
        """Return the standard error of a weighted mean of values, against their mean in the whole log."""
        left_out = (values - self._fitted @ values) / np.maximum(1 - self._fitted.diagonal(), 1e-6)
        return float(np.linalg.norm(self.weights * left_out)) * (len(values) < len(self._returns))

    def luck(self, values: np.ndarray) -> tuple[float, float]:
        """Return how far other contexts would move the mean value, and the log's mean return with it."""
        returns, root = self._returns[self._chosen], np.sqrt(len(self._returns))
        correlation = np.corrcoef(values, returns)[0, 1] if values.std() and returns.std() else 0
        return float(values.std() / root), float(correlation * self._returns.std() / root)

    def order(self) -> np.ndarray:
        """Return the log's latest contexts as they came, each as the position of the nearest one here."""
        scaled = np.apply_along_axis(_standardised, 0, self._seen)
        return cdist(scaled[-MOST_STEPS:], scaled[self._chosen]).argmin(1)

    def _design(self, seen: np.ndarray) -> np.ndarray:
        most, curves = max(len(self._chosen) // CONTEXTS_PER_FEATURE, 1), []
        features = [np.ones(len(seen)), _standardised(self._returns)]
        for variable, column in zip(self._variables, seen.T, strict=True):
            if variable.interval:
                rank = 2 * np.searchsorted(np.sort(column), column) / len(column) - 1  # tames a long tail
                features.append(_standardised(column))
                curves.append([rank**power for power in range(1, DEGREE + 1)])
            else:
                features += [column == label for label in np.unique(column[self._chosen])[1:most]]
        return np.column_stack([*features, *chain(*zip(*curves, strict=True))][:most])

    def _labelled(self, context: np.ndarray) -> dict[Label, Label]:
        pairs = zip(self._variables, context.tolist(), strict=True)
        return {one.name: number if one.interval else one.labels[int(number)] for one, number in pairs}


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _contexts(structure: Network, rows: Records) -> tuple[np.ndarray, np.ndarray]:
    """Return the context of each episode or step that has one, and the sum of its known rewards."""
    record = rows.seen if isinstance(rows, Rows) else rows
    seen = np.asarray(record.readings)[:, -len(structure.context_variables) :]
    returns = np.nansum(np.reshape(record.rewards, (len(seen), -1)), 1)
    if isinstance(rows, Rows):
        _, first, episode = np.unique(rows.episode, return_index=True, return_inverse=True)
        seen, returns = seen[first], np.bincount(episode, returns)
    known = ~np.isnan(seen).any(1)
    return seen[known], returns[known]
