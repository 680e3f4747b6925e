"""Tables in delimited text, such as CSV and TSV."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayes_damdp.errors import InputError, located
from bayes_damdp.files.tables import limits
from bayes_damdp.files.tables.header import Wanted, pick
from bayes_damdp.files.tables.sheet import Sheet
from bayes_damdp.files.text import PathLike, damaged, existing, read_text

if TYPE_CHECKING:
    from _csv import Reader

_BLOCK = 2**18
_LINE = re.compile(r"(?!\Z)[^\r\n]*(?:\r\n?|\n)?")


def from_text(path: PathLike, wanted: Wanted) -> Sheet:
    _check_line_count(existing(path, limits.MAX_BYTES))
    content = read_text(path, limits.MAX_BYTES)
    with damaged(path, "delimited text"):
        start = list(islice(_lines(content), limits.HEADER_ROWS)) or [""]
        (above, delimiter), header = wanted.header(
            ((above, delimiter), next(_records(line[: csv.field_size_limit()], 0, delimiter), []))
            for above, line in enumerate(start)
            for delimiter in ",;\t|"
        )
        columns = wanted.positions(header, f"{path}, line {above + 1}")
        skipped = sum(map(len, start[: above + 1]))

        def place(record: int) -> str:
            records = _records(read_text(path, limits.MAX_BYTES), skipped, delimiter)  # not worth keeping
            with damaged(path, "delimited text"):
                next(islice(records, record, record), None)
            return f"line {above + records.line_num + 2}"

        try:
            frame = _even_rows(content, skipped, delimiter, len(header), columns, wanted.numeric)
        except pa.ArrowInvalid:
            with located(path):
                frame = _uneven_rows(_records(content, skipped, delimiter), len(header), columns, place)
    return Sheet(str(path), frame, place, header, delimiter)


def _check_line_count(file: Path) -> None:
    if file.stat().st_size <= limits.MAX_ROWS:
        return
    ends = np.zeros(2, int)
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK):
            ends += [np.count_nonzero(np.frombuffer(block, np.uint8) == end) for end in b"\r\n"]
            limits.check_rows(file, ends.max(), limits.MAX_ROWS)


def _lines(content: str, start: int = 0) -> Iterator[str]:
    for line in _LINE.finditer(content, start):  # a StringIO would copy the text at four bytes a character
        if line.end() - line.start() > limits.MAX_LINE:
            raise csv.Error(f"a line is longer than the limit of {limits.MAX_LINE:,} characters")
        yield line[0]


def _records(content: str, start: int, delimiter: str) -> "Reader":
    return csv.reader(_lines(content, start), delimiter=delimiter, skipinitialspace=True)


def _even_rows(
    content: str, start: int, delimiter: str, width: int, columns: dict[str, int], numeric: Sequence[str]
) -> pd.DataFrame:
    """Parse at full speed, which needs every row to be as long as the header."""
    # Arrow's threads can let go of their input while Python is exiting, which aborts if Python owns it.
    body = pa.array([content], pa.large_string()).buffers()[-1][len(content[:start].encode()) :]
    if (quoted := content.find('"', start) >= 0) and _has_odd_quotes(
        np.frombuffer(body, np.uint8), delimiter
    ):
        raise pa.ArrowInvalid("Arrow would misread a quote that is left open or follows a space")

    def parsed(numeric: Sequence[str]) -> pd.DataFrame:
        types = {
            str(at): pa.float64() if name in numeric else pa.large_string() for name, at in columns.items()
        }
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=[str(at) for at in range(width)], block_size=2**22),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types), null_values=["", "NA"]
            ),
        )
        return table.rename_columns(list(columns)).to_pandas()

    if numeric and delimiter != ";":
        with suppress(pa.ArrowInvalid):  # numbers that are not plain wait for `Sheet.numbers`
            return parsed(numeric)
    return parsed(())


def _has_odd_quotes(body: np.ndarray, delimiter: str) -> bool:
    """Return whether a quote is left open, or follows a delimiter and a space. `str.find` is much slower."""
    count = 0
    for start in range(0, len(body), _BLOCK):
        block = body[start : start + _BLOCK + 2]
        quotes = block == ord('"')
        count += int(np.count_nonzero(quotes[:_BLOCK]))
        if (quotes[2:] & (block[1:-1] == ord(" ")) & (block[:-2] == ord(delimiter))).any():
            return True
    return bool(count % 2)


def _uneven_rows(
    records: Iterable[list[str]], width: int, columns: dict[str, int], place: Callable[[int], str]
) -> pd.DataFrame:
    rows = []
    for number, record in enumerate(records):
        if any(cell.strip() for cell in record[width:]):
            raise InputError(
                f"{place(number)} has {len(record)} cells and the header has {width}: "
                "put quotes around a cell that holds the delimiter"
            )
        if record and "\n" in record[-1].rstrip() and len(record) <= width:
            raise InputError(f"{place(number)} opens a quote that it does not close")
        rows.append(pick(record, columns))
    return pd.DataFrame(rows, columns=list(columns), dtype=str)
