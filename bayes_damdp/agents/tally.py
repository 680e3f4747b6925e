"""Empirical tables, for the agents that keep no prior."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.model import Array, Episode, Layout, Network, Steps
from bayes_damdp.priors import Block, Statistics
from bayes_damdp.priors.statistics import accumulate_running, no_rounding


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Tally:
    """What has been observed of a structure's tables."""

    structure: Any = field(metadata={"static": True})
    statistics: Statistics
    rounding: Any = 0.0, 0.0

    @classmethod
    def empty(cls, structure: Network) -> "Tally":
        statistics = Statistics.empty(structure.layout, 0)
        return cls(structure, statistics, no_rounding(statistics))

    def observe(self, seen: Episode | Steps) -> "Tally":
        observations = self.structure.observe(seen)
        return Tally(
            self.structure, *accumulate_running(self.statistics, self.rounding, observations, np.zeros(0))
        )

    def visits(self) -> jax.Array:
        """Return, for each cell of the model vector, how often its context was observed."""
        count, paid = self.statistics.count, self.structure.layout.rewards
        rows = self._block("transition").rows(count[paid:])
        totals = (jnp.broadcast_to(part.sum(1, keepdims=True), part.shape).ravel() for part in rows)
        return jnp.concatenate([count[:paid], *totals])

    def estimate(self) -> jax.Array:
        """Return the empirical model vector, with zeros for each context that was never observed."""
        paid = self.structure.layout.rewards
        frequencies = self.statistics.count[paid:] / jnp.maximum(self.visits()[paid:], 1)
        return jnp.concatenate([self.statistics.mean[:paid], frequencies])

    def rewards(self) -> tuple[Statistics, tuple[np.ndarray, np.ndarray]]:
        """Return the statistics of the reward cells, and the ends of each one's range."""
        paid = self.structure.layout.rewards
        return Statistics(*(part[:paid] for part in self.statistics)), self._block("reward").reward_range()

    def raised_rewards(self, widths: Array) -> jax.Array:
        """Return each mean reward plus a share ``widths`` of its range; the highest, where none was seen.

        A payoff is known, and stays as it is.
        """
        seen, (low, high) = self.rewards()
        raised = jnp.where(seen.count > 0, jnp.clip(seen.mean + (high - low) * widths, low, high), high)
        return Layout(self._block("reward").classes).completed(raised)

    def _block(self, kind: str) -> Block:
        return Block([table for table in self.structure.classes.values() if table.kind == kind])
