"""`Drifting` on a regression: `Smooth`, or a `Regression` on real inputs.

Under each rate, all weights halve whenever the time passes a multiple of that rate's half-life. Between two
halvings, the observations' predictive densities multiply to a ratio of marginal likelihoods. So it is enough
to note what each halving takes from the `roots.misfit`, and no observation is scored singly. The noise is
learned from all the errors of prediction, as in West and Harrison's discounted dynamic linear models.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from operator import itemgetter
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.model import Observations
from bayes_damdp.priors.draw import Draw
from bayes_damdp.priors.drift.discounting import Discounting
from bayes_damdp.priors.numerics import Array, add_at, namespaces, only_if, while_loop
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.rows import Folded, ObservedRows, times
from bayes_damdp.priors.smooth import roots
from bayes_damdp.priors.smooth.conjugate import BasisRegression, Components, grew, pieces
from bayes_damdp.priors.smooth.design import Design, LinearChild

BY_RATE = "recent", "halvings", "forgotten", "pair"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class ForgettingRegression(BasisRegression):
    """A `BasisRegression` that forgets.

    Attributes
    ----------
    own
        The ``roots`` and the ``count`` of all the data. Then, by rate: the roots of the weighted data,
        ``recent``; the ``halvings`` so far; the two parts of the misfit that these have ``forgotten``, by
        class, group and pair of the `Hyperprior`; and each class's likeliest ``pair``.
    """

    rates: Array = field(kw_only=True)
    log_weights: Array = field(kw_only=True)

    @classmethod
    def wrapping(cls, base: BasisRegression, rates: np.ndarray, log_weights: np.ndarray) -> Self:
        prior = cls(base.design, {}, rates=rates, log_weights=log_weights)
        return replace(prior, own=prior.empty())

    @staticmethod
    def numbers(design: Design) -> int:
        """Return how many numbers each rate needs."""
        *groups, size, targets = design.shape
        return prod(groups) * ((size + targets) ** 2 + 2 * len(design.hyperprior.log_chances))

    @property
    def traits(self) -> Traits:
        remarks = "drift is followed by discounting old observations", super().traits.approximation
        return Traits(timed=True, approximation="; ".join(filter(None, remarks)))

    @property
    def _uncertain(self) -> bool:
        return True

    def empty(self) -> Folded:
        own, chances = BasisRegression.of(self.design).own, self.design.hyperprior.log_chances
        (classes, groups, *_), rates = self.design.shape, len(self.rates)
        return {
            "roots": own["roots"],
            "count": own["count"],
            "recent": np.zeros((rates, *own["roots"].shape)),
            "halvings": np.zeros(rates),
            "forgotten": np.zeros((rates, 2, classes, groups, len(chances))),
            "pair": np.full((rates, classes), chances.argmax(), np.int32),
        }

    def fold(self, own: Folded, rows: ObservedRows) -> Folded:
        if not isinstance(rows.cell, np.ndarray):
            return self._folded(own, rows)
        order = np.flatnonzero(rows.cell >= 0)
        for some in pieces(rows, order[np.argsort(rows.time[order], kind="stable")]):
            own = self._folded(own, some)
        return own

    def _folded(self, own: Folded, new: ObservedRows) -> Folded:
        xp, (group, rows) = namespaces(new)[0], self._regression_rows(new)
        whole = self._added(own, group, rows)
        # A loop moves on to the next time. A host's next piece may be of the same episode, so `given` does.
        until = xp.where(group >= 0, new.time + (xp is jnp), 0).max(initial=0)
        retune = xp is np or grew(own["count"], whole["count"])

        def under_one(rate: Array, one: Folded) -> Folded:
            due = _halvings(rate, new.time)

            def count_and_halve(carry: tuple[Folded, Array]) -> tuple[Folded, Array]:
                one, left = carry
                now = left & (due <= one["halvings"])
                one = one | {"recent": roots.extended(one["recent"], xp.where(now, group, -1), rows)}
                left = left & ~now
                halvings = xp.where(left, due, _halvings(rate, until)).min(initial=np.inf)
                wanted = (halvings > one["halvings"]) | (retune & ~left.any())
                return only_if(wanted, partial(self._halved, whole, halvings), one), left

            return while_loop(lambda carry: carry[1].any(), count_and_halve, (one, group >= 0))[0]

        return self._under_each_rate(under_one, whole)

    def _under_each_rate(self, change: Callable[[Array, Folded], Folded], own: Folded) -> Folded:
        each = self.rates, {name: own[name] for name in BY_RATE}
        if isinstance(own["roots"], jax.Array):
            return own | jax.lax.map(lambda one: change(*one), each)
        changed = (change(*jax.tree.map(itemgetter(level), each)) for level in range(len(self.rates)))
        return own | jax.tree.map(lambda *parts: np.stack(parts), *changed)

    def _halved(self, whole: Folded, halvings: Array, one: Folded) -> Folded:
        """Return one rate's statistics after so many halvings in all, with the likeliest pairs as of now."""
        xp = namespaces(one)[0]
        halvings = xp.maximum(halvings, one["halvings"])
        weight = 0.5 ** (halvings - one["halvings"])
        misfit = self._misfit(one["recent"], xp.stack([xp.ones_like(weight), weight]))
        total = one["forgotten"] + misfit[:, 0]
        return {
            "recent": one["recent"] * weight**0.5,
            "halvings": halvings,
            "forgotten": total - misfit[:, 1],
            "pair": self._by_pair(whole, total).argmax(-1).astype(np.int32),
        }

    def _misfit(self, data: Array, weight: Array | float = 1.0) -> Array:
        """Return the two parts of `roots.misfit` along a first axis, with the pairs along the last."""
        xp, prior = namespaces(data)[0], self.design.hyperprior
        return prior.by_pair(lambda sds: xp.stack(roots.misfit(data, sds, prior.noises, weight)), xp)

    def _by_pair(self, whole: Folded, misfit: Array) -> Array:
        """Return the log density of each class's data together with each pair, given one rate's misfit."""
        prior = self.design.hyperprior
        return self._log_evidence(whole, misfit[0], misfit[1], prior.noise_by_pair) + prior.log_chances

    def given(self, own: Folded, time: Array) -> Self:
        def caught_up(rate: Array, one: Folded) -> Folded:
            halvings = _halvings(rate, time)
            return only_if(halvings > one["halvings"], partial(self._halved, own, halvings), one)

        if isinstance(own["roots"], np.ndarray):  # a loop's are up to date
            own = self._under_each_rate(caught_up, own)
        return replace(self, own=own, fitted=None)

    def _log_joint(self, own: Folded) -> Array:
        """Return the log density of each class's data together with each rate and, within that, each pair."""
        each = zip(own["forgotten"], own["recent"], self.log_weights, strict=True)
        return np.hstack(
            [self._by_pair(own, old + self._misfit(data)) + weight for old, data, weight in each]
        )

    def _under(self, level: Array, pair: Array) -> tuple[Components, Array]:
        """Return the posterior given each class's rate and pair, and its `_log_joint`. Axes may lead."""
        xp, hyperprior = namespaces(self.own, level)[0], self.design.hyperprior
        classes, chosen = np.arange(self.design.shape[0]), hyperprior.at(pair)
        fitted = self._component(xp.asarray(self.own["recent"])[level, classes], chosen)
        forgotten = xp.asarray(self.own["forgotten"])[level, :, classes, :, pair]
        squares, determinants = roots.misfit_of_posterior(fitted.roots, chosen["scales"])
        total = (squares + forgotten[..., 0, :])[..., None], (determinants + forgotten[..., 1, :])[..., None]
        joint = self._log_evidence(self.own, *total, chosen["noise"][..., None, None])[..., 0]
        joint += xp.asarray(hyperprior.log_chances)[pair] + xp.asarray(self.log_weights)[level]
        shown = {"forgetting_rate": xp.asarray(self.rates)[level]}
        return fitted._replace(squares=fitted.squares + forgotten[..., 0, :], shown=shown), joint

    def _given(self, choice: np.ndarray) -> Components:
        return self._under(*divmod(choice, len(self.design.hyperprior.log_chances)))[0]

    def _choosing(self, choose: Callable[[Array], Array]) -> Components:
        """Return the posterior under the rates that a function of their log chances, by class, chooses."""
        levels = np.indices(self.own["pair"].shape)[0]
        each, joint = self._under(levels, self.own["pair"])
        return each.at((choose(joint.T), np.arange(joint.shape[1])))

    def _likeliest(self) -> Components:
        return self._choosing(lambda joint: joint.argmax(1))

    def sample(self, key: jax.Array) -> Draw:
        if len((fitted := self._components()).noise) == 1:
            fitted = self._choosing(partial(jax.random.categorical, jax.random.fold_in(key, 0))).at(None)
        return BasisRegression.sample(replace(self, fitted=fitted), key)

    def model(self, observations: Observations | ObservedRows) -> Array:
        """Declare the regression with discounted observations. Without times, nothing is forgotten."""
        if (time := times(observations)) is None:
            return super().model(observations)
        design, hyperprior = self.design, self.design.hyperprior
        classes, groups, _, targets = design.shape
        with numpyro.plate("classes", classes):
            level = numpyro.sample("forgetting", dist.Categorical(logits=self.log_weights))
            pair = numpyro.sample("hyperparameters", dist.Categorical(logits=hyperprior.log_chances))
        chosen = hyperprior.at(jnp.asarray(pair))
        noise = chosen["noise"][:, None] * self._noise_factor()
        sds = noise[..., None, None] * chosen["scales"][:, None, :, None] * np.ones(targets)
        child = LinearChild(design, numpyro.sample("weights", dist.Normal(0, sds).to_event(4)), noise)
        inputs = observations.inputs if isinstance(observations, ObservedRows) else None
        group = design.observed(observations.cell, inputs).group
        own = jnp.asarray(level)[group // groups]
        ages = jnp.asarray(self.own["halvings"])[own] - _halvings(jnp.asarray(self.rates)[own], time)
        weight = 0.5 ** jnp.maximum(ages, 0)
        # What was forgotten still counts for the rate, the hyperparameters and the noise.
        old = jnp.asarray(self.own["forgotten"])[level, :, np.arange(classes), :, pair][..., None]
        lost = add_at(group, 1 - weight, classes * groups).reshape(classes, groups)
        known = roots.log_evidence(old[:, 0], old[:, 1], lost, noise[..., None], targets, None)
        numpyro.factor("predictions", known.sum() - lost.sum() * np.log(design.unit or 1))
        with Discounting(weight):
            return self._observing(child, observations)


def _halvings(rate: Array, time: Array) -> Array:
    return rate * time // np.log(2)
