"""Columns that were read, as labels or as numbers, with the place of each row."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_damdp.errors import InputError
from bayes_damdp.files import dates
from bayes_damdp.files.numerals import MISSING, NUMERAL, cast, parse_numbers
from bayes_damdp.files.tables.cells import as_text, cell_text, distinct, unescaped
from bayes_damdp.model.labels import loosely

FLAGS = dict.fromkeys(["1", "true", "yes", "y", "wahr"], 1) | dict.fromkeys(
    ["0", "false", "no", "n", "falsch"], 0
)

type Position = int | np.integer

_TOTAL = r"\W*((grand |sub)?totals?|summ?e?|average|mean)\b.*"


@dataclass(frozen=True)
class Sheet:
    """Some columns of a table, without its empty rows. Rows are given by position.

    Attributes
    ----------
    source
        The file's name, for messages.
    frame
        The cells as they were stored, under the names asked for. Read them with `labels` and `numbers`.
    place
        From a row's number, which the frame's index holds, to the words that help a reader find it.
    header
        The header's cells, with those of the columns that were not read.
    delimiter
        That of a text file; otherwise empty.
    missing
        The user's own codes for a missing value, as `loosely` reads them.
    """

    source: str
    frame: pd.DataFrame
    place: Callable[[int], str]
    header: Sequence[object]
    delimiter: str = ""
    missing: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def where(self, row: Position) -> str:
        """Return the file and line of a row, for an error's message."""
        return f"{self.source}, {self.place(self.frame.index[row])}{self._suspicion(row)}"

    def blame(self, column: str, row: Position) -> str:
        """Return the place and the text of a cell, for an error's message."""
        return f"{self.where(row)}: the {column} {cell_text(self.frame[column].iloc[row])!r:.80}"

    def _suspicion(self, row: Position) -> str:
        """Say so if a row looks like one of those that spreadsheets have around their data."""

        def has(pattern: str, row: Position) -> bool:
            return any(re.fullmatch(pattern, cell_text(cell), re.I) for cell in self.frame.iloc[row])

        if row == 0 and len(self) > 1 and not has(NUMERAL, 0) and has(NUMERAL, 1):
            return " (if it holds units or a second header, delete it)"
        if row == len(self) - 1 and has(_TOTAL, row):
            return " (if it holds totals, delete it)"
        return ""

    def is_missing(self, written: str) -> bool:
        """Return whether a text that is no label stands for a missing value."""
        return written.casefold() in MISSING or loosely(written) in self.missing

    def are_missing(self, texts: pd.Index) -> np.ndarray:
        """Return `is_missing` for many texts at once, with the user's codes matched as they are written."""
        folded = texts.str.lower() if texts.str.isascii().all() else texts.str.casefold()  # which is slow
        return folded.str.strip().isin([*MISSING, *self.missing])

    def take(self, rows: np.ndarray) -> "Sheet":
        """Return the table of the rows that a Boolean mask picks."""
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def labels(self, column: str) -> tuple[np.ndarray, pd.Index]:
        """Return each row's position among the distinct texts, and those. A blank cell's text is empty."""
        codes, values = distinct(self.frame[column])
        texts = as_text(values).fillna("").str.strip()
        if self.delimiter and texts.str.startswith("'").any():
            texts = texts.map(unescaped)
        if texts.equals(values):
            return codes, texts
        merged, texts = pd.factorize(texts)
        return merged.astype(np.int32)[codes], texts

    def whole_numbers(self, column: str) -> np.ndarray | None:
        """Return a column as integers, if each is written in the one plain way. That is quick."""
        if (cells := self.frame[column]).dtype.kind == "i":
            return None if cells.hasnans else cells.to_numpy(np.int64)
        if not isinstance(cells.dtype, pd.StringDtype) or (texts := pa.array(cells)).null_count:
            return None
        if (numbers := cast(texts, pa.int64())) is None:
            return None
        odd = texts.filter(pc.less(texts, "1"))  # those that start with a sign or a zero
        return numbers if set(pc.unique(odd).to_pylist()) <= {"0"} else None

    def texts(self, column: str) -> list[str]:
        """Return each row's text."""
        codes, labels = self.labels(column)
        return labels[codes].tolist()

    def flags(self, column: str) -> np.ndarray:
        """Return a column of yes and no as 1 and 0, with NaN for the missing ones."""
        (codes, labels), values = self.labels(column), []
        for code, label in enumerate(map(loosely, labels)):
            if label not in FLAGS and label not in MISSING:
                raise InputError(
                    f"{self.blame(column, (codes == code).argmax())} must be true or false, or 1 or 0"
                )
            values.append(FLAGS.get(label, np.nan))
        return np.array(values, float)[codes]

    def mixed(self, column: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        """Return the numbers among the cells that a mask picks, NaN elsewhere, and `labels` for the rest."""
        cells = self.frame[[column]]
        if cells[column].dtype.kind in "fiu":
            numbers = np.where(rows, self.numbers(column), np.nan)
            return numbers, *replace(self, frame=cells.mask(rows[:, None])).labels(column)
        codes, labels = self.labels(column)
        wanted = np.zeros(len(labels), bool)
        wanted[codes[rows]] = True
        at, values = (
            np.flatnonzero(wanted & labels.str.fullmatch(NUMERAL, case=False)),
            np.full(len(labels), np.nan),
        )
        values[at] = self._parsed(
            labels[at], lambda one: self.blame(column, (rows & (codes == at[one])).argmax())
        )
        numbers = values[codes]
        numbers[~rows] = np.nan
        return numbers, codes, labels

    def numbers(self, column: str) -> np.ndarray:
        """Return a column as finite numbers, with NaN for the missing ones."""
        return self._parsed(self.frame[column], partial(self.blame, column))

    def _parsed(self, cells: pd.Series | pd.Index, blame: Callable[[Position], str]) -> np.ndarray:
        if cells.dtype.kind in "fiub":
            values = cells.to_numpy(float, na_value=np.nan)
        else:
            texts = as_text(cells)
            if self.missing:
                texts = texts.where(~self.are_missing(texts), "")
            values = parse_numbers(pa.chunked_array(pa.array(texts)), self.delimiter, blame)
        for code in pd.to_numeric(np.array(self.missing, object), errors="coerce"):
            values = np.where(np.isclose(values, code, rtol=1e-7, atol=0), np.nan, values)  # float32 too
        for row in np.flatnonzero(np.isinf(values)):
            raise InputError(f"{blame(row)} is not a finite number")
        return values

    def dates(self, column: str) -> np.ndarray | None:
        """Return a column as ``datetime64[us]``, with NaT for the missing ones; None if it holds no dates."""
        return next(iter(self.date_readings(column)), None)

    def date_readings(self, column: str) -> list[np.ndarray]:
        """Return `dates`, and then the same under each less likely order of day, month and year."""
        if (cells := self.frame[column]).dtype.kind == "M":
            return [pd.DatetimeIndex(cells).as_unit("us").asi8.view("M8[us]")]
        if cells.dtype.kind in "fiu" and not dates.readings(as_text(cells.dropna().iloc[:1000])):
            return []  # without making text of every number
        plain = isinstance(cells.dtype, pd.StringDtype) and not self.missing
        if plain and (times := dates.standard(pa.array(cells))) is not None:
            return [times]  # without numbering the distinct ones
        codes, texts = self.labels(column)
        known = np.flatnonzero(~self.are_missing(texts))
        if not (options := dates.readings(texts[known])):
            return []

        def blame(at: Position) -> str:
            return self.blame(column, (codes == known[at]).argmax())

        for at in np.flatnonzero(np.isnat(options[0])):
            raise InputError(f"{blame(at)} is not a date like the others")
        if (other := dates.rival(options)) is not None:
            at = (options[0] != other).argmax()
            one, two = sorted(pd.Timestamp(times[at]) for times in (options[0], other))
            raise InputError(
                f"{blame(at)} could be {one:%d %B %Y} or {two:%d %B %Y}, and the other rows do not settle "
                "it: write the dates with the year first, as in 2026-01-31"
            )
        return [pd.Series(times, known).reindex(range(len(texts))).to_numpy()[codes] for times in options]
