"""Priors: each declares its NumPyro model and updates in closed form."""

from bayes_damdp.priors.assignment import Priors
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.categorical import Categorical, Discrete
from bayes_damdp.priors.dirichlet import Dirichlet
from bayes_damdp.priors.known import Known
from bayes_damdp.priors.normal import NormalInverseGamma
from bayes_damdp.priors.protocol import Prior
from bayes_damdp.priors.statistics import Statistics

__all__ = [
    "Block",
    "Categorical",
    "Dirichlet",
    "Discrete",
    "Known",
    "NormalInverseGamma",
    "Prior",
    "Priors",
    "Statistics",
]
