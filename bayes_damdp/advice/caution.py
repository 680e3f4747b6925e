"""Policies that pay for departing from what was observed.

An action tried n times is known to about 1 / √n. Each is charged that, less the charge of the action tried
most in the same state, so a policy goes from the best in the mean model to the commonest in the log as the
price rises. Under a prior that learns each entry alone, an action never tried is worth whatever the prior
guessed, and is not taken at any price.
"""

from typing import Any

import numpy as np

from bayes_damdp.model import DAMDP, FactoredMDP, FactoredStructure
from bayes_damdp.planning import Solution, plan
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Categorical, Dirichlet, Normal, NormalInverseGamma

PRICES = (0, 1 / 16, 1 / 4, 1, 4, 16, 256)
"""In standard deviations of a reward."""
FEW_PRICES = (0, 1, 256)
"""For problems that take long to plan."""
PROHIBITIVE = 1e6
LEARN_ALONE = Dirichlet, NormalInverseGamma, Normal, Categorical


class Caution:
    """A posterior's mean model, and what each action's want of observations costs in it.

    ``visits`` counts each reward entry's visits, which a log shows even where it has no rewards.
    """

    def __init__(self, posterior: Posterior, visits: np.ndarray) -> None:
        self.model, structure = posterior.mean(), posterior.structure
        counts = posterior.statistics.count[posterior.prior_layout.placement]
        counts[: structure.layout.rewards] = visits
        self.unit = _spread(posterior, self.model.vector[: len(visits)], visits)
        self.counts = {key: structure.layout.table(counts, key) for key in structure.classes}
        chosen_among = (table for table in structure.classes.values() if table.size > table.outcomes)
        self.barred = any(isinstance(posterior.priors.of(table), LEARN_ALONE) for table in chosen_among)

    def plan(self, price: float) -> Solution:
        """Return the best policy at a price."""
        structure: Any = self.model.structure
        if isinstance(structure, FactoredStructure):
            return plan(self._factored(structure, price))
        rewards = {
            key: means - self._charge(self.counts[key], (1,), price)
            for key, means in self.model.rewards.items()
        }
        return plan(DAMDP(structure, self.model.transitions, rewards))

    def _factored(self, structure: FactoredStructure, price: float) -> FactoredMDP:
        """Return the model with one more reward term for each table that an action indexes."""
        stored, rewards = structure.to_json(), dict(self.model.rewards)
        ranges, keys = dict(structure.reward_range), structure.transition_class | structure.reward_class
        for name, (_, scope) in zip(
            structure.transitions | structure.rewards, stored["transitions"] + stored["rewards"], strict=True
        ):
            acts = [parent.variable >= len(structure.states) for parent in structure.parents(name)]
            if any(acts):
                counts, term = self.counts[keys[name]], f"[doubt {len(rewards)}]"
                visits = counts.sum(-1) if name in structure.states else counts
                rewards[term] = -self._charge(visits, tuple(np.flatnonzero(acts)), price)
                ranges[term] = -self.unit, 0
                stored["rewards"].append([term, scope])
                stored["classes"].append([term, term])
        charged = FactoredStructure.from_json(stored | {"reward_range": ranges})
        return FactoredMDP(charged, self.model.transitions, rewards)

    def _charge(self, visits: np.ndarray, actions: tuple[int, ...], price: float) -> np.ndarray:
        doubt = price / np.sqrt(visits + 0.25) + PROHIBITIVE * self.barred * (visits == 0)
        return self.unit * (doubt - doubt.min(actions, keepdims=True))


def _spread(posterior: Posterior, means: np.ndarray, visits: np.ndarray) -> float:
    """Return the standard deviation of the rewards met and terminal payoffs; or else a range's width."""
    weights = visits + posterior.structure.layout.fixed[: len(visits)]
    squares = posterior.statistics.squares[posterior.prior_layout.placement[: len(visits)]].sum()
    if weights.any():
        squares += weights @ (means - np.average(means, weights=weights)) ** 2
    widths = [high - low for low, high in posterior.structure.reward_range.values()]
    return float(np.sqrt(squares / weights.sum())) if squares > 0 else min(widths)
