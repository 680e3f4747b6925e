"""The likelihood of a user's prior, found by running its ``model`` at the values that it drew.

The package's own priors draw their likelihood with their tables, which their tests hold to their models.
"""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import Observations
from bayes_damdp.model.functions.distributions import broadcast, map_parameters, unexpanded
from bayes_damdp.priors import Block, Draw, Prior
from bayes_damdp.priors.models.program import alone
from bayes_damdp.priors.numerics import Array


class Outline(NamedTuple):
    """A model's ``latents`` with their shapes, and the ``family`` of its likelihood, if it has one."""

    latents: dict[str, tuple[int, ...]]
    family: type[dist.Distribution] | None


def as_modelled(
    posterior: Prior, block: Block, draw: Draw, sites: Mapping[str, Array], rng: np.random.Generator
) -> Draw:
    """Return a posterior's draws, along a leading axis, with the likelihood that its model declares.

    A latent site has its value in ``sites`` or in the draw's parameters, or else is the entries themselves.
    Any other is drawn as the posterior's model says, unless ``sample`` gave a likelihood of the right family.
    """
    kinds = {table.kind for table in block.classes}
    if type(posterior).model.__module__.startswith("bayes_damdp.") or draw.conditional or len(kinds) > 1:
        return draw
    (latents, family), count = _outline(posterior, block), len(draw.cells)
    if family is None:
        return draw._replace(rewards=None)
    named = {name: jax.tree.leaves(one)[0] for name, one in {**(draw.parameters or {}), **sites}.items()}
    known = {name: one.reshape(count, *latents[name]) for name, one in named.items() if name in latents}
    drawn = draw.rewards.values() if isinstance(draw.rewards, Mapping) else [draw.rewards]
    alike = all(one is not None and _family(one) is family for one in drawn)
    free = [name for name in latents if name not in known]
    guesses = [
        {name: draw.cells.reshape(count, *latents[name])}
        for name in free
        if np.prod(latents[name]) == block.size
    ]
    for given in (known | guess for guess in [*reversed(guesses), {}]):
        if alike and len(given) < len(latents):
            break
        cells, likelihood = _run(
            posterior, block, given, jax.random.split(as_key(rng.integers(2**31)), count)
        )
        if np.allclose(cells, draw.cells, rtol=1e-4, atol=1e-6 * np.abs(draw.cells).max()):
            if isinstance(likelihood, dist.Distribution):
                return draw._replace(rewards=map_parameters(np.asarray, likelihood))
            return draw._replace(observed=np.asarray(likelihood))
    if draw.rewards is not None and not alike:
        raise InputError(
            f"the model of {type(posterior).__name__} has a {family.__name__} likelihood, but its sample "
            "returns another, and does not tell the model's latent sites: return a bd.priors.Draw with those "
            "among its parameters"
        )
    return draw


def _family(distribution: dist.Distribution) -> type[dist.Distribution]:
    return type(_elementwise(distribution))


def _elementwise(distribution: dist.Distribution) -> dist.Distribution:
    distribution = unexpanded(distribution)
    return (
        _elementwise(distribution.base_dist) if isinstance(distribution, dist.Independent) else distribution
    )


def _everywhere(block: Block) -> Observations:
    return Observations(np.arange(block.size), np.zeros(block.size))


@alone
def _outline(posterior: Prior, block: Block) -> Outline:
    found = list[Outline]()

    def trace(key: jax.Array) -> None:
        with handlers.block():
            declared = handlers.trace(handlers.seed(posterior.model, key)).get_trace(_everywhere(block))
        sampled = (site for site in declared.values() if site["type"] == "sample" and not site["is_observed"])
        latents = {site["name"]: jnp.shape(site["value"]) for site in sampled}
        found.append(
            Outline(latents, _family(declared["observed"]["fn"]) if "observed" in declared else None)
        )

    jax.eval_shape(trace, jax.random.key(0))
    return found[0]


@alone
def _run(
    posterior: Prior, block: Block, given: Mapping[str, Array], keys: jax.Array
) -> tuple[Array, dist.Distribution | Array]:
    """Return each run's entries; and each reward's distribution, or the chance of seeing each next state.

    It is not compiled, since a model may read the prior's numbers in NumPy, and each posterior has others.
    """

    def run(sites: Mapping[str, Array], key: jax.Array) -> tuple[Array, dist.Distribution | Array]:
        with handlers.block(), handlers.trace() as trace, handlers.seed(rng_seed=key):
            cells = jnp.asarray(handlers.substitute(posterior.model, sites)(_everywhere(block)))
        likelihood, seen = _elementwise(trace["observed"]["fn"]), trace["observed"]["value"]
        if block.classes[0].kind == "reward":
            return cells, broadcast(likelihood, (block.size,))
        return cells, jnp.exp(likelihood.log_prob(seen))

    return jax.vmap(run)(given, keys)
