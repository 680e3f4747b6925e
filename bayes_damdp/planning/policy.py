"""What the policies of graphs and of factored MDPs have in common."""

from collections.abc import Sequence
from typing import ClassVar

import pandas as pd

from bayes_damdp.errors import InputError
from bayes_damdp.model.display import Described, Listing

LISTED_CASES = 10_000
"""The longest table that is built in order to print its first rows."""


class BasePolicy(Described):
    """A rule for choosing actions.

    Attributes
    ----------
    approximation
        How the planner that makes such policies departs from exact planning; empty if it does not.
    """

    approximation: ClassVar[str] = ""

    @property
    def period(self) -> str:
        """What its value is earned over, in words that can follow a number."""
        return "an episode"


def checked[P](policies: Sequence[object], kind: type[P], what: str, example: str) -> list[P]:
    """Return the policies, once they are all found to be of the problem's kind."""
    for policy in policies:
        if not isinstance(policy, kind):
            raise InputError(
                f"expected {what}, such as plan(problem).policy or {example}, not {type(policy).__name__}"
            )
    return [policy for policy in policies if isinstance(policy, kind)]


def listing(table: pd.DataFrame) -> Listing:
    """Return a policy's table for display."""
    return Listing(list(table), table.round({"probability": 4}).itertuples(index=False), len(table))
