"""Moved to `planning.stationary.approximate.fitted`."""

from bayes_damdp.planning.stationary.approximate.fitted import *  # noqa: F403
