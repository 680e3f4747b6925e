"""What `recommend` returns, and how it is put in words."""

from dataclasses import dataclass
from html import escape

import numpy as np

from bayes_damdp.advice.held_out import HeldOut
from bayes_damdp.advice.logged import Change
from bayes_damdp.advice.words import between, percent, rounded
from bayes_damdp.model.labels import text
from bayes_damdp.planning import AnyPolicy
from bayes_damdp.planning.solution import Estimate, Estimates

LOW = 0.05
"""The quantile at which a gain must still be positive; intervals run from it to its complement."""
ERRORS = 2
"""An estimate differs from a figure, or from a 90% interval, if it is over this many standard errors away."""


@dataclass(frozen=True, eq=False, repr=False)
class Recommendation:
    """A policy, what it is worth, and whether the log bears that out.

    Attributes
    ----------
    policy
        What to do.
    value
        Posterior draws of its return in an episode or, in a factored MDP, of its long-run reward per step.
    gain
        The same draws less those of the logged behaviour. None without a log.
    behaviour
        The same draws for the policy that takes each action as often as the log did. None without a log, or
        if that policy is too large to list.
    logged
        What the log itself earned on average, with a ``standard_error``. None if it has too few rewards,
        with a discount, or if a prior is `Drifting` or reads the time.
    held_out
        The check on half of the log. None with fewer than eight episodes, units or batches of steps, and
        under drift.
    contradiction
        ``"logged"`` or ``"held out"`` if that contradicts the posterior, and otherwise None.
    exact
        Whether the candidates were planned exactly.
    keeps
        Whether ``policy`` is the logged behaviour itself.
    change
        If it `improves`: how often, and where most often, it would have acted otherwise than the log.
    gaps
        Whether missing states were inferred. The held-out check cannot use those.
    optimism
        With an `Interval` or a context: what was taken off ``value`` and ``gain``, because the log that
        values the policy also chose it. Otherwise None.
    contexts
        How many of the log's contexts the value is estimated from.
    chooses
        False if the structure has no choice of action.
    """

    policy: AnyPolicy
    value: np.ndarray
    gain: np.ndarray | None = None
    behaviour: np.ndarray | None = None
    logged: Estimate | None = None
    held_out: HeldOut | None = None
    contradiction: str | None = None
    exact: bool = True
    keeps: bool = False
    change: Change | None = None
    gaps: bool = False
    optimism: float | None = None
    contexts: int = 0
    chooses: bool = True

    @property
    def improves(self) -> bool:
        """Whether it beats the logged behaviour with probability 95%, and no check contradicts that."""
        claimed = self.gain is not None and not self.contradiction and not self.keeps and self.chooses
        return bool(claimed and np.quantile(np.asarray(self.gain), LOW) > 0)

    def __repr__(self) -> str:
        return "\n".join(self.sentences())

    def _repr_html_(self) -> str:
        verdict, *rest = map(escape, self.sentences())
        return f"<div><p><b>{verdict}</b></p><p>{'<br>'.join(rest)}</p></div>"

    def sentences(self) -> list[str]:
        """Return the verdict, what to do differently, and then the figures and checks behind it."""
        unit, subject = self.policy.period, self._subject
        claim = "The posterior says that " + subject.lower() if self.contradiction else subject
        found = [self._verdict(unit)]
        if (change := self.change) is not None:
            found.append(
                f"It would change {percent(change.share)} of the logged decisions, most often at "
                f"{change.where}: {text(change.action)} instead of {text(change.instead)}."
            )
        found.append(f"{claim} is worth {_interval(self.value)} {unit} (90% interval).")
        if self.logged is not None:
            found.append(f"The log earned {_estimate(self.logged, self.logged.standard_error)} {unit}.")
        # The check is of a bolder policy than the log's, so it is beside the point where the log is kept.
        if (check := self.held_out) is not None and (self.improves or self.contradiction == "held out"):
            found.append(self._checked(check))
        if self.contexts:
            lasting = ", each taken to last" * (unit not in ("an episode", "a step"))
            found.append(f"Values are averages over {self.contexts:,} of the log's contexts{lasting}.")
        if not self.exact:
            found.append("The problem is too large to plan exactly, so a better policy may exist.")
        if isinstance(self.value, Estimates):
            found.append(
                f"Values are simulated, each with an error of about {self.value.standard_error:.2g}."
            )
        return found

    @property
    def _subject(self) -> str:
        if self.keeps or not self.chooses:
            return "The logged behaviour" if self.keeps else "The only policy"
        unproven = self.optimism is not None and self.gain is not None and not self.improves
        return "The most promising policy" if unproven else "The recommended policy"

    def _checked(self, check: HeldOut) -> str:
        if self.gaps:  # blanks seldom fall by chance, so the figures would be biased, though alike
            agreement = "less than" if self.contradiction == "held out" else "no less than"
            return (
                f"As a check, a policy chosen on half of the log earns {agreement} expected in the other "
                "half, as far as states were recorded."
            )
        return (
            f"As a check, a policy chosen on half of the log earns {_estimate(*check[:2])} in the other "
            f"half, where {_interval(check.expected)} was expected{self._caveat(check)}."
        )

    def _caveat(self, check: HeldOut) -> str:
        if self.logged is None or self.contradiction:
            return ""
        error = np.hypot(check.standard_error, self.logged.standard_error)
        return "; that alone would not show a gain" * bool(check.estimate - self.logged < ERRORS * error)

    def _verdict(self, unit: str) -> str:
        if self.contradiction:
            witness = (
                "What the log earned" if self.contradiction == "logged" else "The held-out half of the log"
            )
            return f"{witness} contradicts the posterior, so no gain is claimed: check priors and structure."
        if not self.chooses:
            return "There is no choice of action, so there is nothing to improve."
        if self.gain is None:
            return "There is no comparable logged return, so no gain is claimed."
        if not self.improves:
            return "The log cannot tell that any policy is better than what was done: carry on, or try more."
        least = 1 / len(self.gain)
        chance = percent(float(np.clip(np.mean(np.asarray(self.gain) > 0), least, 1 - least)))
        return (
            f"The recommended policy gains {_interval(self.gain)} {unit} over the logged behaviour, "
            f"and is better with probability {chance}."
        )


def side(estimate: float, standard_error: float, draws: np.ndarray) -> int:
    """Return 1 if an estimate lies clearly above some draws, -1 if clearly below, and otherwise 0."""
    low, high = np.quantile(np.asarray(draws), [LOW, 1 - LOW])
    margin = ERRORS * standard_error + tie([draws])
    return int(estimate > high + margin) - int(estimate < low - margin)


def tie(values: list[np.ndarray]) -> float:
    """Return the difference between two values that may be only rounding."""
    return 1e-9 * float(np.abs(np.median(np.asarray(values), 1)).min())


def _interval(draws: np.ndarray) -> str:
    return between(*np.quantile(np.asarray(draws), [LOW, 1 - LOW]))


def _estimate(value: float, standard_error: float) -> str:
    return f"{rounded(float(value), standard_error)} ± {rounded(standard_error, standard_error)}"
