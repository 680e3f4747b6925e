"""Plots. Each function returns a matplotlib figure and changes no global setting."""

from bayes_damdp.diagnostics.plot.learning import concentration, regret
from bayes_damdp.diagnostics.plot.network import graph

__all__ = ["concentration", "graph", "regret"]
