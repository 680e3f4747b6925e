"""Agents for factored MDPs, which learn along one trajectory that never resets."""

from bayes_damdp.agents.factored.flat import UCRL2, FlatPSRL, FlatSCAL
from bayes_damdp.agents.factored.learner import FactoredLearner
from bayes_damdp.agents.factored.optimistic import DORL, FactoredRmax, FactoredSCAL
from bayes_damdp.agents.factored.protocol import FactoredAgent
from bayes_damdp.agents.factored.psrl import FactoredPSRL, RandomActions

BY_NAME = {
    "psrl": FactoredPSRL,
    "dorl": DORL,
    "scal": FactoredSCAL,
    "rmax": FactoredRmax,
    "flat-psrl": FlatPSRL,
    "ucrl2": UCRL2,
    "flat-scal": FlatSCAL,
    "random": RandomActions,
}

__all__ = [
    "DORL",
    "UCRL2",
    "FactoredAgent",
    "FactoredLearner",
    "FactoredPSRL",
    "FactoredRmax",
    "FactoredSCAL",
    "FlatPSRL",
    "FlatSCAL",
    "RandomActions",
]
