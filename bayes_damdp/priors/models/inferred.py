"""Any NumPyro model as a prior."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro

from bayes_damdp.errors import InputError, unknown
from bayes_damdp.keys import as_key
from bayes_damdp.model import Observations, arrays
from bayes_damdp.model.damdp import checked_table
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.chains import Chains, retry_until_converged
from bayes_damdp.priors.draw import Draw, map_parameters
from bayes_damdp.priors.limits import check_size
from bayes_damdp.priors.models import program as compiled
from bayes_damdp.priors.models.program import Program
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.support import Support
from bayes_damdp.priors.tables.categorical import reward_values

METHODS = {"nuts": compiled.by_nuts, "svi": compiled.by_svi}


class NumPyro(NamedTuple):
    """Tables that a NumPyro model gives, fitted by NUTS or SVI.

    A fit has four chains. One that fails its checks (R-hat, effective sample size, divergences) is run
    again, longer; if it still fails, using it raises `NotConverged`.

    Parameters
    ----------
    function
        Takes the `TableClass` of each class that the prior covers, by key, and samples whatever parameters
        it likes. Returns, by class key, transition probabilities, or the rewards' distribution, or mean
        rewards that are then not part of the likelihood. Each is broadcast to its table's shape. A reward
        outside its distribution's support is refused, and so is a ``numpyro.param``.
    method
        ``"nuts"``, or ``"svi"`` for a Normal approximation in the unconstrained space.
    draws, warmup
        Per chain.
    growth
        A learning loop refits whenever the number of episodes has grown by this factor, and draws from
        the last fit in between.
    values
        The values that a reward can take. They are needed unless rewards are Normal, Bernoulli, Binomial,
        Poisson or Exponential, whose likelihoods need only a count, a mean and a spread.

    Examples
    --------
    One unknown mean for every reward:

    >>> import numpyro.distributions as dist
    >>> def level(classes):
    ...     return dict.fromkeys(classes, dist.Normal(numpyro.sample("level", dist.Normal()), 0.1))
    >>> prior = NumPyro(level)
    """

    function: Any
    method: str = "nuts"
    draws: int = 1000
    warmup: int = 500
    growth: float = 1.5
    values: Any = None

    @property
    def traits(self) -> Traits:
        return Traits(learns="classes", growth=self.growth)

    def bind(self, block: Block) -> "Inferred":
        if not callable(self.function):
            raise InputError(f"a NumPyro prior needs a function of the classes, not {self.function!r}")
        if self.method not in METHODS:
            raise unknown("method", self.method, METHODS)
        if (growth := float(arrays.numbers(self.growth, "growth", ()))) <= 1:
            raise InputError(f"growth must be more than 1, not {self.growth!r}")
        values = () if self.values is None else tuple(reward_values(self.values, block).tolist())
        lengths = arrays.whole(self.warmup, "warmup", 1, 10**6), arrays.whole(self.draws, "draws", 4, 10**6)
        program = Program(self.function, block, values, *lengths).vetted()
        return Inferred(program, self.method, growth, *_unobserved(program))


@lru_cache(maxsize=16)
def _unobserved(program: Program) -> tuple[Chains, np.ndarray, np.ndarray]:
    cells = np.zeros(program.block.size)
    nothing = Statistics(cells, cells, cells, np.zeros((len(cells), len(program.values))))
    shapes = compiled.from_prior.eval_shape(program, as_key(0), nothing).draws.values()
    check_size(sum(site.size for site in shapes), "the NumPyro prior's draws", "ask for fewer")
    chains = jax.device_get(compiled.from_prior(program, as_key(0), nothing))
    for (key, name), share in jax.device_get(compiled.invalid_shares(program, chains)).items():
        if share:
            raise InputError(
                f"the NumPyro prior gives class {key!r} invalid {name} in {100 * share:.3g}% of its draws: "
                "sample from a distribution with the right range, or transform the draw"
            )
    return chains, *_moments(program, chains)


def _moments(program: Program, chains: Chains) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' means, checked as tables, and their variances."""
    means, variances = (np.array(part, float) for part in compiled.moments(program, chains))
    for table, expected in zip(program.block.classes, program.block.split(means).values(), strict=True):
        if table.kind == "transition":  # take out the rounding of thousands of additions, and no more
            totals = expected.sum(-1, keepdims=True)
            expected /= np.where(np.abs(totals - 1) < 1e-4, totals, 1)
        checked_table(table, expected)
    return means, variances


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Inferred:
    """`NumPyro` bound to a block: the draws of its last fit, or of the prior, and their cells' moments."""

    program: Program = field(metadata={"static": True})
    method: str = field(metadata={"static": True})
    growth: float = field(metadata={"static": True})
    chains: Chains
    means: Any
    variances: Any

    @property
    def values(self) -> tuple[float, ...]:
        return self.program.values

    @property
    def approximation(self) -> str | None:
        return "SVI fitted a Normal to the unconstrained parameters" if self.method == "svi" else None

    @property
    def loop_approximation(self) -> str:
        return f"a NumPyro prior is refitted only when the experience has grown {self.growth:g}-fold"

    @property
    def traits(self) -> Traits:
        return Traits(
            values=self.values,
            growth=self.growth,
            approximation=self.approximation or "",
            loop_approximation=self.loop_approximation,
        )

    def model(self, observations: Observations) -> jax.Array:
        draw, (cell, value) = self.program.declare(), map(np.asarray, observations)
        terms, start = jnp.zeros(len(cell)), 0
        for table in self.program.block.classes:
            (own,) = np.nonzero((cell >= start) & (cell < start + table.size))
            if table.kind == "transition":
                terms = terms.at[own].set(jnp.log(draw.cells[cell[own]]))
            elif table.key in draw.rewards:
                at = np.unravel_index(cell[own] - start, table.shape)
                rewards = map_parameters(itemgetter(at), draw.rewards[table.key])
                terms = terms.at[own].set(rewards.log_prob(value[own]))
            start += table.size
        numpyro.factor("observed", terms)
        return draw.cells

    def refit(self, statistics: Statistics, key: jax.Array) -> Self:
        block = self.program.block
        learns = any(table.kind == "transition" for table in block.classes) or self.sample(key).rewards
        if not learns:
            raise InputError(
                f"the NumPyro prior for class {block.classes[0].key!r} returns only mean rewards, so it "
                "would ignore all that was observed: return their distribution, as in dist.Normal(mean, sd)"
            )
        Support.of(self, block).check(statistics, block)
        # In the ambient precision: JAX miscompiles a function's NumPy constants if it is traced in both.
        seen = jax.tree.map(lambda part: np.asarray(part, float), statistics)
        chains = retry_until_converged(
            lambda effort: jax.device_get(METHODS[self.method](self.program, key, seen, effort))
        )
        if not all(np.isfinite(draws).all() for draws in chains.draws.values()):
            return replace(self, chains=chains)
        means, variances = _moments(self.program, chains)
        return replace(self, chains=chains, means=means, variances=variances)

    def update(self, statistics: Statistics) -> Self:
        """Return the last fit: observations count from the next `refit`."""
        return self

    def sample(self, key: jax.Array) -> Draw:
        return self.program.at(self.chains.pick(key))

    def mean(self) -> Any:
        return self.means

    def variance(self) -> Any:
        return self.variances

    def log_prior(self, draw: Draw) -> np.ndarray:
        return np.asarray(
            compiled.log_prior(self.program, {name: draw.parameters[name] for name in self.chains.draws})
        )
