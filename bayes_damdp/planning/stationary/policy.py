"""Policies for factored MDPs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import product
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.keys import fast, generator
from bayes_damdp.model import MAX_TABLE_CELLS, Array, FactoredStructure, arrays
from bayes_damdp.model.display import Part, listed
from bayes_damdp.model.labels import Label, text
from bayes_damdp.planning.chance import Luck, draw_outcomes
from bayes_damdp.planning.policy import LISTED_CASES, BasePolicy, listing
from bayes_damdp.planning.real.acting import labelled, step_actions
from bayes_damdp.planning.stationary.actions import random_actions
from bayes_damdp.planning.stationary.dynamics import join, split
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.rule import Choose, Rule

MAX_TABLE_ROWS = 1_000_000
BLOCK = 4096
"""States to decide in at a time."""

type Step = int | jax.Array


@dataclass(frozen=True, eq=False, repr=False)
class FactoredPolicy(BasePolicy):
    """A policy for a factored MDP. It is a JAX pytree.

    Attributes
    ----------
    horizon
        The number of steps that it was planned for; None if it is the same at every step, for ever.
    discount
        The discount that it was planned with, which `evaluate` uses by default; 1 if none.

    Examples
    --------
    >>> import bayes_damdp as bd
    >>> mdp = bd.problems.named("ring4")
    >>> bd.plan(mdp).policy.act(0, {0: 1, 1: 0, 2: 1, 3: 1})
    {'reboot': 1}
    """

    structure: FactoredStructure = field(metadata={"static": True}, repr=False)
    horizon: int | None = field(metadata={"static": True})
    discount: float = field(default=1.0, kw_only=True, metadata={"static": True})
    tabular: ClassVar[bool] = True
    """Whether it can be listed by joint state, where those are few enough."""
    effort: ClassVar[float] = 1
    """The share of the usual paths that it is simulated on, which is less if it is slow to act."""

    @property
    def objective(self) -> Objective:
        return Objective(self.horizon, self.discount)

    @property
    def period(self) -> str:
        length = (
            f"over {self.horizon:,} steps" if self.horizon else "in all" if self.discount < 1 else "a step"
        )
        return length + f" (at a discount of {self.discount})" * (self.discount < 1)

    def __repr__(self) -> str:
        states, actions = (listed(list(names)) for names in (self.structure.states, self.structure.actions))
        length = f"{self.horizon:,} steps" if self.horizon else "ever"
        return f"{type(self).__name__}({actions} given {states}; for {length})"

    def _contents(self) -> list[Part]:
        if self.rows > LISTED_CASES:
            return ["It has too many cases to print: act(step, states) gives its actions."]
        return [listing(self.table())]

    @staticmethod
    def from_function(
        structure: FactoredStructure,
        choose: Choose,
        horizon: int | None = None,
    ) -> "FactoredPolicy":
        """Return the policy that a function of the states describes.

        Parameters
        ----------
        structure
            The variables.
        choose
            Given each state variable's label, it returns for each action variable a label, or a mapping
            from labels to their probabilities. The variables are drawn independently, and must be legal.
            It is called once for each joint state or, past a million of those or of joint actions, whenever
            the policy acts. `evaluate` then simulates it.
        horizon
            The number of steps to value the policy over. By default, for ever.

        Returns
        -------
        FactoredPolicy
            The policy, which is stochastic if ``choose`` gives probabilities.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> mdp = bd.problems.jao()
        >>> coin = bd.FactoredPolicy.from_function(mdp.structure, lambda _: {"action 0": {0: 0.5, 1: 0.5}})
        >>> bd.evaluate(mdp, coin) < bd.plan(mdp).value
        True
        """
        rule, horizon = Rule(structure, choose), Objective.of(horizon).horizon
        states, actions = math.prod(structure.state_shape), math.prod(structure.action_shape)
        if max(states, actions) > MAX_TABLE_ROWS:
            rule.draw(structure.start[None], generator(0))  # shows most mistakes at once
            return RulePolicy(structure, horizon, rule)
        chosen = [rule.choices(labels) for labels in product(*structure.states.values())]
        if not any(isinstance(choice, Mapping) for own in chosen for choice in own.values()):
            taken = np.array([[structure.index(*pair) for pair in own.items()] for own in chosen], np.int32)
            structure.check_actions(split(np.arange(states), structure.state_shape), taken)
            return TablePolicy(structure, horizon, join(taken, structure.action_shape)[None])
        if states * actions > MAX_TABLE_CELLS:
            return RulePolicy(structure, horizon, rule)
        rows = [reduce(np.multiply.outer, map(rule.row, own.items())).ravel() for own in chosen]
        return FactoredPolicy.from_probabilities(structure, rows, horizon)

    @staticmethod
    def from_probabilities(
        structure: FactoredStructure, probabilities: ArrayLike, horizon: int | None = None
    ) -> "StochasticTablePolicy":
        """Return the policy that draws a joint action given the joint state.

        Parameters
        ----------
        structure
            The variables.
        probabilities
            With axes (joint state, joint action), each numbered with the last variable varying fastest.
        horizon
            The number of steps to value the policy over. By default, for ever.

        Returns
        -------
        FactoredPolicy
            The policy with those probabilities.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> table = [[0.2, 0.8, 0, 0], [1, 0, 0, 0]]
        >>> policy = bd.FactoredPolicy.from_probabilities(bd.problems.jao().structure, table)
        >>> policy.table().probability.tolist()
        [0.2, 0.8, 1.0]
        """
        shape = math.prod(structure.state_shape), math.prod(structure.action_shape)
        if math.prod(shape) > MAX_TABLE_CELLS:
            raise InputError(f"a table of probabilities can have at most {MAX_TABLE_CELLS:,} entries")
        table = arrays.probabilities(probabilities, "the policy", shape)
        if structure.constraints:
            states, actions = np.nonzero(table)
            structure.check_actions(
                split(states, structure.state_shape), split(actions, structure.action_shape)
            )
        return StochasticTablePolicy(structure, Objective.of(horizon).horizon, table)

    def act(self, step: int, states: Mapping[Label, Label], *, seed: Luck = None) -> dict[Label, Label]:
        """Return the actions to take.

        Parameters
        ----------
        step
            The step, counted from 0.
        states
            Each state variable's label or, where it has ``bins``, its reading.
        seed
            What a stochastic policy draws with, as in `Policy.act`.

        Returns
        -------
        dict
            Each action variable's label or, for an `Interval`, its number.
        """
        step = arrays.whole(step, "the step", 0, self.horizon - 1 if self.horizon else 2**31 - 1)
        positions = self.structure.positions(states, self.structure.states)
        if self.structure.points:
            numbers = self.structure.numbers(states, self.structure.state_variables)
            own = int(generator(seed).integers(2**31))
            chosen = step_actions(
                self.structure, lambda row: self._act(step, row, generator(own)), positions, numbers
            )
            return labelled(self.structure.action_variables, *chosen)
        return action_labels(self.structure, self._act(step, positions, generator(seed)))

    def _act(self, step: int, states: np.ndarray, rng: np.random.Generator) -> Array:
        return _choose(self, step, states, rng.integers(2**31, dtype=np.int32))

    def check(self, structure: FactoredStructure) -> None:
        """Refuse a structure that the policy was not made for."""
        if text(tuple(self.structure.variables.items())) != text(tuple(structure.variables.items())):
            raise InputError("the policy was made for other variables or values than the problem's")
        if structure.constraints and self.structure is not structure:
            ours, theirs = self.structure.to_json(), structure.to_json()
            if any(part in theirs and ours.get(part) != theirs[part] for part in ("legal", "at_most")):
                raise InputError("the policy was made for other legal actions or budgets than the problem's")

    @property
    def rows(self) -> float:
        """The length of its `table`, which is infinite if it has none."""
        return (self.horizon or 1) * math.prod(self.structure.state_shape) if self.tabular else math.inf

    def table(self) -> pd.DataFrame:
        """Return a row for each joint state and, with a horizon, each step; with a column per variable."""
        if self.rows > MAX_TABLE_ROWS:
            raise InputError(f"the policy has no table of up to {MAX_TABLE_ROWS:,} rows: use its act method")
        return self._listed()

    def joint_table(self) -> np.ndarray:
        """Return the joint action by step and joint state, or else each one's probability by joint state."""
        return np.asarray(_tabulate(self))

    def _listed(self) -> pd.DataFrame:
        choices = np.asarray(_tabulate(self, joint=False))
        steps, states = np.indices(choices.shape[:2]).reshape(2, -1)
        table = _labelled(self.structure, states, choices.reshape(len(states), -1))
        if self.horizon:
            table.insert(0, "step", steps, allow_duplicates=True)
        return table

    def choose(self, step: Step, states: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """Return the actions' positions given the states', both along the last axis.

        Only a stochastic policy needs a ``key``.
        """
        actions = self.decide(step if self.horizon else 0, states.reshape(-1, states.shape[-1]), key)
        return actions.reshape(*states.shape[:-1], -1)

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        """Return the actions for each row of ``states``. Without a horizon, the step is 0."""
        raise NotImplementedError


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(FactoredPolicy):
    """A joint action for each step (or one for all steps) and each joint state."""

    choices: Array = field(repr=False)

    def joint_table(self) -> np.ndarray:
        return np.asarray(self.choices)

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        row = step if len(self.choices) > 1 else 0
        return split(
            jnp.asarray(self.choices)[row, join(states, self.structure.state_shape)],
            self.structure.action_shape,
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class StochasticTablePolicy(FactoredPolicy):
    """The probability of each joint action in each joint state, the same at every step.

    Its `table` has a row for each joint state and each joint action that has some ``probability``.
    """

    probabilities: Array = field(repr=False)

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.probabilities))

    def _listed(self) -> pd.DataFrame:
        chances = np.asarray(self.probabilities)
        states, actions = np.nonzero(chances)
        table = _labelled(self.structure, states, split(actions, self.structure.action_shape))
        table.insert(table.shape[1], "probability", chances[states, actions], allow_duplicates=True)
        return table

    def joint_table(self) -> np.ndarray:
        return np.asarray(self.probabilities)

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        count = self.probabilities.shape[1]
        rows = join(states, self.structure.state_shape) * count
        uniforms = jax.random.uniform(fast(_needed(key)), rows.shape)
        joint = draw_outcomes(self.probabilities.ravel(), rows, np.array(count), count, uniforms)
        return split(joint, self.structure.action_shape)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class RandomPolicy(FactoredPolicy):
    """A random legal action, drawn afresh at each step."""

    tabular: ClassVar[bool] = False

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        return random_actions(self.structure, states, _needed(key))


