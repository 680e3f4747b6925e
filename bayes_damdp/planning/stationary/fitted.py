"""Fitted value iteration on simulated states, for factored MDPs with too many states to list.

The backup at a state is exact. Only the fit of its results, on a `Basis`, is approximate, and it is made
where the policy goes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from bayes_damdp.keys import fast
from bayes_damdp.model import FactoredStructure
from bayes_damdp.planning.stationary.actions import random_actions
from bayes_damdp.planning.stationary.basis import basis
from bayes_damdp.planning.stationary.dynamics import advance, random_values
from bayes_damdp.planning.stationary.objective import Objective
from bayes_damdp.planning.stationary.policy import FactoredPolicy, Step

PARTICLES, LOOP_PARTICLES = 2048, 256
ROUNDS = 4
"""How often a finite horizon is simulated and fitted."""
SETTLING_STEPS = 300
SWEEPS = 4
"""Backups for each step that the particles take, without a horizon."""
RANDOM_ACTION, RANDOM_VALUE, RESTART = 0.1, 0.01, 0.005
"""The chances that a particle takes any action, that a variable takes any value, and that all do."""
RIDGE = 1.0
DISCOUNT = 0.995
"""Without a horizon, a slight discount keeps the fit from drifting where few particles go."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class GreedyPolicy(FactoredPolicy):
    """The best action by one step of look-ahead in ``model``, to a value with ``weights`` on a `Basis`."""

    model: jax.Array = field(repr=False)
    weights: jax.Array = field(repr=False)
    approximation: ClassVar[str] = "drawn models are planned by fitted value iteration"

    def decide(self, step: Step, states: jax.Array, key: jax.Array | None) -> jax.Array:
        features, weights = basis(self.structure), self.discount * jnp.asarray(self.weights)[step]
        return features.tables.argmax(
            features.action_values(features.products(self.model, states), weights, states)
        )


class FittedValueState(NamedTuple):
    """A stationary policy, and a sample of the states near which it keeps the system."""

    policy: GreedyPolicy
    particles: jax.Array

    @classmethod
    def first(cls, structure: FactoredStructure) -> "FittedValueState":
        return first_state(structure, jax.random.key(0), LOOP_PARTICLES)

    @classmethod
    def settled(cls, structure: FactoredStructure, model: jax.Array, key: jax.Array) -> "FittedValueState":
        def step(number: jax.Array, state: FittedValueState) -> FittedValueState:
            return improve(state, model, jax.random.fold_in(key, number))

        return jax.lax.fori_loop(0, SETTLING_STEPS, step, cls.first(structure))

    def replan(self, model: jax.Array, key: jax.Array, time: ArrayLike) -> "FittedValueState":
        return improve(self, model, key)

    @property
    def value(self) -> jax.Array:
        now = self.policy.weights[0] @ basis(self.policy.structure).features(self.particles)
        return (self.action_values(self.particles, self.policy.choose(0, self.particles)) - now).mean()

    def action_values(self, states: ArrayLike, actions: ArrayLike, layer: int = 0) -> jax.Array:
        structure, model, features = self.policy.structure, self.policy.model, basis(self.policy.structure)
        states, actions = jnp.asarray(states), jnp.asarray(actions)
        batch = jnp.broadcast_shapes(states.shape[:-1], actions.shape[:-1])
        paid, rows = structure.locate(
            *(jnp.broadcast_to(x, (*batch, x.shape[-1])) for x in (states, actions))
        )
        chances = model[rows[..., features.variables] + features.values].reshape(-1, len(features.values))
        future = self.policy.weights[0] @ features.expected_features(chances.T)
        return jnp.where(
            structure.allowed(states, actions), model[paid].sum(-1) + future.reshape(batch), -jnp.inf
        )


def first_state(
    structure: FactoredStructure, key: jax.Array, particles: int, discount: float = 1.0
) -> FittedValueState:
    policy = GreedyPolicy(
        structure,
        None,
        jnp.zeros(structure.layout.size),
        jnp.zeros((1, basis(structure).size)),
        discount=discount,
    )
    return FittedValueState(policy, random_values(key, structure.state_shape, particles))


