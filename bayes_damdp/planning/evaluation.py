"""`evaluate`: a policy's value, computed where that is within reach and simulated elsewhere."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bayes_damdp.errors import InputError
from bayes_damdp.planning.exact import MAX_WORK, TooWide, evaluator
from bayes_damdp.planning.keys import as_key
from bayes_damdp.planning.policy import Policy
from bayes_damdp.planning.problem import Problem, Uncertain, centred, model_of
from bayes_damdp.planning.program import Program
from bayes_damdp.planning.simulation import TableSimulator, play
from bayes_damdp.structure import DAMDP, Structure, arrays

# A simulated value plays about this many nodes, within these numbers of episodes.
SIMULATED_NODES = 500_000
MIN_EPISODES, MAX_EPISODES = 200, 20_000


class Estimate(float):
    """A value that was simulated rather than computed, with its ``standard_error``."""

    standard_error: float

    def __repr__(self) -> str:
        return f"{float(self):.6g} ± {self.standard_error:.2g} (simulated)"


class Estimates(np.ndarray):
    """Values that were simulated rather than computed, with the typical ``standard_error`` of one."""

    standard_error: float

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __array_finalize__(self, source: Any) -> None:
        self.standard_error = getattr(source, "standard_error", np.nan)

    def __repr__(self) -> str:
        return f"{np.asarray(self)!r} ± {self.standard_error:.2g} (simulated)"


def evaluate(problem: Problem | Uncertain, policy: Policy, *, draws: int = 500, seed: int = 0) -> Any:
    """Return a policy's expected total reward.

    It is exact unless the policy is a bounded one or the graph is too wide. The result then prints as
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
    if not isinstance(policy, Policy):
        raise InputError(f"expected a Policy, such as plan(problem).policy, not {type(policy).__name__}")
    if isinstance(problem, Uncertain):
        program = _within_reach(problem.structure, policy)
        vectors = problem.draw_vectors(arrays.whole(draws, "draws", 1), seed)
        if program is not None:
            return np.asarray(_values(program, vectors, policy.choices))
        models = (DAMDP.from_vector(problem.structure, vector) for vector in np.asarray(vectors))
        each = [simulated_value(model, policy, seed, effort=0.05) for model in models]
        values = np.array(each).view(Estimates)
        values.standard_error = float(np.mean([value.standard_error for value in each]))
        return values
    model = model_of(problem)
    if (program := _within_reach(model.structure, policy)) is None:
        return simulated_value(model, policy, seed)
    vector, shift = centred(model)
    return program.once(model=vector, choices=np.asarray(policy.choices))[0] + shift


def simulated_value(model: DAMDP, policy: Policy, seed: int, stream: int = 0, effort: float = 1) -> Estimate:
    """Average the mean rewards along episodes of `visited_cells`."""
    totals = model.vector[
        model.structure.reward_offsets + visited_cells(model, policy, seed, stream, effort)
    ].sum(1)
    value = Estimate(totals.mean())
    value.standard_error = float(totals.std(ddof=1) / np.sqrt(len(totals)))
    return value


def visited_cells(model: DAMDP, policy: Policy, seed: int, stream: int = 0, effort: float = 1) -> np.ndarray:
    """Return each node's cell in simulated episodes. With one seed and stream, all face the same noise."""
    most = int(np.clip(SIMULATED_NODES // len(model.structure.nodes), MIN_EPISODES, MAX_EPISODES))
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
def _values(program: Program, vectors: jax.Array, choices: jax.Array) -> jax.Array:
    return jax.lax.map(lambda vector: program(model=vector, choices=choices)[0], vectors)
