"""Moved to `model.graph.flat`."""

from bayes_damdp.model.graph.flat import *  # noqa: F403
