"""Agents, and the ask-and-tell shell around them."""

from bayes_damdp.agents import factored
from bayes_damdp.agents.context import Context
from bayes_damdp.agents.flat import PSRL
from bayes_damdp.agents.learner import Learner
from bayes_damdp.agents.optimistic import Optimistic
from bayes_damdp.agents.protocol import (
    Agent,
    ApproximateAgent,
    BayesianAgent,
    PausingAgent,
    PreciseAgent,
    ReplanningAgent,
    ReportingAgent,
)
from bayes_damdp.agents.psgrl import PSGRL, PosteriorMean
from bayes_damdp.agents.random import Random
from bayes_damdp.agents.tickets import Ticket

__all__ = [
    "PSGRL",
    "PSRL",
    "Agent",
    "ApproximateAgent",
    "BayesianAgent",
    "Context",
    "Learner",
    "Optimistic",
    "PausingAgent",
    "PosteriorMean",
    "PreciseAgent",
    "Random",
    "ReplanningAgent",
    "ReportingAgent",
    "Ticket",
    "factored",
]
