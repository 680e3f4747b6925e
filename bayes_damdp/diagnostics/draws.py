"""Drawn models as the checks need them, and the checks of the arguments that they have in common."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Normal

from bayes_damdp.advice.play import Player
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network, Tables, arrays
from bayes_damdp.planning import Problem
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.priors import Discrete, Jackpot
from bayes_damdp.priors.draw import reward_distributions

MAX_DRAWN_CELLS = 50_000_000
MAX_VISITS = 20_000_000
"""The most steps times variables that are simulated of one policy."""


class Draws(NamedTuple):
    """Models on a structure, one per row.

    Attributes
    ----------
    vectors
        The model vectors.
    noise
        Each reward entry's standard deviation; NaN where its prior says nothing of the noise.
    probabilities
        For each reward entry, the probability of each of ``values``; all 0 where its prior lists none.
        Such a reward is taken to be Normal.
    flips
        The usual value, the prize and its chance, of each reward entry that is a coin flip; elsewhere 0.
    """

    vectors: np.ndarray
    noise: np.ndarray
    probabilities: np.ndarray
    values: np.ndarray
    flips: np.ndarray


def checked(posterior: Posterior) -> Posterior:
    """Refuse anything but a posterior."""
    if not isinstance(posterior, Posterior):
        raise InputError(
            f"expected a Posterior, as from bd.fit or bd.posterior_of, not {type(posterior).__name__}"
        )
    return posterior


def true_vector(structure: Network, truth: Problem | Tables) -> np.ndarray:
    """Return a problem's tables as a model vector on a posterior's structure."""
    if not isinstance(truth, Problem):
        raise InputError(f"the truth must be a DAMDP, a FactoredMDP or a problem, not {type(truth).__name__}")
    if not structure.same_variables(truth.model.structure):
        raise InputError("the truth has other nodes, layers, spaces or legal actions than the posterior")
    if np.isnan(vector := structure.restate(truth.model)).any():
        raise InputError("the truth has an edge that the posterior's tables do not")
    return vector


def path_count(player: Player, episodes: int, least: int, models: int = 1) -> int:
    """Return the checked number of episodes to simulate in each of some models."""
    visits = models * player.steps * len(player.structure.conditionals)
    return arrays.whole(episodes, "episodes", least, max(MAX_VISITS // visits, least))


def fraction(value: float, name: str) -> float:
    """Return a probability that is neither 0 nor 1."""
    if not 0 < (number := float(arrays.numbers(value, name, ()))) < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}")
    return number


def draw_width(posterior: Posterior) -> int:
    """Return how many numbers `Draws` holds for one model."""
    return posterior.layout.size + posterior.layout.rewards * (4 + len(posterior.prior_layout.values))


def draw_models(posterior: Posterior, draws: int, rng: np.random.Generator) -> Draws:
    """Draw models with their rewards' noise."""
    prior_layout, layout = posterior.prior_layout, posterior.layout
    draws, width = arrays.whole(draws, "draws", 2), draw_width(posterior)
    if draws * width > MAX_DRAWN_CELLS:
        raise InputError(
            f"{draws:,} draws of {width:,} numbers each are more than the limit of {MAX_DRAWN_CELLS:,}"
        )
    vectors, noise = np.zeros((draws, layout.size)), np.full((draws, layout.rewards), np.nan)
    probabilities = np.zeros((draws, layout.rewards, len(prior_layout.values)))
    blocks, flips = draw_blocks(posterior.whole, draws, rng), np.zeros((3, *noise.shape))
    for block, drawn, cells, columns in zip(
        prior_layout.blocks, blocks, prior_layout.cells, prior_layout.columns, strict=True
    ):
        vectors[:, cells] = drawn.cells
        parts = [(cells, drawn.rewards)] if drawn.rewards is not None else []
        if isinstance(drawn.rewards, Mapping):
            parts = [(layout.cells([key]), one) for key, one in reward_distributions(block, drawn).items()]
        for paid, rewards in parts:
            spread = rewards.scale if type(rewards) is Normal else np.sqrt(rewards.variance)
            noise[:, paid] = np.reshape(spread, (draws, -1))
            if isinstance(rewards, Jackpot):
                flips[..., paid] = np.reshape([rewards.loc, rewards.prize, rewards.chance], (3, draws, -1))
            if isinstance(rewards, Discrete) and len(columns):
                rows = np.asarray(rewards.probs, float).reshape(draws, len(paid), -1)
                probabilities[:, paid[:, None], columns] = rows / rows.sum(-1, keepdims=True)
    own, paid = prior_layout.placement, prior_layout.placement[: posterior.structure.layout.rewards]
    here = posterior.structure.layout
    learned = ~here.fixed[: here.rewards]
    noise, probabilities = np.where(learned, noise[:, paid], 0), probabilities[:, paid] * learned[:, None]
    return Draws(
        here.completed(vectors[:, own]),
        noise,
        probabilities,
        prior_layout.values,
        flips[..., paid] * learned,
    )
