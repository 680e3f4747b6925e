"""The baseline that explores by optimism, over the confidence sets of the graph paper's Appendix D.1."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.agents.confidence import Sizes, class_sizes, reward_width, transition_width
from bayes_damdp.errors import InputError
from bayes_damdp.planning import Policy, kernels
from bayes_damdp.planning.algebra import Algebra, Table
from bayes_damdp.planning.exact import MAX_CELLS, planner
from bayes_damdp.priors import Statistics
from bayes_damdp.priors.statistics import accumulate
from bayes_damdp.structure import Episode, Structure, arrays, observe
from bayes_damdp.structure.stages import Scope


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ConfidenceSets:
    """What has been seen before ``episode``, and what the widths depend on, per cell of a model vector."""

    structure: Structure = field(metadata={"static": True})
    statistics: Statistics
    episode: Any
    delta: Any
    scale: Any
    sizes: Sizes
    context: Any
    """The first cell of each cell's row."""
    reward_range: Any
    """The lowest and highest mean of each reward cell."""

    def optimum(self) -> tuple[jax.Array, Policy]:
        """Return a value that no model in the sets exceeds, and the policy that aims for it."""
        program, rules = planner(self.structure, MAX_CELLS, _OptimisticAlgebra)
        value, choices = program(model=self._model())
        return value, Policy(choices, rules)

    def _model(self) -> jax.Array:
        """Return the highest rewards, and the empirical rows with half their radius added to their sum."""
        count, paid = self.statistics.count, self.structure.layout.rewards
        visits = jnp.zeros_like(count).at[self.context].add(count)[self.context]
        known, arguments = visits > 0, (visits, self.episode, self.sizes, self.delta)
        low, high = self.reward_range
        bonus = self.scale * reward_width(*arguments)[:paid] * (high - low)
        rewards = jnp.where(known[:paid], jnp.minimum(self.statistics.mean[:paid] + bonus, high), high)
        movable = jnp.where(known, jnp.minimum(self.scale * transition_width(*arguments) / 2, 1), 1)
        rows = jnp.where(known, count / jnp.maximum(visits, 1), 1 / self.sizes.outcomes) * (1 + movable)
        return jnp.concatenate([rewards, rows[paid:]])


@dataclass(frozen=True)
class Optimistic:
    """Each episode, plan as if every table were the best in its confidence set (equations 21 to 23).

    The paper uses these sets only in its proof. As in UCRL2 (Jaksch, Ortner and Auer, 2010), a backup picks
    the best row afresh wherever it reads one, so the value planned for is at least that of any model in
    the sets. It needs the exact planner, and keeps no posterior.

    Parameters
    ----------
    delta
        The probability with which the sets may miss the truth.
    scale
        Multiplies every width. The paper's, at 1, are wide enough to explore for a long time; less
        usually learns faster, and gives up the guarantee.
    """

    delta: float = 0.05
    scale: float = 1.0

    def init(self, structure: Structure) -> ConfidenceSets:
        delta, scale = arrays.numbers(self.delta, "delta", ()), arrays.numbers(self.scale, "scale", ())
        if not 0 < delta < 1 or scale < 0:
            raise InputError(f"delta must lie between 0 and 1, and scale be at least 0, not {delta}, {scale}")
        planner(structure, MAX_CELLS, _OptimisticAlgebra)  # refuses a graph that is too wide
        layout, owners = structure.layout, structure.layout.owners()
        sizes = Sizes(*np.array(list(class_sizes(structure).values()))[owners].T)
        cells = np.arange(layout.size)
        context = cells - (cells - layout.edges[owners]) % sizes.outcomes
        ranges = np.array(list(structure.reward_range.values()), float)[owners[: layout.rewards]].T
        nothing = Statistics.empty(layout, 0)
        return jax.device_put(ConfidenceSets(structure, nothing, 1, delta, scale, sizes, context, ranges))

    @staticmethod
    def policy(state: ConfidenceSets, key: jax.Array) -> Policy:
        return state.optimum()[1]

    @staticmethod
    def update(state: ConfidenceSets, episode: Episode) -> ConfidenceSets:
        statistics = accumulate(state.statistics, observe(state.structure, episode), np.zeros(0))
        return replace(state, statistics=statistics, episode=state.episode + 1)


@dataclass(frozen=True, slots=True)
class _BestExpectation:
    """`Contract` with the best row in an L1 ball: some mass moves from the lowest values to the highest.

    A row of weights is a distribution times one plus that mass, so that the planner reads one vector.
    """

    shapes: tuple[kernels.Shape, kernels.Shape]
    axis: int

    def __call__(self, xp: Any, table: Any, weights: Any) -> Any:
        table, weights = (
            xp.moveaxis(part.reshape(-1, *shape), self.axis + 1, -1)
            for part, shape in zip((table, weights), self.shapes, strict=True)
        )
        total, order = weights.sum(-1, keepdims=True), xp.argsort(table, -1)
        values = xp.take_along_axis(table, order, -1)
        below = xp.take_along_axis(weights / total, order[..., :-1], -1).cumsum(-1)
        return values[..., -1] - (xp.maximum(below - (total - 1), 0) * xp.diff(values)).sum(-1)


class _OptimisticAlgebra(Algebra):
    def _apply(self, kernel: Any, operands: Sequence[Table], scope: Scope) -> Table:
        if isinstance(kernel, kernels.Contract):
            kernel = _BestExpectation(kernel.shapes, kernel.axis)
        return super()._apply(kernel, operands, scope)
