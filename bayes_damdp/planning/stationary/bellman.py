"""Moved to `planning.stationary.exact.bellman`."""

from bayes_damdp.planning.stationary.exact.bellman import *  # noqa: F403
