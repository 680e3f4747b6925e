"""Backups, planners, policies and their evaluation."""

from bayes_damdp.planning.compiled import (
    AnyPolicy,
    CompiledPlan,
    compiled_plan,
    first_plan,
    plans_exactly,
    random_policy,
)
from bayes_damdp.planning.evaluation import evaluate, evaluate_in
from bayes_damdp.planning.finite.policy import Policy, StochasticPolicy
from bayes_damdp.planning.problem import Problem
from bayes_damdp.planning.solution import Solution
from bayes_damdp.planning.solve import plan, plan_many

__all__ = [
    "AnyPolicy",
    "CompiledPlan",
    "Policy",
    "Problem",
    "Solution",
    "StochasticPolicy",
    "compiled_plan",
    "evaluate",
    "evaluate_in",
    "first_plan",
    "plan",
    "plan_many",
    "plans_exactly",
    "random_policy",
]
