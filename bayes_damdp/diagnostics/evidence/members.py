"""Whether the members of a class really share their table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.evidence.factors import bar_for, episodes_of, observed_by, ranked
from bayes_damdp.diagnostics.evidence.rewards import (
    has_default_noise,
    listing_values,
    noise_levels,
    with_noise,
)
from bayes_damdp.diagnostics.evidence.weighing import Evidence, under_one_prior
from bayes_damdp.posterior import Posterior
from bayes_damdp.priors import Statistics
from bayes_damdp.structure import Observations

MAX_ROUNDS = 20
"""How many times a class is weighed again. Whatever is then still over the bar is named too."""


def sharing(posterior: Posterior, *, false_alarms: float = 0.05) -> pd.DataFrame:
    """Weigh, for each node of each shared class, a table of its own against the class's table.

    The node with the largest factor over the bar is named and set aside, and the others are weighed
    again, so that one odd node does not make its peers look odd. In a class of two, both are named.
    Each class is weighed under the posterior's prior for it or, if that is hierarchical, under its base.
    One that is `Known` or has no closed-form evidence gives way to the default. In a factored MDP, the nodes
    are the state variables and reward terms.

    Parameters
    ----------
    posterior
        One that has kept its episodes, as that of `fit` has.
    false_alarms
        The most probability of naming any node when all do share their tables.

    Returns
    -------
    pandas.DataFrame
        By class and node, largest first: the natural ``log_bayes_factor`` for a table of its own, the
        node's ``observations``, whether it is ``odd``, and whether its ``own_prior`` was used.
        ``attrs["bar"]`` is the least that is named.
    """
    episodes, structure = episodes_of(posterior), posterior.declared
    seen = observed_by(structure, episodes)
    shared = [table for table in structure.classes.values() if len(table.members) > 1]
    bar, rows = bar_for(sum(len(table.members) for table in shared), false_alarms), []
    for table in shared:
        own, prior = seen[table.key], posterior.priors.of(table)
        if table.kind == "reward":
            prior = listing_values(prior, own.value[own.cell >= 0])
        if has_default_noise(prior):
            prior = with_noise(prior, table, noise_levels(table, own))
        (evidence,), own_prior = under_one_prior(prior, [table])
        factors, counts = _factors(evidence, own, bar), (own.cell >= 0).sum(0)
        rows += [
            (table.key, name, factor, count, factor > bar, own_prior)
            for name, factor, count in zip(table.members, factors, counts, strict=True)
        ]
    types = {"log_bayes_factor": float, "observations": int, "odd": bool, "own_prior": bool}
    return ranked(rows, ["class", "node"], types, bar)


def _factors(evidence: Evidence, seen: Observations, bar: float) -> np.ndarray:
    """Return each column's log Bayes factor for standing apart from those that were not named before it."""
    rest = np.arange(seen.cell.shape[1])
    alone, factors = np.array([evidence(_columns(seen, at)) for at in rest]), np.zeros(len(rest))
    for _ in range(MAX_ROUNDS):
        others = _columns(seen, rest)
        factors[rest] = alone[rest] + list(_leaving_each_out(evidence, others)) - evidence(others)
        if len(rest) == 2 or factors[rest].max() <= bar:
            break
        rest = np.delete(rest, factors[rest].argmax())
    return factors


def _leaving_each_out(
    evidence: Evidence, seen: Observations, outside: Statistics | None = None
) -> Iterator[float]:
    """Yield the evidence of all columns but each one.

    Halving holds few tables at a time, and subtracts no statistics, which would lose exact ties.
    """
    if (columns := seen.cell.shape[1]) == 1 and outside is not None:
        yield evidence(outside)
        return
    halves = [_columns(seen, half) for half in (slice(columns // 2), slice(columns // 2, None))]
    for half, other in zip(halves, halves[::-1], strict=True):
        yield from _leaving_each_out(evidence, half, evidence.count(other, outside))


def _columns(seen: Observations, which: np.ndarray | slice) -> Observations:
    return Observations(seen.cell[:, which], seen.value[:, which])
