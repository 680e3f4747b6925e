"""A log that has been read."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from operator import sub

import numpy as np

from bayes_damdp.data import records
from bayes_damdp.data.records import Records, Stamps
from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Sheet
from bayes_damdp.model import Network, Observations, Rows, Steps


@dataclass(frozen=True)
class LogCounts:
    """How much of a log was used.

    A row offers rewards and transitions, and is dropped if it gives none of them. A row that repeats
    another, in its own log or an earlier one, is counted in ``rows_repeated``; what it fills in moves from
    dropped to used.
    """

    episodes: int = 0
    rows_used: int = 0
    rows_dropped: int = 0
    rewards_used: int = 0
    rewards_dropped: int = 0
    transitions_used: int = 0
    transitions_dropped: int = 0
    rows_repeated: int = 0

    @classmethod
    def of(cls, episodes: int, paid: np.ndarray, moved: np.ndarray) -> "LogCounts":
        """Count masks of the rewards and the transitions used, whose first axis runs over the rows."""
        masks = paid.any(1) | moved.any(1), paid, moved
        used = [(int(np.count_nonzero(mask)), mask.size) for mask in masks]
        return LogCounts(episodes, *(number for part, whole in used for number in (part, whole - part)))

    def __add__(self, other: "LogCounts") -> "LogCounts":
        # A log can fill the gaps of a run, which no log had dropped.
        return LogCounts(*(max(sum(pair), 0) for pair in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        episodes = f"{self.episodes:,} episodes; " if self.episodes else ""
        repeats = f", {self.rows_repeated:,} repeating another" if self.rows_repeated else ""
        return (
            f"{episodes}rows: {self.rows_used:,} used, {self.rows_dropped:,} dropped{repeats}; "
            f"rewards: {self.rewards_used:,} used, {self.rewards_dropped:,} dropped; "
            f"transitions: {self.transitions_used:,} used, {self.transitions_dropped:,} dropped"
        )


@dataclass(frozen=True)
class Log:
    """A checked log.

    Attributes
    ----------
    structure
        What it was read for.
    rows
        What `observe` takes: `Rows` of episodes, or `Steps` by unit and time.
    sheet
        The cells that they came from, in the same order.
    ids
        Hashes of each episode's or step's id, under each way to read the ids, the likeliest first.
    offered
        Whether the sheet has each column of rewards.
    repeated
        How many of the file's rows were left out, since they repeat another.
    times
        Each episode's or step's date or number under each reading, if another log's can be compared.
    stamps
        For steps, the hash of each one's unit, and its time in steps since the earliest.
    no_transition
        What to say if several steps give no transition.
    vouched
        The least and the greatest reward that are known to be no mistake.
    """

    structure: Network
    rows: Records
    sheet: Sheet
    ids: Sequence[np.ndarray]
    offered: Sequence[bool]
    repeated: int
    times: Sequence[np.ndarray] = ()
    stamps: Stamps | None = None
    no_transition: str = ""
    vouched: tuple[float, float] = np.inf, -np.inf

    @cached_property
    def observations(self) -> Observations:
        return self.structure.observe(self.rows)

    @cached_property
    def counts(self) -> LogCounts:
        """How much of it can be used."""
        return replace(self._counts_of(self.rows), rows_repeated=self.repeated)

    def check_usable(self) -> None:
        """Refuse a log that teaches nothing by itself."""
        if self.no_transition and len(self.sheet) > 1 and not self.counts.transitions_used:
            raise InputError(self.no_transition)
        if not self.counts.rows_used:
            raise InputError(f"{self.sheet.source} has no row that can be used")

    def gain(self, before: Records, after: Records) -> LogCounts:
        """Return how the counts of some rows change when this log is merged into them."""
        gain = LogCounts(*map(sub, astuple(self._counts_of(after)), astuple(self._counts_of(before))))
        added = gain.rows_used + gain.rows_dropped
        return replace(gain, rows_repeated=self.repeated + len(self.sheet) - added)

    def _counts_of(self, rows: Records) -> LogCounts:
        used = (self.observations if rows is self.rows else self.structure.observe(rows)).cell >= 0
        used = records.by_row(rows, used if isinstance(rows, Steps) else used | rows.fixed())
        paid, moved = np.split(used, [len(self.offered)], axis=1)
        return LogCounts.of(0 if isinstance(rows, Steps) else rows.shape[0], paid[:, self.offered], moved)

    def where(self, observation: int) -> str:
        """Return the file and line of an observation, given its flat position in what `observe` returns."""
        return self.where_row(records.row_of(self.rows, observation))

    def where_row(self, row: int) -> str:
        node = (
            f": {self.structure.state_variables[self.rows.node[row]]}" if isinstance(self.rows, Rows) else ""
        )
        return self.sheet.where(row) + node

    def start_of(self, episode: int) -> str:
        """Return the file and the first line of an episode or a step."""
        return self.sheet.where((records.places(self.rows)[0] == episode).argmax())
