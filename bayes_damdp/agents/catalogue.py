"""The built-in agents, by the names that files and the command line give them."""

from bayes_damdp.agents.factored.flat import UCRL2, FlatPSRL, FlatSCAL
from bayes_damdp.agents.factored.optimistic import DORL, FactoredRmax, FactoredSCAL
from bayes_damdp.agents.flat import PSRL
from bayes_damdp.agents.optimistic import Optimistic
from bayes_damdp.agents.psgrl import PSGRL, FactoredPSRL, PosteriorMean
from bayes_damdp.agents.random import Random, RandomActions

AGENTS: dict[str, dict[str, type]] = {
    "episode": {
        "psgrl": PSGRL,
        "psrl": PSRL,
        "mean": PosteriorMean,
        "optimistic": Optimistic,
        "random": Random,
    },
    "step": {
        "psrl": FactoredPSRL,
        "dorl": DORL,
        "scal": FactoredSCAL,
        "rmax": FactoredRmax,
        "flat-psrl": FlatPSRL,
        "ucrl2": UCRL2,
        "flat-scal": FlatSCAL,
        "mean": PosteriorMean,
        "random": RandomActions,
    },
}
"""The agents for each unit of time. The first two are the default."""

BY_CLASS_NAME = {agent.__name__: agent for named in AGENTS.values() for agent in named.values()}
