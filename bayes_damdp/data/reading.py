"""The one reader of logs: in the long layout for a graph, and in the wide one for a factored MDP."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import pandas as pd

from bayes_damdp.data.columns import Columns, LogSource
from bayes_damdp.data.log import Log
from bayes_damdp.data.long import read_long
from bayes_damdp.data.wide import read_wide
from bayes_damdp.data.writing import VOUCHED
from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure, Network, Structure
from bayes_damdp.model.labels import Label, loosely, text


def parse_log(
    structure: Network,
    log: LogSource,
    columns: Columns | None = None,
    missing: Iterable[float | str] | None = None,
    known: Collection[Label] = (),
    *,
    alone: bool = True,
) -> Log:
    """Read and check a DataFrame, or a CSV, TSV, xlsx or Parquet file, in time linear in its rows.

    ``missing`` lists codes for a missing value. The ``known`` nodes or reward terms need no rewards.
    A log that is to stand ``alone`` must hold an observation; another may only complete earlier ones.
    """
    if isinstance(missing, str) or not isinstance(missing, Iterable | None):
        raise InputError(f"missing must be a list of codes, such as [{missing!r}]")
    codes = [loosely(text(code)) for code in (() if missing is None else missing)]
    if isinstance(structure, FactoredStructure):
        parsed = read_wide(structure, log, columns, codes, known)
    else:
        assert isinstance(structure, Structure)
        parsed = read_long(structure, log, columns, codes, known)
    if isinstance(log, pd.DataFrame) and VOUCHED in log.attrs:
        parsed = replace(parsed, vouched=log.attrs[VOUCHED])
    if alone:
        parsed.check_usable()
    return parsed
