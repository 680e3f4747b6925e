"""Tables that follow a linear model of features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bayes_damdp.errors import InputError
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import Draw, Labelled
from bayes_damdp.priors.linear import Linear
from bayes_damdp.priors.numerics import SMALLEST_PROBABILITY, namespaces
from bayes_damdp.priors.protocol import Prior
from bayes_damdp.priors.statistics import Statistics, pool
from bayes_damdp.structure import Observations, TableClass, arrays
from bayes_damdp.structure.layout import Axis

# Student's t with more degrees of freedom differs by under 2e-4, and float32 computes it less well than that.
MOST_FREEDOM = 1000.0


class Regression(NamedTuple):
    """A reward, or the reading that a next state is binned from, is linear in features, with Normal noise.

    ``number = offset + features @ coefficients + noise``. All the classes that one `Regression` covers
    share its coefficients, so one observation informs every cell. A context is a reward's (state, action)
    or a transition's parents. A next state that comes without its reading counts as the middle of its
    bin, which is an approximation.

    Parameters
    ----------
    features
        A function from a context to a list of numbers, or to a dict of them by name. The context is a dict
        of labels by axis name, with the class's key at ``"class"``. Or an array with the features along
        one more axis than the contexts have, or such an array by class key.
    offset
        What is expected without the features, such as a simulator's prediction: a number, an array over
        the contexts, either by class key, or a function of the context.
    scale
        The prior standard deviation of the coefficients, or of each, when the noise is ``noise``. The
        default is three times the noise, which suits features of order 1.
    noise
        The noise's standard deviation, in the same forms as ``offset``. The default is a third of the
        width of ``reward_range`` or of the bins.
    shape
        Half the number of observations that ``noise`` is worth; one factor on it is learned for all
        contexts. None if it is known.
    strength
        If given, each context departs from the linear model, which is worth this many of the context's
        own observations. Enough data then overrules wrong features.
    loc
        The prior mean of the coefficients, or of each.
    names
        The features' names, for ArviZ.

    Examples
    --------
    >>> prior = Regression(lambda at: {"base": 1, "effort": at["action"], "wear": at["state"]})
    """

    features: Any
    offset: Any = 0.0
    scale: Any = None
    noise: Any = None
    shape: Any = 2.0
    strength: Any = None
    loc: Any = 0.0
    names: Any = None

    @property
    def shares(self) -> bool:
        return True

    def plain(self, classes: Sequence[TableClass]) -> "Regression":
        """Return the same prior on these classes, with arrays in place of functions."""
        contexts, names = Block(classes).contexts().classes if classes else (), self.names

        def tabulate(function: Any, what: str) -> Any:
            nonlocal names
            if not callable(function):
                return function
            tables = {}
            for table in contexts:
                axes = [axis.name for axis in table.axes]
                rows = [
                    function({"class": table.key, **dict(zip(axes, labels, strict=True))})
                    for labels in product(*(axis.labels for axis in table.axes))
                ]
                if isinstance(rows[0], Mapping):
                    names = names or list(rows[0])
                    if any(row.keys() != set(names) for row in rows):
                        raise InputError(f"every context of class {table.key!r} needs the features {names}")
                    rows = [[row[name] for name in names] for row in rows]
                values = arrays.numbers(rows, f"the {what} of class {table.key!r}")
                tables[table.key] = values.reshape((*table.shape, *values.shape[1:]))
            return tables

        tabulated = {name: tabulate(getattr(self, name), name) for name in ("features", "offset", "noise")}
        return self._replace(**tabulated, names=names)

    def bind(self, block: Block) -> Prior:
        first, contexts, given = block.classes[0], block.contexts(), self.plain(block.classes)
        for table in block.classes:
            if table.kind != first.kind:
                raise InputError("rewards and transitions each need a Regression of their own")
            if not table.measured:
                raise InputError(
                    f"a Regression needs numeric next states, but the nodes of class {table.key!r} do not "
                    "all have the same 'bins'. Give them bins, or give the class another prior in by_class"
                )
        where = f"the features of class {first.key!r}"
        size = arrays.numbers(block.entry(given.features, first, "features"), where).shape[-1:]
        if size in ((), (0,)):
            raise InputError(f"{where} must be a list of at least one number per context")
        features = contexts.spread(given.features, "features", last=size)
        usual = {table.key: _usual_noise(table) for table in block.classes} if given.noise is None else None
        noise = contexts.spread(usual or given.noise, "noise", positive=True)
        loc = _per_feature(self.loc, "loc", size)
        scale = _per_feature(3 * noise.max() if self.scale is None else self.scale, "scale", size)
        shape = None if self.shape is None else arrays.numbers(self.shape, "the shape of a Regression", ())
        if (scale <= 0).any() or (shape is not None and shape <= 0):
            raise InputError("the scale and the shape of a Regression must be positive")
        names = tuple(range(*size) if given.names is None else given.names)
        if (len(names),) != size:
            raise InputError(f"the Regression has {len(names)} names for {size[0]} features")
        slack = (
            None if self.strength is None else 1 / contexts.spread(self.strength, "strength", positive=True)
        )
        linear = Linear(
            features * scale / noise[:, None],
            np.zeros(size),
            np.eye(*size),
            shape,
            None if shape is None else np.ones(()),
            slack,
        )
        origin = contexts.spread(given.offset, "offset") + features @ loc
        parts = linear, origin, noise, loc, scale, Axis("feature", names)
        return LinearRewards(*parts) if first.kind == "reward" else LinearStates(*parts, _bins(block, noise))


@dataclass(frozen=True, eq=False)
class _Regressed:
    """A `Linear` model in the user's units: a context's expected number is ``origin + unit * level``."""

    linear: Linear
    origin: Any
    unit: Any
    loc: Any
    scale: Any
    features: Axis = field(metadata={"static": True})

    def numbers(self, statistics: Statistics) -> Statistics:
        """Return the statistics of the numbers seen in each context."""
        raise NotImplementedError

    def update(self, statistics: Statistics) -> Self:
        return replace(self, linear=self.linear.update(self._standard(statistics)))

    def log_prior(self, draw: Draw) -> np.ndarray:
        weights = (draw.parameters["coefficients"].values - self.loc) / self.scale
        noise = draw.parameters.get("noise_factor", np.ones(len(weights)))
        level = (draw.parameters.get("expected_reading", draw.cells) - self.origin) / self.unit
        return self.linear.log_prior(level, noise, weights)

    def _standard(self, statistics: Statistics) -> Statistics:
        seen = self.numbers(statistics)
        return seen._replace(mean=(seen.mean - self.origin) / self.unit, squares=seen.squares / self.unit**2)

    def _observe(self, context: Any, value: Any) -> tuple[Any, Any]:
        level, noise = self.linear.model()
        mean, sd = self.origin + self.unit * level, jnp.asarray(self.unit) * noise
        numpyro.sample("observed", dist.Normal(mean[context], sd[context]), obs=value)
        return mean, sd

    def _draw(self, key: jax.Array) -> tuple[Any, Any, dict[str, Any]]:
        level, noise, weights = self.linear.sample(key)
        parameters = {"coefficients": Labelled(self.loc + self.scale * weights, (self.features,))}
        parameters |= {} if self.linear.shape is None else {"noise_factor": noise}
        return self.origin + self.unit * level, self.unit * noise, parameters

    def _expected(self) -> Any:
        return self.origin + self.unit * self.linear.level(self.linear.centre)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearRewards(_Regressed):
    """A `Regression` bound to rewards."""

    def numbers(self, statistics: Statistics) -> Statistics:
        return statistics

    def model(self, observations: Observations) -> jax.Array:
        return self._observe(*observations)[0]

    def sample(self, key: jax.Array) -> Draw:
        mean, sd, parameters = self._draw(key)
        return Draw(mean, dist.Normal(mean, sd, validate_args=False), parameters)

    def mean(self) -> Any:
        return self._expected()

    def variance(self) -> Any:
        (xp, _), linear = namespaces(self), self.linear
        noise = 1 if linear.shape is None else linear.rate / xp.maximum(linear.shape - 1, 0)
        return self.unit**2 * linear.spread() * noise

    def log_evidence(self, statistics: Statistics) -> float:
        return float(
            self.linear.log_evidence(self._standard(statistics)) - statistics.count @ np.log(self.unit)
        )


class Bins(NamedTuple):
    """For each cell of a transition block: its context, its bin's edges, and the bin's middle."""

    context: Any
    low: Any
    high: Any
    middle: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LinearStates(_Regressed):
    """A `Regression` bound to transitions whose next states are bins of a reading.

    It has no ``log_evidence``: a density of readings cannot be compared with a probability of states.
    """

    bins: Bins

    def numbers(self, statistics: Statistics) -> Statistics:
        xp, _ = namespaces(self, statistics)
        unread = xp.isnan(statistics.mean)
        filled = statistics._replace(
            mean=xp.where(unread, self.bins.middle, statistics.mean),
            squares=xp.where(unread, 0, statistics.squares),
        )
        return pool(filled, self.bins.context, len(self.origin))

    def model(self, observations: Observations) -> jax.Array:
        cell, reading = observations
        reading = jnp.where(jnp.isnan(reading), jnp.asarray(self.bins.middle)[cell], reading)
        return self._binned(*self._observe(jnp.asarray(self.bins.context)[cell], reading))

    def sample(self, key: jax.Array) -> Draw:
        mean, sd, parameters = self._draw(key)
        return Draw(self._binned(mean, sd), None, parameters | {"expected_reading": mean})

    def mean(self) -> Any:
        linear = self.linear
        sd = self.unit * (1 + linear.spread()) ** 0.5
        if linear.shape is None:
            return self._binned(self._expected(), sd)
        return self._binned(self._expected(), sd * (linear.rate / linear.shape) ** 0.5, 2 * linear.shape)

    def _binned(self, mean: Any, sd: Any, freedom: Any = None) -> Any:
        """Return each bin's probability under a Normal, or under Student's t."""
        xp, special = namespaces(self, mean)
        edges = xp.stack([self.bins.low, self.bins.high])
        ends = (xp.where(xp.isinf(edges), 0, edges) - mean[self.bins.context]) / sd[self.bins.context]
        ends = xp.where(xp.isinf(edges), xp.sign(edges) * 1e15, ends)
        # Each tail is measured from its own side, where it is a small number rather than 1 minus one.
        if freedom is None:
            tails = special.ndtr(-xp.abs(ends))
        else:
            freedom = freedom if xp is np else xp.minimum(freedom, MOST_FREEDOM)
            tails = special.betainc(freedom / 2, 0.5, freedom / (freedom + ends**2)) / 2
        straddles = (ends[0] < 0) & (ends[1] > 0)
        inside = xp.where(straddles, 1 - tails[0] - tails[1], xp.abs(tails[1] - tails[0]))
        return xp.maximum(inside, SMALLEST_PROBABILITY)


def _per_feature(value: Any, name: str, size: tuple[int, ...]) -> np.ndarray:
    array = arrays.numbers(value, f"the {name} of a Regression")
    if array.shape not in ((), size):
        raise InputError(
            f"the {name} of a Regression must be one number, or one for each of {size[0]} features"
        )
    return np.broadcast_to(array, size)


def _usual_noise(table: TableClass) -> float:
    ends = table.reward_range or table.bins
    if ends is None or len(ends) < 2:
        raise InputError(
            f"class {table.key!r} has too few bins to take a scale from: give the Regression a noise"
        )
    return (ends[-1] - ends[0]) / 3


def _bins(block: Block, noise: np.ndarray) -> Bins:
    edges = {table.key: np.r_[-np.inf, table.bins, np.inf] for table in block.classes}
    low, high = (
        np.concatenate([np.resize(edges[table.key][ends], table.size) for table in block.classes])[block.kept]
        for ends in (slice(-1), slice(1, None))
    )
    context = np.cumsum(np.isinf(low), dtype=np.int32) - 1
    # An open bin is taken to be as wide as its neighbour or, failing that, as the noise.
    width = high - low
    width = np.where(np.isinf(low), np.roll(width, -1), np.where(np.isinf(high), np.roll(width, 1), width))
    width = np.where(np.isinf(width), noise[context], width)
    middle = np.where(np.isinf(low), high - width / 2, low + width / 2)
    return Bins(context, low, high, np.where(np.isinf(middle), 0, middle))
