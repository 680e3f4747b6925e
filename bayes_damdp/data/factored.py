"""A log of trajectories, one row per unit and step, as arrays."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayes_damdp.data import timing, units
from bayes_damdp.data.columns import (
    Columns,
    Source,
    check_twins,
    how,
    names_in_log,
    positions,
    read_columns,
    read_rewards,
)
from bayes_damdp.data.ids import number_hashes, row_hashes
from bayes_damdp.data.log import Log
from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.tables.cells import as_text, cell_text
from bayes_damdp.files.text import folded
from bayes_damdp.model import FactoredStructure, Steps
from bayes_damdp.model.labels import Label, Space, text

CLOCKS = ("step", "time")
"""The columns that can order the rows. The first that a log has is used."""


def parse_steps(
    structure: FactoredStructure,
    source: Source,
    columns: Columns | None,
    missing: Sequence[str],
    known: Collection[Label],
) -> Log:
    """Read a table with a column for each state variable, action variable and reward term not ``known``.

    A row's states are those that its actions were taken in. With one of the `CLOCKS`, the rows may be in
    any order. No transition is counted across a step that is missing, or from one unit to the next.
    """
    reader = _Reader(structure, source, columns, known)
    table = replace(reader.table, missing=missing)
    unit, ids = units.read_units(table, reader.units)
    seen = {text(name): _positions(table, name, labels) for name, labels in structure.variables.items()}
    seen |= {name: read_rewards(table, name) for name in map(text, structure.rewards)}
    if reader.clock:
        clock, line = reader.by_clock(unit, seen)
        times, advice = (
            [one[line.order] for one in (clock.times, *clock.others)],
            timing.why_apart(clock, line),
        )
    else:
        line = timing.consecutive(unit)
        times, advice = [line.times], ""
    states, actions, rewards = (
        np.stack([seen[text(name)] for name in names], 1)[line.order]
        for names in (structure.states, structure.actions, structure.rewards)
    )
    following = np.full_like(states, -1)
    following[:-1][line.joined] = states[1:][line.joined]
    hashes = [number_hashes(one) for one in times]
    if ids:
        hashes = [row_hashes(one, *(part[line.order] for part in ids)) for one in hashes]
    advice = advice or (
        f"{table.source} has no transition that can be used: each needs a variable's value in one step, "
        "and those of its scope in the step before"
        + "".join(f" of the same {name} (to ignore that, pass {how(name, None)})" for name in reader.units)
    )
    return Log(
        structure,
        Steps(states, actions, rewards, following),
        replace(table, frame=table.frame.iloc[line.order]),
        hashes,
        [text(name) in table for name in structure.rewards],
        len(table) - len(states),
        advice,
    )


class _Reader:
    """A log's table, with the columns that say whose step each row is, and when.

    Attributes
    ----------
    clock
        The column that orders the rows; empty if each unit's are consecutive as they come.
    units
        The columns that tell trajectories apart.
    """

    def __init__(
        self, structure: FactoredStructure, source: Source, columns: Columns | None, known: Collection[Label]
    ) -> None:
        names = [*map(text, structure.variables), *map(text, structure.rewards)]
        spare = [text(name) for name in structure.rewards if name in known]
        roles = [name for name in (*CLOCKS, "date", *units.UNITS) if name not in map(folded, names)]
        self._source = _with_index(source, roles) if isinstance(source, pd.DataFrame) else source
        self._required = [name for name in names if name not in spare]
        self._numeric = [*map(text, structure.rewards), *{"step"} & set(roles)]
        self.table = table = read_columns(
            self._source, self._required, [*spare, *roles], columns, self._numeric
        )
        self._given = given = {text(name): heading for name, heading in (columns or {}).items()}
        clocks = [name for name in CLOCKS if name in roles and name in table]
        self.clock = min(clocks, key=lambda name: name not in given, default="")
        self.units = [name for name in units.UNITS if name in roles and name in table]
        self._optional = [name for name in (*spare, *self.units, *clocks) if name in table]
        self._one_unit = not self.units and not given.keys() & set(units.UNITS) & set(roles)
        if self.clock == "time" and "date" in roles and "date" in table:
            self.table = _with_dates(table)
        written = list(map(cell_text, table.header))
        taken = [given.get(name) or name for name in (*self._required, *self._optional)]
        uses = Counter(map(folded, [*written, *taken, *names, *CLOCKS, *units.UNITS, ""]))
        self._others = [heading for heading in written if uses[folded(heading)] == 1]
        if not self.clock and self._others:
            self.table = self._with_others()  # a row that has nothing but a date is a step too
            self._check_consecutive()

    def by_clock(self, unit: np.ndarray, seen: dict[str, np.ndarray]) -> tuple[timing.Clock, timing.Timeline]:
        """Order the rows by their clock."""
        table, column = self.table, self.clock

        def whose(row: Any) -> str:
            named = (f"{name} {cell_text(table.frame[name].iloc[row])}" for name in (*self.units, column))
            return f"{', '.join(named)} has two rows"

        with timing.trusting(column):
            clock = timing.read_clock(table, column)
        try:
            with timing.trusting(column):
                line = timing.timeline(clock, unit)
                if len(line.order) < len(table):
                    check_twins(table, line.twin, seen, whose)
        except InputError:
            self._check_one_unit(clock, len(table) // 4)
            raise
        if line.in_bursts:
            self._check_one_unit(clock, int(line.joined.sum()))
        return clock, line

    def _check_consecutive(self) -> None:
        """Refuse to take each unit's rows as consecutive if another column speaks against that."""
        table, unit = self.table, units.read_units(self.table, self.units)[0]
        others = {column: table.labels(column) for column in self._others}
        faults = {} if "time" in self._given else timing.unevenness(others, unit)
        timed = any(row is None and len(others[column][1]) == len(table) for column, row in faults.items())
        if self._one_unit and not timed:
            units.check_rows_are_one_units(table, others)
        timing.check_consecutive(table, faults)

    def _check_one_unit(self, clock: timing.Clock, joined: int) -> None:
        if self._one_unit and self._others and len(table := self._with_others()) == len(self.table):
            others = {column: table.labels(column) for column in self._others}
            units.check_clock_is_one_units(table, others, clock, joined)

    def _with_others(self) -> Sheet:
        """Read again with the columns that are otherwise ignored."""
        names = [*self._required, *self._optional]
        renamed: Columns = {name: heading for name, heading in self._given.items() if name in names}
        return read_columns(self._source, names, self._others, renamed, self._numeric)


