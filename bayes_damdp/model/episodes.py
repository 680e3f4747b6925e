"""Moved to `model.graph.episodes`."""

from bayes_damdp.model.graph.episodes import *  # noqa: F403
