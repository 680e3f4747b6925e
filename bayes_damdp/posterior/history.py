"""What a posterior remembers beyond its statistics, so that each observation counts once."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_damdp.data import Log, LogCounts, overlap, records
from bayes_damdp.data.hashed import Hashed, Values
from bayes_damdp.data.ids import number_hashes
from bayes_damdp.data.overlap import FEW, Ids
from bayes_damdp.data.records import Records, Stamps
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network, Observations, Record, Rows, Steps

_RENAME = "If they are new observations, give them ids of their own"


class News(NamedTuple):
    """The observations that a log adds, and the file and line of one at a flat position."""

    observations: Observations
    where: Callable[[int], str]


class LogOrder(NamedTuple):
    """The ``latest`` date or number of any log, and whether most of some log's news was ``backdated``."""

    latest: float | None = None
    backdated: bool = False

    def after(self, times: Sequence[np.ndarray], repeated: np.ndarray) -> "LogOrder":
        """Return the order after a log with these `Log.times`, of which some are ``repeated``.

        Where dates can be read in several ways, a log has the benefit of the doubt.
        """
        if not times or len(repeated) == len(times[0]):
            return self
        latest = min(float(one.max()) for one in times)
        if self.latest is None:
            return self._replace(latest=latest)
        older = all(np.median(np.delete(one, repeated)) < self.latest for one in times)
        return LogOrder(max(self.latest, latest), self.backdated or older)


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
    order
        How the logs followed one another.
    """

    seen: Record | None = None
    ids: Ids | None = None
    counts: LogCounts | None = None
    hashed: Hashed = Hashed()
    hidden: bool = False
    order: LogOrder = LogOrder()

    @property
    def named(self) -> Ids:
        """The ids of ``seen``."""
        if self.ids is not None:
            return self.ids
        return Ids().plus(number_hashes(np.arange(0 if self.seen is None else records.length(self.seen))), 0)

    def stamps(self, latest: Observations) -> Stamps:
        """Return the unit and the time of each observation of ``seen``, or of the `News` that came last.

        An episode is its own unit, and its time is its number. Units of steps are numbered as they came.
        """
        shape = latest.cell.shape
        if isinstance(self.seen, Rows):
            episode = np.tile(self.seen.episode[len(self.seen.episode) - shape[0] // 2 :], 2)
            return Stamps(episode, episode.astype(float))
        unit, time = self.named.stamps
        unit = pd.factorize(unit)[0] if isinstance(self.seen, Steps) else np.arange(len(unit))
        return Stamps(*(np.broadcast_to(part[len(part) - shape[0] :, None], shape) for part in (unit, time)))

    def with_episodes(self, structure: Network, episodes: Record) -> "History":
        """Return the history after more episodes, which have no ids."""
        ids = self.named.plus(np.zeros(records.length(episodes), np.uint64), -1)
        if isinstance(self.seen, Rows):
            alone = np.full(records.length(self.seen), -1)
            episodes = overlap.merged(self.seen, records.listed(structure, episodes), alone)[0]
        elif self.seen is not None:
            episodes = records.joined(self.seen, episodes)  # type: ignore[type-var]
        return self._replace(seen=episodes, ids=ids)

    def without_values(self, structure: Network) -> "History":
        """Return the history for another structure than this, on which the kept values would mean nothing."""
        if self.seen is None:
            return self
        values = Values.of(structure, records.listed(structure, self.seen))
        return History(counts=self.counts, hashed=self.hashed.plus(self.named, values), order=self.order)

    def with_log(self, structure: Network, log: Log) -> tuple["History", News]:
        """Return the history after a log, and the observations that are new in it."""
        if not len(log.sheet):
            log.check_usable()
        if len(again := self.hashed.repeated_in(log)):
            raise InputError(
                f"{log.start_of(again[0])}: this is the first of {len(again):,} {structure.unit}s that the "
                "posterior has already counted. It kept only their hashes, so it cannot complete them: leave "
                f"them out, or join the logs and fit afresh. {_RENAME}"
            )
        ids, counts = self.named, self.counts or LogCounts()
        news = News(log.observations, log.where)
        if self.seen is None or not len(ids.hashes):
            log.check_usable()
            ids = ids.plus(log.ids[0], 0, log.stamps)
            order = self.order.after(log.times, np.zeros(0, int))
            return self._replace(seen=log.rows, ids=ids, counts=counts + log.counts, order=order), news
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
        repeated = partners[partners >= 0]
        ids = ids.plus(np.delete(hashes, repeated), series, _new_stamps(ids, log, partners))
        order = self.order if series else self.order.after(log.times, repeated)
        return self._replace(seen=rows, ids=ids, counts=counts, order=order), news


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
            f"{log.start_of(changed[0])}: this {log.structure.unit} differs from the one with its id that "
            f"the posterior has counted, and is the first of {len(changed):,} such among {len(nearly):,} "
            "that are otherwise repeated. What was counted cannot be corrected: leave them out, or fit "
            f"afresh on the corrected logs. {_RENAME}"
        )
    found, same = np.full(len(partners), -1), same[np.unique(partners[same], return_index=True)[1]]
    found[same] = partners[same]
    return hashes, found


def _new_stamps(ids: Ids, log: Log, partners: np.ndarray) -> Stamps | None:
    """Return the stamps of a log's new steps, aligned with those that it repeats or else after the last."""
    if log.stamps is None:
        return None
    (unit, time), shared = log.stamps, np.flatnonzero(partners >= 0)
    start = ids.stamps.time[shared[0]] - time[partners[shared[0]]] if len(shared) else ids.end
    return Stamps(np.delete(unit, partners[shared]), np.delete(time + start, partners[shared]))


def _refuse_if_chance(log: Log, hashes: np.ndarray) -> None:
    """Refuse to pass over a short log whose ids say little: they count from 0 or 1, or may be misread."""
    if hashes is not log.ids[0] or hashes[0] in number_hashes(np.arange(2)):
        raise InputError(
            f"{log.sheet.source}: the posterior has already counted {log.structure.unit}s with these ids "
            "and values, but so few could agree by chance. If they are the same, leave them out. " + _RENAME
        )


def _completion(structure: Network, earlier: Records, rows: Records, origin: np.ndarray, log: Log) -> News:
    """Return the observations in merged ``rows`` but those of the ``earlier`` ones, which come first."""

    def line(row: int) -> str:
        episode = records.places(rows)[0]
        return log.sheet.where(origin[row] if origin[row] >= 0 else origin[episode == episode[row]].max())

    def where(observation: int) -> str:
        row = records.row_of(rows, observation)
        return log.where_row(origin[row]) if origin[row] >= 0 else line(row)

    if isinstance(rows, Rows):
        rows.check_endings(line)
    whole = structure.observe(rows)
    cell, counted = whole.cell.copy(), records.by_row(earlier, structure.observe(earlier).cell >= 0)
    records.by_row(rows, cell)[: len(counted)][counted] = -1
    return News(whole._replace(cell=cell), where)
