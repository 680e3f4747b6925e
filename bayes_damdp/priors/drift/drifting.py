"""Conjugate priors that forget, at a rate that they learn."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.model import TableClass, arrays
from bayes_damdp.priors.block import Block
from bayes_damdp.priors.drift.functions import ForgettingRegression
from bayes_damdp.priors.drift.tables import CONJUGATE, Conjugate, Forgetting
from bayes_damdp.priors.limits import check_size
from bayes_damdp.priors.protocol import Traits, by_width, traits_of
from bayes_damdp.priors.regressions.regression import Regression
from bayes_damdp.priors.smooth.conjugate import BasisRegression
from bayes_damdp.priors.smooth.smooth import Smooth, is_function
from bayes_damdp.priors.tables.base import bound_base
from bayes_damdp.priors.tables.categorical import Categorical
from bayes_damdp.priors.tables.centred import Centred
from bayes_damdp.priors.tables.dirichlet import Dirichlet
from bayes_damdp.priors.tables.normal import Normal, NormalInverseGamma

RATES = (0, *3.0 ** np.arange(-10, -1))
BASES = (
    "Dirichlet, NormalInverseGamma, Normal, Categorical or Centred; or, with an Interval or a context, a "
    "Smooth or a Regression"
)


class Drifting(NamedTuple):
    """A conjugate prior for a system that changes: an observation counts for less as it ages.

    One that is ``age`` episodes or steps old has the weight ``exp(-rate * age)``. Each class learns its own
    rate, by how well each would have predicted every observation from those before it. ArviZ shows the
    ``forgetting_rate``. The posterior's tables are those of the present.

    Parameters
    ----------
    base
        What is believed of whatever goes unobserved. It is a `Dirichlet`, `NormalInverseGamma`, `Normal`,
        `Categorical` or `Centred`, by default ``Dirichlet()`` or ``NormalInverseGamma()``. In a class with an
        `Interval` or a context, it may be a `Regression`, and the default is `Smooth`.
    rates
        The rates to choose among. The default is 0, and nine from 1/59,049 to 1/9; a function, which takes
        longer to learn, stops at 1/27. If 0 is among them, it starts as probable as all the others together.
    steady_noise
        Whether the default for a table learns how much noise to expect from all of a reward's history, as a
        function always does. If not, it expects a third of ``reward_range`` again as it forgets, and so
        misses changes that are far smaller.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> priors = bd.Priors(transition=bd.priors.Drifting(), reward=bd.priors.Drifting(bd.priors.Normal(0.1)))
    """

    base: Dirichlet | NormalInverseGamma | Normal | Categorical | Centred | Smooth | Regression | None = None
    rates: Sequence[float] | float | None = None
    steady_noise: bool = True

    @property
    def traits(self) -> Traits:
        own = Traits(batch=_as_the_default) if self.base is None else traits_of(self.base)
        shared = isinstance(self.base, Regression)
        return Traits(own.kind, "classes" if shared else "class", own.batch, suits=own.suits, folds="entries")

    def bind(self, block: Block) -> Forgetting | ForgettingRegression:
        given = Smooth() if self.base is None and is_function(block.classes[0]) else self.base
        base = bound_base(given, block, (*CONJUGATE, BasisRegression), "Drifting", BASES)
        what = f"the Drifting prior for class {block.classes[0].name!r}"
        if isinstance(base, BasisRegression):
            rates, log_weights = self._choices(RATES[:-1])
            check_size(len(rates) * ForgettingRegression.numbers(base.design), what, "give it fewer rates")
            return ForgettingRegression.wrapping(base, rates, log_weights)
        rates, log_weights = self._choices(RATES)
        check_size(len(rates) * block.size * max(len(traits_of(base).values), 1), what, "give it fewer rates")
        learns_noise = self.steady_noise and self.base is None and isinstance(base, NormalInverseGamma)
        return Forgetting(block, cast(Conjugate, base), rates, log_weights, learns_noise)

    def _choices(self, usual: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rates, and the log of each one's prior probability."""
        where = "the rates of a Drifting prior"
        rates = np.unique(arrays.numbers(usual if self.rates is None else self.rates, where))
        if not len(rates) or rates[0] < 0:
            raise InputError(f"{where} must be numbers from 0 up")
        weights = np.where(rates == 0, max(len(rates) - 1, 1), 1)
        return rates, np.log(weights / weights.sum())


def _as_the_default(table: TableClass) -> Hashable:
    return Smooth().traits.batch(table) if is_function(table) else by_width(table)
