"""The checks that `fit` makes of a log, made of each observation as it arrives."""

import math

import jax
import numpy as np
import pandas as pd

from bayes_damdp.data import MAX_MAGNITUDE
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Network, Steps, Variable, arrays
from bayes_damdp.model.labels import Label
from bayes_damdp.posterior import Belief, checks


class ObservationValidator:
    """Refuses what the ranges or an agent's priors rule out, while the user can still correct it.

    Attributes
    ----------
    refuses_far_rewards
        Whether a reward far outside its range is taken for a mistake. None that true tables draw is one.
    """

    def __init__(self, structure: Network, belief: Belief | None) -> None:
        belief = jax.device_get(belief)
        flat = belief is not None and not belief.structure.same_variables(structure)
        # A flat agent's likelihood is of sums of rewards, which says nothing of a single one.
        self.refuses_far_rewards = not (belief is not None and flat and checks.own_likelihood(belief).any())
        self._belief = belief = None if flat else belief
        self._structure = structure if belief is None else belief.structure
        layout, ranges = self._structure.layout, structure.reward_range
        self._low, self._high = np.array([ranges[name] for name in structure.reward_class.values()]).T
        self._rewards = checks.RewardCheck(
            belief.prior_layout.layout if belief else layout, belief, "give None"
        )
        self._impossible = np.zeros(layout.size, bool) if belief is None else np.asarray(belief.mean()) == 0
        self._impossible[: layout.rewards] = False
        self._listed = {} if belief is None else _listed_rewards(belief)
        self._rules_out = bool(self._listed or self._impossible.any())

    def check(self, seen: Episode | Steps) -> None:
        """Check an episode so far, or a step."""
        far = self.refuses_far_rewards and self._rewards.may_refuse(seen.rewards)
        if not (far or self._rules_out):
            return
        observed, layout = self._structure.observe(seen), self._structure.layout
        if far:
            placed = self._belief.prior_layout.place(observed) if self._belief else observed
            self._rewards.refuse(placed, self._where)
        for at in np.flatnonzero((observed.cell >= 0) & self._impossible[observed.cell]).tolist():
            table, entry = layout.locate(observed.cell[at])
            raise InputError(
                f"{self._where(at)}: the prior rules out this transition: {table.describe(entry)}"
            )
        for at in np.flatnonzero((observed.cell[: len(seen.rewards)] >= 0) & bool(self._listed)).tolist():
            values = self._listed.get(layout.locate(observed.cell[at])[0].signature)
            if values is not None and np.abs(values - seen.rewards[at]).min() > 1e-6 * np.abs(values).max():
                raise InputError(
                    f"{self._where(at)}: the reward {seen.rewards[at]:g} is not one of the prior's values "
                    f"({', '.join(f'{value:g}' for value in values)})"
                )

    def strays(self, seen: Episode | Steps) -> bool:
        """Return whether some reward lies outside its range."""
        return bool(((seen.rewards < self._low) | (seen.rewards > self._high)).any())

    def _where(self, at: int) -> str:
        return str(self._structure.conditionals[at].child)


def _listed_rewards(belief: Belief) -> dict[str, np.ndarray]:
    """Return the values that a reward class's prior allows, by signature, where it lists them."""
    layout = belief.prior_layout
    return {
        table.signature: layout.values[columns]
        for block, columns in zip(layout.blocks, layout.columns, strict=True)
        for table in block.classes
        if table.kind == "reward" and len(columns)
    }


def read_state(variable: Variable, value: Label, decisive: bool) -> tuple[int, float]:
    """Return a state's position and reading: -1 and NaN for a blank, which a ``decisive`` one may not be."""
    if not (pd.api.types.is_scalar(value) and pd.isna(value)) or (value is None and None in variable.labels):
        return variable.position(value), known_number(variable.reading(value), f"the reading of {variable}")
    if decisive:
        raise InputError(f"the state of {variable} must be known, since it decides what may be done next")
    return -1, math.nan


def known_number(value: object, where: str) -> float:
    """Return a number that agents can hold, or NaN for one that is not known."""
    if value is None or value is pd.NA or (isinstance(value, float | np.floating) and math.isnan(value)):
        return math.nan
    number = float(arrays.numbers(value, where, ()))
    if abs(number) > MAX_MAGNITUDE:
        raise InputError(f"{where} is {number:g}, and the limit is {MAX_MAGNITUDE:g}: use a larger unit")
    return number
