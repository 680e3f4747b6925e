"""A user's NumPyro function of tables, and the compiled routines that fit it."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.infer import NUTS, SVI, Trace_ELBO
from numpyro.infer.autoguide import AutoMultivariateNormal
from numpyro.infer.util import log_density

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.keys import as_key
from bayes_damdp.model import TableClass
from bayes_damdp.model.labels import digest
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.chains import CHAINS, Chains
from bayes_damdp.priors.draw import Draw, broadcast, map_parameters
from bayes_damdp.priors.models.likelihood import reward_log_likelihood
from bayes_damdp.priors.models.vetting import Vetting, check_distribution
from bayes_damdp.priors.statistics import Statistics

SVI_STEPS = 3000

# NumPyro keeps one stack of handlers for all threads, and `run` traces from several.
_TRACING = threading.RLock()


def _alone[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> R:
        with _TRACING:
            return function(*args, **kwargs)

    return locked


@dataclass(frozen=True)
class Program:
    """What of a NumPyro prior is compiled in. Statistics have fixed shapes, so refits compile nothing."""

    function: Callable[[dict[str, TableClass]], Mapping[str, Any]]
    block: Block
    values: tuple[float, ...]
    warmup: int
    draws: int
    fingerprint: str = ""

    @_alone
    def vetted(self) -> "Program":
        """Return the program with a hash of what its function now computes, or refuse the function.

        Compiled code is then not reused after a variable that the function reads has changed.
        """

        def traced() -> str:
            closed = jax.make_jaxpr(lambda key: handlers.seed(Vetting(self.declare), key)())(as_key(0))
            return digest(str(closed.jaxpr), *map(np.asarray, closed.consts))

        if (fingerprint := traced()) != traced():
            raise InputError(
                "the NumPyro prior computes something else each time that it is called: "
                "draw its random numbers with numpyro.sample"
            )
        return replace(self, fingerprint=fingerprint)

    def declare(self) -> Draw:
        """Run the user's function; return its cells and its rewards' distributions."""
        classes = {table.key: table.declared() for table in self.block.classes}
        given = self.function(dict(classes))
        if not isinstance(given, Mapping):
            raise InputError(f"a NumPyro prior must return tables by class key, not {type(given).__name__}")
        for key in given.keys() - classes.keys():
            raise unknown("class", key, classes, "the tables that the NumPyro prior returned")
        tables, rewards = {}, {}
        for key, table in classes.items():
            if key not in given:
                raise InputError(f"the NumPyro prior returned no table for class {key!r}")
            random = hasattr(given[key], "log_prob")
            if random and table.kind == "transition":
                raise InputError(f"the NumPyro prior must return an array of probabilities for class {key!r}")
            shape = given[key].shape() if random else jnp.asarray(given[key]).shape
            if len(shape) > len(table.shape) or any(
                size not in (1, full) for size, full in zip(shape[::-1], table.shape[::-1], strict=False)
            ):
                raise InputError(
                    f"the NumPyro prior's table for class {key!r} must have shape {table.shape}, not {shape}"
                )
            if random:
                check_distribution(given[key], key)
                rewards[key] = broadcast(given[key], table.shape)
            tables[key] = jnp.broadcast_to(
                rewards[key].mean if random else jnp.asarray(given[key]), table.shape
            )
        for table in self.block.classes:
            if table.key in rewards and table.shape != table.declared_shape:  # the state "ended" pays 0
                rewards[table.key] = map_parameters(lambda p: jnp.concat([p, p[-1:]]), rewards[table.key])
        return Draw(self.block.join(tables).astype(float), rewards)

    def conditioned(self, seen: Statistics) -> None:
        """Declare the model with the likelihood of the statistics."""
        draw, start, total = self.declare(), 0, 0.0
        for table in self.block.classes:
            span, start = slice(start, start + table.size), start + table.size
            if table.kind == "transition":
                total += (
                    seen.count[span] * jnp.log(jnp.where(seen.count[span] > 0, draw.cells[span], 1))
                ).sum()
            elif table.key in draw.rewards:
                own = Statistics(*(part[span].reshape((*table.shape, *part.shape[1:])) for part in seen))
                total += reward_log_likelihood(draw.rewards[table.key], own, self.values).sum()
        numpyro.factor("observed", total)

    @_alone
    def at(self, parameters: Mapping[str, Any]) -> Draw:
        """Return the draw with these values at the sample sites."""
        with handlers.block(), handlers.trace() as trace, handlers.substitute(data=parameters):
            draw = self.declare()
        named = {
            name: site["value"] for name, site in trace.items() if site["type"] in ("sample", "deterministic")
        }
        return draw._replace(parameters=named)

    def latent(self, key: jax.Array) -> dict[str, Any]:
        """Draw the sample sites from the prior."""
        trace = handlers.trace(handlers.seed(self.declare, key)).get_trace()
        sites = {name: site for name, site in trace.items() if site["type"] == "sample"}
        if not sites:
            raise InputError(
                "the NumPyro prior samples nothing: use bd.priors.Known for tables that are certain"
            )
        return {name: site["value"] for name, site in sites.items()}


@jax.jit(static_argnums=0)
@_alone
def from_prior(program: Program, key: jax.Array, seen: Statistics) -> Chains:
    """Return independent draws of the prior. ``seen`` gives only shapes, to check the likelihood with."""
    jax.eval_shape(handlers.seed(program.conditioned, key), seen)
    draws = jax.lax.map(program.latent, jax.random.split(key, CHAINS * program.draws))
    shaped = {
        name: values.reshape(CHAINS, program.draws, *values.shape[1:]) for name, values in draws.items()
    }
    return Chains(shaped, jnp.zeros((CHAINS, program.draws), bool))


@jax.jit(static_argnums=0)
@_alone
def by_nuts(program: Any, key: jax.Array, seen: Any, effort: int) -> Chains:
    """Run NUTS, with steps that are smaller and draws that are further apart at greater ``effort``.

    ``program`` is anything hashable with the ``conditioned``, ``warmup`` and ``draws`` of a `Program`.
    """

    def chain(key: jax.Array) -> Chains:
        kernel = NUTS(program.conditioned, target_accept_prob=1 - 0.15 / effort)

        def draw(state: Any, _: None) -> tuple[Any, tuple[Any, Any]]:
            repeats = jnp.where(state.i < program.warmup, 1, effort)
            state = jax.lax.fori_loop(0, repeats, lambda _, last: kernel.sample(last, (seen,), {}), state)
            return state, (state.z, state.diverging)

        first = kernel.init(key, program.warmup, model_args=(seen,), model_kwargs={})
        _, path = jax.lax.scan(draw, first, length=program.warmup + program.draws)
        unconstrained, diverging = jax.tree.map(lambda values: values[program.warmup :], path)
        constrained = jax.vmap(kernel.postprocess_fn((seen,), {}))(unconstrained)
        return Chains({name: constrained[name] for name in unconstrained}, diverging)

    return jax.lax.map(chain, jax.random.split(key, CHAINS))


@jax.jit(static_argnums=0)
@_alone
def by_svi(program: Program, key: jax.Array, seen: Statistics, effort: int) -> Chains:
    """Fit a multivariate Normal once per chain, so that R-hat tells whether the optimisations agree."""
    steps = SVI_STEPS * effort

    def chain(key: jax.Array) -> Chains:
        for_fit, for_draws = jax.random.split(key)
        guide = AutoMultivariateNormal(program.conditioned)
        # A short memory of gradients: the first are far larger than those near the optimum.
        optimiser = numpyro.optim.Adam(lambda step: 0.1 * 0.001 ** (step / steps), b2=0.95)
        svi = SVI(program.conditioned, guide, optimiser, Trace_ELBO(num_particles=8))
        state = jax.lax.fori_loop(
            0, steps, lambda _, s: svi.stable_update(s, seen)[0], svi.init(for_fit, seen)
        )
        draws = guide.sample_posterior(for_draws, svi.get_params(state), seen, sample_shape=(program.draws,))
        return Chains({name: draws[name] for name in program.latent(key)}, jnp.zeros(program.draws, bool))

    return jax.lax.map(chain, jax.random.split(key, CHAINS))


@jax.jit(static_argnums=0)
def moments(program: Program, chains: Chains) -> tuple[jax.Array, jax.Array]:
    """Return the cells' means and variances over the draws, by Welford's update."""

    def add(position: Any, sums: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        cells = program.at({name: values[0, 0] for name, values in chains.at(position).draws.items()}).cells
        mean = sums[0] + (cells - sums[0]) / (position + 1)
        return mean, sums[1] + (cells - sums[0]) * (cells - mean)

    mean, squares = jax.lax.fori_loop(0, chains.diverging.size, add, (jnp.zeros(program.block.size),) * 2)
    return mean, squares / chains.diverging.size


@jax.jit(static_argnums=0)
def invalid_shares(program: Program, chains: Chains) -> dict[tuple[str, str], jax.Array]:
    """Return, by class and parameter, the share of the draws in which a possible context's is invalid."""

    def invalid(position: jax.Array) -> dict[tuple[str, str], jax.Array]:
        draw = program.at({name: values[0, 0] for name, values in chains.at(position).draws.items()})
        valid, start = dict[tuple[str, str], jax.Array](), 0
        for table in program.block.classes:
            cells, start = draw.cells[start : start + table.size].reshape(table.shape), start + table.size
            if table.kind == "transition":
                fine = {"probabilities": (cells >= -1e-6).all(-1) & (jnp.abs(cells.sum(-1) - 1) < 1e-3)}
            else:
                rewards = draw.rewards.get(table.key)
                limits = {} if rewards is None else rewards.arg_constraints
                fine = {name: limit(getattr(rewards, name)) for name, limit in limits.items()}
            valid |= {(table.key, name): (one | ~table.possible).all() for name, one in fine.items()}
        return jax.tree.map(jnp.logical_not, valid)

    return jax.tree.map(jnp.mean, jax.lax.map(invalid, jnp.arange(chains.diverging.size)))


@jax.jit(static_argnums=0)
@_alone
def log_prior(program: Program, draws: Mapping[str, np.ndarray]) -> jax.Array:
    """Return the prior's log density at each draw along the leading axis."""
    return jax.lax.map(lambda values: log_density(program.declare, (), {}, values)[0], draws)
