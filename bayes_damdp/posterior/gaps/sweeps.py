"""Drawing the missing values given a model, a variable at a time.

Each site chooses among candidates, by the likelihood of the factors that read it. Those of a variable with
labels are all its labels. Those of a real one are its present number and some draws given its parents, which
is iterated importance resampling, and as exact (Andrieu, Doucet and Holenstein, 2010).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_damdp.model import Variable
from bayes_damdp.posterior.gaps.factors import Factor, FactorGraph, Values
from bayes_damdp.posterior.gaps.likelihood import DrawnFactors, floored_log
from bayes_damdp.priors.numerics import choose, host_dirichlet

REAL_CANDIDATES = 24


class Part(NamedTuple):
    """The rows of factor ``number`` that read a move's sites: ``at`` which, and whether as its ``child``."""

    number: int
    factor: Factor
    at: np.ndarray
    child: bool


class Move(NamedTuple):
    """Sites of one variable that share no row of a factor, so can be drawn at once."""

    variable: Variable
    sites: np.ndarray
    parts: list[Part]
    seen: np.ndarray
    """The numbers that a real variable was seen at, which are its candidates where it has no model."""

    @property
    def candidates(self) -> int:
        return REAL_CANDIDATES if self.variable.interval else len(self.variable.labels)


class Sweeps:
    """The moves that draw all of a graph's missing values."""

    def __init__(self, graph: FactorGraph) -> None:
        self.graph, self.moves = graph, list(_moves(graph))
        # Of the tables that only serve here, the rows with nothing missing are counted once.
        self._frequencies = {
            number: (one.only(gap), _counts(one.only(~gap), graph.seen))
            for number, one in enumerate(graph.factors)
            if one.table is None
            for gap in [graph.missing[one.sites].any(0)]
        }

    @property
    def size(self) -> int:
        """How many candidates are weighed in a sweep."""
        return sum(len(move.sites) * move.candidates for move in self.moves)

    def start(self, drawn: DrawnFactors, rng: np.random.Generator) -> Values:
        """Return first values, which are near what a model expects."""
        values = Values(*map(np.copy, self.graph.seen))
        for move in self.moves:
            values.positions[move.sites] = 0
            if move.variable.interval:
                _set(values, move.sites, _on_grid(move.variable, rng.choice(move.seen, len(move.sites))))
        for _ in range(3):
            self.sweep(values, drawn, rng, first=True)
        return values

    def sweep(
        self, values: Values, drawn: DrawnFactors, rng: np.random.Generator, first: bool = False
    ) -> None:
        """Draw each missing one of ``values`` anew. The ``first`` sweeps take no notice of what it was."""
        frequencies = {}
        for number, (gaps, counts) in self._frequencies.items():
            counts = counts if first else counts + _counts(gaps, values)
            frequencies[number] = floored_log(host_dirichlet(rng, counts + 1 / counts.shape[1]))
        for move in self.moves:
            candidates = _candidates(move, values, drawn, rng, first)
            scores = np.zeros(candidates.positions.shape)
            for part in move.parts:
                read, table = _with_candidates(values, move, part, candidates), part.factor.table
                proposed = part.child and move.variable.interval
                if table is not None:
                    scores[part.at] += 0 if proposed else drawn.log_likelihood(part.factor, table, read)
                    continue
                own = frequencies[part.number]
                if proposed:  # the candidates already have the frequencies of what was seen
                    bins = part.factor.terms[-1].code[_on_grid(move.variable, move.seen).positions]
                    own = own - np.log(np.bincount(bins, minlength=own.shape[1]).clip(1))
                scores[part.at] += own.ravel()[part.factor.entries(read.positions)]
            chosen = np.arange(len(scores)), choose(rng, np.exp(scores - scores.max(1, keepdims=True)), 1)[0]
            _set(values, move.sites, Values(candidates.positions[chosen], candidates.numbers[chosen]))


def _moves(graph: FactorGraph) -> Iterator[Move]:
    group = np.where(graph.missing, 2 * graph.variable + graph.turn, -1)
    found = dict[int, list[Part]]()
    for number, factor in enumerate(graph.factors):
        groups = group[factor.sites]
        for own in np.unique(groups[groups >= 0]).tolist():
            moved = np.where(groups == own, factor.sites, -1).max(0)
            child = (groups[-1] == own) & (factor.rewards is None)
            for chosen, is_child in (child, True), ((moved >= 0) & ~child, False):
                if chosen.any():
                    found.setdefault(own, []).append(
                        Part(number, factor.only(chosen), moved[chosen], is_child)
                    )
    for own, parts in sorted(found.items()):
        sites, variable = np.flatnonzero(group == own), graph.variables[own // 2]
        seen = graph.seen.numbers[(graph.variable == own // 2) & ~np.isnan(graph.seen.numbers)]
        seen = seen if len(seen) or not variable.interval else np.array(variable.labels)
        yield Move(variable, sites, [part._replace(at=sites.searchsorted(part.at)) for part in parts], seen)


def _candidates(
    move: Move, values: Values, drawn: DrawnFactors, rng: np.random.Generator, first: bool
) -> Values:
    shape = len(move.sites), move.candidates
    if not move.variable.interval:
        return Values(np.broadcast_to(np.arange(shape[1]), shape), np.full(shape, np.nan))
    numbers = rng.choice(move.seen, shape)
    for part in move.parts:
        if part.child and part.factor.table is not None:
            read = _with_candidates(values, move, part, _on_grid(move.variable, numbers))
            numbers[part.at] = drawn.children(part.factor, part.factor.table, read)
    if not first:
        numbers[:, 0] = values.numbers[move.sites]
    return _on_grid(move.variable, numbers)


def _with_candidates(values: Values, move: Move, part: Part, candidates: Values) -> Values:
    """Return the values at a part's sites, with a last axis over the candidates for the one that moves."""
    sites = part.factor.sites
    moved = (sites == move.sites[part.at])[..., None]
    pairs = zip(candidates, values, strict=True)
    return Values(*(np.where(moved, new[part.at], old[sites][..., None]) for new, old in pairs))


def _on_grid(variable: Variable, numbers: np.ndarray) -> Values:
    return Values(np.searchsorted(np.asarray(variable.bins), numbers, "right"), numbers)


def _set(values: Values, sites: np.ndarray, new: Values) -> None:
    values.positions[sites], values.numbers[sites] = new


def _counts(factor: Factor, values: Values) -> np.ndarray:
    """Return how often each outcome followed in each row of a factor's table."""
    size = math.prod(term.length for term in factor.terms)
    counts = np.bincount(factor.entries(values.positions[factor.sites]), minlength=size)
    return counts.reshape(-1, factor.terms[-1].length)
