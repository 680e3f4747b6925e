"""From a graph to layers, classes and stages, in NumPy."""

from bayes_damdp.model.damdp import DAMDP
from bayes_damdp.model.episodes import Episode, Observations, Steps, observe
from bayes_damdp.model.factored import FactoredStructure
from bayes_damdp.model.factored_mdp import FactoredMDP
from bayes_damdp.model.layout import Layout, TableClass
from bayes_damdp.model.structure import Structure

__all__ = [
    "DAMDP",
    "Episode",
    "FactoredMDP",
    "FactoredStructure",
    "Layout",
    "Observations",
    "Steps",
    "Structure",
    "TableClass",
    "observe",
]
