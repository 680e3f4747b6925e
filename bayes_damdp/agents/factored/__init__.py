"""Agents for factored MDPs, which learn along one trajectory that never resets."""

from bayes_damdp.agents.factored.flat import UCRL2, FlatPSRL, FlatSCAL
from bayes_damdp.agents.factored.optimistic import DORL, FactoredRmax, FactoredSCAL
from bayes_damdp.agents.factored.policy import ComputedPolicy
from bayes_damdp.agents.psgrl import FactoredPSRL
from bayes_damdp.agents.random import RandomActions

__all__ = [
    "DORL",
    "UCRL2",
    "ComputedPolicy",
    "FactoredPSRL",
    "FactoredRmax",
    "FactoredSCAL",
    "FlatPSRL",
    "FlatSCAL",
    "RandomActions",
]
