"""Playing a model whose children are functions, with real numbers throughout, in compiled code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, cast

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.keys import fast
from bayes_damdp.model import (
    Array,
    ChildModel,
    Episode,
    FactoredStructure,
    Network,
    Steps,
    Structure,
    TableClass,
    Tables,
)
from bayes_damdp.model.functions.distributions import moments
from bayes_damdp.model.functions.tabulating import Averaged, recorded, table_at
from bayes_damdp.planning.chance import draw_outcomes
from bayes_damdp.planning.finite.policy import Policy, StochasticPolicy
from bayes_damdp.planning.finite.search import SearchPolicy, decide_layer
from bayes_damdp.planning.real.acting import layer_actions
from bayes_damdp.planning.rewards import RewardNoise

if TYPE_CHECKING:
    from numpyro.distributions import Distribution


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RealModel:
    """A known model as a pytree. A class with no function is drawn from its table, at the nearest point."""

    structure: Network = field(metadata={"static": True})
    vector: jax.Array
    noise: RewardNoise
    functions: dict[str, ChildModel]
    contexts: "Sequence[Distribution]"

    @classmethod
    def of(cls, model: Tables) -> "RealModel":
        functions = {model.structure.layout[name].signature: one for name, one in model.functions.items()}
        if any(isinstance(one, Averaged) for one in functions.values()):
            raise InputError("the mean of a Model's draws cannot be played: use posterior.sample(seed)")
        parts = jnp.asarray(model.vector), RewardNoise.of(model), cast(dict[str, ChildModel], functions)
        return cls(model.structure, *parts, model.context_distributions)

    def context(self, key: jax.Array) -> jax.Array:
        """Draw a context. A number beyond its interval stays at the end."""
        drawn = jnp.array(
            [one.sample(jax.random.fold_in(key, at)) for at, one in enumerate(self.contexts)], float
        )
        ends = [
            (one.interval.low, one.interval.high) if one.interval else (0, np.inf)
            for one in self.structure.context_variables
        ]
        return jnp.clip(drawn, *np.reshape(ends, (-1, 2)).T)

    def vector_at(self, context: jax.Array) -> jax.Array:
        """Return the model vector in a context."""
        layout, vector = self.structure.layout, jnp.asarray(self.vector)
        for signature, child in self.functions.items():
            vector = vector.at[layout.span(signature)].set(table_at(child, layout[signature], context))
        return layout.completed(vector)

    def unplayed(self, context: jax.Array | None = None) -> Episode:
        """Return an episode in which nothing has happened yet."""
        count, columns = len(self.structure.state_variables), self.structure.columns
        readings = jnp.full(columns.width, jnp.nan).at[columns.context].set(0 if context is None else context)
        return Episode(jnp.zeros(count, jnp.int32), jnp.zeros(count, jnp.int32), jnp.zeros(count), readings)

    def episode(self, policy: Policy, context: jax.Array, key: jax.Array) -> tuple[Episode, jax.Array]:
        """Play an episode on a graph; return it and its total mean reward. ``key`` alone gives the noise."""
        structure, (for_states, for_rewards, for_actions) = (
            cast(Structure, self.structure),
            jax.random.split(key, 3),
        )
        layers, codes = (
            np.array([node.layer for node in structure.wiring.nodes]),
            jnp.asarray(structure.wiring.codes),
        )

        def cells(seen: Episode) -> jax.Array:
            return seen.states * structure.wiring.action_counts + seen.actions

        def play(layer: jax.Array, seen: Episode) -> Episode:
            def put(field: str, positions: Array, numbers: Array) -> Episode:
                now, part = layers == layer, structure.columns._asdict()[field]
                readings = seen.readings.at[part].set(jnp.where(now, numbers, seen.readings[part]))  # type: ignore[union-attr, index]
                positions = jnp.where(now, positions, seen._asdict()[field]).astype(jnp.int32)
                return seen._replace(**{field: positions}, readings=readings)

            seen = put(
                "states", *self._states(structure.row_addresses.find(codes, cells(seen)), seen, for_states)
            )
            choose = partial(_choose, policy, layer, for_actions)
            stochastic = isinstance(policy, StochasticPolicy)
            positions, numbers = layer_actions(policy.rules.structure, choose, seen, stochastic=stochastic)
            return put("actions", structure.grids[1].nearest(positions, numbers), numbers)

        seen = jax.lax.fori_loop(0, len(structure.layers), play, self.unplayed(context))
        rewards, earned = self._rewards(structure.reward_offsets + cells(seen), seen, for_rewards)
        return seen._replace(rewards=rewards), earned

    @property
    def start(self) -> jax.Array:
        """A factored MDP's first states, as `step` takes them."""
        structure = cast(FactoredStructure, self.structure)
        pairs = zip(structure.state_variables, structure.start, strict=True)
        return jnp.array([structure.initial[one.name] if one.interval else at for one, at in pairs], float)

    def step(
        self,
        grid: Network,
        choose: Callable[[jax.Array], jax.Array],
        now: jax.Array,
        context: jax.Array,
        key: jax.Array,
    ) -> tuple[Steps, jax.Array, jax.Array]:
        """Play a step of a factored MDP; return it, its total mean reward, and the states reached.

        ``now`` has each real state's number and each other's position. ``choose`` acts on ``grid``'s points.
        """
        structure, (for_states, for_rewards) = cast(FactoredStructure, self.structure), jax.random.split(key)
        numbers = jnp.where(structure.grids[0].real, now, jnp.nan)
        states = structure.grids[0].nearest(now, numbers)
        actions, settings = grid.grids[1].average(jax.vmap(choose)(grid.grids[0].around(states, numbers)))
        actions = structure.grids[1].nearest(actions, settings)
        seen = Steps(states, actions, jnp.zeros(0), states, jnp.concat([numbers, numbers, settings, context]))
        paid, rows = structure.locate(states, actions)
        (rewards, earned), (following, reached) = (
            self._rewards(paid, seen, for_rewards),
            self._states(rows, seen, for_states),
        )
        seen = Steps(states, actions, rewards, following, jnp.concat([reached, numbers, settings, context]))
        return seen, earned, jnp.where(structure.grids[0].real, reached, following)

    def _children(
        self, kind: str, entries: Array, seen: Episode | Steps
    ) -> "list[tuple[TableClass, np.ndarray, Distribution]]":
        """Return each class of a kind that has a function, its columns, and the distribution there."""
        structure, found = self.structure, []
        places = np.flatnonzero([one.kind == kind for one in structure.conditionals])
        signatures, inputs = (
            np.array([structure.conditionals[at].signature for at in places]),
            structure.inputs(seen),
        )
        for signature, child in self.functions.items():
            if len(own := np.flatnonzero(signatures == signature)):
                table, entry = structure.layout[signature], entries[own] - structure.layout.offsets[signature]
                at = table.at(entry, inputs[places[own]])
                found.append((table, own, child.distribution(table, at).expand(own.shape)))
        return found

    def _states(self, rows: Array, seen: Episode | Steps, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Draw the positions and the numbers of the states that transition rows lead to."""
        structure, grids = self.structure, self.structure.grids[0]
        uniforms = jax.random.uniform(fast(key), rows.shape)
        tabled = draw_outcomes(self.vector, rows, grids.last + 1, grids.last.max() + 1, uniforms).astype(
            jnp.int32
        )
        positions, numbers = jnp.asarray(tabled), jnp.asarray(grids.average(tabled[None])[1])
        for number, (table, own, child) in enumerate(self._children("transition", rows, seen)):
            reached, read = recorded(table, child, child.sample(jax.random.fold_in(key, number)))
            positions, numbers = positions.at[own].set(reached), numbers.at[own].set(read)
        if not structure.layout.fixed.any():
            return positions, numbers
        fixed = jnp.asarray(structure.layout.fixed)[rows]
        return jnp.where(fixed, tabled, positions), jnp.where(fixed, jnp.nan, numbers)

    def _rewards(self, paid: Array, seen: Episode | Steps, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Draw the rewards at some entries; return them and the sum of their means."""
        tabled = jnp.asarray(self.vector)[paid]
        rewards, means = self.noise.draw(jnp.asarray(self.vector), jnp.asarray(paid), key), tabled
        for number, (_, own, child) in enumerate(self._children("reward", paid, seen)):
            rewards = rewards.at[own].set(child.sample(jax.random.fold_in(key, 2**30 + number)).astype(float))
            means = means.at[own].set(moments(child)[0].astype(float))
        fixed = jnp.asarray(self.structure.layout.fixed[: self.structure.layout.rewards])[paid]
        return jnp.where(fixed, tabled, rewards), jnp.where(fixed, tabled, means).sum()


def _choose(policy: Policy, layer: jax.Array, key: jax.Array, cells: jax.Array) -> jax.Array:
    """Return an action for every node in each row of cells. Only those of the layer mean anything."""
    wiring, choices = policy.rules.structure.wiring, jnp.asarray(policy.choices)
    if isinstance(policy, SearchPolicy):
        steps = jax.tree.map(jnp.asarray, policy.rules.steps)
        return jax.lax.map(partial(decide_layer, steps, choices, layer), cells) - cells
    if isinstance(policy, StochasticPolicy):
        rows, counts = np.array(policy.rules.offsets) + cells, wiring.action_counts
        return draw_outcomes(choices, rows, counts, counts.max(), jax.random.uniform(key, rows.shape))
    return choices[policy.rules.addresses.find(jnp.asarray(wiring.codes), cells)]
