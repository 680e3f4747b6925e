"""Drawn models as the checks need them, and the checks of the arguments that they have in common."""

import numpy as np

from bayes_damdp.advice.play import Player
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Network, Steps, Tables, arrays
from bayes_damdp.planning import Problem
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.draws import draw_blocks
from bayes_damdp.posterior.predictive import Models

MAX_DRAWN_CELLS = 50_000_000
MAX_VISITS = 20_000_000
"""The most steps times variables that are simulated of one policy."""


def checked(posterior: Posterior) -> Posterior:
    """Refuse anything but a posterior."""
    if not isinstance(posterior, Posterior):
        raise InputError(
            f"expected a Posterior, as from bd.fit or bd.posterior_of, not {type(posterior).__name__}"
        )
    return posterior


def episodes_of(posterior: Posterior) -> Episode | Steps:
    """Return a posterior's episodes or steps, or say how to get one that has them."""
    if (episodes := checked(posterior).episodes) is None:
        raise InputError(
            "this needs the single episodes, which the posterior has not kept: "
            "use bd.fit, or bd.run(..., keep_episodes=True)"
        )
    return episodes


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
    if (episodes := arrays.whole(episodes, "episodes", least)) > (most := max(MAX_VISITS // visits, least)):
        raise InputError(
            f"{episodes:,} episodes in each drawn model pass the limit of {MAX_VISITS:,} simulated visits: "
            f"give episodes={most} or fewer"
        )
    return episodes


def fraction(value: float, name: str) -> float:
    """Return a probability that is neither 0 nor 1."""
    if not 0 < (number := float(arrays.numbers(value, name, ()))) < 1:
        raise InputError(f"{name} must lie between 0 and 1, not {value!r}")
    return number


def draw_width(posterior: Posterior) -> int:
    """Return about how many numbers a drawn model holds, with its rewards' distributions."""
    return posterior.layout.size + posterior.layout.rewards * (4 + len(posterior.prior_layout.values))


def draw_models(
    posterior: Posterior, draws: int, rng: np.random.Generator, *, likelihood: bool = False
) -> Models:
    """Draw models, unless they would take too much memory. Replicating data needs their ``likelihood``."""
    draws = check_draws(posterior, draws)
    return Models(posterior.whole, draw_blocks(posterior.whole, draws, rng, likelihood=likelihood))


def check_draws(posterior: Posterior, draws: int) -> int:
    """Return a number of models that fits in memory."""
    draws, width = arrays.whole(draws, "draws", 2), draw_width(posterior)
    if draws * width > MAX_DRAWN_CELLS:
        raise InputError(
            f"{draws:,} draws of {width:,} numbers each are more than the limit of {MAX_DRAWN_CELLS:,}"
        )
    return draws
