"""`Drifting` on a conjugate prior over tables."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.model import Observations
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw, as_draw, by_class
from bayes_damdp.priors.drift.discounting import Discounting
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, Array, add_at, namespaces
from bayes_damdp.priors.protocol import Traits, traits_of
from bayes_damdp.priors.rows import Folded, ObservedRows, times
from bayes_damdp.priors.statistics import Statistics
from bayes_damdp.priors.tables.categorical import ListedRewards
from bayes_damdp.priors.tables.dirichlet import Dirichlet
from bayes_damdp.priors.tables.normal import Normal, NormalInverseGamma

type Conjugate = Dirichlet | NormalInverseGamma | Normal | ListedRewards

CONJUGATE = Dirichlet, NormalInverseGamma, Normal, ListedRewards
FEW_VISITS = 20
AT_ONCE = 4096
"""The host folds this many observations in one call, so that any log needs one compilation."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Forgetting:
    """`Drifting` bound to a block.

    Attributes
    ----------
    own
        By entry: the `Statistics` under each rate, as they stood at the ``last`` visit to its row; the log
        probability that the first rate gave its observations, ``evidence``; and each rate's ``lead`` on that.
        If it ``learns_noise``: the ``previous`` reward, the ``visits``, and the summed squared ``changes``.
    time
        When the tables are wanted.
    """

    block: Block = field(metadata={"static": True})
    base: Conjugate
    rates: Array
    log_weights: Array
    learns_noise: bool = field(metadata={"static": True})
    own: Folded | None = None
    time: Array | float = 0.0

    @property
    def traits(self) -> Traits:
        text = "drift is followed by discounting old observations"
        text += ", in tables that ignore the context" * bool(self.block.classes[0].context)
        return Traits(values=traits_of(self.base).values, folds="entries", timed=True, approximation=text)

    def model(self, observations: Observations | ObservedRows) -> Array:
        """Declare the base's model with discounted observations. Without times, nothing is forgotten."""
        seen = Observations(observations.cell, observations.value)
        if (time := times(observations)) is None:
            return self.base.model(seen)
        classes = np.arange(len(self.block.classes))
        with numpyro.plate("classes", len(classes)):
            level = numpyro.sample("forgetting", dist.Categorical(logits=self.log_weights))
            # A rate is judged by its predictions, and not by the evidence of what it has kept.
            numpyro.factor(
                "predictions", jnp.asarray(self._log_joint() - self._kept_evidence())[classes, level]
            )
        rate = jnp.asarray(self.rates)[level][self._owner[observations.cell]]
        with Discounting(jnp.exp(-rate * jnp.maximum(self.time - time, 0))):
            return self._base.model(seen)

    def _kept_evidence(self) -> Array:
        """Return by class and rate the log evidence of the discounted statistics, as `_log_joint` counts."""
        first = add_at(self._owner, (self.own or self.empty())["evidence"], len(self.block.classes))
        evidence = self.log_weights - first[:, None]
        for number, level in np.ndindex(evidence.shape):
            seen = self._seen(0 * self._owner + level, self._owner == number)
            evidence[number, level] += self._base.log_evidence(seen)
        return evidence

    def empty(self) -> Folded:
        shape = self.block.size, len(self.rates)
        own: Folded = {name: np.zeros(shape) for name in ("count", "lead")}
        if isinstance(self.base, ListedRewards):
            own["histogram"] = np.zeros((*shape, len(self.base.values)))
        elif not isinstance(self.base, Dirichlet):
            own |= {name: np.zeros(shape) for name in ("mean", "squares")}
        by_entry = "last", "evidence", *("previous", "visits", "changes") * self.learns_noise
        return own | {name: np.zeros(self.block.size) for name in by_entry}

    def fold(self, own: Folded, rows: ObservedRows) -> Folded:
        parts = rows.cell, rows.value, rows.time
        if isinstance(rows.cell, jax.Array):
            return _fold(self.base, self.rates, own, *parts)
        order = np.flatnonzero(rows.cell >= 0)
        order = order[np.argsort(rows.time[order], kind="stable")]
        with jax.enable_x64(True):
            for start in range(0, len(order), AT_ONCE):
                some = (part[order[start : start + AT_ONCE]] for part in parts)
                padded = (np.pad(part, (0, AT_ONCE - len(part)), constant_values=-1) for part in some)
                own = _fold(self.base, self.rates, own, *padded)
            return jax.device_get(own)

    def given(self, own: Folded, time: Array) -> Self:
        return replace(self, own=own, time=time)

    def update(self, statistics: Statistics) -> Self:
        """Return the prior as it is: its own statistics came with `given`."""
        return self

    def sample(self, key: jax.Array) -> Draw:
        for_rate, for_tables = jax.random.split(key)
        level = jax.random.categorical(for_rate, self._log_joint())
        draw = as_draw(self._posterior(level[self._owner]).sample(for_tables))
        return draw._replace(parameters=by_class(self.block, forgetting_rate=jnp.asarray(self.rates)[level]))

    def mean(self) -> Array:
        return reduce(add, (chance * posterior.mean() for chance, posterior in self._mixture()))

    def variance(self) -> Array:
        mean = self.mean()
        return reduce(
            add, (chance * (one.variance() + (one.mean() - mean) ** 2) for chance, one in self._mixture())
        )

    def log_evidence(self, statistics: Statistics) -> float:
        """Return the log probability of each observation given those before it; without times, the base's."""
        if self.own is None:
            return self.base.log_evidence(statistics)
        return float(self.own["evidence"].sum() + namespaces()[1].logsumexp(self._log_joint(), 1).sum())

    def log_prior(self, draw: Draw) -> np.ndarray:
        return self.base.log_prior(draw)

    @property
    def _base(self) -> Conjugate:
        return _with_noise(self.base, self.own or {})

    @property
    def _owner(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.block.classes), dtype=np.int32), np.diff(self.block.edges))

    def _log_joint(self) -> Array:
        """Return by class and rate the log posterior probability, up to a constant."""
        lead = (self.own or self.empty())["lead"]
        return self.log_weights + add_at(self._owner, lead.T, len(self.block.classes)).T

    def _mixture(self) -> list[tuple[Array, Conjugate]]:
        chances = namespaces(self)[1].softmax(self._log_joint(), axis=1)[self._owner]
        return [(chance, self._posterior(0 * self._owner + level)) for level, chance in enumerate(chances.T)]

    def _posterior(self, level: Array) -> Conjugate:
        return self._base.update(self._seen(level))

    def _seen(self, level: Array, weight: Array | float = 1.0) -> Statistics:
        """Return the statistics now, if each entry forgets at the rate with that position."""
        xp, own = namespaces(self, level)[0], self.own or self.empty()
        kept = weight * xp.exp(-xp.asarray(self.rates)[level] * xp.maximum(self.time - own["last"], 0))
        seen = {name: xp.asarray(own[name])[np.arange(len(level)), level] for name in _fields(own)}
        return Statistics(**dict.fromkeys(Statistics._fields) | _aged(seen, kept))


