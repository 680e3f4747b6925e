"""Tables that follow a linear model of features."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple, cast

import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.model import Axis, TableClass, arrays
from bayes_damdp.model.functions.inputs import MissingInput
from bayes_damdp.priors.bins import Bins
from bayes_damdp.priors.block import Block, Numbers, Parameter, fits
from bayes_damdp.priors.limits import check_size
from bayes_damdp.priors.numerics import Array
from bayes_damdp.priors.protocol import Prior, Traits
from bayes_damdp.priors.regressions.coefficients import NODES, Coefficients
from bayes_damdp.priors.regressions.linear import Linear
from bayes_damdp.priors.regressions.regressed import LinearRewards, LinearStates
from bayes_damdp.priors.smooth.conjugate import BasisRegression
from bayes_damdp.priors.smooth.features import (
    ByClassOrFunction,
    FeatureFunction,
    UsersFeatures,
    feature_names,
)

type OfLabels = Callable[..., Mapping[str, ArrayLike] | Sequence[ArrayLike] | Array | float]
"""A function of ``at``, a row's labels by name. On real inputs it gets arrays."""


class Regression(NamedTuple):
    """A reward, or the reading that a next state is binned from, is linear in features, with Normal noise.

    ``number = offset + features @ coefficients + noise``. All the classes that one `Regression` covers
    share its coefficients, so one observation informs every cell. A context is a reward's (state, action)
    or a transition's parents. Where next states come without their readings, a `Posterior` runs NUTS on
    the probabilities of their bins, while learning loops approximate that by expectation-maximisation.

    Parameters
    ----------
    features
        A function from a context to a list of numbers, or to a dict of them by name. The context is a dict
        of labels by axis name, with the class's key at ``"class"``. Or an array with the features along
        one more axis than the contexts have, or such an array by class key. In a class with an `Interval` or
        context variables, the function gets arrays as a `Model`'s does, and must be written in ``jax.numpy``.
    offset
        What is expected without the features, such as a simulator's prediction: a number, an array over
        the contexts, either by class key, or a function of the context.
    scale
        The prior standard deviation of the coefficients, or of each. The default is three times
        ``noise``, which suits features of order 1.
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
    >>> prior = bd.priors.Regression(lambda at: {"base": 1, "effort": at["action"], "wear": at["state"]})
    """

    features: Parameter | FeatureFunction
    offset: Parameter | OfLabels = 0.0
    scale: Numbers | None = None
    noise: Parameter | OfLabels | None = None
    shape: float | None = 2.0
    strength: Parameter | None = None
    loc: Numbers = 0.0
    names: Sequence[str] | None = None

    @property
    def traits(self) -> Traits:
        return Traits(learns="classes", suits=self._suits)

    def _suits(self, root: TableClass) -> bool:
        try:
            if callable(self.features) and root.real:
                return root.measured and bool(feature_names(self.features, Block([root])))
            features = self.plain([root]).features
        except (KeyError, MissingInput):  # a function asked for a parent
            return False
        return root.measured and fits(features, root)

    def on_real_inputs(self, classes: Sequence[TableClass]) -> bool:
        """Return whether its features are of real numbers or a context, so that no array can hold them."""
        return callable(self.features) and any(table.real for table in classes)

    def plain(self, classes: Sequence[TableClass]) -> "Regression":
        """Return the same prior on these classes, with arrays in place of functions."""
        contexts = Block([table.declared() for table in classes]).contexts().classes if classes else ()
        names = self.names

        def tabulate(function: Parameter | OfLabels, what: str) -> Parameter:
            nonlocal names
            if not callable(function):
                return function
            tables = {}
            for table in contexts:
                axes = [axis.name for axis in table.axes]
                rows = [
                    function({"class": table.name, **dict(zip(axes, labels, strict=True))})
                    for labels in product(*(axis.labels for axis in table.axes))
                ]
                if named := [row for row in rows if isinstance(row, Mapping)]:
                    names = names or list(named[0])
                    if len(named) < len(rows) or any(row.keys() != set(names) for row in named):
                        raise InputError(f"every context of class {table.name!r} needs the features {names}")
                    rows = [[row[name] for name in names] for row in named]
                values = arrays.numbers(rows, f"the {what} of class {table.name!r}")
                tables[table.signature] = values.reshape((*table.shape, *values.shape[1:]))
            return tables

        features, offset = tabulate(self.features, "features"), tabulate(self.offset, "offset")
        noise = None if self.noise is None else tabulate(self.noise, "noise")
        return self._replace(features=features, offset=offset, noise=noise, names=names)

    def bind(self, block: Block) -> Prior:
        first = block.classes[0]
        for table in block.classes:
            if table.kind != first.kind:
                raise InputError("rewards and transitions each need a Regression of their own")
            if not table.measured:
                raise InputError(
                    f"a Regression needs numeric next states, but the nodes of class {table.name!r} do not "
                    "all have the same 'bins'. Give them bins, or give the class another prior in by_class"
                )
        if callable(self.features) and self.on_real_inputs(block.classes):
            return BasisRegression.of(self._design(block, self.features))
        contexts, given = block.contexts(), self.plain(block.classes)
        tabulated, offset, stated = (
            cast(Parameter, one) for one in (given.features, given.offset, given.noise)
        )
        where = f"the features of class {first.name!r}"
        size = arrays.numbers(block.entry(tabulated, first, "features"), where).shape[-1:]
        if size in ((), (0,)):
            raise InputError(f"{where} must be a list of at least one number per context")
        width = max(size[0], 1 if self.shape is None else NODES)
        what = f"the Regression for class {first.name!r}"
        check_size(max(block.size, size[0]) * width, what, "give it fewer features or contexts")
        features = contexts.spread(tabulated, "features", last=size)
        usual = {table.signature: _usual_noise(table) for table in block.classes if given.noise is None}
        noise = contexts.spread(usual or stated, "noise", positive=True)
        names, loc, scale, shape = given._coefficients(range(*size), noise.max())
        slack = (
            None if self.strength is None else 1 / contexts.spread(self.strength, "strength", positive=True)
        )
        linear = Linear(features * scale / noise[:, None], Coefficients.prior(size[0], shape), slack)
        origin = contexts.spread(offset, "offset") + features @ loc
        parts = linear, origin, noise, loc, scale, Axis("feature", names)
        return LinearRewards(*parts) if first.kind == "reward" else LinearStates(*parts, Bins.of(block))

    def _coefficients(
        self, found: Sequence[object], noise: float
    ) -> tuple[tuple[object, ...], np.ndarray, np.ndarray, float | None]:
        """Return the checked names, loc, scale and shape, given the features and the largest noise."""
        size, names = (len(found),), tuple(found if self.names is None else self.names)
        scale = _per_feature(3 * noise if self.scale is None else self.scale, "scale", size)
        shape = None if self.shape is None else float(arrays.numbers(self.shape, "a Regression's shape", ()))
        if (scale <= 0).any() or (shape is not None and shape <= 0):
            raise InputError("the scale and the shape of a Regression must be positive")
        if (len(names),) != size:
            raise InputError(f"the Regression has {len(names)} names for {size[0]} features")
        return names, _per_feature(self.loc, "loc", size), scale, shape

    def _design(self, block: Block, features: FeatureFunction) -> UsersFeatures:
        def by_class(given: Parameter | OfLabels, name: str) -> ByClassOrFunction:
            if callable(given):
                return cast(ByClassOrFunction, given)
            where = f"on real inputs, a Regression's {name}, unless it is a function,"
            return tuple(
                float(arrays.numbers(block.entry(given, one, name), where, ())) for one in block.classes
            )

        if self.strength is not None:
            raise InputError("a Regression on real inputs takes no strength: no two observations share a row")
        usual = tuple(map(_usual_noise, block.classes)) if self.noise is None or callable(self.noise) else ()
        noise = usual if self.noise is None else by_class(self.noise, "noise")
        sizes = usual if callable(noise) else noise
        if min(sizes) <= 0:
            raise InputError("the noise of a Regression must be positive")
        names, loc, scale, shape = self._coefficients(feature_names(features, block), max(sizes))
        check_size(len(names) ** 2, "the Regression", "give it fewer features")
        offset = by_class(self.offset, "offset")
        return UsersFeatures(block, features, offset, noise, names, tuple(loc), tuple(scale), shape)


def _per_feature(value: Numbers, name: str, size: tuple[int, ...]) -> np.ndarray:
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
            f"class {table.name!r} has too few bins to take a scale from: give the Regression a noise"
        )
    return (ends[-1] - ends[0]) / 3
