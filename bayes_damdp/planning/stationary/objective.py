"""What a factored MDP's rewards are summed over."""

import math
from typing import NamedTuple

from bayes_damdp.errors import InputError
from bayes_damdp.model import arrays

MAX_HORIZON = 100_000


class Objective(NamedTuple):
    """The total of ``horizon`` steps, or of all if None, under a ``discount``. With neither, the gain."""

    horizon: int | None = None
    discount: float = 1.0

    @classmethod
    def of(cls, horizon: int | None, discount: float | None = None) -> "Objective":
        """Check a user's numbers."""
        factor = 1.0 if discount is None else float(arrays.numbers(discount, "discount", ()))
        if not 0 < factor <= 1:
            raise InputError(f"discount must be above 0 and at most 1, not {discount!r}")
        return cls(None if horizon is None else arrays.whole(horizon, "horizon", 1, MAX_HORIZON), factor)

    @property
    def steps(self) -> float:
        """The sum of the steps' weights, which is infinite for the gain."""
        if self.discount == 1:
            return self.horizon or math.inf
        return -math.expm1(math.log(self.discount) * (self.horizon or math.inf)) / (1 - self.discount)

    @property
    def weight(self) -> float:
        """What a reward of 1 at every step is worth."""
        return 1 if self.steps == math.inf else self.steps
