"""What a posterior remembers beyond its statistics, so that each observation counts once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayes_damdp.data import Log, LogCounts, overlap, records
from bayes_damdp.data.ids import number_hashes
from bayes_damdp.data.overlap import FEW, Ids
from bayes_damdp.data.records import Records
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Observations, observe
from bayes_damdp.model.episodes import Rows
from bayes_damdp.model.kinds import AnyStructure

_RENAME = "If they are new observations, give them ids of their own"


class Hashed(NamedTuple):
    """Episodes of which only hashes are left: of their ids, and of their rows."""

    ids: Ids = Ids()
    contents: np.ndarray = np.zeros(0, np.uint64)


class News(NamedTuple):
    """The observations that a log adds, and the file and line of one at a flat position."""

    observations: Observations
    where: Callable[[int], str]


class History(NamedTuple):
    """The episodes or steps that a posterior has counted, as far as they are known.

    Attributes
    ----------
    seen
        Those whose values were kept. They need not be all.
    ids
        Their ids. None numbers them from 0, as a run's log does.
    counts
        How much of the logs was used.
    hashed
        Those that can be recognised, but not completed.
    hidden
        Whether ``seen`` serves only to recognise and complete.
    """

    seen: Episode | Records | None = None
    ids: Ids | None = None
    counts: LogCounts | None = None
    hashed: Hashed = Hashed()
    hidden: bool = False

    @property
    def named(self) -> Ids:
        """The ids of ``seen``."""
        if self.ids is not None:
            return self.ids
        return Ids().plus(number_hashes(np.arange(0 if self.seen is None else records.length(self.seen))), 0)

    def with_episodes(self, structure: AnyStructure, episodes: Episode | Records) -> "History":
        """Return the history after more episodes, which have no ids."""
        ids = self.named.plus(np.zeros(records.length(episodes), np.uint64), -1)
        if isinstance(self.seen, Rows):
            alone = np.full(records.length(self.seen), -1)
            episodes = overlap.merged(self.seen, records.listed(structure, episodes), alone)[0]
        elif self.seen is not None:
            episodes = records.joined(self.seen, episodes)
        return self._replace(seen=episodes, ids=ids)

    def without_values(self, structure: AnyStructure) -> "History":
        """Return the history for another structure than this, on which the kept values would mean nothing."""
        if self.seen is None:
            return self
        (hashes, series), (earlier, contents) = self.named, self.hashed
        named, own = series >= 0, records.content_hashes(records.listed(structure, self.seen))
        ids = earlier.plus(hashes[named], series[named] + earlier.series.max(initial=-1) + 1)
        return History(counts=self.counts, hashed=Hashed(ids, np.concatenate([contents, own[named]])))

    def with_log(self, structure: AnyStructure, log: Log) -> tuple["History", News]:
        """Return the history after a log, and the observations that are new in it."""
        if not len(log.table):
            log.check_usable()
        self._refuse_hashed(log)
        ids, counts = self.named, self.counts or LogCounts()
        news = News(observe(structure, log.rows), log.where)
        if self.seen is None or not len(ids.hashes):
            log.check_usable()
            return self._replace(seen=log.rows, ids=ids.plus(log.ids[0], 0), counts=counts + log.counts), news
        earlier = records.listed(structure, self.seen)
        hashes, partners = _recognise(earlier, ids, log)
        rows, origin = overlap.merged(earlier, log.rows, partners)
        if (partners >= 0).any():
            series = int(np.bincount(ids.series[partners >= 0]).argmax())
            news, counts = (
                _completion(structure, earlier, rows, origin, log),
                counts + log.gain(earlier, rows),
            )
            if len(hashes) < FEW and news.observations.cell.max() < 0:
                _refuse_if_chance(log, hashes)
        else:
            log.check_usable()
            # Exports continue one another until some id has been used twice.
            last = int(ids.series.max())
            series = last + 1 if last > 0 or (ids.partners(hashes) >= 0).any() else 0
            counts += log.counts
        ids = ids.plus(np.delete(hashes, partners[partners >= 0]), series)
        return self._replace(seen=rows, ids=ids, counts=counts), news

    def _refuse_hashed(self, log: Log) -> None:
        ids, contents = self.hashed
        for hashes in log.ids:
            if ((partners := ids.partners(hashes)) >= 0).any():
                differ = contents != records.content_hashes(log.rows)[partners]
                if len(again := np.unique(partners[np.concat(overlap.judge(ids.series, partners, differ))])):
                    raise InputError(
                        f"{log.start_of(again[0])}: this is the first of {len(again):,} {log.unit}s that the "
                        "posterior has already counted. It kept only their hashes, so it cannot complete "
                        f"them: leave them out, or join the logs and fit afresh. {_RENAME}"
                    )


def _recognise(earlier: Records, ids: Ids, log: Log) -> tuple[np.ndarray, np.ndarray]:
    """Return the log's ids, as read to repeat most, and each earlier episode's place in the log, or -1."""
    readings = []
    for hashes in log.ids:
        partners = ids.partners(hashes)
        differ = overlap.differing(earlier, log.rows, partners)
        readings.append((hashes, partners, differ, *overlap.judge(ids.series, partners, differ)))
    hashes, partners, differ, same, nearly = max(readings, key=lambda reading: sum(map(len, reading[3:])))
    if len(changed := np.setdiff1d(partners[nearly[differ[nearly]]], partners[same])):
        raise InputError(
            f"{log.start_of(changed[0])}: this {log.unit} differs from the one with its id that the "
            f"posterior has counted, and is the first of {len(changed):,} such among {len(nearly):,} that "
            "are otherwise repeated. What was counted cannot be corrected: leave them out, or fit afresh "
            f"on the corrected logs. {_RENAME}"
        )
    found, same = np.full(len(partners), -1), same[np.unique(partners[same], return_index=True)[1]]
    found[same] = partners[same]
    return hashes, found


def _refuse_if_chance(log: Log, hashes: np.ndarray) -> None:
    """Refuse to pass over a short log whose ids say little: they count from 0 or 1, or may be misread."""
    if hashes is not log.ids[0] or hashes[0] in number_hashes(np.arange(2)):
        raise InputError(
            f"{log.table.source}: the posterior has already counted {log.unit}s with these ids and values, "
            f"but so few could agree by chance. If they are the same, leave them out. {_RENAME}"
        )


def _completion(structure: Any, earlier: Records, rows: Records, origin: np.ndarray, log: Log) -> News:
    """Return the observations in merged ``rows`` but those of the ``earlier`` ones, which come first."""

    def line(row: int) -> str:
        episode = records.places(rows)[0]
        return log.table.where(origin[row] if origin[row] >= 0 else origin[episode == episode[row]].max())

    def where(observation: int) -> str:
        row = records.row_of(rows, observation)
        return log.where_row(origin[row]) if origin[row] >= 0 else line(row)

    if isinstance(rows, Rows):
        rows.check_endings(line)
    (cell, value), counted = observe(structure, rows), observe(structure, earlier).cell >= 0
    cell, counted = cell.copy(), records.by_row(earlier, counted)
    records.by_row(rows, cell)[: len(counted)][counted] = -1
    return News(Observations(cell, value), where)
