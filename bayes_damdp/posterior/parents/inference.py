"""The posterior over graphs, and the tables that go with each."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax

from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model.candidates import Edge
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior.parents.families import Families, TableKey
from bayes_damdp.posterior.parents.gibbs import LARGEST_ERROR, Members, Sampled, sample_parents
from bayes_damdp.posterior.parents.transitions import Transitions
from bayes_damdp.priors import NotConverged

type Graphs = dict[Label, np.ndarray]
"""For each child, the number of its family in each of some draws."""


class ParentPosterior:
    """The probability of each child's families: exact for one that shares no table, and otherwise sampled.

    Parameters
    ----------
    families
        What each child could have.
    transitions
        Gives what was observed of a child, with all the parents that its families read.
    """

    def __init__(self, families: Families, transitions: Callable[[Label], Transitions]) -> None:
        self.families, self._transitions = families, transitions
        self._log_joint: dict[Label, np.ndarray] = {}
        shared: dict[Label, dict[TableKey, np.ndarray]] = {}
        for child in families.of:
            counts, joint = dict(self._counts(child)), families.log_priors(child)
            for table, numbers in families.groups[child].items():
                joint[numbers] += families.tables[table].of_counts(counts[table])
            if joint.max() == -np.inf:
                raise InputError(f"a transition of {child!r} was observed that the prior rules out")
            self._log_joint[child] = joint
            shared |= {child: counts} if child in families.coupled else {}
        apart = {child: softmax(joint) for child, joint in self._log_joint.items()}
        self._sampled = Sampled({}, {}, np.zeros((1, 0), int))
        if shared:
            self._sampled = sample_parents(families, shared, apart, generator(0))
        self.probabilities = apart | self._sampled.probabilities
        self._own_counts: dict[tuple[Label, int], np.ndarray] = {}

    def _counts(self, child: Label) -> Iterator[tuple[TableKey, np.ndarray]]:
        seen, own = self._transitions(child), self.families.of[child]
        for table, numbers in self.families.groups[child].items():
            yield table, np.array([seen.counts(own[at].conditional.parents) for at in numbers], np.int32)

    @cached_property
    def edges(self) -> pd.Series:
        """Each candidate's probability, whether or not the chains have converged."""
        families, pairs = self.families, self.families.structure.candidates.edges
        found = {child: own @ families.has_edges(child) for child, own in self.probabilities.items()}
        ends = (pd.Index(names, dtype=object, tupleize_cols=False) for names in zip(*pairs, strict=True))
        index = pd.MultiIndex.from_arrays(list(ends), names=["parent", "child"])
        return pd.Series(families.by_edge(found).clip(0, 1), index, name="probability")

    @property
    def standard_error(self) -> float:
        """The largest Monte Carlo standard error of an edge's probability."""
        return max((float(own.max(initial=0)) for own in self._sampled.errors.values()), default=0.0)

    def converged(self) -> "ParentPosterior":
        """Return this posterior, or raise `NotConverged` if its chains disagree."""
        if (error := self.standard_error) > LARGEST_ERROR:
            child, own = max(self._sampled.errors.items(), key=lambda item: item[1].max(initial=0))
            parent = self.families.structure.candidates.parents[child][own.argmax()]
            raise NotConverged(
                f"the Gibbs chains over parents disagree: the probability of {parent!r} -> {child!r} has a "
                f"standard error of {error:.2f}, above {LARGEST_ERROR}. That happens when nodes do not share "
                "the tables that they are said to. With share='none' and no named classes it is exact"
            )
        return self

    def given(self, edge: Edge, present: bool) -> "ParentPosterior":
        """Return the posterior to draw from and average over, if an edge were known to be there or not."""
        (parent, child), families, known = edge, self.families, copy(self)
        agrees = np.array([(parent in family.added) == present for family in families.of[child]])
        weights = self.probabilities[child] * agrees
        known.probabilities = self.probabilities | {child: weights / weights.sum()}
        if child in families.coupled:
            graphs = self._sampled.graphs
            if not (kept := agrees[graphs[:, families.coupled.index(child)]]).any():
                raise NotConverged(f"the Gibbs chains never changed the edge {parent!r} -> {child!r}")
            known._sampled = self._sampled._replace(graphs=graphs[kept])
        return known

    def log_evidence(self) -> float:
        """Return the log marginal likelihood of the transitions, summed over the graphs."""
        if self.families.coupled:
            raise InputError("with shared tables, the evidence summed over graphs has no closed form")
        return float(sum(map(logsumexp, self._log_joint.values())))

    def draw_graphs(self, rng: np.random.Generator, draws: int) -> Graphs:
        """Draw each child's family."""
        kept = self._sampled.graphs[rng.integers(len(self._sampled.graphs), size=draws)]
        sampled = dict(zip(self.families.coupled, kept.T, strict=True))
        exact = ((child, own) for child, own in self.probabilities.items() if child not in sampled)
        return sampled | {child: rng.choice(len(own), draws, p=own) for child, own in exact}

    def draw_tables(
        self, graphs: Graphs, rng: np.random.Generator
    ) -> Iterator[tuple[Members, np.ndarray, np.ndarray]]:
        """Yield the members of a table, the draws in which it has just those, and a flat table for each."""
        for (table, members), draws in self._memberships(graphs).items():
            yield (
                members,
                np.array(draws),
                self.families.tables[table].draw(self._pooled(members), rng, len(draws)),
            )

    def mean_tables(self) -> Iterator[tuple[Members, float, np.ndarray]]:
        """Yield the members of a table, the probability that it has just those, and its mean if so."""
        families, kept = self.families, self._sampled.graphs
        sampled = self._memberships(dict(zip(families.coupled, kept.T, strict=True)))
        chances = {key: len(draws) / len(kept) for key, draws in sampled.items()}
        for child in families.of.keys() - set(families.coupled):
            for number in np.flatnonzero(self.probabilities[child] > 1e-12).tolist():
                key = families.of[child][number].table, frozenset({(child, number)})
                chances[key] = self.probabilities[child][number]
        for (table, members), chance in chances.items():
            yield members, chance, np.asarray(families.tables[table].given(self._pooled(members)).mean())

    def _memberships(self, graphs: Mapping[Label, np.ndarray]) -> dict[tuple[TableKey, Members], list[int]]:
        found: dict[tuple[TableKey, Members], list[int]] = {}
        for draw, numbers in enumerate(zip(*(own.tolist() for own in graphs.values()), strict=True)):
            tables: dict[TableKey, list[tuple[Label, int]]] = {}
            for child, number in zip(graphs, numbers, strict=True):
                tables.setdefault(self.families.of[child][number].table, []).append((child, number))
            for table, members in tables.items():
                found.setdefault((table, frozenset(members)), []).append(draw)
        return found

    def _pooled(self, members: Members) -> np.ndarray:
        for child, number in members - self._own_counts.keys():
            parents = self.families.of[child][number].conditional.parents
            self._own_counts[child, number] = self._transitions(child).counts(parents)
        return np.sum([self._own_counts[member] for member in members], 0)
