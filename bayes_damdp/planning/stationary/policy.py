"""Policies for factored MDPs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import product
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_damdp.errors import InputError
from bayes_damdp.keys import as_key, fast
from bayes_damdp.model import FactoredStructure, arrays
from bayes_damdp.model.display import Described, Part, listed
from bayes_damdp.model.labels import Label, by_name, text
from bayes_damdp.model.nodes import MAX_TABLE_CELLS
from bayes_damdp.planning.chance import Choice, Seed, as_row, draw_outcomes, generator
from bayes_damdp.planning.finite.policy import LISTED_CASES, listing
from bayes_damdp.planning.stationary.basis import basis
from bayes_damdp.planning.stationary.dynamics import join, random_values, split

MAX_HORIZON, MAX_PATH_CELLS = 100_000, 500_000_000
MAX_TABLE_ROWS = 1_000_000
BLOCK = 4096
"""States to decide in at a time."""


@dataclass(frozen=True, eq=False, repr=False)
class FactoredPolicy(Described):
    """A policy for a factored MDP. It is a JAX pytree.

    Attributes
    ----------
    horizon
        The number of steps that it was planned for; None if it is the same at every step, for ever.
    """

    structure: FactoredStructure = field(metadata={"static": True}, repr=False)
    horizon: int | None = field(metadata={"static": True})
    approximation: ClassVar[str] = ""
    """How the planner that makes such policies departs from exact planning, if it does."""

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
        choose: Callable[[dict[Label, Label]], Mapping[Label, Choice]],
        horizon: int | None = None,
    ) -> "FactoredPolicy":
        """Return the policy that a function of the states describes.

        Parameters
        ----------
        structure
            The variables.
        choose
            Given each state variable's label, it returns for each action variable a label, or a mapping
            from labels to their probabilities. The variables are drawn independently. It is called once
            for each joint state.
        horizon
            The number of steps to value the policy over. By default, for ever.

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> mdp = bd.problems.jao()
        >>> coin = bd.FactoredPolicy.from_function(mdp.structure, lambda _: {"action 0": {0: 0.5, 1: 0.5}})
        >>> bd.evaluate(mdp, coin) < bd.plan(mdp).value
        True
        """
        horizon = None if horizon is None else arrays.whole(horizon, "horizon", 1, MAX_HORIZON)
        if max(math.prod(structure.state_shape), math.prod(structure.action_shape)) > MAX_TABLE_ROWS:
            raise InputError(
                f"a function can be listed for at most {MAX_TABLE_ROWS:,} joint states and actions"
            )
        check_length(horizon or 1, math.prod(structure.state_shape))
        states = (
            dict(zip(structure.states, row, strict=True)) for row in product(*structure.states.values())
        )
        chosen = [
            by_name(choose(state), structure.actions, "action variable", "the actions") for state in states
        ]
        if any(isinstance(choice, Mapping) for own in chosen for choice in own.values()):
            _check_joint_size(structure)
            return FactoredPolicy.from_probabilities(
                structure, [_joint_row(structure, own) for own in chosen], horizon
            )
        actions = np.array([[structure.index(*pair) for pair in own.items()] for own in chosen], np.int32)
        choices = join(actions, structure.action_shape)
        return TablePolicy(structure, horizon, np.broadcast_to(choices, (horizon or 1, len(choices))))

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

        Examples
        --------
        >>> import bayes_damdp as bd
        >>> table = [[0.2, 0.8, 0, 0], [1, 0, 0, 0]]
        >>> policy = bd.FactoredPolicy.from_probabilities(bd.problems.jao().structure, table)
        >>> policy.table().probability.tolist()
        [0.2, 0.8, 1.0]
        """
        horizon = None if horizon is None else arrays.whole(horizon, "horizon", 1, MAX_HORIZON)
        table = arrays.probabilities(probabilities, "the policy", _check_joint_size(structure))
        return StochasticTablePolicy(structure, horizon, table)

    def act(self, step: int, states: Mapping[Label, Label], *, seed: Seed = None) -> dict[Label, Label]:
        """Return each action variable's label at a step, counted from 0, given each state variable's.

        A stochastic policy draws with ``seed``, as in `Policy.act`.
        """
        step = arrays.whole(step, "the step", 0, self.horizon - 1 if self.horizon else 2**31 - 1)
        key = (
            as_key(generator(seed).integers(2**31))
            if isinstance(self, StochasticTablePolicy | RandomPolicy)
            else None
        )
        chosen = _choose(self, step, self.structure.positions(states, self.structure.states), key)
        return action_labels(self.structure, chosen)

    @property
    def rows(self) -> int:
        """The length of its `table`."""
        return (self.horizon or 1) * math.prod(self.structure.state_shape)

    def table(self) -> pd.DataFrame:
        """Return a row for each joint state and, with a horizon, each step; with a column per variable."""
        if self.rows > MAX_TABLE_ROWS:
            raise InputError(f"the policy has more than {MAX_TABLE_ROWS:,} rows: use its act method")
        return self._listed()

    def _listed(self) -> pd.DataFrame:
        choices = np.asarray(tabulate(self, joint=False))
        steps, states = np.indices(choices.shape[:2]).reshape(2, -1)
        table = _labelled(self.structure, states, choices.reshape(self.rows, -1))
        if self.horizon:
            table.insert(0, "step", steps, allow_duplicates=True)
        return table

    def choose(self, step: Any, states: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """Return the actions' positions given the states', both along the last axis.

        Only a stochastic policy needs a ``key``.
        """
        actions = self.decide(step if self.horizon else 0, states.reshape(-1, states.shape[-1]))
        return actions.reshape(*states.shape[:-1], -1)

    def decide(self, rule: Any, states: jax.Array) -> jax.Array:
        """Return the actions that one step's rule takes, with a row for each row of ``states``."""
        raise NotImplementedError


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy(FactoredPolicy):
    """A joint action for each step (one, without a horizon) and each joint state."""

    choices: Any = field(repr=False)

    def decide(self, rule: Any, states: jax.Array) -> jax.Array:
        joint = jnp.asarray(self.choices)[rule, join(states, self.structure.state_shape)]
        return split(joint, self.structure.action_shape)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class StochasticTablePolicy(FactoredPolicy):
    """The probability of each joint action in each joint state, the same at every step.

    Its `table` has a row for each joint state and each joint action that has some ``probability``.
    """

    probabilities: Any = field(repr=False)

    @property
    def rows(self) -> int:
        return int(np.count_nonzero(self.probabilities))

    def _listed(self) -> pd.DataFrame:
        chances = np.asarray(self.probabilities)
        states, actions = np.nonzero(chances)
        table = _labelled(self.structure, states, split(actions, self.structure.action_shape))
        table.insert(table.shape[1], "probability", chances[states, actions], allow_duplicates=True)
        return table

    def choose(self, step: Any, states: jax.Array, key: jax.Array | None = None) -> jax.Array:
        if key is None:
            raise InputError("a stochastic policy needs a key to choose with")
        count = self.probabilities.shape[1]
        rows = join(states, self.structure.state_shape) * count
        uniforms = jax.random.uniform(fast(key), rows.shape)
        joint = draw_outcomes(self.probabilities.ravel(), rows, np.array(count), count, uniforms)
        return split(joint, self.structure.action_shape)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class GreedyPolicy(FactoredPolicy):
    """The best action by one step of look-ahead in ``model``, to a value with ``weights`` on a `Basis`."""

    model: Any = field(repr=False)
    weights: Any = field(repr=False)
    approximation: ClassVar[str] = "drawn models are planned by fitted value iteration"

    def decide(self, rule: Any, states: jax.Array) -> jax.Array:
        features = basis(self.structure)
        values = features.action_values(
            features.products(self.model, states), jnp.asarray(self.weights)[rule]
        )
        return features.tables.argmax(values)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class RandomPolicy(FactoredPolicy):
    """A random legal action, drawn afresh at each step."""

    def choose(self, step: Any, states: jax.Array, key: jax.Array | None = None) -> jax.Array:
        if key is None:
            raise InputError("a stochastic policy needs a key to choose with")
        return random_values(key, self.structure.action_shape, *states.shape[:-1])


def check_policy(structure: FactoredStructure, policy: object) -> None:
    if not isinstance(policy, FactoredPolicy):
        raise InputError(
            "expected a policy for a factored MDP, such as plan(problem).policy or "
            f"FactoredPolicy.from_function(structure, choose), not {policy!r}"
        )
    if text(tuple(policy.structure.variables.items())) != text(tuple(structure.variables.items())):
        raise InputError("the policy was made for other variables or values than the problem's")


def check_length(horizon: int, cells_per_step: int) -> None:
    if horizon * cells_per_step > MAX_PATH_CELLS:
        raise InputError(
            f"the horizon can be at most {MAX_PATH_CELLS // cells_per_step:,} for this model; "
            "leave it out to plan for ever"
        )


def action_labels(structure: FactoredStructure, positions: Any) -> dict[Label, Label]:
    pairs = zip(structure.actions.items(), positions.tolist(), strict=True)
    return {name: labels[at] for (name, labels), at in pairs}


@jax.jit(static_argnames="joint")
def tabulate(policy: FactoredPolicy, joint: bool = True) -> jax.Array:
    """Return the joint action, or else the actions, by step (one, without a horizon) and joint state."""
    shape, count = policy.structure.state_shape, math.prod(policy.structure.state_shape)
    blocks = split(jnp.resize(jnp.arange(count), (-(-count // BLOCK), min(count, BLOCK))), shape)

    def rule(step: jax.Array) -> jax.Array:
        actions = jax.lax.map(partial(policy.decide, step), blocks)
        actions = actions.reshape(-1, actions.shape[-1])[:count]
        return join(actions, policy.structure.action_shape) if joint else actions

    return jax.lax.map(rule, jnp.arange(policy.horizon or 1))


@jax.jit
def _choose(policy: FactoredPolicy, step: int, states: jax.Array, key: jax.Array | None) -> jax.Array:
    return policy.choose(step, states, key)


def _check_joint_size(structure: FactoredStructure) -> tuple[int, int]:
    """Return the numbers of joint states and actions, if a table over both can be held."""
    shape = math.prod(structure.state_shape), math.prod(structure.action_shape)
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise InputError(
            f"a stochastic policy can have at most {MAX_TABLE_CELLS:,} pairs of joint state and action"
        )
    return shape


def _joint_row(structure: FactoredStructure, chosen: Mapping[Label, Choice]) -> np.ndarray:
    rows = (
        as_row(choice, partial(structure.index, name), len(structure.actions[name]), f"variable {name!r}")
        for name, choice in chosen.items()
    )
    return reduce(np.multiply.outer, rows).ravel()


def _labelled(structure: FactoredStructure, states: np.ndarray, actions: np.ndarray) -> pd.DataFrame:
    """Return a column of labels per variable, given joint states and the actions' positions."""
    pairs = zip(
        structure.variables.items(), (*split(states, structure.state_shape).T, *actions.T), strict=True
    )
    return pd.DataFrame({text(name): pd.Series(labels).to_numpy()[at] for (name, labels), at in pairs})
