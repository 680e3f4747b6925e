"""The marginal likelihood of a posterior's statistics."""

import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.posterior.belief import Belief, PriorLayout
from bayes_damdp.posterior.support import log_resolutions
from bayes_damdp.priors import Block, Priors


def log_evidence(counted: Belief, priors: Priors) -> pd.Series:
    """Return the series that `Posterior.log_evidence` describes."""
    prior_layout, parts = counted.prior_layout, []
    for prior, classes in priors.groups(prior_layout.layout.classes.values()):
        together = getattr(prior, "shares", False) or getattr(prior, "per_node", False)
        parts += [(prior, Block(tables)) for tables in ([classes] if together else [[c] for c in classes])]
    blocks, bound = [block for _, block in parts], [prior.bind(block) for prior, block in parts]
    seen = PriorLayout(
        prior_layout.structure, prior_layout.declared, prior_layout.layout, blocks, bound
    ).divide(counted.statistics)
    evidence = {}
    for (prior, block), one, statistics in zip(parts, bound, seen, strict=True):
        if not hasattr(one, "log_evidence"):
            raise InputError(
                f"{type(prior).__name__} has no closed-form evidence for class {block.classes[0].key!r}: "
                "compare models with az.compare instead"
            )
        evidence[" + ".join(table.key for table in block.classes)] = one.log_evidence(
            statistics
        ) - log_resolutions(one, block, statistics)
    return pd.Series(evidence, name="log_evidence").rename_axis("class")
