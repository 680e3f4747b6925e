"""Posteriors: fitting, drawing, storing, and export to ArviZ."""

from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.fitting import fit, load_posterior, starting_from
from bayes_damdp.posterior.posterior import Posterior, from_dataset

__all__ = ["Belief", "Posterior", "fit", "from_dataset", "load_posterior", "starting_from"]
