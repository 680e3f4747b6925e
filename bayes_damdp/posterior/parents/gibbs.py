"""Collapsed Gibbs sampling of the parents of children that could share tables.

The tables are integrated out. Given the others' parents, a child's parent set is weighed by its prior times
the evidence that the child's counts add to those of the others in the class that it would then join.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayes_damdp.model.labels import Label
from bayes_damdp.posterior.parents.families import Families, TableKey
from bayes_damdp.priors.chains import CHAINS

WARM_UP, FEWEST_SWEEPS, MOST_SWEEPS = 20, 40, 5120
WANTED_ERROR, LARGEST_ERROR = 0.003, 0.03
"""Monte Carlo standard errors of an edge's probability: what is aimed for, and what is accepted."""
WORK, STEP_WORK = 200_000_000, 10_000
"""Work is counted in entries weighed. Chains with an acceptable error stop after this much."""
PATIENCE = 20
"""Chains without one go on for this many times as long."""
KEPT = 1000
"""About how many graphs are kept to draw from."""

type Members = frozenset[tuple[Label, int]]
"""The children that read a table, each with the number of its family."""
type Counts = Mapping[Label, Mapping[TableKey, np.ndarray]]
"""For each child and table, a row of counts for each family in the child's group."""


class Sampled(NamedTuple):
    """What the chains found.

    Attributes
    ----------
    probabilities
        Each child's conditional probabilities of its families, averaged over the sweeps.
    errors
        The Monte Carlo standard error of each of its candidates' probabilities.
    graphs
        Some of the draws: a row each, with the number of each coupled child's family.
    """

    probabilities: dict[Label, np.ndarray]
    errors: dict[Label, np.ndarray]
    graphs: np.ndarray


def sample_parents(
    families: Families, counts: Counts, apart: Mapping[Label, np.ndarray], rng: np.random.Generator
) -> Sampled:
    """Run chains, doubling their length until they agree closely enough or the work is too much.

    Each starts from a draw of the probabilities that the families have when tables are kept ``apart``.
    """
    weigher, children = _Weigher(families, counts), families.coupled
    starts = (
        {child: int(rng.choice(len(apart[child]), p=apart[child])) for child in children}
        for _ in range(CHAINS)
    )
    chains, edges = (
        [_Chain(weigher, start, rng) for start in starts],
        {c: families.has_edges(c) for c in children},
    )
    for chain in chains:
        chain.run(WARM_UP)
    sweeps = FEWEST_SWEEPS
    while True:  # what came before serves as warm-up
        means, graphs = zip(*(chain.run(sweeps // 2) for chain in chains for _ in range(2)), strict=True)
        halves = {child: np.array([mean[child] for mean in means]) for child in children}
        errors = {
            child: (halves[child] @ edges[child]).std(0, ddof=1) / len(means) ** 0.5 for child in children
        }
        error = max(own.max(initial=0) for own in errors.values())
        budget = WORK * (1 if error <= LARGEST_ERROR else PATIENCE)
        enough = len(drawn := np.concatenate(graphs)) >= KEPT or (drawn == drawn[0]).all()
        if (enough and error <= WANTED_ERROR) or weigher.work > budget or sweeps >= MOST_SWEEPS:
            break
        sweeps *= 2
    return Sampled({c: own.mean(0) for c, own in halves.items()}, errors, drawn[:: len(drawn) // KEPT or 1])


class _Weigher:
    """Weighs a child's families against the other members of their tables, and remembers the answers."""

    REMEMBERED = 200_000

    def __init__(self, families: Families, counts: Counts) -> None:
        self.families, self.counts, self.work = families, counts, 0
        self._log_priors = {child: families.log_priors(child) for child in families.coupled}
        self._known: dict[tuple[Label, TableKey, Members], np.ndarray] = {}

    def own(self, child: Label, number: int) -> tuple[TableKey, np.ndarray]:
        """Return the table that one of a child's families reads, and its counts there."""
        table = self.families.of[child][number].table
        return table, self.counts[child][table][self.families.groups[child][table].index(number)]

    def __call__(
        self, child: Label, members: Mapping[TableKey, Members], pooled: Mapping[TableKey, np.ndarray]
    ) -> np.ndarray:
        """Return the probabilities of a child's families, given the other members and their counts."""
        scores = self._log_priors[child].copy()
        if len(self._known) > self.REMEMBERED:
            self._known.clear()
        for table, numbers in self.families.groups[child].items():
            if (key := (child, table, members[table])) not in self._known:
                evidence, own = self.families.tables[table].of_counts, self.counts[child][table]
                self._known[key] = evidence(own + pooled[table]) - evidence(pooled[table][None])
                self.work += own.size + STEP_WORK
            scores[numbers] += self._known[key]
        self.work += STEP_WORK
        weights = np.exp(scores - scores.max())
        return weights / weights.sum()


class _Chain:
    """Each coupled child's family, and each table's members and their pooled counts."""

    def __init__(self, weigher: _Weigher, graph: dict[Label, int], rng: np.random.Generator) -> None:
        self._weigher, self._graph, self._rng, tables = weigher, graph, rng, weigher.families.tables
        self._members: dict[TableKey, Members] = dict.fromkeys(tables, frozenset())
        self._pooled = {key: np.zeros(one.table.size, int) for key, one in tables.items()}
        for child in graph:
            self._move(child, 1)

    def run(self, sweeps: int) -> tuple[dict[Label, np.ndarray], np.ndarray]:
        """Return the average conditional probabilities over some sweeps, and the graph after each."""
        means = {child: np.zeros(len(self._weigher.families.of[child])) for child in self._graph}
        graphs = np.empty((sweeps, len(means)), int)
        for graph, uniforms in zip(graphs, self._rng.random(graphs.shape), strict=True):
            for child, uniform in zip(means, uniforms, strict=True):
                self._move(child, -1)
                chances = self._weigher(child, self._members, self._pooled)
                self._graph[child] = int(chances[:-1].cumsum().searchsorted(uniform, "right"))
                self._move(child, 1)
                means[child] += chances / sweeps
            graph[:] = list(self._graph.values())
        return means, graphs

    def _move(self, child: Label, sign: int) -> None:
        """Put a child into its family's table, or take it out."""
        table, counts = self._weigher.own(child, self._graph[child])
        self._members[table] ^= {(child, self._graph[child])}
        self._pooled[table] += sign * counts
