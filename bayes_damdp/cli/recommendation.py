"""A recommendation as the figures that ``fit --json`` prints. It is imported only once the command runs."""

import numpy as np

from bayes_damdp.advice import Recommendation
from bayes_damdp.advice.recommendation import LOW
from bayes_damdp.keys import generator
from bayes_damdp.planning.solution import Estimates


def figures(advice: Recommendation) -> dict[str, object]:
    """Return the verdict and the figures that it has."""
    facts: dict[str, object] = {
        "verdict": advice.sentences()[0],
        "sentences": advice.sentences(),
        "improves": advice.improves,
        "contradiction": advice.contradiction,
        "planned_exactly": advice.exact,
        "value": _interval(advice.value),
    }
    if advice.gain is not None:
        facts["gain"] = _gain(advice.gain)
    if advice.behaviour is not None:
        facts["value_of_logged_policy"] = _interval(advice.behaviour)
    if (earned := advice.logged) is not None:
        unit = advice.policy.period.split()[-1]
        facts[f"logged_reward_per_{unit}"] = float(earned)
        if not advice.contradiction:
            usual = generator(1).normal(earned, earned.standard_error, len(advice.value))
            facts["gain_over_logged_reward"] = _gain(advice.value - usual)
    if advice.held_out is not None:
        facts["held_out"] = advice.held_out._asdict() | {"expected": _interval(advice.held_out.expected)}
    if isinstance(advice.value, Estimates):
        facts["simulation_error_per_draw"] = advice.value.standard_error
    return facts


def _gain(draws: np.ndarray) -> dict[str, float]:
    return _interval(draws) | {"probability_positive": float((draws > 0).mean())}


def _interval(draws: np.ndarray) -> dict[str, float]:
    low, high = np.quantile(np.asarray(draws), [LOW, 1 - LOW])
    return {"mean": float(draws.mean()), "5%": low, "95%": high}
