"""The noise of the unpooled prior for rewards."""

from numbers import Real
from typing import Any

from bayes_damdp.priors import Block, NormalInverseGamma
from bayes_damdp.structure import TableClass


def has_default_noise(prior: Any) -> bool:
    """Return whether a prior has the wide default noise, which is there to keep an agent exploring."""
    return isinstance(prior, NormalInverseGamma) and prior.scale is None and isinstance(prior.strength, Real)


def default_noise(table: TableClass) -> float:
    return float(NormalInverseGamma().bind(Block([table])).scale[0])
