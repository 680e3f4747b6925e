"""Policies' values on a graph."""

from collections.abc import Sequence
from itertools import batched

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.keys import as_key
from bayes_damdp.model import DAMDP, Selection, Structure
from bayes_damdp.planning.finite.chain import Chain
from bayes_damdp.planning.finite.exact import MAX_WORK, TooWide, evaluator
from bayes_damdp.planning.finite.policy import Policy
from bayes_damdp.planning.finite.rules import Rules
from bayes_damdp.planning.finite.search import SearchPolicy
from bayes_damdp.planning.finite.simulation import TableSimulator, play
from bayes_damdp.planning.origin import centred
from bayes_damdp.planning.policy import checked
from bayes_damdp.planning.solution import Estimate

BLOCK_CELLS = 2**23
"""About how many cells of drawn models, or of the tables that value them, are held at a time."""
# A simulated value plays about this many nodes, or searches this many entries if that comes first, within
# these numbers of episodes.
SIMULATED_NODES, SEARCHED_ENTRIES = 500_000, 1_500_000_000
MIN_EPISODES, MAX_EPISODES = 200, 20_000


class GraphEvaluator:
    """The `Evaluator` of a graph. Policies of one form are computed together."""

    def __init__(self, structure: Structure, policies: Sequence[object]) -> None:
        self.structure = structure
        self.policies = checked(policies, Policy, "a Policy", "Policy.local(structure, choose)")
        self._chain = Chain(structure, self.policies) if Chain.suits(structure, self.policies) else None
        self.selection = self._chain.selection if self._chain else Selection(structure.layout)
        self.exact = [
            at for at, policy in enumerate(self.policies) if self._chain or _within_reach(structure, policy)
        ]
        alike: dict[Rules, list[int]] = {}
        for at in () if self._chain else self.exact:
            alike.setdefault(self.policies[at].rules, []).append(at)
        self._groups = []
        for rules, same in alike.items():
            together = max(BLOCK_CELLS // max(evaluator(structure, rules).widest, 1), 1)
            for own in batched(same, min(together, len(same))):
                columns = np.stack([self.policies[at].choices for at in own], -1).ravel()
                program = evaluator(structure, rules, len(own)) if own[1:] else evaluator(structure, rules)
                self._groups.append((list(own), program, {rules.input: columns}))

    def computed(self, vectors: np.ndarray) -> np.ndarray:
        moved, shifts = centred(self.structure, self.selection.within(vectors))
        if self._chain:
            return np.transpose([*map(self._chain.values, moved)]) + shifts
        values = np.zeros((len(self.policies), len(vectors)))
        for own, program, policies in self._groups:
            values[own] = np.transpose([value for value, _ in program.each(moved, **policies)])
        return values[self.exact] + shifts

    def simulated(self, at: int, vector: np.ndarray, seed: int) -> Estimate:
        return simulated_value(self.structure.model(vector), self.policies[at], seed)

    def simulated_draws(self, at: int, vectors: np.ndarray, seed: int, first: int) -> list[Estimate]:
        models = enumerate(map(self.structure.model, vectors), first)
        return [simulated_value(model, self.policies[at], seed, draw, effort=0.05) for draw, model in models]


def _within_reach(structure: Structure, policy: Policy) -> bool:
    try:
        return evaluator(structure, policy.rules).work <= MAX_WORK
    except TooWide:
        return False


def simulated_value(model: DAMDP, policy: Policy, seed: int, stream: int = 0, effort: float = 1) -> Estimate:
    """Average the mean rewards along episodes of `visited_cells`."""
    totals = model.vector[
        model.structure.reward_offsets + visited_cells(model, policy, seed, stream, effort)
    ].sum(1)
    return Estimate.of(totals)


def visited_cells(model: DAMDP, policy: Policy, seed: int, stream: int = 0, effort: float = 1) -> np.ndarray:
    """Return each node's cell in simulated episodes. With one seed and stream, all face the same noise."""
    most = SIMULATED_NODES // len(model.structure.nodes)
    if isinstance(policy, SearchPolicy):
        most = min(most, SEARCHED_ENTRIES // max(policy.rules.work, 1))
    most = int(np.clip(most, MIN_EPISODES, MAX_EPISODES))
    key, episodes = jax.random.fold_in(as_key(seed), stream), round(effort * most)
    return np.asarray(_played(most, TableSimulator.of(model), policy, key, episodes))[:episodes]


@jax.jit(static_argnums=0)
def _played(most: int, simulator: TableSimulator, policy: Policy, key: jax.Array, episodes: int) -> jax.Array:
    structure = simulator.structure

    def one(episode: jax.Array, cells: jax.Array) -> jax.Array:
        played = play(simulator, policy, jax.random.fold_in(key, episode))
        return cells.at[episode].set(played.states * structure.wiring.action_counts + played.actions)

    return jax.lax.fori_loop(0, episodes, one, jnp.zeros((most, len(structure.nodes)), jnp.int32))
