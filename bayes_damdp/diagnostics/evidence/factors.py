"""What the tables of Bayes factors have in common.

A Bayes factor against a true hypothesis has expectation 1 under that hypothesis's prior, whatever policy
collected the data. So, by Markov's inequality, the chance that any of ``n`` of them exceeds
``n / false_alarms`` is at most ``false_alarms``. That is the bar for a finding here.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.draws import checked, fraction
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Network, Observations, Steps, TableClass
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.parents.evidence import Evidence
from bayes_damdp.priors import Declaration, Known, Priors


def episodes_of(posterior: Posterior) -> Episode | Steps:
    """Return a posterior's episodes or steps, or say how to get one that has them."""
    if (episodes := checked(posterior).episodes) is None:
        raise InputError(
            "this needs the single episodes, which the posterior has not kept: "
            "use bd.fit, or bd.run(..., keep_episodes=True)"
        )
    return episodes


def observed_by(structure: Network, episodes: Episode | Steps) -> dict[str, Observations]:
    """Return by signature a column of observations per member, with cells counted within the class or -1."""
    (cells, values), own = structure.observe(episodes), dict[str, list[int]]()
    for at, conditional in enumerate(structure.conditionals):
        own.setdefault(conditional.signature, []).append(at)
    return {
        key: Observations(np.maximum(cells[:, at] - structure.layout.offsets[key], -1), values[:, at])
        for key, at in own.items()
    }


def columns(seen: Observations, which: int | slice | np.ndarray) -> Observations:
    """Return the observations of some of a class's members."""
    return Observations(seen.cell[:, which], seen.value[:, which])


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
