"""Priors and statistics as one JAX pytree: the form of a posterior that compiled code carries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Layout, Observations, Steps, Structure, observe
from bayes_damdp.model.episodes import Rows
from bayes_damdp.model.labels import digest
from bayes_damdp.priors import Block, Chains, NotConverged, Prior, Priors, Statistics
from bayes_damdp.priors.block import concatenate
from bayes_damdp.priors.draw import as_draw
from bayes_damdp.priors.statistics import accumulate_running, no_rounding

VARIANCE_DRAWS = 256


class PriorLayout:
    """How the cells of a posterior divide among its priors. It holds none of their numbers.

    Attributes
    ----------
    structure
        The structure that models are drawn for.
    declared
        The same before any prior gave its nodes tables of their own.
    layout
        Its classes, and any others that the posterior has learned of elsewhere.
    blocks, cells
        Each prior's block, and where in ``layout`` its cells are.
    values
        Every reward value that some prior lists.
    """

    def __init__(
        self,
        structure: Structure,
        declared: Structure,
        layout: Layout,
        blocks: Sequence[Block],
        bound: Sequence[Prior],
    ) -> None:
        self.structure, self.declared, self.layout, self.blocks = structure, declared, layout, tuple(blocks)
        self.cells = [layout.cells(table.key for table in block.classes)[block.kept] for block in blocks]
        listed = [np.asarray(getattr(prior, "values", ()), float) for prior in bound]
        self.values = np.unique(np.concatenate(listed))
        self.columns = [np.searchsorted(self.values, values) for values in listed]
        self.placement = layout.cells(structure.classes)
        # Cells that are not drawn cannot occur, so any finite number will do for them.
        sources = np.zeros(layout.size, np.int32)
        sources[np.concatenate(self.cells)] = np.arange(sum(map(len, self.cells)))
        self._sources = sources[self.placement]

    @cached_property
    def fingerprint(self) -> str:
        return digest(
            self.structure.fingerprint,
            self.declared.fingerprint,
            self.placement,
            self.values,
            *self.cells,
            0,
            *self.columns,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PriorLayout) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)

    def place(self, observations: Observations) -> Observations:
        """Return observations on the structure with their cells moved to the posterior's layout."""
        if self.layout.size == self.structure.layout.size:
            return observations
        xp = observations.cell.__array_namespace__()
        moved = xp.take(self.placement, observations.cell, mode="clip")
        return observations._replace(cell=xp.where(observations.cell < 0, -1, moved))

    def divide(self, statistics: Statistics) -> list[Statistics]:
        """Return each block's statistics."""
        parts = []
        for cells, columns in zip(self.cells, self.columns, strict=True):
            measured, paid = cells[cells < self.layout.measured], cells[cells < self.layout.rewards]
            mean, squares = _take(statistics.mean, measured), _take(statistics.squares, measured)
            parts.append(
                Statistics(
                    _take(statistics.count, cells),
                    mean,
                    squares,
                    _take(statistics.histogram, paid)[:, columns],
                )
            )
        return parts

    def assemble(self, parts: Sequence[Any]) -> Any:
        """Return the structure's model vector from each block's cells."""
        return self.structure.layout.completed(self.gather(parts).T).T

    def gather(self, parts: Sequence[Any]) -> Any:
        """Return each block's cells in the structure's order, before terminal states fix any."""
        return _take(concatenate(parts), self._sources)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Belief:
    """A posterior for agents to carry through a compiled loop. Get one from `Posterior.belief`."""

    prior_layout: PriorLayout = field(metadata={"static": True})
    priors: tuple[Prior, ...]
    statistics: Statistics
    rounding: Any

    @classmethod
    def unobserved(
        cls,
        structure: Any,
        declared: Any,
        layout: Layout,
        priors: Priors,
        drawn: np.ndarray | None = None,
    ) -> "Belief":
        """Bind the priors to the cells of ``layout`` that are ``drawn`` in a learning loop, or to all."""
        blocks, bound, priors = [], list[Any](), priors if drawn is None else priors.exploring()
        for prior, classes in priors.groups(layout.classes.values()):
            whole = getattr(prior, "per_node", False) or hasattr(prior, "growth")
            block = Block(classes)
            if drawn is not None and not whole:
                block = Block(classes, np.flatnonzero(drawn[layout.cells(table.key for table in classes)]))
            if block.size:
                blocks.append(block)
                bound.append(prior.bind(block))
                if drawn is not None and on_host(bound[-1]):
                    bound[-1] = bound[-1].in_loop()
                if not isinstance(bound[-1], Prior):
                    raise InputError(
                        f"{type(prior).__name__}.bind must return a prior with model, update, sample and mean"
                    )
        prior_layout = PriorLayout(structure, declared, layout, blocks, bound)
        statistics = Statistics.empty(layout, len(prior_layout.values))
        return cls(prior_layout, tuple(bound), statistics, no_rounding(statistics))

    @property
    def structure(self) -> Structure:
        return self.prior_layout.structure

    def observe(self, episode: Episode | Rows | Steps) -> "Belief":
        """Return the belief after one more episode, or several along leading axes."""
        return self.count(self.placed(episode))

    def placed(self, episode: Episode | Rows | Steps) -> Observations:
        """Return the observations in an episode, on the belief's layout."""
        return self.prior_layout.place(observe(self.structure, episode))

    def count(self, placed: Observations) -> "Belief":
        """Return the belief after observations that were `placed`."""
        statistics, rounding = accumulate_running(
            self.statistics, self.rounding, placed, self.prior_layout.values
        )
        counted = replace(self, statistics=statistics, rounding=rounding)
        if isinstance(counted.statistics.count, np.ndarray) or not any(
            hasattr(p, "adapt") for p in self.priors
        ):
            return counted
        after = counted.statistics.count.sum()
        before = after - (placed.cell >= 0).sum(dtype=after.dtype)
        # Unlike a conditional, a loop is still skipped when seeds are batched.
        _, priors = jax.lax.while_loop(
            lambda carry: carry[0],
            lambda _: (jnp.array(False), counted.adapted().priors),
            ((before ^ after) > before, self.priors),
        )
        return replace(counted, priors=priors)

    def adapted(self) -> "Belief":
        """Return the belief in which the priors that ``adapt`` have done so."""
        pairs = zip(self.priors, self.prior_layout.divide(self.statistics), strict=True)
        return replace(self, priors=tuple(p.adapt(seen) if hasattr(p, "adapt") else p for p, seen in pairs))

    def refit(self, key: jax.Array, *, in_loop: bool = False) -> "Belief":
        """Run on the host the inference of the priors that need it; ``in_loop``, of those with a growth."""
        priors: list[Any] = list(self.priors)
        for number, seen in enumerate(self.prior_layout.divide(jax.device_get(self.statistics))):
            if in_loop and hasattr(priors[number], "adapt"):
                priors[number] = jax.device_put(jax.device_get(priors[number]).adapt(seen))
            if hasattr(priors[number], "growth" if in_loop else "refit") and seen.count.any():
                refitted = jax.device_get(priors[number]).refit(seen, jax.random.fold_in(key, number))
                priors[number] = jax.device_put(refitted) if in_loop else refitted
        return replace(self, priors=tuple(priors))

    def refit_times(self, length: int) -> list[int]:
        """Return after how many episodes or steps, up to ``length``, a loop must call `refitted`."""
        growths = [float(prior.growth) for prior in self.priors if hasattr(prior, "growth")]
        times, time = [], 1
        while growths and time <= length:
            times.append(time)
            time = max(time + 1, round(time * min(growths)))
        return times

    def refitted(self, key: jax.Array) -> "Belief":
        """Return the belief after the inference that a loop leaves to the host. It must converge."""
        return self.refit(key, in_loop=True).converged()

    @property
    def approximation(self) -> str:
        """How the priors' inference is approximate in a learning loop; empty if it is exact."""
        names = "approximation", "loop_approximation"
        remarks = (getattr(prior, name, None) for prior in self.priors for name in names)
        return "; ".join(dict.fromkeys(filter(None, remarks)))

    def restored(self, leaves: Mapping[str, np.ndarray]) -> "Belief":
        """Return the belief with what a stored one had observed, given its leaves by path. Priors stay."""

        def read(path: jax.tree_util.KeyPath, fresh: np.ndarray) -> np.ndarray:
            name = jax.tree_util.keystr(path)
            if name == ".rounding" and name not in leaves:  # format version 1 carried none
                return fresh
            if name not in leaves or leaves[name].size != fresh.size:
                raise InputError(
                    "the stored state has another form than this agent's: are the priors the same?"
                )
            return leaves[name].astype(fresh.dtype).reshape(fresh.shape)

        return replace(jax.tree.map_with_path(read, replace(self, priors=())), priors=self.priors)

    @property
    def chains(self) -> dict[Block, Chains]:
        """The chains that stand for a block's posterior, where there are any."""
        held = (getattr(prior, "chains", None) for prior in self.priors)
        return {block: chains for block, chains in zip(self.prior_layout.blocks, held, strict=True) if chains}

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
        return [
            prior.update(part)
            for prior, part in zip(self.priors, self.prior_layout.divide(self.statistics), strict=True)
        ]

    def draw(self, key: jax.Array) -> list[Any]:
        """Return what each block's posterior samples: cells, or a distribution of rewards."""
        return [part.sample(jax.random.fold_in(key, number)) for number, part in enumerate(self.posteriors())]

    def sample(self, key: jax.Array) -> jax.Array:
        """Draw a model vector."""
        return self.prior_layout.assemble([cells_of(drawn) for drawn in self.draw(key)])

    def mean(self) -> Any:
        """Return the expected model vector."""
        return self.prior_layout.assemble([part.mean() for part in self.posteriors()])

    def variance(self) -> Any:
        """Return the variance of each cell of the model vector."""
        variance = self.prior_layout.gather([_variance(part) for part in self.posteriors()])
        return variance * ~self.structure.layout.fixed


def on_host(prior: object) -> bool:
    """Return whether a prior runs only in NumPy."""
    return getattr(prior, "on_host", False)


def cells_of(drawn: Any) -> Any:
    """Return the cells that a prior's draw stands for."""
    return as_draw(drawn).cells


def _variance(posterior: Any) -> Any:
    if hasattr(posterior, "variance"):
        return posterior.variance()
    if on_host(posterior):
        return posterior.sample_many(np.random.default_rng(0), VARIANCE_DRAWS).cells.var(0, ddof=1)
    keys, posterior = jax.random.split(jax.random.key(0), VARIANCE_DRAWS), jax.device_put(posterior)
    return jax.lax.map(lambda key: cells_of(posterior.sample(key)), keys).var(0, ddof=1)


def _take(array: Any, cells: np.ndarray) -> Any:
    first = int(cells[0]) if len(cells) else 0
    return array[first : first + len(cells)] if (np.diff(cells) == 1).all() else array[cells]
