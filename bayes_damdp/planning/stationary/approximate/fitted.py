"""Fitted value iteration along simulated paths, for factored MDPs with too many states to list.

Some *particles* follow the greedy policy, each straying in its own measure. After every few steps, the
value function is moved towards their λ-returns, which stop where a particle strayed (Watkins's Q(λ)).
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bayes_damdp.keys import fast
from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.stationary.actions import random_actions
from bayes_damdp.planning.stationary.approximate.greedy import GreedyPolicy, knots, maximiser
from bayes_damdp.planning.stationary.approximate.value import (
    Inputs,
    ValueFunction,
    adam,
    blended,
    descend,
    dot,
    features,
    least_squares,
)
from bayes_damdp.planning.stationary.lookahead import lookahead
from bayes_damdp.planning.stationary.objective import Objective

if TYPE_CHECKING:
    from optax import OptState

PARTICLES, STEPS = 4, 8
"""For each unit of the network's width; and in each round."""
LOOP_PARTICLES, LOOP_STEPS, LOOP_PACE = 64, 4, 0.5
"""A learning loop makes one small round in each model that it draws, at a pace that never slows."""
WORK = 7e11
"""The multiply-adds, or their equivalent, to spend on a large model."""
TRACE = 0.6
EPOCHS = 2
LEARNING_RATE = 3e-3
RANDOM_ACTION, RANDOM_VALUE, RESTARTS = 0.2, 0.02, 4
"""For the wildest particle: its chance of any action, a variable's of any value, and restarts a horizon."""


class Particles(NamedTuple):
    """States, the chances that they were drawn from, and the steps left; with a column per particle."""

    states: jax.Array
    chances: jax.Array
    left: jax.Array


class FittedValueState(NamedTuple):
    """A `CompiledPlan`: a greedy policy, and what is needed to go on improving it.

    Attributes
    ----------
    scale
        The standard deviation of what the network fits.
    value
        Without a horizon, an estimate of the gain.
    """

    policy: GreedyPolicy
    particles: Particles
    moments: "OptState"
    scale: jax.Array
    rounds: jax.Array
    value: jax.Array

    @classmethod
    def first(
        cls, structure: FactoredStructure, objective: Objective | None = None, count: int = LOOP_PARTICLES
    ) -> "FittedValueState":
        (horizon, discount), states = objective or Objective(), np.tile(structure.start[:, None], count)
        value = ValueFunction.zero(features(structure), len(knots(horizon)))
        policy = GreedyPolicy(structure, horizon, jnp.zeros(structure.layout.size), value, discount=discount)
        left = np.full(count, knots(horizon)[-1], np.int32)
        particles = Particles(*jax.device_put((states, lookahead(structure).indicators(states), left)))
        return cls(policy, particles, adam().init(value.layers), *jnp.zeros(3))

    def replan(self, model: jax.Array, key: jax.Array, time: ArrayLike) -> "FittedValueState":
        return improve(self._replace(policy=replace(self.policy, model=model)), key, LOOP_STEPS, LOOP_PACE)

    def action_values(self, states: ArrayLike, actions: ArrayLike, layer: int = 0) -> jax.Array:
        structure, model, look = self.policy.structure, self.policy.model, lookahead(self.policy.structure)
        states, actions = jnp.asarray(states), jnp.asarray(actions)
        batch = jnp.broadcast_shapes(states.shape[:-1], actions.shape[:-1])
        columns = (
            jnp.broadcast_to(x, (*batch, x.shape[-1])).reshape(-1, x.shape[-1]) for x in (states, actions)
        )
        paid, rows = look.locate(*(one.T for one in columns))
        values = model[paid].sum(0) + self.policy.future(Inputs(look.chances(model, rows)), jnp.zeros(()))
        return jnp.where(structure.allowed(states, actions), values.reshape(batch), -jnp.inf)


@jax.jit(static_argnums=(0, 1))
def fit(
    structure: FactoredStructure, objective: Objective, model: jax.Array, key: jax.Array
) -> FittedValueState:
    """Improve a value function from nothing, at a pace that slows to a stop."""
    count = PARTICLES * features(structure).width
    state, rounds = FittedValueState.first(structure, objective, count), _rounds(structure, objective)

    def one_round(number: jax.Array, state: FittedValueState) -> FittedValueState:
        return improve(state, jax.random.fold_in(key, number), STEPS, 1 - number / rounds)

    return jax.lax.fori_loop(0, rounds, one_round, state._replace(policy=replace(state.policy, model=model)))


