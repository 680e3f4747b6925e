"""What is known of a problem: one `Network`, built from a graph or from a factored MDP's scopes."""

from bayes_damdp.model.arrays import Array
from bayes_damdp.model.classes import MAX_AXES, MAX_TABLE_CELLS
from bayes_damdp.model.factored.structure import FactoredMDP, FactoredStructure, flat_structure
from bayes_damdp.model.functions.child import ChildModel
from bayes_damdp.model.graph.episodes import Record, Rows
from bayes_damdp.model.graph.nodes import MAX_EDGES, MAX_NODES
from bayes_damdp.model.graph.structure import DAMDP, Structure
from bayes_damdp.model.intervals import Grid, Interval
from bayes_damdp.model.kinds import from_text
from bayes_damdp.model.layout import ByClass, Layout
from bayes_damdp.model.naming import own_key
from bayes_damdp.model.network import Network
from bayes_damdp.model.reachable import Reachable
from bayes_damdp.model.records import Episode, Observations, Steps
from bayes_damdp.model.selection import Selection
from bayes_damdp.model.table_class import Axis, Range, TableClass
from bayes_damdp.model.tables import Tables, checked_table
from bayes_damdp.model.variables import Conditional, Kind, Parent, Variable

__all__ = [
    "DAMDP",
    "MAX_AXES",
    "MAX_EDGES",
    "MAX_NODES",
    "MAX_TABLE_CELLS",
    "Array",
    "Axis",
    "ByClass",
    "ChildModel",
    "Conditional",
    "Episode",
    "FactoredMDP",
    "FactoredStructure",
    "Grid",
    "Interval",
    "Kind",
    "Layout",
    "Network",
    "Observations",
    "Parent",
    "Range",
    "Reachable",
    "Record",
    "Rows",
    "Selection",
    "Steps",
    "Structure",
    "TableClass",
    "Tables",
    "Variable",
    "checked_table",
    "flat_structure",
    "from_text",
    "own_key",
]
