"""Which class the remaining regret is owed to."""

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.classes import by_class, class_means, variance
from bayes_damdp.diagnostics.draws import draw_models, graph_of, true_vector
from bayes_damdp.diagnostics.paths import following, met, per_class, per_context, simulate, visits
from bayes_damdp.model import DAMDP, Structure, arrays
from bayes_damdp.planning import Problem, plan
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import generator

MAX_VISITS = 10_000_000
"""The most episodes times nodes that are simulated of one policy."""


def regret_by_class(
    posterior: Posterior,
    truth: Problem | None = None,
    *,
    draws: int = 200,
    episodes: int = 256,
    max_cells: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Split the regret that posterior sampling expects in its next episode among the classes.

    A drawn model and the truth are exchangeable, so that regret is ``E[V(draw) - V(other draw)]`` for the
    first draw's policy. To first order about the mean model it is a sum over cells: the covariance,
    over draws, of the cell with the derivative of the policy's value in that cell. For a reward the
    derivative is how often the policy goes there. So a class is owed nothing, however wide, unless its
    uncertainty moves the policy.

    Parameters
    ----------
    posterior
        Whose regret.
    truth
        The true problem, if known. It adds the column ``model_error``.
    draws, episodes
        How many models to draw and plan, and how many episodes to simulate of each one's policy.
    max_cells
        As for `plan`. On a graph too wide for exact planning, give a small one and ask for few draws.

    Returns
    -------
    pandas.DataFrame
        By class, largest first: the ``regret`` per episode, its Monte Carlo ``standard_error`` and its
        ``share``; and ``posterior_sd`` and ``model_error`` as root mean squares
        over the cells, weighted by how often the drawn policies meet them.
    """
    structure, rng = graph_of(posterior), generator(seed)
    episodes = arrays.whole(episodes, "episodes", 2, MAX_VISITS // len(structure.nodes))
    vectors = draw_models(posterior, draws, rng).vectors
    mean = vectors[0] + (vectors - vectors[0]).mean(0)
    # Every policy meets the same noise, so two that agree have exactly the same derivative.
    uniforms = rng.random((episodes, len(structure.nodes)))
    slopes, occupancy = np.zeros_like(vectors), np.zeros_like(mean)
    for slope, vector in zip(slopes, vectors, strict=True):
        policy = plan(DAMDP.from_vector(structure, vector), max_cells=max_cells).policy
        played = simulate(structure, mean, following(policy), uniforms)
        cells = met(structure, played)
        often = visits(structure, cells)
        slope[:] = _through_transitions(structure, mean, played.rewards, cells)
        slope[: structure.layout.rewards] = often[: structure.layout.rewards]
        occupancy += often / len(vectors)
    slopes -= slopes[0].copy()
    slopes -= slopes.mean(0)
    owed = np.array(
        [per_class(structure, slope * (vector - mean)) for slope, vector in zip(slopes, vectors, strict=True)]
    )
    owed *= draws / (draws - 1)
    regret, weights = owed.mean(0), per_context(structure, occupancy)

    def weighted(squares: np.ndarray) -> np.ndarray:
        return np.sqrt(class_means(structure, squares, weights))

    table = by_class(
        structure,
        regret=regret,
        standard_error=owed.std(0, ddof=1) / np.sqrt(draws),
        share=regret.clip(0) / (regret.clip(0).sum() or np.nan),
        posterior_sd=weighted(variance(vectors)),
    )
    if truth is not None:
        table["model_error"] = weighted((mean - true_vector(structure, truth)) ** 2)
    return table.sort_values("regret", ascending=False, kind="stable")


def _through_transitions(
    structure: Structure, vector: np.ndarray, rewards: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    """Estimate the derivative of a policy's value in each transition's cell, by the score function."""
    layers = np.array([node.layer for node in structure.nodes.values()])
    ahead = (rewards - rewards.mean(0))[:, ::-1].cumsum(1)[:, ::-1][:, layers.searchsorted(layers)]
    moved = cells[:, len(layers) :]
    return np.bincount(moved.ravel(), (ahead / vector[moved]).ravel(), len(vector)) / len(cells)
