"""The most that a table may hold."""

from bayes_damdp.errors import InputError
from bayes_damdp.files.text import PathLike

MAX_BYTES = 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 16_384
MAX_LINE = 2**20
MAX_SHEET_ROWS = 1_048_576
MAX_SHEET_BYTES = 2**29
HEADER_ROWS = 50
"""The header must be among this many first rows."""


def check_rows(path: PathLike, rows: int, limit: int) -> None:
    if rows > limit:
        raise InputError(f"{path} has more than the limit of {limit:,} rows")
