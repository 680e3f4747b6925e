"""`evaluate`: a policy's value, computed where that is within reach and simulated elsewhere."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.planning import stationary
from bayes_damdp.planning.exact import MAX_WORK, TooWide, evaluator
from bayes_damdp.planning.keys import as_key
from bayes_damdp.planning.policy import Policy
from bayes_damdp.planning.problem import Problem, Uncertain, centred, model_of
from bayes_damdp.planning.program import Program
from bayes_damdp.planning.search import SearchPolicy
from bayes_damdp.planning.simulation import TableSimulator, play
from bayes_damdp.planning.solution import Estimate, Estimates
from bayes_damdp.structure import DAMDP, FactoredMDP, FactoredStructure, Structure, arrays

# A simulated value plays about this many nodes, or searches this many entries if that comes first, within
# these numbers of episodes.
SIMULATED_NODES, SEARCHED_ENTRIES = 500_000, 1_500_000_000
MIN_EPISODES, MAX_EPISODES = 200, 20_000


def evaluate(
    problem: Problem | FactoredMDP | Uncertain, policy: Any, *, draws: int = 500, seed: int = 0
) -> Any:
    """Return a policy's expected total reward or, in a factored MDP and without a horizon, its gain.

    It is exact unless the policy is a bounded one or the problem is too large. The result then prints as
    simulated, and has a ``standard_error``.

    Parameters
    ----------
    problem
        A `DAMDP` or any of `bd.problems`, for which the result is a float; or a `Posterior`, for
        which it is an array of the value in each of ``draws`` models.
    policy
        A policy for the same graph, such as ``plan(problem).policy``.
    seed
        For the draws, and for any simulation.
    """
    if isinstance(problem, FactoredMDP):
        return stationary.evaluate(problem, policy, seed)
    if isinstance(problem, Uncertain) and isinstance(problem.structure, FactoredStructure):
        return stationary.evaluate_draws(problem, policy, arrays.whole(draws, "draws", 1), seed)
    if not isinstance(policy, Policy):
        raise InputError(
            "expected a Policy, such as plan(problem).policy or Policy.local(structure, choose), "
            f"not {type(policy).__name__}"
        )
    if isinstance(problem, Uncertain):
        program = _within_reach(problem.structure, policy)
        vectors = problem.draw_vectors(arrays.whole(draws, "draws", 1), seed)
        if program is not None:
            return np.asarray(_values(program, vectors, {policy.rules.input: policy.choices}))
        models = (DAMDP.from_vector(problem.structure, vector) for vector in np.asarray(vectors))
        # Shared noise would move every draw the same way, and no interval of them would show it.
        return Estimates.of([simulated_value(m, policy, seed, n, effort=0.05) for n, m in enumerate(models)])
    model = model_of(problem)
    if (program := _within_reach(model.structure, policy)) is None:
        return simulated_value(model, policy, seed)
    vector, shift = centred(model)
    return program.once(model=vector, **{policy.rules.input: np.asarray(policy.choices)})[0] + shift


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


def _within_reach(structure: Structure, policy: Policy) -> Program | None:
    try:
        program = evaluator(structure, policy.rules)
    except TooWide:
        return None
    return program if program.work <= MAX_WORK else None


@jax.jit(static_argnums=0)
def _played(most: int, simulator: TableSimulator, policy: Policy, key: jax.Array, episodes: int) -> jax.Array:
    structure = simulator.structure

    def one(episode: jax.Array, cells: jax.Array) -> jax.Array:
        played = play(simulator, policy, jax.random.fold_in(key, episode))
        return cells.at[episode].set(played.states * structure.wiring.action_counts + played.actions)

    return jax.lax.fori_loop(0, episodes, one, jnp.zeros((most, len(structure.nodes)), jnp.int32))


@jax.jit(static_argnums=0)
def _values(program: Program, vectors: jax.Array, policy: dict[str, jax.Array]) -> jax.Array:
    return jax.lax.map(lambda vector: program(model=vector, **policy)[0], vectors)
