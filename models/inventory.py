"""A warehouse with a real-valued stock, and a daily demand from a Gamma distribution that is unknown.

Each day's order arrives before its demand. Stock below 0 is owed to customers::

    posterior = bd.fit(STRUCTURE, log, PRIORS)
    bd.plan(posterior.mean()).policy.act(0, {"stock": 1.5})
"""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.distributions.transforms import AffineTransform

import bayes_damdp as bd

STRUCTURE = bd.FactoredStructure(
    states={"stock": bd.Interval(-15, 15)},
    actions={"order": bd.Interval(0, 20)},
    transitions={"stock": ["stock", "order"]},
    rewards={"profit": ["stock"]},
    share="none",
    reward_range=(-60, 0),
    initial={"stock": 0},
)


def after(demand, at):
    """Return the distribution of what is left once a demand has been met."""
    left = AffineTransform(at["stock"] + at["order"], -1.0, domain=dist.constraints.positive)
    return dist.TransformedDistribution(demand, left)


def next_stock(at):
    mean = numpyro.sample("mean_demand", dist.LogNormal(1, 1))
    shape = numpyro.sample("shape", dist.LogNormal(1, 1))
    return after(dist.Gamma(shape, shape / mean), at)


def amounts(at):
    return {"held": jnp.maximum(at["stock"], 0), "owed": jnp.maximum(-at["stock"], 0)}


PRIORS = bd.Priors(bd.priors.Model(next_stock), bd.priors.Regression(amounts, scale=5, noise=1))


def truth(mean=4.0, shape=3.0, holding=1.0, shortage=4.0):
    """Return the warehouse with this demand, and these daily costs of a unit held and a unit owed."""

    def profit(at):
        return -holding * amounts(at)["held"] - shortage * amounts(at)["owed"]

    moves = {"stock": lambda at: after(dist.Gamma(shape, shape / mean), at)}
    return bd.FactoredMDP(STRUCTURE, moves, {"profit": profit}, reward_noise=0.5)
