"""The likelihood of what was observed under drawn models, and what they would have shown instead."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
from scipy.special import xlogy

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import ChildModel, Episode, Steps, TableClass
from bayes_damdp.model.functions.inputs import Inputs
from bayes_damdp.posterior import pointwise
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.priors import Discrete, Draw, Jackpot, Statistics
from bayes_damdp.priors.draw import map_parameters, reward_distributions
from bayes_damdp.priors.models.inferred import DrawnModel
from bayes_damdp.priors.models.likelihood import log_resolution, reward_log_likelihood
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY

MAX_VALUES = 250_000_000
"""The most numbers, draws times observations, in one array."""
BLOCK_VALUES = 2_000_000


class Models:
    """Drawn tables and reward distributions by class key, each led by an axis of draws."""

    def __init__(self, belief: Belief, drawn: Sequence[Draw]) -> None:
        self.belief, self.drawn, self.count = belief, drawn, len(drawn[0].cells)
        self.tables: dict[str, np.ndarray] = {}
        self.rewards: dict[str, Any] = {}
        self.functions: dict[str, ChildModel] = {}
        for block, draw in zip(belief.prior_layout.blocks, drawn, strict=True):
            timed = isinstance(draw.conditional, DrawnModel) and draw.conditional.time is not None
            real = (table.signature for table in block.classes if table.real or timed)
            self.functions |= {} if draw.conditional is None else dict.fromkeys(real, draw.conditional)
            tables = block.split(draw.cells, 1)
            self.tables |= {
                table.signature: table.completed(tables[table.signature]) for table in block.classes
            }
            self.rewards |= reward_distributions(block, draw)

    @cached_property
    def seen(self) -> dict[str, tuple[Statistics, Any]]:
        """Each class's statistics as tables, and the values that its histogram counts."""
        prior_layout, statistics, found = self.belief.prior_layout, self.belief.statistics, {}
        for block, columns in zip(prior_layout.blocks, prior_layout.columns, strict=True):
            for table in block.classes:
                tables = Statistics(
                    prior_layout.layout.table(statistics.count, table.signature), None, None, None
                )
                if table.kind == "reward":
                    mean, squares = (
                        prior_layout.layout.table(part, table.signature) for part in statistics[1:3]
                    )
                    histogram = prior_layout.layout.table(statistics.histogram[:, columns].T, table.signature)
                    tables = Statistics(tables.count, mean, squares, np.moveaxis(histogram, 0, -1))
                found[table.signature] = tables, prior_layout.values[columns]
        return found

    def log_likelihood(self) -> np.ndarray:
        """Return each draw's log likelihood of all the statistics, up to a constant."""
        if self.functions:
            raise InputError(
                "the likelihood of a function needs the single observations, which were not kept"
            )
        total = np.zeros(self.count)
        for key, table in self.belief.prior_layout.layout.classes.items():
            if table.kind == "transition":
                total += (
                    xlogy(self.seen[key][0].count, self._probabilities(key)).reshape(self.count, -1).sum(1)
                )
            elif key in self.rewards:
                rewards, (seen, values) = map_parameters(_wide, self.rewards[key]), self.seen[key]
                terms = _of_statistics(rewards, seen, values) - seen.count * _is_mass(
                    rewards
                ) * log_resolution(table)
                total += terms.reshape(self.count, -1).sum(1)
        return total

    def replicate(self, table: TableClass, rng: np.random.Generator) -> np.ndarray | None:
        """Return new counts of next states, or new average rewards, in as many visits to each context."""
        if table.signature in self.functions:  # its observations are not at the table's own inputs
            return None
        count = self.seen[table.signature][0].count
        if table.kind == "transition":
            return rng.multinomial(count.sum(-1), self._probabilities(table.signature))
        rewards, visits = self.rewards.get(table.signature), np.maximum(count, 1)
        if rewards is None:
            return None
        if isinstance(rewards, dist.Normal):
            average = rng.normal(rewards.loc, rewards.scale / np.sqrt(visits))
        elif isinstance(rewards, Jackpot):
            prizes = rng.binomial(visits, rewards.chance) / visits * (rewards.prize - rewards.loc)
            average = rng.normal(rewards.loc + prizes, rewards.scale / np.sqrt(visits))
        elif isinstance(rewards, Discrete):
            average = (rng.multinomial(visits, _rows(rewards.probs)) * rewards.values).sum(-1) / visits
        else:
            self.check_size(int(visits.sum()))
            paid = _sample(self.rewards_at(table, np.repeat(np.arange(table.size), visits.ravel())), rng)
            totals = np.add.reduceat(paid, np.cumsum(visits) - visits.ravel(), axis=1)
            average = totals.reshape(-1, *table.shape) / visits
        return np.where(count, average, np.nan)

    def rewards_at(self, table: TableClass, cells: np.ndarray) -> Any:
        """Return the distribution of rewards in some of a class's cells, with axes (draw, cell)."""
        at: Any = slice(None), *np.unravel_index(cells, table.shape)
        return map_parameters(lambda parameter: np.asarray(parameter)[at], self.rewards[table.signature])

    def rows(self, table: TableClass) -> np.ndarray:
        """Return a transition class's probabilities with axes (draw, context, next state)."""
        return self._probabilities(table.signature).reshape(self.count, -1, table.outcomes)

    def blocks(self, observations: int) -> Iterator[slice]:
        """Cut observations into blocks whose distributions under every draw take little memory."""
        step = max(BLOCK_VALUES // self.count, 1)
        return (slice(start, start + step) for start in range(0, observations, step))

    def check_size(self, observations: int) -> None:
        if self.count * observations > MAX_VALUES:
            raise InputError(
                f"{self.count:,} draws of {observations:,} observations are more than {MAX_VALUES:,} "
                "numbers: ask for fewer draws"
            )

    def _probabilities(self, key: str) -> np.ndarray:
        return _rows(self.tables[key])


class Visits:
    """The rows of a log that say something: one node in one episode, with its transition and its reward.

    In a factored MDP, each reward term and each state variable at each step is a visit.

    Attributes
    ----------
    episode, node
        Each visit's position among the episodes and among the nodes.
    state, reward
        The position of its state and its reward; NaN where that was not observed.
    """

    def __init__(self, belief: Belief, episodes: Episode | Steps, times: np.ndarray | None = None) -> None:
        structure, terms = belief.structure, episodes.rewards.shape[1]
        self._layout, (cell, value) = structure.layout, structure.observe(episodes)
        # The columns of each kind of observation, by node; -1 is a spare one that holds none.
        columns = np.arange(cell.shape[1])
        if isinstance(episodes, Steps):
            states = np.pad(episodes.following, ((0, 0), (terms, 0)))
            paid, moved = np.where(columns < terms, columns, -1), np.where(columns < terms, -1, columns)
        else:
            states, paid, moved = episodes.states, columns[:terms], columns[terms:]
        self.names = tuple(structure.conditionals[column].member for column in np.maximum(paid, moved))
        cell, inputs = (
            np.pad(cell, ((0, 0), (0, 1)), constant_values=-1),
            np.asarray(structure.inputs(episodes)),
        )
        self.episode, self.node = np.nonzero((cell[:, paid] >= 0) | (cell[:, moved] >= 0))
        at = {"reward": (self.episode, paid[self.node]), "transition": (self.episode, moved[self.node])}
        self._cells, self._numbers, self._inputs = (
            {kind: np.asarray(part)[own] for kind, own in at.items()} for part in (cell, value, inputs)
        )
        self._times = 1.0 * self.episode if times is None else times[self.episode]
        self.state = np.where(self._cells["transition"] >= 0, states[self.episode, self.node], np.nan)
        self.reward = np.where(self._cells["reward"] >= 0, self._numbers["reward"], np.nan)

    def log_likelihood(self, models: Models) -> np.ndarray:
        """Return the log probability of each visit's state plus the log density of its reward, per draw.

        A discrete reward's probability is spread over the resolution, so that any two priors compare.
        """
        models.check_size(len(self.node))
        terms = np.zeros((models.count, len(self.node)))
        for table, visits, cells in self._by_class():
            if function := models.functions.get(table.signature):
                seen, at = self._numbers[table.kind][visits], self._at(table, visits, cells)
                terms[:, visits] += pointwise.log_likelihood(function, table, cells, seen, at)
                if table.signature in models.rewards:
                    terms[:, visits] -= np.all(_is_mass(models.rewards[table.signature])) * log_resolution(
                        table
                    )
            elif table.kind == "transition":
                terms[:, visits] += np.log(models.rows(table)).reshape(models.count, -1)[:, cells]
            elif table.signature in models.rewards:
                for part in models.blocks(len(visits)):
                    rewards = models.rewards_at(table, cells[part])
                    with jax.enable_x64(True):
                        own = np.asarray(rewards.log_prob(self.reward[visits[part]]))
                    terms[:, visits[part]] += own - _is_mass(rewards) * log_resolution(table)
        return terms

    def replicate(self, models: Models, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return a new state for each visit given its parents, and a new reward given what it did."""
        models.check_size(len(self.node))
        state, reward = np.full((2, models.count, len(self.node)), np.nan)
        for table, visits, cells in self._by_class():
            if function := models.functions.get(table.signature):
                at, key = self._at(table, visits, cells), as_key(rng.integers(2**31))
                new = np.asarray(pointwise.replicate(function, table, cells, at, key))
                if table.bins is not None and table.axes[-1].real:
                    new = np.searchsorted(table.bins, new, side="right")
                (reward if table.kind == "reward" else state)[:, visits] = new
            elif table.kind == "transition":
                uniform = rng.random((models.count, len(cells)))
                thresholds = np.moveaxis(models.rows(table).cumsum(-1), -1, 0)[:-1]
                state[:, visits] = sum(below[:, cells // table.outcomes] <= uniform for below in thresholds)
            elif table.signature in models.rewards:
                for part in models.blocks(len(visits)):
                    reward[:, visits[part]] = _sample(models.rewards_at(table, cells[part]), rng)
        return {"state_index": state, "reward": reward}

    def _at(self, table: TableClass, visits: np.ndarray, cells: np.ndarray) -> Inputs:
        return table.at(cells, self._inputs[table.kind][visits]) | {"time": self._times[visits]}

    def _by_class(self) -> Iterator[tuple[TableClass, np.ndarray, np.ndarray]]:
        for key, table in self._layout.classes.items():
            cells = self._cells[table.kind] - self._layout.offsets[key]
            if len(visits := np.flatnonzero((cells >= 0) & (cells < table.size))):
                yield table, visits, cells[visits]


def _is_mass(rewards: Any) -> Any:
    """Return where a distribution's ``log_prob`` is of a probability, rather than of a density."""
    if isinstance(rewards, Jackpot):
        return rewards.scale == 0
    return isinstance(rewards, Discrete) or rewards.support.is_discrete


def _of_statistics(rewards: Any, seen: Statistics, values: np.ndarray) -> np.ndarray:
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


def _wide(array: Any) -> np.ndarray:
    return np.asarray(array, float)


def _rows(probabilities: Any) -> np.ndarray:
    """Return rows that sum to 1 in float64, and have no 0 that is only an underflow."""
    rows = np.maximum(_wide(probabilities), SMALLEST_PROBABILITY)
    return rows / rows.sum(-1, keepdims=True)


def _sample(distribution: Any, rng: np.random.Generator) -> np.ndarray:
    if isinstance(distribution, dist.Normal):
        return rng.normal(distribution.loc, distribution.scale)
    if isinstance(distribution, Jackpot):
        won = rng.random(distribution.batch_shape) < distribution.chance
        return np.where(won, distribution.prize, rng.normal(distribution.loc, distribution.scale))
    return _wide(distribution.sample(as_key(rng.integers(2**31))))
