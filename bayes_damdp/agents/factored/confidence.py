"""The confidence sets of Xu and Tewari's section 3.1."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from bayes_damdp.agents.confidence import Numbers, noise_width
from bayes_damdp.agents.tally import Tally
from bayes_damdp.model import Array


class Widths(NamedTuple):
    """The constants in the widths of a confidence set; see `DORL`."""

    transition: Numbers
    reward: Numbers
    failure_probability: Numbers


def optimistic_model(tally: Tally, widths: Widths, step: Numbers) -> jax.Array:
    """Return the model vector of the largest mean rewards and the least probabilities in the set.

    What a row then lacks of 1 is the probability that the extended MDP sends where it likes.
    """
    paid, confidence = tally.structure.layout.rewards, _confidence(tally, widths.failure_probability, step)
    rarity = confidence / jnp.maximum(tally.visits(), 1)
    chances, slack = tally.estimate()[paid:], widths.transition * rarity[paid:]
    lowered = jnp.maximum(chances - jnp.sqrt(slack * chances) - slack, 0)
    for_noise = noise_widths(tally, widths.failure_probability, step, ties=widths.reward)
    raised = tally.raised_rewards(jnp.maximum(jnp.sqrt(widths.reward * rarity[:paid]), for_noise))
    return jnp.concatenate([raised, lowered])


def noise_widths(tally: Tally, failure_probability: Numbers, step: Numbers, ties: Numbers = 0.0) -> Array:
    """Return each reward cell's `noise_width`.

    ``ties`` squared ranges are added to the squares, since a few equal rewards do not show that there is no
    noise.
    """
    seen, (low, high) = tally.rewards()
    seen = seen._replace(squares=seen.squares + ties * (high - low) ** 2)
    return noise_width(seen, (low, high), _confidence(tally, failure_probability, step)[: len(low)])


def _confidence(tally: Tally, failure_probability: Numbers, step: Numbers) -> jax.Array:
    structure = tally.structure
    tables = {"reward": len(structure.rewards), "transition": len(structure.states)}
    events = jnp.concatenate(
        [jnp.full(c.size, 6.0 * tables[c.kind] * c.size) for c in structure.classes.values()]
    )
    return jnp.log(events * step / failure_probability)
