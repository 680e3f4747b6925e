"""Moved to `model.graph.wiring`."""

from bayes_damdp.model.graph.wiring import *  # noqa: F403
