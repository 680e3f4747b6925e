"""Policies that pay for departing from what was observed.

An action tried n times is known to about 1 / √n. Each is charged that, less the charge of the action tried
most in the same state, so a policy goes from the best in the mean model to the commonest in the log as the
price rises. Under a prior that learns each entry alone, an action never tried is worth whatever the prior
guessed, and is not taken at any price.
"""

import numpy as np

from bayes_damdp.model import ByClass, FactoredMDP, FactoredStructure
from bayes_damdp.planning import Solution, plan, plan_many
from bayes_damdp.planning.problem import no_discount
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors.protocol import traits_of

PRICES = (0, 1 / 16, 1 / 4, 1, 4, 16, 256)
"""In standard deviations of a reward."""
FEW_PRICES = (0, 1, 256)
"""For problems that take long to plan."""
PROHIBITIVE = 1e6


class Caution:
    """A posterior's mean model, and what each action's want of observations costs in it.

    ``visits`` counts each reward entry's visits, which a log shows even where it has no rewards.
    """

    def __init__(self, posterior: Posterior, visits: np.ndarray, discount: float | None) -> None:
        self.discount = discount
        self.model, structure = posterior.mean(), posterior.structure
        counts = posterior.statistics.count[posterior.prior_layout.placement]
        counts[: structure.layout.rewards] = visits
        self.unit = _spread(posterior, self.model.vector[: len(visits)], visits)
        self.counts, tables = counts, structure.layout.classes.values()
        chosen_among = (table for table in tables if table.size > table.outcomes)
        self.barred = any(traits_of(posterior.priors.of(table)).learns == "entry" for table in chosen_among)

    def plan(self, price: float) -> Solution:
        """Return the best policy at a price."""
        if isinstance(structure := self.model.structure, FactoredStructure):
            return plan(self._with_terms(structure, price), discount=self.discount)
        no_discount(self.discount)
        # A node's reward table has every choice that it can make, so the charge goes there.
        layout, vector = structure.layout, self.model.vector.copy()
        for table in layout.classes.values():
            if table.kind == "reward":
                charge = self._charge(layout.table(self.counts, table.signature), (-1,), price)
                span = layout.span(table.signature)
                vector[span] -= charge.ravel() * ~layout.fixed[span]
        return plan_many(structure, vector[None])[0]

    def _with_terms(self, structure: FactoredStructure, price: float) -> FactoredMDP:
        """Return the model with one more reward term for each table that an action indexes."""
        stored, rewards = structure.to_json(), dict(ByClass.portable(self.model.rewards))
        ranges = dict(stored["reward_range"])
        for one, (_, scope) in zip(
            structure.conditionals, stored["rewards"] + stored["transitions"], strict=True
        ):
            if acts := [at for at, parent in enumerate(one.parents) if parent.variables[0].role == "action"]:
                counts, term = structure.layout.table(self.counts, one.signature), f"[doubt {len(rewards)}]"
                visits = counts.sum(-1) if one.kind == "transition" else counts
                rewards[term], ranges[term] = -self._charge(visits, tuple(acts), price), (-self.unit, 0)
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
