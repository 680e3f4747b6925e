"""Backups, planners, policies and their evaluation."""

from bayes_damdp.planning.policy import Policy
from bayes_damdp.planning.solve import Problem, Solution, evaluate, plan

__all__ = ["Policy", "Problem", "Solution", "evaluate", "plan"]
