"""A cell's text, and how text that a spreadsheet would run is kept as text."""

import re
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from bayes_damdp.model.labels import text

_FORMULA = re.compile(r"'*\s*[=+\-@](?![\d.]*$)")


def cell_text(cell: object) -> str:
    if isinstance(cell, list | np.ndarray):
        return text(tuple(cell))
    if pd.isna(cell) is True:
        return ""
    return str(cell).removesuffix(" 00:00:00") if isinstance(cell, datetime) else text(cell)


def as_text(cells: pd.Series | pd.Index) -> pd.Index:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return as_text(cells.dtype.categories).append(pd.Index([""])).take(cells.array.codes)
    if isinstance(cells.dtype, pd.StringDtype) or cells.dtype.kind in "iu":
        return pd.Index(cells.astype("str"))
    if cells.dtype.kind == "f":  # pandas would widen float32, whose 0.1 is then 0.10000000149
        cells = cells.to_numpy(f"f{cells.dtype.itemsize}", na_value=np.nan)
    return pd.Index([cell_text(cell) for cell in cells], dtype="str")


def distinct(cells: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Return each cell's position among the distinct ones, in 32 bits, and those in the order they come."""
    if isinstance(cells.dtype, pd.StringDtype) and len(cells):  # pandas would copy the positions twice
        encoded = pa.chunked_array(pa.array(cells)).dictionary_encode("encode").combine_chunks()
        return encoded.indices.to_numpy(), pd.Index(encoded.dictionary.to_pandas(), dtype="str")
    if cells.dtype == object and {bool, np.bool} & set(map(type, cells)):  # True equals 1, another label
        cells = cells.map(cell_text)
    try:
        codes, values = pd.factorize(cells, use_na_sentinel=False)
    except (TypeError, pa.ArrowException):  # lists, which stand for tuples
        codes, values = pd.factorize(cells.map(cell_text), use_na_sentinel=False)
    return codes.astype(np.int32), values


def is_blank(cells: pd.Series) -> np.ndarray:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return np.append(is_blank(pd.Series(cells.dtype.categories)), True)[cells.array.codes]
    if isinstance(cells.dtype, pd.StringDtype):
        return (cells.isna() | (cells == "") | cells.str.isspace()).to_numpy(bool)
    if cells.dtype == object:
        return np.array([not cell_text(cell).strip() for cell in cells], bool)
    return cells.isna().to_numpy()


def escaped(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if _FORMULA.match(cell) else cell
