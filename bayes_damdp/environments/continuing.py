"""The true factored MDP that a learner plays against, and the regret of a step in it."""

from dataclasses import dataclass, field
from typing import Any

import jax

from bayes_damdp.model import FactoredMDP, FactoredStructure
from bayes_damdp.planning.origin import centred_near
from bayes_damdp.planning.rewards import RewardNoise
from bayes_damdp.planning.stationary.bellman import AUTO_CELLS, bellman, fits
from bayes_damdp.planning.stationary.dynamics import join
from bayes_damdp.planning.stationary.iteration import solve_gain
from bayes_damdp.planning.stationary.simulation import simulate
from bayes_damdp.planning.stationary.solve import approximate_policy


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class FactoredWorld:
    """The truth, which the loop sees and the agent does not.

    Attributes
    ----------
    gaps
        By joint state and action, the optimal action value less this action's; None if there are too many.
    shortfalls
        In that case, how far each reward cell falls short of its share of the approximate planner's gain.
    """

    structure: FactoredStructure = field(metadata={"static": True})
    model: Any
    start: Any
    noise: RewardNoise
    gaps: Any
    shortfalls: Any

    @classmethod
    def of(cls, model: FactoredMDP) -> tuple["FactoredWorld", float]:
        """Return a model's world and its optimal gain, or else the approximate planner's, in float64."""
        structure, gaps, shortfalls = model.structure, None, None
        if fits(structure, AUTO_CELLS):
            _, values, gain, _ = solve_gain(bellman(structure), model.vector, structure.joint_start)
            gaps = values.max(1, keepdims=True) - values
        else:
            gain = simulate(model, approximate_policy(model, None, 0))
            vector, shift = centred_near(model, gain)
            shortfalls = (gain - shift) / len(structure.rewards) - vector[: structure.layout.rewards]
        world = cls(structure, model.vector, structure.start, RewardNoise.of(model), gaps, shortfalls)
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
            return self.shortfalls[paid].sum(-1)
        return self.gaps[join(states, self.structure.state_shape), join(actions, self.structure.action_shape)]

    def rewards(self, paid: jax.Array, key: jax.Array) -> jax.Array:
        """Draw each reward term, given its cell."""
        return self.noise.draw(self.model, paid, key)
