"""Ready-made problems. `plan`, `evaluate` and `run` accept them all."""

from bayes_damdp.environments.changing import Changing
from bayes_damdp.environments.gym import from_gymnasium, to_gymnasium
from bayes_damdp.environments.simulator import Simulator, as_simulator
from bayes_damdp.problems.catalogue import named, paper_graph
from bayes_damdp.problems.drawn import from_prior
from bayes_damdp.problems.flow import LeakyFlow, leaky_flow
from bayes_damdp.problems.hard import cycles, jao
from bayes_damdp.problems.machines import ippc_sysadmin, paper_sysadmin, ring, sysadmin, three_legs
from bayes_damdp.problems.rddl import from_rddl
from bayes_damdp.problems.reading import ProblemFile, is_file, load
from bayes_damdp.problems.tabular import finite_mdp, river_swim
from bayes_damdp.problems.writing import save

__all__ = [
    "Changing",
    "LeakyFlow",
    "ProblemFile",
    "Simulator",
    "as_simulator",
    "cycles",
    "finite_mdp",
    "from_gymnasium",
    "from_prior",
    "from_rddl",
    "ippc_sysadmin",
    "is_file",
    "jao",
    "leaky_flow",
    "load",
    "named",
    "paper_graph",
    "paper_sysadmin",
    "ring",
    "river_swim",
    "save",
    "sysadmin",
    "three_legs",
    "to_gymnasium",
]
