"""The default prior for a child that is real, or has real inputs or a context."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import Axis, TableClass
from bayes_damdp.model.labels import declared
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.draw import by_class
from bayes_damdp.priors.limits import check_size
from bayes_damdp.priors.numerics import Array, namespaces
from bayes_damdp.priors.protocol import Traits
from bayes_damdp.priors.smooth.conjugate import BasisRegression
from bayes_damdp.priors.smooth.design import Hyperprior, RegressionRows

MAX_DEGREE, MAX_FEATURES, MAX_WORK = 40, 70, 2e7
"""The basis has every product up to the highest degree that fits, and at least those of degree 1.

Only the work limits those of degree 2, without which no two inputs could interact.
"""
LENGTHS, POWERS, AMPLITUDES = (1, 3, 1.5, 0.5), (3, 2, 1.25), (1, 0.25, 0.06)
NOISES = 0.25 * 2 ** (np.arange(-32, 22) / 4)
"""What the hyperparameters may be. Amplitudes and noises are in half-widths of the child's range."""


class Smooth(NamedTuple):
    """A smooth function of the real inputs and the context, with Normal noise.

    Each configuration of the other parents has a function and a noise of its own. The function is a Gaussian
    process on a basis of some 70 Chebyshev polynomials. A class's length scale, amplitude and typical noise
    are learned too: a posterior's draws vary in them, while its mean and an agent take the likeliest. A state
    that is not a number gets a function for each label's probability, fitted by least squares.

    It is the default for every class of a structure with a context, and for those with an `Interval`.

    Examples
    --------
    >>> priors = bd.Priors(by_class={"P@tank": bd.priors.Smooth()})
    """

    @property
    def traits(self) -> Traits:
        return Traits(batch=_alike)

    def bind(self, block: Block) -> BasisRegression:
        if not (first := block.classes[0]).real:
            raise InputError(
                f"class {first.name!r} has no Interval or context for Smooth to be a function of"
            )
        design = Chebyshev(block)
        classes, groups, size, targets = design.shape
        what = f"the Smooth prior of class {first.name!r}"
        check_size(
            classes * groups * (size + targets) ** 2, what, "give it fewer labels, or use a Regression"
        )
        return BasisRegression.of(design)


def is_function(table: TableClass) -> bool:
    """Return whether a class's default is `Smooth`: it reads or is a number, and has something to learn."""
    return table.real and (table.kind == "reward" or table.outcomes > 1)


def _alike(table: TableClass) -> Hashable:
    return repr(table.definition), table.reward_range


