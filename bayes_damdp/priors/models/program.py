"""A user's NumPyro function on a block: its tables, and the likelihood of statistics or of rows."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial, wraps

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer.util import log_density
from numpyro.primitives import Message

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import TableClass
from bayes_damdp.model.functions.distributions import (
    Stacked,
    broadcast,
    exact_mean,
    is_plain,
    map_parameters,
    unexpanded,
)
from bayes_damdp.model.functions.inputs import Inputs
from bayes_damdp.model.functions.tabulating import tabulate
from bayes_damdp.model.labels import digest
from bayes_damdp.priors import grid
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw, in_plates
from bayes_damdp.priors.models.chunks import Chunks, ClassChunks, Sites, inputs_at
from bayes_damdp.priors.models.functions import Child, Function, OfInputs
from bayes_damdp.priors.models.likelihood import is_summarised, reward_log_likelihood
from bayes_damdp.priors.models.vetting import Vetting
from bayes_damdp.priors.numerics import LEAST_CHANCE, Array
from bayes_damdp.priors.rows import Folded, ObservedRows, empty_log
from bayes_damdp.priors.statistics import Statistics

# NumPyro keeps one stack of handlers for all threads, and `run` traces from several.
_TRACING = threading.RLock()


def alone[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Return a function that no other thread uses NumPyro's handlers during."""

    @wraps(function)
    def locked(*args: P.args, **kwargs: P.kwargs) -> R:
        with _TRACING:
            return function(*args, **kwargs)

    return locked


def _as_table(table: TableClass, by_row: Array) -> Array:
    return by_row.reshape(*table.shape, *by_row.shape[1:])


