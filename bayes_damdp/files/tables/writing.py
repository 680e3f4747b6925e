"""The one writer of tables."""

import io
from pathlib import Path

import pandas as pd

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.files.atomic import write_bytes
from bayes_damdp.files.tables import limits
from bayes_damdp.files.tables.cells import as_text, cell_text, escaped
from bayes_damdp.files.text import PathLike


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a table, without its index, whole or not at all, in the format that the name ends in.

    Text that a spreadsheet would run as a formula stays text. In CSV and TSV it gets a leading
    apostrophe for that, which `read_table` takes off again.
    """
    suffix, content = Path(path).suffix.lower(), io.BytesIO()
    if suffix not in (known := (".csv", ".tsv", ".xlsx", ".parquet")):
        raise unknown("table format", suffix, known, str(path))
    plain = cell_text if suffix in (".xlsx", ".parquet") else lambda cell: escaped(cell_text(cell))

    def written(cells: pd.Series) -> pd.Series:
        if cells.dtype.kind not in "fiubM":
            return pd.Series(as_text(cells).fillna("").map(plain), cells.index)
        if cells.dtype.kind == "f" and cells.dtype.itemsize < 8 and suffix == ".xlsx":
            return pd.Series(pd.to_numeric(as_text(cells)), cells.index)  # so that 0.1 stays 0.1
        return cells

    frame = frame.apply(written).rename(columns=plain)
    if suffix == ".parquet":
        frame.to_parquet(content, index=False)
    elif suffix == ".xlsx":
        _write_workbook(frame, content, path)
    else:
        lines = frame.to_csv(index=False, sep="," if suffix == ".csv" else "\t", lineterminator="\r\n")
        content.write(lines.encode("utf-8" if lines.isascii() else "utf-8-sig"))  # Excel needs the mark
    write_bytes(path, content.getbuffer())


def _write_workbook(frame: pd.DataFrame, content: io.BytesIO, path: PathLike) -> None:
    from openpyxl.utils.exceptions import IllegalCharacterError

    limits.check_rows(path, len(frame) + 1, limits.MAX_SHEET_ROWS)
    with pd.ExcelWriter(content, engine="openpyxl") as writer:
        try:
            frame.to_excel(writer, index=False)
        except IllegalCharacterError:
            raise InputError(f"{path}: a workbook cannot hold control characters; write CSV") from None
        for row in writer.book.active.rows:
            for cell in row:
                if cell.data_type in "fe":  # openpyxl takes "=1" for a formula and "#N/A" for an error
                    cell.data_type, cell.quotePrefix = "s", True