@dataclass(frozen=True, eq=False, repr=False)
class RulePolicy(FactoredPolicy):
    """A user's function of more states than can be listed. Compiled code cannot follow it."""

    rule: Rule
    tabular: ClassVar[bool] = False
    effort: ClassVar[float] = 0.1

    def _act(self, step: int, states: np.ndarray, rng: np.random.Generator) -> Array:
        return self.rule.draw(states[None], rng)[0]

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        raise InputError("a rule over more states than can be listed cannot be compiled: use its act method")


def action_labels(structure: FactoredStructure, positions: Array) -> dict[Label, Label]:
    pairs = zip(structure.actions.items(), positions.tolist(), strict=True)
    return {name: labels[at] for (name, labels), at in pairs}


@jax.jit(static_argnames="joint")
def _tabulate(policy: FactoredPolicy, joint: bool = True) -> jax.Array:
    """Return the joint action, or else the actions, by step (one, without a horizon) and joint state."""
    shape, count = policy.structure.state_shape, math.prod(policy.structure.state_shape)
    blocks = split(jnp.resize(jnp.arange(count), (-(-count // BLOCK), min(count, BLOCK))), shape)

    def rule(step: jax.Array) -> jax.Array:
        actions = jax.lax.map(partial(policy.choose, step), blocks)
        actions = actions.reshape(-1, actions.shape[-1])[:count]
        return join(actions, policy.structure.action_shape) if joint else actions

    return jax.lax.map(rule, jnp.arange(policy.horizon or 1))


@jax.jit
def _choose(policy: FactoredPolicy, step: int, states: jax.Array, seed: jax.Array) -> jax.Array:
    return policy.choose(step, states, jax.random.key(seed))


def _needed(key: jax.Array | None) -> jax.Array:
    if key is None:
        raise InputError("a stochastic policy needs a key to choose with")
    return key


def _labelled(structure: FactoredStructure, states: np.ndarray, actions: np.ndarray) -> pd.DataFrame:
    """Return a column of labels per variable, given joint states and the actions' positions."""
    pairs = zip(
        structure.variables.items(), (*split(states, structure.state_shape).T, *actions.T), strict=True
    )
    return pd.DataFrame({text(name): pd.Series(labels).to_numpy()[at] for (name, labels), at in pairs})
