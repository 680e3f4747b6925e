"""Whether the members of a class really share their table."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.draws import episodes_of
from bayes_damdp.diagnostics.evidence.factors import (
    ClassEvidence,
    Counted,
    bar_for,
    columns,
    exchangeable,
    observed_by,
    ranked,
)
from bayes_damdp.diagnostics.evidence.order import Thresholds
from bayes_damdp.diagnostics.strata import has_numbers
from bayes_damdp.model import Observations
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors.rows import ObservedRows

MAX_ROUNDS = 20
"""How many times a class is weighed again. Whatever is then still over the bar is named too."""


def sharing(posterior: Posterior, *, false_alarms: float = 0.05) -> pd.DataFrame:
    """Weigh, for each node of each shared class, a table of its own against the class's table.

    The node with the largest factor over the bar is named and set aside, and the others are weighed
    again, so that one odd node does not make its peers look odd. In a class of two, both are named.
    Each class is weighed under the posterior's prior for it or, if that is hierarchical, under its base.
    One that is `Known` or has no closed-form evidence gives way to the default. In a factored MDP, the nodes
    are the state variables and reward terms.

    A prior can be wrong about the noise, and then takes one outlier for a difference. So a node's rewards
    must also pass the bar by their order alone, in a test that holds for any noise.

    With an `Interval` or a context, a node's own function is weighed against the shared one. The order is
    that of the errors from the shared fit, among similar inputs. Labelled states are then not tested.

    Parameters
    ----------
    posterior
        One that has kept its episodes, as that of `fit` has.
    false_alarms
        The most probability of naming any node when all do share their tables.

    Returns
    -------
    pandas.DataFrame
        By class and node, largest first: the natural ``log_bayes_factor`` for a table of its own, that
        ``by_order`` (NaN for labelled states), the node's ``observations``, whether it is ``odd``, and
        whether its ``own_prior`` was used. ``attrs["bar"]`` is the least that is named.

    Examples
    --------
    >>> zeros = np.zeros((40, 3), int)
    >>> seen = bd.Episode(zeros, zeros, np.random.default_rng(0).random((40, 3)) / 2 + [0, 0, 0.5])
    >>> posterior = bd.Posterior(bd.problems.river_swim(2, horizon=3).structure).observe(seen)
    >>> bd.diagnostics.sharing(posterior).query("odd").index.get_level_values("node").tolist()
    [2]
    """
    episodes, structure = episodes_of(posterior), posterior.declared
    seen = observed_by(structure, episodes)
    shared = [table for table in structure.classes.values() if len(table.members) > 1]
    unsure = structure.candidates.parents.keys()  # which table such a node reads is not known
    shared = [table for table in shared if table.kind == "reward" or unsure.isdisjoint(table.members)]
    shared = [table for table in shared if has_numbers(table) or not table.real]
    bar, rows = bar_for(sum(len(table.members) for table in shared), false_alarms), []
    for table in shared:
        own, evidence = seen[table.signature], ClassEvidence(posterior.priors.of(table), table)
        factors = _factors(evidence, own, bar, exchangeable(table, own) if has_numbers(table) else None)
        for name, (factor, order), count in zip(
            table.members, factors.T, (own.cell >= 0).sum(0), strict=True
        ):
            rows.append(
                (table.name, name, factor, order, count, np.fmin(factor, order) > bar, evidence.own_prior)
            )
    types = {
        "log_bayes_factor": float,
        "by_order": float,
        "observations": int,
        "odd": bool,
        "own_prior": bool,
    }
    return ranked(rows, ["class", "node"], types, bar)


def _factors(
    evidence: ClassEvidence, seen: ObservedRows, bar: float, ordered: Observations | None
) -> np.ndarray:
    """Return each column's log Bayes factors for standing apart from those that were not named before it.

    The first row is the prior's, and the second that of the values to be ``ordered``, if there are any.
    """
    rest = np.arange(seen.cell.shape[1])
    alone = evidence.of_each(evidence.count(columns(seen, at)) for at in rest)
    factors = np.full((2, len(rest)), np.nan)
    for _ in range(MAX_ROUNDS):
        others = columns(seen, rest)
        together, *without = evidence.of_each(
            chain([evidence.count(others)], _leaving_each_out(evidence, others))
        )
        factors[0, rest] = alone[rest] + without - together
        if ordered is not None:
            thresholds = Thresholds(columns(ordered, rest))
            factors[1, rest] = [thresholds.log_factor(columns(ordered, at)) for at in rest]
        least = np.fmin(*factors[:, rest])
        if len(rest) == 2 or least.max() <= bar:
            break
        rest = np.delete(rest, least.argmax())
    return factors


def _leaving_each_out(
    evidence: ClassEvidence, seen: ObservedRows, outside: Counted | None = None
) -> Iterator[Counted]:
    """Yield the statistics of all columns but each one.

    Halving holds few tables at a time, and subtracts no statistics, which would lose exact ties.
    """
    if (count := seen.cell.shape[1]) == 1 and outside is not None:
        yield outside
        return
    halves = [columns(seen, half) for half in (slice(count // 2), slice(count // 2, None))]
    for half, other in zip(halves, halves[::-1], strict=True):
        yield from _leaving_each_out(evidence, half, evidence.count(other, outside))