def _with_noise(base: Conjugate, own: Mapping[str, Array]) -> Conjugate:
    """Return the base that expects at most twice the noise that successive rewards show, if it learns that.

    This is von Neumann's estimate, which a moving mean hardly enters, with a margin while it rests on few.
    A reward that has never varied may yet, and keeps the base. The mean's prior gets no narrower.
    """
    if "changes" not in own or not isinstance(base, NormalInverseGamma):
        return base
    xp = namespaces(own)[0]
    pairs = xp.maximum(own["visits"] - 1, 1)
    variance = own["changes"] / (2 * pairs) * (1 + FEW_VISITS / pairs)
    share = xp.where(variance > 0, xp.clip(4 * variance / base.scale**2, 1e-20, 1), 1)
    return base._replace(
        scale=base.scale * share**0.5, strength=base.strength * share * xp.maximum(share, 0.1)
    )


def _fields(own: Folded) -> list[str]:
    return [name for name in Statistics._fields if name in own]


def _aged(seen: Folded, kept: Array) -> Folded:
    """Return statistics in which every observation has a share of its weight. A mean stays as it is."""
    shares = {"count": kept, "mean": 1, "squares": kept, "histogram": kept[..., None]}
    return {name: part * shares[name] for name, part in seen.items()}


@jax.jit
def _fold(base: Conjugate, rates: Array, own: Folded, cells: Array, values: Array, moments: Array) -> Folded:
    """Score and count observations one after another. Only the row that is visited is brought up to date."""
    width = base.concentration[0].shape[1] if isinstance(base, Dirichlet) else 1

    def step(own: Folded, observation: tuple[Array, Array, Array]) -> tuple[Folded, None]:
        cell, value, time = observation
        row, outcome = jnp.divmod(jnp.maximum(cell, 0), width)
        old = {name: jax.lax.dynamic_slice_in_dim(part, row * width, width) for name, part in own.items()}
        last, hit = old["last"].max(), jnp.arange(width) == outcome
        seen = _aged(
            {name: old[name] for name in _fields(own)}, jnp.exp(-rates * jnp.maximum(time - last, 0))
        )
        score, seen = _scored(_with_noise(_of_row(base, row), old), hit, value, seen)
        telling = hit
        if "changes" in own:
            # A reward that never varies flatters the longest memory, and would hide a change in the others.
            telling &= (old["changes"] > 0) | (old["visits"] < 2)
            change = (old["visits"] > 0) * (value - old["previous"]) ** 2
            seen |= {"previous": value, "visits": old["visits"] + 1, "changes": old["changes"] + change}
        new = seen | {
            "last": jnp.full(width, jnp.maximum(time, last)),
            "evidence": old["evidence"] + hit * score[0],
            "lead": old["lead"] + telling[:, None] * (score - score[0]),
        }
        kept = {name: jnp.where(cell >= 0, new[name], old[name]).astype(own[name].dtype) for name in own}
        return {
            name: jax.lax.dynamic_update_slice_in_dim(own[name], kept[name], row * width, 0) for name in own
        }, None

    return jax.lax.scan(step, own, (cells, values, moments))[0]


