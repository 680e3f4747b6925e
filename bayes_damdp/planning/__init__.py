"""Backups, planners, policies and their evaluation."""

from bayes_damdp.planning.finite.evaluation import evaluate
from bayes_damdp.planning.finite.policy import Policy, StochasticPolicy
from bayes_damdp.planning.problem import Problem
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.solve import plan, plans_exactly

__all__ = ["Policy", "Problem", "Solution", "StochasticPolicy", "evaluate", "plan", "plans_exactly"]
