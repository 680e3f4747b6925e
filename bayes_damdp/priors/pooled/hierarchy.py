"""Dirichlet rows around shared bases: the model, its posterior, and draws from that.

For each class, an axis and a ``strength`` are drawn from lists. Each group of rows along that axis has a
base, over next states or over steps (see `Groups`), and a strength of its own from a list::

    base ~ Dirichlet(base_strength * prior)        row ~ Dirichlet(strength * base + floor / width)

Without a floor, a base over next states is expected to be like the class's other groups rather than even.
That step is empirical Bayes. Without it, a state that every row leads to, such as the end of an episode,
loses mass.

An exception's strength is at most 4. All else is inferred as if there were none.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.priors.numerics import Array, add_at, choose, host_dirichlet, namespaces
from bayes_damdp.priors.pooled.exceptions import exception_posterior
from bayes_damdp.priors.pooled.groups import Groups, places, with_tails
from bayes_damdp.priors.pooled.variational import TINY, Counts, bound, like_the_others, log_rising

AT_ONCE = 4_000_000
"""The most numbers in an array while several strengths are tried together."""
NEGLIGIBLE = 1e-12
EXCEPTION_STRENGTH = 4.0


class Fit(NamedTuple):
    """The posterior of everything but the rows, and the evidence of each class.

    Attributes
    ----------
    weights
        By strength, class and axis, the probability of that strength and axis.
    frame
        By strength and group, the probability that its rows follow it rather than its twin.
    tables
        By strength, group and column, what the rows add to the concentration of the base.
    evenness
        By strength, base strength and group, the probability of that base strength.
    prior
        What each base was expected to be.
    exceptional
        By strength and row, the probability of an exception, if there can be any.
    """

    weights: Array
    frame: Array
    tables: Array
    evenness: Array
    prior: Array
    log_evidence: Array
    exceptional: np.ndarray | None = None


class Hierarchy(NamedTuple):
    """The prior: ``log_prior`` is by strength, class and axis."""

    groups: Groups
    strengths: Array
    base_strengths: Array
    floor: Array
    log_prior: np.ndarray

    @classmethod
    def of(
        cls,
        groups: Groups,
        strengths: np.ndarray,
        weights: np.ndarray,
        base_strengths: np.ndarray,
        floor: float = 0,
    ) -> "Hierarchy":
        """Return the prior with ``weights`` on the strengths. Axes and base strengths are equally likely."""
        tried = np.zeros((groups.group_owner.max() + 1, groups.axis.max() + 2))
        tried[groups.group_owner, groups.axis] = 1
        prior = weights[:, None, None] * tried[:, :-1]
        with np.errstate(divide="ignore"):
            log_prior = np.log(prior / prior.sum((0, 2), keepdims=True))
        return cls(groups, strengths, base_strengths, np.array(floor, float), log_prior)

    def model(self, exceptional: np.ndarray) -> jax.Array:
        """Declare the NumPyro model of the rows, and return them padded to one width."""
        groups, (_, classes, axes) = jax.tree.map(jnp.asarray, self.groups), self.log_prior.shape
        chances, numbers = (
            np.exp(np.moveaxis(self.log_prior, 1, 0)).reshape(classes, -1),
            np.arange(len(groups.twin)),
        )
        with numpyro.plate("pooled_classes", classes):
            strength, axis = jnp.divmod(numpyro.sample("strength_and_axis", dist.Categorical(chances)), axes)
        with numpyro.plate("groups", len(numbers)):
            heads = numpyro.sample("frame", dist.Bernoulli(0.5))
            level = numpyro.sample(
                "base_strength", dist.Categorical(logits=jnp.zeros(len(self.base_strengths)))
            )
            concentration = jnp.asarray(self.base_strengths)[level, None] * groups.prior
            bases = numpyro.sample("bases", dist.Dirichlet(jnp.maximum(concentration, TINY)))
        first, second = _ends(numbers, groups.twin)
        followed = numbers == jnp.where(heads[first], first, second)
        bases = jnp.where(groups.axis[:, None] > 0, bases, groups.prior)
        active = followed & (groups.axis == axis[groups.group_owner])
        own = jnp.asarray(self.strengths)[strength[groups.owner]]
        exception = numpyro.sample("exceptional_row", dist.Bernoulli(exceptional).to_event(1))
        weights = (
            active[groups.group] * jnp.where(exception, jnp.minimum(own, EXCEPTION_STRENGTH), own)[:, None]
        )
        concentration = jnp.maximum(self._mixed(bases, weights, self.floor), TINY)
        return numpyro.sample("probabilities", dist.Dirichlet(concentration).to_event(1))

    def fit(self, counts: Counts) -> Fit:
        """Return the posterior given counts, as NumPy or JAX arrays."""
        (xp, special), groups = namespaces(self, counts), self.groups
        if xp is np and not self.floor:
            groups = like_the_others(groups, counts, float(self.base_strengths[-1]))
        size = max(counts.observed.size * groups.group.shape[1], groups.prior.size)
        batches = 1 if xp is jnp else min(-(-size * len(self.strengths) // AT_ONCE), len(self.strengths))
        parts = [
            bound(groups, counts, strengths, self.base_strengths, self.floor)
            for strengths in xp.array_split(self.strengths, batches)
        ]
        tables, evenness, own = map(xp.concatenate, zip(*parts, strict=True))
        other = own[:, groups.twin]
        # A group and its twin each carry half of the evidence that they have between them.
        shares = (xp.logaddexp(own, other) - np.log(2)) / (1 + (groups.twin != xp.arange(len(groups.twin))))
        _, classes, axes = self.log_prior.shape
        totals = add_at(
            groups.group_owner * axes + xp.maximum(groups.axis, 0),
            shares * (groups.axis >= 0),
            classes * axes,
        )
        joint = self.log_prior + totals.reshape(-1, classes, axes)
        evidence = special.logsumexp(joint, axis=(0, 2))
        frame = xp.where(groups.twin == xp.arange(len(groups.twin)), 1, special.expit(own - other))
        return Fit(xp.exp(joint - evidence[:, None]), frame, tables, evenness, groups.prior, evidence)

    def with_exceptions(self, fit: Fit, counts: Counts, exceptional: np.ndarray) -> Fit:
        """Allow for exceptions with these prior probabilities. Each base is taken to be its expectation."""
        if not exceptional.any():
            return fit
        (chance, bases), groups, (row, outcome, observed) = self._expected(fit), self.groups, counts
        linked = groups.group[row]
        at = places(
            bases.shape, len(groups.steps), linked, groups.offset[row], groups.width[row, None], outcome
        )
        base = (chance.sum(0)[linked] * with_tails(bases, len(groups.steps))[at]).sum(1)
        visits = add_at(row, observed[:, 0], len(groups.owner))

        def likelihood(strength: Array | float) -> Array:
            entries = log_rising(np.maximum(strength * base, TINY), observed[:, 0])
            return add_at(row, entries, len(visits)) - log_rising(np.array(strength), visits)

        usual = np.array([likelihood(max(strength, EXCEPTION_STRENGTH)) for strength in self.strengths])
        return fit._replace(
            exceptional=exception_posterior(exceptional, likelihood(EXCEPTION_STRENGTH) - usual)
        )

    def _expected(self, fit: Fit) -> tuple[Array, Array]:
        """Return the probability, by strength, that each group's rows follow its base; and its mean."""
        xp, groups = namespaces(self, fit)[0], self.groups
        chance = fit.weights[:, groups.group_owner, groups.axis] * fit.frame * (groups.axis >= 0)
        share, totals = (chance + TINY) / (chance + TINY).sum(0), fit.tables.sum(-1)
        per_table = (fit.evenness / (self.base_strengths[:, None] + totals[:, None])).sum(1)
        bases = ((share * per_table)[..., None] * fit.tables).sum(0)
        return chance, bases + (share * xp.maximum(1 - per_table * totals, 0)).sum(0)[:, None] * fit.prior

    def concentration(self, fit: Fit, visits: Array | None = None) -> tuple[Array, Array]:
        """Return the rows' expected prior concentration, and 1.

        With each row's ``visits``, both are divided by the posterior's total concentration, so that the first
        plus the second times the counts is the posterior mean.
        """
        (chance, bases), strength = self._expected(fit), self.strengths[:, None]

        def weights(strength: Array) -> tuple[Array, Array | float]:
            share = 1.0 if visits is None else 1 / (strength + self.floor + visits)
            return strength * share, share

        of_base, of_count = weights(strength)
        if fit.exceptional is not None:
            pairs = zip(weights(strength), weights(np.minimum(strength, EXCEPTION_STRENGTH)), strict=True)
            of_base, of_count = (usual + fit.exceptional * (loose - usual) for usual, loose in pairs)
        links = chance[:, self.groups.group]
        scale = (of_count * links.sum(2)).sum(0)[:, None]
        return self._mixed(bases, (of_base[..., None] * links).sum(0), self.floor * scale), scale

    def _mixed(self, bases: Array, weights: Array, floor: Array) -> Array:
        """Return for each row its bases summed with ``weights`` by link, and the floor spread evenly."""
        (xp, _), groups = namespaces(bases, weights), self.groups
        flat, width = with_tails(bases, len(groups.steps)), groups.width[:, None]
        outcome, rows = (
            np.arange(bases.shape[1] if xp is jnp else int(width.max()), dtype=np.int32),
            floor / width,
        )
        for group, offset, weight in zip(groups.group.T, groups.offset.T, weights.T, strict=True):
            if xp is jnp or weight.max() > NEGLIGIBLE:
                at = places(bases.shape, len(groups.steps), group[:, None], offset[:, None], width, outcome)
                rows = rows + weight[:, None] * flat[at]
        return rows * (outcome < width)

    def draw(self, fit: Fit, counts: Counts, rng: np.random.Generator, draws: int) -> "Drawn":
        """Draw from the posterior, on the host."""
        groups, (_, classes, axes) = self.groups, fit.weights.shape
        level, axis = np.divmod(choose(rng, fit.weights.swapaxes(0, 1).reshape(classes, -1), draws), axes)
        numbers = np.arange(len(groups.twin))
        first, second = _ends(numbers, groups.twin)
        heads = rng.random((draws, len(numbers))) < fit.frame[level[:, groups.group_owner], numbers]
        active = (numbers == np.where(heads[:, first], first, second)) & (
            groups.axis == axis[:, groups.group_owner]
        )
        group, draw = np.nonzero(active.T)  # by group, so that those of steps still come first
        bases, learned = fit.prior[group], groups.axis[group] > 0
        own = level[draw, groups.group_owner[group]][learned], group[learned]
        evenness = self.base_strengths[choose(rng, fit.evenness[own[0], :, own[1]], 1)[0]]
        bases[learned] = host_dirichlet(rng, evenness[:, None] * bases[learned] + fit.tables[own])
        slots, steps = np.zeros(active.shape, np.intp), int((group < len(groups.steps)).sum())
        slots[draw, group] = np.arange(len(group))
        link = np.arange(len(groups.owner)), active[:, groups.group].argmax(-1)
        slot, width = np.take_along_axis(slots, np.asarray(groups.group[link]), 1), groups.width[:, None]
        outcome, strength = np.arange(int(width.max())), self.strengths[level]
        at = places(bases.shape, steps, slot[..., None], groups.offset[link][..., None], width, outcome)
        rows = with_tails(bases * strength[draw, groups.group_owner[group], None], steps).take(at)
        if fit.exceptional is not None:
            levels = level[:, groups.owner]
            exceptions = rng.random(levels.shape) < fit.exceptional[levels, link[0]]
            rows[exceptions] *= np.minimum(EXCEPTION_STRENGTH / self.strengths[levels[exceptions], None], 1)
        if self.floor:
            rows += self.floor / width
        rows *= (rows > NEGLIGIBLE) & (outcome < width)  # a Gamma draw is quick where its shape is 0
        rows[:, counts.row[:, None], counts.outcome] += counts.observed
        by_step = add_at(groups.owner, 1.0 * (slot < steps), classes) / np.maximum(
            np.bincount(groups.owner, None, classes), 1
        )
        return Drawn(host_dirichlet(rng, rows), strength, axis, by_step)

    def log_density(self, strength: np.ndarray, axis: np.ndarray | int) -> np.ndarray:
        """Return the log prior probability of drawn strengths and axes, by draw and class."""
        return self.log_prior[self.strengths.searchsorted(strength), np.arange(strength.shape[1]), axis]


class Drawn(NamedTuple):
    """By draw: the padded rows; and each class's strength, axis, and share of rows that follow steps."""

    rows: np.ndarray
    strength: Array
    axis: np.ndarray
    by_step: Array


def _ends(group: Array, twin: Array) -> tuple[Array, Array]:
    xp, _ = namespaces(group, twin)
    return xp.minimum(group, twin), xp.maximum(group, twin)
