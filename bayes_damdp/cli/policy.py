"""A policy as policy.csv. It is imported only once a command runs."""

from pathlib import Path

import pandas as pd

from bayes_damdp.files.tables import write_table
from bayes_damdp.problems.policy_table import policy_table

__all__ = ["NO_TABLE", "policy_table", "write_policy"]

NO_TABLE = "this policy has no table that could be listed: in Python, use the act method of bd.plan's policy"


def write_policy(table: pd.DataFrame | None, folder: Path) -> None:
    """Write policy.csv, if there is a table."""
    if table is not None:
        write_table(table, folder / "policy.csv")
