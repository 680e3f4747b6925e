"""Ready-made problems. `plan`, `evaluate` and `run` accept them all."""

from bayes_damdp.problems.catalogue import named, paper_graph
from bayes_damdp.problems.drawn import from_prior
from bayes_damdp.problems.flow import LeakyFlow, leaky_flow
from bayes_damdp.problems.simulator import Simulator
from bayes_damdp.problems.tabular import finite_mdp, river_swim

__all__ = [
    "LeakyFlow",
    "Simulator",
    "finite_mdp",
    "from_prior",
    "leaky_flow",
    "named",
    "paper_graph",
    "river_swim",
]
