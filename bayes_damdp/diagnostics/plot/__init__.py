"""Plots. Each function returns a matplotlib figure and changes no global setting.

One that has the name of a function in `diagnostics` draws what that function returns.
"""

from bayes_damdp.diagnostics.plot.checks import (
    calibration,
    decision,
    factored_decision,
    mean_rewards,
    predictive_checks,
)
from bayes_damdp.diagnostics.plot.factors import edges, rank_structures, sharing
from bayes_damdp.diagnostics.plot.grids import sweep
from bayes_damdp.diagnostics.plot.learning import concentration, regret
from bayes_damdp.diagnostics.plot.network import graph, policy
from bayes_damdp.diagnostics.plot.owed import regret_by_class
from bayes_damdp.diagnostics.plot.tables import transitions
from bayes_damdp.diagnostics.plot.theory import coverage, intervals, regret_growth

__all__ = [
    "calibration",
    "concentration",
    "coverage",
    "decision",
    "edges",
    "factored_decision",
    "graph",
    "intervals",
    "mean_rewards",
    "policy",
    "predictive_checks",
    "rank_structures",
    "regret",
    "regret_by_class",
    "regret_growth",
    "sharing",
    "sweep",
    "transitions",
]
