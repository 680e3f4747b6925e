"""Priors and statistics as one JAX pytree: the form of a posterior that compiled code carries."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model import Episode, Layout, Observations, Steps, Structure, observe
from bayes_damdp.model.episodes import Rows
from bayes_damdp.posterior.origin import Origin
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Block, Chains, Draw, NotConverged, Prior, Priors, Statistics
from bayes_damdp.priors.chains import chains_in
from bayes_damdp.priors.draw import as_draw
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.protocol import Adaptive, HasVariance, HostSampler, Refitted, on_host, traits_of
from bayes_damdp.priors.statistics import accumulate_running, no_rounding

VARIANCE_DRAWS = 256


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Belief:
    """A posterior for agents to carry through a compiled loop.

    `Posterior.belief` makes one, and `Posterior.of` turns it back.

    Attributes
    ----------
    priors, statistics
        The prior of each block of ``prior_layout``, and what has been observed of each entry.
    rounding
        What float32 has left out of the statistics so far.
    observed
        In a loop with an `Adaptive` prior, the number of observations.
    origin, mark
        What it was made from.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> structure = bd.problems.river_swim(states=2, horizon=2).structure
    >>> belief = bd.Posterior(structure, bd.Priors(bd.priors.Dirichlet())).belief()
    >>> structure.layout.table(belief.mean(), "P")[0, 0].tolist()
    [0.5, 0.5]
    """

    prior_layout: PriorLayout = field(metadata={"static": True})
    priors: tuple[Prior, ...]
    statistics: Statistics
    rounding: Array
    observed: Array | None = None
    origin: Origin | None = field(default=None, metadata={"static": True})
    mark: Array | None = None

    @classmethod
    def unobserved(
        cls,
        structure: Structure,
        declared: Structure,
        layout: Layout,
        priors: Priors,
        drawn: np.ndarray | None = None,
    ) -> "Belief":
        """Bind the priors to the entries of ``layout`` that are ``drawn`` in a learning loop, or to all."""
        blocks, bound = [], []
        for declaration, classes in priors.groups(layout.classes.values()):
            block, traits = Block(classes), traits_of(declaration)
            if drawn is not None and traits.learns != "nodes" and traits.growth is None:
                block = Block(classes, np.flatnonzero(drawn[layout.cells(table.key for table in classes)]))
            if not block.size:
                continue
            if not isinstance(prior := declaration.bind(block), Prior):
                raise InputError(
                    f"{type(declaration).__name__}.bind must return a prior with model, update, sample "
                    "and mean"
                )
            in_loop = traits_of(prior).in_loop
            blocks.append(block)
            bound.append(prior if drawn is None or in_loop is None else in_loop())
        prior_layout = PriorLayout(structure, declared, layout, blocks, bound)
        statistics = Statistics.empty(layout, len(prior_layout.values))
        return cls(prior_layout, tuple(bound), statistics, no_rounding(statistics))

    @property
    def structure(self) -> Structure:
        """The structure that models are drawn for."""
        return self.prior_layout.structure

    @property
    def approximation(self) -> str:
        """How the priors' inference is approximate in a learning loop; empty if it is exact."""
        traits = map(traits_of, self.priors)
        remarks = (text for one in traits for text in (one.approximation, one.loop_approximation))
        return "; ".join(dict.fromkeys(filter(None, remarks)))

    def observe(self, episode: Episode | Rows | Steps) -> "Belief":
        """Return the belief after one more episode or step, or several along leading axes."""
        return self.count(self.prior_layout.place(observe(self.structure, episode)))

    def count(self, placed: Observations) -> "Belief":
        """Return the belief after observations whose cells are those of ``prior_layout.layout``."""
        values = self.prior_layout.values
        statistics, rounding = accumulate_running(self.statistics, self.rounding, placed, values)
        counted = replace(self, statistics=statistics, rounding=rounding)
        if (before := self.observed) is None:
            return counted
        after = before + (placed.cell >= 0).sum(dtype=before.dtype)
        # Unlike a conditional, a loop is still skipped when seeds are batched.
        _, priors = jax.lax.while_loop(
            lambda carry: carry[0],
            lambda _: (jnp.array(False), counted._adapted()),
            ((before ^ after) > before, self.priors),
        )
        return replace(counted, priors=priors, observed=after)

    def _adapted(self) -> tuple[Prior, ...]:
        pairs = zip(self.priors, self.prior_layout.divide(self.statistics), strict=True)
        return tuple(prior.adapt(seen) if isinstance(prior, Adaptive) else prior for prior, seen in pairs)

    def refit_times(self, length: int) -> list[int]:
        """Return after how many episodes or steps, up to ``length``, a loop must call `refitted`."""
        growths = [growth for prior in self.priors if (growth := traits_of(prior).growth)]
        times, time = [], 1
        while growths and time <= length:
            times.append(time)
            time = max(time + 1, round(time * min(growths)))
        return times

    def refitted(self, key: jax.Array) -> "Belief":
        """Return a loop's belief after the inference that is left to the host. It must converge."""
        host = jax.device_get(self)
        if host.statistics.count.any():
            host = replace(host, priors=host._adapted()).inferred(key, in_loop=True).converged()
        return replace(self, priors=jax.device_put(host.priors))

    def refit(self, key: jax.Array, *, in_loop: bool = True) -> "Belief":
        """The same as `refitted`."""
        return self.refitted(key)

    def inferred(self, key: jax.Array, *, in_loop: bool = False) -> "Belief":
        """Return a host's belief with its `Refitted` priors fitted; ``in_loop``, those with a growth."""
        priors = list(self.priors)
        for number, seen in enumerate(self.prior_layout.divide(self.statistics)):
            prior = priors[number]
            if isinstance(prior, Refitted) and seen.count.any() and (traits_of(prior).growth or not in_loop):
                priors[number] = prior.refit(seen, jax.random.fold_in(key, number))
        return replace(self, priors=tuple(priors))

    def restored(self, leaves: Mapping[str, np.ndarray]) -> "Belief":
        """Return the belief with what a stored one had observed, given its leaves by path. Priors stay."""

        def read(path: jax.tree_util.KeyPath, fresh: Array) -> Array:
            name = jax.tree_util.keystr(path)
            if name == ".rounding" and name not in leaves:  # format version 1 carried none
                return fresh
            if name not in leaves or leaves[name].size != fresh.size:
                raise InputError(
                    "the stored state has another form than this agent's: are the priors the same?"
                )
            return leaves[name].astype(fresh.dtype).reshape(fresh.shape)

        stored = jax.tree.map_with_path(read, replace(self, priors=(), observed=None, mark=None))
        return replace(stored, priors=self.priors, mark=self.mark).totalled()

    def totalled(self) -> "Belief":
        """Return the belief with the ``observed`` that a loop needs."""
        adapts = any(isinstance(prior, Adaptive) for prior in self.priors)
        total = np.asarray(self.statistics.count).sum(dtype=np.uint64)
        return replace(self, observed=np.asarray(total) if adapts else None)

    @property
    def chains(self) -> dict[Block, Chains]:
        """The chains that stand for a block's posterior, where there are any."""
        held = zip(self.prior_layout.blocks, map(chains_in, self.priors), strict=True)
        return {block: chains for block, chains in held if chains}

    def converged(self) -> "Belief":
        """Return this belief, or raise `NotConverged` if any of its chains fails a check."""
        for block, chains in self.chains.items():
            if fault := jax.device_get(chains).fault():
                raise NotConverged(
                    f"the fit for class {block.classes[0].key!r} did not converge: {fault}. Lengthen or "
                    "reparameterise it; posterior.to_arviz(check=False) shows the chains as they are"
                )
        return self

    def posteriors(self) -> list[Prior]:
        """Return each block's posterior."""
        return self._remembered if any(map(on_host, self.priors)) else self._updated()

    @cached_property
    def _remembered(self) -> list[Prior]:
        return self._updated()

    def _updated(self) -> list[Prior]:
        pairs = zip(self.priors, self.prior_layout.divide(self.statistics), strict=True)
        return [prior.update(seen) for prior, seen in pairs]

    def draw(self, key: jax.Array) -> list[Draw]:
        """Return a draw of each block's posterior."""
        return [
            as_draw(part.sample(jax.random.fold_in(key, at))) for at, part in enumerate(self.posteriors())
        ]

    def sample(self, key: jax.Array) -> Array:
        """Draw a model vector."""
        return self.prior_layout.assemble([draw.cells for draw in self.draw(key)])

    def mean(self) -> Array:
        """Return the expected model vector."""
        return self.prior_layout.assemble([part.mean() for part in self.posteriors()])

    def variance(self) -> Array:
        """Return the variance of each entry of the model vector."""
        variance = self.prior_layout.gather([_variance(part) for part in self.posteriors()])
        return variance * ~self.structure.layout.fixed


def _variance(posterior: Prior) -> Array:
    if isinstance(posterior, HasVariance):
        return posterior.variance()
    if on_host(posterior) and isinstance(posterior, HostSampler):
        return posterior.sample_many(generator(0), VARIANCE_DRAWS).cells.var(0, ddof=1)
    keys, posterior = jax.random.split(jax.random.key(0), VARIANCE_DRAWS), jax.device_put(posterior)
    return jax.lax.map(lambda key: as_draw(posterior.sample(key)).cells, keys).var(0, ddof=1)
