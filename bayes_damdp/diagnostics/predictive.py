"""Prior and posterior predictive checks."""

import numpy as np
import xarray as xr

from bayes_damdp.diagnostics.classes import class_names, own_statistics
from bayes_damdp.diagnostics.draws import checked, draw_models, episodes_of
from bayes_damdp.diagnostics.strata import has_numbers, strata, thinned
from bayes_damdp.keys import generator
from bayes_damdp.model import Episode, Layout, Network, Observations, Steps, TableClass
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.pointwise import ClassObservations, observations_by_class
from bayes_damdp.posterior.predictive import Models, RowSummary
from bayes_damdp.priors import Drifting, Statistics
from bayes_damdp.priors.statistics import accumulate

STATISTICS = ("level", "noise", "contrast", "drift", "bend", "fan")
ONE_SIDED = ("drift", "bend", "fan")
"""The statistics of which only too much is a surprise."""

type Described = list[np.ndarray]
"""The first few `STATISTICS` of one class: in the log, and then by draw under the prior and the posterior."""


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

    With an `Interval` or a context, each observation is replicated at its own inputs, and a row is a group of
    observations with similar inputs. Up to 5,000 of a class are used. A reward or a real state then has two
    more statistics, of its errors from what the posterior predicts:

    ``bend``
        The root mean square of the rows' mean errors. It is high if the model misses an effect.
    ``fan``
        How much the log of the errors' size differs between rows. It is high if the noise varies more than
        the model allows, or has heavier tails.

    A surprise under the prior means that the prior is at odds with the data; under the posterior, that
    the model's form is.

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
        and the ``p_value``, which is two-sided except that only too much drift, bend or fan counts. They are
        NaN where a check does not apply, as under a `Drifting` prior.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> posterior = bd.fit(structure, pd.DataFrame({"state": 0, "action": [0, 1] * 9, "reward": [0, 1] * 9}))
    >>> bd.diagnostics.predictive_checks(posterior, draws=50)["p_value"].dims
    ('source', 'class', 'statistic')
    """
    rng = generator(seed)
    structure, layout = checked(posterior).structure, posterior.structure.layout
    parts = [own_statistics(posterior), *_halves(structure, posterior.episodes)]
    models = [draw_models(one, draws, rng, likelihood=True) for one in (posterior.prior(), posterior)]
    singly = {key for key, table in layout.classes.items() if table.real or key in models[1].functions}
    singles = observations_by_class(structure, episodes_of(posterior), posterior.times) if singly else ()
    by_signature = {seen.table.signature: seen for seen in singles}
    observed = np.full((len(layout.classes), len(STATISTICS)), np.nan)
    replicated = np.full((len(models), *observed.shape, draws), np.nan)
    for at, (key, table) in enumerate(layout.classes.items()):
        # A drifting prior's draws are of now, and not of the log.
        if not parts[0].count[layout.span(key)].any() or isinstance(posterior.priors.of(table), Drifting):
            continue
        sources = models * models[1].predicts(table)
        if key in singly:
            described = _of_observations(thinned(by_signature[key]), sources, rng)
        else:
            described = _of_rows(table, [_summary(layout, key, part) for part in parts], sources, rng)
        for target, found in zip((observed, *replicated), described, strict=False):
            target[at, : len(found)] = found
    gap = replicated - observed[..., None]
    gap[np.abs(gap) <= 1e-6 * np.abs(observed[..., None])] = 0
    above, below = ((1 + side.sum(-1)) / (1 + draws) for side in (gap >= 0, gap <= 0))
    p_value = np.where(np.isin(STATISTICS, ONE_SIDED), above, np.minimum(2 * np.minimum(above, below), 1))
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


def _summary(layout: Layout, key: str, statistics: Statistics) -> RowSummary:
    span = layout.span(key)
    if layout[key].kind == "reward":
        return RowSummary(statistics.count[span], statistics.mean[span, None], statistics.squares[span])
    return RowSummary.of_counts(statistics.count[span].reshape(-1, layout[key].outcomes))


def _of_rows(
    table: TableClass, parts: list[RowSummary], sources: list[Models], rng: np.random.Generator
) -> Described:
    """Describe a class from the rows of its table, in the whole log and in any halves of it."""
    rows = np.flatnonzero(parts[0].visits)
    parts = [RowSummary(*(field[rows] for field in part)) for part in parts]
    copies = ([drawn.replicate_rows(table, rows, part.visits, rng) for part in parts] for drawn in sources)
    return [_describe(*log) for log in (parts, *copies)]


def _of_observations(seen: ClassObservations, sources: list[Models], rng: np.random.Generator) -> Described:
    """Describe a class from its single observations, in rows of those with similar inputs."""
    table, row = seen.table, strata(seen.table, seen.at)
    rows, late = row.max() + 1, np.arange(len(row)) >= len(row) // 2

    def summary(positions: np.ndarray, numbers: np.ndarray, part: np.ndarray | slice) -> RowSummary:
        if has_numbers(table):
            return RowSummary.of_numbers(numbers[..., part], row[part], rows)
        entries = (row * table.outcomes + positions)[..., part]
        counts = np.apply_along_axis(np.bincount, -1, entries, minlength=rows * table.outcomes)
        return RowSummary.of_counts(counts.reshape(*counts.shape[:-1], rows, -1))

    logs = [
        (seen.entry % table.outcomes, seen.value),
        *(drawn.replicate_each(seen, rng) for drawn in sources),
    ]
    described = [_describe(*(summary(*log, part) for part in (slice(None), ~late, late))) for log in logs]
    if has_numbers(table) and sources and 1 < rows < len(row):
        copies = logs[-1][1]
        errors = seen.value - copies.mean(0), copies - copies.mean(0)
        for at, own in zip((0, -1), errors, strict=True):
            described[at] = np.concatenate([described[at], _misfit(RowSummary.of_numbers(own, row, rows))])
    return described


def _misfit(errors: RowSummary) -> np.ndarray:
    """Return the bend and the fan."""
    spreads = np.sqrt(errors.squares / np.maximum(errors.visits - 1, 1))[..., errors.visits > 1]
    least = 0.01 * spreads.mean(-1, keepdims=True) + np.finfo(float).tiny  # a row may have no spread at all
    return np.array([np.sqrt(np.mean(errors.average[..., 0] ** 2, -1)), np.log(spreads + least).std(-1)])


def _describe(whole: RowSummary, *halves: RowSummary) -> np.ndarray:
    """Return the level, the noise, the contrast and the drift."""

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
