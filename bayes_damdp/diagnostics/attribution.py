"""Which class the remaining regret is owed to."""

import numpy as np
import pandas as pd

from bayes_damdp.advice.play import Paths, Player, player_of
from bayes_damdp.diagnostics.classes import by_class, class_means, per_class, per_row, variance
from bayes_damdp.diagnostics.draws import checked, draw_models, path_count, true_vector
from bayes_damdp.keys import generator
from bayes_damdp.model import Tables, arrays
from bayes_damdp.planning import Problem
from bayes_damdp.posterior import Posterior

VISITS = 100_000
"""About how many rewards and transitions are simulated of each policy, by default."""
GROUP = 8
"""The drawn policies that meet the same luck. Groups are independent, which gives the standard error."""


def regret_by_class(
    posterior: Posterior,
    truth: Problem | Tables | None = None,
    *,
    draws: int = 200,
    episodes: int | None = None,
    max_cells: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Split the regret that posterior sampling expects in its next episode among the classes.

    A drawn model and the truth are exchangeable, so that regret is ``E[V(draw) - V(other draw)]`` for the
    first draw's policy. To first order about the mean model it is a sum over entries: the covariance,
    over draws, of the entry with the derivative of the policy's value in that entry. For a reward the
    derivative is how often the policy goes there. So a class is owed nothing, however wide, unless its
    uncertainty moves the policy. In a factored MDP it is the regret per step, over the first 200.

    Parameters
    ----------
    posterior
        Whose regret.
    truth
        The true problem, if known. It adds the column ``model_error``.
    draws, episodes
        How many models to draw and plan, and how many episodes to simulate of each one's policy. By default
        that is 256, or as few as 16 where they are long.
    max_cells
        As for `plan`. On a graph too wide for exact planning, give a small one and ask for few draws.
    seed
        For the draws and the simulation.

    Returns
    -------
    pandas.DataFrame
        By class, largest first: the ``regret``, its Monte Carlo ``standard_error`` and its ``share``; and
        ``posterior_sd`` and ``model_error`` as root mean squares over the entries, weighted by how often
        the drawn policies meet them.

    Examples
    --------
    With one decision to make, only the rewards matter:

    >>> posterior = bd.Posterior(bd.problems.river_swim(2, horizon=1).structure)
    >>> bd.diagnostics.regret_by_class(posterior, draws=40)["kind"].iloc[0]
    'reward'
    """
    structure, rng = checked(posterior).structure, generator(seed)
    player, layout = player_of(structure), structure.layout
    usual = int(np.clip(VISITS // (player.steps * len(structure.conditionals)), 16, 256))
    episodes = path_count(player, usual if episodes is None else episodes, 2)
    vectors = draw_models(posterior, arrays.whole(draws, "draws", 4), rng).vectors
    mean, occupancy, owed = vectors[0] + (vectors - vectors[0]).mean(0), np.zeros(layout.size), []
    for group in np.array_split(vectors, max(len(vectors) // GROUP, 2)):
        luck, slopes = int(rng.integers(2**31)), np.zeros_like(group)
        for slope, solution in zip(slopes, player.solve(group, max_cells), strict=True):
            played = player.follow(mean, solution.policy, episodes, luck)
            slope[:] = _derivatives(player, mean, played)
            occupancy += np.bincount(played.entries.ravel(), minlength=layout.size)
        slopes -= slopes[0].copy()  # exactly 0 where the policies agree
        owed.append(per_class(layout, (slopes * (group - group.mean(0))).sum(0)) / (len(group) - 1))
    regret, weights = np.mean(owed, 0), per_row(layout, occupancy)
    table = by_class(
        layout,
        regret=regret,
        standard_error=np.std(owed, 0, ddof=1) / np.sqrt(len(owed)),
        share=regret.clip(0) / (regret.clip(0).sum() or np.nan),
        posterior_sd=np.sqrt(class_means(layout, variance(vectors), weights)),
    )
    if truth is not None:
        table["model_error"] = np.sqrt(
            class_means(layout, (mean - true_vector(structure, truth)) ** 2, weights)
        )
    table.attrs["unit"] = structure.unit
    return table.sort_values("regret", ascending=False, kind="stable")


def _derivatives(player: Player, vector: np.ndarray, played: Paths) -> np.ndarray:
    """Estimate the derivative of a policy's value in each entry; in a transition's, by the score function."""
    rewards, count = vector[played.paid], len(played.paid)
    ahead = player.ahead(rewards - rewards.mean(0)) * count / (count - 1)
    through = np.bincount(played.moved.ravel(), ahead.ravel(), len(vector)) / np.where(vector > 0, vector, 1)
    return (through + np.bincount(played.paid.ravel(), minlength=len(vector))) / (count * player.steps)
