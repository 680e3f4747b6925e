"""Empirical tables and the confidence sets around them (Xu and Tewari, section 3.1)."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.priors import Block, Statistics
from bayes_damdp.priors.statistics import accumulate
from bayes_damdp.structure import FactoredStructure, Steps, observe


class Widths(NamedTuple):
    """The constants in the widths of a confidence set; see `DORL`."""

    transition: Any
    reward: Any
    failure_probability: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Tally:
    """What has been observed of a structure's tables, with no prior."""

    structure: FactoredStructure = field(metadata={"static": True})
    statistics: Statistics

    @classmethod
    def empty(cls, structure: FactoredStructure) -> "Tally":
        return cls(structure, Statistics.empty(structure.layout, 0))

    def observe(self, steps: Steps) -> "Tally":
        return replace(
            self, statistics=accumulate(self.statistics, observe(self.structure, steps), np.zeros(0))
        )

    def visits(self) -> jax.Array:
        """Return, for each cell of the model vector, how often its context was observed."""
        count, paid = self.statistics.count, self.structure.layout.rewards
        rows = _block(self.structure, "transition").rows(count[paid:])
        totals = (jnp.broadcast_to(part.sum(1, keepdims=True), part.shape).ravel() for part in rows)
        return jnp.concatenate([count[:paid], *totals])

    def estimate(self) -> jax.Array:
        """Return the empirical model vector, with zeros for each context that was never observed."""
        paid = self.structure.layout.rewards
        frequencies = self.statistics.count[paid:] / jnp.maximum(self.visits()[paid:], 1)
        return jnp.concatenate([self.statistics.mean[:paid], frequencies])

    def optimistic(self, widths: Widths, step: Any) -> jax.Array:
        """Return the model vector of the largest mean rewards and the least probabilities in the set.

        What a row then lacks of 1 is the probability that the extended MDP sends where it likes.
        """
        structure, paid = self.structure, self.structure.layout.rewards
        tables = {"reward": len(structure.rewards), "transition": len(structure.states)}
        events = jnp.concatenate(
            [jnp.full(c.size, 6.0 * tables[c.kind] * c.size) for c in structure.classes.values()]
        )
        visits, estimate = self.visits(), self.estimate()
        rarity = jnp.log(events * step / widths.failure_probability) / jnp.maximum(visits, 1)
        low, high = _block(structure, "reward").reward_range()
        raised = estimate[:paid] + (high - low) * jnp.sqrt(widths.reward * rarity[:paid])
        rewards = jnp.where(visits[:paid] > 0, jnp.clip(raised, low, high), high)
        chances, slack = estimate[paid:], widths.transition * rarity[paid:]
        return jnp.concatenate([rewards, jnp.maximum(chances - jnp.sqrt(slack * chances) - slack, 0)])


def _block(structure: FactoredStructure, kind: str) -> Block:
    return Block([table for table in structure.classes.values() if table.kind == kind])
