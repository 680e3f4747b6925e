"""Planning in factored MDPs, where one stage repeats for ever."""

from bayes_damdp.planning.stationary.measures import bias_span, diameter, factored_span
from bayes_damdp.planning.stationary.policy import FactoredPolicy
from bayes_damdp.planning.stationary.solve import FactoredSolution, evaluate, plan, simulate

__all__ = [
    "FactoredPolicy",
    "FactoredSolution",
    "bias_span",
    "diameter",
    "evaluate",
    "factored_span",
    "plan",
    "simulate",
]
