"""The likelihood of what was observed under drawn models, and what they would have shown instead."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from scipy.special import xlogy

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import ChildModel, Episode, Steps, TableClass
from bayes_damdp.model.functions.tabulating import tables_at
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior import pointwise
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.pointwise import ClassObservations, observations_by_class
from bayes_damdp.priors import Discrete, Draw, Jackpot, Statistics
from bayes_damdp.priors.draw import map_parameters, reward_distributions
from bayes_damdp.priors.models.inferred import DrawnModel
from bayes_damdp.priors.models.likelihood import log_resolution, reward_log_likelihood
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, Array

MAX_VALUES = 250_000_000
"""The most numbers, draws times observations, in one array."""
BLOCK_VALUES = 2_000_000
SAMPLED_VALUES = 20_000_000
"""Beyond so many, rewards of a family with no formula for their sum are summed as if they were Normal."""


class RowSummary(NamedTuple):
    """One class's observations by row. Replicates of them have a leading axis, but the same ``visits``.

    ``average`` ends in the next states' frequencies or in the one mean number, and ``squares`` is the
    summed squared distance from it.
    """

    visits: np.ndarray
    average: np.ndarray
    squares: np.ndarray

    @classmethod
    def of_counts(cls, counts: np.ndarray) -> "RowSummary":
        """Summarise counts by row and next state."""
        visits = counts.reshape(-1, *counts.shape[-2:])[0].sum(-1)
        frequency = counts / np.maximum(visits, 1)[:, None]
        return cls(visits, frequency, (counts * (1 - frequency)).sum(-1))

    @classmethod
    def of_numbers(cls, numbers: np.ndarray, row: np.ndarray, rows: int) -> "RowSummary":
        """Summarise numbers along a last axis, given the ``row`` of each."""

        def totals(values: np.ndarray) -> np.ndarray:
            return np.apply_along_axis(lambda own: np.bincount(row, own, rows), -1, values)

        visits = np.bincount(row, minlength=rows)
        mean = totals(numbers) / np.maximum(visits, 1)
        return cls(visits, mean[..., None], totals((numbers - mean[..., row]) ** 2))


class Models:
    """Models drawn from a belief. All that they hold is led by an axis of draws, and keyed by signature."""

    def __init__(self, belief: Belief, drawn: Sequence[Draw]) -> None:
        self.belief, self.drawn, self.count = belief, drawn, len(drawn[0].cells)
        self._by_block = list(zip(belief.prior_layout.blocks, drawn, strict=True))
        self._means = dict[str, np.ndarray]()

    @property
    def vectors(self) -> np.ndarray:
        """The structure's model vectors, in float64."""
        cells = [_wide(draw.cells).T for draw in self.drawn]
        return np.ascontiguousarray(self.belief.prior_layout.assemble(cells).T)

    def vectors_at(self, context: Mapping[Label, Label] | None) -> np.ndarray:
        """Return the `vectors` in another context; or as they are, given None."""
        structure, vectors = self.belief.structure, self.vectors
        if context is None:
            return vectors
        for signature in self.functions.keys() & structure.layout.classes.keys():
            child, table = self.functions[signature], structure.layout[signature]
            if not isinstance(child, DrawnModel) or child.program.contextual:
                at = structure.context_vector(context)
                vectors[:, structure.layout.span(signature)] = tables_at(child, table, at)
        return structure.layout.completed(vectors)

    def mean_at(self, context: Mapping[Label, Label] | None) -> np.ndarray:
        """Return the mean of `vectors_at` as one row. It is kept, since tables can be slow to work out."""
        if (key := repr(context)) not in self._means:
            self._means[key] = self.vectors_at(context).mean(0, keepdims=True)
        return self._means[key]

    @cached_property
    def tables(self) -> dict[str, np.ndarray]:
        """Every class's table."""
        found = dict[str, np.ndarray]()
        for block, draw in self._by_block:
            tables = block.split(draw.cells, 1)
            found |= {table.signature: table.completed(tables[table.signature]) for table in block.classes}
        return found

    @cached_property
    def _seen(self) -> dict[str, np.ndarray]:
        """The tables, but with the chances of seeing each next state where a model says those."""
        found = dict(self.tables)
        for block, draw in self._by_block:
            found |= {} if draw.observed is None else block.split(draw.observed, 1)
        return found

    @cached_property
    def rewards(self) -> dict[str, dist.Distribution]:
        """The distributions of the rewards, where the prior says more of them than their means."""
        return {key: one for pair in self._by_block for key, one in reward_distributions(*pair).items()}

    @cached_property
    def functions(self) -> dict[str, ChildModel]:
        """The children of the classes whose observations are not at the inputs of their tables."""
        found = dict[str, ChildModel]()
        for block, draw in self._by_block:
            if (child := draw.conditional) is not None:
                timed = isinstance(child, DrawnModel) and child.time is not None
                found |= {table.signature: child for table in block.classes if table.real or timed}
        return found

    def predicts(self, table: TableClass) -> bool:
        """Return whether a class has a likelihood, which rewards that are given only as means lack."""
        return table.kind == "transition" or table.signature in self.rewards

    def log_likelihood(self) -> np.ndarray:
        """Return each draw's log likelihood of all the statistics, up to a constant."""
        if self.functions:
            raise InputError(
                "the likelihood of a function needs the single observations, which were not kept"
            )
        prior_layout, total = self.belief.prior_layout, np.zeros(self.count)
        statistics = self.belief.statistics
        for block, columns in zip(prior_layout.blocks, prior_layout.columns, strict=True):
            for table in filter(self.predicts, block.classes):
                span = prior_layout.layout.span(table.signature)
                if table.kind == "transition":
                    total += xlogy(statistics.count[span], self.rows(table).reshape(self.count, -1)).sum(1)
                    continue
                seen = Statistics(*(part[span] for part in statistics))
                seen = seen._replace(histogram=seen.histogram[:, columns])
                rewards = map_parameters(_wide, self.rewards_at(table, np.arange(table.size)))
                terms = _of_statistics(rewards, seen, prior_layout.values[columns])
                total += (terms - seen.count * _is_mass(rewards) * log_resolution(table)).sum(1)
        return total

    def log_likelihood_of(self, seen: ClassObservations) -> np.ndarray:
        """Return the log probability or density of each observation, with axes (draw, observation).

        A discrete reward's probability is spread over the resolution, so that any two priors compare.
        """
        table = seen.table
        if function := self.functions.get(table.signature):
            discrete = table.kind == "reward" and np.all(_is_mass(self.rewards[table.signature]))
            terms = pointwise.log_likelihood(function, table, seen.entry, seen.value, seen.at)
            return terms - discrete * log_resolution(table)
        if table.kind == "transition":
            return np.log(self.rows(table)).reshape(self.count, -1)[:, seen.entry]
        terms = np.empty((self.count, len(seen.entry)))
        for part in self._blocks(len(seen.entry)):
            rewards = self.rewards_at(table, seen.entry[part])
            with jax.enable_x64(True):
                terms[:, part] = rewards.log_prob(seen.value[part])
            terms[:, part] -= _is_mass(rewards) * log_resolution(table)
        return terms

    def replicate_each(
        self, seen: ClassObservations, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the position and the number of a new child at each observation's inputs, by draw.

        A table has only `Axis.values` to give as a state's numbers.
        """
        table, shape = seen.table, (self.count, len(seen.entry))
        if function := self.functions.get(table.signature):
            key = as_key(rng.integers(2**31))
            positions, numbers = pointwise.replicate(function, table, seen.entry, seen.at, key)
            return np.asarray(positions), _wide(numbers)
        positions = np.zeros(shape, np.int32)
        if table.kind == "reward":
            parts = (self.rewards_at(table, seen.entry[part]) for part in self._blocks(shape[1]))
            return positions, np.hstack([_sample(rewards, rng) for rewards in parts])
        uniform = rng.random(shape)
        for below in np.moveaxis(self.rows(table).cumsum(-1), -1, 0)[:-1]:
            positions += below[:, seen.entry // table.outcomes] <= uniform
        return positions, table.axes[-1].values[positions]

    def replicate_rows(
        self, table: TableClass, rows: np.ndarray, visits: np.ndarray, rng: np.random.Generator
    ) -> RowSummary:
        """Return new observations in so many visits to some rows of a table, without drawing each one."""
        if table.kind == "transition":
            return RowSummary.of_counts(rng.multinomial(visits, self.rows(table, rows)))
        rewards, count = self.rewards_at(table, rows), np.maximum(visits, 1)
        if isinstance(rewards, Discrete):
            histogram, values = rng.multinomial(visits, _normalised(rewards.probs)), _wide(rewards.values)
            mean = (histogram * values).sum(-1, keepdims=True) / count[:, None]
            return RowSummary(visits, mean, (histogram * (values - mean) ** 2).sum(-1))
        if isinstance(rewards, Jackpot):
            usual = _of_normals(rewards.loc, rewards.scale, visits, rng)
            share, gap = rng.binomial(visits, rewards.chance) / count, rewards.prize - _wide(rewards.loc)
            squares = usual.squares + visits * share * (1 - share) * gap**2
            return RowSummary(visits, usual.average + (share * gap)[..., None], squares)
        if isinstance(rewards, dist.Normal):
            return _of_normals(rewards.loc, rewards.scale, visits, rng)
        if not 0 < self.count * visits.sum() <= SAMPLED_VALUES:
            return _of_normals(rewards.mean, np.sqrt(rewards.variance), visits, rng)
        row = np.repeat(np.arange(len(rows)), visits)
        return RowSummary.of_numbers(_sample(self.rewards_at(table, rows[row]), rng), row, len(rows))

    def replicate(self, table: TableClass, rng: np.random.Generator) -> np.ndarray | None:
        """Return new counts of next states, or new average rewards, in as many visits to each row."""
        if table.signature in self.functions or not self.predicts(table):
            return None
        counts = self.belief.statistics.count[self.belief.prior_layout.layout.span(table.signature)]
        visits = counts.reshape(-1, table.outcomes).sum(1)
        average = self.replicate_rows(table, np.arange(len(visits)), visits, rng).average
        if table.kind == "transition":
            return np.rint(average * visits[:, None]).astype(int).reshape(-1, *table.shape)
        return np.where(visits, average[..., 0], np.nan).reshape(-1, *table.shape)

    def rewards_at(self, table: TableClass, entries: np.ndarray) -> dist.Distribution:
        """Return the distribution of rewards at some entries of a class, with axes (draw, entry)."""
        at = np.unravel_index(entries, table.shape) if table.shape else (None,)
        return map_parameters(lambda parameter: np.asarray(parameter)[:, *at], self.rewards[table.signature])

    def rows(self, table: TableClass, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return a transition class's probabilities with axes (draw, row, next state)."""
        return _normalised(self._seen[table.signature].reshape(self.count, -1, table.outcomes)[:, rows])

    def check_size(self, observations: int) -> None:
        if self.count * observations > MAX_VALUES:
            raise InputError(
                f"{self.count:,} draws of {observations:,} observations are more than {MAX_VALUES:,} "
                "numbers: ask for fewer draws"
            )

    def _blocks(self, observations: int) -> Iterator[slice]:
        """Cut observations into blocks whose distributions under every draw take little memory."""
        step = max(BLOCK_VALUES // self.count, 1)
        return (slice(start, start + step) for start in range(0, observations, step))


class Visits:
    """The rows of a log that say something: one node in one episode, with its transition and its reward.

    In a factored MDP, each reward term and each state variable at each step is a visit.

    Attributes
    ----------
    episode, node
        Each visit's position among the episodes and among the nodes, which ``names`` lists.
    state, reward
        The position of its state and its reward; NaN where that was not observed.
    """

    def __init__(self, belief: Belief, episodes: Episode | Steps, times: np.ndarray | None = None) -> None:
        conditionals = belief.structure.conditionals
        count = len(conditionals) if isinstance(episodes, Steps) else episodes.rewards.shape[1]
        self.names = tuple(one.member for one in conditionals[:count])
        observed = list(observations_by_class(belief.structure, episodes, times))
        places = [seen.episode * count + seen.conditional % count for seen in observed]
        visited = np.unique(np.concatenate([np.zeros(0, int), *places]))
        self._classes = list(zip(observed, map(visited.searchsorted, places), strict=True))
        self.episode, self.node = np.divmod(visited, count)
        self.state, self.reward = np.full((2, len(visited)), np.nan)
        for seen, visits in self._classes:
            if seen.table.kind == "reward":
                self.reward[visits] = seen.value
            else:
                self.state[visits] = seen.entry % seen.table.outcomes

    def log_likelihood(self, models: Models) -> np.ndarray:
        """Return the log probability of each visit's state plus the log density of its reward, per draw."""
        models.check_size(len(self.node))
        terms = np.zeros((models.count, len(self.node)))
        for seen, visits in self._classes:
            if models.predicts(seen.table):
                terms[:, visits] += models.log_likelihood_of(seen)
        return terms

    def replicate(self, models: Models, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return a new state for each visit given its parents, and a new reward given what it did."""
        models.check_size(len(self.node))
        state, reward = np.full((2, models.count, len(self.node)), np.nan)
        for seen, visits in self._classes:
            if seen.table.kind == "transition":
                state[:, visits] = models.replicate_each(seen, rng)[0]
            elif models.predicts(seen.table):
                reward[:, visits] = models.replicate_each(seen, rng)[1]
        return {"state_index": state, "reward": reward}


def _of_normals(loc: Array, scale: Array, visits: np.ndarray, rng: np.random.Generator) -> RowSummary:
    mean = rng.normal(loc, _wide(scale) / np.sqrt(np.maximum(visits, 1)))
    squares = _wide(scale) ** 2 * rng.gamma(np.maximum(visits - 1, 0) / 2, 2, mean.shape)
    return RowSummary(visits, mean[..., None], squares)


def _is_mass(rewards: dist.Distribution) -> Array | bool:
    """Return where a distribution's ``log_prob`` is of a probability, rather than of a density."""
    if isinstance(rewards, Jackpot):
        return rewards.scale == 0
    return isinstance(rewards, Discrete) or rewards.support.is_discrete


def _of_statistics(rewards: dist.Distribution, seen: Statistics, values: np.ndarray) -> np.ndarray:
    """Return each cell's log likelihood. A `Jackpot` is Normal, or else its mean counts its prizes."""
    if not isinstance(rewards, Jackpot):
        with jax.enable_x64(True):
            return np.asarray(reward_log_likelihood(rewards, seen, values))
    noisy, gap = rewards.scale > 0, rewards.prize - rewards.loc
    normal = dist.Normal(rewards.loc, np.where(noisy, rewards.scale, 1), validate_args=False)
    prizes = np.round(seen.count * (seen.mean - rewards.loc) / np.where(gap != 0, gap, np.inf))
    chances = np.maximum([rewards.chance, 1 - rewards.chance], SMALLEST_PROBABILITY)
    flips = prizes * np.log(chances[0]) + (seen.count - prizes) * np.log(chances[1])
    return np.where(noisy, _of_statistics(normal, seen, values), flips * (gap != 0))


def _wide(array: Array) -> np.ndarray:
    return np.asarray(array, float)


def _normalised(probabilities: Array) -> np.ndarray:
    """Return rows that sum to 1 in float64, and have no 0 that is only an underflow."""
    rows = np.maximum(_wide(probabilities), SMALLEST_PROBABILITY)
    return rows / rows.sum(-1, keepdims=True)


def _sample(distribution: dist.Distribution, rng: np.random.Generator) -> np.ndarray:
    if isinstance(distribution, dist.Normal):
        return rng.normal(distribution.loc, distribution.scale)
    if isinstance(distribution, Jackpot):
        won = rng.random(distribution.batch_shape) < distribution.chance
        return np.where(won, distribution.prize, rng.normal(distribution.loc, distribution.scale))
    return _wide(distribution.sample(as_key(rng.integers(2**31))))
