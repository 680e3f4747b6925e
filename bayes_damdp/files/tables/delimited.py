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
_LINE = re.compile(rb"(?!\Z)[^\r\n]*(?:\r\n?|\n)?")


def from_text(path: PathLike, wanted: Wanted) -> Sheet:
    _check_line_count(existing(path, limits.MAX_BYTES))
    content = _utf8(path)
    with damaged(path, "delimited text"):
        start = list(islice(_lines(content), limits.HEADER_ROWS)) or [""]
        (above, delimiter), header = wanted.header(
            ((above, delimiter), next(_records([line[: csv.field_size_limit()]], delimiter), []))
            for above, line in enumerate(start)
            for delimiter in ",;\t|"
        )
        columns = wanted.positions(header, f"{path}, line {above + 1}")
        skipped = len("".join(start[: above + 1]).encode())

        def place(record: int) -> str:
            records = _records(_lines(_utf8(path)[skipped:]), delimiter)  # not worth keeping
            with damaged(path, "delimited text"):
                next(islice(records, record, record), None)
            return f"line {above + records.line_num + 2}"

        try:
            frame = _even_rows(content[skipped:], delimiter, len(header), columns, wanted.numeric)
        except pa.ArrowInvalid:
            with located(path):
                records = _records(_lines(content[skipped:]), delimiter)
                frame = _uneven_rows(records, len(header), columns, place)
    return Sheet(str(path), frame, place, header, delimiter)


def _check_line_count(file: Path) -> None:
    if file.stat().st_size <= limits.MAX_ROWS:
        return
    ends = np.zeros(2, int)
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK):
            ends += [np.count_nonzero(np.frombuffer(block, np.uint8) == end) for end in b"\r\n"]
            limits.check_rows(file, ends.max(), limits.MAX_ROWS)


def _utf8(path: PathLike) -> pa.Buffer:
    """Return a file's text in Arrow's own memory, which its threads can let go of while Python is exiting."""
    return pa.array([read_text(path, limits.MAX_BYTES)], pa.large_string()).buffers()[-1]


def _lines(content: pa.Buffer) -> Iterator[str]:
    for line in _LINE.finditer(memoryview(content)):
        # A character takes at most four bytes, so a huge line is refused without being copied.
        if line.end() - line.start() > 4 * limits.MAX_LINE or len(text := line[0].decode()) > limits.MAX_LINE:
            raise csv.Error(f"a line is longer than the limit of {limits.MAX_LINE:,} characters")
        yield text


def _records(lines: Iterable[str], delimiter: str) -> "Reader":
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _even_rows(
    body: pa.Buffer, delimiter: str, width: int, columns: dict[str, int], numeric: Sequence[str]
) -> pd.DataFrame:
    """Parse at full speed, which needs every row to be as long as the header."""
    quoted = _has_quotes(np.frombuffer(body, np.uint8), delimiter)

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
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=["", "NA"],
                decimal_point="," if delimiter == ";" else ".",
            ),
        )
        return table.rename_columns(list(columns)).to_pandas()

    if numeric:
        with suppress(pa.ArrowInvalid):  # numbers that are not plain wait for `Sheet.numbers`
            return parsed(numeric)
    return parsed(())


def _has_quotes(body: np.ndarray, delimiter: str) -> bool:
    """Return whether there are quotes. Refuse those that Arrow would misread: left open, or after a space."""
    count = 0
    for start in range(0, len(body), _BLOCK):
        block = body[start : start + _BLOCK + 2]
        if (quotes := block == ord('"')).any():
            count += int(np.count_nonzero(quotes[:_BLOCK]))
            if (quotes[2:] & (block[1:-1] == ord(" ")) & (block[:-2] == ord(delimiter))).any():
                raise pa.ArrowInvalid("a quote follows a space")
    if count % 2:
        raise pa.ArrowInvalid("a quote is left open")
    return count > 0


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
