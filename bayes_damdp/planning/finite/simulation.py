"""Playing one episode of a policy against a simulator, in compiled code."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.keys import fast
from bayes_damdp.model import DAMDP, Episode, Structure
from bayes_damdp.planning.chance import draw_outcomes
from bayes_damdp.planning.finite.policy import Policy, StochasticPolicy
from bayes_damdp.planning.finite.search import SearchPolicy, decide_layer
from bayes_damdp.planning.problem import Problem, model_of
from bayes_damdp.planning.rewards import RewardNoise


class CompiledSimulator(Protocol):
    """A JAX pytree that draws a problem's states and rewards. ``cells`` is each node's cell so far."""

    def noise(self, key: jax.Array) -> tuple[Any, Any]:
        """Draw an episode's randomness: a pytree for `states`, led by a node axis, and one for `rewards`."""

    def states(self, noise: Any, cells: jax.Array) -> jax.Array:
        """Return the states of the nodes whose rows of the noise are given."""

    def rewards(self, noise: Any, cells: jax.Array) -> jax.Array:
        """Return every node's reward, once all have acted."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TableSimulator:
    """Draws each node's state and reward independently from a DAMDP's tables."""

    structure: Structure = field(metadata={"static": True})
    vector: Any
    """Mean rewards, and cumulative transition rows that pass 1 at their last possible state."""
    reward_noise: RewardNoise

    @classmethod
    def of(cls, model: DAMDP) -> "TableSimulator":
        layout, vector = model.structure.layout, model.vector.copy()
        for key, table in model.transitions.items():
            later = np.cumsum(table[..., ::-1], -1)[..., ::-1] - table
            layout.table(vector, key)[...] = np.where(later > 0, table.cumsum(-1), 2)
        return cls(model.structure, vector, RewardNoise.of(model))

    def noise(self, key: jax.Array) -> tuple[Any, Any]:
        for_states, for_rewards = jax.random.split(key)
        uniforms = jax.random.uniform(fast(for_states), (len(self.structure.nodes),))
        return (uniforms, self.structure.row_addresses, self.structure.wiring.state_counts), for_rewards

    def states(self, noise: Any, cells: jax.Array) -> jax.Array:
        uniforms, rows, counts = noise
        wiring = self.structure.wiring
        outcomes = np.arange(wiring.state_counts.max() - 1, dtype=np.int32)
        start = rows.find(jnp.asarray(wiring.codes), cells)
        thresholds = jnp.take(self.vector, start[:, None] + outcomes, mode="clip")
        return ((thresholds <= uniforms[:, None]) & (outcomes < counts[:, None] - 1)).sum(-1, dtype=jnp.int32)

    def rewards(self, noise: Any, cells: jax.Array) -> jax.Array:
        return self.reward_noise.draw(self.vector, self.structure.reward_offsets + cells, noise)


def simulator_of(problem: Problem) -> CompiledSimulator:
    """Return the problem's own simulator, or one that draws from its tables."""
    return getattr(problem, "simulator", None) or TableSimulator.of(model_of(problem))


def play(simulator: CompiledSimulator, policy: Policy, key: jax.Array) -> Episode:
    """Play one episode. The noise depends on ``key`` alone, so two policies can face the same."""
    state_noise, reward_noise = simulator.noise(key)
    if isinstance(policy, SearchPolicy):
        cells = _by_search(simulator, policy, state_noise)
    else:
        cells = _by_tables(simulator, policy, state_noise, key)
    states, actions = jnp.divmod(cells, policy.rules.structure.wiring.action_counts)
    return Episode(states, actions, simulator.rewards(reward_noise, cells))


def _by_search(simulator: CompiledSimulator, policy: Any, noise: Any) -> jax.Array:
    steps, noise = jax.tree.map(jnp.asarray, (policy.rules.steps, noise))

    def draw(at: jax.Array, cells: jax.Array) -> jax.Array:
        (state,) = simulator.states(jax.tree.map(lambda rows: rows[at][None], noise), cells)
        return cells.at[at].set((state * steps.action_counts[at]).astype(cells.dtype))

    def act(layer: jax.Array, cells: jax.Array) -> jax.Array:
        cells = jax.lax.fori_loop(steps.node_starts[layer], steps.node_starts[layer + 1], draw, cells)
        return decide_layer(steps, policy.choices, layer, cells)

    return jax.lax.fori_loop(0, len(steps.node_starts) - 1, act, jnp.zeros_like(steps.action_counts))


def _by_tables(simulator: CompiledSimulator, policy: Policy, noise: Any, key: jax.Array) -> jax.Array:
    structure, stochastic = policy.rules.structure, isinstance(policy, StochasticPolicy)
    codes, action_counts = jnp.asarray(structure.wiring.codes), structure.wiring.action_counts

    def wave(cells: jax.Array, nodes: tuple[jax.Array, jax.Array, Any, Any]) -> tuple[jax.Array, None]:
        at, counts, noise, rules = nodes
        seen = (simulator.states(noise, cells) * counts).astype(cells.dtype)
        cells = cells.at[at].set(seen)
        if stochastic:
            offsets, uniforms = rules
            actions = draw_outcomes(policy.choices, offsets + seen, counts, action_counts.max(), uniforms)
        else:
            actions = jnp.asarray(policy.choices, cells.dtype)[rules.find(codes, cells)]
        return cells.at[at].set(seen + actions), None

    waves, rules = _waves(structure), policy.rules.addresses
    # The last stream of the key, which no simulator's split reaches.
    luck = (
        jax.random.uniform(fast(jax.random.fold_in(key, 2**31 - 1)), action_counts.shape)
        if stochastic
        else None
    )
    per_node = (
        np.arange(len(action_counts), dtype=np.int32),
        action_counts,
        noise,
        (rules.offset, luck) if stochastic else rules,
    )
    return jax.lax.scan(
        wave, jnp.zeros_like(action_counts), jax.tree.map(lambda rows: rows[waves], per_node)
    )[0]


@lru_cache(maxsize=16)
def _waves(structure: Structure) -> np.ndarray:
    """Return equally many nodes per step of one loop, however the layers' widths vary.

    Playing a node again changes nothing, since its noise is fixed. So a narrow layer repeats nodes, and
    a wide one is cut into pieces that are played twice: the second time all its states are known.
    """
    layers = [layer for layer in structure.wiring.layers if layer]
    width = min(max(map(len, layers)), 3 * -(-len(structure.nodes) // len(layers)))
    waves = []
    for layer in layers:
        pieces = [np.resize(layer[start : start + width], width) for start in range(0, len(layer), width)]
        waves += pieces + pieces[:-1]
    return np.array(waves, np.int32)
