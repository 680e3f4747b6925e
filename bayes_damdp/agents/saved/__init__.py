"""A `Learner` as a netCDF file: its agent's declaration as text, and its state and tickets as arrays."""

from bayes_damdp.agents.saved.file import StoredLearner, load, save

__all__ = ["StoredLearner", "load", "save"]
