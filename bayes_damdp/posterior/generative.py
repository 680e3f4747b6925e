"""The priors' own NumPyro models: joined into one, and run forwards."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.primitives import Message, Messenger

from bayes_damdp.keys import as_key
from bayes_damdp.model import Observations
from bayes_damdp.posterior.belief import Belief
from bayes_damdp.priors.chains import chains_in
from bayes_damdp.priors.limits import BRIEF
from bayes_damdp.priors.models.program import alone
from bayes_damdp.priors.numerics import Array, host_log_gamma
from bayes_damdp.priors.protocol import Folding
from bayes_damdp.priors.rows import ObservedRows


def joint_model(belief: Belief, rows: ObservedRows) -> Callable[..., None]:
    """Return the function that `Posterior.numpyro_model` describes, given all that a belief observed."""
    prior_layout, parts = belief.prior_layout, []
    for number, prior in enumerate(belief.informed()):
        own = prior_layout.within(number, rows)
        own = jax.tree.map(lambda part, kept=own.cell >= 0: part[kept], own)
        parts.append((prior, own if isinstance(prior, Folding) else Observations(own.cell, own.value)))

    def model(observed: bool = True) -> None:
        entries = []
        for block, (prior, seen) in zip(prior_layout.blocks, parts, strict=True):
            own = prior.model if observed else _Unobserved(prior.model)
            entries.append(handlers.scope(own, block.classes[0].name, ".")(seen))
        vector, layout = prior_layout.assemble(entries), belief.structure.layout
        for signature, table in layout.classes.items():
            numpyro.deterministic(table.name, layout.table(vector, signature))

    return model


class _Unobserved(handlers.uncondition):
    """Draws the site ``"observed"``, and leaves a model's other observed sites and factors alone."""

    def process_message(self, msg: Message) -> None:
        if msg.get("name") == "observed":
            super().process_message(msg)


class PriorRuns:
    """Truths that were drawn by running each prior's ``model``, and never its ``sample``.

    Attributes
    ----------
    vectors
        A model vector for each run, at the belief's time and in its context.
    sites
        By block, the values at the model's sites, led by the runs.
    """

    def __init__(self, belief: Belief, count: int, rng: np.random.Generator) -> None:
        self._belief, self._keys = belief, jax.random.split(as_key(rng.integers(2**31)), count)
        self._priors = belief.informed()
        runs = [self._first_run(number, rng) for number in range(len(belief.priors))]
        self.sites = [sites for _, sites in runs]
        self.vectors = np.asarray(
            belief.prior_layout.assemble([np.asarray(cells, float).T for cells, _ in runs])
        ).T

    def observed(self, number: int, rows: Observations | ObservedRows) -> np.ndarray | None:
        """Return what a block's likelihood draws at some of its rows in each run; None if it has none."""
        drawn = self._run(number, rows, self.sites[number])[1].get("observed")
        return drawn if drawn is not None and drawn.size else None

    @alone
    def _run(
        self, number: int, rows: Observations | ObservedRows, given: Mapping[str, Array]
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return a block's entries and sites in each run, with observations drawn at ``rows``."""

        def run(key: jax.Array, own: Mapping[str, Array]) -> tuple[jax.Array, dict[str, jax.Array]]:
            model, key = self._priors[number].model, jax.random.fold_in(key, 2 * number + bool(own))
            with handlers.trace() as trace, handlers.seed(rng_seed=key), _HostGammas():
                entries = handlers.substitute(_Unobserved(model), own)(rows)
            sites = {name: site["value"] for name, site in trace.items() if site["type"] != "plate"}
            return jnp.asarray(entries), sites

        compiled = jax.jit(jax.vmap(run), compiler_options=BRIEF)
        return jax.device_get(compiled(self._keys, given))

    def _first_run(self, number: int, rng: np.random.Generator) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        given: dict[str, Array] = {}
        if chains := chains_in(self._belief.priors[number]):  # a model with a factor cannot be run forwards
            at = tuple(rng.integers(size, size=len(self._keys)) for size in chains.diverging.shape)
            given = {name: draws[at] for name, draws in chains.draws.items()}
        entries, sites = self._run(number, Observations(np.zeros(1, np.int32), np.zeros(1)), given)
        return entries, {name: values for name, values in sites.items() if name != "observed"}


class _HostGammas(Messenger):
    """Draws the families that are made of Gammas in NumPy. JAX takes seconds to compile each such site."""

    def process_message(self, msg: Message) -> None:
        if msg["type"] != "sample" or msg["value"] is not None:
            return
        inner, shape = msg["fn"], msg["fn"].shape(msg["kwargs"]["sample_shape"])
        while isinstance(inner, dist.Independent | dist.ExpandedDistribution):
            inner = inner.base_dist
        if type(inner) is dist.Dirichlet:
            msg["value"] = jax.nn.softmax(_log_gammas(inner.concentration, shape))
        elif type(inner) is dist.Beta:
            odds = _log_gammas(inner.concentration1, shape) - _log_gammas(inner.concentration0, shape)
            msg["value"] = jax.nn.sigmoid(odds)
        elif type(inner) is dist.InverseGamma:
            msg["value"] = inner.rate * jnp.exp(-_log_gammas(inner.concentration, shape))


def _log_gammas(concentration: Array, shape: tuple[int, ...]) -> jax.Array:
    def draw(seeds: Array, shapes: Array) -> np.ndarray:
        drawn = host_log_gamma(np.random.default_rng(np.ravel(seeds)), np.asarray(shapes, float))
        return drawn.clip(-1e30).astype(shapes.dtype)

    shapes, seeds = (
        jnp.broadcast_to(concentration, shape).astype(float),
        jax.random.key_data(numpyro.prng_key()),
    )
    return jax.pure_callback(draw, shapes, seeds, shapes, vmap_method="broadcast_all")
