"""Telling which of a log's episodes or steps came before, and completing those with what it adds."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.data import records
from bayes_damdp.data.records import Records, Stamps, is_known
from bayes_damdp.model import Rows

FEW = 5
"""Fewer episodes than this easily agree by chance."""


class Ids(NamedTuple):
    """The hash of each earlier episode's id, and its series, in which no id occurs twice.

    Logs that give the same ids to different episodes are in different series. Series -1 has no ids.
    Steps from a log also have the hash of their ``unit``, and their ``time`` in steps.
    """

    hashes: np.ndarray = np.zeros(0, np.uint64)
    series: np.ndarray = np.zeros(0, np.int32)
    unit: np.ndarray | None = None
    time: np.ndarray | None = None

    @classmethod
    def of(cls, hashes: np.ndarray) -> "Ids":
        """Put the first use of each id in series 0, the second in series 1, and so on."""
        return cls(hashes, pd.Series(hashes).groupby(hashes).cumcount().to_numpy(np.int32))

    @property
    def stamps(self) -> Stamps:
        """Each one's unit and time. Without a log, they are one unit's and follow one another."""
        if self.unit is None or self.time is None:
            return Stamps(np.zeros_like(self.hashes), np.arange(len(self.hashes), dtype=float))
        return Stamps(self.unit, self.time)

    @property
    def end(self) -> float:
        """The time of a step that follows all these."""
        return float(self.stamps.time.max(initial=-1) + 1)

    def plus(self, hashes: np.ndarray, series: np.ndarray | int, stamps: Stamps | None = None) -> "Ids":
        series = np.broadcast_to(series, len(hashes)).astype(np.int32)
        named = np.concatenate([self.hashes, hashes]), np.concatenate([self.series, series])
        if stamps is None and self.time is None:
            return Ids(*named)
        stamps = stamps or Stamps(np.zeros_like(hashes), self.end + np.arange(len(hashes)))
        return Ids(*named, *map(np.concatenate, zip(self.stamps, stamps, strict=True)))

    def partners(self, hashes: np.ndarray) -> np.ndarray:
        """Return for each earlier episode the position of its id among a log's, or -1."""
        if not len(self.hashes):
            return np.zeros(0, int)
        first = np.flatnonzero(~pd.Index(hashes).duplicated())
        found = np.append(first, -1)[pd.Index(hashes[first]).get_indexer(pd.Index(self.hashes))]
        return np.where(self.series < 0, -1, found)


def judge(series: np.ndarray, partners: np.ndarray, differ: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the earlier episodes of the series that agree with a log on all shared ids, and on nearly all.

    Nearly all is all but a tenth, or all but one of `FEW` or more. Those that share most come first.
    """
    shared = np.flatnonzero(partners >= 0)
    counts, faults = np.bincount(series[shared]), np.bincount(series[shared], differ[shared])
    shared = shared[np.argsort(-counts[series[shared]], kind="stable")]
    nearly = (faults > 0) & (faults <= np.maximum(counts // 10, counts >= FEW))
    return shared[faults[series[shared]] == 0], shared[nearly[series[shared]]]


def differing(earlier: Records, later: Records, partners: np.ndarray) -> np.ndarray:
    """Return which earlier episodes differ from their partners in a value that both have."""
    ours, theirs = _paired(earlier, later, partners)
    differ, episode = np.zeros(len(partners), bool), records.places(earlier)[0][ours]
    for old, new in zip(compared(earlier), compared(later), strict=True):
        differ[episode[np.nonzero(_unequal(old[ours], new[theirs]))[0]]] = True
    if isinstance(earlier, Rows) and isinstance(later, Rows) and later.structure.context_variables:
        old, new = (
            records.by_episode(one.episode, records.fields(one)[-1][:, 2:]) for one in (earlier, later)
        )
        differ |= (partners >= 0) & _unequal(old, new[partners]).any(1)
    return differ


def _unequal(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    # Formats keep different numbers of digits, and a run's rewards are float32.
    unequal = ~np.isclose(old, new, rtol=2e-7, atol=0) if old.dtype.kind == "f" else old != new
    return unequal & is_known(old) & is_known(new)


def merged(earlier: Records, later: Records, partners: np.ndarray) -> tuple[Records, np.ndarray]:
    """Return the earlier rows with their gaps filled from their ``partners``, and then all other rows.

    The second result is each row's position among the later ones, or -1.
    """
    (ours, theirs), (episode, node) = _paired(earlier, later, partners), records.places(later)
    home, added = np.full(records.length(later), -1), np.ones(len(node), bool)
    home[partners[partners >= 0]], added[theirs] = np.flatnonzero(partners >= 0), False
    home[home < 0] = len(partners) + np.arange(np.count_nonzero(home < 0))
    values = []
    for old, new in zip(records.fields(earlier), records.fields(later), strict=True):
        values.append(np.concatenate([old, new[added]]))
        values[-1][ours] = np.where(is_known(old[ours]), old[ours], new[theirs])
    before, at = records.places(earlier)
    origin = np.concatenate([np.full(len(at), -1), np.flatnonzero(added)])
    origin[ours] = theirs
    episode, node = np.concatenate([before, home[episode[added]]]), np.concatenate([at, node[added]])
    return records.rebuilt(later, episode, node, values), origin


def _paired(earlier: Records, later: Records, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the earlier and the later rows that are of the same node in partner episodes."""
    (before, at), (episode, node) = records.places(earlier), records.places(later)
    ours, width = np.flatnonzero(partners[before] >= 0), np.int64(max(at.max(), node.max()) + 1)
    if not len(ours):
        return ours, ours
    theirs = pd.Index(episode * width + node).get_indexer(pd.Index(partners[before[ours]] * width + at[ours]))
    return ours[theirs >= 0], theirs[theirs >= 0]


def compared(rows: Records) -> list[np.ndarray]:
    """Return what a row itself says: not the next step's states, nor an action once the episode is over."""
    states, actions, rewards, *_, readings = records.fields(rows)
    if not isinstance(rows, Rows):
        return [states, actions, rewards, readings[:, states.shape[1] :]]
    if rows.structure.endings:
        actions = np.where(rows.structure.endings.stopped(states, rows.node), -1, actions)
    return [states, actions, rewards, readings]