def _of_row(base: Conjugate, row: Array) -> Conjugate:
    if isinstance(base, ListedRewards):
        return base._replace(concentration=base.concentration[row])
    return jax.tree.map(lambda part: part[row], base)


def _scored(base: Conjugate, hit: Array, value: Array, seen: Folded) -> tuple[Array, Folded]:
    """Return by rate an observation's log predictive density, and its row's statistics with it counted."""
    count = seen["count"] + hit[:, None]
    if isinstance(base, Dirichlet):
        weights = base.concentration[0][:, None] + seen["count"]
        return _log_share((hit[:, None] * weights).sum(0), weights.sum(0)), {"count": count}
    if isinstance(base, ListedRewards):
        paid = jnp.arange(len(base.values)) == jnp.abs(base.values - value).argmin()
        weights, histogram = base.concentration + seen["histogram"][0], seen["histogram"] + paid
        return _log_share((paid * weights).sum(1), weights.sum(1)), {"count": count, "histogram": histogram}
    known = base.update(Statistics(**seen, histogram=None))
    if isinstance(known, Normal):
        score = jax.scipy.stats.norm.logpdf(value, known.loc, jnp.hypot(known.scale, known.noise))
    else:
        score = _log_student(
            value, 2 * known.shape, known.loc, known.scale * jnp.sqrt((1 + 1 / known.strength) / known.shape)
        )
    mean = seen["mean"] + (value - seen["mean"]) / count
    return score[0], {
        "count": count,
        "mean": mean,
        "squares": seen["squares"] + seen["count"] / count * (value - seen["mean"]) ** 2,
    }


def _log_share(part: Array, whole: Array) -> Array:
    return jnp.log(jnp.maximum(part / whole, SMALLEST_PROBABILITY))


def _log_student(value: Array, freedom: Array, loc: Array, scale: Array) -> jax.Array:
    """Return Student's log density. Its ratio of Gammas cancels badly in float32, so a series takes over."""
    half, gammaln = freedom / 2, jax.scipy.special.gammaln
    exact = gammaln(half + 0.5) - gammaln(half) - jnp.log(half) / 2
    ratio = jnp.where(half < 20, exact, 1 / (192 * half**3) - 1 / (8 * half))
    return (
        ratio
        - jnp.log(scale * (2 * jnp.pi) ** 0.5)
        - (half + 0.5) * jnp.log1p(((value - loc) / scale) ** 2 / freedom)
    )
