"""The marginal likelihood of one table's observations: what parent sets, edges and sharing are weighed by."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import cast

import numpy as np
from scipy.special import gammaln

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import Layout, Observations, TableClass
from bayes_damdp.priors import Block, Declaration, Dirichlet, Prior, Statistics
from bayes_damdp.priors.draw import as_draw
from bayes_damdp.priors.protocol import Folding, HasEvidence, HasEvidenceByClass, HostSampler, traits_of
from bayes_damdp.priors.statistics import accumulate

LONGEST_LOOKUP = 2**23
AT_ONCE = 5000
"""About how many entries are weighed together."""


class Evidence:
    """A prior bound to one table. A hierarchical prior is then its base.

    Attributes
    ----------
    concentration
        The rows of pseudo-counts if the prior is a `Dirichlet`, and otherwise None.
    in_batches
        Whether `log_evidences` can weigh it together with others.
    """

    def __init__(self, declaration: Declaration, table: TableClass) -> None:
        self.declaration, self.table, self.prior = declaration, table, declaration.bind(Block([table]))
        if not isinstance(self.prior, HasEvidence) or (
            isinstance(self.prior, Folding) and self.prior.empty()
        ):
            raise InputError(f"{type(declaration).__name__} has no closed-form evidence for {table.name!r}")
        self._log_evidence, self.in_batches = (
            self.prior.log_evidence,
            isinstance(self.prior, HasEvidenceByClass),
        )
        listed = np.asarray(traits_of(self.prior).values, float)
        self._values, self._columns = np.unique(listed, return_inverse=True)
        self.concentration = self.prior.concentration[0] if isinstance(self.prior, Dirichlet) else None
        self._symmetric = self.concentration is not None and not np.ptp(self.concentration)

    def count(self, observations: Observations, before: Statistics | None = None) -> Statistics:
        """Return the statistics of observations whose cells are counted within the table."""
        return accumulate(before or self._unobserved, observations, self._values)

    def __call__(self, seen: Statistics) -> float:
        """Return the log marginal likelihood."""
        if self.concentration is not None:
            return float(self.of_counts(seen.count[None])[0])
        return float(self._log_evidence(seen._replace(histogram=seen.histogram[:, self._columns])))

    def of_counts(self, counts: np.ndarray) -> np.ndarray:
        """Return the log marginal likelihood of each row of ``counts``, a flat table of transitions."""
        if (rows := self.concentration) is None:
            return log_evidences((self, self.counted(one)) for one in counts)
        totals = np.einsum("ijk->ij", counts.reshape(-1, *rows.shape))
        if self._symmetric and (length := 1 << int(totals.max()).bit_length()) <= LONGEST_LOOKUP:
            each, all_of = _log_rising(rows[0, 0], length), _log_rising(rows[0].sum(), length)
            return each.take(counts).sum(1) - all_of.take(totals).sum(1)
        entries, sums = np.where(rows > 0, rows, 1).ravel(), rows.sum(1)
        found = (gammaln(entries + counts) - gammaln(entries)).sum(1)
        found -= (gammaln(sums + totals) - gammaln(sums)).sum(1)
        return np.where(counts[:, rows.ravel() == 0].any(1), -np.inf, found)

    def counted(self, counts: np.ndarray) -> Statistics:
        """Return the statistics of a flat table of transitions."""
        return self._unobserved._replace(count=counts)

    def given(self, counts: np.ndarray) -> Prior:
        """Return the posterior after a flat table of transitions."""
        return self.prior.update(self.counted(counts))

    def draw(self, counts: np.ndarray, rng: np.random.Generator, draws: int) -> np.ndarray:
        """Return flat tables from that posterior, one per row."""
        if isinstance(posterior := self.given(counts), HostSampler):
            return np.asarray(posterior.sample_many(rng, draws).cells)
        return np.array(
            [as_draw(posterior.sample(as_key(seed))).cells for seed in rng.integers(2**31, size=draws)]
        )

    @cached_property
    def _unobserved(self) -> Statistics:
        return Statistics.empty(Layout([self.table]), len(self._values))


type Case = tuple[Evidence, Statistics]


def log_evidences(cases: Iterable[Case]) -> np.ndarray:
    """Return the log marginal likelihood of each table's statistics, many at a time where the prior can."""
    found, waiting = list[float](), defaultdict[object, dict[int, Case]](dict)

    def weigh(alike: dict[int, Case]) -> None:
        evidences, seen = zip(*alike.values(), strict=True)
        prior = evidences[0].declaration.bind(Block([one.table for one in evidences]))
        joined = Statistics(*map(np.concatenate, zip(*seen, strict=True)))
        for at, value in zip(
            alike, cast(HasEvidenceByClass, prior).log_evidence_by_class(joined), strict=True
        ):
            found[at] = value

    for at, (evidence, seen) in enumerate(cases):
        if not evidence.in_batches:
            found.append(evidence(seen))
            continue
        found.append(np.nan)
        waiting[key := (id(evidence.declaration), evidence.table.shape)][at] = evidence, seen
        if len(waiting[key]) * evidence.table.size >= AT_ONCE:
            weigh(waiting.pop(key))
    for alike in waiting.values():
        weigh(alike)
    return np.array(found)


@lru_cache(maxsize=32)
def _log_rising(start: float, length: int) -> np.ndarray:
    """Return log Γ(start + n) - log Γ(start) for each n below ``length``. A look-up is far faster."""
    return gammaln(start + np.arange(length)) - gammaln(start)
