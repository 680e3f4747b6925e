"""The true factored MDP that a learner plays against, and the regret of a step in it."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from bayes_damdp.planning.keys import fast
from bayes_damdp.planning.stationary.bellman import bellman, fits
from bayes_damdp.planning.stationary.dynamics import join
from bayes_damdp.planning.stationary.iteration import solve_gain
from bayes_damdp.planning.stationary.solve import AUTO_CELLS, approximate_policy, simulate
from bayes_damdp.structure import FactoredMDP, FactoredStructure


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FactoredWorld:
    """The truth, which the loop sees and the agent does not.

    Attributes
    ----------
    gain
        The optimal gain or, with too many states to list, the simulated gain of the approximate planner.
    gaps
        By joint state and action, the optimal action value less this action's; None if there are too many.
    """

    structure: FactoredStructure = field(metadata={"static": True})
    model: Any
    start: Any
    noise: Any
    distributions: dict[str, Any]
    gain: Any
    gaps: Any

    @classmethod
    def of(cls, model: FactoredMDP) -> tuple["FactoredWorld", float]:
        """Return a model's world and its ``gain`` in float64."""
        structure, gaps = model.structure, None
        if fits(structure, AUTO_CELLS):
            start = int(join(model.structure.start, structure.state_shape))
            _, values, gain, _ = solve_gain(bellman(structure), model.vector, start)
            gaps = values.max(1, keepdims=True) - values
        else:
            gain = simulate(model, approximate_policy(model, None, 0))
        noise = np.array(
            [
                0 if key in model.distributions else model.reward_noise
                for key in structure.reward_class.values()
            ],
            float,
        )
        world = cls(
            structure,
            model.vector,
            model.structure.start,
            noise if noise.any() else None,
            model.distributions,
            float(gain),
            gaps,
        )
        return jax.device_put(world), float(gain)

    @property
    def regret_kind(self) -> str:
        """What `regret` measures."""
        if self.gaps is None:
            return "shortfall from the simulated gain of the approximate planner"
        return "exact"

    def regret(self, states: jax.Array, actions: jax.Array, paid: jax.Array) -> jax.Array:
        """Return the regret of a step whose reward cells are ``paid``.

        Summed along a path, the gaps have the expectation of T times the gain less the reward, to within
        the bias span, and far less variance.
        """
        if self.gaps is None:
            return self.gain - self.model[paid].sum(-1)
        return self.gaps[join(states, self.structure.state_shape), join(actions, self.structure.action_shape)]

    def rewards(self, paid: jax.Array, key: jax.Array) -> jax.Array:
        """Draw each reward term, given its cell."""
        rewards, keys = self.model[paid], list(self.structure.reward_class.values())
        if self.noise is not None:
            rewards += self.noise * jax.random.normal(fast(key), paid.shape)
        for number, (name, distribution) in enumerate(self.distributions.items()):
            terms = np.flatnonzero([own == name for own in keys])
            tables = distribution.sample(jax.random.fold_in(key, number), terms.shape).reshape(len(terms), -1)
            drawn = tables[np.arange(len(terms)), paid[terms] - self.structure.layout.offsets[name]]
            rewards = rewards.at[terms].set(drawn.astype(rewards.dtype))
        return rewards
