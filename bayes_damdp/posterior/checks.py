"""Observations that contradict what was declared."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np
from scipy.special import ndtr, stdtrit

from bayes_damdp.errors import InputError
from bayes_damdp.model import Layout, Observations
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Prior, Statistics
from bayes_damdp.priors.models.inferred import Inferred
from bayes_damdp.priors.protocol import on_host, traits_of
from bayes_damdp.priors.support import Support

FAR = 10
"""A reward is refused when it is over this many of its range's widths outside."""


class RuledOut(InputError):
    """An observation that the priors rule out: one in a ``cell`` of the layout, outside any ``values``."""

    def __init__(self, message: str, cell: int = 0, values: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.cell, self.values = cell, values

    def among(self, observations: Observations) -> np.ndarray:
        """Return the flat positions of the observations that are ruled out in this way."""
        found = np.flatnonzero(observations.cell == self.cell)
        if self.values is None:
            return found
        return found[~np.isclose(observations.value.flat[found][:, None], self.values, rtol=1e-6).any(1)]


@contextmanager
def blaming(source: str, where: Callable[[int], str], placed: Observations) -> Iterator[None]:
    """Name the log in an error raised inside, and the line of an observation that is `RuledOut`."""
    try:
        yield
    except InputError as error:
        found = error.among(placed) if isinstance(error, RuledOut) else np.zeros(0, int)
        raise InputError(f"{where(found[0]) if len(found) else source}: {error}") from error


def check_support(belief: Belief) -> None:
    """Refuse a transition or a reward value that the priors rule out."""
    prior_layout, layout = belief.prior_layout, belief.prior_layout.layout
    divided = prior_layout.divide(belief.statistics)
    parts = zip(prior_layout.blocks, prior_layout.cells, belief.priors, divided, strict=True)
    for block, cells, prior, seen in parts:
        if len(listed := np.asarray(traits_of(prior).values)):
            for cell in np.flatnonzero(seen.histogram.sum(1) < seen.count[: len(seen.histogram)]).tolist():
                values = ", ".join(f"{value:g}" for value in listed)
                raise RuledOut(
                    f"a reward in {block.describe(cell)} is not one of the prior's values ({values})",
                    cells[cell],
                    listed,
                )
        moved = (cells >= layout.rewards) & (seen.count > 0)
        if moved.any() and not on_host(prior):  # those rule nothing out, and their update is a whole fit
            for cell in np.flatnonzero(moved & (np.asarray(prior.update(seen).mean()) == 0)).tolist():
                raise RuledOut(
                    f"a transition was observed that the prior rules out: {block.describe(cell)}",
                    cells[cell],
                )


def is_users(prior: Prior) -> bool:
    """Return whether a prior's likelihood is a user's code. The package's allow any reward, or list them."""
    return isinstance(prior, Inferred) or not type(prior).__module__.startswith("bayes_damdp.")


def own_likelihood(belief: Belief) -> np.ndarray:
    """Return the reward cells whose likelihood is the user's: their code, or a list of values."""
    prior_layout = belief.prior_layout
    own = np.zeros(prior_layout.layout.size, bool)
    for prior, cells, listed in zip(belief.priors, prior_layout.cells, prior_layout.columns, strict=True):
        own[cells] = len(listed) > 0 or is_users(prior)
    return own[: prior_layout.layout.rewards]


def reward_support(belief: Belief) -> Support:
    """Return the support of the users' own likelihoods, over the reward cells of the belief's layout."""
    whole = Support.unbounded(belief.prior_layout.layout.rewards)
    for number, support in _supports(belief):
        for everywhere, here in zip(whole, support, strict=True):
            everywhere[belief.prior_layout.cells[number][: len(here)]] = here
    return whole


def check_statistics(belief: Belief) -> None:
    """Refuse statistics that a user's likelihood rules out. It serves where the single rewards are gone."""
    for number, support in _supports(belief):
        support.check(
            belief.prior_layout.divide(belief.statistics)[number], belief.prior_layout.blocks[number]
        )


def _supports(belief: Belief) -> Iterator[tuple[int, Support]]:
    for number, (prior, block) in enumerate(zip(belief.priors, belief.prior_layout.blocks, strict=True)):
        if is_users(prior) and any(table.kind == "reward" for table in block.classes):
            yield number, Support.of(prior, block)


class RewardCheck:
    """Refuses a reward over `FAR` widths outside its range or, under the user's own likelihood, outside that.

    Parameters
    ----------
    layout
        Where the rewards' cells lie.
    belief
        A belief on that layout, if there is one.
    remedy
        How to say that a reward is missing.
    """

    def __init__(self, layout: Layout, belief: Belief | None, remedy: str) -> None:
        self._layout, self._remedy = layout, remedy
        self._own = np.zeros(layout.rewards, bool) if belief is None else own_likelihood(belief)
        self._support: Support | None = reward_support(belief) if belief and self._own.any() else None
        self._ranges = {key: one.reward_range for key, one in layout.classes.items() if one.reward_range}
        low, high = np.array(list(self._ranges.values())).T
        self._low, self._high = low - FAR * (high - low), high + FAR * (high - low)
        self._safe = self._low.max(), self._high.min()

    def may_refuse(self, rewards: np.ndarray) -> bool:
        """Return whether some rewards need their cells looked up."""
        return self._support is not None or bool(self._suspect(rewards).any())

    def _suspect(self, rewards: np.ndarray) -> np.ndarray:
        return (rewards < self._safe[0]) | (rewards > self._safe[1])

    def refuse(
        self,
        placed: Observations,
        where: Callable[[int], str],
        vouched: tuple[float, float] = (np.inf, -np.inf),
    ) -> None:
        """Check observations. ``where`` names one by flat position. None between ``vouched`` is too far."""
        cell, value = (part.ravel() for part in placed)
        if self._support is not None:
            for at in np.flatnonzero(self._support.excludes(cell, value)).tolist():
                raise InputError(
                    f"{where(at)}: the reward is {value[at]:g}, but the prior's likelihood allows "
                    f"{self._support.describe(cell[at])}"
                )
        found = np.flatnonzero(self._suspect(value))
        found = found[(cell[found] >= 0) & (cell[found] < self._layout.rewards)]
        found = found[(value[found] < vouched[0]) | (value[found] > vouched[1])]
        owner = self._layout.edges.searchsorted(cell[found], side="right") - 1
        far = (value[found] < self._low[owner]) | (value[found] > self._high[owner])
        for at in (found := found[far & ~self._own[cell[found]]]).tolist():
            low, high = self._ranges[self._layout.locate(cell[at])[0].signature]
            others = f", as are {len(found) - 1:,} more" * (len(found) > 1)
            raise InputError(
                f"{where(at)}: the reward {value[at]:.10g} is over {FAR} widths outside its reward_range "
                f"({low:g}, {high:g}){others}. If it is a mistake or stands for a missing number, "
                f"{self._remedy}. If it is real, widen the range"
            )


class Counted(Protocol):
    """A belief or a posterior."""

    @property
    def prior_layout(self) -> PriorLayout: ...

    @property
    def statistics(self) -> Statistics: ...


def check_reward_ranges(belief: Counted, repeated: bool = False) -> None:
    """Refuse a belief or posterior in which a class's average reward is far outside its range.

    A ``repeated`` check also meets the first few rewards, whose standard error is itself unsure. It uses
    the quantile of Student's t that is as rare as four standard errors are in a large sample.
    """
    layout = belief.prior_layout.layout
    classes = [table for table in layout.classes.values() if table.reward_range]
    starts, sizes = layout.edges[: len(classes)], [table.size for table in classes]
    count, mean, squares = (np.asarray(part[: layout.rewards], float) for part in belief.statistics[:3])
    total = np.add.reduceat(count, starts)
    average = np.add.reduceat(count * mean, starts) / np.maximum(total, 1)
    spread = np.add.reduceat(squares + count * (mean - np.repeat(average, sizes)) ** 2, starts)
    error = np.sqrt(spread / np.maximum(total * (total - 1), 1))
    low, high = np.array([table.reward_range for table in classes]).T
    outside = np.maximum(low - average, average - high)
    errors = stdtrit(np.maximum(total - 1, 1), ndtr(4)) if repeated else 4
    for at in np.flatnonzero((total > 1) & (outside > high - low) & (outside > errors * error)):
        raise InputError(
            f"the rewards of class {classes[at].name!r} average {average[at]:.4g} over {total[at]:,.0f} "
            f"observations, far outside its reward_range ({low[at]:g}, {high[at]:g}): "
            "correct the range or the unit"
        )
