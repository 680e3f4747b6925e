"""The marginal likelihood of a posterior's statistics."""

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.checks import is_users
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Block, Prior, Priors, Statistics
from bayes_damdp.priors.models.likelihood import log_resolution
from bayes_damdp.priors.protocol import HasEvidence, traits_of
from bayes_damdp.priors.support import Support


def log_evidence(counted: Belief, priors: Priors) -> pd.Series:
    """Return the series that `Posterior.log_evidence` describes."""
    prior_layout, parts = counted.prior_layout, []
    informed = {
        block: one
        for block, one, own in zip(prior_layout.blocks, counted.informed(), counted.folded, strict=True)
        if own
    }
    for prior, classes in priors.groups(prior_layout.layout.classes.values()):
        together = traits_of(prior).learns in ("classes", "nodes") or Block(classes) in informed
        parts += [(prior, Block(tables)) for tables in ([classes] if together else [[c] for c in classes])]
    blocks, bound = (
        [block for _, block in parts],
        [informed.get(block) or prior.bind(block) for prior, block in parts],
    )
    seen = PriorLayout(
        prior_layout.structure, prior_layout.declared, prior_layout.layout, blocks, bound
    ).divide(counted.statistics)
    evidence = {}
    for (prior, block), one, statistics in zip(parts, bound, seen, strict=True):
        if not isinstance(one, HasEvidence):
            raise InputError(
                f"{type(prior).__name__} has no closed-form evidence for class {block.classes[0].name!r}: "
                "compare models with az.compare instead"
            )
        evidence[" + ".join(table.name for table in block.classes)] = one.log_evidence(
            statistics
        ) - _log_resolutions(one, block, statistics)
    return pd.Series(evidence, name="log_evidence").rename_axis("class")


def _log_resolutions(prior: Prior, block: Block, seen: Statistics) -> float:
    """Return what to subtract from a prior's log evidence, where it is of discrete rewards, for a density."""
    count, tables = seen.count[: len(seen.histogram)], [one for one in block.classes if one.kind == "reward"]
    if not len(traits_of(prior).values):
        count = count * Support.of(prior, block).whole if tables and is_users(prior) else 0 * count
    return float(count @ np.repeat(list(map(log_resolution, tables)), [table.size for table in tables]))
