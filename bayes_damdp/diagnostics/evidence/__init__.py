"""Whether the structure is right: Bayes factors for sharing and for edges, and a ranking of candidates."""

from bayes_damdp.diagnostics.evidence.members import sharing
from bayes_damdp.diagnostics.evidence.parents import edges, missing_edges
from bayes_damdp.diagnostics.evidence.ranking import check_candidates, rank_structures

__all__ = ["check_candidates", "edges", "missing_edges", "rank_structures", "sharing"]
