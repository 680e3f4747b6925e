"""The checks that `fit` makes of a log, made of each layer as it arrives."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from bayes_damdp.data import MAX_MAGNITUDE
from bayes_damdp.errors import InputError
from bayes_damdp.model import Episode, Steps, Structure, arrays, observe
from bayes_damdp.model.kinds import AnyStructure
from bayes_damdp.model.wiring import Addresses
from bayes_damdp.posterior import checks
from bayes_damdp.posterior.transfer import reads_alike


class Screen:
    """Refuses observations that an agent's priors rule out, while the user can still correct them.

    An agent that keeps no belief on the graph itself rules nothing out.
    """

    def __init__(self, structure: Structure, agent: Any, state: Any) -> None:
        self.belief_in = getattr(agent, "belief", None)
        self.ruled_out: np.ndarray | None = None
        self.listed: dict[int, np.ndarray] = {}
        if self.belief_in is None:
            return
        belief = jax.device_get(self.belief_in(state))
        self.structure = own = belief.structure
        if own.wiring.fingerprint != structure.wiring.fingerprint:
            return
        impossible = np.asarray(belief.mean()) == 0
        self.ruled_out = impossible if impossible[own.layout.rewards :].any() else None
        for block, columns in zip(belief.prior_layout.blocks, belief.prior_layout.columns, strict=True):
            for table in block.classes if len(columns) else ():
                members = (own.wiring.index[name] for name in table.members if table.kind == "reward")
                self.listed |= dict.fromkeys(members, belief.prior_layout.values[columns])

    def states(self, acting: Sequence[int], states: np.ndarray, cells: np.ndarray) -> None:
        """Check the states of the nodes at ``acting``, given every node's cell so far."""
        if self.ruled_out is None:
            return
        rows = Addresses(*(part[acting] for part in self.structure.row_addresses))
        reached = rows.find(self.structure.wiring.codes, cells) + states[acting]
        for position in np.flatnonzero(self.ruled_out[reached]).tolist():
            table, cell = self.structure.layout.locate(reached[position])
            raise InputError(
                f"node {self.structure.wiring.nodes[acting[position]].name!r}: the prior rules out this "
                f"transition of class {table.key!r}: {table.describe(cell)}"
            )

    def rewards(self, acting: Sequence[int], rewards: np.ndarray) -> None:
        """Check the rewards of the nodes at ``acting``."""
        for at in self.listed.keys() & set(acting):
            values = self.listed[at]
            if np.abs(values - rewards[at]).min() > 1e-6 * np.abs(values).max():
                raise InputError(
                    f"node {self.structure.wiring.nodes[at].name!r}: the reward {rewards[at]:g} is not one "
                    f"of the prior's values ({', '.join(f'{value:g}' for value in values)})"
                )

    def averages(self, state: Any) -> None:
        """Check the rewards that an agent's state has seen against ``reward_range``."""
        if self.belief_in is not None:
            checks.check_reward_ranges(self.belief_in(state), repeated=True)


class RewardScreen:
    """Refuses the rewards that `fit` would, in an episode so far or in a step."""

    def __init__(self, structure: AnyStructure, agent: Any, state: Any) -> None:
        belief = jax.device_get(agent.belief(state)) if hasattr(agent, "belief") else None
        self._structure, self._place, self._exempt = structure, None, False
        if belief is not None and reads_alike(belief.structure, structure):
            self._structure, self._place, layout = (
                belief.structure,
                belief.prior_layout.place,
                belief.prior_layout.layout,
            )
        else:  # a flat agent's likelihood is of sums of rewards
            self._exempt = belief is not None and bool(checks.own_likelihood(belief).any())
            belief, layout = None, structure.layout
        self._check = checks.RewardCheck(layout, belief, "give None")

    def check(self, seen: Episode | Steps) -> None:
        if self._exempt or not self._check.may_refuse(seen.rewards):
            return
        observations, names = observe(self._structure, seen), list(self._structure.reward_class)
        what = "node" if isinstance(seen, Episode) else "reward term"
        placed = self._place(observations) if self._place else observations
        self._check.refuse(placed, lambda at: f"{what} {names[at]!r}")


def bounded(value: Any, where: str) -> float:
    """Return a number that agents can hold, or NaN for one that is not known."""
    if value is None or value is pd.NA or (isinstance(value, float | np.floating) and math.isnan(value)):
        return math.nan
    number = float(arrays.numbers(value, where, ()))
    if abs(number) > MAX_MAGNITUDE:
        raise InputError(f"{where} is {number:g}, and the limit is {MAX_MAGNITUDE:g}: use a larger unit")
    return number
