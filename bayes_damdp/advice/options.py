"""The policies that `recommend` chooses from, and those of a model that is tables."""

from dataclasses import replace
from statistics import median_low
from typing import NamedTuple

import numpy as np

from bayes_damdp.advice.caution import FEW_PRICES, PRICES, Caution
from bayes_damdp.advice.drawn import drawn_values, policy_digest
from bayes_damdp.advice.held_out import HeldOut, Question, hold_out
from bayes_damdp.advice.logged import logged
from bayes_damdp.advice.recommendation import LOW, side, tie
from bayes_damdp.keys import generator
from bayes_damdp.planning import AnyPolicy, Solution, plans_exactly
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary import FactoredPolicy

MOST_DRAWS, FEWEST_DRAWS, DRAWN_ENTRIES = 500, 40, 200_000_000
CHECK_SHARE = 0.25
"""The held-out check needs only a spread, so it makes this share of the draws."""
FEWEST_CHECKS = 16


class Options(NamedTuple):
    """Policies from the boldest to the most cautious, with their ``values`` in the same drawn models.

    Attributes
    ----------
    boldest
        The position of the boldest that the posterior supports.
    usual
        The values of the logged behaviour, which is then the last policy; None if it cannot be listed.
    baseline
        Draws of what must be beaten; None if the log does not say.
    held_out, exact, optimism, contexts
        As in `Recommendation`.
    """

    policies: list[AnyPolicy]
    values: list[np.ndarray]
    boldest: int
    usual: np.ndarray | None
    baseline: np.ndarray | None
    held_out: HeldOut | None
    exact: bool
    optimism: float | None = None
    contexts: int = 0


def table_options(question: Question) -> Options:
    """Return the policies of `Caution` and the logged behaviour, with the held-out check of the boldest."""
    (posterior, log, earned, _, discount, draws, seed), structure = question, question.posterior.structure
    draws = draws or int(np.clip(DRAWN_ENTRIES // structure.layout.size, FEWEST_DRAWS, MOST_DRAWS))
    paid = posterior.statistics.count[posterior.prior_layout.placement[: structure.layout.rewards]]
    caution = Caution(posterior, paid if log is None else log.visits(), discount)
    prices = PRICES if plans_exactly(structure) else FEW_PRICES
    plans = _distinct({price: caution.plan(price) for price in prices})
    completed = posterior.completed_rows()  # what was done in the states that were seen is a biased sample
    behaviour = log and (log if completed is None else logged(structure, completed)).behaviour()
    if discount and isinstance(behaviour, FactoredPolicy):
        behaviour = replace(behaviour, discount=discount)
    policies = [*(solution.policy for solution in plans.values()), *([behaviour] if behaviour else [])]
    values = drawn_values(posterior, policies, draws, seed, discount)
    boldest, usual = _boldest_supported(values[: len(plans)]), values[-1] if behaviour else None
    held_out = hold_out(question, list(plans)[boldest], max(round(CHECK_SHARE * draws), FEWEST_CHECKS))
    exact = all(solution.exact for solution in plans.values())
    return Options(policies, values, boldest, usual, _baseline(usual, earned, draws, seed), held_out, exact)


def _distinct(plans: dict[float, Solution]) -> dict[float, Solution]:
    """Keep one plan of each policy: that at the middle of the prices that give it."""
    prices: dict[str, list[float]] = {}
    for price, solution in plans.items():
        prices.setdefault(policy_digest(solution.policy), []).append(price)
    return {price: plans[price] for price in sorted(map(median_low, prices.values()))}


def _boldest_supported(values: list[np.ndarray]) -> int:
    """From the last, most cautious policy, move to each better one that is no worse with probability 95%."""
    held = len(values) - 1
    for bolder in reversed(range(held)):
        lead = np.asarray(values[bolder] - values[held])
        if lead.mean() > tie(values) and np.quantile(lead, LOW) >= -tie(values):
            held = bolder
    return held


def _baseline(usual: np.ndarray | None, earned: Estimate | None, draws: int, seed: int) -> np.ndarray | None:
    """Return draws of what the logged behaviour is worth.

    They are the posterior's, unless the log earned more than its frequencies explain: its actions then
    depended on more than each node's state, and it is the log's own return that must be beaten.
    """
    if earned is None or (usual is not None and side(earned, earned.standard_error, usual) <= 0):
        return usual
    return generator(seed).normal(earned, earned.standard_error, draws)
