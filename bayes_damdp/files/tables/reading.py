"""The one reader of tables: DataFrames, delimited text, xlsx and Parquet."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.files.tables import limits
from bayes_damdp.files.tables.cells import is_blank
from bayes_damdp.files.tables.delimited import from_text
from bayes_damdp.files.tables.header import Wanted
from bayes_damdp.files.tables.sheet import Sheet
from bayes_damdp.files.tables.workbook import from_workbook
from bayes_damdp.files.text import PathLike, damaged, existing
from bayes_damdp.model.labels import text


def read_table(
    source: pd.DataFrame | PathLike,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    numeric: Sequence[str] = (),
) -> Sheet:
    """Read the named columns of a DataFrame or a file, and ignore the others; with no names, read all.

    The header is the first row that has all the ``required`` names, whatever their case and spacing.
    A file is Parquet or a workbook if its name ends so, and otherwise delimited text. Naming as
    ``numeric`` the columns that will be read only with `Sheet.numbers` saves time.
    """
    wanted = Wanted(tuple(required), tuple(optional), tuple(numeric))
    if isinstance(source, pd.DataFrame):
        table = _from_frame(source, wanted)
    elif isinstance(source, str | os.PathLike):
        table = _READERS.get(Path(source).suffix.lower(), from_text)(source, wanted)
    else:
        raise InputError(f"expected a DataFrame or the path of a table, not {type(source).__name__}")
    blank = np.ones(len(table), bool)
    for _, cells in sorted(table.frame.items(), key=lambda column: column[1].dtype.kind != "f"):
        if blank.any():
            blank[blank] = is_blank(cells if blank.all() else cells[blank])
    return table.take(~blank)


def _from_frame(frame: pd.DataFrame, wanted: Wanted) -> Sheet:
    if wanted.score(frame.columns) < wanted.score([*frame.columns, *frame.index.names]):
        frame = frame.reset_index(allow_duplicates=True)
    columns = wanted.positions(list(frame.columns), "the DataFrame")
    chosen = frame.iloc[:, list(columns.values())].set_axis(list(columns), axis=1)
    labels, chosen = frame.index, chosen.reset_index(drop=True).copy()  # results outlast changes to it
    return Sheet("the DataFrame", chosen, lambda row: f"row {text(labels[row])}", list(frame.columns))


def _from_parquet(path: PathLike, wanted: Wanted) -> Sheet:
    import pyarrow.parquet

    file = existing(path, limits.MAX_BYTES)
    with damaged(path, "Parquet"):
        metadata = pyarrow.parquet.read_metadata(file)
        limits.check_rows(path, metadata.num_rows, limits.MAX_ROWS)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        if sum(group.total_byte_size for group in groups) > limits.MAX_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {limits.MAX_BYTES:,} bytes")
        header = metadata.schema.to_arrow_schema().names
        columns = {name: header[at] for name, at in wanted.positions(header, path).items()}
        # As a dictionary, a long label takes its memory once however often it is repeated.
        repeated = [name for name in columns.values() if name in metadata.schema.names]
        with pyarrow.parquet.ParquetFile(file, read_dictionary=repeated) as stored:
            table = stored.read(list(columns.values())).rename_columns(list(columns))
        frame = table.to_pandas(ignore_metadata=True)
    return Sheet(str(path), frame, lambda record: f"row {record + 1}", header)


def _from_old_workbook(path: PathLike, wanted: Wanted) -> Sheet:
    raise InputError(f"{path}: save this workbook as xlsx or CSV")


_READERS = {
    **dict.fromkeys([".xlsx", ".xlsm"], from_workbook),
    **dict.fromkeys([".parquet", ".pq"], _from_parquet),
    **dict.fromkeys([".xls", ".ods"], _from_old_workbook),
}
