"""An unknown graph as an ordinary prior.

Its block is a table for each child over the union of its plausible parents. A draw picks each child's parents
and their table, and repeats that table along the parents that were not picked.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.keys import generator
from bayes_damdp.model import Axis, Network, Observations
from bayes_damdp.model.labels import Label, text
from bayes_damdp.model.restating import laid_over
from bayes_damdp.posterior.parents.compiled import CompiledParents
from bayes_damdp.posterior.parents.families import Families
from bayes_damdp.posterior.parents.inference import ParentPosterior
from bayes_damdp.posterior.parents.transitions import Transitions
from bayes_damdp.priors import Block, Draw, Labelled, Statistics, Traits
from bayes_damdp.priors.draw import first_of
from bayes_damdp.priors.protocol import together
from bayes_damdp.priors.rows import ObservedRows
from bayes_damdp.priors.tables.dirichlet import observe_transitions


@dataclass(frozen=True, eq=False)
class UnknownParents:
    """The declaration: the ``families`` that lie within the ``union``."""

    families: Families
    union: Network

    traits = Traits("transition", "classes", together)

    def bind(self, block: Block) -> "UnionTables":
        return UnionTables(self.families, self.union, block, np.zeros(block.size, int))


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class UnionTables:
    """`UnknownParents` on its block, with the ``counts`` that it has observed. It runs on the host."""

    families: Families
    union: Network
    block: Block
    counts: np.ndarray

    @property
    def traits(self) -> Traits:
        candidates = self.families.structure.candidates.edges
        left_out = sum(parent not in self.union.scope(child) for parent, child in candidates)
        remarks = [
            f"tables leave out the {left_out:,} least probable candidate edges" * bool(left_out),
            "parents are drawn by Gibbs sampling" * bool(self.families.coupled),
        ]
        approximation = "; ".join(filter(None, remarks))
        in_loop = lambda: CompiledParents.of(self.families, self.union, self.block, approximation)  # noqa: E731
        return Traits(in_loop=in_loop, approximation=approximation)

    def model(self, observations: Observations | ObservedRows) -> jax.Array:
        nothing, tables = Observations(np.zeros(0, int), np.zeros(0)), {}
        for number, (key, evidence) in enumerate(self.families.tables.items()):
            tables[key] = numpyro.handlers.scope(evidence.prior.model, f"table{number}")(nothing)
        parts = []
        for child in self._spans:
            own = self.families.of[child]
            chosen = numpyro.sample(
                f"parents of {child}", dist.Categorical(logits=self.families.log_priors(child))
            )
            parts.append(
                jnp.stack([tables[one.table][self._entries(child, at)] for at, one in enumerate(own)])[chosen]
            )
        observe_transitions(self.block.rows(cells := jnp.concatenate(parts)), Observations(*observations[:2]))
        return cells

    def update(self, statistics: Statistics) -> "UnionTables":
        return replace(self, counts=np.asarray(statistics.count))

    def sample(self, key: jax.Array) -> Draw:
        return first_of(self.sample_many(generator(key), 1))

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        graphs, cells = self.parents.converged().draw_graphs(rng, count), np.empty((count, self.block.size))
        entries = cache(self._entries)
        for members, draws, tables in self.parents.draw_tables(graphs, rng):
            for child, number in members:
                cells[draws, self._spans[child]] = tables[:, entries(child, number)]
        families = self.families
        present = families.by_edge({child: families.has_edges(child)[own] for child, own in graphs.items()})
        labels = tuple(
            f"{text(parent)} → {text(child)}" for parent, child in families.structure.candidates.edges
        )
        return Draw(cells, None, {"edge": Labelled(present.astype(np.int8), (Axis("candidate", labels),))})

    def mean(self) -> np.ndarray:
        return self.mean_under(self.parents.converged())

    def mean_under(self, parents: ParentPosterior) -> np.ndarray:
        """Return each entry's expectation under a posterior over the same families."""
        cells, weighted = np.zeros(self.block.size), dict[tuple[Label, int], np.ndarray]()
        for members, chance, table in parents.mean_tables():
            for member in members:
                weighted[member] = weighted.get(member, 0) + chance * table
        for (child, number), table in weighted.items():
            cells[self._spans[child]] += table[self._entries(child, number)]
        return cells

    def log_evidence(self, statistics: Statistics) -> float:
        return self.update(statistics).parents.log_evidence()

    @cached_property
    def parents(self) -> ParentPosterior:
        """The posterior over the families, given the counts."""

        @cache
        def transitions(child: Label) -> Transitions:
            return Transitions.counted(self.union.conditional(child), self.counts[self._spans[child]])

        return ParentPosterior(self.families, transitions)

    @cached_property
    def _spans(self) -> dict[Label, slice]:
        bounds = map(slice, self.block.edges, self.block.edges[1:])
        return {table.members[0]: span for table, span in zip(self.block.classes, bounds, strict=True)}

    def _entries(self, child: Label, number: int) -> np.ndarray:
        """Return which entry of a family's table each entry of the child's table over the union is."""
        family = self.families.of[child][number]
        table = self.families.tables[family.table].table
        positions = np.arange(table.size).reshape(table.shape)
        return laid_over(positions, family.conditional, self.union.conditional(child)).ravel()
