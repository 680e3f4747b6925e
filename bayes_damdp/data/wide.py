"""The wide layout of a log: a row for each step of a factored MDP, and a column for each variable."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_damdp.data import signs
from bayes_damdp.data.clock import JITTER, Clock, Timeline, read_clock, row_numbers, timeline
from bayes_damdp.data.columns import Columns, LogSource, how, read_columns
from bayes_damdp.data.ids import number_hashes, read_ids, row_hashes
from bayes_damdp.data.log import Log
from bayes_damdp.data.records import Stamps
from bayes_damdp.data.values import check_twins, needs_column, read_context, read_rewards, read_values
from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import Sheet
from bayes_damdp.files.tables.cells import as_text, cell_text
from bayes_damdp.files.text import folded
from bayes_damdp.model import FactoredStructure, Steps, Variable
from bayes_damdp.model.labels import Label, text

CLOCKS = ("step", "time")
"""The columns that can order the rows. The first that a log has is used."""
UNITS = ("unit", "episode")
"""The columns that tell trajectories apart. With both, each episode of each unit is one."""


def reading_column(variable: Label) -> str:
    """Return the heading of the column that may keep a variable's readings apart from its labels."""
    return f"{text(variable)}_reading"


def read_wide(
    structure: FactoredStructure,
    source: LogSource,
    columns: Columns | None,
    missing: Sequence[str],
    known: Collection[Label],
) -> Log:
    """Read a table with a column for each variable, the context's too, and each reward term not ``known``.

    A row's states are those that its actions were taken in. With one of the `CLOCKS`, the rows may be in
    any order. No transition is counted across a step that is missing, or from one unit to the next.
    """
    reader = _Reader(structure, source, columns or {}, missing, known)
    sheet, seen = reader.sheet, _cells(structure, reader.sheet)
    unit, ids = np.zeros(len(sheet), int), list[np.ndarray]()
    for column in reader.units:
        codes, (hashes, *_), _ = read_ids(sheet, column)
        unit, ids = unit * len(hashes) + codes, [*ids, hashes[codes]]
    clock, line = reader.in_order(unit, seen)
    ordered, ids = replace(sheet, frame=sheet.frame.iloc[line.order]), [part[line.order] for part in ids]
    steps = _steps(structure, seen, line)
    if structure.constraints:
        _fill_forced(structure, steps)
        structure.check_actions(steps.states, steps.actions, ordered.where)
    times = [one[line.order] for one in clock.readings]
    own_clocks = not clock.column or (ids and not clock.calendar)  # each unit may count from its own start
    return Log(
        structure,
        steps,
        ordered,
        [row_hashes(one, *ids) if ids else one for one in map(number_hashes, times)],
        [text(name) in sheet for name in structure.rewards],
        len(sheet) - len(ordered),
        [] if own_clocks else times,
        Stamps(row_hashes(np.zeros(len(ordered), int), *ids), line.elapsed),
        _why_no_transition(clock, line, reader.units),
    )


