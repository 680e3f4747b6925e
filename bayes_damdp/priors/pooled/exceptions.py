"""Exceptions: the few rows or entries that do not resemble the rest of their class.

Among many that are alike, one that differs hardly moves their spread, and would be pooled away however plain
its own evidence. So each may be an exception, which is expected to be like the rest, but far less firmly.
"""

import numpy as np
from scipy.special import expit, logit

from bayes_damdp.priors.numerics import Array

RAREST = 20
"""In the smallest class, one in so many is an exception."""


def exception_prior(owner: Array) -> np.ndarray:
    """Return the probability that each is an exception, given their classes.

    A class expects under one in all, so a larger one does not find more by luck (Scott and Berger, 2010).
    """
    return 1 / (RAREST + np.bincount(owner)[owner])


def exception_posterior(prior: np.ndarray, log_bayes_factor: Array) -> np.ndarray:
    """Return that probability after data, with the entries along the last axis."""
    return expit(logit(prior) + log_bayes_factor)
