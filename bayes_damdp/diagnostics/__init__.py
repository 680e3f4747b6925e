"""Checks, plots and reports."""

from bayes_damdp.diagnostics import plot
from bayes_damdp.diagnostics.attribution import regret_by_class
from bayes_damdp.diagnostics.classes import learned
from bayes_damdp.diagnostics.evidence import edges, rank_structures, sharing
from bayes_damdp.diagnostics.growth import regret_growth
from bayes_damdp.diagnostics.parents import edge_history, uncertain_edges
from bayes_damdp.diagnostics.predictive import predictive_checks
from bayes_damdp.diagnostics.regret import differences, summary
from bayes_damdp.diagnostics.reports import report
from bayes_damdp.diagnostics.safety import Decision, decision
from bayes_damdp.diagnostics.sbc import calibration
from bayes_damdp.diagnostics.widths import coverage, intervals

__all__ = [
    "Decision",
    "calibration",
    "coverage",
    "decision",
    "differences",
    "edge_history",
    "edges",
    "intervals",
    "learned",
    "plot",
    "predictive_checks",
    "rank_structures",
    "regret_by_class",
    "regret_growth",
    "report",
    "sharing",
    "summary",
    "uncertain_edges",
]
