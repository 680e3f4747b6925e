"""What a `Posterior` needs for a structure with candidates: a union to draw models on, and its prior."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from itertools import repeat

import jax
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Network, Steps, Tables, own_key
from bayes_damdp.model.candidates import Edge
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.parents.families import Families, families_of
from bayes_damdp.posterior.parents.inference import ParentPosterior
from bayes_damdp.posterior.parents.prior import UnionTables, UnknownParents
from bayes_damdp.posterior.parents.transitions import Recorded, Transitions, table_size
from bayes_damdp.priors import Prior, Priors
from bayes_damdp.priors.numerics import Array

UNION_ENTRIES = {0.001: 100_000, 0.05: 2_000_000, 0.5: math.inf}
"""An edge at least so probable is in the union, if its child stays within a share of so many entries."""
MOST_IGNORED = 0.05
"""An agent cannot start from a union that lacks an edge as probable as this."""


def union_of(declared: Network, parents: ParentPosterior | None = None) -> Network:
    """Return the structure with its plausible candidates, and own tables where a class is uncertain.

    Before any posterior over ``parents``, it has all that fit.
    """
    if not (candidates := declared.candidates):
        return declared
    probabilities = repeat(MOST_IGNORED) if parents is None else parents.edges
    chances, edges = dict(zip(candidates.edges, probabilities, strict=False)), list[Edge]()
    for child, own in candidates.parents.items():
        scope = list(declared.scope(child))
        for parent in sorted(own, key=lambda parent: -chances[parent, child]):
            size = table_size(declared.given(child, [*scope, parent])) * len(candidates.parents)
            if any(chances[parent, child] >= least and size <= most for least, most in UNION_ENTRIES.items()):
                scope.append(parent)
                edges.append((parent, child))
    return declared.with_edges(edges, apart=families_of(declared))


def edges_in(union: Network, declared: Network) -> list[Edge]:
    """Return the candidates that a union has."""
    scopes = {child: union.scope(child) for child in declared.candidates.parents}
    return [(parent, child) for parent, child in declared.candidates.edges if parent in scopes[child]]


def over_parents(priors: Priors, declared: Network, union: Network) -> Priors:
    """Return the priors with `UnknownParents` for the union's tables whose parents or class are uncertain."""
    if not declared.candidates:
        return priors
    unknown = UnknownParents(Families(declared, priors, edges_in(union, declared)), union)
    tables = {family.conditional.signature for own in families_of(declared).values() for family in own}
    kept = {key: one for key, one in priors.by_class.items() if key not in tables}
    return replace(priors, by_class=kept | {own_key("P", child): unknown for child in unknown.families.of})


def from_record(declared: Network, priors: Priors, record: Episode | Steps | None) -> ParentPosterior:
    """Return the posterior over all the candidates, given episodes or steps, or nothing."""
    candidates, recorded = declared.candidates, Recorded(declared, record)

    @cache
    def transitions(child: Label) -> Transitions:
        """Parent sets can be compared only on the same observations: those that show every candidate."""
        return recorded.transitions(
            declared.given(child, declared.scope(child, candidates.parents.get(child, ())))
        )

    return ParentPosterior(Families(declared, priors, candidates.edges), transitions)


def from_counts(posteriors: Iterable[Prior]) -> ParentPosterior:
    """Return the posterior over the candidates in the union, which one of a belief's posteriors holds."""
    return next(one.parents for one in posteriors if isinstance(one, UnionTables))


def mean_given(belief: Belief, edge: Edge, present: bool) -> np.ndarray:
    """Return the expected model vector, if one of the union's edges were known to be there or not."""
    beliefs = belief.completions or (belief,)
    chances = np.array([from_counts(one.posteriors()).edges[edge] for one in beliefs])
    chances = chances if present else 1 - chances
    # A completed log that all but rules it out has next to no weight, and its chains may never have met it.
    kept = np.flatnonzero(chances >= chances.mean() / 10)

    def mean(part: Prior) -> Array:
        return (
            part.mean_under(part.parents.given(edge, present))
            if isinstance(part, UnionTables)
            else part.mean()
        )

    means = [belief.prior_layout.assemble(list(map(mean, beliefs[at].posteriors()))) for at in kept]
    return np.average(means, 0, chances[kept])


def check_covers(declared: Network, union: Network, parents: Callable[[], ParentPosterior]) -> None:
    """Refuse to let an agent learn on a union that has no room for a probable edge."""
    left_out = set(declared.candidates.edges) - set(edges_in(union, declared))
    for edge, chance in zip(declared.candidates.edges, parents().edges if left_out else (), strict=False):
        if chance >= MOST_IGNORED and edge in left_out:
            raise InputError(
                f"an agent plans on all the plausible parents of {edge[1]!r} at once, and their table would "
                "be too large: list fewer candidates, or start from a posterior that has seen a longer log"
            )


def on_drawn_graph(
    model: Tables, parents: ParentPosterior, priors: Priors, rng: np.random.Generator
) -> Tables:
    """Return a model with a graph and its tables drawn in place of the union's."""
    families, graphs = parents.families, parents.converged().draw_graphs(rng, 1)
    edges = [(parent, child) for child, (at,) in graphs.items() for parent in families.of[child][at].added]
    drawn = {
        child: table for members, _, (table,) in parents.draw_tables(graphs, rng) for child, _ in members
    }
    graph = priors.refine(families.structure.with_edges(edges))
    vector = graph.restate(model)
    for child, table in drawn.items():
        vector[graph.layout.span(graph.conditional(child).signature)] = table
    return graph.model(vector, model.distributions)


def on_union(union: Network, sample: Callable[[jax.Array], Tables], key: jax.Array) -> Tables:
    """Draw a model and state it on the union, so that all draws have one shape and share compiled code."""
    drawn = sample(key)
    model = union.model(union.restate(drawn), drawn.distributions)
    model.drawn = True
    return model