class _Reader:
    """A log's sheet, with the columns that say whose step each row is, and when.

    Attributes
    ----------
    clock
        The column that orders the rows; empty if each unit's are consecutive as they come.
    units
        The columns that tell trajectories apart.
    """

    def __init__(
        self,
        structure: FactoredStructure,
        source: LogSource,
        columns: Columns,
        missing: Sequence[str],
        known: Collection[Label],
    ) -> None:
        names = [*map(text, (*structure.variables, *structure.rewards, *structure.context))]
        variables = *structure.state_variables, *structure.action_variables, *structure.context_variables
        real = [text(one.name) for one in variables if one.interval]
        readings = [
            one for one in map(reading_column, structure.bins) if folded(one) not in map(folded, names)
        ]
        spare = [*(text(name) for name in structure.rewards if name in known), *readings]
        played = *structure.state_variables, *structure.action_variables
        spare += [text(one.name) for one in played if not needs_column([one])]
        roles = [name for name in (*CLOCKS, "date", *UNITS) if name not in map(folded, names)]
        self._source = _with_index(source, roles) if isinstance(source, pd.DataFrame) else source
        self._required = [name for name in names if name not in spare]
        self._numeric = [*map(text, structure.rewards), *readings, *real, *{"step"} & set(roles)]
        self.sheet = sheet = read_columns(
            self._source, self._required, spare + roles, columns, self._numeric, missing
        )
        self._given = given = {text(name): heading for name, heading in columns.items()}
        clocks, self.units = ([n for n in group if n in roles and n in sheet] for group in (CLOCKS, UNITS))
        self.clock = min(clocks, key=lambda name: name not in given, default="")
        self._split = bool(self.units or given.keys() & set(UNITS) & set(roles))
        self._read = [name for name in (*self._required, *spare, *self.units, *clocks) if name in sheet]
        written, taken = list(map(cell_text, sheet.header)), [given.get(name) or name for name in self._read]
        uses = Counter(map(folded, [*written, *taken, *names, *CLOCKS, *UNITS, ""]))
        self._others = [heading for heading in written if uses[folded(heading)] == 1]
        if self.clock == "time" and "date" in roles and "date" in sheet:
            self.sheet = _with_dates(sheet)
        if not self.clock and self._others:
            self.sheet = self._with_others()  # a row that has nothing but a date is a step too

    def in_order(self, unit: np.ndarray, seen: Mapping[str, np.ndarray]) -> tuple[Clock, Timeline]:
        """Order the rows by their clock, or as they come."""
        sheet, clock = self.sheet, None
        if not self.clock:
            signs.check_consecutive(sheet, self._others, unit, "time" in self._given, self._split)
            return (clock := row_numbers(sheet, unit)), timeline(clock, unit)

        def whose(row: int) -> str:
            named = (f"{name} {cell_text(sheet.frame[name].iloc[row])}" for name in (*self.units, self.clock))
            return f"{', '.join(named)} has two rows"

        try:
            line = timeline(clock := read_clock(sheet, self.clock), unit)
            if len(line.order) < len(sheet):
                check_twins(sheet, line.twin, seen, whose)
        except InputError as error:
            if clock:
                self._check_one_clock(clock, len(sheet) // 4)
            instead = f". To take the rows as consecutive steps instead, pass {how('time', None)}"
            raise InputError(f"{error}{instead * (self.clock == 'time')}") from error
        if line.joined.sum() < JITTER * line.elapsed.max(initial=0):  # as when units report moments apart
            self._check_one_clock(clock, int(line.joined.sum()))
        return clock, line

    def _check_one_clock(self, clock: Clock, joined: int) -> None:
        if not self._split and self._others and len(sheet := self._with_others()) == len(self.sheet):
            signs.check_one_clock(sheet, self._others, clock, joined)

    def _with_others(self) -> Sheet:
        """Read again with the columns that are otherwise ignored."""
        renamed: Columns = {name: heading for name, heading in self._given.items() if name in self._read}
        return read_columns(
            self._source, self._read, self._others, renamed, self._numeric, self.sheet.missing
        )


def _cells(structure: FactoredStructure, sheet: Sheet) -> dict[str, np.ndarray]:
    """Return each variable's positions and readings, and each term's rewards, by their column."""
    variables, owner = (
        (*structure.state_variables, *structure.action_variables),
        np.zeros(len(sheet), np.int8),
    )

    def read(variable: Variable) -> dict[str, np.ndarray]:
        name = text(variable.name)
        positions, readings = read_values(sheet, name, [variable], owner, reading_column(name))
        positions *= len(variable.labels) > 1  # an only value may be left out
        return {name: positions} | ({} if readings is None else {f"reading of {name}": readings})

    with ThreadPoolExecutor(2) as pool:  # Arrow and NumPy release the interpreter's lock
        seen = {name: values for found in pool.map(read, variables) for name, values in found.items()}
    seen |= zip(map(text, structure.context), read_context(sheet, structure.context_variables).T, strict=True)
    return seen | {name: read_rewards(sheet, name) for name in map(text, structure.rewards)}


def _steps(structure: FactoredStructure, seen: Mapping[str, np.ndarray], line: Timeline) -> Steps:
    def stacked(columns: Sequence[np.ndarray]) -> np.ndarray:
        """Put the columns side by side, each in one stretch of memory, and their rows in order."""
        table = np.empty((len(line.order), len(columns)), columns[0].dtype, order="F")
        for values, column in zip(columns, table.T, strict=True):
            values.take(line.order, out=column, mode="clip")
        return table

    def following(values: np.ndarray, unknown: float) -> np.ndarray:
        shifted = np.full_like(values, unknown)
        np.copyto(shifted[:-1], values[1:], where=line.joined[:, None])
        return shifted

    states, actions, rewards = (
        stacked([seen[text(name)] for name in names])
        for names in (structure.states, structure.actions, structure.rewards)
    )
    if not (structure.bins or structure.real):
        return Steps(states, actions, rewards, following(states, -1))
    names = [*(f"reading of {text(name)}" for name in structure.variables), *map(text, structure.context)]
    absent = np.full(len(line.twin), np.nan)
    own = stacked([seen.get(name, absent) for name in names])
    readings = following(own[:, : states.shape[1]], np.nan)
    return Steps(
        states,
        actions,
        rewards,
        following(states, -1),
        np.hstack([readings, own]) if structure.real else readings,
    )


def _fill_forced(structure: FactoredStructure, steps: Steps) -> None:
    """Fill in each blank action that has only one legal label in its row's states."""
    for read, action, allowed in structure.constraints.masks:
        rows = np.flatnonzero((steps.actions[:, action] < 0) & (steps.states[:, read] >= 0).all(1))
        only = np.where(allowed.sum(-1) == 1, allowed.argmax(-1), -1)
        steps.actions[rows, action] = only[*steps.states[rows][:, read].T]


def _why_no_transition(clock: Clock, line: Timeline, units: Sequence[str]) -> str:
    source = clock.sheet.source
    if clock.counts and not line.joined.any() and (gaps := np.abs(np.diff(line.elapsed))).any():
        return (
            f"{source}: no two steps are consecutive (the closest are {gaps[gaps > 0].min():g} apart), so "
            f"there is no transition: if the column holds times, pass {how('time', clock.column)}"
        )
    return (
        f"{source} has no transition that can be used: each needs a variable's value in one step, "
        "and those of its scope in the step before"
    ) + "".join(f" of the same {name} (to ignore that, pass {how(name, None)})" for name in units)


def _with_dates(sheet: Sheet) -> Sheet:
    """Put each row's date before its time, if that is only a time of day."""
    days, times = as_text(sheet.frame["date"]), as_text(sheet.frame["time"])
    if not times[:1].str.match(r"\s*\d\d?:\d\d").any():
        return sheet
    return replace(sheet, frame=sheet.frame.assign(time=days + " " + times))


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
