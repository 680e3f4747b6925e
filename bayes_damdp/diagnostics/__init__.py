"""Checks, plots and reports."""

from bayes_damdp.diagnostics import plot
from bayes_damdp.diagnostics.regret import summary
from bayes_damdp.diagnostics.run_report import report

__all__ = ["plot", "report", "summary"]
