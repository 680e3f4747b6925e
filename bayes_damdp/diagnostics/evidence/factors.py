"""What the tables of Bayes factors have in common.

A Bayes factor against a true hypothesis has expectation 1 under that hypothesis's prior, whatever policy
collected the data. So, by Markov's inequality, the chance that any of ``n`` of them exceeds
``n / false_alarms`` is at most ``false_alarms``. That is the bar for a finding here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.draws import checked, fraction
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Observations, Steps, observe
from bayes_damdp.model.kinds import AnyStructure
from bayes_damdp.posterior import Posterior


def episodes_of(posterior: Posterior) -> Any:
    """Return a posterior's episodes, or say how to get one that has them."""
    if checked(posterior).episodes is None:
        raise InputError(
            "this needs the single episodes, which the posterior has not kept: "
            "use bd.fit, or bd.run(..., keep_episodes=True)"
        )
    return posterior.episodes


def observed_by(structure: AnyStructure, episodes: Episode | Steps) -> dict[str, Observations]:
    """Return each class's observations: a column per member, with cells counted within the class or -1."""
    cells, values = observe(structure, episodes)
    columns = {
        kind: {name: at for at, name in enumerate(getattr(structure, f"{kind}_class"), start)}
        for kind, start in (("reward", 0), ("transition", len(structure.reward_class)))
    }
    seen = {}
    for key, table in structure.classes.items():
        own = [columns[table.kind][name] for name in table.members]
        seen[key] = Observations(
            np.maximum(cells[:, own] - structure.layout.offsets[key], -1), values[:, own]
        )
    return seen


def columns(seen: Observations, which: Any) -> Observations:
    """Return the observations of some of a class's members."""
    return Observations(seen.cell[:, which], seen.value[:, which])


def bar_for(tests: int, false_alarms: float) -> float:
    """Return the log Bayes factor that a finding must pass."""
    return float(np.log(max(tests, 1) / fraction(false_alarms, "false_alarms")))


def ranked(rows: list, index: list[str], types: Mapping[str, type], bar: float) -> pd.DataFrame:
    """Return rows of labels and values as a table, with the largest factor first."""
    table = pd.DataFrame(rows, columns=[*index, *types], dtype=object).astype(types).set_index(index)
    table.attrs["bar"] = bar
    return table.iloc[np.argsort(-weakest(table).to_numpy(), kind="stable")]


def weakest(table: pd.DataFrame) -> pd.Series:
    """Return the least of each row's log Bayes factors, which is what must pass the bar."""
    return table.filter(["log_bayes_factor", "by_order"]).min(axis=1)
