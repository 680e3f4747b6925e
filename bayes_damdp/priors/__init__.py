"""Priors: each declares its NumPyro model and knows how to update it."""

from bayes_damdp.priors.assignment import Priors
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.categorical import Categorical, Discrete
from bayes_damdp.priors.centred import Centred
from bayes_damdp.priors.chains import Chains, NotConverged
from bayes_damdp.priors.coefficients import Coefficients
from bayes_damdp.priors.dirichlet import Dirichlet
from bayes_damdp.priors.draw import Draw, Labelled
from bayes_damdp.priors.hierarchical import Hierarchical
from bayes_damdp.priors.inferred import NumPyro
from bayes_damdp.priors.known import Known
from bayes_damdp.priors.normal import Normal, NormalInverseGamma
from bayes_damdp.priors.pooled import Jackpot, PooledRewards, PooledRows
from bayes_damdp.priors.protocol import Declaration, Prior
from bayes_damdp.priors.regression import Regression
from bayes_damdp.priors.statistics import Statistics

__all__ = [
    "Block",
    "Categorical",
    "Centred",
    "Chains",
    "Coefficients",
    "Declaration",
    "Dirichlet",
    "Discrete",
    "Draw",
    "Hierarchical",
    "Jackpot",
    "Known",
    "Labelled",
    "Normal",
    "NormalInverseGamma",
    "NotConverged",
    "NumPyro",
    "PooledRewards",
    "PooledRows",
    "Prior",
    "Priors",
    "Regression",
    "Statistics",
]
