"""The default priors, which learn from each class's data how much its rows and rewards have in common."""

from bayes_damdp.priors.pooled.jackpot import Jackpot
from bayes_damdp.priors.pooled.rewards import PooledRewards
from bayes_damdp.priors.pooled.rows import PooledRows

__all__ = ["Jackpot", "PooledRewards", "PooledRows"]