def _with_dates(table: Sheet) -> Sheet:
    """Put each row's date before its time, if that is only a time of day."""
    days, times = as_text(table.frame["date"]), as_text(table.frame["time"])
    if not times[:1].str.match(r"\s*\d\d?:\d\d").any():
        return table
    return replace(table, frame=table.frame.assign(time=days + " " + times))


def _with_index(frame: pd.DataFrame, roles: Sequence[str]) -> pd.DataFrame:
    """Return a frame with the levels of its index as columns, where they may be a clock or tell of units."""
    for at, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(at)
        if folded(name) not in roles and isinstance(level, pd.DatetimeIndex):
            name = "time"
        elif name is None and at < frame.index.nlevels - 1:
            name = f"level_{at}"  # as pd.concat leaves its keys
        elif name is None and level.has_duplicates:
            name = "index"  # and as it leaves its parts' row numbers
        if name is not None and folded(name) not in map(folded, frame):
            frame = frame.assign(**{text(name): level})
    return frame


def _positions(table: Sheet, variable: Label, labels: Space) -> np.ndarray:
    (codes, written), known = table.labels(text(variable)), names_in_log(labels)
    pairs = ((label, known) for label in written.tolist())
    found = positions(table, codes, pairs, "value", lambda row: f"{table.where(row)}: variable {variable!r}")
    return found if len(labels) > 1 else np.zeros_like(found)  # an only value may be left out