def _rounds(structure: FactoredStructure, objective: Objective) -> int:
    """Return enough rounds for values to spread over the horizon, and more for a larger model."""
    form, ahead = features(structure), knots(objective.horizon)
    network = (form.inputs + form.width // 2) * form.width
    samples = PARTICLES * form.width * STEPS
    # Gathering a feature costs about 40 multiply-adds.
    acting = maximiser(structure).trials * (40 * form.size + network)
    fitting = 8 * EPOCHS * network + form.size**2 * (2 + len(ahead) * form.size / samples)
    affordable = WORK / ((acting + fitting) * samples)
    return int(max(min(affordable, 20 * max(form.inputs, 16)), 80 + ahead[-1]))


def improve(state: FittedValueState, key: jax.Array, steps: int, pace: ArrayLike) -> FittedValueState:
    """Move the particles some steps, and fit to what they met. The ``pace`` is from 0 to 1."""
    policy, value, form = state.policy, state.policy.value, features(state.policy.structure)
    particles, path = jax.lax.scan(partial(_wander, policy), state.particles, jax.random.split(key, steps))
    met, backed_up, follows = path
    states, chances = (jnp.concatenate(one, axis=1) for one in (met.states, met.chances))
    rows, blend = form(lookahead(policy.structure).indicators(states)), policy.blend(met.left.ravel())
    # The tables are fitted at the states drawn, so the luck of the draw cancels from the errors.
    residuals = blended(value.network(chances), blend)
    predicted = blended(dot(value.tables, rows), blend) + residuals
    errors = backed_up - predicted.reshape(steps, -1)
    # A constant added to every reward changes no decision.
    advantages = _traced(errors - errors.mean(), TRACE * policy.patience * follows).ravel()
    change = jnp.maximum(pace**2, 0.01) * least_squares(rows, blend, advantages)
    targets = residuals + advantages - blended(dot(change, rows), blend)

    speed = jnp.minimum(2 * pace, 1)
    recent = jnp.maximum(1 / (state.rounds + 1), speed / 20)
    scale = state.scale + recent * (jnp.maximum(targets.std(), 1e-15) - state.scale)

    def learn(number: jax.Array, carry: "tuple[ValueFunction, OptState]") -> "tuple[ValueFunction, OptState]":
        at = number % steps
        batch = met.chances[at], policy.blend(met.left[at]), targets.reshape(steps, -1)[at]
        return descend(*carry, batch, LEARNING_RATE * speed, scale)

    value, moments = jax.lax.fori_loop(0, EPOCHS * steps, learn, (value, state.moments))
    centre = value.centre + recent * (chances.mean(1, keepdims=True) - value.centre)
    policy = replace(policy, value=ValueFunction(value.tables + change, value.layers, centre))
    gain = errors.mean() + (1 - policy.patience) * predicted.mean()
    return FittedValueState(policy, particles, moments, scale, state.rounds + 1, gain)


def _traced(errors: jax.Array, carried: jax.Array) -> jax.Array:
    """Return each step's error plus the share of the next step's total that is ``carried`` back."""

    def back(total: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return (total := step[0] + step[1] * total), total

    return jax.lax.scan(back, jnp.zeros_like(errors[0]), (errors, carried), reverse=True)[1]


def _wander(
    policy: GreedyPolicy, particles: Particles, key: jax.Array
) -> tuple[Particles, tuple[Particles, jax.Array, jax.Array]]:
    """Take a step. Also return the particles before it, their backed-up values, and which did not stray."""
    structure, look, (states, _, left) = policy.structure, lookahead(policy.structure), particles
    (for_action, for_luck), sizes = jax.random.split(key), look.sizes
    luck = jax.random.uniform(fast(for_luck), (2 * len(states) + 2, len(left)))
    moving, jumping, straying, restarting = jnp.split(luck, [len(states), -2, -1])
    ahead = knots(policy.horizon)[-1]
    wildness = np.random.default_rng(0).permuted(np.tile(np.linspace(0, 1, len(left)), (3, 1)), axis=1)

    best, values = policy.best(states, left)
    anything = random_actions(structure, states.T, for_action).T
    actions = jnp.where(straying < RANDOM_ACTION / 30 ** wildness[0], anything, best)
    rows = look.locate(states, actions)[1]
    moved = look.move(policy.model, rows, moving)
    # Below its threshold a draw is still uniform, so it also picks the value.
    jumping /= RANDOM_VALUE * np.maximum(2 * wildness[1] - 1, 1e-9)
    moved = jnp.where(jumping < 1, (jumping * sizes).astype(moved.dtype), moved)
    restarts = (left == 1) | (restarting[0] < RESTARTS * (0.05 + wildness[2] ** 3) / max(ahead, 4 * RESTARTS))
    moved, forced = jnp.where(restarts, structure.start[:, None], moved), restarts | (jumping < 1)
    chances = jnp.where(forced[look.variables], look.indicators(moved), look.chances(policy.model, rows))
    left = jnp.where(restarts, ahead, left - bool(policy.horizon)).astype(left.dtype)
    return Particles(moved, chances, left), (particles, values, (actions == best).all(0) & ~forced.any(0))
