"""The section on what to do."""

import pandas as pd

from bayes_damdp.advice import Recommendation
from bayes_damdp.diagnostics.page import Content

METHOD = (
    "Candidates run from what the log did most often to the best policy of the mean model. A bolder one "
    "is taken only if it is better with probability 95%, and the last must so beat the logged behaviour. "
    "The intervals assume that the structure is right, and that nothing outside the log drove both the "
    "actions and their outcomes."
)


def recommendation(advice: Recommendation, table: pd.DataFrame | None) -> Content:
    """Return the figures behind the verdict, which opens the page, and the policy."""
    listed = None if table is None else table.set_index(table.columns[0])
    return Content(" ".join(advice.sentences()[1:]), METHOD, table=listed)
