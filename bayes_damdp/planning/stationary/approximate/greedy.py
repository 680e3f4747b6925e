"""Acting on a learned value function, by looking one step ahead."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.compilation import unfused
from bayes_damdp.errors import InputError
from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.stationary.actions import ListedActions, action_tables, actions_in
from bayes_damdp.planning.stationary.approximate.value import Inputs, ValueFunction, features
from bayes_damdp.planning.stationary.lookahead import Reads, lookahead
from bayes_damdp.planning.stationary.policy import FactoredPolicy, Step

FARSIGHT = 200
"""The most steps that are looked ahead. Without a horizon, it sets a slight discount instead."""
KNOTS = 6
TANGENTS = 3
BLOCK = 256
"""States to decide in at a time."""
MAX_READS = 1_000_000

type Future = Callable[[Inputs], jax.Array]
"""The expected value of what follows, by action and state, given the indicators' chances."""


class Maximiser:
    """Finds the action with the best reward plus future.

    Few joint actions are all tried. With more, the future is replaced by its tangent, which is a sum over the
    model's own scopes, and so can be maximised by eliminating action variables. That is repeated from there.

    Attributes
    ----------
    trials
        How many times the future is computed for each state, or its equivalent.
    """

    def __init__(self, structure: FactoredStructure) -> None:
        self.look, self.tables = lookahead(structure), action_tables(structure)
        look, tables, names = self.look, self.tables, [*structure.rewards, *structure.states]
        # An entry is a term's reward or an indicator's chance.
        owners = np.concatenate([np.arange(look.terms), look.terms + look.variables])
        homes = np.array([tables.spanning(actions_in(structure, names[owner])) for owner in owners])
        counts, firsts = np.take(tables.sizes, homes), np.cumsum([0, *tables.sizes])[homes]
        if counts.sum() > MAX_READS:
            raise InputError(
                f"the actions change so many probabilities that a look-ahead would read over {MAX_READS:,}: "
                "use fewer values, or signals of actions"
            )
        self._entries = np.repeat(np.arange(len(owners)), counts)
        self._rows = np.concatenate([np.arange(*ends) for ends in zip(firsts, firsts + counts, strict=True)])
        shifts = look.by_action(np.concatenate([*map(tables.actions, range(len(tables.sizes)))]).T)
        read, values = owners[self._entries], np.pad(look.values, (look.terms, 0))[self._entries]
        self._reads = Reads.of(read, shifts[read, self._rows] + values)
        self.trials = tables.sizes[0] if isinstance(tables, ListedActions) else 4 * TANGENTS

    def __call__(self, model: jax.Array, future: Future, states: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the best actions and their value, with a column per state."""
        reads = unfused(self._reads(model, self.look.by_state(states)))
        if not isinstance(self.tables, ListedActions):
            return self._by_tangents(model, future, states, reads[self._reads.which])
        paid, chances = np.split(self._reads.which.reshape(-1, self.trials), [self.look.terms])
        earned = Inputs(reads, paid).weighted(jnp.ones((1, len(paid))))[0]
        values = jnp.broadcast_to(earned + future(Inputs(reads, chances)), (self.trials, reads.shape[1]))
        values = self.tables.legal(values, states.T)
        return self.tables.argmax(values).T, values.max(0)

    def _by_tangents(
        self, model: jax.Array, future: Future, states: jax.Array, reads: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        look, tables = self.look, self.tables

        def attempt(chances: jax.Array, _: None) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
            slopes = jax.grad(lambda at: future(Inputs(at)).sum())(chances)
            slopes = jnp.pad(slopes, ((look.terms, 0), (0, 0)), constant_values=1)
            scores = jax.ops.segment_sum(slopes[self._entries] * reads, self._rows, sum(tables.sizes))
            actions = tables.argmax(tables.legal(scores, states.T)).T
            paid, rows = look.locate(states, actions)
            chances = look.chances(model, rows)
            return chances, (actions, model[paid].sum(0) + future(Inputs(chances))[0])

        actions, values = jax.lax.scan(attempt, look.indicators(states), length=TANGENTS)[1]
        return jnp.take_along_axis(actions, values.argmax(0)[None, None], 0)[0], values.max(0)


maximiser = lru_cache(maxsize=16)(Maximiser)


def knots(horizon: int | None) -> np.ndarray:
    """Return the numbers of steps left that have weights. They are closer together where few are left."""
    if horizon is None:
        return np.array([FARSIGHT])
    return np.unique(np.maximum(min(horizon, FARSIGHT) * np.arange(KNOTS + 1) ** 2 // KNOTS**2, 1))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class GreedyPolicy(FactoredPolicy):
    """The best action by one step of look-ahead in ``model``, to a learned ``value``."""

    model: jax.Array = field(repr=False)
    value: ValueFunction = field(repr=False)
    approximation: ClassVar[str] = "drawn models are planned by fitted value iteration"
    effort: ClassVar[float] = 0.5

    @property
    def patience(self) -> float:
        """The discount that its values have. A slight one keeps a fit without a horizon from drifting."""
        return self.discount if self.horizon else min(self.discount, 1 - 1 / FARSIGHT)

    def blend(self, left: jax.Array) -> jax.Array:
        """Return each knot's share in the value of so many steps, in a row."""
        if self.horizon is None:
            return jnp.ones((1, *left.shape))
        steps = np.append(0, knots(self.horizon))
        rising = ((left[..., None] - steps[:-1]) / np.diff(steps)).clip(0, 1)
        falling = jnp.concatenate([rising[..., 1:], jnp.zeros_like(rising[..., :1])], -1)
        return jnp.moveaxis(rising - falling, -1, 0)

    def future(self, chances: Inputs, left: jax.Array) -> jax.Array:
        """Return the value of what follows a step that is taken with so many ``left``, itself included."""
        return self.patience * self.value(features(self.structure), chances, self.blend(left - 1))

    def best(self, states: jax.Array, left: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the best actions and their value, with a column per state."""
        model = jnp.asarray(self.model)
        return maximiser(self.structure)(model, lambda chances: self.future(chances, left), states)

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        left, count = jnp.asarray((self.horizon or 0) - step), len(states)
        blocks = jnp.resize(states, (-(-count // BLOCK), min(count, BLOCK), states.shape[1]))
        actions = jax.lax.map(lambda block: self.best(block.T, left)[0].T, blocks)
        return actions.reshape(-1, actions.shape[-1])[:count]
