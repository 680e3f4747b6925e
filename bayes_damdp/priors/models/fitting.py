"""NumPyro's own inference, compiled once for all the fits of a model."""

from functools import partial
from typing import Protocol

import jax
import jax.numpy as jnp
import numpyro
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, SVI, DiscreteHMCGibbs, Trace_ELBO
from numpyro.infer.autoguide import AutoMultivariateNormal

from bayes_damdp.priors.chains import CHAINS, Chains
from bayes_damdp.priors.limits import BRIEF
from bayes_damdp.priors.models.program import ModelProgram, alone

SVI_STEPS = 3000
_WIDE = {"xla_cpu_prefer_vector_width": 512}


class Target[Data](Protocol):
    """A model to sample, with the attributes of a `ModelProgram`. It must be hashable."""

    @property
    def warmup(self) -> int: ...

    @property
    def draws(self) -> int: ...

    @property
    def latents(self) -> tuple[str, ...]: ...

    @property
    def discrete(self) -> bool: ...

    def conditioned(self, seen: Data) -> None: ...


@partial(jax.jit, static_argnums=(0, 3), compiler_options=_WIDE)
@alone
def by_mcmc[Data](target: Target[Data], key: jax.Array, seen: Data, effort: int) -> Chains:
    """Run NUTS, with Gibbs steps for discrete sites. Greater ``effort`` takes smaller steps, and thins."""

    def chain(key: jax.Array) -> Chains:
        # NumPyro's regularisation holds each variance above 2e-5, and a long log's are far below that.
        settings = {"target_accept_prob": 1 - 0.15 / effort, "regularize_mass_matrix": effort > 1}
        kernel, field = NUTS(target.conditioned, **settings), "diverging"
        if target.discrete:
            kernel, field = DiscreteHMCGibbs(kernel), "hmc_state.diverging"
        lengths = {"num_warmup": target.warmup, "num_samples": effort * target.draws, "thinning": effort}
        mcmc = MCMC(kernel, **lengths, progress_bar=False)
        mcmc.run(key, seen, extra_fields=(field,))
        return Chains(
            {name: mcmc.get_samples()[name] for name in target.latents}, mcmc.get_extra_fields()[field]
        )

    return jax.lax.map(chain, jax.random.split(key, CHAINS))


@partial(jax.jit, static_argnums=0)
@alone
def by_svi[Data](target: Target[Data], key: jax.Array, seen: Data, effort: int) -> Chains:
    """Fit a multivariate Normal once per chain, so that R-hat tells whether the optimisations agree."""
    steps = SVI_STEPS * effort

    def chain(key: jax.Array) -> Chains:
        for_fit, for_draws = jax.random.split(key)
        guide = AutoMultivariateNormal(target.conditioned)
        # A short memory of gradients: the first are far larger than those near the optimum.
        optimiser = numpyro.optim.Adam(lambda step: 0.1 * 0.001 ** (step / steps), b2=0.95)
        svi = SVI(target.conditioned, guide, optimiser, Trace_ELBO(num_particles=8))
        state = jax.lax.fori_loop(
            0, steps, lambda _, s: svi.stable_update(s, seen)[0], svi.init(for_fit, seen)
        )
        draws = guide.sample_posterior(for_draws, svi.get_params(state), seen, sample_shape=(target.draws,))
        return Chains({name: draws[name] for name in target.latents}, jnp.zeros(target.draws, bool))

    return jax.lax.map(chain, jax.random.split(key, CHAINS))


@partial(jax.jit, static_argnums=0, compiler_options=BRIEF)
@alone
def from_prior(program: ModelProgram, key: jax.Array) -> Chains:
    """Return independent draws of a prior that has no factor."""

    def one(key: jax.Array) -> dict[str, jax.Array]:
        trace = handlers.trace(handlers.seed(program.declare, key)).get_trace()
        return {name: trace[name]["value"] for name in program.latents}

    draws = jax.lax.map(one, jax.random.split(key, CHAINS * program.draws))
    shaped = {name: values.reshape(CHAINS, -1, *values.shape[1:]) for name, values in draws.items()}
    return Chains(shaped, jnp.zeros((CHAINS, program.draws), bool))
