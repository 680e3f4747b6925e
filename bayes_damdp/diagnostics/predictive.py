"""Prior and posterior predictive checks."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bayes_damdp.diagnostics.classes import class_names, own_statistics
from bayes_damdp.diagnostics.draws import Draws, checked, draw_models
from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model import Episode, Layout, Network, Observations, Steps
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Drifting, Statistics
from bayes_damdp.priors.statistics import accumulate

STATISTICS = ("level", "noise", "contrast", "drift")


class RowData(NamedTuple):
    """One class's data, real or replicated along a leading axis, by row.

    ``average`` ends in the next states' frequencies or in the one mean reward, and ``squares`` is the
    summed squared distance from it.
    """

    visits: np.ndarray
    average: np.ndarray
    squares: np.ndarray


def predictive_checks(posterior: Posterior, *, draws: int = 400, seed: int = 0) -> xr.Dataset:
    """Compare what was observed with data replicated from the prior and from the posterior.

    Each drawn model replicates every row as often as it was observed. Four statistics describe a
    class. The first three weigh its observed rows equally, since a learner chose how often to visit.

    ``level``
        The mean reward, or the mean position of the next state among its labels.
    ``noise``
        The standard deviation within a row; for a transition, of the next state's indicator vector.
    ``contrast``
        The standard deviation between rows.
    ``drift``
        How far the later half of the episodes is from the earlier. It needs ``posterior.episodes``.

    A surprise under the prior means that the prior is at odds with the data; under the posterior, that
    the model's form is. A reward that is neither listed nor a coin flip is replicated as Normal.

    Parameters
    ----------
    posterior
        What was fitted.
    draws, seed
        How many logs to replicate from the prior and from the posterior, and the seed of the draws.

    Returns
    -------
    xarray.Dataset
        ``observed`` by class and statistic; ``replicated`` by source (prior or posterior) and draw too;
        and the ``p_value``, which is two-sided except that only too much drift counts. They are NaN
        where a check does not apply, as under a `Drifting` prior.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> posterior = bd.fit(structure, pd.DataFrame({"state": 0, "action": [0, 1] * 9, "reward": [0, 1] * 9}))
    >>> bd.diagnostics.predictive_checks(posterior, draws=50)["p_value"].dims
    ('source', 'class', 'statistic')
    """
    rng = generator(seed)
    structure, layout = checked(posterior).structure, posterior.structure.layout
    if structure.real:
        raise InputError(
            "these checks are of a table's rows, and the model is a function: see bd.report, or "
            "to_arviz(groups=['posterior_predictive'])"
        )
    parts = [own_statistics(posterior), *_halves(structure, posterior.episodes)]
    models = [draw_models(one, draws, rng) for one in (posterior.prior(), posterior)]
    observed = np.full((len(layout.classes), len(STATISTICS)), np.nan)
    replicated = np.full((len(models), *observed.shape, draws), np.nan)
    for at, key in enumerate(layout.classes):
        samples = [_sample(layout, key, part) for part in parts]
        drifts = isinstance(
            posterior.priors.of(layout[key]), Drifting
        )  # its draws are of now, not of the log
        if (seen := np.flatnonzero(samples[0].visits)).size and not drifts:
            samples = [RowData(*(field[seen] for field in sample)) for sample in samples]
            observed[at] = _describe(*samples)
            for source, drawn in enumerate(models):
                copies = [_replicate(layout, key, seen, sample.visits, drawn, rng) for sample in samples]
                replicated[source, at] = _describe(*copies)
    gap = replicated - observed[..., None]
    gap[np.abs(gap) <= 1e-6 * np.abs(observed[..., None])] = 0
    above, below = ((1 + side.sum(-1)) / (1 + draws) for side in (gap >= 0, gap <= 0))
    p_value = np.where(np.array(STATISTICS) == "drift", above, np.minimum(2 * np.minimum(above, below), 1))
    p_value[np.isnan(gap).any(-1)] = np.nan
    dimensions = "source", "class", "statistic", "draw"
    return xr.Dataset(
        {
            "observed": (dimensions[1:3], observed),
            "replicated": (dimensions, replicated),
            "p_value": (dimensions[:3], p_value),
        },
        {"source": ["prior", "posterior"], "class": class_names(layout), "statistic": list(STATISTICS)},
    )


def surprises(checks: xr.Dataset) -> xr.Dataset:
    """Return the checks that apply along one dimension, ``check``, the most surprising first."""
    listed = checks.stack(check=("source", "class", "statistic")).reset_index("check")
    listed = listed.dropna("check", subset=["p_value"]).transpose("check", "draw")
    replicated, observed = listed["replicated"].values, listed["observed"].values
    distance = np.abs(observed - replicated.mean(1)) / np.maximum(replicated.std(1), 1e-300)
    return listed.isel(check=np.lexsort([-distance, listed["p_value"].values]))


def _halves(structure: Network, episodes: Episode | Steps | None) -> list[Statistics]:
    if episodes is None:
        return []
    seen = structure.observe(episodes)
    halves = zip(np.array_split(seen.cell, 2), np.array_split(seen.value, 2), strict=True)
    empty = Statistics.empty(structure.layout, 0)
    return [accumulate(empty, Observations(*half), np.zeros(0)) for half in halves]


def _sample(layout: Layout, key: str, statistics: Statistics) -> RowData:
    span = layout.span(key)
    if layout[key].kind == "reward":
        return RowData(statistics.count[span], statistics.mean[span, None], statistics.squares[span])
    return _of_counts(statistics.count[span].reshape(-1, layout[key].outcomes))


def _of_counts(counts: np.ndarray) -> RowData:
    total = counts.sum(-1)
    frequency = counts / np.maximum(total, 1)[..., None]
    return RowData(total, frequency, (counts * (1 - frequency)).sum(-1))


def _replicate(
    layout: Layout, key: str, rows: np.ndarray, count: np.ndarray, drawn: Draws, rng: np.random.Generator
) -> RowData:
    span = layout.span(key)
    cells = drawn.vectors[:, span].reshape(len(drawn.vectors), -1, layout[key].outcomes)[:, rows]
    if layout[key].kind == "transition":
        return _of_counts(rng.multinomial(count, cells / cells.sum(-1, keepdims=True)))._replace(visits=count)
    if (chances := drawn.probabilities[:, span][:, rows]).any():
        histogram = rng.multinomial(count, chances)
        mean = (histogram @ drawn.values / np.maximum(count, 1))[..., None]
        return RowData(count, mean, (histogram * (drawn.values - mean) ** 2).sum(-1))
    noise = drawn.noise[:, span][:, rows]
    mean = cells[..., 0] + noise / np.sqrt(np.maximum(count, 1)) * rng.standard_normal(noise.shape)
    squares = noise**2 * rng.gamma(np.maximum(count - 1, 0) / 2, 2, noise.shape)
    usual, prize, chance = drawn.flips[..., span][..., rows]
    if chance.any():
        share = rng.binomial(count, chance) / np.maximum(count, 1)
        mean = np.where(chance > 0, usual + share * (prize - usual), mean)
        squares = np.where(chance > 0, count * share * (1 - share) * (prize - usual) ** 2, squares)
    return RowData(count, mean[..., None], squares)


def _describe(whole: RowData, *halves: RowData) -> np.ndarray:
    def root_mean(squares: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.sqrt(squares @ weights / (weights.sum() or np.nan))

    count, average, squares = whole
    outcomes = average.shape[-1]
    level = (average @ (np.arange(outcomes) if outcomes > 1 else np.ones(1))).mean(-1)
    noise = root_mean(squares / np.maximum(count - 1, 1), count > 1)
    apart = np.square(average - average.mean(-2, keepdims=True)).sum(-1)
    contrast = root_mean(apart, np.full(len(count), len(count) > 1))
    drift = np.full_like(level, np.nan)
    if halves:
        early, late = halves
        precision = early.visits * late.visits / np.maximum(early.visits + late.visits, 1)
        drift = root_mean(np.square(late.average - early.average).sum(-1), precision)
    return np.array([level, noise, contrast, drift])
