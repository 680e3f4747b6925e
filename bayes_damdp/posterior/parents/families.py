"""The parent sets that each child could have, and the table that each would read."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Conditional, Network
from bayes_damdp.model.candidates import HOW_TO_NARROW, Edge
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior.parents.evidence import Evidence
from bayes_damdp.posterior.parents.transitions import table_size
from bayes_damdp.priors import Declaration, Dirichlet, Known, PooledRows, Priors
from bayes_damdp.priors.protocol import traits_of

MAX_TABLE_ENTRIES = 2_000_000
MAX_ENTRIES, MAX_SHARED_ENTRIES = 2_000_000_000, 150_000_000
"""The most entries in the tables of all the parent sets, and in those that Gibbs sampling holds at once."""

type TableKey = tuple[str, str]


class Family(NamedTuple):
    """A child with its certain parents and some ``added`` candidates."""

    added: tuple[Label, ...]
    conditional: Conditional
    log_prior: float

    @property
    def table(self) -> TableKey:
        """What tells its table from others: a class, and one of the forms that the class can take."""
        return self.conditional.signature, self.conditional.form


@lru_cache(maxsize=4)
def families_of(structure: Network) -> dict[Label, list[Family]]:
    """Return the families of each child that has candidates, or whose table such a child could share."""
    candidates, found, entries = structure.candidates, dict[Label, list[Family]](), 0
    for child, parents in candidates.parents.items():
        order, certain = structure.scope(child, parents), structure.scope(child)
        priors = [candidates.log_prior(child, size) for size in range(candidates.room[child] + 1)]
        for added in candidates.sets(child, parents):
            conditional = structure.given(child, [one for one in order if one in added or one in certain])
            found.setdefault(child, []).append(Family(added, conditional, priors[len(added)]))
            entries += (size := table_size(conditional))
            if size > MAX_TABLE_ENTRIES or entries > MAX_ENTRIES:
                raise InputError(
                    f"the tables of the parent sets are too large to list (with {len(added)} of its "
                    f"candidates, that of {child!r} has {size:,} entries): {HOW_TO_NARROW}"
                )
    tables = {family.table for own in found.values() for family in own}
    certain_ones = (Family((), one, 0.0) for one in structure.conditionals if one.kind == "transition")
    sharing = {one.conditional.member: [one] for one in certain_ones if one.table in tables}
    return sharing | found


class Families:
    """The `families_of` a structure that use only some ``edges``, with the prior of each table.

    Attributes
    ----------
    of
        Each child's families.
    tables
        The evidence under each table's prior.
    coupled
        The children that could share a table with another. The parents of the rest are independent.
    """

    def __init__(self, structure: Network, priors: Priors, edges: Iterable[Edge]) -> None:
        self.structure, self._priors, allowed = structure, priors, set(edges)
        self.of = {
            child: [one for one in own if all((parent, child) in allowed for parent in one.added)]
            for child, own in families_of(structure).items()
        }
        readers = Counter(table for own in self.of.values() for table in {one.table for one in own})
        self.coupled = [child for child, own in self.of.items() if any(readers[one.table] > 1 for one in own)]
        if (
            sum(table_size(one.conditional) for child in self.coupled for one in self.of[child])
            > MAX_SHARED_ENTRIES
        ):
            raise InputError(
                f"the parent sets that could share tables are too large to list: {HOW_TO_NARROW}"
            )
        self.tables = self._bind()

    def _bind(self) -> dict[TableKey, Evidence]:
        structure, priors, found = self.structure, self._priors, dict[TableKey, Evidence]()
        chosen: dict[TableKey, Declaration] = {}
        for child, groups in self.groups.items():
            declared = priors.of(structure.layout[structure.conditional(child).signature])
            for key, numbers in groups.items():
                prior = _closed_form(priors.by_class.get(key[0], declared), child)
                if key not in found:
                    table = structure.table_of(self.of[child][numbers[0]].conditional)
                    chosen[key], found[key] = prior, Evidence(prior, replace(table, bins=None))
                if chosen[key] is not prior:
                    raise InputError(
                        f"{child!r} and {found[key].table.members[0]!r} have different priors, but with some "
                        "of their candidates they would share a table: give them one prior, or share none"
                    )
        return found

    @cached_property
    def groups(self) -> dict[Label, dict[TableKey, list[int]]]:
        """For each child and table, which of the child's families read that table."""
        found: dict[Label, dict[TableKey, list[int]]] = {child: {} for child in self.of}
        for child, own in self.of.items():
            for number, family in enumerate(own):
                found[child].setdefault(family.table, []).append(number)
        return found

    def log_priors(self, child: Label) -> np.ndarray:
        """Return the log prior probability of each of a child's families."""
        return np.array([family.log_prior for family in self.of[child]])

    def has_edges(self, child: Label) -> np.ndarray:
        """Return, by a child's families and then its candidates, whether the one has the other."""
        parents = self.structure.candidates.parents.get(child, ())
        return np.array([[parent in family.added for parent in parents] for family in self.of[child]], bool)

    def by_edge(self, values: Mapping[Label, np.ndarray]) -> np.ndarray:
        """Join arrays whose last axis runs over a child's candidates, in the order of the candidate edges."""
        return np.concatenate([values[child] for child in self.structure.candidates.parents], -1)


_STAND_IN = Dirichlet()


def _closed_form(prior: Declaration, child: Label) -> Declaration:
    """Return the prior that a table with uncertain parents gets. The default's evidence is only a bound."""
    if isinstance(prior, PooledRows):
        return _STAND_IN
    if isinstance(prior, Known) or traits_of(prior).learns in ("classes", "nodes"):
        raise InputError(
            f"the parents of {child!r}, or of a node that could share its table, are uncertain. That needs a "
            f"prior that learns each table alone, with closed-form evidence, such as Dirichlet: not "
            f"{type(prior).__name__}"
        )
    return prior
