"""Agents, and the ask-and-tell shell around them."""

from bayes_damdp.agents.flat import PSRL
from bayes_damdp.agents.learner import Learner
from bayes_damdp.agents.optimistic import Optimistic
from bayes_damdp.agents.protocol import Agent
from bayes_damdp.agents.psgrl import PSGRL, PosteriorMean
from bayes_damdp.agents.random import Random

BY_NAME = {"psgrl": PSGRL, "psrl": PSRL, "mean": PosteriorMean, "optimistic": Optimistic, "random": Random}

__all__ = ["PSGRL", "PSRL", "Agent", "Learner", "Optimistic", "PosteriorMean", "Random"]
