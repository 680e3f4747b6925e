"""Simulation-based calibration (Talts and others, 2018; Modrák and others, 2023)."""

from typing import Literal

import numpy as np
import xarray as xr
from scipy.special import smirnov, smirnovi

from bayes_damdp.diagnostics.classes import class_names, per_class, per_row
from bayes_damdp.diagnostics.draws import check_draws, fraction
from bayes_damdp.diagnostics.replications import at_random, by_psgrl
from bayes_damdp.errors import unknown
from bayes_damdp.keys import generator
from bayes_damdp.model import Network, arrays
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.predictive import Models
from bayes_damdp.priors import Priors
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY


def calibration(
    structure: Network,
    priors: Priors | None = None,
    *,
    episodes: int = 20,
    replications: int = 200,
    draws: int = 63,
    collect: Literal["random", "psgrl"] = "random",
    false_alarms: float = 0.01,
    seed: int = 0,
) -> xr.Dataset:
    """Check that priors update correctly: a truth drawn from them must rank uniformly in the posterior.

    Each replication draws a truth and its rewards by running the priors' NumPyro ``model``, so an ``update``
    that disagrees with that fails. The truth is ranked among the posterior's draws in two quantities per
    class: one observed ``cell``, picked at random, and the ``misfit`` between the table and the data's
    averages. The second catches an update that ignores the data, which the first cannot.

    Where tables depend on the context or the time, they are ranked in the typical context and after the last
    episode. With an `Interval`, few ``points`` are quicker. An update that is approximate may fail.

    Parameters
    ----------
    structure, priors
        What to check.
    episodes, replications, draws
        The observations of each node per truth, the number of truths, and the posterior draws to rank each
        among.
    collect
        Where children are observed: at random inputs, or wherever `PSGRL` goes in so many episodes or steps.
        That first compiles its loop, and its truths come from the priors' ``sample``.
    false_alarms
        The most probability that correct priors fail.
    seed
        For the truths, the observations and the draws.

    Returns
    -------
    xarray.Dataset
        ``rank``, scaled to be uniform on (0, 1), by class, quantity and replication; the ``coverage`` of
        central 90% intervals; the Kolmogorov-Smirnov ``p_value``; and whether each has ``failed``.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> priors = bd.Priors(bd.priors.Dirichlet(), bd.priors.Normal(0.1))
    >>> bool(bd.diagnostics.calibration(structure, priors, replications=20)["failed"].any())
    False
    """
    if collect not in ("random", "psgrl"):
        raise unknown("collect", collect, ["random", "psgrl"])
    episodes = arrays.whole(episodes, "episodes", 1)
    replications = arrays.whole(replications, "replications", 2)
    false_alarms = fraction(false_alarms, "false_alarms")
    start, rng = Posterior(structure, priors), generator(seed)
    if structure.candidates:  # without its episodes, a posterior keeps the union that it started with
        start = start.keeping(None)
    check_draws(start, draws)
    collected = (at_random if collect == "random" else by_psgrl)(start, episodes, replications, rng)
    rank = np.stack([_ranks(belief, truth, draws, rng) for truth, belief in collected], -1)
    replications = rank.shape[-1]
    below = np.sort(rank) - np.arange(replications) / replications
    p_value = np.minimum(2 * smirnov(replications, np.maximum(below, 1 / replications - below).max(-1)), 1)
    dimensions = "class", "quantity"
    return xr.Dataset(
        {
            "rank": ((*dimensions, "replication"), rank),
            "coverage": (dimensions, (np.abs(rank - 0.5) < 0.45).mean(-1)),
            "p_value": (dimensions, p_value),
            "failed": (dimensions, p_value < false_alarms / p_value.size),
        },
        {"class": class_names(start.structure.layout), "quantity": ["cell", "misfit"]},
        {"episodes": episodes, "limit": smirnovi(replications, false_alarms / p_value.size / 2)},
    )


def _ranks(belief: Belief, truth: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return each class's two ranks. Ties are broken, and the steps between ranks filled, at random."""
    layout, statistics = belief.structure.layout, belief.statistics
    seen = per_row(layout, statistics.count)
    average = statistics.count / np.maximum(seen, 1)
    average[: layout.rewards] = statistics.mean[: layout.rewards]
    vectors = np.vstack([truth, Models(belief, draw_blocks(belief, draws, rng, likelihood=False)).vectors])
    # A truth has single precision, in which a probability near 0 or 1 must tie with draws that are as near.
    vectors = np.where(np.abs(vectors) < SMALLEST_PROBABILITY, 0, vectors).astype(np.float32).astype(float)
    certain = (vectors[1:] == vectors[1]).all(0) & np.isclose(truth, vectors[1], rtol=1e-5, atol=1e-30)
    vectors[0, certain] = vectors[1, certain]
    picked = np.lexsort([rng.random(layout.size), seen > 0, layout.owners()])[layout.edges[1:] - 1]
    quantities = np.stack([vectors[:, picked], per_class(layout, seen * (vectors - average) ** 2)], -1)
    below, ties = (quantities[1:] < quantities[0]).sum(0), (quantities[1:] == quantities[0]).sum(0)
    return (below + rng.random(below.shape) * (ties + 1)) / len(vectors)
