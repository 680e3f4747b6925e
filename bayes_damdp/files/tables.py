"""The one reader and the one writer of tables: DataFrames, CSV, TSV, xlsx and Parquet."""

import csv
import io
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from bayes_damdp.errors import InputError, located, unknown
from bayes_damdp.files.atomic import write_bytes
from bayes_damdp.files.numerals import NUMERAL, parse_numbers
from bayes_damdp.files.text import PathLike, existing, read_utf8
from bayes_damdp.structure.labels import text

MAX_BYTES = 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 16_384
MAX_LINE = 2**20
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_BYTES = 2**29
HEADER_ROWS = 50
"""The header must be among this many first rows."""

_FORMULA = re.compile(r"'*\s*[=+\-@](?![\d.]*$)")


@dataclass(frozen=True)
class Table:
    """Some columns of a table, without its empty rows. Rows are given by position.

    Attributes
    ----------
    source
        The file's name, for messages.
    frame
        The cells as they were stored, under the names asked for. Read them with `labels` and `numbers`.
    place
        From a value of the frame's index to the words that help a reader find that row.
    delimiter
        That of a text file; otherwise empty.
    """

    source: str
    frame: pd.DataFrame
    place: Callable[[Any], str]
    delimiter: str = ""

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame

    def where(self, row: int | np.integer) -> str:
        """Return the file and line of a row."""
        return f"{self.source}, {self.place(self.frame.index[row])}"

    def take(self, rows: np.ndarray) -> "Table":
        """Return the table of the rows that a Boolean mask picks."""
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def labels(self, column: str) -> tuple[np.ndarray, pd.Index]:
        """Return each row's position among some texts, and those texts. A blank cell's text is empty."""
        cells = self.frame[column]
        try:
            codes, values = pd.factorize(cells, use_na_sentinel=False)
        except (TypeError, pa.ArrowException):  # lists, which stand for tuples
            codes, values = pd.factorize(cells.map(_cell_text), use_na_sentinel=False)
        texts = _as_text(values).fillna("").str.strip()
        if self.delimiter and texts.str.startswith("'").any():
            texts = texts.map(_unescaped)
        return codes, texts

    def texts(self, column: str) -> list[str]:
        """Return each row's text."""
        codes, labels = self.labels(column)
        return labels[codes].tolist()

    def mixed(self, column: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        """Return the numbers among the cells that a mask picks, NaN elsewhere, and `labels` for the rest."""
        cells = self.frame[[column]]
        if cells[column].dtype.kind in "fiu":
            numbers = np.where(rows, self.numbers(column), np.nan)
            return numbers, *replace(self, frame=cells.mask(rows[:, None])).labels(column)
        codes, labels = self.labels(column)
        example = np.full(len(labels), -1)  # each distinct text is parsed once, in a row that has it
        picked = np.flatnonzero(rows & labels.str.fullmatch(NUMERAL, case=False)[codes])
        example[codes[picked[::-1]]] = picked[::-1]
        values, numbers = np.full(len(labels), np.nan), np.full(len(self), np.nan)
        values[example >= 0] = replace(self, frame=cells.iloc[example[example >= 0]]).numbers(column)
        numbers[picked] = values[codes[picked]]
        return numbers, codes, labels

    def numbers(self, column: str) -> np.ndarray:
        """Return a column as finite numbers, with NaN for the missing ones."""
        cells = self.frame[column]

        def blame(row: Any) -> str:
            return f"{self.where(row)}: the {column} {_cell_text(cells.iloc[row])!r:.80}"

        if cells.dtype.kind in "fiub":
            values = cells.to_numpy(float, na_value=np.nan)
        else:
            values = parse_numbers(pa.chunked_array(pa.array(_as_text(cells))), self.delimiter, blame)
        for row in np.flatnonzero(np.isinf(values)):
            raise InputError(f"{blame(row)} is not a finite number")
        return values


def read_table(
    source: pd.DataFrame | PathLike,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    numeric: Sequence[str] = (),
) -> Table:
    """Read the named columns of a DataFrame or a file, and ignore the others; with no names, read all.

    The header is the first row that has all the ``required`` names, whatever their case and spacing.
    A file is Parquet or a workbook if its name ends so, and otherwise delimited text. Naming as
    ``numeric`` the columns that will be read only with `Table.numbers` saves time.
    """
    wanted = _Wanted(tuple(required), tuple(optional), tuple(numeric))
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, wanted)
    elif isinstance(source, str | os.PathLike):
        table = _READERS.get(Path(source).suffix.lower(), _from_text)(source, wanted)
    else:
        raise InputError(f"expected a DataFrame or the path of a table, not {type(source).__name__}")
    blank = np.ones(len(table), bool)
    for _, cells in sorted(table.frame.items(), key=lambda column: column[1].dtype.kind != "f"):
        if blank.any():
            blank[blank] = _is_blank(cells if blank.all() else cells[blank])
    return table.take(~blank)


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table, without its index, whole or not at all, in the format that the name ends in.

    Text that a spreadsheet would run as a formula stays text. In CSV and TSV it gets a leading
    apostrophe for that, which `read_table` takes off again.
    """
    suffix, content = Path(path).suffix.lower(), io.BytesIO()
    if suffix not in (known := (".csv", ".tsv", ".xlsx", ".parquet")):
        raise unknown("table format", suffix, known, str(path))
    as_text = _cell_text if suffix in (".xlsx", ".parquet") else lambda cell: _escaped(_cell_text(cell))
    frame = frame.apply(lambda cells: cells if cells.dtype.kind in "fiubM" else cells.map(as_text))
    frame = frame.rename(columns=as_text)
    if suffix == ".parquet":
        frame.to_parquet(content, index=False)
    elif suffix == ".xlsx":
        _write_workbook(frame, content, path)
    else:
        written = frame.to_csv(index=False, sep="," if suffix == ".csv" else "\t", lineterminator="\r\n")
        content.write(written.encode("utf-8" if written.isascii() else "utf-8-sig"))  # Excel needs the mark
    write_bytes(path, content.getbuffer())


@dataclass(frozen=True)
class _Wanted:
    required: tuple[str, ...]
    optional: tuple[str, ...]
    numeric: tuple[str, ...]

    def score(self, header: Iterable[object]) -> int:
        """Return how many of the required names a row has or, if there are none, how many names."""
        headings = {*map(_heading, header)} - {""}
        return len(headings & {*map(_heading, self.required)} if self.required else headings)

    def header[Place](
        self, options: Iterable[tuple[Place, Sequence[object]]]
    ) -> tuple[Place, Sequence[object]]:
        """Return the first row that has all the required names, or else the best, with its place."""
        tried = []
        for option in options:
            if self.required and self.score(option[1]) == len(self.required):
                return option
            tried.append(option)
        return max(tried, key=lambda option: self.score(option[1]))

    def positions(self, header: Sequence[object], where: object) -> dict[str, int]:
        """Return where in a header each column is."""
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{where}: the limit is {MAX_COLUMNS:,} columns")
        headings, found = [_heading(cell) for cell in header], {}
        for name in (*self.required, *self.optional) or filter(None, map(_cell_text, header)):
            if headings.count(_heading(name)) > 1:
                raise InputError(f"{where}: two columns are named {name!r}")
            if _heading(name) in headings:
                found[name] = headings.index(_heading(name))
            elif name in self.required:
                present = ", ".join(filter(None, map(_cell_text, header))) or "nothing"
                raise InputError(
                    f"{where}: there is no column {name!r}; "
                    f"the header needs {', '.join(self.required)} and has {present:.200}"
                )
        if not found:
            raise InputError(f"{where}: there is no header")
        return found


def _from_frame(frame: pd.DataFrame, wanted: _Wanted) -> Table:
    if wanted.score(frame.columns) < wanted.score([*frame.columns, *frame.index.names]):
        frame = frame.reset_index(allow_duplicates=True)
    columns = wanted.positions(list(frame.columns), "the DataFrame")
    chosen = frame.iloc[:, list(columns.values())].set_axis(list(columns), axis=1)
    return Table("the DataFrame", chosen, lambda label: f"row {text(label)}")


def _from_text(path: PathLike, wanted: _Wanted) -> Table:
    _check_line_count(existing(path, MAX_BYTES))
    content = read_utf8(path, MAX_BYTES)
    with _damaged(path, "delimited text"):
        start = [line.encode() for line in islice(_lines(content), HEADER_ROWS)] or [b""]
        (above, delimiter), header = wanted.header(
            ((above, delimiter), next(_records(line[: csv.field_size_limit()], delimiter), []))
            for above, line in enumerate(start)
            for delimiter in ",;\t|"
        )
        columns = wanted.positions(header, f"{path}, line {above + 1}")
        skipped = sum(map(len, start[: above + 1]))

        def place(record: int) -> str:
            records = _records(read_utf8(path, MAX_BYTES)[skipped:], delimiter)  # not worth keeping
            with _damaged(path, "delimited text"):
                next(islice(records, record, record), None)
            return f"line {above + records.line_num + 2}"

        try:
            frame = _even_rows(
                pa.py_buffer(content)[skipped:], delimiter, len(header), columns, wanted.numeric
            )
        except pa.ArrowInvalid:
            with located(path):
                frame = _uneven_rows(_records(content[skipped:], delimiter), len(header), columns, place)
    return Table(str(path), frame, place, delimiter)


def _check_line_count(file: Path) -> None:
    if file.stat().st_size <= MAX_ROWS:
        return
    ends = np.zeros(2, int)
    with file.open("rb") as stream:
        while block := stream.read(2**18):
            ends += [np.count_nonzero(np.frombuffer(block, np.uint8) == end) for end in b"\r\n"]
            _check_rows(file, ends.max(), MAX_ROWS)


def _lines(content: bytes) -> Iterator[str]:
    stream = io.TextIOWrapper(io.BytesIO(content), "utf-8", errors="replace", newline="")
    while line := stream.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise csv.Error(f"a line is longer than the limit of {MAX_LINE:,} characters")
        yield line


def _records(content: bytes, delimiter: str) -> Any:
    return csv.reader(_lines(content), delimiter=delimiter, skipinitialspace=True)


def _even_rows(
    body: pa.Buffer, delimiter: str, width: int, columns: dict[str, int], numeric: Sequence[str]
) -> pd.DataFrame:
    """Parse at full speed, which needs every row to be as long as the header."""
    quoted = _is_quoted(np.frombuffer(body, np.uint8), delimiter)

    def parsed(numeric: Sequence[str]) -> pd.DataFrame:
        types = {
            str(at): pa.float64() if name in numeric else pa.large_string() for name, at in columns.items()
        }
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(column_names=[str(at) for at in range(width)]),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types), null_values=["", "NA"]
            ),
        )
        return table.rename_columns(list(columns)).to_pandas()

    if numeric and delimiter != ";":
        with suppress(pa.ArrowInvalid):  # numbers that are not plain wait for `Table.numbers`
            return parsed(numeric)
    return parsed(())


def _is_quoted(characters: np.ndarray, delimiter: str) -> bool:
    """Return whether there are quotes. Arrow would misread one left open, or one after a space."""
    count, block = 0, 2**18  # a block stays in the cache
    for start in range(0, len(characters), block):
        part = characters[max(start - 2, 0) : start + block]
        quotes = part == ord('"')
        count += int(np.count_nonzero(quotes[min(start, 2) :]))
        if count and (quotes[2:] & (part[1:-1] == ord(" ")) & (part[:-2] == ord(delimiter))).any():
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
        rows.append(_pick(record, columns))
    return pd.DataFrame(rows, columns=list(columns), dtype=str)


def _pick(record: Sequence[Any], columns: dict[str, int]) -> list[Any]:
    return [record[at] if at < len(record) else None for at in columns.values()]


def _from_workbook(path: PathLike, wanted: _Wanted) -> Table:
    import openpyxl

    file = existing(path, MAX_SHEET_BYTES)
    with _damaged(path, "an xlsx workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_SHEET_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {MAX_SHEET_BYTES:,} bytes")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            headers = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # the size that a sheet declares can be wrong
                start = list(islice(sheet.values, HEADER_ROWS)) or [()]
                headers[sheet] = wanted.header(enumerate(start, 1))
            sheet, *others = sorted(headers, key=lambda sheet: -wanted.score(headers[sheet][1]))
            (above, header), source = headers[sheet], f"{path}, sheet {sheet.title!r}"
            columns = wanted.positions(header, f"{source}, row {above}")
            if others and wanted.score(headers[others[0]][1]) == len(wanted.required):
                raise InputError(f"{source} and sheet {others[0].title!r} both have the columns: keep one")
            records = sheet.iter_rows(above + 1, max_col=max(columns.values()) + 1, values_only=True)
            rows = [_pick(record, columns) for record in islice(records, MAX_SHEET_ROWS + 1)]
    _check_rows(path, len(rows), MAX_SHEET_ROWS)
    frame = pd.DataFrame(rows, columns=list(columns), dtype=object)
    return Table(source, frame, lambda record: f"row {above + record + 1}")


def _from_parquet(path: PathLike, wanted: _Wanted) -> Table:
    import pyarrow.parquet

    file = existing(path, MAX_BYTES)
    with _damaged(path, "Parquet"):
        metadata = pyarrow.parquet.read_metadata(file)
        _check_rows(path, metadata.num_rows, MAX_ROWS)
        if sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups)) > MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes")
        header = metadata.schema.to_arrow_schema().names
        columns = {name: header[at] for name, at in wanted.positions(header, path).items()}
        # As a dictionary, a long label takes its memory once however often it is repeated.
        repeated = [name for name in columns.values() if name in metadata.schema.names]
        with pyarrow.parquet.ParquetFile(file, read_dictionary=repeated) as stored:
            table = stored.read(list(columns.values())).rename_columns(list(columns))
        return Table(str(path), table.to_pandas(ignore_metadata=True), lambda record: f"row {record + 1}")


def _from_old_workbook(path: PathLike, wanted: _Wanted) -> Table:
    raise InputError(f"{path}: save this workbook as xlsx or CSV")


_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm"], _from_workbook),
    **dict.fromkeys([".parquet", ".pq"], _from_parquet),
    **dict.fromkeys([".xls", ".ods"], _from_old_workbook),
}


def _write_workbook(frame: pd.DataFrame, content: io.BytesIO, path: PathLike) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    _check_rows(path, len(frame) + 1, MAX_SHEET_ROWS)
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        try:
            frame.to_excel(writer, index=False)
        except IllegalCharacterError:
            raise InputError(f"{path}: a workbook cannot hold control characters; write CSV") from None
        for row in writer.book.active.rows:
            for cell in row:
                if cell.data_type in "fe":  # openpyxl takes "=1" for a formula and "#N/A" for an error
                    cell.data_type, cell.quotePrefix = "s", True


@contextmanager
def _damaged(path: PathLike, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # a damaged file makes these parsers raise almost anything
        raise InputError(f"{path} is damaged or is not {kind} ({error})") from error


def _check_rows(path: PathLike, rows: int, limit: int) -> None:
    if rows > limit:
        raise InputError(f"{path} has more than the limit of {limit:,} rows")


def _heading(cell: object) -> str:
    return "_".join(_cell_text(cell).casefold().replace("-", " ").split())


def _cell_text(cell: Any) -> str:
    if isinstance(cell, list | np.ndarray):
        return text(tuple(cell))
    if pd.isna(cell) is True:
        return ""
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else text(cell)


def _as_text(cells: pd.Series | pd.Index) -> pd.Index:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return _as_text(cells.dtype.categories).append(pd.Index([""])).take(cells.array.codes)
    if isinstance(cells.dtype, pd.StringDtype) or cells.dtype.kind in "iu":
        return pd.Index(cells.astype("str"))
    return pd.Index([_cell_text(cell) for cell in cells], dtype="str")


def _is_blank(cells: pd.Series) -> np.ndarray:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return np.append(_is_blank(pd.Series(cells.dtype.categories)), True)[cells.array.codes]
    if isinstance(cells.dtype, pd.StringDtype):
        return (cells.isna() | (cells == "") | cells.str.isspace()).to_numpy(bool)
    if cells.dtype == object:
        return np.array([not _cell_text(cell).strip() for cell in cells], bool)
    return cells.isna().to_numpy()


def _escaped(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _unescaped(cell: str) -> str:
    return cell[1:] if _FORMULA.match(cell) else cell
