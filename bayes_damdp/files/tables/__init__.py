"""Tables in DataFrames, CSV, TSV, xlsx and Parquet."""

from bayes_damdp.files.tables.reading import read_table
from bayes_damdp.files.tables.sheet import Sheet
from bayes_damdp.files.tables.writing import write_table

__all__ = ["Sheet", "read_table", "write_table"]
