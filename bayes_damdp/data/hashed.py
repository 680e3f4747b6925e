"""Episodes or steps of which only hashes are left, so that they are known again on any structure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.data import overlap, records
from bayes_damdp.data.ids import row_hashes, text_hashes
from bayes_damdp.data.log import Log
from bayes_damdp.data.overlap import Ids
from bayes_damdp.data.records import Records
from bayes_damdp.model import Network, Rows, Variable
from bayes_damdp.model.labels import text


class Values(NamedTuple):
    """Each known state, action and reward: the number of its episode, and hashes of its variable and itself.

    Variable 0 stands for a whole episode, which is all that files of formats 1 and 2 have.
    """

    episode: np.ndarray = np.zeros(0, int)
    variable: np.ndarray = np.zeros(0, np.uint64)
    value: np.ndarray = np.zeros(0, np.uint64)

    @classmethod
    def of(cls, structure: Network, rows: Records) -> "Values":
        """Hash names and labels rather than positions, which another structure may change."""
        paid = [one.child for one in structure.conditionals if one.kind == "reward"]
        states, actions, rewards, numbers = overlap.compared(rows)
        parts, width = [_hashed(rows, paid, rewards)], 1 if isinstance(rows, Rows) else states.shape[1]
        for variables, positions, first in (
            (structure.state_variables, states, 0),
            (structure.action_variables, actions, width),
        ):
            if structure.points:  # a real variable's position depends on the grid, so hash its number
                real = np.array([one.interval is not None for one in variables])
                real = real[rows.node] if isinstance(rows, Rows) else real
                own = numbers[:, first : first + positions[0].size].reshape(positions.shape)
                parts.append(_hashed(rows, variables, np.where(real, own, np.nan)))
                positions = np.where(real, -1, positions)
            parts.append(_hashed(rows, variables, positions))
        return cls.joined(*parts)

    @classmethod
    def of_whole(cls, contents: np.ndarray) -> "Values":
        return cls(np.arange(len(contents)), np.zeros_like(contents), contents)

    @classmethod
    def joined(cls, *parts: "Values") -> "Values":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Hashed(NamedTuple):
    """The ids of some episodes or steps, and their values."""

    ids: Ids = Ids()
    values: Values = Values()

    def plus(self, ids: Ids, values: Values) -> "Hashed":
        """Add episodes, in series of their own."""
        series = np.where(ids.series < 0, -1, ids.series + self.ids.series.max(initial=-1) + 1)
        values = values._replace(episode=values.episode + len(self.ids.hashes))
        return Hashed(self.ids.plus(ids.hashes, series), Values.joined(self.values, values))

    def repeated_in(self, log: Log) -> np.ndarray:
        """Return which of a log's episodes are among these, judged on the values that both have."""
        readings = [found for hashes in log.ids if ((found := self.ids.partners(hashes)) >= 0).any()]
        if not readings:
            return np.zeros(0, int)
        ours, again = self.values, []
        theirs = Values.joined(Values.of(log.structure, log.rows), Values.of_whole(_contents(log.rows)))
        places = pd.MultiIndex.from_arrays(theirs[:2])
        for partners in readings:
            at = places.get_indexer(pd.MultiIndex.from_arrays([partners[ours.episode], ours.variable]))
            shared, differ = (
                np.bincount(ours.episode[which], minlength=len(partners)) > 0
                for which in (at >= 0, (at >= 0) & (theirs.value[at] != ours.value))
            )
            judged = overlap.judge(self.ids.series, np.where(shared, partners, -1), differ)
            again.append(partners[np.concat(judged)])
        return np.unique(np.concat(again))


def _hashed(rows: Records, variables: Sequence[Variable], values: np.ndarray) -> Values:
    known = records.is_known(values)
    episode, column = (rows.episode[known], rows.node[known]) if isinstance(rows, Rows) else known.nonzero()
    names, values = text_hashes([f"{one.role} {text(one.name)}" for one in variables]), values[known]
    if values.dtype.kind == "f":
        return Values(episode, names[column], row_hashes(values))
    codes, pairs = pd.factorize(values * np.int64(len(variables)) + column)
    labels = [text(variables[pair % len(variables)].labels[pair // len(variables)]) for pair in pairs]
    return Values(episode, names[column], text_hashes(labels)[codes])


def _contents(rows: Records) -> np.ndarray:
    """Hash each step, or each episode's rows whatever their order, as formats 1 and 2 did."""
    if not isinstance(rows, Rows):
        return row_hashes(*rows.states.T, *rows.actions.T, *rows.rewards.T)
    totals = np.zeros(rows.shape[0], np.uint64)
    np.add.at(totals, rows.episode, row_hashes(rows.node, *rows.seen[:3]))
    return totals
