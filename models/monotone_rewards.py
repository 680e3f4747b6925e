"""Rewards that never fall as the state rises, with one level of noise for all classes.

No conjugate prior can say this. A state that was never visited is still pinned between its neighbours::

    priors = bd.Priors(reward=bd.priors.NumPyro(monotone_rewards))
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist


def monotone_rewards(classes):
    """Return rewards within each class's ``reward_range`` that rise with the state, for every action."""
    # This keeps the noise away from 0, where a few rewards would pin the means too tightly for NUTS.
    noise = numpyro.sample("noise", dist.InverseGamma(4, 0.6))
    tables = {}
    for key, table in classes.items():
        (low, high), (states, actions) = table.reward_range, table.shape
        gaps = numpyro.sample(f"gaps({key})", dist.Dirichlet(jnp.ones((actions, states + 1))).to_event(1))
        tables[key] = dist.Normal(low + (high - low) * gaps.cumsum(-1)[:, :-1].T, (high - low) * noise)
    return tables
