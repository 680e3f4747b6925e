"""Moved to `planning.stationary.exact.replanning`."""

from bayes_damdp.planning.stationary.exact.replanning import *  # noqa: F403
