"""The section on what to do."""

import pandas as pd

from bayes_damdp.advice import Recommendation
from bayes_damdp.diagnostics.page import Content

METHOD = (
    "Candidates run from the best policy of the mean model to what the log did most often. The one "
    "recommended has the highest 5% quantile of gain, and the logged behaviour competes with a gain of 0. "
    "The intervals assume that the structure is right, and that nothing outside the log drove both the "
    "actions and their outcomes."
)


def recommendation(advice: Recommendation, table: pd.DataFrame | None) -> Content:
    """Return the figures behind the verdict, which opens the page, and the policy."""
    listed = None if table is None else table.set_index(table.columns[0])
    return Content(" ".join(advice.sentences()[1:]), METHOD, table=listed)
