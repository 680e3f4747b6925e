"""The states, actions, rewards and contexts in a log's cells, read and checked alike for both layouts.

A column of the long layout holds the values of many variables, and ``owner`` says whose each row's is.
A column of the wide layout has one owner.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from bayes_damdp.data.ids import numbered
from bayes_damdp.errors import InputError, located
from bayes_damdp.files.tables import Sheet
from bayes_damdp.model import Variable
from bayes_damdp.model.labels import Label, Names, is_number, spell, text

MAX_MAGNITUDE = 1e15
"""Agents keep sums of squared rewards and readings in float32."""


def read_values(
    sheet: Sheet, column: str, variables: Sequence[Variable], owner: np.ndarray, reading: str = ""
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's position of its label, or -1, and its number if a variable has bins or an interval.

    A number is in the column ``reading`` if the sheet has that, or else in place of the label.
    """
    if column not in sheet:
        return np.full(len(sheet), -1, np.int32), None
    if all(one.bins is None for one in variables):
        return _positions(sheet, *sheet.labels(column), variables, owner), None
    binned = np.array([one.bins is not None for one in variables])[owner]
    real = np.array([one.interval is not None for one in variables])[owner]
    readings, codes, labels = sheet.mixed(column, real if reading in sheet else binned)
    if reading in sheet:
        apart = sheet.numbers(reading)
        readings = np.where(binned & np.isnan(readings), apart, readings)
    rows = np.flatnonzero(measured := ~np.isnan(readings))
    codes = np.where(measured, np.int32(len(labels)), codes)
    found = _positions(sheet, codes, labels.append(pd.Index([""])), variables, owner)
    # A float32 reading of 0.7 is just below the edge 0.7, unless that is rounded alike.
    precision = "f4" if sheet.frame[reading if reading in sheet else column].dtype == "f4" else float
    groups = [(variables[at], rows[own]) for at, own in pd.Series(rows).groupby(owner[rows]).indices.items()]
    found[real] = -1  # a code for a missing value may be a point of the grid
    for variable, own in groups:
        _check_interval(sheet, variable, own, readings)
        found[own] = np.searchsorted(np.asarray(variable.bins, precision), readings[own], side="right")
    labelled = [(variable, own) for variable, own in groups if not variable.interval]
    if reading not in sheet and (doubt := _could_be_labels(labelled, readings, found)):
        variable, row = doubt
        raise InputError(
            f"{sheet.where(row)}: {variable} has bins, so {readings[row]:g} could be its state "
            f"{readings[row]:g} or a reading of its state {text(variable.labels[found[row]])}: "
            f"add a column {reading!r}, and put readings there and labels in {column!r}"
        )
    return found, _bounded(sheet, "reading", readings)


def needs_column(variables: Iterable[Variable]) -> bool:
    """Return whether a column of these variables could say anything. An only value may be left out."""
    return any(len(one.labels) > 1 or one.bins is not None for one in variables)


def read_context(sheet: Sheet, variables: Sequence[Variable]) -> np.ndarray:
    """Return for each row each context variable's number or the position of its label; NaN if missing."""
    context = np.empty((len(sheet), len(variables)))
    for one in variables:
        found, numbers = read_values(sheet, text(one.name), [one], np.zeros(len(sheet), np.int8))
        context[:, one.column] = np.where(found < 0, np.nan, found) if numbers is None else numbers
    return context


def read_rewards(sheet: Sheet, column: str) -> np.ndarray:
    """Return a column of rewards, which are all missing if the sheet lacks it."""
    if column not in sheet:
        return np.full(len(sheet), np.nan)
    return _bounded(sheet, column, sheet.numbers(column))


def names_in_log(labels: Iterable[Label]) -> Names:
    """Return what finds labels in a log, whose cells lose their outer spaces."""
    names = Names(labels)
    for written, uses in Counter(map(str.strip, names.exact)).most_common(1):
        if uses > 1:
            raise InputError(
                f"a log cannot tell apart labels that differ from {written!r} only in outer spaces"
            )
    return names


def check_twins(
    sheet: Sheet, twin: np.ndarray, columns: Mapping[str, np.ndarray | None], whose: Callable[[int], str]
) -> None:
    """Refuse a row that differs from its ``twin``, the row that stands for the same visit or step."""
    for column, values in columns.items():
        if values is None:
            continue
        for row in np.nonzero((values != values[twin]) & ~(np.isnan(values) & np.isnan(values[twin])))[0]:
            first, second = sorted((row, twin[row]))
            raise InputError(
                f"{sheet.where(second)}: {whose(int(row))} that differ in their {column}; "
                f"the other is {sheet.place(sheet.frame.index[first])}"
            )


def _positions(
    sheet: Sheet, codes: np.ndarray, texts: pd.Index, variables: Sequence[Variable], owner: np.ndarray
) -> np.ndarray:
    """Look each text up once for each set of labels that it occurs with."""
    space, _ = pd.factorize(np.array([spell(one.labels) for one in variables], object))
    names = [names_in_log(variables[at].labels) for at in np.unique(space, return_index=True)[1]]
    pairs = np.arange(len(texts))
    if len(names) > 1 or any(one.bins is not None for one in variables):  # not all the pairs occur
        kind = np.promote_types(np.int32, np.min_scalar_type(-len(names) * len(texts)))
        codes, pairs = numbered((space * len(texts)).astype(kind)[owner] + codes)
    spaces, written = np.divmod(pairs, max(len(texts), 1))
    found = [names[at].find(label) for at, label in zip(spaces, texts[written].tolist(), strict=True)]
    for code in (code for code, at in enumerate(found) if at is None):
        if not sheet.is_missing(label := texts[written[code]]):
            with located(sheet.where(row := (codes == code).argmax())):
                variables[owner[row]].index(label)
    return np.array([-1 if at is None else at for at in found], np.int32)[codes]


def _check_interval(sheet: Sheet, variable: Variable, rows: np.ndarray, numbers: np.ndarray) -> None:
    for row in rows[variable.interval.excludes(numbers[rows])] if variable.interval else ():
        raise InputError(
            f"{sheet.where(row)}: {numbers[row]:g} is far outside the interval {variable.interval} of "
            f"{variable}: if it is a mistake or a code, list it in missing=[...] (--missing); otherwise "
            "widen the interval"
        )


def _could_be_labels(
    groups: Sequence[tuple[Variable, np.ndarray]], readings: np.ndarray, states: np.ndarray
) -> tuple[Variable, int] | None:
    """If the readings could all be labels, return the first that would then stand for another state."""
    doubts = []
    for variable, rows in groups:
        if numbered := {float(text(one)): at for at, one in enumerate(variable.labels) if is_number(one)}:
            if (as_labels := pd.Series(readings[rows]).map(numbered)).isna().any():
                return None
            doubts += [(variable, int(row)) for row in rows[as_labels != states[rows]][:1]]
    return next(iter(doubts), None)


def _bounded(sheet: Sheet, what: str, values: np.ndarray) -> np.ndarray:
    """Return a column's numbers, unless one is too large for an agent to hold."""
    for row in np.flatnonzero((values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)):
        raise InputError(
            f"{sheet.where(row)}: the {what} is {values[row]:g}, and the limit is {MAX_MAGNITUDE:g}: "
            "leave it empty if it is not known, or use a larger unit"
        )
    return values
