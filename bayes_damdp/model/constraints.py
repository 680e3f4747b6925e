"""Moved to `model.factored.constraints`."""

from bayes_damdp.model.factored.constraints import *  # noqa: F403
