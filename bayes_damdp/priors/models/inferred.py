"""A user's NumPyro model on a block, as the draws of its last fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key
from bayes_damdp.model import Observations, TableClass, checked_table
from bayes_damdp.model.functions.distributions import MOMENT_DRAWS, Stacked, parameters_of
from bayes_damdp.model.functions.inputs import ROW
from bayes_damdp.model.functions.tabulating import Averaged
from bayes_damdp.priors import rows as row_log
from bayes_damdp.priors.chains import CHAINS, Chains, retry_until_converged
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.limits import check_size
from bayes_damdp.priors.models import fitting
from bayes_damdp.priors.models.chunks import Sites
from bayes_damdp.priors.models.functions import OfInputs, Sharing
from bayes_damdp.priors.models.observed import Observed
from bayes_damdp.priors.models.program import ModelProgram
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.rows import Folded, ObservedRows
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.support import Support

METHODS = {"nuts": fitting.by_mcmc, "svi": fitting.by_svi}
THINNED, FEW = 256, 8
"""How many draws a function of real inputs is averaged over; and how many on a fine grid of next states."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class DrawnModel:
    """A `Model` with values for its latent variables: a `ChildModel`, by default at ``time``."""

    program: ModelProgram = field(metadata={"static": True})
    sites: Sites
    time: Array | None

    def distribution(self, table: TableClass, at: Mapping[str, Array]) -> dist.Distribution:
        rows = jnp.zeros(jnp.broadcast_shapes((1,), *map(jnp.shape, at.values())), int)
        inputs = {"time": rows + (0.0 if self.time is None else self.time), ROW: rows, **at}
        return self.program.children(self.sites, {table: inputs})[table]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Inferred:
    """`Model` or `NumPyro` bound to a block.

    Attributes
    ----------
    chains, means, variances
        The draws of the last fit, or of the prior, and their tables' moments at time 0.
    time, context
        When and where the tables are wanted, if that matters.
    log
        The single observations, on the way to `refit`, if statistics will not do.
    """

    program: ModelProgram = field(metadata={"static": True})
    method: str = field(metadata={"static": True})
    growth: float = field(metadata={"static": True})
    chains: Chains
    means: Array
    variances: Array
    time: Array | None = None
    log: Folded | None = None
    context: Array | None = None

    @staticmethod
    @lru_cache(maxsize=16)
    def unobserved(program: ModelProgram, method: str, growth: float) -> "Inferred":
        """Return the prior, once its draws are seen to be valid."""
        shapes = fitting.from_prior.eval_shape(program, as_key(0)).draws.values()
        check_size(sum(site.size for site in shapes), "the NumPyro model's draws", "ask for fewer")
        if program.weighted:
            seen = _nothing(program)
            chains = retry_until_converged(lambda effort: fitting.by_mcmc(program, as_key(0), seen, effort))
        else:
            chains = fitting.from_prior(program, as_key(0))
        chains = jax.device_get(chains)
        return Inferred(program, method, growth, chains, *_checked_moments(program, chains))

    @property
    def traits(self) -> Traits:
        remarks = {
            "SVI fitted a Normal to the unconstrained parameters": self.method == "svi",
            f"mean rewards are averages of {MOMENT_DRAWS:,} draws": not self.program.exact_means,
        }
        return Traits(
            values=self.program.values,
            growth=self.growth,
            folds="rows",
            timed=self.program.timed,
            approximation="; ".join(text for text, holds in remarks.items() if holds),
            loop_approximation=f"a NumPyro model is refitted when its data have grown {self.growth:g}-fold",
        )

    def model(self, observations: Observations | ObservedRows) -> Array:
        program, now = replace(self.program, unread=True), 0.0 if self.time is None else self.time
        with (declared := Sharing()):
            program.declare()
        sites = {name: declared.values[name] for name in program.latents}
        observed = Observed.of(program, sites, observations)
        numpyro.sample("observed", observed, obs=observed.seen)
        return program.at(sites, now, self.context).cells

    def empty(self) -> Folded:
        return {} if self.program.summarised else self.program.empty_log()

    def fold(self, own: Folded, rows: ObservedRows) -> Folded:
        return row_log.appended(own, rows)

    def given(self, own: Folded, time: Array) -> Self:
        return replace(self, log=own, time=1.0 * time if self.program.timed else None)

    def at(self, context: Array) -> Self:
        return replace(self, context=context) if self.program.real else self

    def expected(self) -> Averaged | None:
        if not self.program.real:
            return None
        tables = self.program.block.classes
        count = FEW if any(one.kind == "transition" and one.axes[-1].real for one in tables) else THINNED
        flat = {name: part.reshape(-1, *part.shape[2:]) for name, part in self.chains.draws.items()}
        sites = {name: part[np.linspace(0, len(part) - 1, count).astype(int)] for name, part in flat.items()}
        return Averaged(
            DrawnModel(self.program, sites, None if self.time is None else np.full(count, self.time))
        )

    def refit(self, statistics: Statistics, key: jax.Array) -> Self:
        program, name = self.program, self.program.block.classes[0].name
        if not program.learns:
            raise InputError(
                f"the NumPyro prior for class {name!r} returns only mean rewards, so it would ignore all "
                "that was observed: return their distribution, as in dist.Normal(mean, sd)"
            )
        Support.of(self.update(statistics), program.block).check(statistics, program.block)
        # In the ambient precision: JAX miscompiles a function's NumPy constants if it is traced in both.
        seen = jax.tree.map(lambda part: np.asarray(part, float), statistics)
        if self.log is not None:
            rows = row_log.logged(self.log)
            program, seen = program.reading(rows), program.chunks(rows)

        def run(effort: int) -> Chains:
            chains = jax.device_get(METHODS[self.method](program, key, seen, effort))
            if chains.diverging.all():
                raise InputError(
                    f"the NumPyro model for class {name!r} gives what was observed no finite density, as a "
                    "Gamma or a LogNormal does a reward of exactly 0: choose a distribution that allows it"
                )
            return chains

        fitted = replace(
            self, chains=(chains := retry_until_converged(run)), log=None, time=None, context=None
        )
        if not all(np.isfinite(draws).all() for draws in chains.draws.values()):
            return fitted
        means, variances = _checked_moments(self.program, chains)
        return replace(fitted, means=means, variances=variances)

    def update(self, statistics: Statistics) -> Self:
        """Return the last fit: observations count from the next `refit`."""
        return replace(self, log=None)

    def sample(self, key: jax.Array) -> Draw:
        return _sample(self.program, self.chains, self.time, self.context, key)

    def mean(self) -> Array:
        return self._moments()[0]

    def variance(self) -> Array:
        return self._moments()[1]

    def _moments(self) -> tuple[Array, Array]:
        if self.time is None and self.context is None:
            return self.means, self.variances
        return _moments(self.program, self.chains, 0.0 if self.time is None else self.time, self.context)[:2]

    def log_prior(self, draw: Draw) -> np.ndarray:
        sites = {name: jax.tree.leaves(draw.parameters[name])[0] for name in self.program.latents}
        return np.asarray(jax.lax.map(self.program.log_prior, sites))


