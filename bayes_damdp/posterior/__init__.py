"""Posteriors: fitting, drawing, storing, and export to ArviZ."""

from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.posterior import Posterior, fit, load_posterior, starting_from

__all__ = ["Belief", "Posterior", "fit", "load_posterior", "starting_from"]
