"""The evidence of one table's observations under a posterior's prior for it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Layout, Observations, TableClass
from bayes_damdp.priors import Block, Declaration, Known, NumPyro, Priors, Statistics
from bayes_damdp.priors.statistics import accumulate


class Evidence:
    """A prior bound to one table. A hierarchical prior is then its base."""

    def __init__(self, prior: Declaration, table: TableClass) -> None:
        self._table = table
        self._prior: Any = prior.bind(Block([table]))
        if not hasattr(self._prior, "log_evidence"):
            raise InputError(f"{type(prior).__name__} has no closed-form evidence for class {table.key!r}")
        values = np.asarray(getattr(self._prior, "values", ()), float)
        self._values, self._columns = np.unique(values, return_inverse=True)

    def count(self, observations: Observations, before: Statistics | None = None) -> Statistics:
        """Return the statistics of observations whose cells are counted within the table."""
        if before is None:
            before = Statistics.empty(Layout([self._table]), len(self._values))
        return accumulate(before, observations, self._values)

    def __call__(self, seen: Statistics | Observations) -> float:
        """Return the log marginal likelihood."""
        seen = self.count(seen) if isinstance(seen, Observations) else seen
        return float(self._prior.log_evidence(seen._replace(histogram=seen.histogram[:, self._columns])))


def under_one_prior(prior: Declaration | None, tables: Sequence[TableClass]) -> tuple[list[Evidence], bool]:
    """Return each table's evidence under ``prior`` if it has that for all of them, and whether it has.

    If not, all get the default prior. A `Known` table has none: it would be the same under any hypothesis.
    """
    if prior is not None and not isinstance(prior, Known | NumPyro):
        with suppress(InputError):
            return [Evidence(prior, table) for table in tables], True
    return [Evidence(getattr(Priors(), table.kind), table) for table in tables], False
