"""What planning and evaluation return."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayes_damdp.model.display import Described, Part
from bayes_damdp.planning.policy import BasePolicy


@dataclass(frozen=True)
class Solution[P: BasePolicy](Described):
    """A policy and what is known of its quality.

    Attributes
    ----------
    policy
        The `Policy` found or, for a factored MDP, the `FactoredPolicy`.
    value
        Its expected total reward, discounted if a discount was given. For a factored MDP with neither a
        horizon nor a discount, its gain: the long-run reward per step.
    upper_bound
        No policy's value exceeds this. An exact gain lies between ``value`` and ``upper_bound``.
    exact
        Whether the policy is optimal and ``value`` was computed rather than simulated.
    standard_error
        That of a simulated ``value``; 0 where exact.
    bias
        How much more is earned in all from each state than from the worst. It is NaN at states whose gain is
        not the start's.
    values
        The best value from each state, where ``value`` is that from the start. This and ``bias`` have an axis
        per state variable, and are None unless a factored MDP was solved for ever over all its states.
    grid_error
        With an `Interval`, how far the value moved when the grid's step was last halved: an estimate of the
        error left, which ``upper_bound`` includes. It is NaN if the model has only one grid.
    """

    policy: P
    value: float
    upper_bound: float
    exact: bool
    standard_error: float
    bias: np.ndarray | None = field(default=None, repr=False)
    values: np.ndarray | None = field(default=None, repr=False)
    grid_error: float | None = field(default=None, repr=False)

    def _contents(self) -> list[Part]:
        unit = self.policy.period
        verdict = f"The policy is optimal, and earns {self.value:.6g} {unit} on average."
        if not self.exact:
            verdict = (
                f"The policy is approximate, and earns {self.value:.6g} ± {self.standard_error:.2g} {unit} "
                f"in simulation. No policy earns more than {self.upper_bound:.6g} on average."
            )
        if self.grid_error is not None:
            verdict = (
                verdict if self.standard_error else f"The policy earns {self.value:.6g} {unit} on average."
            )
            error = "unknown" if math.isnan(self.grid_error) else f"about {self.grid_error:.2g}"
            verdict += f" It was planned on a grid, whose error is {error}."
        return [verdict, *self.policy._contents()]

    @classmethod
    def simulated(cls, policy: P, value: "Estimate", bound: float, origin: float) -> "Solution[P]":
        """Return an approximate solution. ``origin`` is what its rewards' sum was measured from."""
        # A bound that a policy attains can fall short of its value by rounding alone.
        rounding = 1e-6 * abs(value - origin) + 1e-14 * abs(origin)
        bound = max(bound, value) if value <= bound + rounding else bound
        return cls(policy, float(value), float(bound), False, value.standard_error)

    @property
    def gap(self) -> float:
        """How much better than ``policy`` the optimum could be.

        A simulated ``value`` above the bound was lucky, so the gap is then measured from four standard errors
        below it. If that is above the bound too, the simulation missed a rare loss, and the gap is infinite.
        """
        gap = self.upper_bound - self.value
        if gap >= 0:
            return gap
        gap += 4 * self.standard_error
        return gap if gap > 0 else math.inf


class Estimate(float):
    """A value that was simulated rather than computed, with its ``standard_error``."""

    standard_error: float

    def __new__(cls, value: float, standard_error: float = math.nan) -> "Estimate":
        estimate = super().__new__(cls, value)
        estimate.standard_error = standard_error
        return estimate

    @classmethod
    def of(cls, draws: np.ndarray) -> "Estimate":
        """Return the mean of independent draws."""
        return cls(draws.mean(), float(draws.std(ddof=1) / np.sqrt(len(draws))))

    def __repr__(self) -> str:
        return f"{float(self):.6g} ± {self.standard_error:.2g} (simulated)"


class Estimates(np.ndarray):
    """Values that were simulated rather than computed, with the typical ``standard_error`` of one."""

    standard_error: float

    @classmethod
    def of(cls, each: Sequence[Estimate]) -> "Estimates":
        values = np.array(each).view(cls)
        values.standard_error = float(np.mean([value.standard_error for value in each]))
        return values

    def __array_wrap__(  # type: ignore[override]
        self, array: np.ndarray, context: object = None, return_scalar: bool = False
    ) -> np.ndarray:
        return np.asarray(array)[()]

    def __array_finalize__(self, source: object) -> None:
        self.standard_error = source.standard_error if isinstance(source, Estimates) else np.nan

    def __repr__(self) -> str:
        return f"{np.asarray(self)!r} ± {self.standard_error:.2g} (simulated)"