def improve(state: FittedValueState, model: jax.Array, key: jax.Array) -> FittedValueState:
    """Back up a few times in ``model`` at the particles, then move them one step."""
    structure, features = state.policy.structure, basis(state.policy.structure)
    products, refit = features.products(model, state.particles), _fitter(features.features(state.particles))

    def sweep(_: int, weights: jax.Array) -> jax.Array:
        future = min(DISCOUNT, state.policy.discount) * weights
        return refit(weights, features.tables.max(features.action_values(products, future, state.particles)))

    weights = jax.lax.fori_loop(0, SWEEPS, sweep, state.policy.weights[0])
    policy = replace(state.policy, model=model, weights=weights[None])
    for_move, for_restart, for_state = jax.random.split(key, 3)
    moved = _wander(policy, 0, state.particles, for_move)
    restarts = jax.random.bernoulli(fast(for_restart), RESTART, (len(moved), 1))
    return FittedValueState(
        policy, jnp.where(restarts, random_values(for_state, structure.state_shape, len(moved)), moved)
    )


@jax.jit(static_argnums=(0, 1))
def stationary_policy(
    structure: FactoredStructure, discount: float, model: jax.Array, key: jax.Array
) -> GreedyPolicy:
    """Return the policy whose weights are the average of those at which the iteration settles."""

    def step(state: FittedValueState, key: jax.Array) -> tuple[FittedValueState, jax.Array]:
        state = improve(state, model, key)
        return state, state.policy.weights

    keys = jax.random.split(key, SETTLING_STEPS + 1)
    state, weights = jax.lax.scan(step, first_state(structure, keys[0], PARTICLES, discount), keys[1:])
    return replace(state.policy, weights=weights[SETTLING_STEPS // 2 :].mean(0))


@jax.jit(static_argnums=(0, 1))
def finite_policy(
    structure: FactoredStructure, objective: Objective, model: jax.Array, start: jax.Array, key: jax.Array
) -> GreedyPolicy:
    """Simulate from ``start``, fit each step's value backwards along the paths, and repeat."""
    features, (horizon, discount) = basis(structure), objective
    assert horizon

    def backward(weights: jax.Array, states: jax.Array) -> tuple[jax.Array, jax.Array]:
        targets = features.tables.max(
            features.action_values(features.products(model, states), discount * weights, states)
        )
        return _fitter(features.features(states))(weights, targets), weights

    def one_round(policy: GreedyPolicy, key: jax.Array) -> tuple[GreedyPolicy, None]:
        def forward(states: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
            return _wander(policy, step, states, jax.random.fold_in(key, step)), states

        paths = jax.lax.scan(forward, jnp.tile(start, (PARTICLES, 1)), jnp.arange(horizon))[1]
        weights = jax.lax.scan(backward, jnp.zeros(features.size), paths, reverse=True)[1]
        return replace(policy, weights=weights), None

    first = GreedyPolicy(structure, horizon, model, jnp.zeros((horizon, features.size)), discount=discount)
    return jax.lax.scan(one_round, first, jax.random.split(key, ROUNDS))[0]


def _wander(policy: GreedyPolicy, step: Step, states: jax.Array, key: jax.Array) -> jax.Array:
    """Follow the policy for a step, straying enough to learn what the alternatives are worth."""
    structure, keys = policy.structure, jax.random.split(fast(key), 5)
    strays = jax.random.bernoulli(keys[0], RANDOM_ACTION, (len(states), 1))
    anything = random_actions(structure, states, keys[1])
    actions = jnp.where(strays, anything, policy.choose(step, states))
    moved = advance(structure, policy.model, states, actions, keys[2])[1]
    # Below the threshold, the draw is itself uniform, so it also picks the value.
    luck = jax.random.uniform(keys[3], moved.shape) / RANDOM_VALUE
    return jnp.where(luck < 1, (luck * jnp.array(structure.state_shape)).astype(moved.dtype), moved)


def _fitter(features: jax.Array) -> Callable[[jax.Array, jax.Array], jax.Array]:
    """Return the ridge regression that moves weights towards targets. Constants change no decision."""
    centred = features - features.mean(1, keepdims=True)
    gram = jnp.matmul(centred, centred.T, precision="highest") + RIDGE * jnp.eye(len(features))
    factor = jax.scipy.linalg.cho_factor(gram)

    def refit(weights: jax.Array, targets: jax.Array) -> jax.Array:
        residuals = targets - targets.mean() - jnp.matmul(weights, centred, precision="highest")
        return weights + jax.scipy.linalg.cho_solve(
            factor, jnp.matmul(centred, residuals, precision="highest")
        )

    return refit
