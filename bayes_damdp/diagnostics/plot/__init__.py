"""Plots. One that has the name of a function in `diagnostics` draws what that function returns.

Each returns a matplotlib figure, and follows the current matplotlib style: its colours, its fonts and the
width of ``figure.figsize``. Panels stand side by side as far as that width allows.

Each takes ``ax``. A figure or a subfigure gets all the panels, and a list of axes gets one panel each. A
single axes gets the first panel, which is the main one.
"""

from bayes_damdp.diagnostics.plot.checks import calibration, predictive_checks
from bayes_damdp.diagnostics.plot.decisions import decision, regret_by_class
from bayes_damdp.diagnostics.plot.factors import edges, rank_structures, sharing
from bayes_damdp.diagnostics.plot.learning import concentration, regret, sweep
from bayes_damdp.diagnostics.plot.network import actions, graph, policy
from bayes_damdp.diagnostics.plot.parents import edge_probabilities, sharpening
from bayes_damdp.diagnostics.plot.tables import mean_rewards, transitions
from bayes_damdp.diagnostics.plot.theory import coverage, intervals, regret_growth

__all__ = [
    "actions",
    "calibration",
    "concentration",
    "coverage",
    "decision",
    "edge_probabilities",
    "edges",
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
    "sharpening",
    "sweep",
    "transitions",
]
