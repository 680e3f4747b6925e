"""A Normal-inverse-gamma regression of children on features of their real inputs, as a prior."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple, Self, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy
from scipy.special import logsumexp, softmax

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key, fast
from bayes_damdp.model import Observations
from bayes_damdp.model.functions.tabulating import table_at, tables_at
from bayes_damdp.priors.draw import Draw, by_class
from bayes_damdp.priors.numerics import LEAST_CHANCE, Array, namespaces, only_if
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.rows import Folded, ObservedRows
from bayes_damdp.priors.smooth import roots
from bayes_damdp.priors.smooth.design import Design, LinearChild
from bayes_damdp.priors.statistics import Statistics

VARIANCE_DRAWS = 32
GROWTH = 1.5
"""A learning loop chooses its hyperparameters again whenever the observations have grown by this factor."""
COMPONENTS, COMPONENT_ENTRIES = 32, 4_000_000
"""Elsewhere, so many quantiles of their posterior stand for it; or as many as fit in so many numbers."""


class Components(NamedTuple):
    """A posterior, or equally likely ones along a leading axis.

    It has roots and a sum of squares by class and group; and by class a typical noise, and whatever else
    ArviZ is to be ``shown``.
    """

    roots: Array
    squares: Array
    noise: Array
    shown: Folded

    def at(self, index: object) -> "Components":
        return jax.tree.map(itemgetter(index), self)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class BasisRegression:
    """`Smooth`, or a `Regression` on real inputs, bound to a block.

    Attributes
    ----------
    own
        Its statistics: the ``roots`` and the ``count`` of the data, and the likeliest ``scales`` and
        ``noise``, which compiled loops and the mean take for certain.
    context
        The context that its tables are in.
    fitted
        The posterior, which `update` finds.
    """

    design: Design = field(metadata={"static": True})
    own: Folded
    context: Array | None = None
    fitted: Components | None = None

    @classmethod
    def of(cls, design: Design) -> "BasisRegression":
        (classes, groups, size, targets), hyperprior = design.shape, design.hyperprior
        nothing: Folded = {
            "roots": np.zeros((classes, groups, *[size + targets] * 2)),
            "count": np.zeros(classes),
        }
        return cls(design, nothing | hyperprior.at(np.full(classes, hyperprior.log_chances.argmax())))

    @property
    def traits(self) -> Traits:
        remark = "the Smooth prior's mean, and an agent's draws, take its likeliest length scale and noise"
        if self._of_labels:
            remark = "the Smooth prior fits probabilities by least squares"
        return Traits(approximation=remark * self._tunes)

    @property
    def _tunes(self) -> bool:
        return len(self.design.hyperprior.sds) > 1

    @property
    def _uncertain(self) -> bool:
        """Whether the posterior is a mixture."""
        return self._tunes

    @property
    def _of_labels(self) -> bool:
        return self.design.shape[-1] > 1 and self.design.block.classes[0].declared_shape[-1] > 1

    def model(self, observations: Observations | ObservedRows) -> Array:
        design, hyperprior, classes = self.design, self.design.hyperprior, self.design.shape[0]
        typical = jnp.ones(classes)
        if self._tunes:
            low, high = np.log(hyperprior.noises[[0, -1]])
            logs = dist.TruncatedNormal(hyperprior.log_median, hyperprior.log_sd, low=low, high=high)
            typical = jnp.exp(numpyro.sample("log_noise", logs.expand([classes]).to_event(1)))
        factor = self._noise_factor()
        sds = factor[:, None, :, None, None] * hyperprior.sds[:, None, :, None] * np.ones(design.shape[-1])
        weights = dist.Normal(0, sds[:, 0]).to_event(3)
        if self._tunes:
            choice = dist.Categorical(np.tile(hyperprior.chances, (classes, 1)))
            weights = dist.MixtureSameFamily(choice, dist.Normal(0, sds).to_event(3))
        child = LinearChild(design, numpyro.sample("weights", weights.to_event(1)), typical[:, None] * factor)
        return self._observing(child, observations)

    def _noise_factor(self) -> Array:
        """Declare each group's noise, as a multiple of its class's typical one."""
        worth, shape = self.design.worth, self.design.shape[:2]
        if worth is None:
            return jnp.ones(shape)
        return jnp.sqrt(numpyro.sample("variance", dist.InverseGamma(worth, worth).expand(shape).to_event(2)))

    def _observing(self, child: LinearChild, observations: Observations | ObservedRows) -> Array:
        """Declare the model's likelihood, and return the child's tables."""
        design = self.design
        inputs = observations.inputs if isinstance(observations, ObservedRows) else None
        seen = observations.value if design.shape[-1] == 1 else observations.cell % design.block.outcomes
        numpyro.sample("observed", child.given(design.observed(observations.cell, inputs)), obs=seen)
        return self._cells(child)

    def empty(self) -> Folded:
        return self.of(self.design).own

    def fold(self, own: Folded, rows: ObservedRows) -> Folded:
        if not isinstance(rows.cell, np.ndarray):
            return self._retuned(self._added(own, *self._regression_rows(rows)), own["count"])
        own = self.counted(own, rows)
        return self._tuned(own) if self._tunes and (rows.cell >= 0).any() else own

    def counted(self, own: Folded, rows: ObservedRows) -> Folded:
        """Do as `fold` on the host, but leave the likeliest hyperparameters as they were."""
        for some in pieces(rows, np.flatnonzero(rows.cell >= 0)):
            own = self._added(own, *self._regression_rows(some))
        return own

    def _tuned(self, own: Folded) -> Folded:
        return own | self.design.hyperprior.at(self._log_joint(own).argmax(1))

    def _retuned(self, own: Folded, before: Array) -> Folded:
        """Tune in a loop, if the count has passed a power of `GROWTH` since it was ``before``."""
        if not self._tunes:
            return own
        return only_if(grew(before, own["count"]), self._tuned, own)

    def _log_joint(self, own: Folded) -> Array:
        """Return the log density of each class's data together with each pair of the `Hyperprior`."""
        hyperprior = self.design.hyperprior

        def evidence(sds: Array) -> Array:
            misfit = roots.misfit(own["roots"], sds, hyperprior.noises)
            return self._log_evidence(own, *misfit, hyperprior.noises)

        return hyperprior.by_pair(evidence, namespaces(own)[0]) + hyperprior.log_chances

    def _log_evidence(self, own: Folded, squares: Array, determinants: Array, noises: Array) -> Array:
        squares = squares + self._surprise(own)[..., None]
        targets, worth = self.design.shape[-1], self.design.worth
        return roots.log_evidence(squares, determinants, self._counts(own), noises, targets, worth)

    def _surprise(self, own: Folded) -> Array:
        """Return squares to add, by class and group. No click or failure so far is no proof of none."""
        classes, groups, size, targets = self.design.shape
        if groups == 1 or (targets == 1 and self.design.block.classes[0].kind != "reward"):
            return np.zeros((classes, groups))  # a real state's noise would enter the plans
        return roots.surprise(own["roots"], size, 4 * min(targets, 2))

    def _counts(self, own: Folded) -> Array:
        """Return the observations by class and group."""
        return own["count"][:, None] if self.design.shape[1] == 1 else own["roots"][..., 0, 0] ** 2

    def _regression_rows(self, new: ObservedRows) -> tuple[Array, Array]:
        """Return each observation's position over classes and groups, or -1; and its features and targets."""
        cell, value, inputs = new.cell, new.value, new.inputs
        xp, targets = cell.__array_namespace__(), self.design.shape[-1]
        group, values, origin, unit = map(xp.asarray, self.design.observed(cell.clip(0), inputs))
        seen = (
            value[:, None]
            if targets == 1
            else (cell % self.design.block.outcomes)[:, None] == np.arange(targets)
        )
        rows = xp.concat([values, (seen - origin[:, None]) / unit[:, None]], axis=1)
        return xp.where((cell >= 0) & xp.isfinite(rows).all(1), group, -1), rows

    def _added(self, own: Folded, group: Array, rows: Array) -> Folded:
        classes, groups, *_ = self.design.shape
        count = own["count"] + (group[:, None] // groups == np.arange(classes)).sum(0)
        return own | {"roots": roots.extended(own["roots"], group, rows), "count": count}

    def given(self, own: Folded, time: Array) -> Self:
        return replace(self, own=own, fitted=None)

    def at(self, context: Array) -> Self:
        return replace(self, context=context)

    def update(self, statistics: Statistics) -> Self:
        return replace(self, fitted=self._components())

    def _likeliest(self) -> Components:
        return self._component(self.own["roots"], self.own)

    def _component(self, data: Array, chosen: Folded) -> Components:
        """Return the posterior given the roots of some data, and the ``scales`` and the ``noise``."""
        fitted = roots.regularised(data, chosen["scales"])
        squares = roots.residual(fitted, self.design.shape[2]) + self._surprise(self.own)
        return Components(fitted, squares, chosen["noise"], {})

    def _given(self, choice: np.ndarray) -> Components:
        """Return the posterior given a position in the `_log_joint` for each class."""
        return self._component(self.own["roots"], self.design.hyperprior.at(choice))

    def _components(self) -> Components:
        if self.fitted is not None:
            return self.fitted
        own, count = self.own, min(COMPONENTS, COMPONENT_ENTRIES // self.own["roots"].size)
        if not (self._uncertain and isinstance(own["roots"], np.ndarray) and count > 1):
            return self._likeliest().at(None)
        below, quantiles = softmax(self._log_joint(own), 1).cumsum(1), (np.arange(count) + 0.5) / count
        choices = np.column_stack([one.searchsorted(quantiles) for one in below])
        each = map(self._given, np.random.default_rng(0).permuted(choices, axis=0))  # class by class
        return jax.tree.map(lambda *parts: np.stack(parts), *each)

    def log_evidence(self, statistics: Statistics | None = None) -> float:
        name = self.design.block.classes[0].name
        if self._of_labels:
            raise InputError(
                f"Smooth fits the labels of class {name!r} by least squares, and so has no evidence: give "
                "the class a prior over tables, or compare models with az.compare"
            )
        if self.design.unit is None:
            raise InputError(f"the Regression of class {name!r} has evidence only if its noise is one number")
        if self.design.shape[-1] > 1:  # its one label is certain
            return 0.0
        jacobian = self.own["count"].sum() * np.log(self.design.unit)
        return float(logsumexp(self._log_joint(self.own), 1).sum() - jacobian)

    def log_prior(self, draw: Draw) -> np.ndarray:
        """Return the log density of draws' weights and variances, with the hyperparameters summed out."""
        child, hyperprior = cast(LinearChild, draw.conditional), self.design.hyperprior
        weights, variance = (np.asarray(part, float) for part in (child.weights, child.noise**2))
        squares = (weights**2).sum(-1) @ hyperprior.sds.T**-2.0
        scale = weights.shape[-1] * np.log(2 * np.pi * hyperprior.sds**2).sum(1)
        each = []
        for noise in hyperprior.noises:
            factor = variance[..., None] / noise**2
            terms = -(squares / factor + scale + np.prod(weights.shape[-2:]) * np.log(factor)) / 2
            if (worth := self.design.worth) is not None:
                terms += scipy.stats.invgamma.logpdf(factor, worth, scale=worth) - np.log(noise**2)
            each.append(terms.sum(-2))
        return logsumexp(np.concatenate(each, -1) + hyperprior.log_chances, -1).sum(-1)

    def _variance_posterior(self, fitted: Components, worth: float) -> tuple[Array, Array]:
        rate = worth * fitted.noise[..., None] ** 2 + fitted.squares / 2
        return worth + self.design.shape[-1] * self._counts(self.own) / 2, rate

    def sample(self, key: jax.Array) -> Draw:
        fitted, (for_noise, for_weights) = self._components(), jax.random.split(fast(key))
        chosen = jax.random.randint(key, (), 0, len(fitted.noise)) if len(fitted.noise) > 1 else 0
        one = jax.tree.map(jnp.asarray, fitted).at(chosen)
        normals = jax.random.normal(for_weights, self.design.shape)
        child = self._drawn(one, partial(jax.random.gamma, for_noise), normals)
        return self._as_draw(child, self._cells(child), one.shown)

    def sample_many(self, rng: np.random.Generator, count: int) -> Draw:
        fitted, shape = jax.device_get(self._components()), self.design.shape
        weights, noise = rng.standard_normal((count, *shape)), np.empty((count, *shape[:2]))
        chosen = rng.integers(len(fitted.noise), size=count)
        for number in np.unique(chosen):
            gamma = partial(rng.standard_gamma, size=noise[own := chosen == number].shape)
            drawn = self._drawn(fitted.at(number), gamma, weights[own])
            weights[own], noise[own] = drawn.weights, drawn.noise
        child = LinearChild(self.design, weights, noise)
        tables = [np.asarray(tables_at(child, table, self.context)) for table in self.design.block.classes]
        shown = {name: part[chosen] for name, part in fitted.shown.items()}
        return self._as_draw(child, self._floored(np.hstack(tables)), shown)

    def _drawn(
        self, fitted: Components, gamma: Callable[[Array], Array | float], normals: Array
    ) -> LinearChild:
        """Return a draw of one component, or several, given a sampler of Gammas and standard Normals."""
        _, groups, size, targets = self.design.shape
        noise = fitted.noise[:, None] * np.ones(groups)
        if self.design.worth is not None:
            concentration, rate = self._variance_posterior(fitted, self.design.worth)
            noise = (rate / gamma(concentration)) ** 0.5
        # Labels' errors sum to 0. Independent ones lose a share of their variance when rows are normalised.
        shift = noise[..., None, None] * normals * (targets / max(targets - 1, 1)) ** 0.5
        return LinearChild(self.design, roots.weights(fitted.roots, size, shift), noise)

    def _as_draw(self, child: LinearChild, cells: Array, shown: Folded) -> Draw:
        block, lead, rewards = self.design.block, cells.shape[:-1], {}
        for table, start in zip(block.classes, block.edges, strict=False):
            if table.kind == "reward":
                group, _, _, unit = self.design.features(table, table.grid(self.context))
                parts = (
                    cells[..., start : start + table.size],
                    unit * child.noise.reshape(*lead, -1)[..., group],
                )
                shaped = (part.reshape(lead + table.shape) for part in parts)
                rewards[table.signature] = dist.Normal(*shaped, validate_args=False)
        ones = np.ones(len(block.classes))  # a Regression's classes have one value between them
        named = by_class(block, **{name: part * ones for name, part in shown.items()})
        return Draw(cells, rewards or None, self.design.parameters(child.weights, child.noise) | named, child)

    def expected(self) -> LinearChild:
        """Return the model with the expected weights and variances, given the likeliest hyperparameters."""
        fitted, (_, groups, size, _) = self._likeliest(), self.design.shape
        variance = fitted.noise[:, None] ** 2 * np.ones(groups)
        if self.design.worth is not None:
            concentration, rate = self._variance_posterior(fitted, self.design.worth)
            variance = rate / (concentration - 1).clip(0.5)
        return LinearChild(self.design, roots.weights(fitted.roots, size), variance**0.5)

    def mean(self) -> Array:
        cells = self._cells(self.expected())
        return np.asarray(cells, float) if isinstance(self.own["roots"], np.ndarray) else cells

    def variance(self) -> Array:
        keys = jax.random.split(as_key(0), VARIANCE_DRAWS)
        return jax.lax.map(lambda key: self.sample(key).cells, keys).var(0, ddof=1)

    def _cells(self, child: LinearChild) -> Array:
        tables = [table_at(child, table, self.context) for table in self.design.block.classes]
        return self._floored(jnp.concatenate(tables))

    def _floored(self, cells: Array) -> Array:
        return cells if self.design.block.classes[0].kind == "reward" else cells.clip(LEAST_CHANCE)


def grew(before: Array, after: Array) -> Array:
    """Return whether the sum of some counts has passed a power of `GROWTH`."""
    stages = [jnp.floor(jnp.log(count.sum()) / np.log(GROWTH)) for count in (before, after)]
    return stages[0] < stages[1]


def pieces(rows: ObservedRows, order: np.ndarray) -> Iterator[ObservedRows]:
    """Yield some of a host's rows, few enough at a time that their features fit in memory."""
    for start in range(0, len(order), roots.HOST_ROWS):
        yield jax.tree.map(itemgetter(order[start : start + roots.HOST_ROWS]), rows)
