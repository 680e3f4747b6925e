"""Tables in xlsx workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import limits
from bayes_damdp.files.tables.header import Wanted, pick
from bayes_damdp.files.tables.sheet import Sheet
from bayes_damdp.files.text import PathLike, damaged, existing

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet


def from_workbook(path: PathLike, wanted: Wanted) -> Sheet:
    import openpyxl

    file = existing(path, limits.MAX_SHEET_BYTES)
    with damaged(path, "an xlsx workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(file) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > limits.MAX_SHEET_BYTES:
                raise InputError(f"{path} unpacks to more than the limit of {limits.MAX_SHEET_BYTES:,} bytes")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            headers = {}
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # the size that a sheet declares can be wrong
                start = list(islice(sheet.values, limits.HEADER_ROWS)) or [()]
                headers[sheet] = wanted.header(enumerate(start, 1))
            sheet, *others = sorted(headers, key=lambda sheet: -wanted.score(headers[sheet][1]))
            (above, header), source = headers[sheet], f"{path}, sheet {sheet.title!r}"
            columns = wanted.positions(header, f"{source}, row {above}")
            if others and wanted.score(headers[others[0]][1]) == len(wanted.required):
                raise InputError(f"{source} and sheet {others[0].title!r} both have the columns: keep one")
            rows = list(islice(_rows(file, source, sheet, above, columns), limits.MAX_SHEET_ROWS + 1))
    limits.check_rows(path, len(rows), limits.MAX_SHEET_ROWS)
    frame = pd.DataFrame(rows, columns=list(columns), dtype=object)
    return Sheet(source, frame, lambda record: f"row {above + record + 1}", header)


def _rows(
    file: Path, source: str, sheet: "ReadOnlyWorksheet", above: int, columns: dict[str, int]
) -> Iterator[list[object]]:
    """Yield the wanted values of each row, and refuse a formula that no spreadsheet has worked out."""
    import openpyxl

    area = {"min_row": above + 1, "max_col": max(columns.values()) + 1}
    if not _mentions(file, "xl/worksheets/", rb"[<:]f[ >/]"):  # finding formulas takes a second reading
        yield from (pick(record, columns) for record in sheet.iter_rows(**area, values_only=True))
        return
    # A program that cannot calculate stores nothing, or stores 0 and asks for a calculation on opening.
    unset = (None, 0) if _mentions(file, "xl/workbook", rb'fullCalcOnLoad="(1|true)"') else (None,)
    with closing(openpyxl.load_workbook(file, read_only=True)) as book:
        (formulas := book[sheet.title]).reset_dimensions()
        for results, written in zip(sheet.iter_rows(**area), formulas.iter_rows(**area), strict=True):
            cells = [results[at] for at in columns.values()]
            for cell, formula in zip(cells, (written[at] for at in columns.values()), strict=True):
                # A result of "" has the type of text.
                if formula.data_type == "f" and cell.data_type == "n" and cell.value in unset:
                    raise InputError(
                        f"{source}, cell {formula.coordinate}: this formula has not been calculated: "
                        "open the workbook in a spreadsheet, recalculate it and save it"
                    )
            yield [cell.value for cell in cells]


def _mentions(file: Path, prefix: str, pattern: bytes) -> bool:
    """Return whether a pattern occurs in the parts of a workbook whose names start so."""
    with zipfile.ZipFile(file) as archive:
        return any(
            re.search(pattern, archive.read(name)) for name in archive.namelist() if name.startswith(prefix)
        )
