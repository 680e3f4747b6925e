"""From a graph to layers, classes and stages, in NumPy."""

from bayes_damdp.structure.damdp import DAMDP
from bayes_damdp.structure.episodes import Episode, Observations, observe
from bayes_damdp.structure.layout import Layout, TableClass
from bayes_damdp.structure.structure import Structure

__all__ = ["DAMDP", "Episode", "Layout", "Observations", "Structure", "TableClass", "observe"]
