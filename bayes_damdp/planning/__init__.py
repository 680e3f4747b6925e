"""Backups, planners, policies and their evaluation."""

from bayes_damdp.planning.compiled import (
    AnyPolicy,
    CompiledPlan,
    compiled_plan,
    first_plan,
    plans_exactly,
    random_policy,
)
from bayes_damdp.planning.finite.evaluation import evaluate, evaluate_many
from bayes_damdp.planning.finite.policy import Policy, StochasticPolicy
from bayes_damdp.planning.problem import Problem
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.solve import plan

__all__ = [
    "AnyPolicy",
    "CompiledPlan",
    "Policy",
    "Problem",
    "Solution",
    "StochasticPolicy",
    "compiled_plan",
    "evaluate",
    "evaluate_many",
    "first_plan",
    "plan",
    "plans_exactly",
    "random_policy",
]
