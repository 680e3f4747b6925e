"""Moved to `model.graph.structure`."""

from bayes_damdp.model.graph.structure import *  # noqa: F403
