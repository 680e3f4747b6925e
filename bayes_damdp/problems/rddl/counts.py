"""Rules that ask only how many of some fluents are true, and so need a row for each count."""

from collections.abc import Collection
from typing import NamedTuple, Self

import numpy as np

from bayes_damdp.problems.rddl.expressions import Expression, exchangeable

FEWEST = 3
"""Counting two fluents would save one row in four."""


class CountedScope(NamedTuple):
    """The fluents that a rule reads ``singly``, and those that it ``counts``, by their signal."""

    singly: list[str]
    counts: dict[str, list[str]]

    @classmethod
    def of(cls, fluent: str, rule: Expression, truths: Collection[str]) -> Self:
        """Find the counts among the Boolean state fluents ``truths``, from the rule's form alone."""
        groups = ([name for name in group if name in truths] for group in exchangeable(rule))
        counted = [group for group in groups if len(group) >= FEWEST]
        counts = {f"count {number} of {fluent}": group for number, group in enumerate(counted, 1)}
        return cls([name for name in rule.scope if not any(name in group for group in counted)], counts)

    @property
    def names(self) -> list[str]:
        return [*self.singly, *self.counts]

    def rows(self, table: np.ndarray, scope: list[str]) -> np.ndarray:
        """Return the table over `names`, from that over all the rule's ``scope``."""
        sizes = [table.shape[scope.index(name)] for name in self.singly]
        grid = np.indices([*sizes, *(len(group) + 1 for group in self.counts.values())], sparse=True)
        at = dict(zip(self.names, grid, strict=True))
        for signal, group in self.counts.items():
            at |= {name: 1 * (place < at[signal]) for place, name in enumerate(group)}
        return table[*(at[name] for name in scope)]
