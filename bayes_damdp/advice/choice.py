"""`recommend`: choosing among cautious policies, and checking the choice against the log."""

from dataclasses import replace
from statistics import median_low

import jax
import numpy as np

from bayes_damdp.advice.caution import FEW_PRICES, PRICES, Caution
from bayes_damdp.advice.drawn import drawn_values
from bayes_damdp.advice.functions import recommend_function
from bayes_damdp.advice.held_out import HeldOut, hold_out
from bayes_damdp.advice.logged import logged
from bayes_damdp.advice.recommendation import ERRORS, LOW, Recommendation
from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model import arrays
from bayes_damdp.model.labels import digest
from bayes_damdp.planning import Solution, plans_exactly
from bayes_damdp.planning.solution import Estimate
from bayes_damdp.planning.stationary import FactoredPolicy
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Declaration, Drifting, Known
from bayes_damdp.priors.protocol import traits_of

MOST_DRAWS, FEWEST_DRAWS, DRAWN_ENTRIES = 500, 40, 200_000_000
CHECK_SHARE = 0.25
"""The held-out check needs only a spread, so it makes this share of the draws."""
FEWEST_CHECKS = 16


def recommend(
    posterior: Posterior, *, discount: float | None = None, draws: int | None = None, seed: int = 0
) -> Recommendation:
    """Return a policy that departs from the logged behaviour only as far as the posterior supports.

    The candidates run from the log's commonest actions to the best policy of the mean model, by charging less
    and less for actions that were seldom tried. A bolder one is taken only if it is better with probability
    95%, and the last one taken must beat the logged behaviour in the same way.

    The posterior is then checked twice: against what the log earned, and by choosing a policy on half of the
    log and valuing it on the other half. If either contradicts it, no gain is claimed.

    With an `Interval` or a context, rewards are charged for their uncertainty, and the gain is over what the
    log earned. With a context, ``policy.at(context)`` is the policy to follow.

    Parameters
    ----------
    posterior
        From `fit`, a run or a `Learner`. An agent's default priors, which are hopeful so that it explores,
        are replaced by those of `fit`.
    discount
        For a factored MDP, as in `plan`: values are then discounted totals from the start. What the log
        earned is an average, and so is left out.
    draws
        How many models to draw. By default 500, or as few as 40 where they have millions of entries.
    seed
        For the draws and for the split of the log.

    Returns
    -------
    Recommendation
        The ``policy``, with draws of its ``value`` and ``gain``. It prints as a few sentences.

    Examples
    --------
    >>> structure = bd.problems.river_swim(2, horizon=1).structure
    >>> log = pd.DataFrame({"state": 0, "action": [0, 1] * 60, "reward": [0, 1, 0, 1, 1, 0] * 20})
    >>> advice = bd.recommend(bd.fit(structure, log))
    >>> advice.policy.act(0, {0: 0}), advice.improves
    ({0: 1}, True)
    """
    if not isinstance(posterior, Posterior):
        raise InputError(f"expected a Posterior, as from bd.fit, not {type(posterior).__name__}")
    structure, rows = posterior.structure, posterior.rows
    if structure.real:
        if discount is not None:
            raise InputError("with an Interval or a context, give the discount to plan(posterior.mean())")
        return recommend_function(posterior, draws and arrays.whole(draws, "draws", 2), seed)
    if draws is None:
        draws = int(np.clip(DRAWN_ENTRIES // structure.layout.size, FEWEST_DRAWS, MOST_DRAWS))
    draws = arrays.whole(draws, "draws", 2)
    if any(map(_explores, map(posterior.priors.of, structure.classes.values()))):
        posterior = posterior.with_priors(posterior.priors.exploring(False))
    log = None if rows is None else logged(structure, rows)
    paid = posterior.statistics.count[posterior.prior_layout.placement[: structure.layout.rewards]]
    caution = Caution(posterior, paid if log is None else log.visits(), discount)
    plans = _distinct(
        {price: caution.plan(price) for price in (PRICES if plans_exactly(structure) else FEW_PRICES)}
    )
    behaviour = log.behaviour() if log else None
    if discount and isinstance(behaviour, FactoredPolicy):
        behaviour = replace(behaviour, discount=discount)
    policies = [*(solution.policy for solution in plans.values()), *([behaviour] if behaviour else [])]
    values = drawn_values(posterior, policies, draws, seed, discount)
    exact = all(solution.exact for solution in plans.values())
    if log is None:
        best = _boldest_supported(values)
        return Recommendation(policies[best], values[best], exact=exact)
    # Where the tables drift, the averages of a log say what was, and so cannot check what is.
    steady = not any(isinstance(posterior.priors.of(one), Drifting) for one in structure.classes.values())
    earned = log.earned(_known_rewards(posterior, caution)) if steady and discount in (None, 1) else None
    usual = values[-1] if behaviour else None
    baseline = _baseline(usual, earned, draws, seed)
    gains = values if baseline is None else [value - baseline for value in values]
    boldest = _boldest_supported(values[: len(plans)])
    checks = max(round(CHECK_SHARE * draws), FEWEST_CHECKS)
    held_out = hold_out(posterior, log, list(plans)[boldest], discount, checks, seed) if steady else None
    contradiction = _contradiction(values, usual, earned, held_out)
    supported = np.quantile(gains[boldest], LOW) > np.quantile(gains[-1], LOW) + _tie(values)
    best = boldest if supported and not contradiction else len(policies) - 1
    advice = Recommendation(policies[best], values[best], None, usual, earned, held_out, contradiction, exact)
    advice = replace(
        advice,
        gain=None if baseline is None else gains[best],
        keeps=policies[best] is behaviour,
        gaps=bool(posterior.whole.completions),
    )
    return replace(advice, change=log.change(advice.policy, seed)) if advice.improves else advice


def _explores(prior: Declaration) -> bool:
    """Return whether a prior is in the hopeful form that agents hold."""
    exploring = traits_of(prior).exploring
    return exploring is not None and exploring(False) != prior


def _distinct(plans: dict[float, Solution]) -> dict[float, Solution]:
    """Keep one plan of each policy: that at the middle of the prices that give it."""
    prices: dict[str, list[float]] = {}
    for price, solution in plans.items():
        prices.setdefault(digest(*map(np.asarray, jax.tree.leaves(solution.policy))), []).append(price)
    return {price: plans[price] for price in sorted(map(median_low, prices.values()))}


def _boldest_supported(values: list[np.ndarray]) -> int:
    """From the last, most cautious policy, move to each bolder one that is better with probability 95%."""
    held = len(values) - 1
    for bolder in reversed(range(held)):
        if np.quantile(np.asarray(values[bolder] - values[held]), LOW) > _tie(values):
            held = bolder
    return held


def _tie(values: list[np.ndarray]) -> float:
    """Return the difference between two values that may be only rounding."""
    return 1e-9 * float(np.abs(np.median(np.asarray(values), 1)).min())


def _known_rewards(posterior: Posterior, caution: Caution) -> np.ndarray:
    """Return each reward entry's value where its prior is `Known`, and otherwise NaN."""
    layout = posterior.structure.layout
    known = [isinstance(posterior.priors.of(table), Known) for table in layout.classes.values()]
    return np.where(
        np.repeat(known, np.diff(layout.edges))[: layout.rewards],
        caution.model.vector[: layout.rewards],
        np.nan,
    )


def _baseline(usual: np.ndarray | None, earned: Estimate | None, draws: int, seed: int) -> np.ndarray | None:
    """Return draws of what the logged behaviour is worth.

    They are the posterior's, unless the log earned more than its frequencies explain: its actions then
    depended on more than each node's state, and it is the log's own return that must be beaten.
    """
    if earned is None or (usual is not None and _side(earned, earned.standard_error, usual) <= 0):
        return usual
    return generator(seed).normal(earned, earned.standard_error, draws)


def _contradiction(
    values: list[np.ndarray], usual: np.ndarray | None, earned: Estimate | None, held_out: HeldOut | None
) -> str | None:
    """Return which check contradicts the posterior, if one does."""
    if earned is not None:
        sides = [_side(earned, earned.standard_error, value) for value in values]
        if min(sides) > 0 or (usual is not None and sides[-1] < 0):
            return "logged"
    return "held out" if held_out is not None and _side(*held_out) < 0 else None


def _side(estimate: float, standard_error: float, draws: np.ndarray) -> int:
    """Return 1 if an estimate lies clearly above some draws, -1 if clearly below, and otherwise 0."""
    low, high = np.quantile(np.asarray(draws), [LOW, 1 - LOW])
    margin = ERRORS * standard_error + _tie([draws])
    return int(estimate > high + margin) - int(estimate < low - margin)
