"""Factored MDPs from RDDL: `parsing` reads the files, `grounding` folds the non-fluents into `expressions`,
and `building` makes their `tables` a model.
"""

from bayes_damdp.problems.rddl.building import from_rddl, read_rddl

__all__ = ["from_rddl", "read_rddl"]
