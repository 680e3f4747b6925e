"""Planning in factored MDPs, where one stage repeats for ever."""

from bayes_damdp.planning.stationary.measures import bias_span, diameter, factored_span
from bayes_damdp.planning.stationary.policy import FactoredPolicy
from bayes_damdp.planning.stationary.simulation import simulate

__all__ = [
    "FactoredPolicy",
    "bias_span",
    "diameter",
    "factored_span",
    "simulate",
]
