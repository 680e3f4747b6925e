"""Simulation-based calibration (Talts and others, 2018; Modrák and others, 2023)."""

from collections.abc import Iterator
from functools import partial
from typing import Literal

import numpy as np
import xarray as xr
from scipy.special import smirnov, smirnovi

from bayes_damdp.advice.play import player_of
from bayes_damdp.agents import PSGRL
from bayes_damdp.diagnostics.classes import class_names, own_statistics, per_class, per_row
from bayes_damdp.diagnostics.draws import draw_models, fraction
from bayes_damdp.errors import InputError, unknown
from bayes_damdp.keys import as_key, generator, truth_key
from bayes_damdp.model import Network, arrays
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.generative import PriorRuns
from bayes_damdp.posterior.parents.union import on_union
from bayes_damdp.priors import Priors
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY
from bayes_damdp.priors.regressions.regressed import LinearStates
from bayes_damdp.runs import posterior_of, run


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

    Parameters
    ----------
    structure, priors
        What to check.
    episodes, replications, draws
        The episodes per truth, the number of truths, and the posterior draws to rank each among. A factored
        MDP takes ``episodes`` steps from its start.
    collect
        Who plays: uniformly random legal actions, or `PSGRL`, which first compiles its loop, and whose
        truths come from the priors' ``sample``.
    false_alarms
        The most probability that correct priors fail.
    seed
        For the truths, the play and the draws.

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
    if structure.real:
        raise InputError("calibration plays true tables, which a context or an Interval does not have")
    collected = (_by_chance if collect == "random" else _by_psgrl)(start, episodes, replications, rng)
    rank = np.stack([_ranks(posterior, truth, draws, rng) for truth, posterior in collected], -1)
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


def _by_chance(
    start: Posterior, episodes: int, replications: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Posterior]]:
    structure, truths, refused = start.structure, PriorRuns(start.whole, replications, rng), 0
    player = player_of(structure)
    logs = [player.log(truth, episodes, int(rng.integers(2**31))) for truth in truths.vectors]
    paid, moved = np.dsplit(
        np.stack([structure.observe(log).cell for log in logs]), [len(structure.reward_class)]
    )
    for draw, (truth, log, rewards) in enumerate(
        zip(truths.vectors, logs, truths.rewards(paid), strict=True)
    ):
        played = log._replace(rewards=rewards, readings=_readings(start, truths, draw, moved[draw], rng))
        try:
            posterior = start.observe(played)
        except InputError as error:
            # A heavy-tailed truth can fall outside reward_range. Choosing by the data alone biases no rank.
            if (refused := refused + 1) > replications // 2:
                raise InputError(f"most truths drawn from these priors are refused: {error}") from error
        else:
            yield truth, posterior


def _readings(
    start: Posterior, truths: PriorRuns, draw: int, moved: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return the numbers that next states were binned from, where a regression says how they arise."""
    readings = np.full(moved.shape, np.nan)
    for prior, cells, sites in zip(start.whole.priors, start.prior_layout.cells, truths.sites, strict=True):
        if isinstance(prior, LinearStates):
            from scipy.stats import truncnorm

            order, own = np.argsort(cells), np.isin(moved, cells)
            at = order[cells[order].searchsorted(moved[own])]
            mean, sd = (
                sites[name][draw, prior.bins.context[at]] for name in ("expected_reading", "reading_sd")
            )
            ends = (prior.bins.low[at] - mean) / sd, (prior.bins.high[at] - mean) / sd
            readings[own] = truncnorm.rvs(*ends, mean, sd, random_state=rng)
    return readings


def _by_psgrl(
    start: Posterior, episodes: int, replications: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Posterior]]:
    seeds = rng.choice(2**31 - 1, replications, replace=False).tolist()
    draw = partial(on_union, start.structure, start.sample) if start.declared.candidates else start.sample
    agent = PSGRL(start.priors, start.declared if start.declared.candidates else None)
    length, steps = (episodes, None) if start.structure.unit == "episode" else (None, episodes)
    result = run(draw, {"psgrl": agent}, episodes=length, steps=steps, seeds=seeds)
    for seed in seeds:
        truth = draw(truth_key(as_key(seed)))
        yield truth.vector, posterior_of(result, "psgrl", seed, priors=start.priors)


def _ranks(posterior: Posterior, truth: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    """Return each class's two ranks. Ties are broken, and the steps between ranks filled, at random."""
    layout, statistics = posterior.structure.layout, own_statistics(posterior)
    seen = per_row(layout, statistics.count)
    average = statistics.count / np.maximum(seen, 1)
    average[: layout.rewards] = statistics.mean[: layout.rewards]
    vectors = np.vstack([truth, draw_models(posterior, draws, rng).vectors])
    # A truth has single precision, in which a probability near 0 or 1 must tie with draws that are as near.
    vectors = np.where(np.abs(vectors) < SMALLEST_PROBABILITY, 0, vectors).astype(np.float32).astype(float)
    certain = (vectors[1:] == vectors[1]).all(0) & np.isclose(truth, vectors[1], rtol=1e-5, atol=1e-30)
    vectors[0, certain] = vectors[1, certain]
    picked = np.lexsort([rng.random(layout.size), seen > 0, layout.owners()])[layout.edges[1:] - 1]
    quantities = np.stack([vectors[:, picked], per_class(layout, seen * (vectors - average) ** 2)], -1)
    below, ties = (quantities[1:] < quantities[0]).sum(0), (quantities[1:] == quantities[0]).sum(0)
    return (below + rng.random(below.shape) * (ties + 1)) / len(vectors)
