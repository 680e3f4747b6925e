"""Drawing a model's rewards around their means, in compiled code."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.keys import fast
from bayes_damdp.model import Array, Network, Tables

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RewardNoise:
    """Each reward cell's Normal scale, or None if all are 0; and the classes with other distributions."""

    structure: Network = field(metadata={"static": True})
    scales: Array | None
    distributions: "dict[str, Distribution]"

    @classmethod
    def of(cls, model: Tables) -> "RewardNoise":
        layout, others = model.structure.layout, {}
        scales = np.full(layout.rewards, model.reward_noise)
        for key, distribution in model.distributions.items():
            from numpyro.distributions import Normal  # a model of arrays alone is spared this slow import

            given = layout.table(scales, key)[tuple(map(slice, distribution.batch_shape))]
            given[...] = distribution.scale if type(distribution) is Normal else 0
            if type(distribution) is not Normal:
                others[layout[key].signature] = distribution
        return cls(model.structure, scales if scales.any() else None, others)

    def draw(self, model: jax.Array, paid: jax.Array, key: jax.Array) -> jax.Array:
        """Return each node's or term's reward, given its cell in the ``model`` vector."""
        rewards = model[paid]
        classes = np.array([one.signature for one in self.structure.conditionals if one.kind == "reward"])
        if self.scales is not None:
            rewards += self.scales[paid] * jax.random.normal(fast(key), paid.shape)
        for number, (name, distribution) in enumerate(self.distributions.items()):
            members = np.flatnonzero(classes == name)
            tables = distribution.sample(jax.random.fold_in(key, number), members.shape)
            cells = paid[members] - self.structure.layout.offsets[name]
            drawn = tables.reshape(len(members), -1)[np.arange(len(members)), cells]
            rewards = rewards.at[members].set(drawn.astype(rewards.dtype))
        payoffs = self.structure.layout.fixed[: self.structure.layout.rewards]
        return jnp.where(jnp.asarray(payoffs)[paid], model[paid], rewards) if payoffs.any() else rewards