@dataclass(frozen=True)
class Chebyshev:
    """The `Design` of `Smooth`, for classes with the same axes.

    With x = cos(a), the polynomial of degree k is cos(ka). So a squared-exponential kernel in the angle gives
    the weights variances that fall as exp(-(length * k)**2 / 2), and lines and parabolas are held exactly.
    Sds that fall as a power of k, as under a Matérn kernel, suit a function with kinks.
    """

    block: Block
    worth = 2.0

    @property
    def _table(self) -> TableClass:
        return self.block.classes[0]

    @cached_property
    def _inputs(self) -> list[Axis]:
        return [*(axis for axis in self._table.parent_axes if axis.real), *self._table.context]

    @cached_property
    def _grouping(self) -> list[Axis]:
        return [axis for axis in self._table.parent_axes if not axis.real]

    @cached_property
    def _terms(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's degree; and its factor from each input: 0, or else a degree or a label from 1."""
        groups = len(self.block.classes) * prod(len(axis.labels) for axis in self._grouping)
        most, found = (MAX_WORK / groups) ** (1 / 3), [(0, (0,) * len(self._inputs))]
        for degree in range(1, MAX_DEGREE + 1):
            higher = {
                (*term[:at], factor, *term[at + 1 :])
                for term in (term for own, term in found if own == degree - 1)
                for at, axis in enumerate(self._inputs)
                for factor in (
                    [term[at] + 1] if axis.real else range(1, len(axis.labels) * (not term[at]) + 1)
                )
            }
            if degree > 1 and len(found) + len(higher) > (most if degree == 2 else min(most, MAX_FEATURES)):
                break
            found += [(degree, term) for term in sorted(higher)]
        return np.array([degree for degree, _ in found]), np.array([term for _, term in found], int)

    @property
    def shape(self) -> tuple[int, int, int, int]:
        numeric = self._table.kind == "reward" or self._table.axes[-1].real
        groups, targets = prod(len(axis.labels) for axis in self._grouping), self._table.declared_shape[-1]
        return len(self.block.classes), groups, len(self._terms[0]), 1 if numeric else max(targets, 2)

    @property
    def unit(self) -> float:
        return self._scale[1]

    def features(self, table: TableClass, at: Mapping[str, Array]) -> RegressionRows:
        return self._features([one.signature for one in self.block.classes].index(table.signature), at)

    def observed(self, cell: Array, inputs: Array | None) -> RegressionRows:
        return self._features(cell // self._table.size, self._table.at(cell % self._table.size, inputs))

    def _features(self, group: Array | int, at: Mapping[str, Array]) -> RegressionRows:
        (xp, _), terms = namespaces(group, dict(at)), self._terms[1]
        ones = xp.ones(np.broadcast_shapes((1,), np.shape(group), *map(np.shape, at.values())))
        values = ones[:, None] * np.ones(len(terms))
        for axis in self._grouping:
            group = group * len(axis.labels) + _positions(axis, xp.asarray(at[axis.name]))
        for axis, factors in zip(self._inputs, terms.T, strict=True):
            given = xp.asarray(at[axis.name])[:, None]
            if axis.real:
                low, high = axis.values[[0, -1]].tolist()
                angle = xp.arccos(xp.clip(2 * (given - low) / (high - low) - 1, -1, 1))
                values *= xp.cos(angle * np.arange(factors.max() + 1))[:, factors]
            else:
                values *= xp.where(
                    factors, (_positions(axis, given) == factors - 1) - 1 / len(axis.labels), 1
                )
        return RegressionRows(
            xp.broadcast_to(group, ones.shape), values, *(ones * part for part in self._scale)
        )

    @cached_property
    def _scale(self) -> tuple[float, float]:
        """The middle of the child's range, and half its width."""
        if (targets := self.shape[-1]) > 1:
            return 1 / targets, 0.5
        low, high = self._table.reward_range or self._table.axes[-1].values[[0, -1]].tolist()
        return (low + high) / 2, (high - low) / 2

    @cached_property
    def hyperprior(self) -> Hyperprior:
        """The weights' sds go by amplitude and then by decay. A degree's terms share its variance."""
        degree = self._terms[0]
        smooth = [np.exp(-(length**2) * (degree**2 - 1) / 4) for length in LENGTHS]
        decays = np.clip([*smooth, *(1 / degree.clip(1) ** power for power in POWERS)], 1e-6, None)
        sds = np.multiply.outer(AMPLITUDES, decays / np.bincount(degree)[degree] ** 0.5)
        chances = np.repeat(np.exp(-(np.log(AMPLITUDES) ** 2) / 4), len(decays))
        sds = np.where(degree, sds.reshape(-1, len(degree)), 1)
        return Hyperprior(sds, chances / chances.sum(), NOISES, np.log(0.25), 2.0)

    def parameters(self, weights: Array, noise: Array) -> dict[str, object]:
        typical = self.unit * (noise**2).mean(-1) ** 0.5
        return dict(by_class(self.block, noise=typical)) if self.shape[-1] == 1 else {}


def _positions(axis: Axis, values: Array) -> Array:
    """Undo `Axis.values`."""
    xp, known = values.__array_namespace__(), axis.values[: len(declared(axis.labels))]
    order = np.argsort(known)
    if (known == np.arange(len(known))).all():
        return values.clip(max=len(known) - 1).astype(np.int32)
    between = (known[order][1:] + known[order][:-1]) / 2
    return xp.asarray(order)[xp.searchsorted(xp.asarray(between), values)]
