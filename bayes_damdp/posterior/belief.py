"""Priors and statistics as one JAX pytree: the form of a posterior that compiled code carries."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import generator
from bayes_damdp.model import Layout, Network, Observations, Record, Rows
from bayes_damdp.posterior.origin import Origin
from bayes_damdp.posterior.prior_layout import PriorLayout
from bayes_damdp.priors import Block, Chains, Draw, NotConverged, Prior, Priors, Statistics
from bayes_damdp.priors.chains import chains_in
from bayes_damdp.priors.draw import as_draw
from bayes_damdp.priors.numerics import Array, only_if
from bayes_damdp.priors.protocol import (
    Adaptive,
    Folding,
    Functional,
    HasVariance,
    HostSampler,
    Refitted,
    on_host,
    traits_of,
)
from bayes_damdp.priors.rows import Folded, ObservedRows, with_room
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
    folded, clock
        The statistics that each block's prior keeps for itself, if any; and then the time of the next
        episode or step.
    observed
        In a loop with an `Adaptive` prior, the number of observations.
    origin, mark
        What it was made from.
    context
        The context that its tables are in, if the structure has one: see `at`.
    completions
        Where a log had missing states, a host's belief is a mixture of these: one for each draw of them.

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
    folded: tuple[Folded, ...] = ()
    clock: Array | None = None
    observed: Array | None = None
    origin: Origin | None = field(default=None, metadata={"static": True})
    mark: Array | None = None
    context: Array | None = None
    completions: tuple["Belief", ...] = ()

    @classmethod
    def unobserved(
        cls,
        structure: Network,
        declared: Network,
        layout: Layout,
        priors: Priors,
        drawn: np.ndarray | None = None,
    ) -> "Belief":
        """Bind the priors to the entries of ``layout`` that are ``drawn`` in a learning loop, or to all."""
        blocks, bound = [], []
        for declaration, classes in priors.groups(layout.classes.values()):
            # A prior's own statistics pass between the host and a loop as they are.
            whole = (
                isinstance(declaration, Folding)
                or traits_of(declaration).folds
                or any(one.real for one in classes)
            )
            cells = layout.cells(table.signature for table in classes)
            block = Block(classes, None if whole or drawn is None else np.flatnonzero(drawn[cells]))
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
        context = structure.typical_context if structure.context_variables else None
        return cls(prior_layout, tuple(bound), statistics, no_rounding(statistics), context=context).emptied()

    def at(self, context: Array) -> "Belief":
        """Return the belief whose draws and mean are tables in a context, a `Network.context_vector`."""
        return self if self.context is None else replace(self, context=context)  # a flat agent's has none

    def emptied(self) -> "Belief":
        """Return the belief, on the host, with the same priors and nothing observed."""
        folded = tuple(prior.empty() if isinstance(prior, Folding) else {} for prior in self.priors)
        statistics = jax.tree.map(np.zeros_like, self.statistics)
        return replace(
            self, statistics=statistics, folded=folded, clock=np.zeros(()) if any(folded) else None
        )

    def counting_as(self, other: "Belief") -> "Belief":
        """Return the belief with what another on the same layout, under the same priors, has observed."""
        theirs = dict(zip(other.prior_layout.blocks, other.folded, strict=True)) if other.folds else {}
        folded = tuple(
            theirs[block] if own else own
            for block, own in zip(self.prior_layout.blocks, self.folded, strict=True)
        )
        return replace(self, statistics=other.statistics, folded=folded, clock=other.clock)

    def on_host(self) -> "Belief":
        """Return the belief with all that it has observed in NumPy, and in 64 bits."""
        count, mean, squares, histogram = self.statistics
        statistics = Statistics(
            np.array(count, int), np.array(mean, float), np.array(squares, float), np.array(histogram, int)
        )
        folded, clock = jax.tree.map(
            lambda part: np.asarray(part, float if part.dtype.kind == "f" else None),
            (self.folded, self.clock),
        )
        return replace(
            self, statistics=statistics, rounding=no_rounding(statistics), folded=folded, clock=clock
        )

    @property
    def folds(self) -> bool:
        """Whether any prior keeps statistics of its own."""
        return self.clock is not None

    @property
    def timed(self) -> bool:
        """Whether any prior's tables change with time."""
        return any(traits_of(prior).timed for prior in self.priors)

    @property
    def structure(self) -> Network:
        """The structure that models are drawn for."""
        return self.prior_layout.structure

    @property
    def approximation(self) -> str:
        """How the priors' inference is approximate in a learning loop; empty if it is exact."""
        traits = map(traits_of, self.priors)
        remarks = (text for one in traits for text in (one.approximation, one.loop_approximation))
        return "; ".join(dict.fromkeys(filter(None, remarks)))

    @property
    def fit_approximation(self) -> str:
        """How it is approximate outside a loop; empty if it is exact."""
        remarks = [traits_of(prior).approximation for prior in self.priors]
        remarks += [f"missing states are drawn {len(self.completions)} times"] * bool(self.completions)
        return "; ".join(dict.fromkeys(filter(None, remarks)))

    def observe(self, episode: Record) -> "Belief":
        """Return the belief after one more episode or step, or several along leading axes."""
        stamps = None
        if self.clock is not None and isinstance(episode, Rows):
            stamps = (self.clock + np.tile(episode.episode, 2),) * 2
        inputs = self.structure.inputs(episode) if self.structure.real else None
        return self.count(self.prior_layout.place(self.structure.observe(episode)), stamps, inputs)

    def count(
        self, placed: Observations, stamps: tuple[Array, Array] | None = None, inputs: Array | None = None
    ) -> "Belief":
        """Return the belief after observations whose cells are those of ``prior_layout.layout``.

        ``stamps`` are their units and their times. By default the leading axes run on from the ``clock``.
        ``inputs`` are as `Network.inputs` gives them.
        """
        values = self.prior_layout.values
        statistics, rounding = accumulate_running(self.statistics, self.rounding, placed, values)
        counted = replace(self, statistics=statistics, rounding=rounding)
        if self.clock is not None:
            counted = counted._folding(self.rows(placed, stamps, inputs))
        if (before := self.observed) is None:
            return counted
        after = before + (placed.cell >= 0).sum(dtype=before.dtype)
        priors = only_if(jnp.asarray((before ^ after) > before), lambda _: counted._adapted(), self.priors)
        return replace(counted, priors=priors, observed=after)

    def rows(
        self, placed: Observations, stamps: tuple[Array, Array] | None = None, inputs: Array | None = None
    ) -> ObservedRows:
        """Return what `count` is given as flat rows. An episode or step with nothing in it takes no time."""
        xp, shape = placed.cell.__array_namespace__(), placed.cell.shape
        if stamps is None:
            later = (placed.cell >= 0).any(-1).ravel().cumsum().reshape(*shape[:-1], 1) - 1
            time = later + (0.0 if self.clock is None else self.clock)
            stamps = time * (self.structure.unit == "episode"), time
        unit, time = (xp.broadcast_to(part, shape).ravel() for part in stamps)
        inputs = None if inputs is None else inputs.reshape(len(time), inputs.shape[-1])
        return ObservedRows(
            placed.cell.ravel(), placed.value.ravel(), 1.0 * time, unit.astype(np.int32), inputs
        )

    def _folding(self, rows: ObservedRows) -> "Belief":
        folded = list(self.folded)
        for number, prior in enumerate(self.priors):
            if folded[number] and isinstance(prior, Folding):
                folded[number] = prior.fold(folded[number], self.prior_layout.within(number, rows))
        xp = rows.cell.__array_namespace__()
        clock = xp.maximum(self.clock, xp.where(rows.cell >= 0, rows.time + 1, 0).max(initial=0))
        return replace(self, folded=tuple(folded), clock=xp.asarray(clock))

    def informed(self) -> list[Prior]:
        """Return the priors, with their own statistics and the context in those that take any."""
        priors = []
        for prior, own in zip(self.priors, self.folded, strict=True):
            if self.clock is not None and own and isinstance(prior, Folding):
                prior = prior.given(own, self.clock)
            if self.context is not None and isinstance(prior, Functional):
                prior = prior.at(self.context)
            priors.append(prior)
        return priors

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
        return replace(self, priors=jax.device_put(host.priors), folded=jax.device_put(host._with_room()))

    def _with_room(self) -> tuple[Folded, ...]:
        """Return the priors' own statistics, with room in each log for all until the next refit."""
        folded = list(self.folded)
        for number, (block, traits) in enumerate(
            zip(self.prior_layout.blocks, map(traits_of, self.priors), strict=True)
        ):
            if folded[number] and traits.folds == "rows" and self.clock is not None:
                # By the time rather than the rows, so that the seeds of a run keep one shape.
                members = sum(len(table.members) for table in block.classes)
                so_far = max(members * (float(self.clock) + 1), int(folded[number]["filled"]))
                folded[number] = with_room(folded[number], 2 * (traits.growth or 1) * so_far)
        return tuple(folded)

    def inferred(self, key: jax.Array, *, in_loop: bool = False) -> "Belief":
        """Return a host's belief with its `Refitted` priors fitted; ``in_loop``, those with a growth."""
        priors, pairs = (
            list(self.priors),
            zip(self.informed(), self.prior_layout.divide(self.statistics), strict=True),
        )
        for number, (prior, seen) in enumerate(pairs):
            if isinstance(prior, Refitted) and seen.count.any() and (traits_of(prior).growth or not in_loop):
                priors[number] = prior.refit(seen, jax.random.fold_in(key, number))
        return replace(self, priors=tuple(priors))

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
                    f"the fit for class {block.classes[0].name!r} did not converge: {fault}. Lengthen or "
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
        pairs = zip(self.informed(), self.prior_layout.divide(self.statistics), strict=True)
        return [prior.update(seen) for prior, seen in pairs]

    def draw(self, key: jax.Array) -> list[Draw]:
        """Return a draw of each block's posterior."""
        if self.completions:
            return self.completion(key).draw(key)
        return [
            as_draw(part.sample(jax.random.fold_in(key, at))) for at, part in enumerate(self.posteriors())
        ]

    def completion(self, key: jax.Array) -> "Belief":
        """Return one of the ``completions`` at random, or this belief if it has none."""
        return self.completions[generator(key).integers(len(self.completions))] if self.completions else self

    def sample(self, key: jax.Array) -> Array:
        """Draw a model vector."""
        return self.prior_layout.assemble([draw.cells for draw in self.draw(key)])

    def mean(self) -> Array:
        """Return the expected model vector."""
        if self.completions:
            return np.mean([one.mean() for one in self.completions], 0)
        return self.prior_layout.assemble([part.mean() for part in self.posteriors()])

    def variance(self) -> Array:
        """Return the variance of each entry of the model vector."""
        if self.completions:
            means = np.array([one.mean() for one in self.completions])
            within = np.array([one.variance() for one in self.completions])
            return (within + (means - means.mean(0)) ** 2).mean(0)
        variance = self.prior_layout.gather([_variance(part) for part in self.posteriors()])
        return variance * ~self.structure.layout.fixed


def _variance(posterior: Prior) -> Array:
    if isinstance(posterior, HasVariance):
        return posterior.variance()
    if on_host(posterior) and isinstance(posterior, HostSampler):
        return posterior.sample_many(generator(0), VARIANCE_DRAWS).cells.var(0, ddof=1)
    keys, posterior = jax.random.split(jax.random.key(0), VARIANCE_DRAWS), jax.device_put(posterior)
    return jax.lax.map(lambda key: as_draw(posterior.sample(key)).cells, keys).var(0, ddof=1)
