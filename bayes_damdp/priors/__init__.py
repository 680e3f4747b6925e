"""Priors: each declares its NumPyro model and knows how to update it."""

from bayes_damdp.priors.assignment import Priors
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.chains import Chains, NotConverged
from bayes_damdp.priors.draw import Draw, Labelled
from bayes_damdp.priors.drift.drifting import Drifting
from bayes_damdp.priors.models.declarations import Model, NumPyro
from bayes_damdp.priors.pooled import Jackpot, PooledRewards, PooledRows
from bayes_damdp.priors.protocol import Declaration, Prior, Traits
from bayes_damdp.priors.regressions.coefficients import Coefficients
from bayes_damdp.priors.regressions.regression import Regression
from bayes_damdp.priors.smooth.smooth import Smooth
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.categorical import Categorical, Discrete
from bayes_damdp.priors.tables.centred import Centred
from bayes_damdp.priors.tables.dirichlet import Dirichlet
from bayes_damdp.priors.tables.hierarchical import Hierarchical
from bayes_damdp.priors.tables.known import Known
from bayes_damdp.priors.tables.normal import Normal, NormalInverseGamma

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
    "Drifting",
    "Hierarchical",
    "Jackpot",
    "Known",
    "Labelled",
    "Model",
    "Normal",
    "NormalInverseGamma",
    "NotConverged",
    "NumPyro",
    "PooledRewards",
    "PooledRows",
    "Prior",
    "Priors",
    "Regression",
    "Smooth",
    "Statistics",
    "Traits",
]
