"""Whether each table has the right parents."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import compress, islice

import numpy as np
import pandas as pd

from bayes_damdp.diagnostics.draws import episodes_of
from bayes_damdp.diagnostics.evidence.factors import bar_for, ranked, under_one_prior
from bayes_damdp.errors import InputError
from bayes_damdp.model import Network
from bayes_damdp.model.candidates import Edge
from bayes_damdp.model.labels import Label, text
from bayes_damdp.posterior import Posterior
from bayes_damdp.posterior.parents.evidence import Case, log_evidences
from bayes_damdp.posterior.parents.transitions import Recorded, table_size
from bayes_damdp.priors import Declaration, Dirichlet

MAX_CELLS = 2_000_000
"""The largest table that an added edge may make."""
MAX_ADDED = 200_000
SHORTLIST = 50
"""How many added edges are weighed under a prior that has to be fitted to each."""

type Change = tuple[str, Label, Label]
"""Whether to add or drop, the parent, and the child."""
type Weighed = tuple[float, int, bool]
"""A log Bayes factor, the observations behind it, and whether it is under the child's own prior."""


def edges(
    posterior: Posterior, add: Iterable[Edge] | None = None, *, false_alarms: float = 0.05
) -> pd.DataFrame:
    """Weigh dropping each edge, and adding others, against the graph as declared.

    Each factor compares two of a child's parent sets, as `Posterior.edge_probabilities` compares them all.
    Both give the child a table of its own, so that the factor is about dependence and not about sharing. Both
    have the posterior's prior for the child, or the default where that has no evidence for one of the tables,
    as when it is `Known` or has numbers for each value of a dropped parent. An edge whose parent hardly
    varied has a factor near 0: the log cannot tell. A weak edge can lose to none in a short log.

    Of more than 50 added edges, all are first weighed under a `Dirichlet`, which is quick, and only the best
    50, with any others over the bar, are weighed again under the child's prior.

    Parameters
    ----------
    posterior
        One that has kept its episodes.
    add
        The (parent, child) pairs to try. By default, all that are missing from any earlier layer.
        In a factored MDP, a parent is a name in a state variable's scope, and any variable may be added.
    false_alarms
        The most probability of supporting any change when the graph is right.

    Returns
    -------
    pandas.DataFrame
        By ``change`` (add or drop), parent and child, largest first: the natural ``log_bayes_factor``
        for the change, the ``observations`` behind it, whether it is ``supported``, and whether the child's
        ``own_prior`` was used. An edge that would make a table of over two million cells is not tried: it
        has no observations, and its factor is NaN.

    Examples
    --------
    >>> states = np.arange(60)[:, None] // [1, 2, 1] % 2  # the last node repeats the first
    >>> seen = bd.Episode(states, 0 * states, 0.0 * states)
    >>> posterior = bd.Posterior(bd.problems.river_swim(2, horizon=3).structure).observe(seen)
    >>> bd.diagnostics.edges(posterior).index[0]
    ('add', 0, 2)
    """
    structure, recorded = posterior.declared, Recorded(posterior.declared, episodes_of(posterior))
    if structure.real:
        raise InputError("with an Interval or a context, weigh other edges with rank_structures")
    added = _all_missing(structure) if add is None else list(_checked(structure, add))
    adding, screened = [("add", *edge) for edge in added], dict[Change, Weighed]()
    if len(adding) > SHORTLIST:
        screened = _weighed(posterior, recorded, adding, Dirichlet(1.0))
        factors = pd.Series([factor for factor, *_ in screened.values()])
        best = (factors.rank(ascending=False) <= SHORTLIST) | (
            factors > bar_for(factors.count(), false_alarms)
        )
        adding = list(compress(screened, best))
    dropping = [
        ("drop", parent, child) for child in structure.transition_class for parent in structure.scope(child)
    ]
    weighed = screened | _weighed(posterior, recorded, dropping + adding)
    found = [(*change, *result) for change, result in weighed.items()]
    bar = bar_for(sum(count > 0 for *_, count, _ in found), false_alarms)
    rows = [(*row[:-1], row[3] > bar, row[-1]) for row in found]
    types = {"log_bayes_factor": float, "observations": int, "supported": bool, "own_prior": bool}
    return ranked(rows, ["change", "parent", "child"], types, bar)


def _weighed(
    posterior: Posterior, recorded: Recorded, changes: Iterable[Change], screen: Declaration | None = None
) -> dict[Change, Weighed]:
    """Weigh changes under each child's prior; or under a ``screen``, if that is quicker."""
    structure, found = posterior.declared, dict[Change, Weighed]()
    baselines, keys = dict[Change, Hashable](), dict[Hashable, None]()

    def cases() -> Iterator[Case]:
        """Yield each table once, with its counts, and note its key."""
        for change in changes:
            verb, parent, child = change
            table, scope = structure.find(child, "transition"), structure.scope(child)
            exact = isinstance(prior := posterior.priors.of(table), Dirichlet) or screen is None
            prior = prior if exact or screen is None else screen
            # An added parent's axes come first, so that a prior's arrays broadcast over them.
            parents = [parent, *scope] if verb == "add" else [one for one in scope if one != parent]
            if table_size(changed := structure.given(child, parents)) > MAX_CELLS:
                found[change] = np.nan, 0, exact and under_one_prior(prior, [table])[1]
                continue
            other = replace(structure.table_of(changed), signature=table.signature, name=table.name)
            (old, new), own = under_one_prior(prior, [replace(one, bins=None) for one in (table, other)])
            count = len((seen := recorded.transitions(changed)).child)
            found[change], keys[change] = (np.nan, count, own and exact), None
            yield new, new.counted(seen.counts(changed.parents))
            # Unless the added parent has gaps, the declared table sees the same observations each time.
            gaps = parent if count < recorded.count(child) else None
            baselines[change] = baseline = child, own, count, gaps
            if baseline not in keys:
                keys[baseline] = None
                yield old, old.counted(seen.counts(structure.conditional(child).parents))

    values = log_evidences(cases())
    evidence = dict(zip(keys, values, strict=True))
    return found | {one: (evidence[one] - evidence[old], *found[one][1:]) for one, old in baselines.items()}


def missing_edges(structure: Network) -> Iterator[Edge]:
    """Return the edges that could be added: each child's nearest first, and the children in turn."""

    def of(child: Label) -> Iterator[Edge]:
        present = set(map(text, structure.scope(child)))
        return (
            (parent, child) for parent in structure.possible_parents(child) if text(parent) not in present
        )

    waiting = deque(map(of, structure.transition_class))
    while waiting:
        if edge := next(own := waiting.popleft(), None):
            waiting.append(own)
            yield edge


def cells_with(structure: Network, parent: Label, child: Label) -> int:
    """Return the size of the child's table with one more parent."""
    return table_size(structure.given(child, [parent, *structure.scope(child)]))


def _all_missing(structure: Network) -> list[Edge]:
    if len(missing := list(islice(missing_edges(structure), MAX_ADDED + 1))) > MAX_ADDED:
        raise InputError(f"over {MAX_ADDED:,} edges could be added: list those to try in add=")
    return missing


def _checked(structure: Network, pairs: Iterable[Edge]) -> Iterator[Edge]:
    for parent, given in pairs:
        child = structure.conditional(given, "transition").member
        found = [one for one in structure.possible_parents(child) if text(one) == text(parent)]
        if not found or found[0] in structure.scope(child):
            raise InputError(
                f"cannot add the edge {parent!r} -> {child!r}: it must be new, and lead from a node to a "
                "later layer, or from a variable to a state variable"
            )
        yield found[0], child
