"""The marginal likelihood of a posterior's statistics."""

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.checks import is_users
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Block, Declaration, Prior, Priors, Statistics
from bayes_damdp.priors.models.likelihood import log_resolution
from bayes_damdp.priors.protocol import HasEvidence, HasEvidenceByClass, traits_of
from bayes_damdp.priors.support import Support


def log_evidence(counted: Belief, priors: Priors) -> pd.Series:
    """Return the series that `Posterior.log_evidence` describes."""
    prior_layout, parts = counted.prior_layout, list[tuple[Declaration, Block, Prior]]()
    held = dict(zip(prior_layout.blocks, zip(counted.informed(), counted.folded, strict=True), strict=True))
    for prior, classes in priors.groups(prior_layout.layout.classes.values()):
        whole, own = held[block := Block(classes)]
        if own or traits_of(prior).learns in ("classes", "nodes") or isinstance(whole, HasEvidenceByClass):
            parts.append((prior, block, whole))
        else:
            parts += [(prior, one, prior.bind(one)) for one in (Block([table]) for table in classes)]
    _, blocks, bound = zip(*parts, strict=True)
    seen = PriorLayout(
        prior_layout.structure, prior_layout.declared, prior_layout.layout, blocks, bound
    ).divide(counted.statistics)
    evidence = dict[str, float]()
    for (prior, block, one), statistics in zip(parts, seen, strict=True):
        names = [table.name for table in block.classes]
        if isinstance(one, HasEvidenceByClass):
            evidence.update(zip(names, one.log_evidence_by_class(statistics), strict=True))
        elif isinstance(one, HasEvidence):
            evidence[" + ".join(names)] = one.log_evidence(statistics) - _log_resolutions(
                one, block, statistics
            )
        else:
            raise InputError(
                f"{type(prior).__name__} has no closed-form evidence for class {names[0]!r}: "
                "compare models with az.compare instead"
            )
    return pd.Series(evidence, name="log_evidence").rename_axis("class")


def _log_resolutions(prior: Prior, block: Block, seen: Statistics) -> float:
    """Return what to subtract from a prior's log evidence, where it is of discrete rewards, for a density."""
    count, tables = seen.count[: len(seen.histogram)], [one for one in block.classes if one.kind == "reward"]
    if not len(traits_of(prior).values):
        count = count * Support.of(prior, block).whole if tables and is_users(prior) else 0 * count
    return float(count @ np.repeat(list(map(log_resolution, tables)), [table.size for table in tables]))