def _nothing(program: ModelProgram) -> object:
    if not program.summarised:
        return program.chunks(row_log.logged(program.empty_log()))
    size, measured = program.block.size, sum(table.size for table in program.block.classes if table.measured)
    rewards = sum(table.size for table in program.block.classes if table.kind == "reward")
    return Statistics(
        np.zeros(size), np.zeros(measured), np.zeros(measured), np.zeros((rewards, len(program.values)))
    )


@partial(jax.jit, static_argnums=0)
def _sample(
    program: ModelProgram, chains: Chains, time: Array | None, context: Array | None, key: jax.Array
) -> Draw:
    draw = program.at(sites := chains.pick(key), 0.0 if time is None else time, context)
    of_inputs = isinstance(program.function, OfInputs)
    return draw._replace(conditional=DrawnModel(program, sites, time) if of_inputs else None)


@partial(jax.jit, static_argnums=0)
def _moments(
    program: ModelProgram, chains: Chains, time: Array | float, context: Array | None = None
) -> tuple[Array, Array, dict[tuple[str, str], Array]]:
    """Return the tables' means and variances; and by class and parameter, how many draws are invalid."""

    def add(
        sums: tuple[jax.Array, jax.Array], position: Array
    ) -> tuple[tuple[jax.Array, jax.Array], dict[tuple[str, str], Array]]:
        draw = program.at(chains.sites(position * stride), time, context)
        mean = sums[0] + (draw.cells - sums[0]) / (position + 1)  # Welford's update
        return (mean, sums[1] + (draw.cells - sums[0]) * (draw.cells - mean)), _invalid(program, draw)

    stride = max(CHAINS * program.draws // THINNED, 1) | 1 if program.real else 1  # odd, to meet every chain
    count = CHAINS * program.draws // stride
    (mean, squares), invalid = jax.lax.scan(add, (jnp.zeros(program.block.size),) * 2, jnp.arange(count))
    return mean, squares / count, jax.tree.map(jnp.mean, invalid)


def _invalid(program: ModelProgram, draw: Draw) -> dict[tuple[str, str], Array]:
    found = dict[tuple[str, str], Array]()
    for table, start in zip(program.block.classes, program.block.edges, strict=False):
        cells = draw.cells[start : start + table.size].reshape(table.shape)
        if table.kind == "transition":
            fine = {"probabilities": (cells >= -1e-6).all(-1) & (jnp.abs(cells.sum(-1) - 1) < 1e-3)}
        else:
            fine, rewards = {"mean": ~jnp.isnan(cells)}, draw.rewards.get(table.signature)
            if rewards is not None and not isinstance(rewards, Stacked):
                limits = rewards.arg_constraints
                fine = {name: limits[name](value) for name, value in parameters_of(rewards).items()} | fine
        found |= {(table.name, name): (~one & table.possible).any() for name, one in fine.items()}
    return found


def _checked_moments(program: ModelProgram, chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    *moments, invalid = jax.device_get(_moments(program, chains, np.float32(0)))
    for (name, parameter), share in sorted(invalid.items(), key=lambda item: item[0][1] == "mean"):
        if share:
            raise InputError(
                f"the NumPyro model gives class {name!r} invalid {parameter} in {100 * share:.3g}% of its "
                "draws: sample from a distribution with the right range, or transform the draw"
            )
    means, variances = (np.array(part, float) for part in moments)
    for table, expected in zip(program.block.classes, program.block.split(means).values(), strict=True):
        if table.kind == "transition":  # take out the rounding of thousands of additions, and no more
            totals = expected.sum(-1, keepdims=True)
            expected /= np.where(np.abs(totals - 1) < 1e-4, totals, 1)
        checked_table(table, expected)
    return means, variances
