"""The baseline that explores by optimism, over the confidence sets of the graph paper's Appendix D.1."""

from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.confidence import (
    Numbers,
    Sizes,
    class_sizes,
    reward_width,
    transition_width,
)
from bayes_damdp.agents.protocol import check_kind
from bayes_damdp.agents.tally import Tally
from bayes_damdp.errors import InputError
from bayes_damdp.model import Array, Episode, Layout, Structure, arrays
from bayes_damdp.planning import Policy
from bayes_damdp.planning.finite.exact import planner
from bayes_damdp.planning.recorded import kernels


class ConfidenceSets(NamedTuple):
    """What has been seen before ``episode``, and what the widths depend on, per cell of a model vector."""

    tally: Tally
    episode: Numbers
    delta: Numbers
    scale: Numbers
    sizes: Sizes

    def optimum(self) -> tuple[jax.Array, Policy]:
        """Return a value that no model in the sets exceeds, and the policy that aims for it."""
        program, rules = planner(self.tally.structure, contraction=_BestExpectation)
        value, choices = program(model=self._model())
        return value, Policy(choices, rules)

    def _model(self) -> jax.Array:
        """Return the highest rewards, and the empirical rows with half their radius added to their sum."""
        visits, layout = self.tally.visits(), self.tally.structure.layout
        delta = self.delta / len(layout.classes)
        known, arguments = visits > 0, (visits, self.episode, self.sizes, delta)
        seen, ends = self.tally.rewards()
        sizes = Sizes(*(jnp.asarray(part)[: len(seen.count)] for part in self.sizes))
        widths = reward_width(seen, ends, self.episode, sizes, delta)
        rewards = self.tally.raised_rewards(jnp.where(self.scale > 0, self.scale * widths, 0))
        movable = jnp.where(known, jnp.minimum(self.scale * transition_width(*arguments) / 2, 1), 1)
        rows = layout.completed(jnp.where(known, self.tally.estimate(), 1 / self.sizes.outcomes))
        rows *= 1 + movable * _learned(layout)
        return jnp.concatenate([rewards, rows[len(rewards) :]])


def _learned(layout: Layout) -> np.ndarray:
    """Return, for each cell, whether its context is learned rather than fixed by a terminal state."""
    return np.concatenate(
        [
            np.ones(c.size, bool) if c.fixed is None else np.repeat(~c.fixed, c.outcomes)
            for c in layout.classes.values()
        ]
    )


@dataclass(frozen=True)
class Optimistic:
    """Each episode, plan as if every table were the best in its confidence set (equations 21 to 23).

    The paper uses these sets only in its proof. As in UCRL2 (Jaksch, Ortner and Auer, 2010), a backup picks
    the best row afresh wherever it reads one, so the value planned for is at least that of any model in
    the sets. It needs the exact planner, and keeps no posterior.

    Parameters
    ----------
    delta
        The probability with which, in any one episode, some set may miss the truth. It holds for rewards
        that stay within ``reward_range``, and for Normal noise of any size.
    scale
        Multiplies every width. The paper's, at 1, are wide enough to explore for a long time; less
        usually learns faster, and gives up the guarantee.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> agents = {"as in the proof": bd.Optimistic(), "bolder": bd.Optimistic(scale=0.3)}
    """

    delta: float = 0.05
    scale: float = 1.0

    def init(self, structure: Structure) -> ConfidenceSets:
        check_kind(self, structure, Structure, "bd.DORL()")
        delta, scale = arrays.numbers(self.delta, "delta", ()), arrays.numbers(self.scale, "scale", ())
        if not 0 < delta < 1 or scale < 0:
            raise InputError(f"delta must lie between 0 and 1, and scale be at least 0, not {delta}, {scale}")
        planner(structure, contraction=_BestExpectation)  # refuses a graph that is too wide
        sizes = Sizes(*np.array(list(class_sizes(structure).values()))[structure.layout.owners()].T)
        return jax.device_put(ConfidenceSets(Tally.empty(structure), 1, delta, scale, sizes))

    @staticmethod
    def policy(state: ConfidenceSets, key: jax.Array) -> Policy:
        return state.optimum()[1]

    @staticmethod
    def update(state: ConfidenceSets, episode: Episode) -> ConfidenceSets:
        return state._replace(tally=state.tally.observe(episode), episode=state.episode + 1)


class _BestExpectation(kernels.Contract):
    """`Contract` with the best row in an L1 ball: some mass moves from the lowest values to the highest.

    A row of weights is a distribution times one plus that mass, so that the planner reads one vector.
    """

    def __call__(self, xp: ModuleType, table: Array, weights: Array) -> Array:
        table, weights = (
            xp.moveaxis(part.reshape(-1, *shape), self.axis + 1, -1)
            for part, shape in zip((table, weights), self.shapes, strict=True)
        )
        total, order = weights.sum(-1, keepdims=True), xp.argsort(table, -1)
        values = xp.take_along_axis(table, order, -1)
        below = xp.take_along_axis(weights / total, order[..., :-1], -1).cumsum(-1)
        return values[..., -1] - (xp.maximum(below - (total - 1), 0) * xp.diff(values)).sum(-1)