@dataclass(frozen=True)
class ModelProgram:
    """What of a user's model is compiled in. `vetted` finds the attributes after ``draws``.

    Attributes
    ----------
    fingerprint
        A hash of what the function computes, so that a change in a variable that it reads is noticed.
    latents, discrete
        The sites that are sampled, and whether any is discrete.
    weighted
        Whether it has a factor or an observed site, so that even its prior needs MCMC.
    timed, contextual, summarised
        Whether it reads the time, and the context; and whether `Statistics` suffice for its likelihood.
    learns, exact_means
        Whether any class has a likelihood; and whether NumPyro has a formula for every mean reward.
    unread, censored
        Whether some states came without their readings; and whether some real ones are at an end.
    """

    function: Function
    block: Block
    values: tuple[float, ...]
    warmup: int
    draws: int
    fingerprint: str = ""
    latents: tuple[str, ...] = ()
    discrete: bool = False
    weighted: bool = False
    timed: bool = False
    contextual: bool = False
    summarised: bool = True
    learns: bool = True
    exact_means: bool = True
    unread: bool = False
    censored: bool = False

    @property
    def real(self) -> bool:
        """Whether the function reads real numbers or a context, and not only positions in tables."""
        return isinstance(self.function, OfInputs) and any(table.real for table in self.block.classes)

    def empty_log(self) -> Folded:
        """Return the log of rows that keeps the inputs that it reads."""
        widths = [
            len(table.context) + len(table.parent_axes) * any(axis.real for axis in table.parent_axes)
            for table in self.block.classes
        ]
        return empty_log(max(widths) * self.real)

    @alone
    def vetted(self) -> "ModelProgram":
        """Return the program with what tracing its function shows, or refuse the function."""
        read, found = set[str](), dict[str, bool]()
        sites: dict[str, Message] = {}

        def run(key: jax.Array) -> list[jax.Array]:
            with handlers.trace() as trace, handlers.seed(rng_seed=key), Vetting():
                children = self.function(self._grids(0.0), read)
            sites.update({name: site for name, site in trace.items() if site["type"] == "sample"})
            random = {table: one for table, one in children.items() if isinstance(one, dist.Distribution)}
            found.update(
                learns=bool(random),
                summarised=all(self._is_summarised(table, one) for table, one in random.items()),
                exact_means=all(
                    c.kind != "reward" or exact_mean(one) is not None for c, one in random.items()
                ),
            )
            return [
                *jax.tree.leaves(list(children.values())),
                *(one["fn"].log_prob(one["value"]) for one in sites.values()),
            ]

        def traced() -> str:
            closed = jax.make_jaxpr(lambda key: run(key))(as_key(0))
            return digest(str(closed.jaxpr), *map(np.asarray, closed.consts))

        if (fingerprint := traced()) != traced():
            raise InputError(
                "the NumPyro model computes something else each time that it is called: "
                "draw its random numbers with numpyro.sample"
            )
        if not (latents := {name: site for name, site in sites.items() if not site["is_observed"]}):
            raise InputError(
                "the NumPyro model samples nothing: use bd.priors.Known for tables that are certain"
            )
        self._check_independence({name: jnp.shape(site["value"]) for name, site in sites.items()})
        return replace(
            self,
            fingerprint=fingerprint,
            latents=tuple(latents),
            discrete=any(site["fn"].support.is_discrete for site in latents.values()),
            weighted=len(latents) < len(sites),
            timed="time" in read,
            contextual=any(axis.name in read for table in self.block.classes for axis in table.context),
            summarised=found["summarised"] and "time" not in read and not self.real,
            learns=found["learns"],
            exact_means=found["exact_means"],
        )

    def _is_summarised(self, table: TableClass, child: dist.Distribution) -> bool:
        if table.kind == "reward":
            return bool(self.values) or is_summarised(unexpanded(child))
        return not grid.has_density(table, child)

    def _check_independence(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Refuse a site that changes with the rows: it would be another for the tables than for the log."""
        rows = max(table.possible.size for table in self.block.classes) + 1

        def densities(entry: jax.Array) -> dict[str, jax.Array]:
            asked = {
                table: inputs_at(
                    table, entry, 1.0 * entry, jnp.outer(0 * entry, jnp.ones(len(table.context)))
                )
                for table in self.block.classes
            }
            trace = handlers.trace(handlers.seed(self.function, 0)).get_trace(asked, set())
            own = {name: site for name, site in trace.items() if name in shapes}
            if any(jnp.shape(site["value"]) != shapes[name] for name, site in own.items()):
                raise refusal
            return {name: site["fn"].log_prob(site["value"]) for name, site in own.items()}

        refusal = InputError(
            "a site of the Model depends on the arrays in `at`. Sample parameters first, and then index or "
            "combine them; for a latent variable of each row, return a mixture"
        )
        try:  # only what does not depend on a mapped argument can be returned unmapped
            jax.eval_shape(jax.vmap(densities, out_axes=None), np.zeros((2, rows), np.int32))
        except ValueError as error:
            raise (refusal if "out_axes" in str(error) else error) from None

    def _grids(self, time: Array | float, context: Array | None = None) -> dict[TableClass, Inputs]:
        return {c: inputs_at(c, np.arange(0, c.size, c.outcomes), time, context) for c in self.block.classes}

    def declare(self) -> dict[TableClass, Child]:
        """Declare the latent variables; return the children in every row of the tables, at time 0."""
        return self.function(self._grids(0.0), set())

    @alone
    def children(self, sites: Sites, asked: Mapping[TableClass, Inputs]) -> dict[TableClass, Child]:
        """Return the children at some inputs, given the latent variables. It declares nothing."""
        with handlers.block(), handlers.substitute(data=sites):
            return self.function(asked, set())

    @alone
    def at(self, sites: Sites, time: Array | float, context: Array | None = None) -> Draw:
        """Return the draw with these values of the latent variables."""
        with handlers.block(), handlers.trace() as trace, handlers.substitute(data=sites):
            children = self.function(grids := self._grids(time, context), set())
        cells, rewards = [], {}
        for table, child in children.items():
            rows = table.possible.size
            random = isinstance(child, dist.Distribution)
            cells.append((tabulate(table, child, rows) if random else child).ravel())
            if self.real and table.kind == "transition":  # what is impossible at a point may not be near it
                cells[-1] = jnp.maximum(cells[-1], LEAST_CHANCE)
            if random and table.kind == "reward":
                rewards[table.signature] = map_parameters(
                    partial(_as_table, table),
                    self._by_row(sites, table, child, grids[table]),
                )
        named = [*self.latents, *(name for name, site in trace.items() if site["type"] == "deterministic")]
        return Draw(jnp.concatenate(cells), rewards, {name: in_plates(trace[name]) for name in named})

    def _by_row(
        self, sites: Sites, table: TableClass, child: dist.Distribution, at: Inputs
    ) -> dist.Distribution:
        """Return a distribution whose every parameter is led by the rows."""
        if isinstance(child, Stacked):
            return child
        if is_plain(child):
            return broadcast(child, (table.size,))
        single = jax.tree.map(lambda array: array[:, None], at)
        each = jax.vmap(lambda own: self.children(sites, {table: own})[table])(single)
        return Stacked(each, jnp.zeros(table.size, int))

    def conditioned(self, seen: Statistics | Chunks) -> None:
        """Declare the model with the likelihood of what was seen."""
        with handlers.trace() as trace:
            children = self.declare()
        if all(trace[name]["fn"].support.is_discrete for name in self.latents):
            # Gibbs steps come with NUTS, which needs something to move.
            numpyro.sample("[unused]", dist.Normal())
        if isinstance(seen, Statistics):
            numpyro.factor("observed", self._of_statistics(children, seen))
        else:
            sites = {name: trace[name]["value"] for name in self.latents}
            numpyro.factor("observed", seen.total(self._of_chunk, sites))

    def _of_statistics(self, children: Mapping[TableClass, Child], seen: Statistics) -> Array:
        total = jnp.zeros(())
        for (table, child), start in zip(children.items(), self.block.edges, strict=False):
            span = slice(start, start + table.size)
            if table.kind == "transition":
                chances = tabulate(table, child, table.possible.size).ravel()
                total += (seen.count[span] * jnp.log(jnp.where(seen.count[span] > 0, chances, 1))).sum()
            elif isinstance(child, dist.Distribution):
                rewards = broadcast(child, (table.size,)) if is_plain(child) else child
                own = Statistics(*(part[span] for part in seen))
                total += reward_log_likelihood(rewards, own, self.values).sum()
        return total

    def _of_chunk(self, sites: Sites, chunk: list[ClassChunks]) -> Array:
        rows, total = dict(zip(self.block.classes, chunk, strict=True)), jnp.zeros(())
        for table, child in self.children(sites, {table: own.at for table, own in rows.items()}).items():
            if isinstance(child, dist.Distribution):
                _, entry, value, weight = rows[table]
                terms = grid.log_likelihood(
                    table, child, entry, value, unread=self.unread, censored=self.censored
                )
                total += (weight * terms).sum()
        return total

    def reading(self, rows: ObservedRows) -> "ModelProgram":
        """Return the program whose likelihood has the cases that some observations need."""
        owner = np.searchsorted(self.block.edges, rows.cell, side="right") - 1
        ends = (
            grid.at_an_end(one, rows.value[owner == at]).any() for at, one in enumerate(self.block.classes)
        )
        return replace(self, unread=bool(np.isnan(rows.value).any()), censored=any(ends))

    def chunks(self, rows: ObservedRows) -> Chunks:
        """Return a block's observations as `conditioned` reads them."""
        return Chunks.of(self.block, rows._replace(time=rows.time * self.timed))

    @alone
    def log_prior(self, sites: Sites) -> jax.Array:
        """Return the log density of the latent variables."""
        return log_density(self.declare, (), {}, sites)[0]
