"""Moved to `model.graph.nodes`."""

from bayes_damdp.model.graph.nodes import *  # noqa: F403
