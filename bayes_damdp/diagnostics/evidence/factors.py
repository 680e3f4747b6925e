"""What the tables of Bayes factors have in common.

A Bayes factor against a true hypothesis has expectation 1 under that hypothesis's prior, whatever policy
collected the data. So, by Markov's inequality, the chance that any of ``n`` of them exceeds
``n / false_alarms`` is at most ``false_alarms``. That is the bar for a finding here.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import cast

import jax
import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.draws import fraction
from bayes_damdp.diagnostics.strata import strata
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Network, Observations, Steps, TableClass
from bayes_damdp.posterior.parents.evidence import Evidence, log_evidences
from bayes_damdp.priors import Block, Declaration, Known, Priors, Regression, Smooth, Statistics
from bayes_damdp.priors.rows import Folded, ObservedRows
from bayes_damdp.priors.smooth.conjugate import BasisRegression

type Counted = Statistics | Folded


def observed_by(structure: Network, episodes: Episode | Steps) -> dict[str, ObservedRows]:
    """Return by signature a column of observations per member, with cells counted within the class or -1."""
    (cells, values), own = structure.observe(episodes), dict[str, list[int]]()
    for at, conditional in enumerate(structure.conditionals):
        own.setdefault(conditional.signature, []).append(at)
    inputs, time = structure.inputs(episodes), np.broadcast_to(0, cells.shape)
    return {
        key: ObservedRows(
            np.maximum(cells[:, at] - structure.layout.offsets[key], -1),
            values[:, at],
            time[:, : len(at)],
            time[:, : len(at)],
            inputs[:, at],
        )
        for key, at in own.items()
    }


def columns[Seen: (Observations, ObservedRows)](seen: Seen, which: np.integer | slice | np.ndarray) -> Seen:
    """Return the observations of some of a class's members."""
    return jax.tree.map(lambda part: part[:, which], seen)


def exchangeable(table: TableClass, seen: ObservedRows) -> Observations:
    """Return observations whose values, within a cell, are alike for all members that share their table.

    With real inputs, they are the errors from one `Smooth` fit to all members, in cells of similar inputs.
    """
    if not table.real:
        return Observations(seen.cell, seen.value)
    cell, value = np.full(seen.cell.shape, -1), np.zeros(seen.cell.shape)
    if (known := (seen.cell >= 0) & ~np.isnan(seen.value)).any():
        rows, prior = ObservedRows(*(np.asarray(part)[known] for part in seen)), Smooth().bind(Block([table]))
        at = table.at(rows.cell, rows.inputs) | {"time": rows.time}
        fitted = replace(prior, own=prior.counted(prior.own, rows))
        cell[known], value[known] = (
            strata(table, at),
            rows.value - fitted.expected().distribution(table, at).mean,
        )
    return Observations(cell, value)


class ClassEvidence:
    """The marginal likelihood of some of a class's observations, under a prior over tables or functions.

    Attributes
    ----------
    own_prior
        False if the prior that was given has none, and the default stands in.
    """

    def __init__(self, prior: Declaration, table: TableClass) -> None:
        self._of: Evidence | BasisRegression
        if not table.real:
            (self._of,), self.own_prior = under_one_prior(prior, [table])
            return
        self._of, self.own_prior = Smooth().bind(Block([table])), False
        with suppress(InputError):
            if isinstance(prior, Smooth | Regression) and isinstance(
                own := prior.bind(Block([table])), BasisRegression
            ):
                own.log_evidence()
                self._of, self.own_prior = own, True

    def count(self, seen: ObservedRows, before: Counted | None = None) -> Counted:
        """Return the prior's statistics of some columns of observations, and of those ``before``."""
        if isinstance(self._of, Evidence):
            return self._of.count(Observations(seen.cell, seen.value), cast(Statistics | None, before))
        flat = jax.tree.map(lambda part: part.reshape(seen.cell.size, *part.shape[seen.cell.ndim :]), seen)
        return self._of.counted(cast(Folded, before or self._of.own), flat)

    def of_each(self, counted: Iterable[Counted]) -> np.ndarray:
        """Return the log marginal likelihoods."""
        if isinstance(prior := self._of, Evidence):
            return log_evidences((prior, cast(Statistics, one)) for one in counted)
        return np.array([replace(prior, own=cast(Folded, one)).log_evidence() for one in counted])


def under_one_prior(prior: Declaration, tables: Sequence[TableClass]) -> tuple[list[Evidence], bool]:
    """Return each table's evidence under ``prior`` if it has that for all of them, and whether it has.

    If not, all get the default prior. A `Known` table has none: it would be the same under any hypothesis.
    """
    if not isinstance(prior, Known):
        with suppress(InputError):
            return [Evidence(prior, table) for table in tables], True
    return [Evidence(Priors().of(table), table) for table in tables], False


def bar_for(tests: int, false_alarms: float) -> float:
    """Return the log Bayes factor that a finding must pass."""
    return float(np.log(max(tests, 1) / fraction(false_alarms, "false_alarms")))


def ranked(
    rows: Sequence[tuple[object, ...]], index: list[str], types: Mapping[str, type], bar: float
) -> pd.DataFrame:
    """Return rows of labels and values as a table, with the largest factor first."""
    table = pd.DataFrame(rows, columns=[*index, *types], dtype=object).astype(types).set_index(index)
    table.attrs["bar"] = bar
    return table.iloc[np.argsort(-weakest(table).to_numpy(), kind="stable")]


def weakest(table: pd.DataFrame) -> pd.Series:
    """Return the least of each row's log Bayes factors, which is what must pass the bar."""
    return table.filter(["log_bayes_factor", "by_order"]).min(axis=1)
